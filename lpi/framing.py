"""From a pulse of any length, rate and amplitude to a spectrum of one of a few sizes."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Inexact

from lpi.extent import Samples, occupied_band, pulse_extent
from lpi.records import MIN_SAMPLES

BINS = 1280
"""The spectrum that the network is trained on. A longer one is this times a power of two."""

_FILLS = 0.5
"""A pulse that fills less of its record is cut out."""
_IMPULSE = 20
"""A burst of no more samples than this is interference, not the pulse."""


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


def cut_out(iq: Inexact[np.ndarray, " samples"]) -> Cut:
    """The part of a record that holds the pulse, at unit peak, with a little noise around it.

    Real samples become their positive frequencies, at half the rate, centred on a quarter of it.
    """
    filled, rate, zero = _unpadded(iq), 1.0, 0.0
    x = np.asarray(iq[filled], complex if np.iscomplexobj(iq) else float)
    x = x / (np.abs(x).max() or 1)
    if np.isrealobj(x):
        half = len(x) // 2
        rate, zero = half / len(x), half // 2 / len(x)
        x = np.fft.ifft(np.fft.ifftshift(np.fft.rfft(x - x.mean())[:half]))
    start, stop = pulse_extent(x, certainty=22)
    margin = max((stop - start) // 10, (MIN_SAMPLES - (stop - start)) // 2)
    if not _IMPULSE < stop - start < _FILLS * len(x):
        margin = len(x)
    first = max(start - margin, 0)
    return Cut(x[first : stop + margin], filled.start + first / rate, rate, zero)


def frame(iq: Inexact[np.ndarray, " samples"]) -> Complex[np.ndarray, " bins"]:
    """The spectrum of the pulse's own time and band, rising from the most negative bin."""
    x = cut_out(iq).x
    spectrum = np.fft.fftshift(np.fft.fft(x)) / np.sqrt(len(x))
    bins, middle = BINS, len(x) // 2
    if len(x) > BINS:
        low, high = occupied_band(x)
        needed = min(1.2 * (high - low), 1) * len(x)
        bins *= 2 ** int(np.ceil(np.log2(max(needed / BINS, 1))))
        middle += round((low + high) / 2 * len(x))
    if bins >= len(x):
        lead = bins // 2 - len(x) // 2
        return np.pad(spectrum, (lead, bins - len(x) - lead)).astype(np.complex64)
    first = np.clip(middle - bins // 2, 0, len(x) - bins)
    return spectrum[first : first + bins].astype(np.complex64)
