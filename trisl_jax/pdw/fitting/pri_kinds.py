"""From a guess to a fitted clock, for each kind of PRI but the waves."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trisl_jax.pdw.fitting.clocks import Deterministic, Held, follow_cycle
from trisl_jax.pdw.fitting.cycles import (
    left_over,
    name_cycle,
    order_of,
    proposed_cycles,
    shorter,
)
from trisl_jax.pdw.fitting.dwells import Dwells, Scores, describe_dwells, follow_dwells
from trisl_jax.pdw.fitting.levels import Levels
from trisl_jax.pdw.fitting.links import GAP, Links, Loss, log_background
from trisl_jax.pdw.fitting.noise import INLIER, NUMBER_COST, Noise, Values, median
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.renewal import Renewal, fit_hopping, fit_jitter, may_lack_levels
from trisl_jax.pdw.fitting.series import (
    AT_ONCE,
    DEPENDENT,
    STRUCTURE,
    Flags,
    Series,
    correlation,
    nearest,
)
from trisl_jax.pdw.fitting.timings import FEWEST, Timing, timing_of
from trisl_jax.pdw.fitting.values import (
    order_of_levels,
    scatter_numbers,
)

_SHORTEST_LEVEL = 0.12
"""Of the mean. A long cycle with a shorter PRI is that of several emitters together."""
_LONGEST_GROUP = 8
"""A cycle of up to so many PRIs may be one emitter's pairs or groups of pulses."""
_OVERLAPPING = 0.1
"""From this relative deviation, a long PRI passes for two short ones, so singles miss the tail."""
_SAME_LEVEL = 0.02
_SELDOM = 0.15
_HEAVY_LOSS = 0.2
_WIDTHS = {"uniform": 12**0.5, "gaussian": 4.75}
"""In deviations, what `scatter_numbers` measures as the width of each law."""


def _as_scatter(timing: Timing | None, receiver: Receiver) -> Timing | None:
    """Names independent PRIs `constant` or `jitter`, by how widely they scatter."""
    if not timing or len(singles := timing.links.pri_series(1).x) < FEWEST / 2:
        return None
    fit = timing.fit
    kind, numbers = scatter_numbers(singles, min(singles.std(), 1.2 * fit.deviation), receiver)
    is_dependent = correlation(timing.links.pri_series(2).x) > DEPENDENT
    objection = STRUCTURE if kind == "jitter" and is_dependent else fit.objection
    return timing._replace(
        fit=fit._replace(kind=kind, numbers={**numbers, **fit.numbers}, objection=objection)
    )


def steady_clock(times: Values, pri: float, receiver: Receiver) -> Timing | None:
    """One PRI, from a guess at it."""
    for _ in range(3):
        steady = Held(times[:1], np.array([pri]))
        clock = Deterministic.fit(steady, times, receiver.floor)
        if not (timing := timing_of(clock, times, "constant", {}, NUMBER_COST)):
            return None
        if abs(pri - (pri := timing.fit.numbers["mean"])) < 0.05 * timing.fit.deviation + 1e-9:
            break
    return _as_scatter(timing, receiver)


def cycle_clock(times: Values, pris: Values, receiver: Receiver) -> Timing | None:
    """A cycle of PRIs, from a guess at them in the order sent."""
    if not (followed := follow_cycle(times, pris, receiver.floor)):
        return None
    clock, cycle, cost = followed
    if (folded := shorter(cycle.values, cycle.noise)) is not None:
        return cycle_clock(times, folded, receiver)
    multiples = cycle.values / cycle.values.min()
    is_blanked = np.mean(multiples < 1.02) > 0.7 and np.ptp(multiples - np.round(multiples)) < 0.03
    is_blanked &= multiples.max() > 1.5  # A steady clock, whose pulses are lost in a rhythm.
    has_close_pair = cycle.values.min() < _SHORTEST_LEVEL * cycle.values.mean()
    has_gap = cycle.values.max() > GAP * median(cycle.values)  # As between an antenna's scans.
    if is_blanked or ((has_close_pair or has_gap) and len(cycle.values) > _LONGEST_GROUP):
        return None
    if cycle.counts.min() < 1 or not (named := name_cycle(cycle, receiver)):
        return None
    kind, numbers, fitted = named
    match = clock.pattern.match(times[:AT_ONCE][:-1], times[1:AT_ONCE])
    is_inlier = match.residual**2 <= INLIER**2 * clock.noise.variance(match.growth)
    objection = left_over(match.residual[is_inlier & (match.span == 1)], receiver)
    more = {"objection": objection, "order": order_of(cycle.values, kind, numbers)}
    return timing_of(clock, times, kind, numbers, cost + NUMBER_COST * fitted, **more)


def cycle_clocks(
    times: Values, singles: Series, levels: Levels | None, receiver: Receiver
) -> Iterator[Timing | None]:
    """The cycles that show in the intervals which span one PRI."""
    return (
        cycle_clock(times, pris, receiver) for pris in proposed_cycles(singles, levels, receiver)
    )


