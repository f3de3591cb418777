"""Telling a real binary code at 0 Hz from real samples that lie on a carrier."""

import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Float

from lpi.detection.extent import pulse_extent

Real = Float[np.ndarray, " samples"]

_TWO_LEVELS = 1.38
"""Kurtosis less the squared skewness is 1 for two levels, 1.5 for a sinusoid and 3 for noise."""
_FEWEST_INDEPENDENT = 20
"""Smoothing must leave so many independent samples, or noise could pass for two levels."""
_SLOW_SHARE = 0.03
"""A code has this share of its energy far below its median frequency. A clipped tone has none."""
_EDGE_NATS = 8


def _has_two_levels(x: Real) -> bool:
    z = (x - x.mean()) / (x.std() or 1)
    return bool(z.any() and np.mean(z**4) - np.mean(z**3) ** 2 < _TWO_LEVELS)


def _reaches_zero(x: Real) -> bool:
    below = np.cumulative_sum(np.abs(scipy.fft.rfft(x - x.mean(), 4 * len(x))) ** 2)
    return bool(below[np.searchsorted(below, below[-1] / 2) // 4] > _SLOW_SHARE * below[-1])


def is_code_at_zero(x: Real) -> bool:
    """Whether a pulse of real samples switches between two levels, on no carrier."""
    on = x[slice(*pulse_extent(x.astype(complex), certainty=_EDGE_NATS))]
    widths = 2 ** np.arange((len(on) // _FEWEST_INDEPENDENT).bit_length())
    smoothed = (scipy.ndimage.uniform_filter1d(on, width) for width in widths)
    return any(_has_two_levels(own) and own.min() < 0 and _reaches_zero(own) for own in smoothed)
