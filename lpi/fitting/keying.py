"""Phase codes that are read from the samples, chip by chip: BPSK, QPSK, MPSK and BPSK/LFM."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float, Int

from lpi.detection.extent import Samples, moment_power
from lpi.fitting import clocks, spectra
from lpi.fitting.clocks import Clock
from lpi.fitting.polish import explained, in_whole_periods, polish, sent_again
from lpi.fitting.shapes import Guess, Shape, phasor, render
from lpi.fitting.spectra import Record
from lpi.simulation.codes import BARKER

ANY_PHASE = 64
"""So many states stand for phases of any value."""

_LABELS = {2: "BPSK", 4: "QPSK"}
_ALPHABETS = (2, 4, 3, 6, 8, 16, ANY_PHASE)
_LEAST_CONTRAST = 0.08
"""The share of its energy that a code loses if read half a chip late. Smooth FM loses none."""
_CLOCK_COST = 6.0
_FREE_CLOCK = 2.0
"""In nats, about the most that a free clock gains by chance."""
_REPEAT_COST = 3.0
_LOST_CODE = 0.05
_WHOLE_CODE = 0.95
"""Chips on the right clock hold at least this share of the signal's energy."""
_LONG_BARKER = (7, 11, 13)
_FILTERED_CHIP = 4
"""In samples, the shortest that a filter can blur."""
_BARKER_CODES = {bits[::step] for bits in BARKER.values() for step in (1, -1)}


class Chips(NamedTuple):
    """The sums of a record's samples between the ticks of a clock."""

    carrier: float
    ticks: Float[np.ndarray, " ticks"]
    sums: Complex[np.ndarray, " chips"]
    lengths: Float[np.ndarray, " chips"]
    """Of each chip's part inside the record."""

    @property
    def step(self) -> float:
        return self.ticks[1] - self.ticks[0]

    @property
    def energy(self) -> float:
        return float(np.sum(spectra.power(self.sums) / self.lengths))


