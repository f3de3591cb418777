"""What a clock says of the interval between two pulses, and how loss enters that."""

import dataclasses
import functools
from typing import NamedTuple, Protocol

import numpy as np

from trisl_jax.pdw.fitting.noise import Noise, Values, fits_pattern, or_misfit
from trisl_jax.pdw.fitting.series import Flags, Rows, Series, numbered

GAP = 10
"""An interval of this many PRIs or more is a gap between scans, unless loss could well make it."""
_LONGEST_LOSS = 64
_GAP_ERROR = 0.02
"""The relative error of the count of PRIs in a gap."""


class Loss(NamedTuple):
    """Each pulse is lost with one probability."""

    share: float
    longest: int
    """The most PRIs in an interval that is not a gap."""

    @classmethod
    def of_share(cls, share: float, intervals: int) -> "Loss":
        share = min(max(share, 0.002), 0.9)
        longest = 1 + np.log(0.01 / intervals) / np.log(share)
        return cls(share, int(min(max(longest, GAP - 1), _LONGEST_LOSS)))

    @classmethod
    def of_spans(cls, spans: Values) -> "Loss":
        loss = cls(0.0, GAP - 1)
        for _ in range(3):
            counted = spans[spans <= loss.longest]
            loss = cls.of_share(1 - len(counted) / max(counted.sum(), 1), max(len(spans), 1))
        return loss

    def log_chance(self, span: np.ndarray) -> np.ndarray:
        chance = np.log1p(-self.share) + (span - 1) * np.log(self.share)
        return np.where((span >= 1) & (span <= self.longest), chance, -np.inf)


@dataclasses.dataclass(frozen=True)
class Links:
    """Intervals, each taken to lie between two of the emitter's pulses with none seen between."""

    interval: np.ndarray
    log_density: np.ndarray
    span: np.ndarray
    """The expected number of PRIs in it."""
    doubt: np.ndarray
    """The variance of that number."""
    is_gap: np.ndarray

    @property
    def log_likelihood(self) -> np.ndarray:
        return or_misfit(self.log_density, log_background(self.interval))

    @functools.cached_property
    def near(self) -> Flags:
        """Whether the clock explains it."""
        return fits_pattern(self.log_density, log_background(self.interval))

    @property
    def misfit(self) -> Flags:
        return ~self.near & ~self.is_gap

    @property
    def mean_pri(self) -> float:
        """Over all but the gaps."""
        return float(self.interval[~self.is_gap].sum() / self.span[~self.is_gap].sum())

    def missing_share(self) -> float | None:
        """The share lost between the first and the last pulse of each burst."""
        inside = ~self.is_gap
        # Both ends of a burst are there by definition, so only the places between them count.
        bursts = np.count_nonzero(np.bincount(numbered(self.is_gap)[1:], inside))
        places = np.maximum(self.span[inside], 1).sum() - bursts
        return float(max(1 - (inside.sum() - bursts) / places, 0)) if places >= 1 else None

    def series(self, x: Values) -> Series:
        """Values, one for each pulse, at the places that these intervals give them."""
        doubt = np.where(self.near, self.doubt, 0.3 + (_GAP_ERROR * self.span) ** 2)
        place, doubt = (
            np.cumulative_sum(each, include_initial=True)
            for each in (np.maximum(self.span, 1), doubt)
        )
        return Series(x, place, doubt, numbered(self.is_gap))

    def up_to(self, longest: float) -> Rows:
        """The intervals that the clock explains, and that span up to so many PRIs."""
        return np.flatnonzero(self.near & (self.span <= longest + 0.2))

    def pri_series(self, longest: float) -> Series:
        """The PRIs that those show, at their places."""
        whole = self.series(np.append(self.interval / np.maximum(self.span, 1), np.nan))
        return whole.where(self.up_to(longest))


class Clock(Protocol):
    def links(self, first: np.ndarray, second: np.ndarray) -> Links:
        """The intervals between any two arrays of arrival times."""


def log_background(interval: np.ndarray) -> np.ndarray:
    """The density of an interval that no clock explains: even in its logarithm."""
    return -np.log(8 * np.maximum(interval, 0.05))


class Match(NamedTuple):
    """The nearest whole number of PRIs, for a clock that knows each of them."""

    interval: np.ndarray
    span: np.ndarray
    residual: np.ndarray
    rival: np.ndarray | None = None
    """The residual under the next best count, if that is not simply one PRI away."""

    @property
    def growth(self) -> np.ndarray:
        """Relative errors of the PRIs add up to a variance that goes as this."""
        return self.interval**2 / np.maximum(self.span, 1)

    def links(self, noise: Noise, loss: Loss) -> Links:
        density = noise.log_density(self.residual, self.growth) + loss.log_chance(self.span)
        pri = self.interval / np.maximum(self.span, 1)
        next_best = pri - np.abs(self.residual) if self.rival is None else self.rival
        margin = np.maximum(next_best**2 - self.residual**2, 0)
        rival = np.exp(-np.minimum(margin / (2 * noise.variance(self.growth)), 30))
        return Links(self.interval, density, self.span, rival / 2, self.span > loss.longest)
