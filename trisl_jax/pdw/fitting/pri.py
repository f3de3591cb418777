"""Every kind, held against the arrival times."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from trisl_jax.pdw.fitting import spans
from trisl_jax.pdw.fitting.clocks import Deterministic, Frame, Held, Swept, follow_cycle
from trisl_jax.pdw.fitting.cycles import (
    MAX_CYCLE,
    SHORTEST_SLIDE,
    name_cycle,
    proposed_cycles,
    shorter,
)
from trisl_jax.pdw.fitting.dwells import Scores, describe_dwells, follow_dwells, held_values
from trisl_jax.pdw.fitting.levels import Levels
from trisl_jax.pdw.fitting.links import Clock, Links, Loss, log_background
from trisl_jax.pdw.fitting.noise import NUMBER_COST, Noise, Values, median
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.renewal import fit_hopping, fit_jitter
from trisl_jax.pdw.fitting.series import STRUCTURE, Fit, Series, correlation, nearest, numbered
from trisl_jax.pdw.fitting.values import (
    DEPENDENT,
    is_exact_pattern,
    order_of_levels,
    scatter_numbers,
)
from trisl_jax.pdw.fitting.waves import DEEPEST, RISING, describe_wave, find_waves

_FEWEST = 12
"""Intervals that a guess needs."""
_TIGHT = 0.025
"""A clock with smaller relative errors than this, and few misfits, needs no rival."""
_RHYTHM = 14.0
"""How far a line in the spectrum of loss stands above the rest, once in a thousand by chance."""
_SHARP = 0.06
_SHORTEST_LEVEL = 0.12
"""Of the mean. A cycle with a shorter PRI is that of several emitters together."""


class Timing(NamedTuple):
    """A clock, and how it fits the intervals between the emitter's pulses."""

    fit: Fit
    clock: Clock
    links: Links

    @property
    def is_sharp(self) -> bool:
        """Whether it foretells each arrival so closely that a stray seldom passes for one."""
        return isinstance(self.clock, Deterministic) and self.fit.deviation < _SHARP

    def over(self, times: Values) -> "Timing":
        """The same clock, with the mean and the misfits that these pulses give it."""
        links = self.clock.links(times[:-1], times[1:])
        pattern, mean, misfit = getattr(self.clock, "pattern", None), links.mean_pri, links.misfit
        if isinstance(pattern, Frame) and self.fit.kind != "dwell_switch":
            mean = pattern.lattice.pris.mean()
        elif isinstance(pattern, Held) and len(pattern.pris) == 1:
            mean = links.interval[links.near].sum() / links.span[links.near].sum()
        elif isinstance(pattern, Swept):  # A wave places its resets only roughly.
            misfit = misfit & ~pattern.wave.is_near_reset(
                (times[1:] + times[:-1]) / 2 / pattern.unit
            )
        fit = self.fit._replace(numbers={**self.fit.numbers, "mean": mean}, misfit=misfit)
        return Timing(fit, self.clock, links)


def _timing(
    clock: Clock, times: Values, kind: str, numbers: dict[str, Any], cost: float, **more: Any
) -> Timing | None:
    links = clock.links(times[:-1], times[1:])
    if links.near.sum() < _FEWEST:
        return None
    if isinstance(clock, Deterministic):
        more["deviation"] = clock.noise.deviation(links.mean_pri**2)
    fit = Fit(kind, links.log_likelihood.sum() - cost, numbers, misfit=links.misfit, **more)
    return Timing(fit, clock, links).over(times)


def _as_scatter(timing: Timing | None, receiver: Receiver) -> Timing | None:
    """Names independent PRIs `constant` or `jitter`, by how widely they scatter."""
    if not timing or len(singles := timing.links.pri_series(1).x) < _FEWEST / 2:
        return None
    fit = timing.fit
    kind, numbers = scatter_numbers(singles, min(singles.std(), 1.2 * fit.deviation), receiver)
    is_dependent = correlation(timing.links.pri_series(2).x) > DEPENDENT
    objection = STRUCTURE if kind == "jitter" and is_dependent else ""
    return timing._replace(
        fit=fit._replace(kind=kind, numbers={**numbers, **fit.numbers}, objection=objection)
    )


def _steady(times: Values, pri: float, receiver: Receiver) -> Timing | None:
    for _ in range(3):
        steady = Held(times[:1], np.array([pri]))
        clock = Deterministic.fit(steady, times, receiver.floor)
        if not (timing := _timing(clock, times, "constant", {}, NUMBER_COST)):
            return None
        if abs(pri - (pri := timing.fit.numbers["mean"])) < 0.05 * timing.fit.deviation + 1e-9:
            break
    return _as_scatter(timing, receiver)


