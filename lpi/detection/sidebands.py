"""A carrier that is keyed in amplitude, as a transponder's is, is one signal with its sidebands.

Cut out alone, its line would pass for a radar's tone. The sidebands are known by their symmetry:
with the carrier's phase taken out the signal is real, so each is the mirror image of the other.
"""

from collections.abc import Sequence

import numpy as np
import scipy
from jaxtyping import Float

from lpi.detection import boxes
from lpi.detection.boxes import Box
from lpi.detection.extent import Samples

_WIDEST_LINE = 0.15
_LEAST_SHARE = 0.15
"""The least energy in the sidebands, over the line's."""
_DEVIATIONS = 3.0
"""From chance. Two tones that happen to lie on either side have too few bins to reach it."""
_MIRRORED = 0.3
"""A box of which this share is mirrored holds a sideband."""
_DURING = 0.3


def _mirrored(x: Samples, line: Box) -> tuple[Float[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """Each bin's energy about the line, and the part of that which its mirror image shares."""
    x = x[line.start : line.stop]
    x = x * np.exp(-2j * np.pi * line.centre * np.arange(len(x))).astype(np.complex64)
    carrier, _ = boxes.cut_band(x, (line.low - line.centre, line.high - line.centre))
    spectrum = scipy.fft.fft(x * carrier.conj() / (np.abs(carrier) + 1e-30))
    return np.abs(spectrum) ** 2, (spectrum * np.roll(spectrum[::-1], 1)).real


def _with_sidebands(x: Samples, line: Box, others: Sequence[Box]) -> list[Box]:
    """The line's box and those of its sidebands; or none, if it is not keyed."""
    if line.high - line.low > _WIDEST_LINE:
        return []
    energy, shared = _mirrored(x, line)

    def bins(box: Box) -> np.ndarray:
        about = box._replace(low=box.low - line.centre, high=box.high - line.centre)
        return about.outside(len(energy)) <= 0

    beside = shared[~bins(line)]
    chance = _DEVIATIONS * np.sqrt(2 * np.sum(beside**2, dtype=float))
    if beside.sum() <= max(_LEAST_SHARE * energy[bins(line)].sum(), chance):
        return []
    during = (box for box in others if line.overlap(box) > _DURING * box.duration)
    return [box for box in during if shared[bins(box)].sum() > _MIRRORED * energy[bins(box)].sum()]


def joined(x: Samples, found: Sequence[Box]) -> list[Box]:
    """The boxes in time order. A keyed carrier gets the whole band, and its sidebands no box."""
    keyed, taken, crowd = [], set[Box](), boxes.Crowd(found)
    for line in sorted(found, key=lambda box: -box.power):
        if line not in taken and (own := _with_sidebands(x, line, crowd.near(line))):
            keyed.append(Box(line.start, line.stop, power=line.power))
            taken.update([line, *own])
    return sorted([*keyed, *(box for box in found if box not in taken)])
