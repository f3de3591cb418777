"""The inputs of the `waveforms` network. None depends on carrier, phase or amplitude.

They start from the spectrum of a record, so one bin is one cycle per record, and a chirp rate is
the bins swept in one record. The *wideband* input is a stack of spectrograms of the whole band.
The *narrowband* one is the strongest 128 bins. The *dechirped* one is the same after the best
linear sweep is taken out, which gathers the energy of a chirp, and of the codes that mimic one.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, Scalar

from lpi.features.framing import BINS

FRAMES = 32
ROWS = 128
NARROW = 128

# Each window is a Gaussian's deviation, as a share of the record, and a chirp rate.
_WIDE_WINDOWS = ((0.013, 0), (0.028, 0), (0.055, 0), *((0.034, r) for r in (-450, -200, 200, 450)))
_COARSE_RATES = np.arange(-480, 481, 24, dtype=np.float32)
_FINE_RATES = np.arange(-24, 24.1, 1.5, dtype=np.float32)

Samples = Complex[Array, " samples"]


class Inputs(NamedTuple):
    wideband: Float[Array, "ROWS FRAMES windows"]
    narrowband: Float[Array, "FRAMES features"]
    dechirped: Float[Array, "FRAMES features"]
    summary: Float[Array, " features"]


def power(z: Array) -> Array:
    return z.real**2 + z.imag**2


def _level(energy: Array) -> Array:
    """About zero for noise, and growing slowly above it."""
    return jnp.sqrt(jnp.sqrt(energy + 0.5)) * 3 - 3.2


def unit(z: Samples) -> Samples:
    return z * jax.lax.rsqrt(jnp.mean(power(z)) + 1e-20)


def _dechirp(rates: Array | np.ndarray, samples: int) -> Complex[Array, "rates samples"]:
    u = jnp.arange(samples) / samples - 0.5
    return jnp.exp(-1j * jnp.pi * rates[:, None] * u[None] ** 2)


def _spectrogram(x: Samples, deviation: float, rate: float, length: int) -> Array:
    """Power as (frames, frequency), with a mean of one for white samples of unit power."""
    hop, u = len(x) // FRAMES, (np.arange(length) - length / 2) / len(x)
    window = np.exp(-0.5 * (u / deviation) ** 2 - 1j * np.pi * rate * u**2)
    # Alternating signs put zero frequency in the middle.
    window *= (-1.0) ** np.arange(length) / np.linalg.norm(window)
    padded = jnp.pad(x, length // 2)
    frames = jnp.stack([padded[t : t + length] for t in range(hop // 2, len(x), hop)])
    return power(jnp.fft.fft(frames * window.astype(np.complex64)[None]))


def wideband_planes(x: Samples) -> list[Float[Array, "FRAMES bins"]]:
    return [_spectrogram(x, *window, len(x) // 5) for window in _WIDE_WINDOWS]


def _wideband(x: Samples, planes: list[Array]) -> Float[Array, "ROWS FRAMES windows"]:
    energy = jnp.stack(planes)
    energy = energy.reshape(*energy.shape[:2], ROWS, -1).mean(axis=-1)
    if (merged := len(x) // BINS) > 1:
        # Averaging many bins smooths the noise. Stretching gives it the contrast of training.
        floor = jnp.median(energy)
        energy = jnp.maximum(floor + (energy - floor) * merged**0.5, 0)
        energy /= energy.mean() + 1e-20
    return _level(energy).T


def _band(spectrum: Samples, centre: Array) -> Samples:
    """The `NARROW` bins around one, as samples at that low rate."""
    bins = centre + np.fft.fftfreq(NARROW, 1 / NARROW).astype(int)
    return jnp.fft.ifft(spectrum[bins % len(spectrum)])


def _strongest(spectrum: Samples) -> Array:
    kernel = np.exp(-2 * (np.pi * 18 * np.fft.rfftfreq(len(spectrum))) ** 2)
    return jnp.argmax(jnp.fft.irfft(jnp.fft.rfft(power(spectrum)) * kernel))


def _coarse_sweep(x: Samples) -> tuple[Samples, Array, Array]:
    """The dechirped spectrum in which twelve bins hold most energy, their place, and the rate."""
    # A chirp times its delayed self is a tone: that finds the rates beyond the grid.
    beat = jnp.argmax(power(jnp.fft.fft(x * jnp.conj(jnp.roll(x, len(x) // 32)))))
    beat = (beat + len(x) // 2) % len(x) - len(x) // 2
    beyond = 32.0 * beat + jnp.array([-16, 0, 16])
    chirps = jnp.concatenate([_dechirp(_COARSE_RATES, len(x)), _dechirp(beyond, len(x))])
    spectra = jnp.fft.fft(x[None] * chirps)
    energy = power(spectra).reshape(len(chirps), -1, 4).sum(axis=-1)
    energy = energy + 0.8 * (jnp.roll(energy, 1, axis=1) + jnp.roll(energy, -1, axis=1))
    best = jnp.argmax(energy.max(axis=1))
    rate = jnp.concatenate([jnp.asarray(_COARSE_RATES), beyond])[best]
    return spectra[best], 4 * jnp.argmax(energy[best]) + 2, rate


def _lock(z: Samples, rates: np.ndarray) -> tuple[Samples, Scalar]:
    """Takes out the sweep, carrier and phase that make `z`, or its square, most nearly steady.

    Squaring removes a binary code, so a code on a carrier or a chirp locks as a tone does.
    """
    tries = z[None] * _dechirp(rates, NARROW)
    near = np.arange(-96, 96)  # Quarter bins of z, which are half bins of its square.
    plain = power(jnp.fft.fft(tries, 2 * NARROW))[:, near // 2]
    squared = power(jnp.fft.fft(tries**2, 2 * NARROW))[:, near]
    score = plain + 2 * squared / (jnp.mean(power(z) ** 2) + 1e-20)
    best = jnp.argmax(score.max(axis=1))
    carrier = jnp.asarray(near)[jnp.argmax(score[best])] / 4
    z = tries[best] * jnp.exp(-2j * jnp.pi * carrier * jnp.arange(NARROW) / NARROW)
    z *= jnp.exp(-0.5j * jnp.angle(jnp.sum(z**2)))
    return z * jnp.where(z.real.sum() < 0, -1, 1), jnp.asarray(rates)[best]


def _by_frame(z: Samples, locked: Samples) -> Float[Array, "FRAMES features"]:
    """Spectrograms of `z` at three resolutions, beside the locked samples themselves."""
    return jnp.concatenate(
        [
            _level(_spectrogram(z, 0.016, 0, 16)),
            _level(_spectrogram(z, 0.04, 0, 32)),
            _level(_spectrogram(z, 0.11, 0, 64)),
            2 * jnp.stack([locked.real, locked.imag], axis=-1).reshape(FRAMES, -1),
        ],
        axis=-1,
    )


def _lines(z: Samples) -> Float[Array, " 2"]:
    """The strongest lines of the square and the fourth power: binary and quaternary codes."""
    powers = jnp.stack([unit(z**2), unit(z**4 / (power(z) + 1e-6))])
    return jnp.log1p(power(jnp.fft.fft(powers, 2 * NARROW)).max(axis=1) / NARROW) - 2


def network_inputs(
    spectrum: Complex[Array, " bins"], planes: Callable[[Samples], list[Array]] = wideband_planes
) -> Inputs:
    """The bins rise from the most negative, and number a multiple of `BINS`."""
    spectrum = unit(jnp.fft.ifftshift(spectrum))
    x = jnp.fft.ifft(spectrum) * len(spectrum) ** 0.5
    narrow = _band(spectrum, _strongest(spectrum))
    swept, centre, rate = _coarse_sweep(x)
    dechirped = _band(swept / len(x) ** 0.5, centre)
    shares = jnp.stack([power(z).sum() * NARROW / len(x) for z in (narrow, dechirped)])
    narrow = unit(narrow)
    dechirped, fine = _lock(unit(dechirped), _FINE_RATES)
    rate = jnp.clip(rate + fine, -1000, 1000)
    summary = [
        jnp.log(shares + 1e-3) + 1,
        jnp.stack([jnp.arcsinh(rate / 10) / 2, jnp.abs(jnp.arcsinh(rate / 10)) / 2, rate / 200]),
        _lines(narrow),
        _lines(dechirped),
        _level(power(jnp.fft.fft(dechirped)) / NARROW),
    ]
    locked, _ = _lock(narrow, np.zeros(1, np.float32))
    return Inputs(
        _wideband(x, planes(x)),
        _by_frame(narrow, locked),
        _by_frame(dechirped, dechirped),
        jnp.concatenate(summary),
    )
