"""Banks of trials for the codes that follow a formula: which sizes, starts and periods to try.

All these codes imitate a chirp, whose rate narrows the bank.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float

from lpi.detection.extent import Samples
from lpi.fitting import spectra
from lpi.fitting.shapes import FORMULAS, Shape
from lpi.fitting.spectra import Record

SQUARE = ("Frank", "P1", "P2")
SEGMENTED = ("T1", "T2")
ORDERS = np.arange(3, 33)
_SEGMENTS = np.arange(3, 13)
FEWEST_CHIPS = 8
SAMPLES_PER_CHIP = 2.5
_FEWEST_SAMPLES_PER_CHIP = 1.4
_BANK_SAMPLES = 600_000
"""Bounds the work of one bank: its trials times the samples of each."""
_SHORT_RECORD = 640
"""Up to so many samples, every chip length is tried, as such a record may show no repetition."""
_MOST_PERIODS = 8.5
_MOST_TRIALS = 20_000
Trials = Float[np.ndarray, "trials fields"]
FORMULA, SIZE, _STATES, MIRROR, ORIGIN, PERIOD, START, STOP = range(8)


def _is(trials: Trials, *names: str) -> np.ndarray:
    return np.isin(trials[:, FORMULA], [FORMULAS.index(name) for name in names])


def _products(trials: Trials) -> Float[np.ndarray, " trials"]:
    """The time-bandwidth product of the chirp that each trial's code imitates."""
    size = trials[:, SIZE]
    return np.where(_is(trials, *SEGMENTED), size**2, size)


def chip_lengths(trials: Trials) -> Float[np.ndarray, " trials"]:
    """For a polytime code, the length of a chip that would have its band."""
    one_sided = _is(trials, "T1", "T3")
    return trials[:, PERIOD] / _products(trials) / np.where(one_sided, 1.6, 1)


def as_shapes(trials: Trials) -> Shape:
    formula, size, states, mirror, origin, period, start, stop = trials.T
    timing = Shape(start, stop, origin, period, repeats=True)
    return timing._replace(formula=formula, size=size, states=states, mirror=mirror)


def _codes(name: str, product: float, spread: float) -> Iterator[tuple[float, ...]]:
    """The variants of one code whose product lies within a factor of `spread` of this one."""
    low, high = product / spread - 1.5, min(product * spread + 1.5, ORDERS[-1] ** 2 + 1)
    if name in (*SQUARE, *SEGMENTED):
        roots = ORDERS if name in SQUARE else _SEGMENTS
        near = np.abs(roots - product**0.5) < 0.8
        roots = roots[near | ((roots**2 >= low) & (roots**2 <= high))]
        sizes = roots**2 if name in SQUARE else roots
    elif name in ("P3", "P4"):
        stride = 1 if high - low < 12 else 2
        squares = ORDERS[(low <= ORDERS**2) & (high >= ORDERS**2)] ** 2
        sizes = np.union1d(np.arange(max(np.ceil(low), FEWEST_CHIPS), high, stride), squares)
    else:
        sizes = np.arange(max(low, 3), high, 0.5)
    # With two states, a mirrored code is the same code.
    variants = (
        [(2, 1), *itertools.product((3, 4), (1, -1))] if name[0] == "T" else [(2, 1), (2, -1)]
    )
    for size, (states, mirror) in itertools.product(sizes, variants):
        yield FORMULAS.index(name), size, states, mirror


def crossed(codes: np.ndarray, timings: np.ndarray) -> Trials:
    return np.hstack([np.repeat(codes, len(timings), axis=0), np.tile(timings, (len(codes), 1))])


