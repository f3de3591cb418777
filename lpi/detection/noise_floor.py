"""The noise under a recording: a steady colour over frequency times a level that drifts."""

from typing import NamedTuple

import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Float, Inexact

FRAME = 64
HOP = FRAME // 2

# In a shorter recording, a steady tone cannot be told from a pulse that fills it.
_STEADY_SAMPLES = 4096
_COLOUR_BINS = 15
_LEVEL_FRAMES = 513
_STOPBAND = 1e-3
_LEAST_NOISE = 1e-9


class Floor(NamedTuple):
    """A spectrogram measured against its own noise."""

    whitened: Float[np.ndarray, "frames bins"]
    """Power over the noise's mean power, so 1 on average in noise."""
    excess: Float[np.ndarray, " frames"]
    """How far the passband's amplitude is above the noise's, in standard deviations."""
    power: Float[np.ndarray, " frames"]
    """The noise's power in one sample, without narrowband interferers."""
    independent: float
    """What a sample is worth beside one of complex white noise: at most 1."""


def spectrogram(
    x: Inexact[np.ndarray, " samples"], frame: int = FRAME
) -> Float[np.ndarray, "frames bins"]:
    """Power in half-overlapping Hann frames. White noise gives its variance in every bin."""
    window = np.sin(np.pi * np.arange(frame, dtype=np.float32) / frame) ** 2
    frames = np.lib.stride_tricks.sliding_window_view(x, frame)[:: frame // 2]
    transform = scipy.fft.fft if np.iscomplexobj(x) else scipy.fft.rfft
    return np.abs(transform(frames * (window / np.linalg.norm(window)))) ** 2


def measure_floor(x: Inexact[np.ndarray, " samples"]) -> Floor:
    """Estimates the noise from the recording itself, pulses and all. Its peak must be near 1."""
    is_complex = np.iscomplexobj(x)
    power = spectrogram(np.pad(x, (0, max(FRAME - len(x), 0))))
    if not is_complex:
        # The two end bins are not exponential, and their neighbours see what they see.
        power = power[:, 1:-1]
    power += _LEAST_NOISE

    smooth = scipy.ndimage.median_filter(
        _mean_from_quantile(power, 0.3), _COLOUR_BINS, mode="wrap" if is_complex else "mirror"
    )
    steady = _mean_from_quantile(power, 0.1) if len(x) >= _STEADY_SAMPLES else smooth
    # A deep stopband holds only leakage, whose bins rise and fall together.
    stopband = _STOPBAND * np.quantile(smooth, 0.9)
    passband = smooth > stopband
    colour = np.maximum(np.maximum(smooth, steady), stopband)
    relative = (power / colour)[:, passband]
    level = _level(relative)
    # A narrow band fades too slowly to average out over frames, so it needs more headroom.
    headroom = 2 * np.maximum(steady - 1.5 * smooth, 0)
    return Floor(
        whitened=power / (colour + headroom) / level[:, None],
        excess=_excess(relative.mean(axis=1) / level, bins=passband.sum()),
        power=level * smooth.mean(),
        independent=smooth.mean() ** 2 / np.mean(smooth**2) * (1 if is_complex else 0.5),
    )


def _excess(energy: Float[np.ndarray, " frames"], bins: int) -> Float[np.ndarray, " frames"]:
    # The Hann window makes about two bins move together, and the root halves the spread.
    deviations = (np.sqrt(energy) - 1) * np.sqrt(2 * bins)
    # Where more move together it shows in the lower tail, which pulses leave alone.
    low, high = np.quantile(deviations, (0.02, 0.2))
    return deviations / np.clip((high - low) / 1.1, 1, 4)


def _mean_from_quantile(power: np.ndarray, share: float) -> np.ndarray:
    """The mean of each column's exponential noise, from a quantile that pulses barely move."""
    rank = int(share * len(power))
    expected = np.sum(1 / (len(power) - np.arange(rank + 1)))
    return np.partition(power.T, rank, axis=1)[:, rank] / float(expected)


def _level(relative: Float[np.ndarray, "frames bins"]) -> Float[np.ndarray, " frames"]:
    """A radar fills few bins at a time, so the rest show the noise even while it is on."""
    each_frame = _mean_from_quantile(relative.T, 0.5)
    if len(each_frame) < _LEVEL_FRAMES:
        return np.full_like(each_frame, np.median(each_frame))
    level = scipy.ndimage.median_filter(each_frame, _LEVEL_FRAMES, mode="mirror")
    # Beside a step in gain the median runs low on the loud side: take the greater level.
    return scipy.ndimage.maximum_filter1d(level, _LEVEL_FRAMES // 2)
