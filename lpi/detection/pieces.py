"""Sorts a busy stretch of a recording into its signals.

The loud cells of a spectrogram form connected pieces. From the strongest down, a piece is dropped
if it is no more than the leakage of those before it. Pieces that follow one another without a break
are the hops, or the sweeps, of one signal.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from lpi.detection.boxes import Box, rows_near
from lpi.detection.extent import Samples
from lpi.detection.noise_floor import spectrogram
from trisl_jax._host.quantiles import quantile

FRAME = 128
HOP = FRAME // 2

_SMOOTHED_FRAMES = 3
_SMEAR = 2.5
"""The most frames by which the window and the smoothing lengthen a piece at either end."""
_LOUD = 3.0
"""Over the noise, for a cell to be part of a piece."""
_SURE = 45.0
"""The least energy over the noise in a piece's cells."""
_CONTOUR = 0.12
"""A piece is outlined at this share of the strongest cell nearby."""
_NEARBY = (3, 7)
"""In frames and bins."""
_BAND_SHARE = 0.97
_STEP_LEAKAGE = 0.6
"""A step in phase puts up to this share of the power, over the squared distance, in a bin."""
_OVER_LEAKAGE = 2.5
_CLICK_FRAMES = 6
NEAR_HOP = 0.06
"""Pieces whose centres are this close are joined on less evidence."""
NEAR_POWERS = 4.0
_FAR_POWERS = 1.7
"""The most by which two hops' powers differ."""
_FAR_BANDS = 2.6
_SHORT_HOP = 12 * HOP
_LONGEST_CODE = 2**15
_FLAT = 1.75
"""The most by which the power of one signal's lines varies when they are added up."""
_SIDELOBE = 3.0
"""A line at a distance d from a code of band b has at most this times (b/πd)² of its power."""
_STRONGEST_LINE = 1 / 6
_FAINT_SPREAD = 1 / 30
_FAINT_LINE = 1 / 50
_FAINT_CLICK = 1 / 300


class Piece(NamedTuple):
    box: Box
    """Its power is over that of the noise in one bin."""
    energy: float
    frames: np.ndarray
    bins: np.ndarray


class Sorted(NamedTuple):
    signals: list[list[Piece]]
    levels: Float[np.ndarray, "frames bins"]
    """The spectrogram over the noise."""


def hull(pieces: Sequence[Piece]) -> Box:
    box = pieces[0].box
    for piece in pieces[1:]:
        box = box.hull(piece.box)
    powers, energies = np.array([(piece.box.power, piece.energy) for piece in pieces]).T
    return box._replace(power=float(np.average(powers, weights=energies)))


def _band(frames: np.ndarray, bins: np.ndarray, excess: np.ndarray) -> tuple[float, float]:
    spectrum = np.bincount(bins, excess, FRAME)
    # Counting from an empty bin keeps a band that wraps in one part.
    first = int(spectrum.argmax()) - int(
        np.argmin(np.roll(spectrum[::-1], spectrum.argmax() + 1) > 0)
    )
    held = np.cumsum(np.roll(spectrum, -first)) / spectrum.sum()
    low, high = np.searchsorted(held, [(1 - _BAND_SHARE) / 2, (1 + _BAND_SHARE) / 2])
    wraps = np.floor((first + (low + high) / 2) / FRAME + 0.5)
    return (first + low - 0.5) / FRAME - wraps, (first + high + 0.5) / FRAME - wraps


