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

from lpi.detection import boxes, faint, leftovers, neighbours, pieces, ridges, sidebands, steady
from lpi.detection.boxes import WHOLE_BAND, Box, Crowd, Span, best_spans
from lpi.detection.extent import Samples
from lpi.detection.leftovers import Long
from lpi.detection.noise_floor import FRAME, HOP, Floor, measure_floor
from lpi.detection.ridges import Ridge
from trisl_jax._host.quantiles import quantile

LONG = 2**15
"""A signal of more samples is followed from block to block."""

# In white noise a frame's ridge has an amplitude of 1.53 ± 0.13, so scores drift down there.
# The costs set the false-alarm rate: benchmarks/detection.py measures it.
_RIDGE_FRAMES = 5
_RIDGE_AMPLITUDE = 1.8
_EXCESS_DEVIATIONS = 2.2
_EXCESS_WEIGHT = 0.5
_PULSE_COST = 4.0
_STRONG = 90.0
"""A signal with this much power over the noise in a bin is told from its neighbours."""
_NO_POWER = 0.02
"""Beside a steady band, what adds less than this to the noise is only that band's ripple."""
_ALIKE = 1.3
"""The most by which the powers of a pulse and of one of its hops differ."""
_EDGE_BINS = 3 / pieces.FRAME
_NEAR = 2 * neighbours.REACH
_HIDDEN = 1e3
"""The shadow of a weak pulse, whose band is not known."""


class _Signal(NamedTuple):
    box: Box
    ridge: Ridge | None = None
    """If it is long."""
    shadow: Float[np.ndarray, " bins"] | None = None
    """If it is strong enough for its band to be known."""


class Found(NamedTuple):
    x: Samples
    """The block without the long signals that can be taken out of it."""
    pulses: list[Box]
    long: list[Long]
    noise: Float[np.ndarray, " bins"]
    """The noise's spectrum, on any scale."""


