"""The ends of a long PRI slide. Within each ramp, the square of the PRI is a line over time."""

from typing import Any

import numpy as np

from trisl_jax.pdw.fitting.clocks import Swept
from trisl_jax.pdw.fitting.links import Links
from trisl_jax.pdw.fitting.noise import INLIER, Values, robust_variance
from trisl_jax.pdw.fitting.series import Rows, numbered
from trisl_jax.pdw.fitting.timings import FEWEST
from trisl_jax.pdw.fitting.waves import DEEPEST, RISING

_SAME_SLIDE = 2.0
"""The most by which the period may change. Two steady modes lie on two lines too, nearly flat."""
_UNSEEN_STEPS, _UNSEEN_SHARE = 3, 0.01
"""What loss and errors may hide of a slide's end: in steps, and as a share of its amplitude."""


def _lines(time: Values, pri: Values, ramp: Rows, floor: float) -> tuple[float, Values, float]:
    """The slope of the squares, each ramp's intercept, and the relative error of a PRI."""
    near = np.ones(len(pri), bool)
    for _ in range(3):
        weight = (near + 1e-9) / pri**4
        when, square = (
            np.bincount(ramp, weight * own) / np.bincount(ramp, weight) for own in (time, pri**2)
        )
        elapsed = time - when[ramp]
        lever = weight * elapsed
        slope = lever @ (pri**2 - square[ramp]) / (lever @ elapsed + 1e-30)
        error = (square[ramp] + slope * elapsed) / (2 * pri**2) - 0.5
        deviation = max(robust_variance(error, floor) ** 0.5, floor)
        near = np.abs(error) <= INLIER * deviation
    return slope, square - slope * when, deviation


def ends(slide: Swept, seen: Values) -> dict[str, Any]:
    """The `range` and the `period`, given the range of the PRIs that were seen.

    If those stop well short of an end, then a scan has hidden the resets.
    """
    wave, step = slide.wave, 2 * slide.wave.amplitude / slide.pulses
    whole = wave.centre + (wave.amplitude - step / 2) * np.array([-1, 1])
    if np.abs(whole - seen).max() > _UNSEEN_STEPS * step + _UNSEEN_SHARE * wave.amplitude:
        return {"range": seen, "period": None}
    return {"range": whole, "period": round(slide.pulses)}


def sharpened(swept: Swept, times: Values, links: Links, floor: float) -> Swept | None:
    """The same slide, with its ends where the pulses put them. None if too few show that.

    A wave places its resets only roughly, and there it may take one long PRI for many short ones.
    """
    wave, middle = swept.wave, (times[1:] + times[:-1]) / 2
    if len(singles := np.flatnonzero(links.near & (links.span == 1))) < FEWEST:
        return None
    time, pri = middle[singles], links.interval[singles]
    rise = 4 * wave.centre * wave.amplitude * (1 if wave.shape == RISING else -1)
    resets = np.round(np.diff(time / (wave.period * swept.unit) - pri**2 / rise))
    ramp = numbered(resets != 0)
    slope, intercepts, deviation = _lines(time, pri, ramp, floor)
    if not ramp[-1] or slope * rise <= 0:
        return None
    rise = np.median(-np.diff(intercepts) / resets[resets != 0])

    # Loss never shortens an interval, so the shortest on a line is the slide's own.
    after = np.searchsorted(time, middle)
    either = ramp[np.clip([after - 1, after], 0, len(ramp) - 1)]
    expected = np.sqrt(np.maximum(intercepts[either] + slope * middle, 0))
    is_on_line = np.abs(links.interval - expected) <= INLIER * deviation * expected
    low = expected.min(where=is_on_line, initial=wave.centre) - abs(slope) / 4
    high = np.sqrt(low**2 + abs(rise))
    period = rise / slope / swept.unit
    is_same_slide = 1 / _SAME_SLIDE < period / wave.period < _SAME_SLIDE
    if high - low > DEEPEST * (high + low) or not is_same_slide:
        return None
    start = low if rise > 0 else high
    return swept._replace(
        wave=wave._replace(
            centre=(high + low) / 2,
            amplitude=(high - low) / 2,
            period=period,
            places=time / swept.unit,
            phases=(intercepts[ramp] + slope * time - start**2) / rise,
        )
    )
