"""One spectrogram of a whole recording, of a fixed size, made a block at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from lpi.recordings import Recording
from trisl_jax._host import progress

MOST_COLUMNS = 1000
MOST_ROWS = 512

_FRAME = 256
_HOP = _FRAME // 2
_BLOCK_SAMPLES = 2**19


class Overview(NamedTuple):
    magnitude: Float[np.ndarray, "frequency time"]
    """The greatest in each cell, so that a short pulse shows. NaN where nothing was recorded."""
    span_s: tuple[float, float]
    band_hz: tuple[float, float]


def _magnitudes(run: Recording, first: int, length: int) -> Float[np.ndarray, "frames bins"]:
    """Of the frames that are centred in one block, from the lowest frequency up."""
    start, stop = first - _HOP, min(first + _BLOCK_SAMPLES, length) + _HOP - 1
    x = run.read(max(start, 0), min(stop, length))
    x = np.pad(x, (max(-start, 0), max(stop - length, 0)))
    frames = np.lib.stride_tricks.sliding_window_view(x, _FRAME)[::_HOP]
    frames = frames * (np.hanning(_FRAME) / _HOP).astype(np.float32)
    if np.isrealobj(x):
        return np.abs(scipy.fft.rfft(frames))
    return np.fft.fftshift(np.abs(scipy.fft.fft(frames)), axes=1)


def max_hold(runs: Sequence[Recording], until_s: float = math.inf) -> Overview | None:
    """The runs of one channel, each at its own time and tuning; None if all start too late."""
    rate_hz = runs[0].sample_rate_hz
    end = round(min(until_s * rate_hz, max(run.offset + run.length for run in runs)))
    if not (runs := [run for run in runs if run.length and run.offset < end]):
        return None
    is_real = np.isrealobj(runs[0].read(0, 1))
    bins_hz = rate_hz * np.sort((np.fft.rfftfreq if is_real else np.fft.fftfreq)(_FRAME))
    tunings_hz, start = [run.tuned_hz for run in runs], min(run.offset for run in runs)
    low_hz, high_hz = min(tunings_hz) + bins_hz[0], max(tunings_hz) + bins_hz[-1]
    step_hz = max(rate_hz / _FRAME, (high_hz - low_hz) / (MOST_ROWS - 1))
    columns = min(max((end - start) // _HOP, 1), MOST_COLUMNS)
    held = np.full((round((high_hz - low_hz) / step_hz) + 1, columns), np.nan, np.float32)
    lengths = [(run, min(run.length, end - run.offset)) for run in runs]
    blocks = [(run, first, n) for run, n in lengths for first in range(0, n, _BLOCK_SAMPLES)]
    for run, first, length in progress.track(blocks, "Drawing"):
        frames = _magnitudes(run, first, length)
        centres = run.offset + first - start + _HOP * np.arange(len(frames))
        across, firsts = np.unique(centres * columns // (end - start), return_index=True)
        up = np.rint((run.tuned_hz + bins_hz - low_hz) / step_hz).astype(int)
        cells = np.ix_(np.minimum(up, len(held) - 1), across)
        np.fmax.at(held, cells, np.maximum.reduceat(frames, firsts).T)
    band_hz = (low_hz - step_hz / 2, low_hz + (len(held) - 0.5) * step_hz)
    return Overview(held, (start / rate_hz, end / rate_hz), band_hz)
