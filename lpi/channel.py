"""What happens to a pulse between the radar and the samples. The pulse has unit power."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Complex, PRNGKeyArray

Record = Complex[Array, " samples"]


def _with_echoes(x: Record, gains: Complex[Array, " echoes"], delays: Array) -> Record:
    """It keeps the pulse's energy, so that an SNR set afterwards is the one received."""
    late = jnp.arange(len(x))[None] - jnp.round(delays).astype(int)[:, None]
    y = x + jnp.sum(gains[:, None] * jnp.where(late >= 0, x[late], 0), axis=0)
    return y * jnp.linalg.norm(x) / jnp.linalg.norm(y)


def add_noise(key: PRNGKeyArray, x: Record, snr_db: ArrayLike) -> Record:
    """Complex white noise. SNR is the pulse's power while on, over that of the whole band.

    Args:
        key: Draws the noise.
        x: A pulse of unit power.
        snr_db: It may be traced.

    Returns:
        The noisy samples.

    >>> x = jnp.ones(10_000, jnp.complex64)
    >>> round(float(jnp.var(add_noise(jax.random.key(0), x, snr_db=10.0))), 2)
    0.1
    """
    parts = [jax.random.normal(own, x.shape) / 2**0.5 for own in jax.random.split(key)]
    return x + 10 ** (-jnp.asarray(snr_db) / 20) * jax.lax.complex(*parts)


def multipath(key: PRNGKeyArray, x: Record, sample_rate_hz: float) -> Record:
    """A direct path and two Rayleigh echoes, 6 and 10 dB down and 10 to 150 ns late.

    The result keeps the pulse's energy, so that an SNR set afterwards is the one received.

    Args:
        key: Draws the echoes' gains and delays.
        x: The samples of one record.
        sample_rate_hz: Their rate.

    Returns:
        The sum of the three paths.

    >>> x = jnp.ones(10_000, jnp.complex64)
    >>> round(float(jnp.linalg.norm(multipath(jax.random.key(0), x, 200e6))))
    100
    """
    gain_key, delay_key = jax.random.split(key)
    gains = jax.random.normal(gain_key, (2,), jnp.complex64) * 10 ** (jnp.array([-6, -10]) / 20)
    delays = jax.random.uniform(delay_key, (2,), minval=10e-9, maxval=150e-9) * sample_rate_hz
    return _with_echoes(x, gains, delays)


def strong_multipath(key: PRNGKeyArray, x: Record, longest_delay: ArrayLike) -> Record:
    """A direct path and five Rayleigh echoes, each 0 to 20 dB down.

    Args:
        key: Draws the echoes' gains and delays.
        x: The samples of one record.
        longest_delay: In samples. The benchmark's is a tenth of the pulse.

    Returns:
        The sum of the six paths, with the energy of `x`.

    >>> x = jnp.ones(10_000, jnp.complex64)
    >>> round(float(jnp.linalg.norm(strong_multipath(jax.random.key(0), x, 1000))))
    100
    """
    gain_key, path_key = jax.random.split(key)
    down, late = jax.random.uniform(path_key, (2, 5))
    gains = jax.random.normal(gain_key, (5,), jnp.complex64) * 10**-down
    return _with_echoes(x, gains, late * longest_delay)


def offset_carrier(key: PRNGKeyArray, x: Record, sample_rate_hz: float) -> Record:
    """A carrier offset within ±2 MHz.

    Args:
        key: Draws the offset.
        x: The samples of one record.
        sample_rate_hz: Their rate.

    Returns:
        The shifted samples.

    >>> x = jnp.ones(10_000, jnp.complex64)
    >>> bool(jnp.allclose(abs(offset_carrier(jax.random.key(0), x, 200e6)), 1))
    True
    """
    offset_hz = jax.random.uniform(key, minval=-2e6, maxval=2e6)
    return x * jnp.exp(2j * jnp.pi * offset_hz / sample_rate_hz * jnp.arange(len(x)))


def quantise(x: Record, bits: int = 8, headroom: float = 4.0) -> Record:
    """An ADC whose full scale is `headroom` times the RMS.

    Args:
        x: The samples of one record.
        bits: Of each of I and Q.
        headroom: The full scale, over the RMS.

    Returns:
        The rounded and clipped samples, on the scale of `x`.

    >>> quantise(jnp.array([0.9 + 0j, 1.1]), bits=3).real.round().tolist()
    [1.0, 1.0]
    """
    top = 2 ** (bits - 1)
    step = headroom * jnp.sqrt(jnp.mean(jnp.abs(x) ** 2)) / top
    i, q = (jnp.clip(jnp.round(part / step), -top, top - 1) * step for part in (x.real, x.imag))
    return jax.lax.complex(i, q)


def through_channel(
    key: PRNGKeyArray, x: Record, snr_db: ArrayLike, sample_rate_hz: float
) -> Record:
    """Multipath, carrier offset, noise and quantisation: a simulation of a bench test.

    Args:
        key: Draws the channel and the noise.
        x: A pulse of unit power.
        snr_db: As for `add_noise`.
        sample_rate_hz: The pulse's rate.

    Returns:
        The received samples.

    >>> x = jnp.ones(10_000, jnp.complex64)
    >>> round(float(jnp.mean(abs(through_channel(jax.random.key(0), x, 0.0, 200e6)) ** 2)))
    2
    """
    keys = jax.random.split(key, 3)
    x = offset_carrier(keys[1], multipath(keys[0], x, sample_rate_hz), sample_rate_hz)
    return quantise(add_noise(keys[2], x, snr_db))
