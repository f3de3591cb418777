"""The short-time Fourier transform and its multi-synchrosqueezing: equations 2 to 4 of the paper.

Both return complex arrays shaped (..., frequency, time). Column t is centred on sample t·hop,
the signal is zero beyond its ends, and phase is taken at the window's centre. Real input gives
`n_fft // 2 + 1` rows from 0 Hz; complex input gives `n_fft` rows rising from −fs/2, whose sum
is the sample itself.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float, Inexact, Int

from trisl_jax.batching import for_each

Signals = Inexact[ArrayLike, "... samples"]
Plane = Complex[Array, "... frequency time"]

_DEVIATIONS = 8
"""The window's length, in standard deviations of its Gaussian."""
_FAINT = 1e-5
"""A coefficient this far below its column's peak has no reliable frequency, and stays put."""


def window(window_length: int) -> Float[np.ndarray, " window_length"]:
    """The Gaussian window, with its peak of 1 on sample `window_length // 2`."""
    offsets = np.arange(window_length) - window_length // 2
    return np.exp(-0.5 * (offsets * _DEVIATIONS / window_length) ** 2)


def _fft_size(window_length: int, n_fft: int | None, hop: int) -> int:
    n_fft = max(256, window_length) if n_fft is None else n_fft
    if not 1 <= window_length <= n_fft or hop < 1:
        raise ValueError(
            f"Need 1 <= window_length <= n_fft and hop > 0, not {window_length=}, {n_fft=}, {hop=}."
        )
    return n_fft


def axes(
    x: Signals, sample_rate_hz: float, *, n_fft: int = 256, hop: int = 1
) -> tuple[Float[np.ndarray, " frequency"], Float[np.ndarray, " time"]]:
    """The frequency of each row in Hz, and the time of each column in seconds."""
    two_sided = np.fft.fftshift(np.fft.fftfreq(n_fft))
    cycles = two_sided if np.iscomplexobj(x) else np.fft.rfftfreq(n_fft)
    return cycles * sample_rate_hz, np.arange(0, np.shape(x)[-1], hop) / sample_rate_hz


def _spectra(x: Array, taper: np.ndarray, n_fft: int, hop: int) -> Complex[Array, "time frequency"]:
    """Equation 2, for one signal."""
    lead = n_fft // 2 - len(taper) // 2
    centred = np.pad(taper / n_fft, (lead, n_fft - len(taper) - lead)).astype(np.float32)
    padded = jnp.pad(x, n_fft // 2)
    frames = jax.vmap(lambda t: jax.lax.dynamic_slice_in_dim(padded, t, n_fft))(
        jnp.arange(0, len(x), hop)
    )
    frames = jnp.fft.ifftshift(frames * centred[None], axes=-1)
    if jnp.iscomplexobj(x):
        return jnp.fft.fftshift(jnp.fft.fft(frames), axes=-1)
    return jnp.fft.rfft(frames)


def _frequency_map(
    plain: Array, sloped: Array, n_fft: int, *, wraps: bool
) -> Int[Array, "time frequency"]:
    """The row of each coefficient's instantaneous frequency."""
    rows = plain.shape[-1]
    power = plain.real**2 + plain.imag**2
    reliable = power > _FAINT**2 * power.max(axis=-1, keepdims=True)
    shift = (plain.imag * sloped.real - plain.real * sloped.imag) / jnp.where(reliable, power, 1)
    shift = jnp.where(reliable, jnp.round(shift * (n_fft / (2 * np.pi))), 0)
    target = jnp.arange(rows)[None] + shift.astype(int)
    return target % rows if wraps else jnp.clip(target, 0, rows - 1)


def _squeezed(x: Array, window_length: int, n_fft: int, hop: int, squeezes: int) -> Array:
    taper = window(window_length)
    if not squeezes:
        return _spectra(x, taper, n_fft, hop).T
    # At unit scale the squared magnitudes neither overflow nor vanish.
    scale = jnp.maximum(jnp.abs(x).max(), jnp.finfo(jnp.float32).tiny)
    x = jax.lax.complex(x.real / scale, x.imag / scale) if jnp.iscomplexobj(x) else x / scale
    offsets = np.arange(window_length) - window_length // 2
    slope = -offsets * (_DEVIATIONS / window_length) ** 2 * taper
    plain, sloped = (_spectra(x, w, n_fft, hop) for w in (taper, slope))
    step = _frequency_map(plain, sloped, n_fft, wraps=jnp.iscomplexobj(x))
    columns, rows = step.shape
    step = (step + rows * jnp.arange(columns)[:, None]).ravel()
    # Squeezing N times moves each coefficient along the map N times, so one scatter serves.
    target = jax.lax.fori_loop(
        1, squeezes, lambda _, at: step.at[at].get(mode="promise_in_bounds"), step
    )
    moved = (
        jnp.zeros(plain.size, plain.dtype).at[target].add(plain.ravel(), mode="promise_in_bounds")
    )
    return scale * moved.reshape(columns, rows).T


@functools.partial(jax.jit, static_argnames=("window_length", "n_fft", "hop", "squeezes"))
def msst(
    x: Signals,
    *,
    window_length: int = 128,
    n_fft: int | None = None,
    hop: int = 1,
    squeezes: int = 4,
) -> Plane:
    """The STFT, with each coefficient moved `squeezes` times to its instantaneous frequency.

    `n_fft` is 256 by default, or the window's length if that is more.
    """
    n_fft, x = _fft_size(window_length, n_fft, hop), jnp.asarray(x)
    if squeezes < 0 or x.ndim == 0 or x.shape[-1] == 0:
        raise ValueError(f"Need samples and squeezes >= 0, not shape {x.shape} and {squeezes=}.")
    signals = x.reshape(-1, x.shape[-1]).astype(jnp.promote_types(x.dtype, jnp.float32))
    planes = for_each(lambda s: _squeezed(s, window_length, n_fft, hop, squeezes), signals)
    return planes.reshape(*x.shape[:-1], *planes.shape[1:])


def stft(x: Signals, *, window_length: int = 128, n_fft: int | None = None, hop: int = 1) -> Plane:
    """The short-time Fourier transform under `window`, divided by `n_fft`."""
    return msst(x, window_length=window_length, n_fft=n_fft, hop=hop, squeezes=0)
