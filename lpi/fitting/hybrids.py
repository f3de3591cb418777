"""FSK/LFM and FSK/BPSK, whose hops each carry a sweep or a Barker code."""

import itertools

import numpy as np

from lpi.detection.extent import Samples
from lpi.fitting import spectra
from lpi.fitting.hops import (
    CARRYING_HOPS,
    PLAIN,
    best_hops,
    cost_of,
    cut_hops,
    likeliest,
    phased,
    shape_of,
    worth,
)
from lpi.fitting.polish import polish
from lpi.fitting.shapes import Guess, Shape
from lpi.fitting.spectra import Record
from lpi.simulation.codes import BARKER

_USUAL_HOPS = 4
_FEWER = 0.3
"""Echoes favour too many hops. This leans the other way, in nats a sample of one hop."""
_BARKER_CODES = [
    np.array([int(bit) / 2 for bit in bits[::step]])
    for length, bits in BARKER.items()
    for step in (1, -1)
    if length >= 5
]


def _carrying(x: Samples, label: str, shape: Shape) -> list[Guess]:
    step = shape.period / shape.hops
    middles = shape.rate * step * (np.arange(shape.hops) - (shape.hops - 1) / 2)
    if np.ptp(spectra.wrapped(shape.tones + middles - shape.tones[0] - middles[0])) * step < 1:
        return []
    return [Guess(label, shape, cost_of(x, shape, len(shape.tones), 1) + 5)]


def _hop_rate(x: Samples, on: slice, count: int) -> float:
    """Within a hop, a sweep times its delayed self is a tone, and the same one in every hop."""
    length = (on.stop - on.start) // count
    rows, lag = x[on][: count * length].reshape(count, length), max(length // 6, 1)
    beats = spectra.power(spectra.spectrum(rows[:, lag:] * rows[:, :-lag].conj(), 2)).sum(axis=0)
    return spectra.wrapped(spectra.summit(beats, beats.argmax()) / len(beats)) / lag


def _best_rate(x: Samples, ticks: np.ndarray, rates: np.ndarray) -> float:
    held = np.array(
        [cut_hops(z, ticks, PLAIN).peaks.sum() for z in spectra.dechirped(x, rates * len(x) ** 2)]
    )
    return float(np.interp(spectra.summit(held, held.argmax()), np.arange(len(rates)), rates))


def hopped_chirps(record: Record) -> list[Guess]:
    """Hops that all sweep at one rate. With that taken out, each is a tone."""
    x, on, tried = record.x, record.on, []
    for count in (count for count in CARRYING_HOPS if record.width > 8 * count):
        ticks, rates = np.linspace(on.start, on.stop, count + 1), [_hop_rate(x, on, count)]
        if count == _USUAL_HOPS:
            rates.append(_best_rate(x, ticks, np.arange(-15, 16, 2) * (count / record.width) ** 2))
        tried += [(worth(spectra.dechirped(x, r * len(x) ** 2), ticks, PLAIN), r) for r in rates]
    if not tried:
        return []
    _, rate = max(tried)
    if (
        hops := best_hops(record, spectra.dechirped(x, rate * len(x) ** 2), CARRYING_HOPS[-1] + 2)
    ) is None:
        return []
    count, splits = len(hops.levels), []
    for parts in {count, _USUAL_HOPS, *(count // run for run in (2, 3) if count >= 2 * run)}:
        ticks = np.linspace(hops.ticks[0], hops.ticks[-1], parts + 1)
        own = _best_rate(x, ticks, rate + np.arange(-4, 5) * 1.5 / (ticks[1] - ticks[0]) ** 2)
        splits.append(
            (
                worth(spectra.dechirped(x, own * len(x) ** 2), ticks, PLAIN)
                + _FEWER * len(x) / parts,
                own,
                parts,
            )
        )
    _, rate, parts = max(splits)
    hops = hops._replace(ticks=np.linspace(hops.ticks[0], hops.ticks[-1], parts + 1))
    steady = spectra.dechirped(x, rate * len(x) ** 2)
    hops = cut_hops(steady, hops.ticks, PLAIN)
    shape = shape_of(steady, hops, hops.levels.argmax(axis=1), shared=False)
    carrier = rate * (shape.start + shape.stop - len(x)) / 2
    shape = phased(x, shape._replace(rate=rate, tones=shape.tones + carrier))
    shape = polish(x, shape)
    is_swept = abs(shape.rate) * hops.step**2 > 1.5
    return _carrying(x, "FSK/LFM", shape) if is_swept else []


def hopped_codes(record: Record) -> list[Guess]:
    """Hops that each carry one Barker code."""
    x, on = record.x, record.on
    squared = best_hops(record, spectra.in_band(x) ** 2)
    counts = {_USUAL_HOPS, *([] if squared is None else [round(record.width / squared.step)])}
    counts |= set(CARRYING_HOPS) if record.slack < 0.02 * record.width else set()
    pairs = [
        (count, code)
        for count, code in itertools.product(sorted(counts), _BARKER_CODES)
        if count >= 2 and record.width > 1.5 * count * len(code)
    ]
    tried = [(np.linspace(on.start, on.stop, count + 1), code) for count, code in pairs]
    if squared is not None and squared.step > 20:
        tried += [(squared.ticks, code) for code in _BARKER_CODES]
    if record.slack > 0.01 * record.width:
        tried += _around(record)
    if (hops := likeliest(x, tried)) is None:
        return []
    return _carrying(x, "FSK/BPSK", shape_of(x, hops, hops.levels.argmax(axis=1), shared=False))


def _around(record: Record) -> list[tuple[np.ndarray, np.ndarray]]:
    """Four hops of the usual codes, between edges that the noise hides."""
    step, reach = record.width / 70, min(record.slack, 0.3 * record.width)
    starts, stops = (
        np.arange(max(edge - reach, 0), min(edge + reach, len(record.x)) + 1, step)
        for edge in (record.on.start, record.on.stop)
    )
    edges = list(itertools.product(starts, stops))[:: 1 + len(starts) * len(stops) // 100]
    return [
        (np.linspace(*pair, _USUAL_HOPS + 1), code)
        for pair in edges
        for code in _BARKER_CODES[2::2]
    ]
