"""Frequency codes: 2FSK, 4FSK, Costas and Stepped, and hops that carry a sweep or a Barker code."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lpi.detection.extent import Samples
from lpi.fitting import clocks, spectra
from lpi.fitting.clocks import Clock
from lpi.fitting.polish import polish
from lpi.fitting.shapes import Guess, Shape, peak_between, phasor, render
from lpi.fitting.spectra import Record
from lpi.simulation.codes import BARKER

SAME_TONE = 0.3
"""Tones that are closer than this, in cycles a hop, are one."""

_LEAST_INDEX = 0.4
"""Tones that lie closer, in cycles a hop, are a way to draw any smooth FM."""
_SHORTEST_HOP = 4
_MOST_HOPS = 512
_MOST_STEPS = 128
_FEWEST_STEPS = 6
_UNEVEN = 0.22
"""The share of their spacing by which evenly spaced tones may seem to stray, in RMS."""
_FEWEST_COSTAS = 5
_OVERSAMPLING = 3
_CARRYING_HOPS = range(2, 11)
"""The numbers of hops that are tried when each carries a sweep or a code."""
_USUAL_HOPS = 4
_FEWER = 0.3
"""Echoes favour too many hops. This leans the other way, in nats a sample of one hop."""
_FAINT_HOP = 14.0
"""With less energy over the noise than this, one hop's strongest line may be noise."""
_FADED = 0.5
"""So may that of a hop with less than this share of the usual energy be an echo of the last."""
_ROUGH_SAMPLES = 40_000
_CLOCK_COST = 10.0
_CLEAR_LEAD = 0.1
"""In nats a sample."""
_PLAIN = np.zeros(1)
_BARKER_CODES = [
    np.array([int(bit) / 2 for bit in bits[::step]])
    for length, bits in BARKER.items()
    for step in (1, -1)
    if length >= 5
]


class Hops(NamedTuple):
    ticks: Float[np.ndarray, " ticks"]
    levels: Float[np.ndarray, "hops bins"]
    """The energy that a tone in each bin would explain of each hop."""
    code: Float[np.ndarray, " chips"]
    """What each hop carries."""

    @property
    def step(self) -> float:
        return self.ticks[1] - self.ticks[0]

    @property
    def peaks(self) -> Float[np.ndarray, " hops"]:
        """The energy of each hop's strongest line, which may lie between bins."""
        rows, top = np.arange(len(self.levels)), self.levels.argmax(axis=1)
        around = (self.levels[rows, (top + k) % self.levels.shape[1]] for k in (-1, 0, 1))
        return peak_between(*map(np.sqrt, around)) ** 2


def _cut(x: Samples, ticks: np.ndarray, code: np.ndarray) -> Hops:
    step, edges = ticks[1] - ticks[0], np.clip(np.rint(ticks), 0, len(x)).astype(int)
    places = edges[:-1, None] + np.arange(int(step) + 1)
    rows = x[np.minimum(places, len(x) - 1)] * (places < edges[1:, None])
    if len(code) > 1:
        chips = np.clip((places + 0.5 - ticks[:-1, None]) / step * len(code), 0, len(code) - 1)
        rows = rows * (1 - 4 * code).astype(np.float32)[chips.astype(int)]
    levels = spectra.power(spectra.spectrum(rows, _OVERSAMPLING))
    return Hops(ticks, levels / np.maximum(np.diff(edges), 1)[:, None], code)


def _noise(x: Samples, held: float, hops: int) -> float:
    return max((spectra.energy(x) - held) / len(x), held / (1000 + 40 * hops), 1e-30)


def _worth(x: Samples, ticks: np.ndarray, code: np.ndarray) -> float:
    """The log-likelihood of each hop's strongest line, less its cost."""
    if ticks[1] <= ticks[0]:
        return -np.inf
    peaks, cost = _cut(x, ticks, code).peaks, np.log(ticks[1] - ticks[0]) + 2.5
    peaks = peaks[spectra.best_run(peaks - cost * _noise(x, peaks.sum(), len(peaks)))]
    # Peaks are too rough for the last percent of a long, strong signal to count.
    rest = spectra.energy(x) - (1 - max(0.03, len(x) / _ROUGH_SAMPLES)) * peaks.sum()
    return -len(x) * np.log(max(rest, 1e-30)) - cost * len(peaks)


