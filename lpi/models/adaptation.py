"""Adapting an encoder's features to a user's pulses, with no labels.

A view of a pulse has more noise, another delay and another carrier, and is of the same class. So
the directions in which pulses differ from their views count for less than those in which they
differ from each other.
"""

import numpy as np
from jaxtyping import Float

from lpi.features.matched_filters import Records

Features = Float[np.ndarray, "n d"]

VIEWED = 512
"""So many pulses show how views differ."""

_NOISE = 0.5
"""The amplitude of a view's added noise, over the record's."""
_DELAY = 0.03
"""The most, as a share of the record."""
_CARRIER = 0.05
"""The greatest offset, in cycles a sample."""


def views(rng: np.random.Generator, records: Records) -> Records:
    """One of each record of unit power."""
    count, length = records.shape
    time, delay = np.arange(length), rng.uniform(-_DELAY, _DELAY, (count, 1)) * length
    moved = np.take_along_axis(records, (time - delay.astype(int)) % length, axis=1)
    moved = moved * np.exp(2j * np.pi * rng.uniform(-_CARRIER, _CARRIER, (count, 1)) * time)
    noise = rng.normal(size=(count, length, 2)) @ [1, 1j] / np.sqrt(2)
    return (moved + _NOISE * noise).astype(np.complex64)


def adapted(features: Features, differences: Float[np.ndarray, "viewed d"]) -> Features:
    """The principal components, largest first, in units of how far views move the features."""
    variances, axes = np.linalg.eigh(np.cov(differences, rowvar=False))
    scales = np.sqrt(variances + (variances.mean() or 1))
    scaled = (features - features.mean(axis=0)) @ (axes / scales)
    return scaled @ np.linalg.eigh(scaled.T @ scaled)[1][:, ::-1]
