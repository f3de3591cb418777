"""Finds the signals in a recording of any length, one block at a time, and cuts each one out."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Inexact

from lpi.detection import block, boxes, ridges, steady
from lpi.detection.block import Long
from lpi.detection.boxes import WHOLE_BAND, Band, Box, Span
from lpi.detection.extent import Samples
from lpi.io.recordings import Recording, array_recording
from lpi.records import MAX_SAMPLES, MIN_SAMPLES, Pulse, Whole

BLOCK_SAMPLES = 2**20
MARGIN = 0.1

_LOOK_BACK = 2**13
_LOOK_AHEAD = block.LONG + 2**14
_LEAST_MARGIN = 28
_BAND_MARGINS = 4
"""Where nothing else is on, so many times its own band is kept on either side of a pulse."""
_LEAST_BAND_MARGIN = 0.05
_EXCERPT = 2**20
_LONGEST_RIDGE = 2**18
_EXCERPT_PERIODS = 4.5
_STEADY_EXCERPT = 2**15


def find_pulses(
    iq: Inexact[np.ndarray, " samples"], *, sample_rate_hz: float, tuned_hz: float = 0.0
) -> Iterator[Pulse]:
    """The signals in an array, each cut out in time and in frequency with a margin of noise.

    Args:
        iq: One recording of any length, complex or real.
        sample_rate_hz: Its rate.
        tuned_hz: The radio frequency that lies at 0 Hz in it.

    Returns:
        A stream of `Pulse`s, which `predict` takes. Each has a rate and a tuning of its own. They
        come in time order, but for a very long signal, which comes when it has ended.

    >>> rng = np.random.default_rng(0)
    >>> iq = rng.normal(size=20_000) + 1j * rng.normal(size=20_000)
    >>> iq[8_000:9_000] += 10 * np.exp(0.5j * np.arange(1_000))
    >>> [round(p.offset / p.sample_rate_hz, 4) for p in find_pulses(iq, sample_rate_hz=1e6)]
    [0.0079]
    """
    return scan(array_recording(iq, sample_rate_hz)._replace(tuned_hz=tuned_hz))


class _Block(NamedTuple):
    """A block's findings, and where it lies."""

    recording: Recording
    first: int
    found: block.Found
    scale: float
    is_real: bool


def _searched(recording: Recording, first: int) -> _Block:
    iq = recording.read(first, min(first + BLOCK_SAMPLES, recording.length))
    peak = _peak(iq)  # Powers of raw counts, or of volts, can leave the range of float32.
    found = block.detect(_analytic(iq / peak)) if iq.any() else block.Found(iq, [], [], np.ones(1))
    return _Block(recording, first, found, peak, np.isrealobj(iq))


def _is_old(box: Box, reported: Sequence[Box]) -> bool:
    """Two blocks may disagree a little on the edges of a pulse that both see."""
    return any(box.overlap(old) > box.duration / 2 and box.clearance(old) < 0 for old in reported)


