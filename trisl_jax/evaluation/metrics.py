"""Accuracy, its interval, confusion and calibration error."""

from collections.abc import Sequence

import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Bool, Float, Int

BINS = 15


def wilson_interval(right: int, count: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    interval = scipy.stats.binomtest(int(right), int(count)).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)


def mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """The 95% t interval of the mean of two or more values, such as one for each seed."""
    half = scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values)
    return float(np.mean(values) - half), float(np.mean(values) + half)


def confusion(
    truth: Int[np.ndarray, "*n"], guess: Int[np.ndarray, "*n"], classes: int
) -> Int[np.ndarray, "true guessed"]:
    pairs = truth.ravel() * classes + guess.ravel()
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def confidence_bins(confidence: Float[np.ndarray, "*n"], bins: int = BINS) -> Int[np.ndarray, "*n"]:
    return np.minimum((confidence * bins).astype(int), bins - 1)


def calibration_error(
    confidence: Float[np.ndarray, "*n"], right: Bool[np.ndarray, "*n"], bins: int = BINS
) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    place = confidence_bins(confidence, bins).ravel()
    return float(np.abs(np.bincount(place, (confidence - right).ravel())).sum() / right.size)