def _likeliest(x: Samples, tried: Sequence[tuple[np.ndarray, np.ndarray]]) -> Hops | None:
    """The best of the pairs of ticks and a code, once the two that start best have settled."""
    if not tried:
        return None
    first, *others = sorted(tried, key=lambda pair: -_worth(x, *pair))
    is_clear = not others or _worth(x, *first) - _worth(x, *others[0]) > _CLEAR_LEAD * len(x)
    settled = [_settled(x, *pair) for pair in [first, *others[: not is_clear]]]
    hops = max(settled, key=lambda hops: _worth(x, hops.ticks, hops.code))
    if len(hops.code) == 1:  # Each may be part of a hop.
        tones = tone_ranks(hops.levels.argmax(axis=1) / hops.levels.shape[1], hops.step)
        changes = np.flatnonzero(np.diff(tones)) + 1
        merged = [hops.ticks[first::run] for run in (1, 2, 3) for first in range(run)]
        if len(changes) > 2 and (run := int(np.median(np.diff(changes)))) > 3:
            merged.append(hops.ticks[changes[0] % run :: run])
        whole = [Clock(t[0], t[1] - t[0]).ticks(len(x)) for t in merged[1:] if len(t) > 2]
        ticks = max([merged[0], *whole], key=lambda own: _worth(x, own, _PLAIN))
        hops = hops if ticks is merged[0] else _settled(x, ticks, _PLAIN)
    return hops if len(hops.levels) > 1 else None


def _trimmed(x: Samples, hops: Hops) -> Hops:
    """Without the hops at either end that hold only noise."""
    peaks, inside = hops.peaks, np.diff(np.clip(hops.ticks, 0, len(x))) / hops.step
    noise = _noise(x, peaks.sum(), len(peaks))
    chance = noise * (np.log(hops.step) + 1)
    usual = np.quantile(peaks / np.maximum(inside, 0.5), 0.7)
    on = spectra.best_run(
        peaks - chance - 0.1 * max(usual - chance, 0) * np.maximum(inside, 0.8) - noise
    )
    if on.stop - on.start < 2:
        return hops
    return hops._replace(ticks=hops.ticks[on.start : on.stop + 1], levels=hops.levels[on])


def _shape(x: Samples, hops: Hops, bins: Int[np.ndarray, " hops"], *, shared: bool) -> Shape:
    """With each hop's tone near its bin, and the phase that it has. `shared` bins give one tone."""
    size, count = hops.levels.shape[1], len(bins)
    levels = (bins[:, None] == bins) @ hops.levels if shared else hops.levels
    places = spectra.summit(np.sqrt(levels), bins)
    start, stop = hops.ticks[0], hops.ticks[-1]
    shape = Shape(
        start, stop, start, stop - start, hops=float(count), size=float(count * len(hops.code))
    )
    tones = spectra.wrapped(places / size)
    return _phased(x, shape._replace(tones=tones, jumps=0 * tones, code=np.tile(hops.code, count)))


def _phased(x: Samples, shape: Shape) -> Shape:
    ticks = shape.origin + shape.period * np.linspace(0, 1, len(shape.tones) + 1)
    sums = np.diff(clocks.running_sum(x * render(shape, len(x)).conj())(ticks))
    return shape._replace(jumps=shape.jumps + spectra.turn(sums))


def _settled(x: Samples, ticks: np.ndarray, code: np.ndarray) -> Hops:
    """The hops on the clock that suits their strongest lines best."""
    hops = _trimmed(x, _cut(x, ticks, code))
    for share in (6, 20):
        shape = _shape(x, hops, hops.levels.argmax(axis=1), shared=False)
        shape = polish(x, shape, reach=max(hops.step / len(code) / share, 0.5))
        step = shape.period / shape.hops
        if step < max(_SHORTEST_HOP, len(x) / _MOST_HOPS) / 1.2:
            break
        hops = _trimmed(x, _cut(x, Clock(shape.origin, step).ticks(len(x)), code))
    return hops


