"""The signals in one block of a recording.

Steady signals go first. In what is left, each frame of a noise-whitened spectrogram is scored for a
ridge or for raised energy, and something is on where the scores add up to more than a fixed cost.
Those stretches are sorted into their signals, and searched again for weak ones beside the strong.
All scores are relative to the measured noise, so the false-alarm rate does not follow it.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from lpi.detection import boxes, faint, pieces, ridges, steady
from lpi.detection.boxes import WHOLE_BAND, Box, Span, best_spans
from lpi.detection.extent import Samples
from lpi.detection.noise_floor import FRAME, HOP, Floor, measure_floor
from lpi.detection.ridges import Ridge

LONG = 2**15
"""A signal of more samples is followed from block to block."""

# In white noise a frame's ridge has an amplitude of 1.53 ± 0.13, so scores drift down there.
# The costs set the false-alarm rate: benchmarks/detection.py measures it.
_RIDGE_FRAMES = 5
_RIDGE_AMPLITUDE = 1.8
_EXCESS_DEVIATIONS = 2.2
_EXCESS_WEIGHT = 0.5
_PULSE_COST = 4.0
_STRONG = 30.0
"""A signal with this much power over the noise in a bin is told from its neighbours."""
_EDGE_BINS = 3 / pieces.FRAME
_CLICK = 12 * pieces.HOP
_LEFT_BY_NOTCH = 0.15


class Long(NamedTuple):
    box: Box
    ridge: Ridge | None = None


class Found(NamedTuple):
    x: Samples
    """The block without the long signals that can be taken out of it."""
    pulses: list[Box]
    long: list[Long]
    noise: Float[np.ndarray, " bins"]
    """The noise's spectrum, on any scale."""


def _scores(floor: Floor) -> Float[np.ndarray, " frames"]:
    """Positive where a frame holds a ridge, or more energy across the band than noise has."""
    held = scipy.ndimage.uniform_filter1d(floor.whitened, _RIDGE_FRAMES, axis=0, mode="constant")
    ridge = np.sqrt(np.maximum(held.max(axis=1), 0)) - _RIDGE_AMPLITUDE
    return np.maximum(ridge, _EXCESS_WEIGHT * (floor.excess - _EXCESS_DEVIATIONS))


def _in_samples(spans: Sequence[Span], frames: int, samples: int) -> list[Span]:
    def edge(frame: int) -> int:
        return 0 if frame == 0 else samples if frame == frames else frame * HOP + (FRAME - HOP) // 2

    return [(edge(start), edge(stop)) for start, stop in spans]


