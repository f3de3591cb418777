"""Finds the pulses in a recording of any length, one block at a time.

Each frame of a noise-whitened spectrogram is scored for a ridge or for raised energy, and pulses
are the stretches whose scores add up to more than a fixed cost. Strong ones are then cut to the
sample. Scores are relative to the measured noise, so the false-alarm rate does not follow it.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import scipy
from jaxtyping import Float, Inexact

from lpi.detection import interference
from lpi.detection.noise_floor import FRAME, HOP, Floor, measure_floor
from lpi.io.recordings import Recording, array_recording
from lpi.records import MIN_SAMPLES, Pulse

Span = tuple[int, int]
"""A start and a stop, in samples or frames."""

WINDOW_SAMPLES = 2**16
"""A longer signal is reported in windows of at most this length."""

BLOCK_SAMPLES = 2**20
MARGIN = 0.1

_LOOK_BACK = 2**13
_LOOK_AHEAD = WINDOW_SAMPLES + 2**14
_EDGE_ERROR = 1024

# In white noise a frame's ridge has an amplitude of 1.53 ± 0.13, so scores drift down there.
# The cost of a pulse sets the false-alarm rate: benchmarks/detection.py measures it.
_RIDGE_FRAMES = 5
_RIDGE_AMPLITUDE = 1.8
_EXCESS_DEVIATIONS = 2.2
_EXCESS_WEIGHT = 0.5
_PULSE_COST = 4.0
_GAP_NATS = 20.0
_EDGE_STEP = 4


def find_pulses(
    iq: Inexact[np.ndarray, " samples"], *, sample_rate_hz: float, tuned_hz: float = 0.0
) -> Iterator[Pulse]:
    """The pulses in an array, in time order, each with a margin of noise on either side.

    Args:
        iq: One recording of any length, complex or real.
        sample_rate_hz: Its rate.
        tuned_hz: The radio frequency that lies at 0 Hz in it.

    Returns:
        A stream of `Pulse`s, which `predict` takes.

    >>> rng = np.random.default_rng(0)
    >>> iq = rng.normal(size=20_000) + 1j * rng.normal(size=20_000)
    >>> iq[8_000:9_000] += 10 * np.exp(0.5j * np.arange(1_000))
    >>> [round(pulse.offset, -2) for pulse in find_pulses(iq, sample_rate_hz=1e6)]
    [7900]
    """
    return scan(array_recording(iq, sample_rate_hz)._replace(tuned_hz=tuned_hz))


def scan(recording: Recording) -> Iterator[Pulse]:
    """The pulses in a recording, in time order, holding one block of it at a time.

    A steady carrier is an interferer if there are pulses beside it, and the signal if not.
    """
    is_silent = True
    for pulse in _scan_blocks(recording):
        is_silent = False
        yield pulse
    if is_silent and recording.length >= MIN_SAMPLES:
        for start, stop in windows(0, recording.length):
            iq = recording.read(start, stop)
            if interference.is_carrier(iq / _peak(iq)):
                yield recording.pulse(iq, start)


def windows(start: int, stop: int) -> list[Span]:
    """Equal parts of a span, if it is longer than one pulse can be."""
    if stop - start <= WINDOW_SAMPLES + _EDGE_ERROR:
        return [(start, stop)]
    count = -(-(stop - start) // WINDOW_SAMPLES)
    return list(itertools.pairwise(start + (stop - start) * i // count for i in range(count + 1)))


def widen(start: int, stop: int, length: int) -> Span:
    """The span, grown to `MIN_SAMPLES` if it is shorter, within a recording of `length`."""
    if stop - start >= MIN_SAMPLES:
        return start, stop
    start = max(min((start + stop - MIN_SAMPLES) // 2, length - MIN_SAMPLES), 0)
    return start, start + MIN_SAMPLES


def best_spans(scores: Float[np.ndarray, " steps"], cost: float) -> list[Span]:
    """The spans whose scores, less `cost` for each span, have the greatest total.

    This is Viterbi's algorithm for two states. So a span scores more than `cost`, and only
    a gap that scores less than `-cost` splits one.
    """

    def step(lead: float, score: float) -> float:
        return (0.0 if lead > 0 else -cost if lead < -cost else lead) + score

    lead = np.array([*itertools.accumulate(scores.tolist(), step, initial=-cost), -np.inf])[1:]
    decided = np.flatnonzero((lead > 0) | (lead < -cost))
    is_on = np.repeat(lead[decided] > 0, np.diff(decided, prepend=-1))
    edges = np.flatnonzero(np.diff(is_on, prepend=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _scan_blocks(recording: Recording) -> Iterator[Pulse]:
    """Blocks overlap by more than a window, and each reports what starts before its horizon."""
    done = 0
    for first, horizon in _blocks(recording.length):
        iq, spans = _detect(recording.read(first, min(first + BLOCK_SAMPLES, recording.length)))
        spans = _unreported(spans, done - first)
        for (start, stop), following in itertools.pairwise([*spans, (len(iq), len(iq))]):
            if first + start >= horizon:
                break
            margin = round(MARGIN * (stop - start))
            low, high = max(start - margin, done - first, 0), min(stop + margin, following[0])
            low, high = widen(low, high, len(iq))
            done = first + stop
            yield recording.pulse(iq[low:high].copy(), first + low)


def _blocks(length: int) -> Iterator[Span]:
    """The first sample and the horizon of each block. The last block is a full one too."""
    last = max(length - BLOCK_SAMPLES, 0)
    for first in range(0, last, BLOCK_SAMPLES - _LOOK_AHEAD - _LOOK_BACK):
        yield first, first + BLOCK_SAMPLES - _LOOK_AHEAD
    if length >= MIN_SAMPLES:
        yield last, length


def _unreported(spans: list[Span], done: int) -> list[Span]:
    """The windows after `done`, without slivers left where two blocks disagree on an edge."""
    return [
        window
        for start, stop in spans
        if stop - done > min((stop - start) // 2, _EDGE_ERROR)
        for window in windows(max(start, done), stop)
    ]


def _detect(iq: np.ndarray) -> tuple[np.ndarray, list[Span]]:
    """One block without its interferers, and the spans of its pulses."""
    peak = _peak(iq)
    x = iq / peak  # Powers of raw counts, or of volts, can leave the range of float32.
    if not x.any():
        return iq, []
    floor, spans, quiet = _search(x)
    if (cancelled := interference.cancel_tones(x, quiet)) is not x:
        x = cancelled
        floor, spans, quiet = _search(x)
    if spans and interference.is_one_signal(x, quiet):
        return iq, _cut((0, len(iq)), iq / peak, floor)
    if spans:
        x = interference.notch_bands(x, quiet)
    return x * peak, [part for span in spans for part in _cut(span, x, floor)]


def _peak(iq: np.ndarray) -> np.float32:
    """A power of two near the greatest magnitude, so that dividing by it rounds nothing."""
    return np.ldexp(np.float32(1), np.frexp(np.abs(iq).max())[1] - 1)


def _search(x: np.ndarray) -> tuple[Floor, list[Span], np.ndarray]:
    """The noise, the pulses to within a few frames, and a mask of the samples outside them."""
    floor = measure_floor(x)
    frames = len(floor.power)
    edges = np.r_[0, np.arange(1, frames) * HOP + (FRAME - HOP) // 2, len(x)].tolist()
    spans = [(edges[start], edges[stop]) for start, stop in best_spans(_scores(floor), _PULSE_COST)]
    quiet = np.ones(len(x), bool)
    for start, stop in spans:
        quiet[start:stop] = False
    return floor, spans, quiet


def _scores(floor: Floor) -> Float[np.ndarray, " frames"]:
    """Positive where a frame holds a ridge, or more energy across the band than noise has."""
    held = scipy.ndimage.convolve1d(
        floor.whitened, np.full(_RIDGE_FRAMES, 1 / _RIDGE_FRAMES), axis=0, mode="constant"
    )
    ridge = np.sqrt(held.max(axis=1)) - _RIDGE_AMPLITUDE
    return np.maximum(ridge, _EXCESS_WEIGHT * (floor.excess - _EXCESS_DEVIATIONS))


def _cut(span: Span, x: np.ndarray, floor: Floor) -> list[Span]:
    """Trims a strong span and splits it at its gaps, by each sample's log-likelihood ratio."""
    start, stop = span
    noise = np.median(floor.power[min(start // HOP, len(floor.power) - 1) : stop // HOP + 1])
    power = np.abs(x[start:stop]) ** 2 / noise
    # Expecting less than the span's own SNR keeps a fade from passing for a gap.
    snr = min((np.quantile(scipy.ndimage.uniform_filter1d(power, FRAME), 0.8) - 1) / 2, 2)
    if snr < 0.25:
        return [span]
    nats = floor.independent * (power * snr / (1 + snr) - np.log1p(snr))
    steps = np.add.reduceat(nats, np.arange(0, len(nats), _EDGE_STEP))
    parts = best_spans(steps, _GAP_NATS)
    return [(start + a * _EDGE_STEP, min(start + b * _EDGE_STEP, stop)) for a, b in parts] or [span]
