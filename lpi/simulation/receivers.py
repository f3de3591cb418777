"""Imperfect receivers, through which `waveforms` sees its training signals."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from lpi.features.framing import BINS
from lpi.simulation.benchmark import SAMPLES
from trisl_jax.draws import Draws

Spectrum = Complex[Array, " BINS"]


def passband(draw: Draws, needed: Array | float, *, usual: Array | float) -> Array:
    """The bins that a record fills, which is its number of samples.

    The share `usual` has the benchmark's number, or that number alone would tell the network
    that there is a pulse.
    """
    narrowest = jnp.clip(1.05 * needed, 40, BINS)
    wide = narrowest + draw.uniform(0.75, 1) * (BINS - narrowest)
    band = jnp.where(draw.chance(0.4), wide, draw.log_uniform(narrowest, BINS))
    return jnp.where(draw.chance(usual) & (narrowest < SAMPLES), SAMPLES, jnp.floor(band))


def _aliased(spectrum: Spectrum, f: Array, band: Array) -> Spectrum:
    """What sampling with no filter gives: all that lies outside the band folds into it."""
    folded = (f + band // 2) % band - band // 2
    return jnp.zeros_like(spectrum).at[folded.astype(int) + BINS // 2].add(spectrum)


def _noise_colour(draw: Draws, f: Array, band: Array) -> Float[Array, " BINS"]:
    """The noise's amplitude in each bin: a tilt, and a rise towards 0 Hz."""
    tilt = draw.chance(0.15) * draw.uniform(-1, 1) * f / band
    flicker = draw.chance(0.08) * draw.uniform(0, 3) / (1 + (f / draw.log_uniform(2, 40)) ** 2)
    return jnp.exp(tilt) * jnp.sqrt(1 + flicker)


def receive(
    draw: Draws, key: PRNGKeyArray, x: Complex[Array, " BINS"], *, band: Array, energy_db: Array
) -> Spectrum:
    """The spectrum through echoes, an imperfect mixer and a passband of `band` bins."""
    f, is_flawed = jnp.arange(BINS) - BINS // 2, draw.chance(0.65) & (band != SAMPLES)
    x += draw.chance(0.2) * draw.log_uniform(0.005, 0.08) * jnp.conj(x)
    spectrum = jnp.fft.fftshift(jnp.fft.fft(x))
    for level in (0.5, 0.3):
        echo = jnp.exp(2j * jnp.pi * (draw.uniform() - f * draw.log_uniform(5e-4, 0.025)))
        spectrum *= 1 + draw.chance(0.2) * level * draw.uniform() * echo
    spectrum = jnp.where(draw.chance(0.4), _aliased(spectrum, f, band), spectrum)
    spectrum *= 10 ** (energy_db / 20) / (jnp.linalg.norm(spectrum) + 1e-9)
    most_dc = 0.3 * band**0.5 + 3 + 0.4 * 10 ** (energy_db / 20) * draw.uniform()
    dc = draw.chance(0.3) * draw.log_uniform(1, most_dc) * (f == 0)
    noise = jax.random.normal(key, (BINS,), jnp.complex64)
    ripple = jnp.sin(2 * jnp.pi * (draw.uniform(0.3, 5) * f / band + draw.uniform()))
    roll_off = 1 + draw.chance(0.4) * (2 * f / (band * draw.uniform(0.8, 1))) ** 16
    response = jnp.exp(0.25 * draw.uniform() ** 2 * ripple) / jnp.sqrt(roll_off)
    flawed = (spectrum + noise * _noise_colour(draw, f, band) + dc) * response
    # Beyond a filter that is narrower than the sample rate, a weak floor remains.
    floor = is_flawed * draw.chance(0.15) * draw.log_uniform(0.003, 0.3) * noise
    inside = (f >= -(band // 2)) & (f < band - band // 2)
    return jnp.where(inside, jnp.where(is_flawed, flawed, spectrum + noise), floor)
