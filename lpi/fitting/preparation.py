"""From a user's samples to the record that the families search."""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Inexact

from lpi.detection import extent
from lpi.detection.extent import Samples
from lpi.features.framing import Cut, cut_out
from lpi.fitting import spectra
from lpi.fitting.shapes import Shape, padded_size
from lpi.fitting.spectra import Record

_LONGEST_WHOLE = 2560
"""A longer record is searched in its signal's own band."""
_BAND_MARGINS = {0.85: 5.0, 0.98: 1.3}
"""For the band that holds a share of the energy, how many times as much is kept."""
_EDGE_NATS = 8
_SURE_STEP = 12
_LOOSE = 0.04
"""Edges that are less sure than this share of the record are sought again in the signal's band."""
_DC_OVER_NEIGHBOURS = 12


class Prepared(NamedTuple):
    cut: Cut
    """The pulse and a little noise, at the user's rate."""
    x: Samples
    """The same in the signal's band."""
    zero: float
    """The frequency of the cut that lies at 0 in `x`."""

    def in_cut(self, shape: Shape) -> Shape:
        """A shape that was fitted to `x`, at the cut's rate."""
        shape = shape.stretched(len(self.cut.x) / len(self.x))
        return shape._replace(carrier=shape.carrier + self.zero)


def prepare(iq: Inexact[np.ndarray, " samples"]) -> Prepared:
    cut = cut_out(iq)
    x = cut.x.astype(np.complex64)
    if len(x) <= _LONGEST_WHOLE:
        return Prepared(cut, x, 0.0)
    bands = {share: extent.occupied_band(x - x.mean(), share) for share in _BAND_MARGINS}
    needed = max(np.ptp(bands[share]) * margin for share, margin in _BAND_MARGINS.items())
    samples = padded_size(max(needed * len(x), _LONGEST_WHOLE))
    steady = x - x.mean() if _has_offset(x) and spectra.power(x.mean()) < 0.5 * np.var(x) else x
    return Prepared(cut, *spectra.narrowed(steady, np.mean(bands[0.98]), samples))


def _has_offset(x: Samples) -> bool:
    levels = spectra.power(scipy.fft.fft(x))
    return bool(levels[0] > _DC_OVER_NEIGHBOURS * levels[[-3, -2, -1, 1, 2, 3]].mean())


def _slack(x: Samples, on: slice) -> float:
    """About the largest error of an edge that is found by energy alone."""
    levels = spectra.power(x)
    if len(quiet := np.append(levels[: on.start], levels[on.stop :])) >= 16:
        snr = levels[on].mean() / (quiet.mean() + 1e-30) - 1
    else:
        steady = extent.moment_power(x) ** 2 - 3 * levels.mean() ** 2 / len(x) ** 0.5
        snr = (steady := max(steady, 0) ** 0.5) / (levels.mean() - steady + 1e-30)
    return float(min(1 + 6 * (1 + 1 / max(snr, 0.01)) ** 2 * min(3 / max(snr, 0.01), 1), len(x)))


def searched(x: Samples) -> Record:
    """The record without a DC offset, with its edges and any repetition."""
    x = x - x.mean() if _has_offset(x) else x
    on = slice(*extent.pulse_extent(x, certainty=_EDGE_NATS))
    # A short pulse that is really there has been cut out already, so a short box is a spike.
    is_sure = np.mean(spectra.power(x[on])) > _SURE_STEP * np.median(spectra.power(x))
    on = on if on.stop - on.start >= 0.15 * len(x) or is_sure else slice(0, len(x))
    slack = _slack(x, on)
    if slack > _LOOSE * len(x) and (filtered := spectra.in_band(x)) is not x:
        start, stop, contrast = extent.strongest_box(spectra.power(filtered))
        levels = spectra.power(scipy.fft.fft(filtered))
        band = 2 * levels.sum() ** 2 / (len(x) * np.sum(levels**2) + 1e-30)
        is_clear = contrast * band > _EDGE_NATS / 2 and stop - start > 0.4 * len(x)
        on, slack = (slice(start, stop), min(slack, 0.08 * len(x))) if is_clear else (on, slack)
    return Record(x, on, slack, spectra.repetitions(x[on]))
