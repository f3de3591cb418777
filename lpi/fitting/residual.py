"""What a fit leaves over: how much is noise, and how much is signal that it does not explain.

Noise is Gaussian and steady, and fills a good part of the band, but need not be white. What is left
over is signal as far as it breaks one of those rules.
"""

from typing import NamedTuple

import numpy as np
import scipy

from lpi.detection.extent import Samples, moment_power
from lpi.fitting import spectra
from lpi.fitting.propagation import envelope

_NOISE_BAND = 0.22
"""Noise fills at least this share of the band, or else the signal's surroundings."""
_DEVIATIONS = 3.0
_FEWEST_QUIET = 24
_WANDER_KNOTS = 24
_RINGING = 0.06
"""The share of a record, on either side of an edge, in which a filter may ring."""


class Residual(NamedTuple):
    energy: float
    density: float
    """Its level under the signal's own band, as the power of white noise of that level."""
    signal: float
    """The energy that the fit explains."""
    missed: float
    """The energy of the signal that it surely does not."""
    steady: float
    """The energy of constant envelope that the record holds, whatever the fit."""

    @property
    def snr(self) -> float:
        return (self.signal + self.missed) / (
            self.energy - self.missed + 1e-6 * self.signal + 1e-30
        )

    @property
    def misfit(self) -> float:
        return self.missed / (self.missed + self.signal + 1e-30)


def _loud_bins(levels: np.ndarray, weights: np.ndarray) -> float:
    """The energy in lines and narrow bands that stand above the noise."""
    n = len(levels)
    size = max(n // 32, 5)
    broad = spectra.smoothed(levels, size)
    own = spectra.smoothed(weights, size)
    inside = own > 0.1 * own.max()
    beside = (spectra.smoothed(inside.astype(float), n / 8) > 1e-6) & ~inside
    floor = np.quantile(broad, 1 - _NOISE_BAND) / (1 + 0.5 / size**0.5)
    floor = max(floor, np.median(broad[beside]) if beside.any() else 0)
    loud = np.zeros(n, bool)
    for width in (1, 5, 21, 85, 341):
        if width <= max(n // 8, 1):
            loud |= spectra.smoothed(levels, width) > floor * (1 + 5 / width**0.5 + 9 / width)
    return float(np.sum(levels[loud] - floor))


def _steady_energy(x: Samples, noise: float, independent: float) -> float:
    """The least energy of constant envelope that the moments of the samples show."""
    levels = spectra.power(x).astype(float)
    squared = 2 * levels.mean() ** 2 - np.mean(levels**2)
    steady = max(squared, 0) ** 0.5
    rest = levels.mean() - steady
    spread = (4 * rest**4 + 16 * rest**3 * steady + 8 * rest**2 * steady**2) / (
        independent * len(x)
    )
    return len(x) * max(squared - _DEVIATIONS * max(spread, 0) ** 0.5, 0) ** 0.5


def _in_step(rest: Samples, model: Samples, independent: float) -> float:
    """The energy that keeps in phase with the model, or in quadrature, as AM and FM do."""
    turned = (rest * model.conj()) ** 2 / (spectra.power(model) + 1e-12)
    chance = (np.sum(spectra.power(turned)) / independent) ** 0.5
    return float(abs(turned.sum()) - _DEVIATIONS * chance)


def quiet_part(x: Samples, on: slice) -> Samples:
    """The samples beside a pulse, away from its slopes and echoes; none if there are too few."""
    slope = (on.stop - on.start) // 25
    quiet = np.concatenate([x[: max(on.start - slope, 0)], x[on.stop + slope :]])
    return quiet if len(quiet) >= _FEWEST_QUIET else quiet[:0]


def assess(x: Samples, model: Samples, on: slice) -> Residual:
    """`x` has no DC offset, and `on` covers both the fitted pulse and the record's energy."""
    rest, n = x - model, len(x)
    total, signal = spectra.energy(rest), spectra.energy(model)
    levels, weights = (spectra.power(scipy.fft.fft(z)) / n for z in (rest, model))
    broad = spectra.smoothed(levels, max(n / 16, 9))
    density = max(float(weights @ broad / (weights.sum() + 1e-30)), total / n, 1e-30)
    independent = min(1.1 * float(broad.mean() ** 2 / (np.mean(broad**2) + 1e-30)) + 1e-3, 1)
    missed = [
        _loud_bins(levels, weights),
        _steady_energy(x[on], total / n, independent) - signal,
        _in_step(rest[on], model[on], independent),
    ]
    if len(quiet := quiet_part(rest, on)):
        width = on.stop - on.start
        chance = _DEVIATIONS * ((1 / len(quiet) + 1 / width) / independent) ** 0.5
        missed.append(
            spectra.energy(rest[on]) - width * spectra.energy(quiet) / len(quiet) * (1 + chance)
        )
    return Residual(
        total,
        density,
        signal,
        float(min(max(*missed, 0), total)),
        float(moment_power(x[on].astype(complex))) * (on.stop - on.start),
    )


def noise_power(x: Samples, model: Samples, on: slice) -> float:
    """The power of the noise that is there, whatever its band.

    A slow wander of the gain is no noise. Nor is the misplaced edge of a chip, or the ringing
    of a filter at the pulse's own edges.
    """
    count = int(np.clip((on.stop - on.start) // 32, 2, _WANDER_KNOTS))
    rest = x - model * envelope(x, model, np.linspace(on.start, on.stop, count))
    levels = spectra.power(rest)
    from_edges = np.abs(np.arange(len(x)) - np.array([[on.start], [on.stop]])).min(axis=0)
    usual = np.quantile(levels[from_edges >= _RINGING * len(x)], 0.6) / -np.log(0.4)
    weights = spectra.power(scipy.fft.fft(model))
    loud = _loud_bins(spectra.power(scipy.fft.fft(rest)) / len(x), weights)
    mean = max(levels.mean() - loud / len(x), 0.02 * levels.mean())
    return float(min(mean, usual * (1 + 3 / len(x) ** 0.5)) * len(x) / (len(x) - count))
