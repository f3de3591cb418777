"""What the pulses beside a box do to it: where its search must end, and what they hide of it."""

from collections.abc import Sequence

import numpy as np

from lpi.detection import boxes
from lpi.detection.boxes import Box, Crowd, Span
from lpi.detection.extent import Samples
from lpi.detection.noise_floor import FRAME, Floor
from lpi.detection.pieces import NEAR_HOP, NEAR_POWERS
from trisl_jax._host.quantiles import quantile

REACH = 128
"""How far a pulse's edge may lie outside its box."""

_OVERBEARING = 10.0
"""From this ratio of powers, a neighbour's sidelobes matter."""
_DAZZLING = 100.0
"""From this one, so much may be hidden that an edge which meets the neighbour's is not believed."""
_TOUCHING = 0.01
_MEETING = 8
_BEYOND = 384
_GOES_ON = 0.5
_MOST_OVER_MEDIAN = 1.8


def with_reach(box: Box) -> Box:
    return box._replace(start=box.start - REACH, stop=box.stop + REACH)


def is_in_line(box: Box, other: Box) -> bool:
    """Whether the other comes before or after the box, in a band that no filter could keep out."""
    return box.overlap(other) <= 0 and box.clearance(other) < _TOUCHING


def searched_span(box: Box, others: Sequence[Box]) -> Span:
    """The box and its reach, but no more than half way to the next pulse in its band."""
    start, stop = with_reach(box)[:2]
    for other in others:
        if is_in_line(box, other):
            if other.start < box.start:
                start = max(start, (other.stop + box.start) // 2)
            else:
                stop = min(stop, (box.stop + other.start) // 2)
    return start, stop


def runs_into(box: Box, later: Box) -> bool:
    """Whether two like boxes in about one band have no silence between them. The fit parts two."""
    weaker, stronger = sorted((box.power, later.power))
    meet = 0 <= box.stop - later.start < _MEETING
    return meet and box.clearance(later) < NEAR_HOP and stronger < NEAR_POWERS * weaker


def overbearing(box: Box, crowd: Crowd) -> list[Box]:
    """The far stronger pulses that are on with this one, or nearly."""
    return [other for other in crowd.near(box, REACH) if other.power > _OVERBEARING * box.power]


def is_cut_short(x: Samples, box: Box, crowd: Crowd, floor: Floor) -> bool:
    """Whether, where a far stronger pulse is on, its band is no quieter beyond one of its edges."""
    if not (stronger := overbearing(box, crowd)):
        return False
    dazzling = (o for o in stronger if o.power > _DAZZLING * box.power and box.clearance(o) > 0)
    if any(0 <= box.overlap(other) < min(2 * REACH, other.duration) for other in dazzling):
        return True
    first, band = max(box.start - _BEYOND, 0), boxes.room(box, (), margin=0.01)
    power = np.abs(boxes.cut_band(x[first : box.stop + _BEYOND], band)[0]) ** 2
    noise = floor.noise(box.start, box.stop, FRAME)
    level = noise.mean() * boxes.noise_share(band, noise)

    def excess(start: int, stop: int) -> float:
        own = power[max(start - first, 0) : max(stop - first, 0)]
        return float(quantile(own, 0.5)) - level if len(own) else 0.0

    sides = Box(box.start - _BEYOND, box.start), Box(box.stop, box.stop + _BEYOND)
    return any(
        excess(side.start, side.stop) > _GOES_ON * max(excess(box.start, box.stop), level)
        for side in sides
        if any(side.overlap(other) > _BEYOND / 2 for other in stronger)
    )


def without_clicks(z: Samples) -> Samples:
    """A cut with its peaks clipped, since a neighbour's steps of phase reach it as clicks."""
    sizes = np.abs(z)
    most = _MOST_OVER_MEDIAN * quantile(sizes, 0.5)
    return z * (most / np.maximum(sizes, most)).astype(np.float32) if most else z
