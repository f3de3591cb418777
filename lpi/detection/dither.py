"""Noise for a recording that shows too little of its own to measure anything against.

In an 8-bit receiver at low gain most samples have one value, and each that reaches the next step
would pass for a pulse. In a simulation without noise, so would what is left of a steady signal.
"""

import numpy as np
import scipy
from jaxtyping import Inexact

from lpi.detection import steady

_GLANCE = 1024
_FRAMES = 5
_STILL = 0.4
"""From this share of samples that equal the one before, the noise may be under a step."""
_ALONE = 4
"""A blip has so many still samples on either side, which no carrier leaves."""
_FEWEST_BLIPS = 3
_DEVIATION = 0.25
"""In steps. Beside this much noise in I and in Q, a blip is too weak to be found."""
_DEPTH, _REAL_DEPTH = 10**-6.5, 10**-5
"""The share of its power to which a steady signal can be taken out. The analytic signal of a real
recording rings at its ends."""
_SEED = 0xD17E


def _step(x: Inexact[np.ndarray, " samples"]) -> float:
    """The height of the lone samples that leave a still recording's value; 0 if there are none."""
    rows = np.arange(1, len(x), len(x) // _GLANCE + 1)
    if not len(still := x[rows][x[rows] == x[rows - 1]]) > _STILL * len(rows):
        return 0.0
    values, counts = np.unique(still, return_counts=True)
    away = x - values[counts.argmax()]
    company = scipy.ndimage.convolve1d((away != 0).view(np.uint8), np.ones(2 * _ALONE + 1))
    blips = away[(away != 0) & (company == 1)]
    heights = np.maximum(np.abs(blips.real), np.abs(blips.imag))
    return float(np.median(heights)) if len(blips) >= _FEWEST_BLIPS else 0.0


def _under_steady_signals(x: Inexact[np.ndarray, " samples"]) -> float:
    """The deviation, in I and in Q, that hides their remains; 0 if the recording's noise does."""
    if len(x) < steady.SHORTEST:
        return 0.0
    power, is_real = steady.frames(x, _FRAMES), np.isrealobj(x)
    remains = (_REAL_DEPTH if is_real else _DEPTH) * np.median(power.mean(axis=1))
    return float(np.sqrt(remains / (1 if is_real else 2))) if np.median(power) < remains else 0.0


def dither_for(x: Inexact[np.ndarray, " samples"]) -> Inexact[np.ndarray, " samples"] | None:
    """Noise to add to such a recording while it is searched. Others need none."""
    if not (deviation := _DEVIATION * _step(x) or _under_steady_signals(x)):
        return None
    parts = np.random.default_rng(_SEED).standard_normal(x.view(np.float32).shape, np.float32)
    return (deviation * parts).view(x.dtype)