def _made_by_loss(dwells: Dwells) -> Flags:
    """Levels at twice another that come seldom, as when every other pulse chances to be lost."""
    levels, counts = dwells.levels, np.bincount(dwells.level, minlength=len(dwells.levels))
    half = nearest(levels, levels / 2)
    return (np.abs(levels / levels[half] / 2 - 1) < _SAME_LEVEL) & (counts < _SELDOM * counts[half])


def dwell_clock(
    times: Values, guess: Links, held: tuple[Values, Noise] | None, receiver: Receiver
) -> Timing | None:
    """Held PRIs, from a guess at their levels and errors."""
    if not held:
        return None
    interval, loss = guess.interval, Loss.of_spans(guess.span)
    loss = loss._replace(share=max(loss.share, 0.02))

    def explain(levels: np.ndarray, noise: Noise) -> tuple[Scores, Scores, np.ndarray]:
        span = np.maximum(np.round(interval / levels), 1)
        density = noise.log_density(interval - span * levels, span * levels**2)
        return density + loss.log_chance(span), interval / span, log_background(interval)

    # A level of twice another was taken for that one, with every other pulse lost.
    levels, noise = held
    doubles = 2 * levels[levels < 0.8 * levels.max()]
    doubles = doubles[np.abs(doubles / levels[nearest(levels, doubles)] - 1) > _SAME_LEVEL]
    dwells = follow_dwells(explain, np.sort(np.append(levels, doubles)), noise, receiver)
    if dwells and loss.share > _HEAVY_LOSS and (is_fluke := _made_by_loss(dwells)).any():
        dwells = follow_dwells(explain, dwells.levels[~is_fluke], noise, receiver)
    if not dwells:
        return None
    # An interval that holds a switch fits neither level. Its first PRI is of the level before.
    fitting = np.flatnonzero(dwells.near)
    level = dwells.level[fitting[np.maximum(np.cumsum(dwells.near) - 1, 0)]]
    level = np.where(np.append(False, guess.is_gap[:-1]), dwells.level, level)
    clock = Deterministic.fit(Held(times[:-1], dwells.levels[level]), times, receiver.floor)
    series = clock.links(times[:-1], times[1:]).series(times).where(slice(-1))
    if not (found := describe_dwells(dwells._replace(level=level), series, receiver)):
        return None
    numbers, more = found
    return timing_of(clock, times, "dwell_switch", numbers, dwells.cost, **more)


def hopping_timing(
    clock: Renewal, levels: Levels, times: Values, receiver: Receiver
) -> Timing | None:
    """Holds a clock of levels against the times. None unless the levels are sharp."""
    links = clock.links(times[:-1], times[1:])
    singles = links.pri_series(1)
    if len(singles.x) < FEWEST:
        return None
    is_sharp = (
        levels.noise.variance(clock.mean**2)
        < (1.5 * receiver.steady * max(clock.mean, 1)) ** 2 + levels.noise.floor
    )
    if not (is_sharp and levels.are_resolved()):
        return None
    kind, objection = order_of_levels(singles, levels)
    objection = STRUCTURE if may_lack_levels(levels) else objection
    numbers: dict[str, Any] = {"levels": levels.values} | (
        {"period": None} if kind == "stagger" else {}
    )
    deviation = levels.noise.deviation(clock.mean**2)
    # The other clocks are scored as though errors under the floor were raised to it.
    unseen = 1 - deviation**2 / levels.noise.variance(clock.mean**2)
    cost = NUMBER_COST * len(levels.values) + links.near.sum() * unseen / 2
    more = {"deviation": deviation, "objection": objection, "is_regular": kind == "hopping"}
    return timing_of(clock, times, kind, numbers, cost, **more)


def hopping_clocks(times: Values, receiver: Receiver) -> Iterator[Timing | None]:
    """Levels in random order, and any cycle or dwells that these levels then show."""
    found = fit_hopping(np.diff(times), receiver)
    if not found or not (timing := hopping_timing(*found, times, receiver)):
        return
    yield timing
    levels, links = found[1], timing.links
    singles = links.pri_series(1)
    yield from cycle_clocks(times, singles, levels, receiver)
    if np.mean(np.diff(nearest(levels.values, singles.x)) == 0) > 0.2 + 0.8 / len(levels.values):
        yield dwell_clock(times, links, (levels.values, levels.noise), receiver)


def jitter_clocks(times: Values, receiver: Receiver) -> Iterator[Timing | None]:
    """Independent PRIs under each law."""
    for law in ("uniform", "gaussian"):
        clock, deviation = fit_jitter(np.diff(times), law, receiver.floor)
        timing = timing_of(clock, times, "", {}, NUMBER_COST, deviation=deviation)
        timing = _as_scatter(timing, receiver)
        if timing and timing.fit.kind == "jitter" and deviation > _OVERLAPPING * clock.mean:
            numbers = {**timing.fit.numbers, "jitter_width": _WIDTHS[law] * deviation}
            timing = timing._replace(fit=timing.fit._replace(numbers=numbers))
        yield timing