def _piece(frames: np.ndarray, bins: np.ndarray, levels: np.ndarray) -> Piece:
    excess = np.maximum(levels[frames, bins] - 1, 1e-6)
    first = frames.min()
    profile = np.bincount(frames - first, excess)
    power = float(quantile(profile, 0.65))
    # An end frame's share of the power tells how much of it the piece covers.
    filled, on = np.minimum(profile / power, 1), np.flatnonzero(profile > 0.4 * power)
    head, tail = on[0] + 1 - filled[: on[0] + 1].sum(), on[-1] + filled[on[-1] :].sum()
    # A tapered pulse goes on well below that.
    head, tail = min(head, _SMEAR), max(tail, len(profile) - _SMEAR)
    start, stop = (round((first + edge - 0.5) * HOP) for edge in (head, tail))
    return Piece(
        Box(start, max(stop, start + 1), *_band(frames, bins, excess), power),
        excess.sum(),
        frames,
        bins,
    )


def _pieces(levels: Float[np.ndarray, "frames bins"]) -> list[Piece]:
    """From the most energetic down."""
    smooth = scipy.ndimage.uniform_filter1d(levels, _SMOOTHED_FRAMES, axis=0, mode="constant")
    nearby = scipy.ndimage.maximum_filter(smooth, _NEARBY, mode=("nearest", "wrap"))
    distance = np.abs(np.fft.fftfreq(FRAME, 1 / FRAME))
    leaks = scipy.linalg.circulant(
        np.where(distance > 2, _STEP_LEAKAGE / 2 / np.maximum(distance, 1) ** 2, 0)
    )
    is_loud = smooth > np.maximum(
        _LOUD + (smooth - 1) @ leaks.astype(np.float32), _CONTOUR * nearby
    )
    quietest = int(is_loud.sum(axis=0).argmin())
    labels, count = scipy.ndimage.label(np.roll(is_loud, -quietest, axis=1), np.ones((3, 3)))
    frames, bins = np.nonzero(labels)
    owners, bins = labels[frames, bins], (bins + quietest) % FRAME
    is_sure = np.bincount(owners, smooth[frames, bins] - 1, count + 1) > _SURE
    order = np.flatnonzero(is_sure[owners])
    order = order[np.argsort(owners[order], kind="stable")]
    groups = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(order) else []
    return sorted(
        (_piece(frames[own], bins[own], levels) for own in groups), key=lambda p: -p.energy
    )