def _best_hops(record: Record, x: Samples, most: int = _MOST_HOPS) -> Hops | None:
    found = clocks.candidates(record, x, hopping=True)
    tried = [
        (clock.ticks(len(x)), _PLAIN)
        for clock in found
        if clock.step >= max(_SHORTEST_HOP, record.width / most)
    ]
    return _likeliest(x, tried)


def _few_tones(levels: np.ndarray, count: int) -> Int[np.ndarray, " hops"]:
    """Each hop's bin, from the `count` bins that together explain most."""
    chosen: list[int] = []
    for _ in range(3 * count):
        others = chosen[-(count - 1) :]
        held = levels[:, others].max(axis=1, initial=0)
        chosen = [*others, int(np.maximum(levels, held[:, None]).sum(axis=0).argmax())]
    return np.array(chosen)[levels[:, chosen].argmax(axis=1)]


def tone_ranks(tones: Float[np.ndarray, " hops"], step: float) -> Int[np.ndarray, " hops"]:
    """Each hop's place among the distinct tones, from the lowest up."""
    order = np.argsort(unwrapped(tones))
    rising = np.cumulative_sum(
        np.diff(unwrapped(tones)[order]) * step > SAME_TONE, include_initial=True
    )
    return rising[np.argsort(order)]


def unwrapped(tones: Float[np.ndarray, " hops"]) -> Float[np.ndarray, " hops"]:
    """Evenly spaced tones that cross the edge of the band go on beyond it."""
    rising = np.sort(spectra.wrapped(tones))
    gaps = np.diff(rising, append=rising[0] + 1)
    is_across = len(tones) >= _FEWEST_COSTAS and gaps[-1] < 1.2 * np.median(gaps) < gaps.max() / 1.5
    lowest = rising[gaps.argmax() + 1] if is_across else -0.5
    return (tones - lowest + 1e-9) % 1 + lowest - 1e-9


def _pattern(tones: np.ndarray, ranks: np.ndarray) -> str | None:
    """Stepped or Costas, if the tones are evenly spaced and come in such an order."""
    values, count = unwrapped(tones), ranks.max() + 1
    once = ranks[:count]
    if (
        count < _FEWEST_COSTAS
        or len(set(once)) < count
        or np.any(ranks != np.resize(once, len(ranks)))
    ):
        return None
    line = np.polyfit(ranks, values, 1)
    if np.std(values - np.polyval(line, ranks)) > _UNEVEN * line[0]:
        return None
    if len(set(np.diff(once) % count)) == 1 and np.abs(np.diff(once)).min() == 1:
        return "Stepped" if count >= _FEWEST_STEPS else None
    # A code that repeats may have been met in its middle.
    turns = range(count if len(ranks) > count else 1)
    return "Costas" if any(_is_costas(np.roll(once, turn)) for turn in turns) else None


def _is_costas(ranks: np.ndarray) -> bool:
    lags = range(1, len(ranks))
    return all(len(set(ranks[lag:] - ranks[:-lag])) == len(ranks) - lag for lag in lags)


