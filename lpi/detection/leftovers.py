"""What a long signal leaves behind once it is notched out, which must not pass for pulses."""

from typing import NamedTuple

import numpy as np
import scipy

from lpi.detection import pieces, ridges
from lpi.detection.boxes import Box
from lpi.detection.extent import Samples
from lpi.detection.noise_floor import FRAME
from lpi.detection.ridges import Ridge

_CLICK = 12 * pieces.HOP
"""The most samples over which a sudden change in a long signal rings."""
_LEFT_BY_TRACKING = 0.15
_LEFT_BY_NOTCH = 1.5
"""The most of a signal's power that stays in its band, if its ridge was followed, and if not."""
_TONE_BAND = 0.005


class Long(NamedTuple):
    box: Box
    ridge: Ridge | None = None

    @property
    def is_tone(self) -> bool:
        return self.box.high - self.box.low < _TONE_BAND


def _is_splatter(received: Samples, box: Box) -> bool:
    """A long code's change of phase makes a click, but unlike a pulse it adds no power."""
    power = np.abs(received[max(box.start - _CLICK, 0) : box.stop + _CLICK]) ** 2
    during = np.mean(np.abs(received[box.start : box.stop]) ** 2)
    return bool(during - np.median(scipy.ndimage.uniform_filter1d(power, FRAME)) < 0.3 * box.power)


def is_left_over(box: Box, long: Long, received: Samples) -> bool:
    """Whether a box is only a click of the long signal, or a weak trace within its band."""
    other, ridge = long
    if box.overlap(other) < -_CLICK or box.power > 2 * other.power:
        return False
    if box.duration < _CLICK:
        clicks = np.array([other.start, other.stop, *(ridges.resets(ridge) if ridge else ())])
        if np.any(np.abs(clicks - (box.start + box.stop) / 2) < (box.duration + _CLICK) / 2):
            return True
        if not long.is_tone and _is_splatter(received, box):
            return True
    most = (_LEFT_BY_TRACKING if ridge else _LEFT_BY_NOTCH) * other.power
    return not long.is_tone and box.clearance(other) < 0 and box.power < most


def without_sidelobes(long: list[Long]) -> list[Long]:
    """A continuous code's sidelobes last as long as it does. Tones neither have nor are any."""
    wide = [own.box for own in long if not own.is_tone]
    return [
        own
        for own in long
        if own.is_tone or not any(pieces.is_side_line(box, own.box) for box in wide)
    ]
