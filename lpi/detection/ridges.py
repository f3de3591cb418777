"""The frequency track of a long signal: following it, taking it out, and reading a sweep off it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from lpi.detection import pieces
from lpi.detection.boxes import Box
from lpi.detection.extent import Samples
from lpi.detection.noise_floor import spectrogram
from lpi.records import Sweep

_NOTCH_SAMPLES = 48
_NARROW_FRAME = 512
_NARROWEST_SWEEP = 0.002
_STRAY = 1.0 / pieces.FRAME
_MEDIAN_POINTS = 9
_LINEAR_SHARE = 0.6
"""Of a sweep's points, at least so many keep to its rate."""


class Ridge(NamedTuple):
    times: Float[np.ndarray, " points"]
    frequencies: Float[np.ndarray, " points"]

    def later(self, samples: int) -> "Ridge":
        return self._replace(times=self.times + samples)


def _peaks(levels: np.ndarray, frames: np.ndarray, top: np.ndarray, centre: float) -> np.ndarray:
    """The frequencies of those cells' peaks, within half the rate of a centre."""
    bins = levels.shape[1]
    before, at, after = (np.log(levels[frames, (top + k) % bins] + 1e-30) for k in (-1, 0, 1))
    shift = np.clip((before - after) / np.minimum(2 * (before - 2 * at + after), -1e-9), -1, 1)
    return ((top + shift) / bins - centre + 0.5) % 1 + centre - 0.5


def _usual_frames(levels: np.ndarray) -> np.ndarray:
    """Those in which nothing stronger crosses the signal."""
    total = levels.sum(axis=1)
    usual, upper = np.quantile(total[total > 0], [0.5, 0.7])
    is_crossed = scipy.ndimage.binary_dilation(total > 1.3 * usual + 5 * (upper - usual))
    is_usual = (total > 0) & ~is_crossed
    return np.flatnonzero(is_usual if is_usual.any() else total > 0)


def follow(signal: Sequence[pieces.Piece], levels: Float[np.ndarray, "frames bins"]) -> Ridge:
    """The strongest of a signal's cells in each frame."""
    own = np.zeros_like(levels)
    for piece in signal:
        own[piece.frames, piece.bins] = levels[piece.frames, piece.bins]
    frames = _usual_frames(own)
    top, centre = own[frames].argmax(axis=1), pieces.hull(signal).centre
    return Ridge(frames * float(pieces.HOP), _peaks(levels, frames, top, centre))


def within(x: Samples, box: Box) -> Ridge:
    """The strongest frequency of a narrow band in each frame."""
    levels = spectrogram(x, _NARROW_FRAME)
    bins = (
        np.arange(round(box.low * _NARROW_FRAME), round(box.high * _NARROW_FRAME) + 1)
        % _NARROW_FRAME
    )
    frames = _usual_frames(levels[:, bins] + 1e-30)
    top = bins[levels[:, bins][frames].argmax(axis=1)]
    return Ridge((frames + 1.0) * _NARROW_FRAME / 2, _peaks(levels, frames, top, box.centre))


def is_smooth(ridge: Ridge) -> bool:
    """Whether it follows a signal, and does not jump about in a band that the signal fills."""
    bends = np.abs(np.diff(ridge.frequencies, 2))
    return (
        len(bends) > 0
        and np.quantile(bends, 0.75) < 1 / _NARROW_FRAME
        and np.ptp(np.quantile(ridge.frequencies, [0.1, 0.9])) > _NARROWEST_SWEEP
    )


def _reset_time(x: Samples, sides: Ridge, rate: float) -> float:
    """When, between two points, the samples leave the line of the first for that of the second."""
    t = np.arange(int(sides.times[0]), min(int(sides.times[1]) + 1, len(x)))
    lags = t[None] - sides.times[:, None]
    lines = x[t][None] * np.exp(-2j * np.pi * lags * (sides.frequencies[:, None] + rate * lags / 2))
    before, after = np.abs(scipy.ndimage.uniform_filter1d(lines, _NOTCH_SAMPLES, axis=1))
    return float(np.clip(t[np.cumsum(before - after).argmax()], *(sides.times + np.array([1, -1]))))


