"""Running a network over trains of any length, in windows of one shape."""

from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Bool, Float, PyTree

from trisl_jax._host.batching import compiled, in_chunks
from trisl_jax.errors import UserError
from trisl_jax.pdw.features import GAP

Pdw = Float[np.ndarray, "pulses 3"]
Outputs = Mapping[str, np.ndarray]

BLANK = np.array([1, 0, 0], np.float32)
"""What stands for an absent PRI, RF or PW."""


def has_parameters(pdw: Pdw) -> Bool[np.ndarray, " 3"]:
    return ~np.isnan(pdw).all(axis=0)


def as_input(pdw: Pdw) -> Pdw:
    """float32, with absent parameters blank and the gaps between scans shortened."""
    x = np.where(has_parameters(pdw), pdw, BLANK)
    if x[:, 1].min() < 0:
        raise UserError(
            "RF has negative values, and modulation is judged relative to the carrier. "
            "Add the tuned frequency to them, or leave RF out with --columns=rf=."
        )
    # An upper quantile: with half its pulses in close pairs, a train's median is no PRI.
    x[:, 0] = np.minimum(x[:, 0], 2 * GAP * np.quantile(x[:, 0], 0.75))
    return x.astype(np.float32)


def padded(x: Pdw, rows: int) -> Pdw:
    return np.pad(x[:rows], ((0, max(rows - len(x), 0)), (0, 0)))


def window_starts(pulses: int, window: int) -> np.ndarray:
    """The fewest evenly spaced windows that cover a train."""
    return np.linspace(0, max(pulses - window, 0), -(-pulses // window)).astype(int)


def run_windows(
    network: nn.Module,
    variables: PyTree,
    trains: Sequence[Pdw],
    window: int,
    fields: tuple[str, ...],
) -> list[Outputs]:
    """For each train, the network's outputs on each of its windows, and the windows' `start`."""
    starts = [window_starts(len(x), window) for x in trains]
    places = np.array([(row, start) for row, own in enumerate(starts) for start in own])
    apply, variables = compiled(network, fields), jax.device_put(variables)

    def on_chunk(chunk: np.ndarray) -> dict[str, Any]:
        return apply(variables, np.stack([padded(trains[r][s:], window) for r, s in chunk]))

    outputs = in_chunks(on_chunk, places, size=16) | {"start": places[:, 1]}
    ends = np.cumsum([len(own) for own in starts])
    return [
        {field: value[end - len(own) : end] for field, value in outputs.items()}
        for own, end in zip(starts, ends, strict=True)
    ]
