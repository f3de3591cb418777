"""From a pulse of any length, rate and amplitude to a spectrum of one of a few sizes."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Inexact, PyTree

from lpi.detection.extent import Samples, occupied_band, pulse_extent
from lpi.features.baseband import is_code_at_zero
from lpi.records import MIN_SAMPLES
from trisl_jax._host.batching import in_chunks

Signal = Any
"""One record, as an array of NumPy or of JAX."""
OnSpectra = Callable[[Complex[Array, "batch bins"]], PyTree]

BINS = 1280
"""The spectrum that the network is trained on. A longer one is this times a power of two."""

_AT_ONCE = 2
"""On a CPU, a larger chunk is hardly faster for each pulse, and a lone pulse pays for all of it."""
_FILLS = 0.5
"""A pulse that fills less of its record is cut out."""
_IMPULSE = 20
"""A burst of no more samples than this is interference, not the pulse."""
_BAND_MARGIN = 1.2
_EDGE_NATS = 22
"""The log-likelihood ratio that a pulse's edges must reach before it is cut out."""


class Cut(NamedTuple):
    """The complex samples that hold a pulse. The other fields are in the input's samples."""

    x: Samples
    start: float
    rate: float
    zero: float
    """The frequency that lies at 0 in `x`."""


def _unpadded(iq: Inexact[np.ndarray, " samples"]) -> slice:
    """Zeros that fill a row are not noise: left in, they would pass for the pulse's edges."""
    filled = np.flatnonzero(iq)
    if len(filled) == 0 or filled[-1] - filled[0] < MIN_SAMPLES:
        return slice(0, len(iq))
    return slice(filled[0], filled[-1] + 1)


def _positive_half(x: Signal) -> Signal:
    """Real samples as complex ones at half the rate, centred on a quarter of it."""
    fft = x.__array_namespace__().fft
    return fft.ifft(fft.ifftshift(fft.rfft(x - x.mean())[: len(x) // 2]))


def cut_out(iq: Inexact[np.ndarray, " samples"]) -> Cut:
    """The part of a record that holds the pulse, at unit peak, with a little noise around it."""
    filled, rate, zero = _unpadded(iq), 1.0, 0.0
    x = np.asarray(iq[filled], complex if np.iscomplexobj(iq) else float)
    x = x / (np.abs(x).max() or 1)
    if np.isrealobj(x) and is_code_at_zero(x):
        x = x.astype(complex)
    elif np.isrealobj(x):
        half = len(x) // 2
        rate, zero = half / len(x), half // 2 / len(x)
        x = _positive_half(x)
    start, stop = pulse_extent(x, certainty=_EDGE_NATS)
    margin = max((stop - start) // 10, (MIN_SAMPLES - (stop - start)) // 2)
    if not _IMPULSE < stop - start < _FILLS * len(x):
        margin = len(x)
    first = max(start - margin, 0)
    return Cut(x[first : stop + margin], filled.start + first / rate, rate, zero)


def _zoom(x: Signal) -> tuple[Any, Any]:
    """How often `BINS` must double to hold the pulse's band, and the bin at that band's middle."""
    xp, (low, high) = x.__array_namespace__(), occupied_band(x)
    needed = xp.minimum(_BAND_MARGIN * (high - low), 1) * len(x)
    doublings = xp.ceil(xp.log2(xp.maximum(needed / BINS, 1)))
    return doublings.astype(int), len(x) // 2 + xp.round((low + high) / 2 * len(x)).astype(int)


def _spectrum(x: Signal, middle: Any, bins: int) -> Signal:
    """So many bins around one, rising. A shorter record's spectrum is padded with zeros."""
    xp, n = x.__array_namespace__(), len(x)
    spectrum = (xp.fft.fftshift(xp.fft.fft(x)) / n**0.5).astype(np.complex64)
    if bins >= n:
        return xp.pad(spectrum, (bins // 2 - n // 2, bins - n - bins // 2 + n // 2))
    return spectrum[xp.clip(middle - bins // 2, 0, n - bins) + xp.arange(bins)]


def frame(iq: Inexact[np.ndarray, " samples"]) -> Complex[np.ndarray, " bins"]:
    """The spectrum of the pulse's own time and band, rising from the most negative bin."""
    x = cut_out(iq).x
    doublings, middle = _zoom(x) if len(x) > BINS else (0, 0)
    return _spectrum(x, middle, BINS << int(doublings))


def on_spectra(fn: OnSpectra, spectra: Sequence[np.ndarray]) -> PyTree:
    """`fn` of spectra of mixed sizes, on the host. It is compiled once for each size."""
    order, parts = np.argsort([len(spectrum) for spectrum in spectra]), []
    for bins, rows in itertools.groupby(order, lambda row: len(spectra[row])):
        batch = np.stack([spectra[row] for row in rows])
        parts.append(in_chunks(fn, batch, size=max(_AT_ONCE * BINS // bins, 1)))
    return jax.tree.map(lambda *each: np.concatenate(each)[np.argsort(order)], *parts)


def on_cut_pulses(fn: OnSpectra, records: Sequence[np.ndarray]) -> PyTree:
    """`fn` of the spectrum of each record's pulse, for records of any lengths."""
    return on_spectra(fn, [frame(iq) for iq in records])


def on_whole_records(fn: OnSpectra, x: Inexact[Array, "batch samples"]) -> PyTree:
    """The same as a JAX function. It finds each pulse's band, but does not cut it out in time."""
    peak = jax.lax.stop_gradient(jnp.abs(x).max(axis=1, keepdims=True))
    x = x / jnp.where(peak > 0, peak, 1)
    x = x if jnp.iscomplexobj(x) else jax.vmap(_positive_half)(x)

    def at_size(doublings: int, middles: Array) -> PyTree:
        return fn(jax.vmap(_spectrum, (0, 0, None))(x, middles, BINS << doublings))

    if x.shape[1] <= BINS:
        return at_size(0, jnp.zeros(len(x), int))
    doublings, middles = jax.vmap(_zoom)(jax.lax.stop_gradient(x))
    found = jax.tree.map(jnp.zeros_like, jax.eval_shape(functools.partial(at_size, 0), middles))
    for size in range(math.ceil(math.log2(x.shape[1] / BINS)) + 1):
        # Shapes are static, so each size that some pulse needs runs on the whole batch.
        def merged(found: PyTree, size: int = size) -> PyTree:
            choose = functools.partial(jax.vmap(jnp.where), doublings == size)
            return jax.tree.map(choose, at_size(size, middles), found)

        found = jax.lax.cond(jnp.any(doublings == size), merged, lambda found: found, found)
    return found