def scan(recording: Recording) -> Iterator[Pulse]:
    """The signals in a recording, holding one block of it at a time.

    Blocks overlap by more than a pulse, and each reports the pulses that start before its horizon.
    """
    done, reported, going = 0, list[Box](), list[Long]()
    for first, horizon in _blocks(recording.length):
        searched = _searched(recording, first)
        due = [box for box in searched.found.pulses if done - _LOOK_BACK // 2 <= first + box.start < horizon]
        new = [box for box in due if not _is_old(box.later(first), reported)]
        pulses = [_pulse(searched, box) for box in new]
        done, reported = horizon, [box.later(first) for box in new if first + box.stop > horizon - _LOOK_BACK]
        going = _continued(going, [_in_recording(own, first) for own in searched.found.long])
        ended = [own.box.stop < horizon or horizon == recording.length for own in going]
        pulses += [_long_pulse(searched, own) for own in itertools.compress(going, ended)]
        going = [own for own, is_over in zip(going, ended, strict=True) if not is_over]
        yield from sorted(pulses, key=lambda pulse: pulse.offset / pulse.sample_rate_hz)


def _blocks(length: int) -> Iterator[Span]:
    """The first sample and the horizon of each block. The last block is a full one too."""
    last = max(length - BLOCK_SAMPLES, 0)
    for first in range(0, last, BLOCK_SAMPLES - _LOOK_AHEAD - _LOOK_BACK):
        yield first, first + BLOCK_SAMPLES - _LOOK_AHEAD
    if length >= MIN_SAMPLES:
        yield last, length


def _peak(iq: np.ndarray) -> np.float32:
    """A power of two near the greatest magnitude, so that dividing by it rounds nothing."""
    return np.ldexp(np.float32(1), np.frexp(np.abs(iq.view(np.float32)).max())[1] - 1)


def _analytic(iq: Inexact[np.ndarray, " samples"]) -> Samples:
    if np.iscomplexobj(iq):
        return iq
    return scipy.signal.hilbert(iq - iq.mean(), scipy.fft.next_fast_len(len(iq)))[: len(iq)]


def _in_recording(own: Long, first: int) -> Long:
    return Long(own.box.later(first), own.ridge and own.ridge._replace(times=own.ridge.times + first))


def _continued(going: Sequence[Long], found: Sequence[Long]) -> list[Long]:
    """The long signals so far, with what a new block shows of them."""
    joined = list(going)
    for box, ridge in found:
        for k, (old, track) in enumerate(joined):
            if old.overlap(box) > -block.LONG // 8 and old.clearance(box) < 0 and _are_alike(old, box):
                if track and ridge and len(track.times) < _LONGEST_RIDGE:
                    is_new = ridge.times > track.times[-1]
                    track = ridges.Ridge(*(np.append(a, b[is_new]) for a, b in zip(track, ridge, strict=True)))
                joined[k] = Long(old.hull(box), track or ridge)
                break
        else:
            joined.append(Long(box, ridge))
    return joined


def _are_alike(one: Box, other: Box) -> bool:
    """A carrier within a sweep's band is no part of it."""
    narrower, wider = sorted(box.high - box.low for box in (one, other))
    return narrower > 4 / steady.FRAME or wider < 0.05


def _cut(searched: _Block, x: Samples, start: int, band: Band) -> Pulse:
    """Samples that begin at `start` in the recording, as a pulse in that band."""
    recording, is_real = searched.recording, searched.is_real
    if band == WHOLE_BAND or (is_real and band[0] <= 0 and band[1] >= 0.5):
        return recording.pulse(np.array(x.real if is_real else x), start)
    factor = boxes.decimation(band, len(x))
    skipped = -(recording.offset + start) % factor  # So that its offset is a whole number.
    z, centre = boxes.cut_band(x[skipped:], band, factor)
    return recording.pulse(z.astype(np.complex64), 0)._replace(
        sample_rate_hz=recording.sample_rate_hz / factor,
        offset=(recording.offset + start + skipped) // factor,
        tuned_hz=recording.tuned_hz + centre * recording.sample_rate_hz,
        noise_share=boxes.noise_share(band, searched.found.noise),
        decimation=factor,
    )


def _with_margins(box: Box, others: Sequence[Box], samples: int) -> Span:
    margin = max(round(MARGIN * box.duration), _LEAST_MARGIN)
    start, stop = max(box.start - margin, 0), min(box.stop + margin, samples)
    for other in others:
        if -margin < box.overlap(other) <= 0 and box.clearance(other) < 0:
            start, stop = (max(start, other.stop), stop) if other.start < box.start else (start, min(stop, other.start))
    if stop - start < MIN_SAMPLES:
        start = max(min((start + stop - MIN_SAMPLES) // 2, samples - MIN_SAMPLES), 0)
    return start, max(stop, start + MIN_SAMPLES)


def _pulse(searched: _Block, box: Box) -> Pulse:
    x, pulses, long, _ = searched.found
    others = [*pulses, *(own.box for own in long if own.box.high - own.box.low > 4 / steady.FRAME)]
    near = [other for other in others if other is not box and box.overlap(other) > -box.duration - _LEAST_MARGIN]
    start, stop = _with_margins(box, near, len(x))
    margin = _BAND_MARGINS * (box.high - box.low) + _LEAST_BAND_MARGIN
    band = boxes.room(box._replace(start=start, stop=stop), near, margin=margin)
    is_alone = not any(other.start < stop and other.stop > start for other in near)
    if is_alone and boxes.decimation(band, stop - start) == 1:
        band = WHOLE_BAND
    return _cut(searched, x[start:stop] * searched.scale, searched.first + start, band)


def _long_pulse(searched: _Block, long: Long) -> Pulse:
    """All of a long signal if a pulse can hold it, and otherwise an excerpt that knows of the rest."""
    box, recording = long.box, searched.recording
    rate_hz = recording.sample_rate_hz
    is_open = min(box.start, recording.length - box.stop) < steady.FRAME // 8
    width = box.high - box.low
    band = boxes.room(box, (), margin=0.4 * width + 8 / steady.FRAME) if is_open else boxes.room(box, (), margin=width / 2 + 0.02)
    longest = min(_EXCERPT, MAX_SAMPLES * boxes.decimation(band, _EXCERPT))
    start, stop = max(box.start - box.duration // 20, 0), min(box.stop + box.duration // 20, recording.length)
    sweep = long.ridge and ridges.sweep_of(long.ridge, box.duration)
    is_whole = stop - start <= longest and not (is_open and stop - start > 2 * _STEADY_EXCERPT)
    if not is_whole:
        wanted = _EXCERPT_PERIODS * sweep.period if sweep else _STEADY_EXCERPT
        length = int(min(max(wanted, _STEADY_EXCERPT) if wanted < longest else _STEADY_EXCERPT, box.duration))
        start = (box.start + box.stop - length) // 2
        stop = start + length
    iq = recording.read(start, stop)
    pulse = _cut(searched, _analytic(iq), start, band)
    if is_whole and not is_open:
        return pulse
    first_s = (recording.offset + max(box.start, 0)) / rate_hz
    in_hz = sweep and not is_whole and 2 * sweep.period > stop - start and sweep.at_rate(rate_hz, recording.tuned_hz)
    duration = min(box.stop, recording.length) - max(box.start, 0)
    return pulse._replace(whole=Whole(first_s, duration / rate_hz, is_open, in_hz or None))
