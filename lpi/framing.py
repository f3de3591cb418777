"""From a pulse of any length, rate and amplitude to a spectrum of one of a few sizes."""

import numpy as np
from jaxtyping import Complex, Inexact

from lpi.extent import Samples, occupied_band, pulse_extent

BINS = 1280
"""The spectrum that the network is trained on. A longer one is this times a power of two."""

_FILLS = 0.6
"""A pulse that fills less of its record is cut out."""


def as_complex(x: Inexact[np.ndarray, " samples"]) -> tuple[Samples, float, float]:
    """Complex samples of unit peak, their rate as a share of the input's, and their 0 Hz.

    Real samples become their positive frequencies, at half the rate, centred on a quarter of it.
    """
    x = np.asarray(x, complex if np.iscomplexobj(x) else float)
    x = x / (np.abs(x).max() or 1)
    if np.iscomplexobj(x):
        return x, 1.0, 0.0
    half = len(x) // 2
    spectrum = np.fft.rfft(x - x.mean())[:half]
    return np.fft.ifft(np.fft.ifftshift(spectrum)), half / len(x), (half // 2) / len(x)


def cut_out(x: Samples) -> slice:
    """The part of a record that holds the pulse, with a little noise on either side."""
    start, stop = pulse_extent(x, certainty=25)
    if stop - start >= _FILLS * len(x):
        return slice(0, len(x))
    margin = max((stop - start) // 10, (32 - (stop - start)) // 2)
    return slice(max(start - margin, 0), min(stop + margin, len(x)))


def frame(iq: Inexact[np.ndarray, " samples"]) -> Complex[np.ndarray, " bins"]:
    """The spectrum of the pulse's own time and band, rising from the most negative bin."""
    x, _, _ = as_complex(iq)
    x = x[cut_out(x)]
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
