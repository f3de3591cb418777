"""Finds the signals in a recording of any length, block by block, and cuts each one out."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from jaxtyping import Inexact

from lpi.detection import block, ridges, steady
from lpi.detection.boxes import Box, Span
from lpi.detection.cuts import Searched, analytic, cut_long, cut_pulses
from lpi.detection.dither import dither_for
from lpi.detection.leftovers import Long
from lpi.recordings import Recording, array_recording
from lpi.records import MIN_SAMPLES, Pulse
from trisl_jax._host.devices import cores

BLOCK_SAMPLES = 2**20

_MOST_BLOCKS_AT_ONCE = 4
_LOOK_BACK = 2**13
_LOOK_AHEAD = block.LONG + 2**14
_LONGEST_RIDGE = 2**18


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


def _detect(x: np.ndarray) -> block.Found:
    if (dither := dither_for(x)) is None:
        found = block.detect(analytic(x))
    else:
        found = block.detect(analytic(x + dither))
        found = found._replace(x=found.x - analytic(dither))
    # A real recording has nothing below zero but the ringing of its analytic signal.
    long = [own for own in found.long if not -0.5 < own.box.low <= own.box.high < 0]
    return found._replace(long=long) if np.isrealobj(x) else found


def _searched(recording: Recording, first: int, iq: np.ndarray) -> Searched:
    peak = _peak(iq)  # Powers of raw counts, or of volts, can leave the range of float32.
    x = (iq.view(np.float32) / peak).view(iq.dtype)  # A complex division is far slower.
    found = _detect(x) if x.any() else block.Found(iq, [], [], np.ones(1))
    return Searched(recording, first, found, float(peak), np.isrealobj(iq))


def _searched_blocks(recording: Recording) -> Iterator[tuple[Searched, int]]:
    """Each block with its horizon. A few are read as one stretch, and each gets a core."""
    at_once = min(cores(), _MOST_BLOCKS_AT_ONCE)
    for some in itertools.batched(_blocks(recording.length), at_once, strict=False):
        firsts, horizons = zip(*some, strict=True)
        iq = recording.read(firsts[0], min(firsts[-1] + BLOCK_SAMPLES, recording.length))
        parts = [iq[first - firsts[0] :][:BLOCK_SAMPLES] for first in firsts]
        with ThreadPoolExecutor(at_once) as pool:
            found = list(pool.map(functools.partial(_searched, recording), firsts, parts))
        yield from zip(found, horizons, strict=True)


def _is_old(box: Box, reported: Sequence[Box]) -> bool:
    """Two blocks may disagree a little on the edges of a pulse that both see."""
    return any(box.overlap(old) > box.duration / 2 and box.clearance(old) < 0 for old in reported)


def scan(recording: Recording) -> Iterator[Pulse]:
    """The signals in a recording, holding only a few blocks of it at a time.

    Blocks overlap by more than a pulse, and each reports the pulses that start before its horizon.
    """
    done, reported, going = 0, list[Box](), list[Long]()
    for searched, horizon in _searched_blocks(recording):
        first = searched.first
        due = [
            box
            for box in searched.found.pulses
            if done - _LOOK_BACK // 2 <= first + box.start < horizon
        ]
        new = [box for box in due if not _is_old(box.later(first), reported)]
        pulses = cut_pulses(searched, new)
        done, reported = (
            horizon,
            [box.later(first) for box in new if first + box.stop > horizon - _LOOK_BACK],
        )
        going = _continued(going, [_in_recording(own, first) for own in searched.found.long])
        ended = [own.box.stop < horizon or horizon == recording.length for own in going]
        pulses += [cut_long(searched, own) for own in itertools.compress(going, ended)]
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


def _in_recording(own: Long, first: int) -> Long:
    return Long(own.box.later(first), own.ridge and own.ridge.later(first))


def _continued(going: Sequence[Long], found: Sequence[Long]) -> list[Long]:
    """The long signals so far, with what a new block shows of them."""
    joined = list(going)
    for box, ridge in found:
        for k, (old, track) in enumerate(joined):
            if (
                old.overlap(box) > -block.LONG // 8
                and old.clearance(box) < 0
                and _are_alike(old, box)
            ):
                if track and ridge and len(track.times) < _LONGEST_RIDGE:
                    is_new = ridge.times > track.times[-1]
                    track = ridges.Ridge(
                        *(np.append(a, b[is_new]) for a, b in zip(track, ridge, strict=True))
                    )
                joined[k] = Long(old.hull(box), track or ridge)
                break
        else:
            joined.append(Long(box, ridge))
    return joined


def _are_alike(one: Box, other: Box) -> bool:
    """A carrier within a sweep's band is no part of it."""
    narrower, wider = sorted(box.high - box.low for box in (one, other))
    return narrower > 4 / steady.FRAME or wider < 0.05
