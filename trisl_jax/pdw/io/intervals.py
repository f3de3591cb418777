"""The intervals of one train, from its arrival times or from a column of PRIs."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from trisl_jax.errors import UserError

_FEW_CLASHES = 4


class Intervals(NamedTuple):
    kept: Int[np.ndarray, " pulses"]
    """Which of the train's rows are pulses."""
    pri: Float[np.ndarray, " pulses"]
    measured: Bool[np.ndarray, " pulses"]


def _completed(kept: np.ndarray, intervals: np.ndarray) -> Intervals:
    """An unknown interval becomes a typical one, and the last pulse repeats the one before it."""
    is_known = ~np.isnan(intervals)
    if is_known.any() and not is_known.all():
        typical = np.quantile(intervals[is_known], 0.5, method="lower")
        intervals = np.where(is_known, intervals, typical)
    pri = np.append(intervals, intervals[-1] if len(intervals) else np.nan)
    return Intervals(kept, pri[: len(kept)], np.append(is_known, False)[: len(kept)])


def were_float32(times: Shaped[np.ndarray, " rows"]) -> bool:
    """Whether the latest times fill a float32 to its last bit, and have no digits beyond it."""
    sizes = np.abs(times.astype(np.float64, copy=False))
    with np.errstate(over="ignore"):
        late = sizes[sizes >= sizes.max() / 2]
        single = late.astype(np.float32)
    return bool((single == late).all() and (single.view(np.uint32) % 2).any())


def _part_ties(times: np.ndarray, steps: np.ndarray, measures: np.ndarray) -> np.ndarray:
    """The steps, once different pulses that were rounded to one time are spread over its step."""
    tie = np.cumsum(np.append(True, steps > 0)) - 1
    # A row that only lacks a value is a copy of the more complete one before it.
    rows = pd.DataFrame(measures).groupby(tie).ffill().assign(tie=tie)
    is_new = ~rows.duplicated()
    place = is_new.groupby(tie).cumsum() - 1
    share = (place / is_new.groupby(tie).transform("sum")).to_numpy()
    resolution = np.spacing(np.abs(times.astype(np.float32))).astype(np.float64)
    return steps + np.diff(share * resolution)


def from_arrivals(
    times: Shaped[np.ndarray, " rows"],
    offset: Float[np.ndarray, " rows"],
    stretch: Int[np.ndarray, " rows"],
    measures: Float[np.ndarray, "rows 2"],
    *,
    float32: bool,
) -> Intervals:
    """The intervals between rows in order of arrival. Of rows with one time, the first is kept.

    Args:
        times: In any type that subtracts exactly.
        offset, stretch: As in `counters.Unwrapped`.
        measures: RF and PW, which tell two pulses from two copies of one.
        float32: Whether different pulses may share a time through rounding. Then both are kept.
    """
    steps = np.diff(times).astype(np.float64) + np.diff(offset)
    clashes = (steps == 0) & (np.abs(np.diff(measures, axis=0)) > 0).any(axis=1)
    if clashes.sum() > max(len(times) / 2, _FEW_CLASHES):
        raise UserError(
            "most pulses share their arrival time with a different pulse. Export the times with "
            "all their digits, or name the column that tells trains apart: --columns=emitter=NAME."
        )
    if float32 and clashes.any():
        steps = _part_ties(times, steps, measures)
    intervals = np.where(np.diff(stretch) == 0, steps, np.nan)
    return _completed(np.flatnonzero(np.append(True, steps > 0)), intervals[steps > 0])


def to_next(intervals: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
    """No interval on the first pulse means that each is the time since the pulse before."""
    is_since_last = np.isnan(intervals[0]) or intervals[0] == 0
    return np.append(intervals[1:], np.nan) if is_since_last else intervals


def as_given(intervals: Float[np.ndarray, " rows"]) -> Intervals:
    """The intervals in a column of PRIs, NaN where empty. The last row may have none."""
    intervals = to_next(intervals)
    valid = intervals > 0
    return _completed(np.flatnonzero(np.append(valid[:-1], True)), intervals[valid])