def sharpened(x: Samples, ridge: Ridge) -> Ridge:
    """A sawtooth's ridge, carried on at its own rate up to the very sample of each reset."""
    sweep = sweep_of(ridge, np.inf)
    if sweep is None or sweep.shape == "triangle":
        return ridge
    drops = -np.sign(sweep.rate) * np.diff(ridge.frequencies - sweep.rate * ridge.times)
    places, points = np.flatnonzero(np.abs(drops / sweep.band - 1) < 0.15), []
    for place in places:
        sides = Ridge(*(own[place : place + 2] for own in ridge))
        times = _reset_time(x, sides, sweep.rate) + np.array([-0.5, 0.5])
        points.append([times, sides.frequencies + sweep.rate * (times - sides.times)])
    added = np.concatenate(points, axis=1) if points else np.empty((2, 0))
    return Ridge(*np.insert(ridge, np.repeat(places + 1, 2), added, axis=1))


def resets(ridge: Ridge) -> Float[np.ndarray, " resets"]:
    """When the frequency jumps."""
    steps = np.abs(np.diff(ridge.frequencies))
    return ((ridge.times[:-1] + ridge.times[1:]) / 2)[steps > 4 * np.median(steps) + _STRAY]


def turns(ridge: Ridge, sweep: Sweep) -> Float[np.ndarray, " turns"]:
    """When a triangle is at either end of its band."""
    f = scipy.ndimage.median_filter(ridge.frequencies, _MEDIAN_POINTS, mode="nearest")
    places = scipy.signal.find_peaks(np.abs(f - sweep.centre), prominence=sweep.band / 4)[0]
    return ridge.times[places]


def without(x: Samples, ridge: Ridge) -> Samples:
    """The samples through a notch that follows the ridge."""
    first, last = int(ridge.times[0]), min(int(ridge.times[-1]), len(x))
    cycles = np.cumsum(np.interp(np.arange(first, last), *ridge)) % 1
    carrier = np.exp(2j * np.pi * cycles.astype(np.float32))
    slow = x[first:last] * carrier.conj()
    for _ in range(2):  # What one pass leaves of a signal beside the ridge, the next takes.
        slow = slow - scipy.ndimage.uniform_filter1d(
            scipy.ndimage.uniform_filter1d(slow, _NOTCH_SAMPLES), _NOTCH_SAMPLES
        )
    return np.concatenate([x[:first], slow * carrier, x[last:]])


def sweep_of(ridge: Ridge, duration: float) -> Sweep | None:
    """The linear sweep that a ridge follows, in samples and cycles per sample; None if none."""
    times = ridge.times
    f = scipy.ndimage.median_filter(ridge.frequencies, _MEDIAN_POINTS, mode="nearest")
    if len(times) < 100 or (band := np.ptp(np.quantile(f, [0.02, 0.98]))) < _NARROWEST_SWEEP:
        return None
    lags = np.unique(np.geomspace(4, len(f) / 8, 24).astype(int))
    lag = next((k for k in lags if np.median(np.abs(f[k:] - f[:-k])) > band / 16), lags[-1])
    slopes = (f[lag:] - f[:-lag]) / (times[lag:] - times[:-lag])
    rate = np.median(np.abs(slopes))
    is_steady = np.abs(np.abs(slopes) - rate) < 0.25 * rate
    if is_steady.mean() < _LINEAR_SHARE:
        return None
    rising, rate = np.mean(slopes[is_steady] > 0), float(np.mean(np.abs(slopes[is_steady])))
    shape = "up" if rising > 0.9 else "down" if rising < 0.1 else "triangle"
    # A point on a stretch of the right slope is the sweep's own. Those spread evenly over its band.
    ends = np.concatenate([f[:-lag][is_steady], f[lag:][is_steady]])
    # The median clips the tips of a fast sweep, so there the points count as they were measured.
    clipped = _MEDIAN_POINTS / 2 * rate * np.median(np.diff(times))
    f, margin = ridge.frequencies if clipped > 0.01 * band else f, 0.03 * band + clipped
    near = f[(f > ends.min() - margin) & (f < ends.max() + margin)]
    low, inner_low, inner_high, high = np.quantile(near, [0.01, 0.03, 0.97, 0.99])
    low, high = low - (inner_low - low) / 2, high + (high - inner_high) / 2
    period = min((high - low) / rate * (2 if shape == "triangle" else 1), duration)
    return Sweep((low + high) / 2, high - low, -rate if shape == "down" else rate, period, shape)
