"""The codes that follow a formula: Frank, P1 to P4 and T1 to T4, either way up and sent any number of times.

A bank of trials is matched at a low rate, each on its best carrier. All these codes imitate a
chirp, whose rate narrows the bank.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lpi.detection.extent import Samples
from lpi.fitting import clocks, spectra
from lpi.fitting.polish import explained, polish, retuned, with_edges, with_slip
from lpi.fitting.shapes import FORMULAS, Guess, Shape, match, padded_size, render
from lpi.fitting.spectra import Record
from lpi.simulation.waveforms import POLYPHASE

SQUARE = ("Frank", "P1", "P2")
SEGMENTED = ("T1", "T2")

_ORDERS = np.arange(3, 33)
_SEGMENTS = np.arange(3, 13)
_FEWEST_CHIPS = 8
_SAMPLES_PER_CHIP = 2.5
_FEWEST_SAMPLES_PER_CHIP = 1.4
_BANK_SAMPLES = 600_000
"""Bounds the work of one bank: its trials times the samples of each."""
_SHORT_RECORD = 640
"""Up to so many samples, every chip length is tried, as such a record may show no repetition."""
_MOST_PERIODS = 8.5
_MOST_TRIALS = 20_000
_CELLS = 3
"""Parts of a chip. They show the carrier, which whole chips cannot tell from a later start."""
_REFINED = 3
_COST = 14.0
_MIRROR_COST = 1.5
_CUT_COST = 6.0
_ODD_COST = 2.0
"""In nats: for any code; and more if mirrored, if begun in its middle, or of no square length."""
_TWINS = {"P3": "P4", "P4": "P3", "Frank": "P1", "P1": "Frank"}

Trials = Float[np.ndarray, "trials fields"]
_FORMULA, _SIZE, _STATES, _MIRROR, _ORIGIN, _PERIOD, _START, _STOP = range(8)


class _Chirp(NamedTuple):
    rate: float
    is_sure: bool


def _is(trials: Trials, *names: str) -> np.ndarray:
    return np.isin(trials[:, _FORMULA], [FORMULAS.index(name) for name in names])


def _products(trials: Trials) -> Float[np.ndarray, " trials"]:
    """The time-bandwidth product of the chirp that each trial's code imitates."""
    size = trials[:, _SIZE]
    return np.where(_is(trials, *SEGMENTED), size**2, size)


def _chip_lengths(trials: Trials) -> Float[np.ndarray, " trials"]:
    """For a polytime code, the length of a chip that would have its band."""
    one_sided = _is(trials, "T1", "T3")
    return trials[:, _PERIOD] / _products(trials) / np.where(one_sided, 1.6, 1)


def _shapes(trials: Trials) -> Shape:
    formula, size, states, mirror, origin, period, start, stop = trials.T
    timing = Shape(start, stop, origin, period, repeats=True)
    return timing._replace(formula=formula, size=size, states=states, mirror=mirror)


def _codes(name: str, product: float, spread: float) -> Iterator[tuple[float, ...]]:
    """The variants of one code whose product lies within a factor of `spread` of this one."""
    low, high = product / spread - 1.5, min(product * spread + 1.5, _ORDERS[-1] ** 2 + 1)
    if name in (*SQUARE, *SEGMENTED):
        roots = _ORDERS if name in SQUARE else _SEGMENTS
        near = np.abs(roots - product**0.5) < 0.8
        roots = roots[near | ((roots**2 >= low) & (roots**2 <= high))]
        sizes = roots**2 if name in SQUARE else roots
    elif name in ("P3", "P4"):
        stride = 1 if high - low < 12 else 2
        squares = _ORDERS[(_ORDERS**2 >= low) & (_ORDERS**2 <= high)] ** 2
        sizes = np.union1d(np.arange(max(np.ceil(low), _FEWEST_CHIPS), high, stride), squares)
    else:
        sizes = np.arange(max(low, 3), high, 0.5)
    # With two states, a mirrored code is the same code.
    variants = [(2, 1), *itertools.product((3, 4), (1, -1))] if name[0] == "T" else [(2, 1), (2, -1)]
    for size, (states, mirror) in itertools.product(sizes, variants):
        yield FORMULAS.index(name), size, states, mirror


