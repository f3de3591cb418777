"""The codes that follow a formula: Frank, P1 to P4 and T1 to T4, mirrored or not, sent any times.

A bank of trials is matched at a low rate, each on its best carrier. The best are refined, and a
polyphase code is then sought again on its own chips, where its start and its carrier differ.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from lpi.detection.extent import Samples
from lpi.fitting import clocks, spectra
from lpi.fitting.banks import (
    FEWEST_CHIPS,
    FORMULA,
    MIRROR,
    ORDERS,
    ORIGIN,
    PERIOD,
    SAMPLES_PER_CHIP,
    SIZE,
    SQUARE,
    START,
    STOP,
    Trials,
    as_shapes,
    banks_for,
    chip_lengths,
    crossed,
)
from lpi.fitting.matching import match
from lpi.fitting.polish import explained, in_whole_periods, polish, retuned, sent_again, with_edges
from lpi.fitting.shapes import FORMULAS, Guess, Shape, padded_size, render
from lpi.fitting.spectra import Record
from lpi.simulation.waveforms import POLYPHASE

_CELLS = 3
"""Parts of a chip. They show the carrier, which whole chips cannot tell from a later start."""
_REFINED = 3
_COST = 14.0
_MIRROR_COST = 1.5
_CUT_COST = 6.0
_ODD_COST = 2.0
"""In nats: for any code; and more if mirrored, if begun in its middle, or of no square length."""
_TWINS = {"P3": "P4", "P4": "P3", "Frank": "P1", "P1": "Frank"}


def _scores(x: Samples, trials: Trials) -> Float[np.ndarray, " trials"]:
    """Trials with a like band share a view of the record, at the least rate that holds it."""
    needed = np.minimum(SAMPLES_PER_CHIP * len(x) / chip_lengths(trials), len(x))
    levels, scores = np.ceil(np.log2(np.maximum(needed / padded_size(1), 1))), np.zeros(len(trials))
    for level in np.unique(levels):
        own = levels == level
        centre = spectra.band_centre(x, 1 / np.median(chip_lengths(trials[own])))
        view, _ = spectra.narrowed(x, centre, padded_size(1) << int(level))
        scores[own] = match(view, as_shapes(trials[own]).stretched(len(view) / len(x)))
    return scores


def _nudged(best: np.ndarray, share: float) -> Trials:
    """The trial with each end moved, and with the sizes next to its own."""
    name, step = FORMULAS[int(best[FORMULA])], share * chip_lengths(best[None])[0]
    sizes = {"P3": 1.0, "P4": 1.0, "T3": share, "T4": share}.get(name, 0)
    moves = np.array(list(itertools.product((-1, 0, 1), (-1, 0, 1), (-1, 0, 1) if sizes else (0,))))
    trials, width = np.tile(best, (len(moves), 1)), best[STOP] - best[START]
    first, last = step * moves[:, 0], step * moves[:, 1]
    growth = (last - first) / width
    trials[:, ORIGIN] += first + growth * (best[ORIGIN] - best[START])
    trials[:, PERIOD] *= 1 + growth
    trials[:, START] += first
    trials[:, STOP] += last
    trials[:, SIZE] = np.maximum(
        trials[:, SIZE] + sizes * moves[:, 2], min(best[SIZE], FEWEST_CHIPS)
    )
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
    sizes, middle = (
        shape.size + np.arange(-2, 3) * 8 / shape.states,
        shape.origin + shape.period / 2,
    )
    halves = shape.period / 2 * np.sqrt(np.maximum(sizes, 1) / shape.size)
    tried = [
        shape._replace(
            start=middle - half,
            stop=middle + half,
            origin=middle - half,
            period=2 * half,
            size=size,
        )
        for size, half in zip(np.maximum(sizes, 1), halves, strict=True)
    ]
    # Of two that the record cannot tell apart, the shorter is likelier.
    return max(
        tried, key=lambda own: explained(x, render(own, len(x))) * (1 - 0.1 * own.width / len(x))
    )


def _extended(record: Record, shape: Shape) -> Shape:
    """At the record's own rate, and over all the periods that it holds."""
    x, chip = record.x, _chip_length(shape)
    shape = polish(x, retuned(x, shape), reach=max(chip / 8, 0.5))
    if record.width > 1.25 * shape.width or shape.width > 1.05 * shape.period:
        period = record.period or shape.period
        is_same = abs(period - shape.period) < chip / 2
        wide = sent_again(x, shape._replace(period=period if is_same else shape.period))
        return polish(x, in_whole_periods(wide, chip))
    return _to_its_end(x, shape) if FORMULAS[int(shape.formula)] in ("T3", "T4") else shape


def _chip_length(shape: Shape) -> float:
    return chip_lengths(np.array([[shape.formula, shape.size, 0, 0, 0, shape.period]]))[0]


def _named(shape: Shape, samples: int) -> Guess:
    label, into = FORMULAS[int(shape.formula)], (max(shape.start, 0) - shape.origin) / shape.period
    is_cut = abs(spectra.wrapped(into)) * shape.period > 0.6 * _chip_length(shape)
    is_odd = label in ("P3", "P4") and shape.size not in ORDERS**2
    cost = (
        _COST
        + np.log(samples)
        + _MIRROR_COST * (shape.mirror < 0)
        + _CUT_COST * is_cut
        + _ODD_COST * is_odd
    )
    return Guess(label, shape, cost, twin=_TWINS.get(label) if is_cut else None)


