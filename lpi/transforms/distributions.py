"""The other time-frequency planes of section 3.2: wavelet, Choi–Williams and ambiguity.

Frequencies are in cycles per sample. As in `synchrosqueezing`, the signal is zero beyond its ends,
column t is centred on sample t·hop, and every function batches over the leading axes.
"""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from lpi.transforms.synchrosqueezing import Plane, Signals, window
from trisl_jax._host.devices import for_each


def _each_signal(fn: Callable[[Array], Array], x: Signals, rows: int) -> Array:
    x = jnp.asarray(x)
    if x.ndim == 0 or x.shape[-1] == 0:
        raise ValueError(f"Need samples on the last axis, not shape {x.shape}.")
    signals = x.reshape(-1, x.shape[-1]).astype(jnp.promote_types(x.dtype, jnp.float32))
    planes = for_each(fn, signals, elements=2 * rows * x.shape[-1])
    return planes.reshape(*x.shape[:-1], *planes.shape[1:])


def _filtered(
    x: Complex[Array, "#rows samples"], kernels: Callable[[np.ndarray], np.ndarray], hop: int
) -> Complex[Array, "rows time"]:
    """Every `hop`-th sample of x convolved with each row of `kernels(lags)`, which is not cut."""
    columns = -(-x.shape[-1] // hop)
    size = 2 * columns * hop
    response = np.fft.fft(kernels(np.fft.fftfreq(size, 1 / size)[None])).astype(np.complex64)
    spectra = jnp.fft.fft(x, size) * response
    # Keeping one sample in `hop` folds the spectrum that many times.
    return jnp.fft.ifft(spectra.reshape(len(spectra), hop, -1).mean(axis=1))[:, :columns]


def _shifted(x: Array, lags: np.ndarray) -> Complex[Array, "lags samples"]:
    """x[t + lag] for each lag."""
    reach = int(np.abs(lags).max())
    padded = jnp.pad(x, reach)
    return jax.vmap(lambda lag: jax.lax.dynamic_slice_in_dim(padded, reach + lag, len(x)))(lags)


def analytic(x: Signals) -> Complex[Array, "... samples"]:
    """The positive frequencies alone: for real `x`, x plus i times its Hilbert transform."""
    x = jnp.asarray(x)
    bins = np.arange(x.shape[-1])
    gain = np.where(bins == 0, 1, 1 + np.sign(len(bins) - 2 * bins))
    gain = np.minimum(gain, 1) if jnp.iscomplexobj(x) else gain
    return jnp.fft.ifft(jnp.fft.fft(x) * np.expand_dims(gain, tuple(range(x.ndim - 1))))


def cwt(
    x: Signals,
    *,
    frequencies: Sequence[float] | np.ndarray | None = None,
    omega: float = 6.0,
    hop: int = 1,
) -> Plane:
    """The continuous wavelet transform under Morlet's wavelet, with a row for each frequency.

    A row's Gaussian has a deviation of `omega` radians of its carrier, and an area of one, so a
    complex tone keeps its amplitude. By default there are 64 rows, evenly spaced up to 0.5.

    Args:
        x: Real or complex signals, with the samples on the last axis.
        frequencies: In cycles per sample.
        omega: The wavelet's width. More gives finer frequencies, and coarser times.
        hop: The samples from one column to the next.

    Returns:
        Complex (..., frequency, time).

    >>> tone = np.exp(2j * np.pi * 0.2 * np.arange(400))
    >>> [round(float(level), 2) for level in abs(cwt(tone, frequencies=[0.1, 0.2]))[:, 200]]
    [0.0, 1.0]
    """
    rows = tuple(np.arange(1, 65) / 128 if frequencies is None else np.ravel(frequencies))
    if not rows or not all(rows) or omega <= 0 or hop < 1:
        raise ValueError(f"Need frequencies other than 0, omega > 0 and hop > 0: {omega=}, {hop=}.")
    return _cwt(x, rows, omega, hop)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _cwt(x: Signals, frequencies: tuple[float, ...], omega: float, hop: int) -> Plane:
    def wavelets(lags: np.ndarray) -> np.ndarray:
        rate = 2 * np.pi * np.array(frequencies)[:, None]
        area = np.sqrt(2 * np.pi) * omega / np.abs(rate)
        return np.exp(1j * rate * lags - 0.5 * (rate * lags / omega) ** 2) / area

    return _each_signal(lambda signal: _filtered(signal[None], wavelets, hop), x, len(frequencies))


@functools.partial(jax.jit, static_argnames=("window_length", "rows", "sigma", "hop"))
def choi_williams(
    x: Signals, *, window_length: int = 128, rows: int = 128, sigma: float = 1.0, hop: int = 1
) -> Float[Array, "... frequency time"]:
    """The Choi–Williams distribution. Row k is at k / (2 · rows) cycles per sample.

    The product x[t + τ]·x*[t − τ] is smoothed over t by exp(−σt² / 4τ²), and tapered over τ by
    `window`. A large `sigma` gives the Wigner–Ville distribution. The rows of a column sum to the
    sample's power. They span half the band, so real input is made `analytic`, and the negative
    frequencies of complex input appear half a cycle higher.

    Args:
        x: Real or complex signals, with the samples on the last axis.
        window_length: The lags that the taper spans.
        rows: The number of frequencies.
        sigma: The smaller it is, the weaker the cross terms.
        hop: The samples from one column to the next.

    Returns:
        Real (..., frequency, time).

    >>> int(choi_williams(np.exp(2j * np.pi * 0.125 * np.arange(300)))[:, 150].argmax())
    32
    """
    if not 1 <= window_length <= rows or sigma <= 0 or hop < 1:
        raise ValueError(
            f"Need 1 <= window_length <= rows, sigma > 0 and hop > 0, not {window_length=}, "
            f"{rows=}, {sigma=}, {hop=}."
        )
    taper = window(window_length)[window_length // 2 :].astype(np.float32)
    lags = np.arange(len(taper))

    def kernels(t: np.ndarray) -> np.ndarray:
        spread = 4 * np.maximum(lags[:, None], 1e-6) ** 2 / sigma
        whole = np.arange(-int(5 * spread.max() ** 0.5) - 1, int(5 * spread.max() ** 0.5) + 2)
        return np.exp(-(t**2) / spread) / np.exp(-(whole**2) / spread).sum(axis=1, keepdims=True)

    def one(signal: Array) -> Array:
        z = signal if jnp.iscomplexobj(signal) else analytic(signal)
        smoothed = _filtered(_shifted(z, lags) * _shifted(z, -lags).conj(), kernels, hop)
        return jnp.fft.hfft(smoothed * taper[:, None], rows, axis=0) / rows

    return _each_signal(one, x, rows)


@functools.partial(jax.jit, static_argnames=("max_delay", "hop"))
def ambiguity(
    x: Signals, *, max_delay: int = 64, hop: int = 1
) -> Complex[Array, "... doppler delay"]:
    """The ambiguity function: the spectrum over t of x[t + τ]·x*[t].

    There is a row for each of the signal's bins, rising from −fs/2, and a column for each
    multiple τ of `hop` from −`max_delay` to `max_delay`.

    Args:
        x: Real or complex signals, with the samples on the last axis.
        max_delay: In samples.
        hop: The samples from one delay to the next.

    Returns:
        Complex (..., Doppler, delay). Its middle is the signal's energy.

    >>> plane = ambiguity(np.ones(10), max_delay=2)
    >>> plane.shape, round(float(plane[5, 2].real))
    ((10, 5), 10)
    """
    if max_delay < 0 or hop < 1:
        raise ValueError(f"Need max_delay >= 0 and hop > 0, not {max_delay=}, {hop=}.")
    delays = hop * np.arange(-(max_delay // hop), max_delay // hop + 1)

    def one(signal: Array) -> Array:
        return jnp.fft.fftshift(jnp.fft.fft(_shifted(signal, delays) * signal.conj()[None]), 1).T

    return _each_signal(one, x, len(delays))