def _stairs(hops: Hops) -> Int[np.ndarray, " hops"]:
    """The bins of the strongest staircase, whose steps are about the usual one."""
    size, steps = hops.levels.shape[1], np.arange(len(hops.levels))
    peaks = hops.levels.argmax(axis=1)
    rise = np.median(spectra.wrapped(np.diff(peaks) / size)) * size
    rises = rise + np.linspace(-1.5, 1.5, 4 * len(steps) + 1)
    lines = np.rint(rises[:, None] * steps).astype(int)
    firsts = np.rint(
        np.median(
            spectra.wrapped((peaks - lines - (peaks - lines)[:, [len(steps) // 2]]) / size), axis=1
        )
        * size
    ).astype(int)
    paths = (lines + (firsts + (peaks - lines)[:, len(steps) // 2])[:, None]) % size
    return paths[hops.levels[steps, paths].sum(axis=1).argmax()]


def phase_breaks(shape: Shape) -> Float[np.ndarray, " changes"]:
    """The cycles by which the phase jumps from each hop to the next."""
    ticks = shape.origin + shape.period / shape.hops * np.arange(1, len(shape.tones))
    return spectra.wrapped(np.diff(shape.jumps) + np.diff(shape.tones) * ticks)


def _cost(x: Samples, shape: Shape, tones: int, choices: float) -> float:
    """`tones` are stated in full, and each hop picks one of `choices`."""
    count, step = len(shape.tones), shape.period / shape.hops
    is_continuous = count > 3 and abs(phasor(phase_breaks(shape)).mean()) > 0.8
    each = np.log(choices) + (1.0 if is_continuous else 2.5)
    return _CLOCK_COST + tones * (np.log(step) + 1.5) + count * each


def hopped(record: Record) -> list[Guess]:
    """2FSK, 4FSK, Costas and Stepped. Echoes can pass for short hops, so long ones get a try."""
    if (hops := _best_hops(record, record.x)) is None:
        return []
    found = _tone_codes(record.x, hops)
    tones = hops.levels.argmax(axis=1) / hops.levels.shape[1]
    changes = np.count_nonzero(np.abs(spectra.wrapped(np.diff(tones))) * hops.step > SAME_TONE)
    is_uneven = changes < 0.4 * len(tones) or np.std(hops.peaks) > 0.4 * np.mean(hops.peaks)
    is_doubtful = len(tones) > _CARRYING_HOPS[-1] and (not found or is_uneven)
    if is_doubtful and (few := _best_hops(record, record.x, _CARRYING_HOPS[-1] + 1)):
        found += _tone_codes(record.x, few)
    return found


def _tone_codes(x: Samples, hops: Hops) -> list[Guess]:
    count, found = len(hops.levels), []
    for label, most in (("2FSK", 2), ("4FSK", 4)):
        shape = _shape(x, hops, _few_tones(hops.levels, most), shared=True)
        used = tone_ranks(shape.tones, hops.step).max() + 1
        gap = np.ptp(unwrapped(shape.tones)) / max(used - 1, 1) * hops.step
        if used > most // 2 and gap > _LEAST_INDEX:
            found.append(Guess(label, shape, _cost(x, shape, used, most) + 3 * (most - used)))
    if count < _FEWEST_COSTAS:
        return found
    shape, peaks = _shape(x, hops, hops.levels.argmax(axis=1), shared=False), hops.peaks
    whole = shape.tones[np.diff(np.clip(hops.ticks, 0, len(x))) > 0.6 * hops.step]
    orders = [tone_ranks(whole, hops.step), np.argsort(np.argsort(unwrapped(whole)))]
    if pattern := next(filter(None, (_pattern(whole, ranks) for ranks in orders)), None):
        choices = 1.0 if pattern == "Stepped" else 5.0
        return [*found, Guess(pattern, shape, _cost(x, shape, 2, choices), is_code_sure=True)]
    is_unsure = peaks.min() < max(
        _FAINT_HOP * _noise(x, peaks.sum(), count), _FADED * np.median(peaks)
    )
    if is_unsure and count <= 16:
        found.append(Guess("Costas", shape, _cost(x, shape, count, 1)))
    if _FEWEST_STEPS <= count <= _MOST_STEPS:
        shape = _shape(x, hops, _stairs(hops), shared=False)
        if abs(np.median(spectra.wrapped(np.diff(shape.tones)))) * hops.step > SAME_TONE:
            found.append(Guess("Stepped", shape, _cost(x, shape, 2, 1.5)))
    return found


def _carrying(x: Samples, label: str, shape: Shape) -> list[Guess]:
    step = shape.period / shape.hops
    middles = shape.rate * step * (np.arange(shape.hops) - (shape.hops - 1) / 2)
    if np.ptp(spectra.wrapped(shape.tones + middles - shape.tones[0] - middles[0])) * step < 1:
        return []
    return [Guess(label, shape, _cost(x, shape, len(shape.tones), 1) + 5)]


def _hop_rate(x: Samples, on: slice, count: int) -> float:
    """Within a hop, a sweep times its delayed self is a tone, and the same one in every hop."""
    length = (on.stop - on.start) // count
    rows, lag = x[on][: count * length].reshape(count, length), max(length // 6, 1)
    beats = spectra.power(spectra.spectrum(rows[:, lag:] * rows[:, :-lag].conj(), 2)).sum(axis=0)
    return spectra.wrapped(spectra.summit(beats, beats.argmax()) / len(beats)) / lag


def _best_rate(x: Samples, ticks: np.ndarray, rates: np.ndarray) -> float:
    held = np.array(
        [_cut(z, ticks, _PLAIN).peaks.sum() for z in spectra.dechirped(x, rates * len(x) ** 2)]
    )
    return float(np.interp(spectra.summit(held, held.argmax()), np.arange(len(rates)), rates))


def hopped_chirps(record: Record) -> list[Guess]:
    """Hops that all sweep at one rate. With that taken out, each is a tone."""
    x, on, tried = record.x, record.on, []
    for count in (count for count in _CARRYING_HOPS if record.width > 8 * count):
        ticks, rates = np.linspace(on.start, on.stop, count + 1), [_hop_rate(x, on, count)]
        if count == _USUAL_HOPS:
            rates.append(_best_rate(x, ticks, np.arange(-15, 16, 2) * (count / record.width) ** 2))
        tried += [(_worth(spectra.dechirped(x, r * len(x) ** 2), ticks, _PLAIN), r) for r in rates]
    if not tried:
        return []
    _, rate = max(tried)
    if (
        hops := _best_hops(record, spectra.dechirped(x, rate * len(x) ** 2), _CARRYING_HOPS[-1] + 2)
    ) is None:
        return []
    count, splits = len(hops.levels), []
    for parts in {count, _USUAL_HOPS, *(count // run for run in (2, 3) if count >= 2 * run)}:
        ticks = np.linspace(hops.ticks[0], hops.ticks[-1], parts + 1)
        own = _best_rate(x, ticks, rate + np.arange(-4, 5) * 1.5 / (ticks[1] - ticks[0]) ** 2)
        splits.append(
            (
                _worth(spectra.dechirped(x, own * len(x) ** 2), ticks, _PLAIN)
                + _FEWER * len(x) / parts,
                own,
                parts,
            )
        )
    _, rate, parts = max(splits)
    hops = hops._replace(ticks=np.linspace(hops.ticks[0], hops.ticks[-1], parts + 1))
    steady = spectra.dechirped(x, rate * len(x) ** 2)
    hops = _cut(steady, hops.ticks, _PLAIN)
    shape = _shape(steady, hops, hops.levels.argmax(axis=1), shared=False)
    carrier = rate * (shape.start + shape.stop - len(x)) / 2
    shape = _phased(x, shape._replace(rate=rate, tones=shape.tones + carrier))
    shape = polish(x, shape)
    is_swept = abs(shape.rate) * hops.step**2 > 1.5
    return _carrying(x, "FSK/LFM", shape) if is_swept else []


def hopped_codes(record: Record) -> list[Guess]:
    """Hops that each carry one Barker code."""
    x, on = record.x, record.on
    squared = _best_hops(record, spectra.in_band(x) ** 2)
    counts = {_USUAL_HOPS, *([] if squared is None else [round(record.width / squared.step)])}
    counts |= set(_CARRYING_HOPS) if record.slack < 0.02 * record.width else set()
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
    if (hops := _likeliest(x, tried)) is None:
        return []
    return _carrying(x, "FSK/BPSK", _shape(x, hops, hops.levels.argmax(axis=1), shared=False))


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