def _edges(edge: float, slack: float, step: float, samples: int) -> np.ndarray:
    places = edge + step * np.arange(-(slack // step), slack // step + 1)
    return places[(places > -step / 2) & (places < samples + step / 2)]


def _variants(names: Sequence[str], product: float, spread: float) -> np.ndarray:
    return np.array([c for name in names for c in _codes(name, product, spread)]).reshape(-1, 4)


def _sent_once(record: Record, names: Sequence[str], rate: float) -> Iterator[Trials]:
    """The code fills the pulse, whose edges may be unsure."""
    n, on = len(record.x), record.on
    product = abs(rate) * record.width**2
    step = record.width / max(product, 16) / 2
    slack = min(record.slack, 0.3 * record.width)
    step = max(step, slack / 10)
    starts, stops = (_edges(edge, slack, step, n) for edge in (on.start, on.stop))
    for width in np.unique(np.round(np.subtract.outer(stops, starts), 3)):
        own = starts[np.isin(np.round(starts + width, 2), np.round(stops, 2))]
        timings = np.column_stack([own, 0 * own + width, own, own + width])
        yield crossed(_variants(names, abs(rate) * width**2, 1.03), timings)
    # A short code imitates its chirp too roughly to be found by it.
    whole = np.array([[on.start, record.width, on.start, on.stop]])
    yield crossed(_variants(names, 18, 2.4), whole)


def _from_each(
    codes: np.ndarray,
    periods: np.ndarray,
    first: np.ndarray,
    step: np.ndarray,
    counts: np.ndarray,
    stop: float,
) -> Trials:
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
    return _from_each(
        codes, periods, record.on.start - before * step, step, before + reach + 1, record.on.stop
    )


def _from_anywhere(record: Record, codes: np.ndarray, periods: np.ndarray) -> Trials:
    """Codes that were running when the record began.

    A later place in a polyphase code nearly equals another carrier, but for the place in a group.
    """
    products = _products(codes)
    chips = np.select(
        [_is(codes, "P3", "P4"), _is(codes, *SQUARE)], [1, np.sqrt(products)], products
    )
    return _from_each(
        codes, periods, 0 * periods, -periods / products / 3, 3 * chips, record.on.stop
    )


def _clipped(record: Record, names: Sequence[str], rate: float) -> Iterator[Trials]:
    """The record ends about when the code does, or sooner, so only the chirp tells its period."""
    whole = [name for name in names if name not in ("T3", "T4")]
    codes = _variants(whole, 1.2 * abs(rate) * record.width**2, 2.0)
    codes = codes[np.isin(codes[:, SIZE], ORDERS**2) | _is(codes, *SEGMENTED)]
    periods = np.sqrt(_products(codes) / abs(rate))
    yield _from_the_start(record, codes, periods)
    if record.on.start == 0:
        yield _from_anywhere(record, codes, periods)


def _running(record: Record, names: Sequence[str]) -> Iterator[Trials]:
    """Every chip length of the short polyphase codes, from the start of the pulse."""
    on = record.on
    for name, order in itertools.product(
        names, ORDERS[:8] if record.width <= _SHORT_RECORD else ()
    ):
        if name[0] != "T":
            most = min(record.width / 1.9, _MOST_PERIODS * order**2)
            periods = order**2 * record.width / np.arange(0.6 * order**2, most, 0.6)
            ends = 0 * periods[:, None] + [on.start, on.start, on.stop]
            timings = np.column_stack([ends[:, 0], periods, ends[:, 1:]])
            yield crossed(
                np.array([[FORMULAS.index(name), order**2, 2, m] for m in (1, -1)]), timings
            )


def _affordable(x: Samples, banks: Sequence[Trials]) -> Trials:
    """An even sample of the trials, if there are too many."""
    trials = np.vstack([np.zeros((0, 8)), *banks])
    trials = trials[
        (
            trials[:, PERIOD]
            >= _FEWEST_SAMPLES_PER_CHIP
            * _products(trials)
            * np.where(_is(trials, "T1", "T2", "T3", "T4"), 0.8, 1)
        )
    ]
    work = np.clip(1.4 * SAMPLES_PER_CHIP * len(x) / chip_lengths(trials), 160, len(x)).sum()
    if work <= _BANK_SAMPLES:
        return trials
    golden = np.arange(len(trials)) * (5**0.5 - 1) / 2 % 1
    return trials[golden < max(_BANK_SAMPLES / work, 64 / len(trials))]


def _excerpt(record: Record) -> Record:
    """The first few periods of a long repeating signal, which are enough to name it."""
    if not record.period:
        return record
    stop = record.on.start + max(round(2.2 * record.period), 1280)
    return record._replace(x=record.x[:stop], on=slice(record.on.start, min(stop, record.on.stop)))


def banks_for(record: Record, names: Sequence[str]) -> Iterator[tuple[Record, Trials]]:
    x, on = record.x, record.on
    rate = spectra.strongest_chirp(x)[0] or 1e-12
    banks = [_affordable(x, list(_sent_once(record, names, rate)))]
    if on.stop == len(x):
        banks.append(_affordable(x, list(_clipped(record, names, rate))))
    if record.width <= _SHORT_RECORD:
        banks += [_affordable(x, list(_running(record, [name]))) for name in names]
    yield record, np.vstack(banks)
    if once := record.first_period():
        own_rate = spectra.strongest_chirp(once.x[once.on])[0] or 1e-12
        yield once, _affordable(once.x, list(_sent_once(once, names, own_rate)))
    if period := record.period:
        part = _excerpt(record)
        rate, _ = spectra.strongest_chirp(x[on][: max(round(1.3 * period), 32)])
        codes = np.vstack(
            [_variants(names, abs(rate) * period**2, 1.03), _variants(names, 18, 2.4)]
        )
        periods = np.full(len(codes), period)
        banks = [_from_the_start(part, codes, periods)]
        banks += [_from_anywhere(part, codes, periods)] if on.start == 0 else []
        yield part, np.vstack([_affordable(part.x, [bank]) for bank in banks])
