"""A few statistics of all of a record's band, which a spectrogram is too coarse to show.

They tell a long code from a burst of noise, and a tone in noise from a modulated carrier.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from lpi.features.spectrograms import power, unit
from trisl_jax.nn.pooling import peak

Samples = Complex[Array, " samples"]

_SMOOTHING = 1 / 80
"""The deviation, as a share of the band, of the kernel that finds where the signal is."""
_SHORTEST_PERIOD = 1 / 128


def _strongest_line(z: Samples) -> Array:
    """About zero if the spectrum has no line."""
    return jnp.log1p(peak(power(jnp.fft.fft(unit(z), 2 * len(z))), 0) / len(z)) - 2


def _sidebands(x: Samples) -> Array:
    """Above zero if what surrounds the strongest line is in phase with it, as in AM."""
    line, squared = peak(power(jnp.fft.fft(jnp.stack([x, x * x]), 4 * len(x)) / len(x)), 1)
    return 2 * (jnp.sqrt(squared + 1e-9) - line) / (1.02 - line)


def _spread(x: Samples) -> Array:
    """−1 for a constant envelope, and 0.4 for noise."""
    return 2 * jnp.log(jnp.mean(power(x) ** 2) + 1e-3) - 1


def _lines(x: Samples) -> list[Array]:
    """Those of the envelope, and of codes with two, four and eight phases."""
    doubled = x * x / (power(x) + 1e-6)
    fourth = doubled * doubled
    powers = jnp.stack([power(x) - 1 + 0j, x * x, power(x) * fourth, fourth * fourth])
    return list(jax.vmap(_strongest_line)(powers))


def statistics(spectrum: Complex[Array, " bins"]) -> Float[Array, " features"]:
    """The bins rise from the most negative. None of the results depends on carrier or phase."""
    spectrum, size = unit(jnp.fft.ifftshift(spectrum)), len(spectrum)
    lags = np.fft.rfftfreq(size) * size
    kernel = np.exp(-2 * (np.pi * _SMOOTHING * lags) ** 2)
    smooth = jnp.fft.irfft(jnp.fft.rfft(power(spectrum)) * kernel)
    gate = jnp.clip(3 * smooth / (peak(smooth, 0) + 1e-20), 0, 1)
    x, filtered = (unit(jnp.fft.ifft(spectrum * weights)) for weights in (1, gate))
    echoes = power(jnp.fft.ifft(power(jnp.fft.fft(filtered, 2 * size)))[:size] / size)
    repeats = [peak(echoes[int(least * size) :], 0) for least in (_SHORTEST_PERIOD, 1 / 12, 1 / 4)]
    found = [_spread(x), _spread(filtered), *_lines(filtered), _sidebands(x), gate.mean()]
    return jnp.stack([*found, *(3 * jnp.sqrt(r + 1e-6) - 1 for r in repeats)])