def shortest_period(symbols: Sequence[int] | np.ndarray) -> int:
    """After how many symbols a sequence that is sent at least twice comes again."""
    values = np.asarray(symbols)
    periods = range(2, len(values) // 2 + 1)
    return next((p for p in periods if np.array_equal(values[p:], values[:-p])), len(values))


def common_run(symbols: np.ndarray) -> int:
    """The greatest number of which every run of equal symbols is a multiple."""
    return int(np.gcd.reduce([len(symbols), *np.flatnonzero(np.diff(symbols)) + 1]))


def _lengths(ticks: np.ndarray, samples: int) -> np.ndarray:
    return np.maximum(np.diff(np.clip(ticks, 0, samples)), 0.5)


def _chips(x: Samples, carrier: float, clock: Clock) -> Chips:
    ticks = clock.ticks(len(x))
    sums = np.diff(clocks.running_sum(spectra.shifted(x, carrier))(ticks))
    return Chips(carrier, ticks, sums, _lengths(ticks, len(x)))


def _contrasts(x: Samples, tried: Sequence[Clock]) -> Float[np.ndarray, " clocks"]:
    """How much more the chips hold than they would half a chip later, beyond what noise gives.

    Unlike the energy itself, this does not grow on a finer clock, whatever the noise's colour.
    """
    ticks = [clock.ticks(len(x)) for clock in tried]
    counts = np.array([len(own) for own in ticks])
    steps = np.repeat([clock.step for clock in tried], counts)
    times, until = np.concatenate(ticks), clocks.running_sum(x)
    is_chip = np.diff(times) > 0
    held = [spectra.power(np.diff(until(times + late * steps))) * is_chip for late in (0, 0.5)]
    gains = np.add.reduceat(
        np.append((held[0] - held[1]) / steps[:-1], 0), np.cumsum(counts) - counts
    )
    level = spectra.energy(x) / len(x)
    return gains - 1.5 * np.sqrt(counts) * max(level - moment_power(x), 0.1 * level)


def _aligned(x: Samples, carrier: float, clock: Clock) -> Chips:
    """The carrier on which each chip is steady, and the clock on which the chips hold most."""
    offsets = np.arange(-2, 3)
    for reach in (0.12, 0.04):
        ticks, until = clock.ticks(len(x)), clocks.running_sum(spectra.shifted(x, carrier))
        first, last = (a.reshape(-1, 1) * reach * clock.step for a in np.meshgrid(offsets, offsets))
        tried = ticks + first + (last - first) * np.linspace(0, 1, len(ticks))
        held = spectra.power(np.diff(until(tried))) / _lengths(tried, len(x))
        ticks = tried[np.argmax(held.sum(axis=1))]
        clock = Clock(ticks[0], ticks[1] - ticks[0])
        starts, middles, stops = (until(ticks[:-1] + k * clock.step / 2) for k in range(3))
        carrier += spectra.turn(np.vdot(middles - starts, stops - middles)) * 2 / clock.step
    return _chips(x, carrier, clock)


def _carriers(record: Record, x: Samples) -> list[float]:
    """The middle of the strongest band, and the lines that two and four phases leave."""
    part = x[record.on]
    centre = spectra.band_centre(part, 10 / len(part))
    levels = spectra.power(spectra.spectrum(spectra.in_band(part)))
    mean = spectra.turn(np.sum(levels * phasor(np.arange(len(levels)) / len(levels))))
    narrow, zero = spectra.narrowed(part, centre, 48)
    found = [
        zero + spectra.strongest_line(narrow**2)[0] / 2 * len(narrow) / len(part),
        centre,
        mean,
    ]
    return [f for k, f in enumerate(found) if all(abs(f - g) * len(part) > 0.7 for g in found[:k])]


def _best_chips(record: Record, x: Samples, carriers: Sequence[float]) -> list[Chips]:
    """On the three clocks that stand out most; and if those lose much, on Barker's."""
    tried: list[tuple[float, float, Clock]] = []
    for carrier in carriers:
        steady = spectra.shifted(x, carrier)
        own = clocks.candidates(record, steady, hopping=False)
        tried += zip(_contrasts(steady, own), [carrier] * len(own), own, strict=True)
    chosen: list[tuple[float, Clock]] = []
    for _, carrier, clock in sorted(tried, reverse=True):
        if all(abs(clock.step / other.step - 1) > 0.08 for _, other in chosen) and len(chosen) < 3:
            chosen.append((carrier, clock))
    found = [_aligned(x, *pair) for pair in chosen]
    signal = moment_power(x[record.on]) * record.width
    if found and max(chips.energy for chips in found) < _WHOLE_CODE * signal:
        # A narrow filter takes the contrast out of short chips.
        counts = [count for count in _LONG_BARKER if record.width > _FILTERED_CHIP * count]
        found += [
            _aligned(x, chosen[0][0], Clock(record.on.start, record.width / n)) for n in counts
        ]
    return found


class _Reading(NamedTuple):
    evidence: float
    guess: Guess


def _code_cost(symbols: Int[np.ndarray, " chips"], states: int) -> float:
    """A code that repeats is stated once, and a Barker code by its length."""
    once = symbols[: shortest_period(symbols)]
    is_barker = states == 2 and "".join(str(1 - (s ^ once[0])) for s in once) in _BARKER_CODES
    return 3.0 if is_barker else (len(once) - 1) * np.log(states) + 1


def _read(chips: Chips, states: int, noise: float) -> _Reading:
    """The likeliest symbols of an alphabet, over the chips that are on."""
    z, lengths, step = chips.sums, chips.lengths, chips.step
    middles, offset, phase = chips.ticks[:-1] + step / 2, 0.0, 0.0
    if states < ANY_PHASE:
        raised = np.abs(z) ** (2 if states == 2 else 1) * phasor(states * spectra.turn(z))
        offset = spectra.strongest_line(np.pad(raised, (0, 8)))[0] / (states * step)
        phase = spectra.turn(np.sum(raised * phasor(-states * offset * middles))) / states
    z = z * phasor(-offset * middles - phase) * np.sinc(offset * step)
    symbols = np.rint(spectra.turn(z) * states).astype(int) % states
    matches = (z[:, None] * phasor(-np.arange(states) / states)).real
    best = matches.max(axis=1)
    amplitude = np.sum(best**2 / lengths) / (np.sum(np.abs(best)) + 1e-30)

    def rivals(amplitude: float) -> Float[np.ndarray, " chips"]:
        """In nats, how much likelier any symbol is than the best one alone."""
        return np.log(np.exp(2 * amplitude / noise * (matches - best[:, None])).sum(axis=1))

    for _ in range(2):
        # A chip counts as on from about a third of the usual amplitude, as it may have faded.
        faint = 0.7 * amplitude
        odds = 2 * faint * best / noise + rivals(faint) - np.log(states)
        on = spectra.best_run(odds - faint**2 * lengths / noise)
        on = on if on.stop > on.start else slice(0, len(z))
        amplitude = best[on].sum() / lengths[on].sum()
    symbols, count = symbols[on], on.stop - on.start
    # The doubt that is left about a symbol need not be paid for.
    doubt = rivals(amplitude)[on].sum()
    cost = min(_code_cost(symbols, states), (count - 1) * np.log(states) + 1 - doubt)
    cost += _CLOCK_COST + np.log(lengths.sum()) + 5 + 1.5 * (states not in _LABELS)
    start, stop = chips.ticks[on.start], chips.ticks[on.stop]
    shape = Shape(start, stop, start, stop - start, chips.carrier + offset, size=float(count))
    shape = shape._replace(code=(symbols - symbols[0]) % states / states)
    guess = Guess(_LABELS.get(states, "MPSK"), shape, cost, states, bool(doubt < _LOST_CODE))
    return _Reading(amplitude**2 * lengths[on].sum() / noise - cost, guess)


def _readings(x: Samples, found: Sequence[Chips], alphabets: Sequence[int]) -> list[_Reading]:
    """From the best down."""
    total, finest = spectra.energy(x), max(found, key=lambda chips: chips.energy)
    rest = (total - finest.energy) / max(len(x) - len(finest.sums), 1)
    noise = max(rest, finest.energy / (1000 + 20 * len(finest.sums)), 1e-30)
    readings = [_read(chips, states, noise) for chips in found for states in alphabets]
    return sorted(readings, key=lambda reading: -reading.evidence)


def _has_clock(x: Samples, shape: Shape) -> bool:
    clock = Clock(shape.origin, shape.period / shape.size)
    own, late = (
        _chips(x, shape.carrier, c).energy
        for c in (clock, clock._replace(first=clock.first + clock.step / 2))
    )
    noise = (spectra.energy(x) - own) / len(x) * len(x) / clock.step
    return own - late > _LEAST_CONTRAST * (own - noise)


def _filling(x: Samples, shape: Shape) -> Shape:
    """Few chips leave their clock loose. If the record may have been cut to the pulse, it was."""
    if (shape.start, shape.stop) == (0, len(x)):
        return shape
    chip, tried = shape.period / shape.size, []
    if max(abs(shape.start), abs(shape.stop - len(x))) <= chip / 3:
        tried.append(shape.code)
    # One turn of phase shows no clock at all: two chips that overhang the record may be more.
    is_one_turn = shape.size == 2 and max(shape.start, len(x) - shape.stop) <= chip / 3
    if is_one_turn:
        tried += [np.repeat(shape.code, runs) for runs in ([2, 1], [1, 2], [3, 1], [1, 3])]
    whole = shape._replace(start=0.0, stop=float(len(x)), origin=0.0, period=float(len(x)))
    own = explained(x, render(shape, len(x))) if tried else 0
    allowed = (_FREE_CLOCK + 2 * is_one_turn) * (spectra.energy(x) - own) / len(x)
    for filling in (whole._replace(size=float(len(code)), code=code) for code in tried):
        if own - explained(x, render(filling, len(x))) < allowed:
            return filling
    return shape


def _keyed(
    record: Record, x: Samples, carriers: Sequence[float], alphabets: Sequence[int]
) -> list[Guess]:
    """The best reading for each class, all on the clock of the best of them."""
    if not (found := _best_chips(record, x, carriers)):
        return []
    shape = _readings(x, found, alphabets)[0].guess.shape
    run = common_run(shape.code)
    shape = shape._replace(size=shape.size / run, code=shape.code[::run])
    shape = polish(x, shape, reach=max(shape.period / shape.size / 10, 0.5))
    shape = _filling(x, shape)
    if shape.size < 2 or not _has_clock(x, shape):
        return []
    chips = _chips(x, shape.carrier, Clock(shape.origin, shape.period / shape.size))
    guesses = {r.guess.label: r.guess for r in _readings(x, [chips], alphabets)[::-1]}
    # The best reading may have had another alphabet, on whose carrier no code filled the record.
    return [g._replace(shape=_filling(x, g.shape)) for g in guesses.values() if g.shape.code.any()]


def keyed(record: Record) -> list[Guess]:
    """BPSK, QPSK and MPSK."""
    found = _keyed(record, record.x, _carriers(record, record.x), _ALPHABETS)
    once = record.first_period()
    if once is None or any(_repeats_as(record, guess, found) for guess in found):
        return found
    for guess in _keyed(once, once.x, _carriers(once, once.x), (2, 4)):
        chip = guess.shape.period / guess.shape.size
        if abs(guess.shape.period - once.width) < chip / 2:
            shape = sent_again(record.x, guess.shape._replace(period=record.period))
            shape = polish(record.x, in_whole_periods(shape, chip))
            found.append(guess._replace(shape=shape, cost=guess.cost + _REPEAT_COST))
    return found


def _repeats_as(record: Record, guess: Guess, found: Sequence[Guess]) -> bool:
    """Whether a reading is as good as any, and its code repeats as often as the samples do."""
    chip = guess.shape.period / guess.shape.size
    if abs(shortest_period(guess.shape.code) * chip - record.periods[0]) > chip / 2:
        return False
    held = [explained(record.x, render(own.shape, len(record.x))) for own in (guess, *found)]
    return held[0] > 0.97 * max(held)


def keyed_chirp(record: Record) -> list[Guess]:
    """BPSK on a linear sweep."""
    x = record.x
    rate, carrier = spectra.strongest_chirp(x, coded=True)
    found = []
    for guess in _keyed(record, spectra.dechirped(x, rate * len(x) ** 2), [carrier], (2,)):
        shape = guess.shape
        middle = shape.carrier + rate * (shape.start + shape.stop - len(x)) / 2
        shape = polish(x, shape._replace(carrier=middle, rate=rate or 1e-12))
        if abs(shape.rate) * shape.period**2 > 4:
            found.append(guess._replace(label="BPSK/LFM", shape=shape, cost=guess.cost + 6))
    return found