def _scores(floor: Floor) -> Float[np.ndarray, " frames"]:
    """Positive where a frame holds a ridge, or more energy across the band than noise has."""
    held = floor.whitened.copy()
    for lag in range(1, _RIDGE_FRAMES // 2 + 1):
        held[lag:] += floor.whitened[:-lag]
        held[:-lag] += floor.whitened[lag:]
    ridge = np.sqrt(held.max(axis=1) / _RIDGE_FRAMES) - _RIDGE_AMPLITUDE
    return np.maximum(ridge, _EXCESS_WEIGHT * (floor.excess - _EXCESS_DEVIATIONS))


def _in_samples(spans: Sequence[Span], frames: int, samples: int) -> list[Span]:
    def edge(frame: int) -> int:
        return 0 if frame == 0 else samples if frame == frames else frame * HOP + (FRAME - HOP) // 2

    return [(edge(start), edge(stop)) for start, stop in spans]


def _trimmed(x: Samples, box: Box, crowd: Crowd, floor: Floor) -> list[Box]:
    """The box cut to the sample, and split at its gaps, by the power in the band that is free."""
    others = [other for other in crowd.near(box, _NEAR) if other is not box]
    band = boxes.room(neighbours.with_reach(box), others, margin=_margin(box, floor))
    first, last = np.clip(neighbours.searched_span(box, others), 0, len(x)).tolist()
    width, noise = band[1] - band[0], floor.noise(box.start, box.stop, FRAME)
    factor = max(int(0.5 / width), 1)
    power = np.abs(boxes.cut_band(x[first:last], band, factor)[0]) ** 2
    inside = noise[Box(0, 0, *band).outside(FRAME) <= 0.5 / FRAME]
    independent = inside.mean() ** 2 / np.mean(inside**2) * width * factor
    level = noise.mean() * boxes.noise_share(band, noise)

    def part(start: int, stop: int) -> Box:
        own = power[(start - first) // factor : (stop - first) // factor + 1].mean() - level
        return box._replace(start=start, stop=stop, power=max(float(own), 1e-3 * level))

    spans = boxes.on_times(power / level, independent) or ()
    parts = [part(first + a * factor, first + b * factor) for a, b in spans]
    own = [p for p in parts if p.overlap(box) > min(p.duration, box.duration) / 3]
    return own or [part(max(box.start, 0), min(box.stop, len(x)))]


def _is_one_weak_pulse(signals: Sequence[Box]) -> bool:
    """Whether these may be only the louder parts of one."""
    is_serial = all(a.overlap(b) < 3 * pieces.HOP for a, b in itertools.pairwise(sorted(signals)))
    return is_serial and all(box.power < _STRONG and box.duration <= LONG for box in signals)


def _filled(noise: Float[np.ndarray, " bins"]) -> Float[np.ndarray, " bins"]:
    """Without its deep stopbands, in which any leakage would loom."""
    return np.maximum(noise, 0.3 * quantile(noise, 0.75))


def _signals(x: Samples, span: Span, floor: Floor) -> Iterator[_Signal]:
    """Those in one stretch."""
    first, last = max(span[0] - 2 * FRAME, 0), min(span[1] + 2 * FRAME, len(x))
    noise = _filled(floor.noise(*span, pieces.FRAME))
    signals, levels = pieces.sort_out(x[first:last], noise)
    hulls = [pieces.hull(signal) for signal in signals]
    if _is_one_weak_pulse(hulls):
        yield _Signal(Box(*span))
        return
    for signal, box in zip(signals, hulls, strict=True):
        ridge = (
            ridges.sharpened(x[first:last], ridges.follow(signal, levels)).later(first)
            if box.duration > LONG
            else None
        )
        power = box.power * noise.mean() / pieces.FRAME
        yield _Signal(box.later(first)._replace(power=power), ridge, pieces.shadow(box, levels))


def _in_shadow(floor: Floor, signals: Sequence[_Signal]) -> Floor:
    """The spectrogram with the known signals and their sidelobes counted as noise."""
    lifted = np.zeros(floor.whitened.shape, np.float32)
    is_shaded, in_stopband = np.zeros(len(lifted), bool), _filled(floor.colour) / floor.colour
    for box, _, shadow in signals:
        frames = slice(max((box.start - 3 * FRAME) // HOP, 0), (box.stop + 2 * FRAME) // HOP)
        is_shaded[frames] = True
        if shadow is None:
            lifted[frames] += _HIDDEN
        else:
            lifted[frames] += scipy.ndimage.maximum_filter1d(shadow, 3, mode="wrap")[::2]
    whitened, lifted = floor.whitened.copy(), 1 + lifted[is_shaded]
    whitened[is_shaded] /= np.where(lifted > 1, lifted * in_stopband, 1)
    return floor._replace(whitened=whitened, excess=np.where(is_shaded, 0, floor.excess))


def _with_band(box: Box, floor: Floor) -> Box:
    """A weak signal in the band of its strongest cells, if it has none yet."""
    if box.band != WHOLE_BAND:
        return box
    first = min(box.start // HOP, len(floor.whitened) - 1)
    frames = floor.whitened[first : max(box.stop // HOP, first + 1)]
    held = scipy.ndimage.uniform_filter1d(frames, _RIDGE_FRAMES, axis=0)
    is_clear = held.max(axis=1) >= np.median(held.max(axis=1))
    low, high = quantile(np.fft.fftfreq(FRAME)[held[is_clear].argmax(axis=1)], [0.05, 0.95])
    power = box.power or float(floor.noise(box.start, box.stop, 1)[0]) / 4
    return box._replace(low=low - 1 / FRAME, high=high + 1 / FRAME, power=power)


def _pulses_and_ridges(x: Samples, bands: Sequence[Box]) -> tuple[list[Box], list[Long], Floor]:
    floor = measure_floor(x).under(bands)

    def spans(scores: np.ndarray) -> list[Span]:
        return _in_samples(best_spans(scores, _PULSE_COST), len(scores), len(x))

    scores = _scores(floor)
    signals = [signal for span in spans(scores) for signal in _signals(x, span, floor)]
    found = [box for box, ridge, _ in signals if not ridge]
    strong = [box for box, _, shadow in signals if shadow is not None]
    rest = _in_shadow(floor, signals) if signals else floor
    scores = _scores(rest) if signals else scores
    weak = spans(scores) if strong else []
    weak += faint.confirmed(x, rest, scores, taken=[*weak, *(box[:2] for box in found)])
    crowd = Crowd(strong)
    for box in (Box(*span) for span in weak):
        found.append(_with_band(box, rest) if crowd.near(box, 4 * FRAME) else box)
    return found, [Long(box, ridge) for box, ridge, _ in signals if ridge], floor


def _margin(box: Box, floor: Floor) -> float:
    """A narrow band shows a weak pulse's edges best, and the whole band a strong one's."""
    is_strong = box.power > 2 * floor.noise(box.start, box.stop, 1)[0]
    return 1.0 if is_strong else box.high - box.low + _EDGE_BINS


def _is_seen_again(one: Box, other: Box) -> bool:
    """Whether the two cover much the same, or one is only some hops of the other, of its power."""
    part, whole = sorted((one, other), key=lambda box: box.duration)
    weaker, stronger = sorted((one.power, other.power))
    if whole.clearance(part) < 0 and stronger < _ALIKE * weaker:
        return whole.overlap(part) > 0.25 * part.duration
    return whole.overlap(part) > 0.7 * whole.duration and whole.clearance(part) < 0


def _distinct(found: Sequence[Box], *, is_short: bool) -> list[Box]:
    """In time order, and each signal once.

    A short recording shows too little of its noise to tell a pulse from another's sidelobes, so
    there all that overlap are one, for the fit to part.
    """
    kept: list[Box] = []
    for box in sorted(found):
        last = kept[-1] if kept else None
        if last and is_short and last.overlap(box) > 0:
            kept[-1] = Box(last.start, max(last.stop, box.stop), power=last.power)
        elif last and (_is_seen_again(last, box) or neighbours.runs_into(last, box)):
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
        ridge = ridges.sharpened(x, ridge) if is_swept else ridge
        x = ridges.without(x, ridge) if is_swept else steady.notched(x, box)
        long.append(Long(box, ridge if is_swept else None))
    bands = [box for box, ridge in long[len(tones) :] if not ridge]
    found, swept, floor = _pulses_and_ridges(x, bands)
    for _, track in swept:
        x = ridges.without(x, track) if track else x
    if swept:
        found, _, floor = _pulses_and_ridges(x, bands)
    long += swept
    crowd = Crowd([*found, *bands])
    pulses = [
        part
        for box in found
        for part in _trimmed(x, box, crowd, floor)
        if not any(leftovers.is_left_over(_with_band(part, floor), own, received) for own in long)
        and not (bands and part.power < _NO_POWER * floor.noise(part.start, part.stop, 1)[0])
    ]
    pulses = sidebands.joined(x, _distinct(pulses, is_short=len(x) < steady.SHORTEST))
    crowd = Crowd(pulses)
    pulses = [
        box._replace(is_cut_short=neighbours.is_cut_short(x, box, crowd, floor)) for box in pulses
    ]
    return Found(x, pulses, leftovers.without_sidelobes(long), floor.smooth)
