"""Signals of no class, which `waveforms` learns to call `unknown`.

Each fills a record of `BINS` samples, about 0 Hz and within `band` bins. The benchmark's strangers
include other kinds, which must stay out of this file.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from lpi.features.framing import BINS
from trisl_jax.draws import Draws

Signal = Complex[Array, " BINS"]


def _time() -> Float[Array, " BINS"]:
    return jnp.arange(BINS) / BINS


def _low_pass(x: Signal, highest: Array) -> Signal:
    return jnp.fft.ifft(jnp.fft.fft(x) * (jnp.abs(jnp.fft.fftfreq(BINS, 1 / BINS)) < highest))


def _message(draw: Draws, noise: Signal, highest: Array) -> Float[Array, " BINS"]:
    """Filtered noise, or one to three tones, with a peak of one."""
    cycles = highest * draw.uniform(0.15, 1, 3).at[0].set(1)
    levels = draw.uniform(0.3, 1, 3) * (jnp.arange(3) < draw.integer(1, 3))
    turns = cycles[:, None] * _time()[None] + draw.uniform(count=3)[:, None]
    tones = levels @ jnp.sin(2 * jnp.pi * turns)
    message = jnp.where(draw.chance(0.5), tones, _low_pass(noise, highest + 1).real)
    return message / jnp.abs(message).max()


def _keyed(draw: Draws, noise: Signal, band: Array) -> Signal:
    """Messages in on-off or pulse-position keying, each with a level and a phase of its own."""
    u, bits = _time(), jnp.angle(noise) / (2 * jnp.pi) + 0.5
    slots = jnp.where(draw.chance(0.5), band * draw.uniform(0.8, 1), draw.log_uniform(16, band))
    by_position, duty = draw.chance(0.65), draw.uniform(0.15, 0.6)

    def at(time: Array) -> Array:
        slot = (time * slots).astype(int)
        return jnp.where(by_position, (bits[slot // 2] < 0.5) ^ (slot % 2 == 1), bits[slot] < duty)

    # Samples may straddle two slots. More blur than this would leave a tone in noise.
    blur = draw.uniform(0, 0.3)
    level = (1 - blur) * at(u) + blur * at(u + 1 / slots)
    place = u * draw.log_uniform(0.7, 7) + draw.uniform(0, 0.3)
    message = place.astype(int)
    offsets = draw.uniform(-3, 3, 8) * draw.chance(0.5)
    turns = draw.uniform(count=8)[message] + offsets[message] * u
    on = place % 1 < draw.uniform(0.85, 1.05)
    return level * on * draw.uniform(0.6, 1, 8)[message] * jnp.exp(2j * jnp.pi * turns)


def _qam(draw: Draws, noise: Signal, band: Array) -> Signal:
    """16 or 64 points, in square or filtered symbols."""
    symbols, side = draw.log_uniform(16, band / 2), jnp.where(draw.chance(0.6), 4, 8)
    uniform = jax.scipy.stats.norm.cdf(2**0.5 * jnp.stack([noise.real, noise.imag]))
    i, q = jnp.floor(uniform * side) - (side - 1) / 2
    x = jax.lax.complex(i, q)[(_time() * symbols).astype(int)]
    return jnp.where(draw.chance(0.5), x, _low_pass(x, 0.65 * symbols))


def _ofdm(draw: Draws, noise: Signal, band: Array) -> Signal:
    """Sixteen subcarriers, with new symbols a few times in the record."""
    symbols = draw.log_uniform(1, jnp.maximum(band / 24, 1.1))
    symbol, carriers = (_time() * symbols).astype(int), jnp.arange(16)[:, None]
    data = jax.lax.complex(jnp.sign(noise.real), jnp.sign(noise.imag))[16 * symbol[None] + carriers]
    spacing = symbols * draw.uniform(1, 1.25)
    return jnp.sum(data * jnp.exp(2j * jnp.pi * spacing * (carriers - 8) * _time()[None]), axis=0)


def _impulses(draw: Draws, noise: Signal, band: Array) -> Signal:
    count = draw.log_uniform(1, 2 + band / 20)
    is_regular = (_time() * count + draw.uniform()) % 1 < count / BINS
    is_random = jnp.abs(noise) ** 2 >= jnp.minimum(jnp.log(BINS / count), jnp.max(abs(noise)) ** 2)
    x = jnp.where(draw.chance(0.5), is_regular, is_random * noise)
    return _low_pass(x, band * draw.uniform(0.2, 0.6))


def _harmonics(draw: Draws, band: Array) -> Signal:
    """Two to six multiples of a tone or a sweep."""
    count, u, order = draw.integer(2, 6), _time(), jnp.arange(1, 7)
    spacing = draw.log_uniform(4, band / (count + 1))
    turns = spacing * (u + draw.chance(0.5) * draw.uniform(-0.25, 0.25) * u**2)
    levels = draw.uniform(0.5, 1, 6) * (order <= count) * order ** -draw.uniform(0, 0.8)
    every = order[:, None] * turns[None] + draw.uniform(count=6)[:, None]
    return levels @ jnp.exp(2j * jnp.pi * (every - spacing * (count + 1) / 2 * u[None]))


def stranger(key: PRNGKeyArray, band: Array) -> Signal:
    """Analogue AM or FM, keyed messages, QAM, OFDM, a burst of noise, impulses or harmonics."""
    draw_key, noise_key = jax.random.split(key)
    draw, noise = Draws(draw_key, 96), jax.random.normal(noise_key, (BINS,), jnp.complex64)
    highest = draw.log_uniform(2.5, 3 + band / 10)
    message = _message(draw, noise, highest)
    deviation = jnp.minimum(highest * draw.log_uniform(1, 30), 0.4 * band)
    fm = jnp.exp(2j * jnp.pi * deviation * jnp.cumsum(message) / BINS)
    kinds = [
        1 + draw.uniform(0.45, 1) * message + 0j,
        fm,
        fm,  # Twice as likely, as it is the most like a radar's pulse.
        _keyed(draw, noise, band),
        _qam(draw, noise, band),
        _ofdm(draw, noise, band),
        _low_pass(noise, draw.log_uniform(10, 10 + band / 2)),
        _impulses(draw, noise, band),
        _harmonics(draw, band),
    ]
    return jnp.stack(kinds)[draw.integer(0, len(kinds) - 1)]
