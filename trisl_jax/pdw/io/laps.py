"""Tells a time counter that wraps from rows that are only out of order.

A lap is the stretch of rows between two wraps. Times are in the order of the file.
"""

import math

import numpy as np
import scipy.ndimage
from jaxtyping import Bool, Float, Int

_SIGNIFICANCE = 4
"""In standard deviations of a shuffled table, how far steps forward must outnumber steps back."""
_SHORT_LAP = 16
"""In laps of fewer rows, disorder cannot be told from a wrap."""
_STRAY_WINDOW = 7
"""Up to three rows together can be out of place without starting a lap."""
_DISORDER_STEPS = 16
_DISORDER_OF_SPAN = 1 / 8
"""A time that goes back by less than both, in typical steps and in spans, is merely late."""
_ALTERNATIONS = 4
"""Laps overlap if, once sorted, they take turns this many times running."""
_SHORT_STEP = 0.6
_CROWDED_SHARE = 0.15
"""A pulse of another lap cuts a typical step in two, so that this many more steps are short."""
_NEAR_ROWS = 16
"""So many rows on each side of a jump are compared, as well as the whole laps."""
_FEWEST_COMPARED = 6
_MOST_JUMPS_COMPARED = 32

_Times = Float[np.ndarray, " rows"]
_Laps = Int[np.ndarray, " rows"]


def _nearest_turns(steps: np.ndarray, span: float) -> np.ndarray:
    """The wraps that make each step shortest: 1 for a long one back, -1 for a long one forward."""
    return -np.round(steps / span).clip(-1, 1).astype(int)


def _falls_far(times: _Times) -> bool:
    """Whether time goes back by half its span, at once or in several jumps."""
    return bool((np.maximum.accumulate(times) - times).max() > np.ptp(times) / 2)


def _count_laps(times: _Times, tolerance: float) -> _Laps:
    """A step back beyond the tolerance is a wrap. A row may be late across a wrap, too."""
    steps = np.diff(times)
    is_late_across = (steps > np.ptp(times) - tolerance) & (tolerance > 0)
    # Only a wrap just before can be undone: any other long step is a gap.
    is_wrap = steps < -tolerance
    wraps = np.cumsum(is_wrap)
    is_recent = wraps > np.pad(wraps, (_STRAY_WINDOW, 0))[: len(wraps)]
    return np.append(0, wraps - np.cumsum(is_late_across & is_recent))


def _with_strays(times: _Times, in_place: np.ndarray, steady_laps: np.ndarray) -> _Laps:
    """Each stray row joins the lap that brings it nearest to the steady row before or after it."""
    steady = times[in_place]
    span, count = float(np.ptp(steady)), np.cumsum(in_place)
    neighbours = np.stack([count - 1, count - in_place]).clip(0, len(steady) - 1)
    steps = times - steady[neighbours]
    turns = _nearest_turns(steps, span)
    distance_before, distance_after = np.abs(steps + span * turns)
    return np.where(distance_before <= distance_after, *(steady_laps[neighbours] + turns))


def find_laps(times: _Times) -> tuple[_Laps, Bool[np.ndarray, " rows"]] | None:
    """Each row's lap, and which rows are in their place; or None if time does not go round.

    >>> laps, _ = find_laps(np.arange(0.0, 240, 10) % 100)
    >>> np.bincount(laps).tolist()
    [10, 10, 4]
    """
    if not _falls_far(times):
        return None
    span, steps = float(np.ptp(times)), np.diff(times)
    steps = steps[steps != 0]
    shortest = steps + span * _nearest_turns(steps, span)
    if np.sign(shortest).sum() < _SIGNIFICANCE * math.sqrt(len(steps)):
        return None
    typical = float(np.median(np.abs(shortest)))
    if typical * _SHORT_LAP > span:
        return _count_laps(times, 0), np.ones(len(times), bool)

    tolerance = min(_DISORDER_STEPS * typical, _DISORDER_OF_SPAN * span)
    around = scipy.ndimage.median_filter(times, _STRAY_WINDOW, mode="nearest")
    in_place = np.abs(times - around) <= tolerance
    steady = times[in_place]
    if not _falls_far(steady):
        return None
    laps = _with_strays(times, in_place, _count_laps(steady, tolerance))
    return (laps, in_place) if np.ptp(laps[in_place]) else None


def longest_ordinary(steps: Float[np.ndarray, " steps"]) -> float:
    """The longest step that is no gap."""
    return 2 * float(np.quantile(steps[steps > 0], 0.95)) if (steps > 0).any() else 0.0


def sorting_mends(times: _Times, laps: _Laps, *, near_zero: bool) -> bool:
    """Whether the laps are pieces of one sequence, in the wrong order.

    Such pieces meet at ordinary intervals when sorted. A counter's laps overlap instead, which
    shortens the intervals, or they leave holes. Holes count only if the times come `near_zero`,
    as a counter's do.
    """
    order = np.argsort(times, kind="stable")
    is_seam = np.diff(laps[order]) != 0
    steps = np.diff(times)[np.diff(laps) == 0]
    if not is_seam.any() or not (steps > 0).any():
        return True
    seams, longest = np.diff(times[order])[is_seam], longest_ordinary(steps)
    if np.median(seams) > longest or (seams > longest).sum() > np.ptp(laps) + 1:
        return not near_zero
    take_turns = np.convolve(is_seam, np.ones(_ALTERNATIONS, int)).max() == _ALTERNATIONS
    short = _SHORT_STEP * np.median(steps[steps > 0])
    is_crowded = np.mean(seams < short) > np.mean(steps[steps > 0] < short) + _CROWDED_SHARE
    return not (take_turns and is_crowded)


def _apart(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two samples have a space between them that is wider than either."""
    first, second = first[~np.isnan(first)], second[~np.isnan(second)]
    if min(len(first), len(second)) < _FEWEST_COMPARED:
        return False
    low, high = np.quantile(first, (0.1, 0.9)), np.quantile(second, (0.1, 0.9))
    low, high = sorted((low, high), key=np.mean)
    is_rounding = math.isclose(high[0], low[1], rel_tol=1e-6)
    return bool(high[0] - low[1] > max(np.ptp(low), np.ptp(high))) and not is_rounding


def _differ(before: Float[np.ndarray, "rows k"], after: Float[np.ndarray, "rows k"]) -> bool:
    return any(
        _apart(first, second) and _apart(first[-_NEAR_ROWS:], second[:_NEAR_ROWS])
        for first, second in zip(before.T, after.T, strict=True)
    )


def are_other_emitters(times: _Times, laps: _Laps, values: Float[np.ndarray, "rows k"]) -> bool:
    """Whether most jumps lead to other pulses of the same period, as in tables pasted together.

    A wrap falls anywhere in a train, so the intervals and the `values` carry on across it.
    """
    intervals = np.append(np.where(np.diff(laps) == 0, np.diff(times), np.nan), np.nan)
    starts = np.flatnonzero(np.diff(laps)) + 1
    spans, pieces = np.split(times, starts), np.split(np.column_stack([intervals, values]), starts)
    differ = [
        spans[i + 1].max() > spans[i].min() and _differ(pieces[i], pieces[i + 1])
        for i in range(0, len(starts), math.ceil(len(starts) / _MOST_JUMPS_COMPARED))
    ]
    return 2 * sum(differ) > len(differ)
