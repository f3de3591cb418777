"""Pulses too faint for the first search, which longer and chirped windows confirm."""

import functools
from collections.abc import Sequence

import numpy as np
import scipy
from jaxtyping import Complex, Float

from lpi.detection.boxes import Span, best_spans
from lpi.detection.extent import Samples
from lpi.detection.noise_floor import FRAME, HOP, Floor

_LENIENCE = 0.12
"""Added to each frame's score, so that a faint pulse's frames gain on the whole."""
_HINT_COST = 1.5
_REACH = 1024
"""How far on either side of a hint its pulse may go on."""
_WINDOW = 256
_STEP = 64
_SWEEPS = np.arange(-32, 33, 4)
"""In bins over the window."""
_CHIRP_TOLL = 1.5
_LEAKAGE = 0.003
"""A window takes in noise from the bins that it sweeps, and this much from all others."""
_DRIFT = 8.4
_COST = 27.0


@functools.cache
def _windows() -> Complex[np.ndarray, "sweeps _WINDOW"]:
    u = np.arange(_WINDOW) / _WINDOW - 0.5
    taper = scipy.signal.windows.tukey(_WINDOW, 0.6, sym=False)
    return (taper / np.linalg.norm(taper) * np.exp(-1j * np.pi * _SWEEPS[:, None] * u**2)).astype(
        np.complex64
    )


def line_scores(x: Samples, noise: Float[np.ndarray, " _WINDOW"]) -> Float[np.ndarray, " frames"]:
    """The strongest line in each frame. There are more sweeps than tones, so they pay a toll."""
    spread = scipy.ndimage.uniform_filter1d(noise, np.ptp(_SWEEPS) // 2 + 1, mode="wrap")
    noise = np.maximum(np.maximum(noise, spread), _LEAKAGE * noise.max())
    frames = np.lib.stride_tricks.sliding_window_view(x, _WINDOW)[::_STEP]
    spectra = scipy.fft.fft(frames[:, None] * _windows(), overwrite_x=True)
    lines = ((spectra.real**2 + spectra.imag**2) / noise).max(axis=2)
    return (lines - _CHIRP_TOLL * (_SWEEPS != 0)).max(axis=1) - _DRIFT


def confirmed(
    x: Samples, floor: Floor, scores: Float[np.ndarray, " frames"], taken: Sequence[Span]
) -> list[Span]:
    """The faint pulses outside the spans that are taken. `scores` are those of the first search."""
    is_free = np.ones(len(x) // HOP + 1, bool)
    for start, stop in taken:
        is_free[max((start - _WINDOW) // HOP, 0) : (stop + _WINDOW) // HOP] = False
    found: list[Span] = []
    for first, last in best_spans(
        np.where(is_free[: len(scores)], scores + _LENIENCE, -10), _HINT_COST
    ):
        start = max(first * HOP - _REACH, found[-1][1] if found else 0)
        stop = min(last * HOP + FRAME + _REACH, len(x))
        if stop - start < _WINDOW:
            continue
        own = line_scores(x[start:stop], floor.noise(start, stop, _WINDOW))
        own[~is_free[(start + _STEP * np.arange(len(own)) + _WINDOW // 2) // HOP]] = -_COST
        rim = (_WINDOW - _STEP) // 2
        found += [
            (start + a * _STEP + rim, start + b * _STEP + rim) for a, b in best_spans(own, _COST)
        ]
    return found