def _cycle(times: Values, pris: Values, receiver: Receiver) -> Timing | None:
    if not (followed := follow_cycle(times, pris, receiver.floor)):
        return None
    clock, cycle, cost = followed
    if (folded := shorter(cycle.values, cycle.noise)) is not None:
        return _cycle(times, folded, receiver)
    multiples = cycle.values / cycle.values.min()
    is_blanked = np.mean(multiples < 1.02) > 0.7 and np.ptp(multiples - np.round(multiples)) < 0.03
    is_blanked &= multiples.max() > 1.5  # A steady clock, whose pulses are lost in a rhythm.
    if is_blanked or cycle.values.min() < _SHORTEST_LEVEL * cycle.values.mean():
        return None
    if cycle.counts.min() < 1 or not (named := name_cycle(cycle, receiver)):
        return None
    kind, numbers, fitted = named
    return _timing(clock, times, kind, numbers, cost + NUMBER_COST * fitted)


def _cycles(
    times: Values, singles: Series, levels: Levels | None, receiver: Receiver
) -> Iterator[Timing | None]:
    return (_cycle(times, pris, receiver) for pris in proposed_cycles(singles, levels, receiver))


def _dwells(
    times: Values, guess: Links, held: tuple[Values, Noise] | None, receiver: Receiver
) -> Timing | None:
    if not held:
        return None
    interval, loss = guess.interval[:, None], Loss.of_spans(guess.span)
    loss = loss._replace(share=max(loss.share, 0.02))

    def explain(levels: Values, noise: Noise) -> tuple[Scores, Scores, np.ndarray]:
        span = np.maximum(np.round(interval / levels), 1)
        density = noise.log_density(interval - span * levels, span * levels**2)
        return density + loss.log_chance(span), interval / span, log_background(interval)

    # A level of twice another was taken for that one, with every other pulse lost.
    levels, noise = held
    doubles = 2 * levels[levels < 0.8 * levels.max()]
    doubles = doubles[np.abs(doubles / levels[nearest(levels, doubles)] - 1) > 0.02]
    if not (dwells := follow_dwells(explain, np.sort(np.append(levels, doubles)), noise, receiver)):
        return None
    # An interval that holds a switch fits neither level. Its first PRI is of the level before.
    fitting = np.flatnonzero(dwells.near)
    level = dwells.level[fitting[np.maximum(np.cumsum(dwells.near) - 1, 0)]]
    level = np.where(np.append(False, guess.is_gap[:-1]), dwells.level, level)
    clock = Deterministic.fit(Held(times[:-1], dwells.levels[level]), times, receiver.floor)
    series = clock.links(times[:-1], times[1:]).series(times).where(slice(-1))
    if not (found := describe_dwells(dwells._replace(level=level), series)):
        return None
    numbers, objection, is_regular = found
    return _timing(
        clock,
        times,
        "dwell_switch",
        numbers,
        dwells.cost,
        objection=objection,
        is_regular=is_regular,
    )


def _over_time(times: Values, links: Links, mean: float) -> Series:
    """The PRIs that short intervals show, placed by their times in units of the mean PRI."""
    rows = np.flatnonzero(links.near & (links.span < 2.5))
    if 3 * np.sum(links.span[rows] < 1.5) > len(links.span):
        rows = rows[links.span[rows] < 1.5]
    place = (times[rows] + links.interval[rows] / 2) / mean
    burst = numbered(links.is_gap)[rows]
    doubt = 1e-4 * place + 4e-4 * np.cumsum(np.append(0, np.diff(place) * np.diff(burst)) ** 2)
    return Series(links.interval[rows] / links.span[rows], place, doubt, burst)


def _swept(times: Values, guess: Links, receiver: Receiver) -> Iterator[tuple[Timing, Swept]]:
    mean = guess.mean_pri
    if len((series := _over_time(times, guess, mean)).x) < _FEWEST:
        return
    for wave, cost in find_waves(series, receiver, in_time=True):
        if wave.amplitude > DEEPEST * wave.centre:
            continue
        swept = Swept(wave, mean).refined(times, receiver.floor)
        clock = Deterministic.fit(swept, times, receiver.floor)
        own = _over_time(times, clock.links(times[:-1], times[1:]), mean)
        if len(own.x) >= _FEWEST and (named := describe_wave(wave, own, receiver, swept.pulses)):
            kind, numbers, objection = named
            if timing := _timing(clock, times, kind, numbers, cost, objection=objection):
                yield timing, swept


def _waves(times: Values, guess: Links, receiver: Receiver) -> Iterator[Timing | None]:
    for _ in range(2):  # A wave counts the PRIs better than the guess that it came from.
        if not (found := list(_swept(times, guess, receiver))):
            return
        yield from (timing for timing, _ in found)
        best, swept = max(found, key=lambda pair: pair[0].fit.evidence)
        moved, guess = (best.links.span != guess.span) & ~best.links.is_gap, best.links
        if moved.mean() < 0.01:
            break
    if best.fit.kind == "sliding" and SHORTEST_SLIDE <= round(swept.pulses) <= 2 * MAX_CYCLE:
        yield from _as_cycle(times, best, swept, receiver)


