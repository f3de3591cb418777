"""Arrivals with no clock: the laws that a clock must beat before it is believed."""

import math
from typing import NamedTuple

import numpy as np

from trisl_jax._host.quantiles import quantile
from trisl_jax.pdw.fitting.links import GAP, Links
from trisl_jax.pdw.fitting.noise import Values, median

_MOST_SHAPE = 2.0
"""Of the gamma law. Poisson arrivals have 1, and a much narrower law is a jittered clock."""
_NARROWEST = 0.5
"""The least deviation of a lognormal law's logarithm, for the same reason."""
_LONGEST_DEAD_TIME = 0.8
"""Of the mean interval. With more, the intervals are mostly a clock's."""


def _without_gaps(interval: Values) -> Values:
    return interval[interval < 2 * GAP * median(interval)]


def _links(interval: np.ndarray, log_density: np.ndarray, mean: float) -> Links:
    is_gap = interval > 2 * GAP * mean
    span = np.where(is_gap, interval / mean, 1)
    return Links(interval, log_density, span, np.zeros_like(interval), is_gap)


class Gamma(NamedTuple):
    """Intervals with a broad gamma law, such as those of Poisson arrivals."""

    shape: float
    mean: float

    @classmethod
    def fit(cls, interval: Values) -> "Gamma":
        own = _without_gaps(interval)
        return cls(float(np.clip(own.mean() ** 2 / (own.var() + 1e-9), 1, _MOST_SHAPE)), own.mean())

    def links(self, first: np.ndarray, second: np.ndarray) -> Links:
        interval, rate = second - first, self.shape / self.mean
        density = (self.shape - 1) * np.log(rate * interval + 1e-9) - rate * interval
        return _links(interval, density + np.log(rate) - math.lgamma(self.shape), self.mean)


class DeadTime(NamedTuple):
    """Poisson arrivals at a receiver that is deaf for a while after each."""

    dead: float
    mean: float

    @classmethod
    def fit(cls, interval: Values) -> "DeadTime":
        own = _without_gaps(interval)
        return cls(min(0.99 * quantile(own, 0.005), _LONGEST_DEAD_TIME * own.mean()), own.mean())

    def links(self, first: np.ndarray, second: np.ndarray) -> Links:
        interval, wait = second - first, self.mean - self.dead
        density = -(interval - self.dead) / wait - np.log(wait)
        return _links(interval, np.where(interval < self.dead, -np.inf, density), self.mean)


class Lognormal(NamedTuple):
    """Intervals whose logarithm is a broad Gaussian."""

    centre: float
    deviation: float

    @classmethod
    def fit(cls, interval: Values) -> "Lognormal":
        logs = np.log(_without_gaps(interval))
        return cls(logs.mean(), max(logs.std(), _NARROWEST))

    def links(self, first: np.ndarray, second: np.ndarray) -> Links:
        logs = np.log((interval := second - first) + 1e-9)
        density = -0.5 * ((logs - self.centre) / self.deviation) ** 2 - logs
        density -= np.log(self.deviation * (2 * np.pi) ** 0.5)
        return _links(interval, density, np.exp(self.centre + self.deviation**2 / 2))
