"""The noise under a recording: a steady colour over frequency times a level that drifts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Float

from lpi.detection.boxes import Box
from lpi.detection.extent import Samples
from trisl_jax._host.quantiles import quantile, sorted_columns

FRAME = 64
HOP = FRAME // 2

# In a shorter recording, a steady tone cannot be told from a pulse that fills it.
_STEADY_SAMPLES = 4096
_COLOUR_BINS = 15
_LEVEL_FRAMES = 513
_STOPBAND = 1e-3
_FINE_FRAME = 256
_SKIRT = 0.2
_STRETCH = 16
_LOUD_STRETCH = 3.0
_USUAL_PEAK = 2.8
"""Of noise, over 128 frames that are each the mean of three."""
_LEAST_NOISE = 1e-9
_TILE = 2**16
"""So many cells of a spectrogram are worked out at once, as they stay in the cache."""


class Floor(NamedTuple):
    """A spectrogram measured against its own noise."""

    whitened: Float[np.ndarray, "frames bins"]
    """Power over the noise's mean power, so 1 on average in noise."""
    excess: Float[np.ndarray, " frames"]
    """How far the passband's amplitude is above the noise's, in standard deviations."""
    smooth: Float[np.ndarray, " bins"]
    """The noise's spectrum without any narrow interferer."""
    colour: Float[np.ndarray, " bins"]
    level: Float[np.ndarray, " frames"]
    """Their product is the noise's power in a bin."""
    peaks: Float[np.ndarray, " _FINE_FRAME"]
    """The colour in finer bins, where it is surely higher than the coarse ones show."""

    def noise(self, start: int, stop: int, bins: int) -> Float[np.ndarray, " bins"]:
        """The noise's spectrum between two samples, in so many bins."""
        level = self.level[min(max((start + stop) // (2 * HOP), 0), len(self.level) - 1)]
        colour = np.interp(np.arange(bins) / bins, np.arange(FRAME) / FRAME, self.colour, period=1)
        if bins > FRAME:
            colour = np.maximum(colour, self.peaks.reshape(bins, -1).max(axis=1))
        return (level * (colour if bins > 1 else self.colour.mean(keepdims=True))).astype(
            np.float32
        )

    def under(self, signals: Sequence[Box]) -> "Floor":
        """With the peaks that steady signals reach counted as noise."""
        if not signals:
            return self
        near = [box.outside(FRAME) < 0.1 for box in signals]
        held = scipy.ndimage.uniform_filter1d(self.whitened[:4096], 3, axis=0)
        peaks = quantile(scipy.ndimage.maximum_filter1d(held, 128, axis=0), 0.3) / _USUAL_PEAK
        lift = np.where(np.any(near, axis=0), np.maximum(peaks, 1), 1).astype(np.float32)
        return self._replace(
            whitened=self.whitened / lift, excess=0 * self.excess, colour=self.colour * lift
        )


def spectrogram(x: Samples, frame: int = FRAME) -> Float[np.ndarray, "... frames bins"]:
    """Power in half-overlapping Hann frames. White noise gives its variance in every bin."""
    window = np.sin(np.pi * np.arange(frame, dtype=np.float32) / frame) ** 2
    frames = np.lib.stride_tricks.sliding_window_view(x, frame, axis=-1)[..., :: frame // 2, :]
    window = (window / np.linalg.norm(window)).astype(x.dtype)
    power, rows = np.empty(frames.shape, x.real.dtype), max(_TILE // frames[0].size, 1)
    for tile in (slice(first, first + rows) for first in range(0, len(frames), rows)):
        np.square(np.abs(scipy.fft.fft(frames[tile] * window, overwrite_x=True)), out=power[tile])
    return power


def _between_pulses(power: Float[np.ndarray, "frames bins"]) -> Float[np.ndarray, " bins"]:
    """The mean of each bin over the stretches in which it is quiet."""
    means = power[: len(power) // _STRETCH * _STRETCH].reshape(-1, _STRETCH, FRAME).mean(axis=1)
    is_quiet = means < _LOUD_STRETCH * quantile(means[:: len(means) // 512 + 1], 0.1)
    return np.sum(means * is_quiet, axis=0) / np.maximum(is_quiet.sum(axis=0), 1)


def _peaks(x: Samples, colour: np.ndarray, level: np.ndarray) -> Float[np.ndarray, " _FINE_FRAME"]:
    if len(x) < 4 * _STEADY_SAMPLES:
        return np.repeat(
            scipy.ndimage.maximum_filter1d(colour, 3, mode="wrap"), _FINE_FRAME // FRAME
        )
    starts = np.linspace(0, len(x) - _FINE_FRAME, min(2 * len(x) // _FINE_FRAME, 512)).astype(int)
    power = spectrogram(x[starts[:, None] + np.arange(_FINE_FRAME)], _FINE_FRAME)[:, 0]
    fine = _mean_from_quantile(sorted_columns(power / level[starts // HOP, None]), 0.3)
    highest = 3 * np.repeat(
        scipy.ndimage.maximum_filter1d(colour, 3, mode="wrap"), _FINE_FRAME // FRAME
    )
    return np.minimum(fine / (1 + 5 / len(starts) ** 0.5), highest)


def measure_floor(x: Samples) -> Floor:
    """Estimates the noise from the recording itself, pulses and all. Its peak must be near 1."""
    power = spectrogram(x if len(x) >= FRAME else np.pad(x, (0, FRAME - len(x))))
    power += _LEAST_NOISE
    rising = sorted_columns(power[:: len(power) // 4096 + 1])
    usual = _mean_from_quantile(rising, 0.3)
    if len(x) >= 4 * _STEADY_SAMPLES:
        between = _between_pulses(power)
        usual = np.minimum(usual, between * np.median(usual / between))
    # The gaps of a dense train show in single frames alone.
    in_gaps = _mean_from_quantile(rising, 0.1)
    usual = np.where(in_gaps < usual / 2, in_gaps, usual)
    smooth = scipy.ndimage.median_filter(usual, _COLOUR_BINS, mode="wrap")
    steady = usual if len(x) >= 4 * _STEADY_SAMPLES else smooth
    # A deep stopband holds only leakage, whose bins rise and fall together.
    stopband = _STOPBAND * quantile(smooth, 0.9)
    passband = smooth > stopband
    colour = np.maximum(np.maximum(smooth, steady), stopband)
    # So does a steep skirt.
    colour = np.maximum(colour, _SKIRT * scipy.ndimage.maximum_filter1d(colour, 5, mode="wrap"))
    relative = power / np.maximum(np.maximum(smooth, steady), stopband)
    relative = relative if passband.all() else relative.compress(passband, axis=1)
    energy = np.einsum("fb->f", relative) / relative.shape[1]
    relative.sort()
    level = _level(_mean_from_quantile(relative.T, 0.5))
    # A narrow band fades too slowly to average out over frames, so it needs more headroom.
    headroom = 2 * np.maximum(steady - 1.5 * smooth, 0)
    power /= colour + headroom
    power /= level[:, None]
    return Floor(
        whitened=power,
        excess=_excess(energy / level, bins=passband.sum()),
        smooth=smooth,
        colour=colour + headroom,
        level=level,
        peaks=_peaks(x, colour, level),
    )


def _excess(energy: Float[np.ndarray, " frames"], bins: int) -> Float[np.ndarray, " frames"]:
    # The Hann window makes about two bins move together, and the root halves the spread.
    deviations = (np.sqrt(energy) - 1) * np.sqrt(2 * bins)
    # Where more move together it shows in the lower tail, which pulses leave alone.
    low, high = quantile(deviations, (0.02, 0.2))
    return deviations / np.clip((high - low) / 1.1, 1, 4)


def _mean_from_quantile(rising: np.ndarray, share: float) -> np.ndarray:
    """The mean of each column's exponential noise, from a quantile that pulses barely move."""
    rank = int(share * len(rising))
    expected = np.sum(1 / (len(rising) - np.arange(rank + 1)))
    return rising[rank] / float(expected)


def _level(each_frame: Float[np.ndarray, " frames"]) -> Float[np.ndarray, " frames"]:
    """From each frame's median: a radar fills few bins at a time, so the rest show the noise."""
    if len(each_frame) < _LEVEL_FRAMES:
        return np.full_like(each_frame, np.median(each_frame))
    level = scipy.ndimage.median_filter(each_frame, _LEVEL_FRAMES, mode="mirror")
    # Beside a step in gain the median runs low on the loud side: take the greater level.
    return scipy.ndimage.maximum_filter1d(level, _LEVEL_FRAMES // 2)