def _as_cycle(
    times: Values, slide: Timing, swept: Swept, receiver: Receiver
) -> Iterator[Timing | None]:
    """A short slide as a cycle, which places its resets exactly and shows unequal steps."""
    wave, steps = swept.wave, round(swept.pulses)
    step = 2 * wave.amplitude / swept.pulses * (1 if wave.shape == RISING else -1)
    for count in (steps, steps - 1, steps + 1):
        pris = wave.period * swept.unit / count + step * (np.arange(count) - (count - 1) / 2)
        timing = _cycle(times, pris, receiver) if pris.min() > 0 else None
        yield timing
        if timing and timing.fit.kind == "sliding" and timing.fit.evidence > slide.fit.evidence:
            return


def _from_guess(times: Values, guess: Links, receiver: Receiver) -> Iterator[Timing | None]:
    singles = guess.pri_series(1)
    if len(singles.x) >= _FEWEST:
        yield from _cycles(times, singles, None, receiver)
        yield _dwells(times, guess, held_values(guess.pri_series(3).x, receiver), receiver)
        yield from _waves(times, guess, receiver)


def _hopping(times: Values, receiver: Receiver) -> Iterator[Timing | None]:
    if not (found := fit_hopping(np.diff(times), receiver)):
        return
    clock, levels = found
    links = clock.links(times[:-1], times[1:])
    singles = links.pri_series(1)
    if len(singles.x) < _FEWEST:
        return
    is_sharp = (
        levels.noise.variance(clock.mean**2)
        < (1.5 * receiver.steady * max(clock.mean, 1)) ** 2 + levels.noise.floor
    )
    if not (is_sharp and levels.are_resolved()):
        return
    kind, objection = order_of_levels(singles, levels)
    numbers: dict[str, Any] = {"levels": levels.values} | (
        {"period": None} if kind == "stagger" else {}
    )
    deviation = levels.noise.deviation(clock.mean**2)
    cost = NUMBER_COST * len(levels.values)
    yield _timing(clock, times, kind, numbers, cost, deviation=deviation, objection=objection)
    yield from _cycles(times, singles, levels, receiver)
    if np.mean(np.diff(nearest(levels.values, singles.x)) == 0) > 0.2 + 0.8 / len(levels.values):
        yield _dwells(times, links, (levels.values, levels.noise), receiver)


def _jitters(times: Values, receiver: Receiver) -> Iterator[Timing | None]:
    for law in ("uniform", "gaussian"):
        clock, deviation = fit_jitter(np.diff(times), law, receiver.floor)
        yield _as_scatter(_timing(clock, times, "", {}, NUMBER_COST, deviation=deviation), receiver)


def likeliest(timings: list[Timing]) -> Timing:
    return max(timings, key=lambda timing: timing.fit.evidence)


def _is_tight(timing: Timing, receiver: Receiver) -> bool:
    fit = timing.fit
    is_close = fit.deviation < max(_TIGHT * fit.numbers["mean"], 1.5 * receiver.floor)
    # Loss that keeps time is a pattern that the clock has missed.
    is_lost = 1.0 * (timing.links.span[~timing.links.is_gap][:2048] > 1.5)
    power = np.abs(np.fft.rfft(is_lost - is_lost.mean())) ** 2
    is_random = power.max() <= _RHYTHM * power.mean()
    return is_close and is_random and fit.misfit.mean() < 0.1 and not fit.objection


def _every_kind(times: Values, receiver: Receiver, proposed: str) -> list[Timing]:
    """Searches ever further, until a clock fits tightly and is of the kind that was proposed."""
    interval = np.diff(times)
    smooth, timings = spans.by_continuity(interval, receiver.floor), list[Timing]()

    def searches() -> Iterator[Iterator[Timing | None] | list[Timing | None]]:
        steady = _steady(times, median((interval / smooth.span)[~smooth.is_gap]), receiver)
        yield [steady, *_from_guess(times, smooth, receiver)]
        if (pris := spans.by_frame(times, receiver.floor)) is not None:
            yield [_cycle(times, pris, receiver)]
        if np.mean(smooth.span > 1) > 0.02:
            received = spans.as_received(interval)
            if correlation(np.log(received.pri_series(1).x)) > 0.3:
                yield _from_guess(times, received, receiver)
        yield _hopping(times, receiver)
        yield _jitters(times, receiver)
        if timings and proposed in ("periodic", "sliding"):  # Any clock may count PRIs better.
            yield list(_waves(times, likeliest(timings).links, receiver))

    for search in searches():
        timings += filter(None, search)
        if (
            timings
            and _is_tight(best := likeliest(timings), receiver)
            and best.fit.kind == proposed
        ):
            break
    return timings


def fit_clocks(times: Values, receiver: Receiver, proposed: str) -> list[Timing]:
    """The clocks that can be fitted to an emitter's arrival times, given the kind proposed."""
    timings = _every_kind(times, receiver, proposed)
    if timings and not receiver.is_step_usual:
        exact = _every_kind(times, receiver._replace(step=0.0), "")
        best = likeliest(exact or timings)
        singles = best.links.pri_series(1).x
        if exact and is_exact_pattern(
            best.fit, likeliest(timings).fit, receiver, singles, proposed
        ):
            return exact
    return timings
