"""A receiver's errors, and the likelihood of what a pattern leaves over."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

Values = Float[np.ndarray, " n"]

MISFIT = 0.02
"""The prior chance that a value or an interval has nothing to do with the pattern."""
NUMBER_COST = 6.0
"""What a description pays, in nats, for each number that it fits."""
DECISIVE = 100.0
"""In nats, what a fit gains from order that is surely there. No proposal outweighs it."""
MAD_TO_DEVIATION = 1.4826
INLIER = 4.0
"""In deviations. A value further out is no measurement error."""


class Noise(NamedTuple):
    """Errors whose variance is a fixed part plus one that grows, as with a value's square."""

    fixed: float
    growing: float
    floor: float
    """The variance below which a closer fit earns nothing."""

    def variance(self, growth: np.ndarray | float) -> np.ndarray:
        return np.maximum(self.fixed + self.growing * growth, self.floor)

    def deviation(self, growth: float = 1.0) -> float:
        """As measured, without the floor."""
        return float(np.sqrt(self.fixed + self.growing * growth))

    def log_density(self, residual: np.ndarray, growth: np.ndarray | float) -> np.ndarray:
        """Gaussian, and as though errors under the floor were raised to it."""
        variance = self.variance(growth)
        unseen = variance - (self.fixed + self.growing * growth)
        peak = -0.5 * (unseen / variance + np.log(2 * np.pi * variance))
        return peak - residual**2 * (0.5 / variance)


def median(x: Values) -> float:
    """The upper median. On short arrays, `np.median` spends most of its time on its options."""
    return float(np.partition(x, len(x) // 2)[len(x) // 2])


def robust_variance(residual: Values, least: float) -> float:
    """The mean square of the inliers. Those within a deviation of `least` are always inliers."""
    squares = residual**2
    variance = MAD_TO_DEVIATION**2 * median(squares)
    for _ in range(2):
        variance = squares[squares <= INLIER**2 * max(variance, least**2)].mean()
    return float(variance)


def fit_noise(residual: Values, growth: Values, floor: float) -> Noise:
    """The likeliest of fixed, growing and mixed errors. `floor` is a deviation."""
    residual, growth = thinned(residual), thinned(growth)
    typical = max(median(growth), 1e-12)
    fits = []
    for share in (0.0, 0.5, 0.99) if np.ptp(growth) > 0.3 * typical else (0.0,):
        variance = robust_variance(residual / np.sqrt(1 - share + share * growth / typical), floor)
        fits.append(Noise(variance * (1 - share), variance * share / typical, floor**2))
    if len(fits) == 1:
        return fits[0]
    return max(fits, key=lambda noise: or_misfit(noise.log_density(residual, growth), 0.0).sum())


def or_misfit(log_density: np.ndarray, log_background: np.ndarray | float) -> np.ndarray:
    """The likelihood when each datum may instead come from a broad background."""
    # NumPy takes the logarithm of a float32 several times as fast, and `np.logaddexp` is slow.
    ratio = np.exp(np.maximum(log_density - log_background, -50, dtype=np.float32))
    return np.add(np.log((1 - MISFIT) * ratio + MISFIT), log_background, dtype=float)


def log_sum(logs: Float[np.ndarray, "terms ..."]) -> Float[np.ndarray, "..."]:
    """SciPy's `logsumexp` over the first axis, for finite terms, in a tenth of its time."""
    most = logs.max(axis=0)
    return most + np.log(np.exp(np.maximum(logs - most, -50, dtype=np.float32)).sum(axis=0))


def fits_pattern(log_density: np.ndarray, log_background: np.ndarray | float) -> np.ndarray:
    return log_density > log_background + np.log(MISFIT)


def dither(count: int) -> Values:
    """Uniform over one step. With a common seed, it could repeat the draws of a simulated train."""
    return np.random.default_rng(list(b"dither")).uniform(-0.5, 0.5, count)


def thinned(x: np.ndarray, most: int = 2048) -> np.ndarray:
    """At most so many rows from all over `x`, at uneven steps that no cycle can keep pace with."""
    return x if len(x) <= most else x[(_uneven_slots(most) * (len(x) / most)).astype(int)]


@functools.cache
def _uneven_slots(count: int) -> Values:
    golden, slot = (5**0.5 - 1) / 2, np.arange(count)
    return slot + slot * golden % 1
