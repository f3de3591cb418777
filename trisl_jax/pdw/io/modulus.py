"""The modulus of a time counter that wraps, where the pulses show that it is a round one."""

import math

import numpy as np
from jaxtyping import Float

from trisl_jax.pdw.io.laps import longest_ordinary

_BITS = np.arange(8, 49)
"""The widths of counter that are tried."""
_ROUND_SECONDS = (1, 60, 3600, 86400, 604800)
"""A second, minute, hour, day and GPS week. The unit of time is any power of ten."""
_AGREEMENT = 0.75
"""The share of wraps that must give an interval seen elsewhere, of those outside gaps."""
_ROUNDING = 1e-13
"""The relative error that float64 arithmetic leaves in a time."""
_SLACK_IN_SPACINGS = 4
"""An interval is like the others if it is about as close to one as they are to each other."""
_MOST_SLACK = 0.02
"""Two intervals that differ by this share of a typical one are never taken as equal."""

_Values = Float[np.ndarray, " values"]


def _tick(steps: _Values, span: float) -> float | None:
    """The time of which every step is a whole multiple, as when a clock runs at 61.44 MHz."""
    differences = np.diff(steps)
    differences = differences[differences > _ROUNDING * span]
    if not len(differences):
        return None
    tick = differences.min()
    for longer in (np.median(steps), span):  # Each gives the tick more digits.
        tick = longer / max(round(longer / tick), 1)
    is_whole = np.abs(steps / tick - np.round(steps / tick)) < 0.01
    return float(tick) if is_whole.all() else None


def _candidates(steps: _Values, span: float) -> _Values:
    """For each kind of round number, the first that is larger than every time."""
    found = []
    for base in (*_ROUND_SECONDS, *(2 ** int(bits) for bits in _BITS)):
        found.append(float(f"{base}e{math.floor(math.log10(span / base)) + 1}"))
    if tick := _tick(steps, span):
        for base in (2, 10):
            modulus = tick * base ** math.ceil(math.log(span / tick + 0.5, base))
            if not np.isclose(found, modulus, rtol=0, atol=tick / 2).any():
                found.append(modulus)
    return np.unique(found)


def _distance_to_nearest(values: _Values, ordered: _Values) -> _Values:
    above = np.searchsorted(ordered, values).clip(1, len(ordered) - 1)
    return np.minimum(np.abs(values - ordered[above - 1]), np.abs(values - ordered[above]))


def _agreeing(intervals: _Values, steps: _Values, slack: float, longest: float) -> int:
    """How many intervals are like one of the sorted steps, or 0 if too many are not."""
    agrees = _distance_to_nearest(intervals, steps) <= slack
    is_gap = (intervals > longest) & (intervals < 2 * steps[-1])
    return int(agrees.sum()) if agrees.sum() >= _AGREEMENT * (agrees | ~is_gap).sum() else 0


def round_modulus(drops: _Values, steps: _Values, span: float) -> float | None:
    """The one round modulus that makes the intervals across the wraps like the others, if any.

    Args:
        drops: How far the time goes back, between two pulses of a train with a wrap between them.
        steps: The positive intervals that cross no wrap.
        span: The largest time less the smallest.

    >>> round_modulus(np.array([65236.0]), np.array([300.0, 300, 300]), 65400)
    65536.0
    """
    if not len(drops) or len(steps) < 2:
        return None
    steps = np.sort(steps)
    spacing = np.quantile(np.diff(steps), 0.95)
    slack = min(_SLACK_IN_SPACINGS * spacing, _MOST_SLACK * np.median(steps)) + _ROUNDING * span
    candidates, longest = _candidates(steps, span), longest_ordinary(steps)
    counts = np.array([_agreeing(modulus - drops, steps, slack, longest) for modulus in candidates])
    best = candidates[counts == counts.max()]
    return float(best[0]) if len(best) == 1 else None