def _seats(codes: np.ndarray, firsts: np.ndarray, chips: int) -> Trials:
    """In cells: each code from each of those chips on, to its end or to that of all the chips."""
    trials = crossed(
        codes, _CELLS * np.column_stack([firsts, 0 * firsts, firsts, 0 * firsts + chips])
    )
    trials[:, PERIOD] = _CELLS * trials[:, SIZE]
    is_once = (trials[:, ORIGIN] + 1.3 * trials[:, PERIOD] > _CELLS * chips) & (
        trials[:, ORIGIN] >= 0
    )
    trials[is_once, STOP] = trials[is_once, ORIGIN] + trials[is_once, PERIOD]
    return trials


def _seated_anywhere(cells: Samples, codes: np.ndarray) -> Trials:
    """The best place to start in each code: first within a group of chips, then which group."""
    found, chips = [], len(cells) // _CELLS
    for code in codes:
        size = int(code[SIZE])
        group = round(size**0.5)
        firsts = -np.add.outer(
            np.arange(group), group * np.arange(0, group, -(-group // 3))
        ).ravel()
        for around in (group * np.arange(group), np.arange(-group // 2, group // 2 + 1), [0]):
            trials = _seats(code[None], firsts % size - size, chips)
            best = trials[match(cells, as_shapes(trials)).argmax()]
            firsts = best[ORIGIN] // _CELLS + np.array(around)
        found.append(best)
    return np.array(found)


def on_clock(record: Record, found: Shape) -> list[Guess]:
    """The polyphase codes on the chips of a shape that has the right clock, whatever its code."""
    x, chip = record.x, found.period / found.size
    count = round((min(found.stop, len(x)) - max(found.start, 0)) / chip)
    sizes = {round(found.size)} if found.repeats else {count, round((record.period or 0) / chip)}
    if not found.repeats and found.stop > len(x) - chip and (count < 200 or not record.period):
        sizes |= set(ORDERS[(0.6 * count < ORDERS**2) & (2.2 * count > ORDERS**2)] ** 2)
    sizes = {size for size in sizes if FEWEST_CHIPS <= size <= ORDERS[-1] ** 2}
    if not sizes:
        return []
    # Two spare chips on either side let the code start sooner or later than it seemed to.
    chips = min(count, max(2 * max(sizes), 100)) + 4
    first = found.origin + (round((max(found.start, 0) - found.origin) / chip) - 2) * chip
    until = clocks.running_sum(spectra.shifted(x, found.carrier))
    cells = np.diff(until(first + chip / _CELLS * np.arange(_CELLS * chips + 1)))
    codes = np.array(
        [
            (FORMULAS.index(name), size, 2, mirror)
            for name, size, mirror in itertools.product(POLYPHASE, sorted(sizes), (1, -1))
            if name not in SQUARE or size in ORDERS**2
        ],
        float,
    )
    trials = _seats(codes, np.arange(5), chips)
    scores = match(cells, as_shapes(trials))
    in_chips = spectra.energy(cells.reshape(-1, _CELLS).sum(axis=1)) / _CELLS
    noise = (spectra.energy(cells) - in_chips) / (_CELLS - 1)
    if record.on.start == 0 and scores.max() < 0.95 * (in_chips - noise) + 2 * noise / chips**0.5:
        trials = np.vstack([trials, _seated_anywhere(cells, codes)])
        scores = match(cells, as_shapes(trials))
    shapes = [
        as_shapes(trials[k]).stretched(chip / _CELLS, first)
        for k in _leaders(trials, scores, 0.9)[:_REFINED]
    ]
    return [_named(_extended(record, shape), len(x)) for shape in shapes]


def _leaders(trials: Trials, scores: np.ndarray, share: float) -> list[int]:
    """The best trial of each code and way up, from the best down to that share of its score."""
    kinds = 2 * trials[:, FORMULA] + (trials[:, MIRROR] < 0)
    best = [int(np.where(kinds == kind, scores, -1).argmax()) for kind in np.unique(kinds)]
    return sorted((k for k in best if scores[k] >= share * scores.max()), key=lambda k: -scores[k])


def coded(record: Record, names: Sequence[str]) -> list[Guess]:
    """The best fits of the codes with those names."""
    leaders = []
    for part, trials in banks_for(record, names):
        if not len(trials):
            continue
        scores = _scores(part.x, trials)
        leaders += [
            (scores[k] * record.width / part.width, part, trials[k])
            for k in _leaders(trials, scores, 0.6)
        ]
    leaders.sort(key=lambda leader: -leader[0])
    close = [leader for leader in leaders[: _REFINED + 1] if leader[0] > 0.6 * leaders[0][0]]
    climbed = []
    for _, part, trial in close:
        held, best = _climbed(part.x, trial)
        climbed.append((held * record.width / part.width, best))
    climbed.sort(key=lambda pair: -pair[0])
    shapes = [
        _extended(record, as_shapes(best))
        for held, best in climbed[:_REFINED]
        if held > 0.8 * climbed[0][0]
    ]
    found = [_named(shape, len(record.x)) for shape in shapes]
    return found + on_clock(record, shapes[0]) if found and found[0].label in POLYPHASE else found