def _cross(codes: np.ndarray, timings: np.ndarray) -> Trials:
    return np.hstack([np.repeat(codes, len(timings), axis=0), np.tile(timings, (len(codes), 1))])


def _edges(edge: float, slack: float, step: float, samples: int) -> np.ndarray:
    places = edge + step * np.arange(-(slack // step), slack // step + 1)
    return places[(places > -step / 2) & (places < samples + step / 2)]


def _variants(names: Sequence[str], product: float, spread: float) -> np.ndarray:
    return np.array([c for name in names for c in _codes(name, product, spread)]).reshape(-1, 4)


def _sent_once(record: Record, names: Sequence[str], chirp: _Chirp) -> Iterator[Trials]:
    """The code fills the pulse, whose edges may be unsure."""
    n, on = len(record.x), record.on
    product = abs(chirp.rate) * record.width**2
    step = record.width / max(product, 16) / 2
    slack = min(record.slack, 0.3 * record.width)
    step = max(step, slack / 10)
    starts, stops = (_edges(edge, slack, step, n) for edge in (on.start, on.stop))
    for width in np.unique(np.round(np.subtract.outer(stops, starts), 3)):
        own = starts[np.isin(np.round(starts + width, 2), np.round(stops, 2))]
        timings = np.column_stack([own, 0 * own + width, own, own + width])
        yield _cross(_variants(names, abs(chirp.rate) * width**2, 1.03), timings)
    # A short code imitates its chirp too roughly to be found by it.
    whole = np.array([[on.start, record.width, on.start, on.stop]])
    yield _cross(_variants(names, 18, 2.4), whole)


def _from_each(codes: np.ndarray, periods: np.ndarray, first: np.ndarray, step: np.ndarray, counts: np.ndarray, stop: float) -> Trials:
    """For each code, so many trials whose origins lie a step apart."""
    thinned = max(counts.sum() / _MOST_TRIALS, 1)
    counts, step = np.ceil(counts / thinned).astype(int), step * thinned
    rows = np.repeat(np.arange(len(codes)), counts)
    origins = first[rows] + step[rows] * (np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows])
    return np.column_stack([codes[rows], origins, periods[rows], origins, 0 * origins + stop])


def _from_the_start(record: Record, codes: np.ndarray, periods: np.ndarray) -> Trials:
    """Codes that start with the pulse, and repeat to its end."""
    step = periods / np.maximum(_products(codes), 16) / 2
    reach = np.minimum(record.slack // step, 6)
    before = np.minimum(reach, record.on.start // step)
    return _from_each(codes, periods, record.on.start - before * step, step, before + reach + 1, record.on.stop)


def _from_anywhere(record: Record, codes: np.ndarray, periods: np.ndarray) -> Trials:
    """Codes that were running when the record began.

    A later place in a polyphase code nearly equals another carrier, but for the place in a group.
    """
    products = _products(codes)
    chips = np.select([_is(codes, "P3", "P4"), _is(codes, *SQUARE)], [1, np.sqrt(products)], products)
    return _from_each(codes, periods, 0 * periods, -periods / products / 3, 3 * chips, record.on.stop)


def _clipped(record: Record, names: Sequence[str], chirp: _Chirp) -> Iterator[Trials]:
    """The record ends before the code does, or a little after, so only the chirp tells its period."""
    whole = [name for name in names if name not in ("T3", "T4")]
    codes = _variants(whole, 1.2 * abs(chirp.rate) * record.width**2, 2.0)
    codes = codes[np.isin(codes[:, _SIZE], _ORDERS**2) | _is(codes, *SEGMENTED)]
    periods = np.sqrt(_products(codes) / abs(chirp.rate))
    yield _from_the_start(record, codes, periods)
    if record.on.start == 0:
        yield _from_anywhere(record, codes, periods)


def _running(record: Record, names: Sequence[str]) -> Iterator[Trials]:
    """Every chip length of the short polyphase codes, from the start of the pulse."""
    on = record.on
    for name, order in itertools.product(names, _ORDERS[:8] if record.width <= _SHORT_RECORD else ()):
        if name[0] != "T":
            most = min(record.width / 1.9, _MOST_PERIODS * order**2)
            periods = order**2 * record.width / np.arange(0.6 * order**2, most, 0.6)
            ends = 0 * periods[:, None] + [on.start, on.start, on.stop]
            timings = np.column_stack([ends[:, 0], periods, ends[:, 1:]])
            yield _cross(np.array([[FORMULAS.index(name), order**2, 2, m] for m in (1, -1)]), timings)


def _scores(x: Samples, trials: Trials) -> Float[np.ndarray, " trials"]:
    """Trials with a like band share a view of the record, at the least rate that holds it."""
    needed = np.minimum(_SAMPLES_PER_CHIP * len(x) / _chip_lengths(trials), len(x))
    levels, scores = np.ceil(np.log2(np.maximum(needed / padded_size(1), 1))), np.zeros(len(trials))
    for level in np.unique(levels):
        own = levels == level
        centre = spectra.band_centre(x, 1 / np.median(_chip_lengths(trials[own])))
        view, _ = spectra.narrowed(x, centre, padded_size(1) << int(level))
        scores[own] = match(view, _shapes(trials[own]).stretched(len(view) / len(x)))
    return scores


def _affordable(x: Samples, banks: Sequence[Trials]) -> Trials:
    """An even sample of the trials, if there are too many."""
    trials = np.vstack([np.zeros((0, 8)), *banks])
    trials = trials[(trials[:, _PERIOD] >= _FEWEST_SAMPLES_PER_CHIP * _products(trials) * np.where(_is(trials, "T1", "T2", "T3", "T4"), 0.8, 1))]
    work = np.clip(1.4 * _SAMPLES_PER_CHIP * len(x) / _chip_lengths(trials), 160, len(x)).sum()
    if work <= _BANK_SAMPLES:
        return trials
    golden = np.arange(len(trials)) * (5**0.5 - 1) / 2 % 1
    return trials[golden < max(_BANK_SAMPLES / work, 64 / len(trials))]


def _nudged(best: np.ndarray, share: float) -> Trials:
    """The trial with each end moved, and with the sizes next to its own."""
    name, step = FORMULAS[int(best[_FORMULA])], share * _chip_lengths(best[None])[0]
    sizes = {"P3": 1.0, "P4": 1.0, "T3": share, "T4": share}.get(name, 0)
    moves = np.array(list(itertools.product((-1, 0, 1), (-1, 0, 1), (-1, 0, 1) if sizes else (0,))))
    trials, width = np.tile(best, (len(moves), 1)), best[_STOP] - best[_START]
    first, last = step * moves[:, 0], step * moves[:, 1]
    growth = (last - first) / width
    trials[:, _ORIGIN] += first + growth * (best[_ORIGIN] - best[_START])
    trials[:, _PERIOD] *= 1 + growth
    trials[:, _START] += first
    trials[:, _STOP] += last
    trials[:, _SIZE] = np.maximum(trials[:, _SIZE] + sizes * moves[:, 2], min(best[_SIZE], _FEWEST_CHIPS))
    return trials


def _climbed(x: Samples, best: np.ndarray) -> tuple[float, np.ndarray]:
    """The best trial near this one, and its energy."""
    most = 0.0
    for share in (0.4, 0.15):
        for _ in range(4):
            scores = _scores(x, trials := _nudged(best, share))
            if scores.max() <= most * 1.002:
                break
            most, best = scores.max(), trials[scores.argmax()]
    return most, best


def _to_its_end(x: Samples, shape: Shape) -> Shape:
    """T3's phases do not tell where it ends, and T4's nearly recur with a few more cycles."""
    if FORMULAS[int(shape.formula)] == "T3":
        stop = with_edges(x, shape._replace(repeats=False)).stop
        growth = max((stop - shape.origin) / shape.period, 0.5)
        return shape._replace(stop=stop, period=growth * shape.period, size=growth**2 * shape.size)
    sizes, middle = shape.size + np.arange(-2, 3) * 8 / shape.states, shape.origin + shape.period / 2
    halves = shape.period / 2 * np.sqrt(np.maximum(sizes, 1) / shape.size)
    tried = [
        shape._replace(start=middle - half, stop=middle + half, origin=middle - half, period=2 * half, size=size)
        for size, half in zip(np.maximum(sizes, 1), halves, strict=True)
    ]
    # Of two that the record cannot tell apart, the shorter is likelier.
    return max(tried, key=lambda own: explained(x, render(own, len(x))) * (1 - 0.1 * own.width / len(x)))


def _extended(record: Record, shape: Shape) -> Shape:
    """At the record's own rate, and over all the periods that it holds."""
    x, chip = record.x, _chip_length(shape)
    shape = polish(x, retuned(x, shape), reach=max(chip / 8, 0.5))
    if record.width > 1.25 * shape.width or shape.width > 1.05 * shape.period:
        period = record.period or shape.period
        is_same = abs(period - shape.period) < chip / 2
        wide = shape._replace(start=0.0, stop=float(len(x)), period=period if is_same else shape.period)
        return polish(x, _in_whole_periods(with_edges(x, with_slip(x, retuned(x, wide))), chip, len(x)))
    return _to_its_end(x, shape) if FORMULAS[int(shape.formula)] in ("T3", "T4") else shape


def _chip_length(shape: Shape) -> float:
    return _chip_lengths(np.array([[shape.formula, shape.size, 0, 0, 0, shape.period]]))[0]


def _named(shape: Shape, samples: int) -> Guess:
    label, into = FORMULAS[int(shape.formula)], (max(shape.start, 0) - shape.origin) / shape.period
    is_cut = abs(spectra.wrapped(into)) * shape.period > 0.6 * _chip_length(shape)
    is_odd = label in ("P3", "P4") and shape.size not in _ORDERS**2
    cost = _COST + np.log(samples) + _MIRROR_COST * (shape.mirror < 0) + _CUT_COST * is_cut + _ODD_COST * is_odd
    return Guess(label, shape, cost, twin=_TWINS.get(label) if is_cut else None)


def _seats(codes: np.ndarray, firsts: np.ndarray, chips: int) -> Trials:
    """In cells: each code from each of those chips on, to its end or to that of all the chips."""
    trials = _cross(codes, _CELLS * np.column_stack([firsts, 0 * firsts, firsts, 0 * firsts + chips]))
    trials[:, _PERIOD] = _CELLS * trials[:, _SIZE]
    is_once = (trials[:, _ORIGIN] + 1.3 * trials[:, _PERIOD] > _CELLS * chips) & (trials[:, _ORIGIN] >= 0)
    trials[is_once, _STOP] = trials[is_once, _ORIGIN] + trials[is_once, _PERIOD]
    return trials


def _seated_anywhere(cells: Samples, codes: np.ndarray) -> Trials:
    """The best place to start in each code: first within a group of chips, then which group."""
    found, chips = [], len(cells) // _CELLS
    for code in codes:
        size = int(code[_SIZE])
        group = round(size**0.5)
        firsts = -np.add.outer(np.arange(group), group * np.arange(0, group, -(-group // 3))).ravel()
        for around in (group * np.arange(group), np.arange(-group // 2, group // 2 + 1), [0]):
            trials = _seats(code[None], firsts % size - size, chips)
            best = trials[match(cells, _shapes(trials)).argmax()]
            firsts = best[_ORIGIN] // _CELLS + np.array(around)
        found.append(best)
    return np.array(found)


def on_clock(record: Record, found: Shape) -> list[Guess]:
    """The polyphase codes on the chips of a shape that has the right clock, whatever its code."""
    x, chip = record.x, found.period / found.size
    count = round((min(found.stop, len(x)) - max(found.start, 0)) / chip)
    sizes = {round(found.size)} if found.repeats else {count, round((record.period or 0) / chip)}
    if not found.repeats and found.stop > len(x) - chip and (count < 200 or not record.period):
        sizes |= set(_ORDERS[(_ORDERS**2 > 0.6 * count) & (_ORDERS**2 < 2.2 * count)] ** 2)
    sizes = {size for size in sizes if _FEWEST_CHIPS <= size <= _ORDERS[-1] ** 2}
    if not sizes:
        return []
    # Two spare chips on either side let the code start sooner or later than it seemed to.
    chips = min(count, max(2 * max(sizes), 100)) + 4
    first = found.origin + (round((max(found.start, 0) - found.origin) / chip) - 2) * chip
    until = clocks.running_sum(spectra.shifted(x, found.carrier))
    cells = np.diff(until(first + chip / _CELLS * np.arange(_CELLS * chips + 1)))
    codes = np.array([
        (FORMULAS.index(name), size, 2, mirror)
        for name, size, mirror in itertools.product(POLYPHASE, sorted(sizes), (1, -1))
        if name not in SQUARE or size in _ORDERS**2
    ], float)
    trials = _seats(codes, np.arange(5), chips)
    scores = match(cells, _shapes(trials))
    in_chips = spectra.energy(cells.reshape(-1, _CELLS).sum(axis=1)) / _CELLS
    noise = (spectra.energy(cells) - in_chips) / (_CELLS - 1)
    if record.on.start == 0 and scores.max() < 0.95 * (in_chips - noise) + 2 * noise / chips**0.5:
        trials = np.vstack([trials, _seated_anywhere(cells, codes)])
        scores = match(cells, _shapes(trials))
    shapes = [_shapes(trials[k]).stretched(chip / _CELLS, first) for k in _leaders(trials, scores, 0.9)[:_REFINED]]
    return [_named(_extended(record, shape), len(x)) for shape in shapes]


def _leaders(trials: Trials, scores: np.ndarray, share: float) -> list[int]:
    """The best trial of each code and way up, from the best down to that share of its score."""
    kinds = 2 * trials[:, _FORMULA] + (trials[:, _MIRROR] < 0)
    best = [int(np.where(kinds == kind, scores, -1).argmax()) for kind in np.unique(kinds)]
    return sorted((k for k in best if scores[k] >= share * scores.max()), key=lambda k: -scores[k])


def _in_whole_periods(shape: Shape, chip: float, samples: int) -> Shape:
    """An edge within a few chips of a period's start lies on it, unless the record's end made it."""
    edges = np.array([shape.start, shape.stop])
    whole = shape.origin + np.rint((edges - shape.origin) / shape.period) * shape.period
    start, stop = np.where(np.abs(whole - edges) < max(1.5 * chip, shape.period / 10), whole, edges)
    return shape._replace(start=start, stop=stop) if stop > start else shape


def _excerpt(record: Record) -> Record:
    """The first few periods of a long repeating signal, which are enough to name it."""
    if not record.period:
        return record
    stop = record.on.start + max(round(2.2 * record.period), 1280)
    return record._replace(x=record.x[:stop], on=slice(record.on.start, min(stop, record.on.stop)))


def _banks(record: Record, names: Sequence[str]) -> Iterator[tuple[Record, Trials]]:
    x, on = record.x, record.on
    chirp = _Chirp(spectra.strongest_chirp(x)[0] or 1e-12, True)
    banks = [_affordable(x, list(_sent_once(record, names, chirp)))]
    if on.stop == len(x):
        banks.append(_affordable(x, list(_clipped(record, names, chirp))))
    if record.width <= _SHORT_RECORD:
        banks += [_affordable(x, list(_running(record, [name]))) for name in names]
    yield record, np.vstack(banks)
    if period := record.period:
        part = _excerpt(record)
        rate, _ = spectra.strongest_chirp(x[on][: max(round(1.3 * period), 32)])
        codes = np.vstack([_variants(names, abs(rate) * period**2, 1.03), _variants(names, 18, 2.4)])
        periods = np.full(len(codes), period)
        banks = [_from_the_start(part, codes, periods)]
        banks += [_from_anywhere(part, codes, periods)] if on.start == 0 else []
        yield part, np.vstack([_affordable(part.x, [bank]) for bank in banks])


def coded(record: Record, names: Sequence[str]) -> list[Guess]:
    """The best fits of the codes with those names."""
    leaders = []
    for part, trials in _banks(record, names):
        if not len(trials):
            continue
        scores = _scores(part.x, trials)
        leaders += [(scores[k] * record.width / part.width, part, trials[k]) for k in _leaders(trials, scores, 0.6)]
    leaders.sort(key=lambda leader: -leader[0])
    close = [leader for leader in leaders[: _REFINED + 1] if leader[0] > 0.6 * leaders[0][0]]
    climbed = []
    for _, part, trial in close:
        held, best = _climbed(part.x, trial)
        climbed.append((held * record.width / part.width, best))
    climbed.sort(key=lambda pair: -pair[0])
    shapes = [_extended(record, _shapes(best)) for held, best in climbed[:_REFINED] if held > 0.8 * climbed[0][0]]
    found = [_named(shape, len(record.x)) for shape in shapes]
    return found + on_clock(record, shapes[0]) if found and found[0].label in POLYPHASE else found
