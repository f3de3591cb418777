"""Placing the edge between two modes: each pulse goes to the side that has more like it."""

from collections.abc import Collection

import numpy as np
from jaxtyping import Float

from trisl_jax.pdw.fitting.changes import log_values
from trisl_jax.pdw.fitting.noise import Values
from trisl_jax.pdw.fitting.pulses import Pulses
from trisl_jax.pdw.fitting.receiver import RULINGS
from trisl_jax.pdw.fitting.series import Rows

_SEAM = 160
"""How far an edge may move in one round."""
_ROUNDS = 3
_EXAMPLES = 768
"""The pulses on each side that show what it is like."""
_RADII = (0.01, 0.03, 0.1)
"""In shares of a parameter's spread, the distances within which two values are alike."""
_RUN = 3
"""Values are compared alone and in runs of up to so many, which show their order."""
_UNSEEN = 1e-3
"""The share that is granted to something that a side has never shown."""


def _leaning(x: Values, rows: Rows, edge: int, finest: float) -> Values:
    """For some rows, the log-ratio of how common their like is before the edge and after it."""
    others = np.arange(max(edge - _EXAMPLES, 0), min(edge + _EXAMPLES, len(x)))
    spread = np.ptp(np.nanquantile(x[others], [0.05, 0.95]))
    padded = np.append(x, np.full(_RUN, np.nan)).astype(np.float32)
    sides = np.column_stack([others < edge, others >= edge]).astype(np.float32)
    apart: Float[np.ndarray, "rows others"] = np.where(rows[:, None] == others, np.inf, 0)
    total = np.zeros(len(rows))
    for lag in range(_RUN):
        apart = np.maximum(apart, np.abs(padded[rows + lag, None] - padded[others + lag]))
        for radius in _RADII:
            shares = (apart < max(radius * spread, finest)) @ sides / sides.sum(axis=0)
            total -= np.diff(np.log(shares + _UNSEEN))[:, 0]
    return total


def placed(pulses: Pulses, edge: int, names: Collection[str]) -> int:
    """The row near an edge that best parts the pulses, by the parameters that change there."""
    own = np.flatnonzero(pulses.sieve > 0)
    logs = {n: x[own] for n, x in log_values(pulses, pulses.sieve > 0).items() if n in names}
    if not 2 <= (first := int(np.searchsorted(own, edge))) <= len(own) - 2:
        return edge
    low, high, cut = max(first // 4, 1), len(own) - max((len(own) - first) // 4, 1), first
    for _ in range(_ROUNDS):
        rows = np.arange(max(cut - _SEAM, low), min(cut + _SEAM, high))
        leaning = np.zeros(len(rows))
        for name, x in logs.items():
            if np.isfinite(x[rows]).any():
                leaning += _leaning(x, rows, cut, 3 * RULINGS[name].finest_share)
        before, cut = cut, int(rows[0] + np.argmax(np.cumsum(np.append(0, leaning))))
        if abs(cut - before) <= _RUN:
            break
    return int(own[cut])