def _trimmed(x: Samples, box: Box, band: boxes.Band, floor: Floor) -> list[Box]:
    """The box cut to the sample, and split at its gaps, by the power in a band."""
    first, last = max(box.start - 2 * pieces.HOP, 0), min(box.stop + 2 * pieces.HOP, len(x))
    factor = max(int(0.5 / (band[1] - band[0])), 1)
    z, _ = boxes.cut_band(x[first:last], band, factor)
    noise = floor.noise(box.start, box.stop, FRAME)
    inside = (
        np.abs((np.fft.fftfreq(FRAME) - sum(band) / 2 + 0.5) % 1 - 0.5)
        <= (band[1] - band[0]) / 2 + 0.5 / FRAME
    )
    independent = (
        noise[inside].mean() ** 2 / np.mean(noise[inside] ** 2) * (band[1] - band[0]) * factor
    )
    level = noise.mean() * boxes.noise_share(band, noise)
    parts = boxes.on_times(np.abs(z) ** 2 / level, independent)
    edges = [(first + a * factor, first + b * factor) for a, b in parts or ()]
    own = [
        Box(*span)
        for span in edges
        if Box(*span).overlap(box) > min(span[1] - span[0], box.duration) / 3
    ]
    spans = [part[:2] for part in own] or [(max(box.start, 0), min(box.stop, len(x)))]
    powers = [
        np.mean(np.abs(z[(a - first) // factor : (b - first) // factor + 1]) ** 2) - level
        for a, b in spans
    ]
    return [
        box._replace(start=a, stop=b, power=max(float(p), 1e-3 * level))
        for (a, b), p in zip(spans, powers, strict=True)
    ]


def _is_one(signals: Sequence[Box], span: Box) -> bool:
    """Whether these are one signal, or only the louder parts of one weak pulse."""
    ordered = sorted(signals)
    is_serial = all(a.overlap(b) < 3 * pieces.HOP for a, b in itertools.pairwise(ordered))
    return is_serial and (len(signals) <= 1 or max(box.power for box in signals) < 3 * _STRONG)


def _filled(noise: Float[np.ndarray, " bins"]) -> Float[np.ndarray, " bins"]:
    """Without its deep stopbands, in which any leakage would loom."""
    return np.maximum(noise, 0.3 * np.quantile(noise, 0.75))


def _sorted(
    x: Samples, span: Span, floor: Floor
) -> Iterator[tuple[Box, Ridge | None, np.ndarray | None]]:
    """Each signal in a stretch, with its ridge if it is long and its shadow if it is strong."""
    first, last = max(span[0] - 2 * FRAME, 0), min(span[1] + 2 * FRAME, len(x))
    noise = _filled(floor.noise(*span, pieces.FRAME))
    signals, levels = pieces.sort_out(x[first:last], noise)
    hulls, whole = [pieces.hull(signal).later(first) for signal in signals], Box(*span)
    in_power = noise.mean() / pieces.FRAME
    if _is_one(hulls, whole) and not any(
        box.power > _STRONG * 3 or box.duration > LONG for box in hulls
    ):
        yield whole, None, None
        return
    for signal, box in zip(signals, hulls, strict=True):
        is_long = box.duration > LONG
        ridge = ridges.follow(signal, levels) if is_long else None
        shadow = pieces.shadow(box.later(-first), levels)
        yield (
            box._replace(power=box.power * in_power),
            ridge and ridge._replace(times=ridge.times + first),
            shadow,
        )


def _in_shadow(floor: Floor, shadows: Sequence[tuple[Box, np.ndarray]]) -> Floor:
    """The spectrogram with the known signals and their sidelobes counted as noise."""
    lifted = np.ones_like(floor.whitened)
    in_stopband = _filled(floor.colour) / floor.colour
    for box, shadow in shadows:
        frames = slice(max((box.start - 3 * FRAME) // HOP, 0), (box.stop + 2 * FRAME) // HOP)
        lifted[frames] += scipy.ndimage.maximum_filter1d(shadow, 3, mode="wrap")[::2].astype(
            np.float32
        )
    return floor._replace(
        whitened=floor.whitened / np.where(lifted > 1, lifted * in_stopband, 1),
        excess=np.where(lifted.max(axis=1) > 1, 0, floor.excess),
    )


def _band_of(box: Box, floor: Floor) -> Box:
    """A weak signal's band, where others leave it only a part of the whole."""
    frames = floor.whitened[box.start // HOP : max(box.stop // HOP, box.start // HOP + 1)]
    held = scipy.ndimage.uniform_filter1d(frames, _RIDGE_FRAMES, axis=0)
    tops = np.fft.fftfreq(FRAME)[held.argmax(axis=1)][
        held.max(axis=1) >= np.median(held.max(axis=1))
    ]
    low, high = np.quantile(tops, [0.05, 0.95]) if len(tops) else WHOLE_BAND
    return box._replace(
        low=low - 1 / FRAME,
        high=high + 1 / FRAME,
        power=float(floor.noise(box.start, box.stop, 1)[0]) / 4,
    )


def _pulses_and_ridges(x: Samples, bands: Sequence[Box]) -> tuple[list[Box], list[Long], Floor]:
    floor = measure_floor(x).under(bands)
    frames, found, long, shadows = len(floor.whitened), [], [], []
    scores = _scores(floor)
    for span in _in_samples(best_spans(scores, _PULSE_COST), frames, len(x)):
        for box, ridge, shadow in _sorted(x, span, floor):
            long += [Long(box, ridge)] if ridge else []
            found += [] if ridge else [box]
            shadows += [] if shadow is None else [(box, shadow)]
    rest = (
        _in_shadow(
            floor,
            [
                *shadows,
                *((box, np.full(pieces.FRAME, 1e3)) for box in found if box.band == WHOLE_BAND),
            ],
        )
        if found or long
        else floor
    )
    rest_scores = scores if rest is floor else _scores(rest)
    weak = _in_samples(best_spans(rest_scores, _PULSE_COST), frames, len(x)) if shadows else []
    weak += faint.confirmed(
        x, rest, rest_scores, taken=[*weak, *((b.start, b.stop) for b in found)]
    )
    strong = [box for box, _ in shadows]
    for box in (Box(*span) for span in weak):
        found.append(
            _band_of(box, rest) if any(box.overlap(other) > -4 * FRAME for other in strong) else box
        )
    return found, long, floor


def _is_left_over(box: Box, long: Long, floor: Floor) -> bool:
    """Whether a box is only what a notch left of a long signal: weak, or the click of a reset."""
    other, ridge = long
    if box.overlap(other) < -_CLICK or box.power > 2 * other.power:
        return False
    clicks = np.array([other.start, other.stop, *(ridges.resets(ridge) if ridge else ())])
    if box.duration < _CLICK and np.any(
        (clicks > box.start - _CLICK / 2) & (clicks < box.stop + _CLICK / 2)
    ):
        return True
    is_inside = (_band_of(box, floor) if box.band == WHOLE_BAND else box).clearance(other) < 0
    is_tone = other.high - other.low < _EDGE_BINS / 4
    return (
        is_inside and not is_tone and box.power < (_LEFT_BY_NOTCH if ridge else 1.5) * other.power
    )


def _is_splatter(received: Samples, box: Box) -> bool:
    """A long code's change of phase makes a click as well, but unlike a pulse it adds no power."""
    if box.duration >= _CLICK:
        return False
    power = np.abs(received[max(box.start - _CLICK, 0) : box.stop + _CLICK]) ** 2
    during = np.mean(np.abs(received[box.start : box.stop]) ** 2)
    return bool(during - np.median(scipy.ndimage.uniform_filter1d(power, FRAME)) < 0.3 * box.power)


def _margin(box: Box, floor: Floor) -> float:
    """A narrow band shows a weak pulse's edges best, and the whole band a strong one's."""
    is_strong = box.power > 2 * floor.noise(box.start, box.stop, 1)[0]
    return 1.0 if is_strong else box.high - box.low + _EDGE_BINS


def _distinct(found: Sequence[Box], *, is_short: bool) -> list[Box]:
    """In time order. Two that cover much the same time and band are one.

    A short recording shows too little of its noise to tell a pulse from another's sidelobes, so
    there all that overlap are one, for the fit to part.
    """
    kept: list[Box] = []
    for box in sorted(found):
        last = kept[-1] if kept else None
        if last and is_short and last.overlap(box) > 0:
            kept[-1] = Box(last.start, max(last.stop, box.stop), power=last.power)
        elif (
            last
            and last.overlap(box) > 0.7 * max(last.duration, box.duration)
            and last.clearance(box) < 0
        ):
            kept[-1] = last.hull(box)
        else:
            kept.append(box)
    return kept


def detect(x: Samples) -> Found:
    """`x` has a peak near one."""
    received, (x, tones, bands) = x, steady.take_out(x)
    long = [*map(Long, tones)]
    for box in bands:
        is_swept = ridges.is_smooth(ridge := ridges.within(x, box))
        x = ridges.without(x, ridge) if is_swept else steady.notched(x, box)
        long.append(Long(box, ridge if is_swept else None))
    bands = [box for box, ridge in long[len(tones) :] if not ridge]
    found, swept, floor = _pulses_and_ridges(x, bands)
    for _, track in swept:
        x = ridges.without(x, track) if track else x
    if swept:
        found, _, floor = _pulses_and_ridges(x, bands)
    long += swept
    others = [*found, *bands]
    pulses = [
        part
        for box in found
        for part in _trimmed(x, box, boxes.room(box, others, margin=_margin(box, floor)), floor)
        if not any(_is_left_over(part, other, floor) for other in long)
        and not (len(long) > len(tones) and _is_splatter(received, part))
    ]
    reported = [
        own for own in long if not any(pieces.is_sidelobe(other.box, own.box) for other in long)
    ]
    return Found(x, _distinct(pulses, is_short=len(x) < steady.SHORTEST), reported, floor.smooth)