def _frames(box: Box, count: int) -> slice:
    return slice(max(box.start // HOP - 1, 0), min(box.stop // HOP + 3, count))


def leakage(box: Box, levels: Float[np.ndarray, "frames bins"]) -> Float[np.ndarray, " bins"]:
    """A signal's sidelobes, which fall with the square of the distance, as high as are seen."""
    half = (box.high - box.low) / 2 * FRAME
    distance = np.abs(box.offsets(FRAME)) * FRAME
    mean = levels[_frames(box, len(levels))].mean(axis=0) - 1
    beside = (distance > half + 1) & (distance < 4 * half + 8)
    above = box.offsets(FRAME) > 0
    # Another signal may lie on one side, and sidelobes lie on both.
    seen = [
        quantile((mean * distance**2)[own], 0.8)
        for own in (beside & above, beside & ~above)
        if own.any()
    ]
    height = np.clip(1.5 * min(seen, default=0), 0, box.power * half)
    return height / np.maximum(distance, max(half, 1)) ** 2


def _step_leakage(box: Box) -> Float[np.ndarray, " bins"]:
    return _STEP_LEAKAGE * box.power / np.maximum(box.outside(FRAME) * FRAME + 1, 1) ** 2


def _own_pieces(pieces: Sequence[Piece], levels: np.ndarray) -> list[Piece]:
    """Those that stand above the sidelobes of stronger ones."""
    steady, clicks, kept = np.ones_like(levels), np.zeros_like(levels), []
    for piece in pieces:
        cells = piece.frames, piece.bins
        is_click = np.ptp(piece.frames) < _CLICK_FRAMES
        expected = steady[cells] + is_click * clicks[cells]
        if np.sum(np.maximum(levels[cells] - _OVER_LEAKAGE * expected, 0)) > max(
            0.25 * piece.energy, _SURE / 2
        ):
            kept.append(piece)
            frames = _frames(piece.box, len(levels))
            steady[frames] += leakage(piece.box, levels)
            clicks[frames] += _step_leakage(piece.box)
    return kept


def _follows(first: Box, second: Box) -> bool:
    """Whether the second is the next hop of the first. Two pulses may also happen to meet."""
    weaker, stronger = sorted((first.power, second.power))
    shorter, longer = sorted((first.duration, second.duration))
    leeway = HOP * min(0.7 + 12 / weaker**0.5, 2.5)
    if abs(second.start - first.stop) > leeway or second.stop <= first.stop:
        return False
    if abs(first.towards(second)) < NEAR_HOP or first.clearance(second) < NEAR_HOP / 3:
        return stronger < NEAR_POWERS * weaker
    is_multiple = (
        abs(longer - round(longer / shorter) * shorter) < 0.6 * leeway and longer < 4.5 * shorter
    )
    if longer < _SHORT_HOP:
        return stronger < NEAR_POWERS * weaker
    # Tones hop to tones, and sweeps to sweeps.
    narrower, wider = sorted(box.high - box.low for box in (first, second))
    return stronger < _FAR_POWERS * weaker and is_multiple and wider < _FAR_BANDS * narrower


def _chains(pieces: Sequence[Piece]) -> list[list[Piece]]:
    boxes, links = (
        [piece.box for piece in pieces],
        scipy.cluster.hierarchy.DisjointSet(range(len(pieces))),
    )
    starts = np.array([box.start for box in boxes])
    for k, box in enumerate(boxes):
        later = [
            j
            for j in np.flatnonzero(np.abs(starts - box.stop) < 3 * HOP)
            if j != k and _follows(box, boxes[j])
        ]
        if later:
            links.merge(k, min(later, key=lambda j: abs(box.towards(boxes[j]))))
    return [[pieces[k] for k in sorted(members)] for members in links.subsets()]


def is_side_line(whole: Box, part: Box) -> bool:
    """Whether a part is on with the whole, and no stronger than a code's line at its distance."""
    distance = max(abs(whole.towards(part)), 1e-3)
    bound = _SIDELOBE * ((whole.high - whole.low) / (np.pi * distance)) ** 2
    is_during = part.duration - whole.overlap(part) < 1.5 * HOP
    return is_during and part.power < min(bound, _STRONGEST_LINE) * whole.power


def _is_sidelobe(whole: Box, part: Box) -> bool:
    """Or whether it is far weaker, and spread out, switched with the whole or a mere click."""
    is_diffuse = part.high - part.low > 1.2 * (whole.high - whole.low)
    shares_edge = min(abs(whole.start - part.start), abs(whole.stop - part.stop)) < 3 * HOP
    most = _FAINT_CLICK if part.duration < 3 * HOP else 0
    most = _FAINT_SPREAD if is_diffuse else _FAINT_LINE if shares_edge else most
    is_faint = part.power < most * whole.power and part.duration - whole.overlap(part) < 4 * HOP
    return is_faint or is_side_line(whole, part)


def _add_up_flat(
    one: Sequence[Piece], other: Sequence[Piece], both: Box, levels: np.ndarray
) -> bool:
    """One signal's power stays constant as it fades from line to line. Two signals' powers add."""
    bins = np.unique(np.concatenate([piece.bins for piece in (*one, *other)]))
    power = (levels[both.start // HOP + 2 : both.stop // HOP - 1, bins] - 1).sum(axis=1)
    if len(power) < 3:
        return True
    power = np.convolve(power, np.ones(3) / 3, "valid")
    return bool(np.ptp(power) < (_FLAT - 1) * power.min() + 3 * (power.mean() + len(bins)) ** 0.5)


def _belongs(
    own: Sequence[Piece], whole: Box, signal: Sequence[Piece], part: Box, levels: np.ndarray
) -> bool:
    """Whether two sets of pieces that are on together are the lines of one signal."""
    widest = max(whole.high - whole.low, part.high - part.low)
    if (
        whole.overlap(part) < -HOP * (len(own) + len(signal) > 2)
        or whole.duration > 16 * part.duration + _LONGEST_CODE
    ):
        return False
    if whole.overlap(part) > 0.75 * part.duration - HOP and whole.clearance(part) < 1.5 / FRAME:
        return part.power < 2 * whole.power
    if abs(whole.start - part.start) + abs(whole.stop - part.stop) < HOP:
        return whole.clearance(part) < widest / 2 + NEAR_HOP / 4
    # The flatness of their sum is not seen in the frames at either end.
    least = HOP if whole.clearance(part) < NEAR_HOP else 5 * HOP
    is_staggered = whole.overlap(part) < min(whole.duration, part.duration) - least
    is_alike = is_staggered and whole.power < NEAR_POWERS * part.power
    return (
        is_alike
        and _add_up_flat(own, signal, whole.hull(part), levels)
        and whole.clearance(part) < widest + NEAR_HOP
    )


def _is_bridged(one: Box, other: Box, levels: np.ndarray) -> bool:
    """Whether the power goes on between the two, as where a short hop has passed for a click."""
    weaker, stronger = sorted((one.power, other.power))
    gap = -one.overlap(other)
    if not HOP <= gap < _CLICK_FRAMES * HOP or one.clearance(other) > 2 * NEAR_HOP:
        return False
    first = round(min(one.stop, other.stop) / HOP)
    between = levels[
        first : first + round(gap / HOP) + 1, one.hull(other).outside(FRAME) < 1 / FRAME
    ]
    return (
        stronger < _FAR_POWERS * weaker and (between - 1).sum(axis=1).min() > weaker / _FAR_POWERS
    )


def _merged(signals: Sequence[list[Piece]], levels: np.ndarray) -> list[list[Piece]]:
    """Each signal in turn is dropped as an earlier one's sidelobe, joins one, or stands alone."""
    wholes, merged = list[Box](), list[list[Piece]]()
    spans = np.zeros((len(signals), 2), int)
    for signal in signals:
        near = rows_near(spans[: len(wholes)], box := hull(signal), _CLICK_FRAMES * HOP)
        during = [k for k in near if wholes[k].overlap(box) > -HOP]
        if any(_is_sidelobe(wholes[k], box) and wholes[k].duration < _LONGEST_CODE for k in during):
            continue
        owners = itertools.chain(
            (k for k in during if _belongs(merged[k], wholes[k], signal, box, levels)),
            (k for k in near if _is_bridged(wholes[k], box, levels)),
        )
        if (k := next(owners, len(wholes))) == len(wholes):
            wholes.append(box)
            merged.append(signal)
        else:
            wholes[k] = wholes[k].hull(box)._replace(power=wholes[k].power)
            merged[k] = [*merged[k], *signal]
        spans[k] = wholes[k][:2]
    return merged


def _joined(pieces: Sequence[Piece], levels: np.ndarray) -> list[list[Piece]]:
    signals = sorted(_chains(pieces), key=lambda own: -sum(piece.energy for piece in own))
    return _merged(_merged(signals, levels), levels)  # One that has grown may reach further pieces.


def sort_out(x: Samples, noise: Float[np.ndarray, " FRAME"]) -> Sorted:
    """The signals in a stretch. Frame k is centred on its sample k × HOP."""
    levels = spectrogram(np.pad(x, (HOP, FRAME)), FRAME) / noise
    return Sorted(_joined(_own_pieces(_pieces(levels), levels), levels), levels)


def shadow(box: Box, levels: Float[np.ndarray, "frames bins"]) -> Float[np.ndarray, " FRAME"]:
    """How far a signal may lift each bin above the noise, outside its band as well."""
    is_inside = box.outside(FRAME) < 2 / FRAME
    return 2 * (leakage(box, levels) + _step_leakage(box)) + is_inside * 10 * box.power
