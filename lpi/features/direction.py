"""Which way a sweep runs. The encoder learns to overlook that, but a user's classes may not."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from lpi.features.spectrograms import power

_FRAME = 64
_CONTRAST = 4
"""The power of the spectrogram, at which a ridge at 0 dB outweighs all the noise."""
_STRAIGHTNESS = 5
"""An odd power, which leaves little of the chance trend in a pattern of hops."""


def sweep_direction(records: Complex[Array, "n samples"]) -> Float[Array, " n"]:
    """Near 1 for a rising sweep, −1 for a falling one, and 0 for anything else or deep in noise."""
    frames = records.reshape(len(records), -1, _FRAME) * np.hanning(_FRAME)[None, None]
    weights = (jnp.fft.fftshift(power(jnp.fft.fft(frames)), axes=2) / _FRAME) ** _CONTRAST

    def mean(values: Array | np.ndarray) -> Array:
        total = weights.sum(axis=(1, 2), keepdims=True) + 1e-9
        return (weights * values).sum(axis=(1, 2), keepdims=True) / total

    t, f = (index[None] - mean(index[None]) for index in np.indices(weights.shape[1:]))
    correlation = mean(t * f) / jnp.sqrt(mean(t * t) * mean(f * f) + 1e-9)
    return correlation[:, 0, 0] ** _STRAIGHTNESS
