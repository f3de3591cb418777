"""From trains of any length to windows of one shape. It serves NumPy's arrays and JAX's."""

from typing import Any

import numpy as np
from jaxtyping import Float

from trisl_jax.errors import UserError
from trisl_jax.pdw.features.recurrences import GAP

Pdw = Float[np.ndarray, "pulses 3"]

BLANK = np.array([1, 0, 0], np.float32)
"""What stands for an absent PRI, RF or PW."""


def _is_padding(pdw: Any) -> Any:
    return (pdw == 0).all(axis=-1, keepdims=True)


def has_parameters(pdw: Any) -> Any:
    """Which of PRI, RF and PW are not NaN for every pulse. A row of zeros is no pulse."""
    is_nan = pdw.__array_namespace__().isnan(pdw)
    is_nan |= _is_padding(pdw) & is_nan.any(axis=-2, keepdims=True)
    return ~is_nan.all(axis=-2)


def tidied(pdw: Any) -> Any:
    """One train in float32, with absent parameters blank and the gaps between scans shortened."""
    xp = pdw.__array_namespace__()
    x = xp.where(has_parameters(pdw)[None] | _is_padding(pdw), pdw, BLANK[None])
    # An upper quantile: with half its pulses in close pairs, a train's median is no PRI.
    longest = 2 * GAP * xp.nanquantile(xp.where(x[:, 0] > 0, x[:, 0], xp.nan), 0.75)
    return xp.column_stack([xp.fmin(x[:, 0], longest), x[:, 1:]]).astype(np.float32)


def as_input(pdw: Pdw) -> Pdw:
    """`tidied`, on the host, where values can be checked."""
    if (x := tidied(np.asarray(pdw)))[:, 1].min() < 0:
        raise UserError(
            "RF has negative values, and modulation is judged relative to the carrier. "
            "Add the tuned frequency to them, or leave RF out with --columns=rf=."
        )
    return x


def padded(x: Any, rows: int) -> Any:
    return x.__array_namespace__().pad(x[:rows], ((0, max(rows - len(x), 0)), (0, 0)))


def window_starts(pulses: int, window: int) -> np.ndarray:
    """The fewest evenly spaced windows that cover a train."""
    return np.linspace(0, max(pulses - window, 0), -(-pulses // window)).astype(int)
