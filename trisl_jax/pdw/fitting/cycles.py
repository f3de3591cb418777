"""Cycles of a whole number of pulses: finding one, following it, and naming its kind."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from trisl_jax._host.quantiles import quantile
from trisl_jax.pdw.fitting.levels import Levels
from trisl_jax.pdw.fitting.noise import (
    INLIER,
    NUMBER_COST,
    Noise,
    Values,
    fit_noise,
    log_sum,
    median,
    or_misfit,
)
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.series import (
    AT_ONCE,
    DEPENDENT,
    DOWNWARDS,
    MAX_LEVELS,
    STRUCTURE,
    UPWARDS,
    Fit,
    Flags,
    Order,
    Rows,
    Series,
    correlation,
    first_rows,
    nearest,
    numbered,
    pieces,
)

MAX_CYCLE = 64
_RAREST = 0.6 / MAX_CYCLE
"""A little under the share of a level that comes once in the longest cycle."""
SHORTEST_DWELL = 4
_LEARNING = 2048
"""A cycle is learnt from this many values, and then held against all."""
_BLOCK = 64
"""Values that share one phase, so that a miscounted interval spoils no more than these."""
_IN_STEP = 0.65
"""The least share of the values that must be where their cycle puts them."""
SHORTEST_SLIDE = 4
_LONGEST_RISING_STAGGER = 8
_SHORTEST_SINUSOID = 6
_CLOSEST = 0.3
"""In the receiver's finest errors, the least distance between two levels of a stagger."""


class Cycle(NamedTuple):
    values: Values
    """In the order sent."""
    counts: Values
    """How many measurements each rests on."""
    noise: Noise


def _spreads(x: Values, receiver: Receiver) -> list[float]:
    """That of most values; and that of nearly all, if a rare level may lie far outside."""
    most, nearly_all = (float(np.ptp(quantile(x, [q, 1 - q]))) for q in (0.1, _RAREST))
    return [most, nearly_all] if nearly_all > max(3 * most, receiver.same) else [most]


def _repeat(series: Series, receiver: Receiver, spread: float) -> tuple[int, float] | None:
    """The least lag at which values repeat, and how far apart the repeats are."""
    x, stretch = series.x, series.stretches()
    steps = np.minimum(np.round(np.diff(series.place)), MAX_CYCLE + 1)
    slot = np.cumulative_sum(
        np.where(np.diff(stretch), MAX_CYCLE + 1, steps), include_initial=True
    ).astype(int)
    grid = np.full(slot[-1] + MAX_CYCLE + 1, np.nan, np.float32)
    grid[slot] = x - x[0]
    later = np.lib.stride_tricks.sliding_window_view(grid[1:], MAX_CYCLE)[slot]
    apart = np.abs(later - grid[slot, None])
    pairs = np.count_nonzero(np.isfinite(apart), axis=0)
    distance = np.fmax(np.minimum(apart, spread / 2), 0).sum(axis=0) / np.maximum(pairs, 1)
    usable = pairs >= max(12, 0.05 * len(x))
    if usable.sum() < 2:
        return None
    least, most = distance[usable].min(), distance[usable].max()
    if least > 0.75 * most:
        return None
    allowance = max(0.15 * (most - least), 0.25 * least)
    close = usable & (distance <= max(least + allowance, min(receiver.floor, (least + most) / 2)))
    lag = int(close.argmax())
    return (lag + 1, median(apart[np.isfinite(apart[:, lag]), lag])) if lag else None


def _by_folding(series: Series, receiver: Receiver) -> Values | None:
    """Folds the longest stretch, and fills what it lacks from those that surely overlap it."""
    repeats = (_repeat(series, receiver, spread) for spread in _spreads(series.x, receiver))
    if not (repeat := next(filter(None, repeats), None)):
        return None
    period, deviation = repeat[0], max(1.5 * repeat[1], receiver.floor)
    stretch = series.stretches()
    block = numbered((np.diff(stretch) > 0) | (np.arange(1, len(stretch)) % (8 * period) == 0))
    seen: list[list[float]] = [[] for _ in range(period)]
    waiting = list(np.argsort(-np.bincount(block), kind="stable")[:48])
    for attempt, number in enumerate(waiting):
        own = series.where(block == number)
        slot = np.round(own.place - own.place[0]).astype(int)
        table = np.array([median(np.array(values)) if values else np.nan for values in seen])
        if attempt >= 3 and min(map(len, seen)) >= 3:
            break
        expected = table[(slot[:, None] + np.arange(period)) % period]
        votes = np.nansum(np.maximum(1 - ((expected - own.x[:, None]) / deviation) ** 2 / 4, -2), 0)
        if attempt and votes.max() < min(2, period / 2):
            waiting += [number] * (len(waiting) < 96)
            continue
        for position, value in zip((slot + votes.argmax()) % period, own.x, strict=True):
            seen[position].append(value)
    return np.array([median(np.array(values)) for values in seen]) if all(seen) else None


def transitions(series: Series, levels: Levels) -> np.ndarray:
    """How often each level is followed by each, among pulses that were surely sent in a row."""
    level, count = nearest(levels.values, series.x), len(levels.values)
    in_a_row = (np.diff(series.stretches()) == 0) & (np.diff(series.place) < 1.5)
    pairs = (level[:-1] * count + level[1:])[in_a_row]
    return np.bincount(pairs, minlength=count**2).reshape(count, count)


def _by_succession(series: Series, levels: Levels) -> Values | None:
    """Chains levels by their usual successors, which needs no long stretch of known places."""
    common = levels.counts > 0.4 * median(levels.counts)
    levels = levels._replace(values=levels.values[common])
    counts = transitions(series, levels).astype(float)
    if counts.max(axis=1).sum() < 0.6 * counts.sum() or np.trace(counts) > 0.4 * counts.sum():
        return None
    for way in (1, -1):  # Mostly one step up, or down: the rest are strays or miscounts.
        if np.trace(np.roll(counts, -way, axis=1)) > 0.6 * counts.sum():
            return levels.values[::way]
    chains = [[level] for level in range(len(counts))]
    while len(chains) > 1:
        joins = counts[np.ix_([chain[-1] for chain in chains], [chain[0] for chain in chains])]
        np.fill_diagonal(joins, -1)
        first, second = np.unravel_index(joins.argmax(), joins.shape)
        chains[first] += chains[second]
        del chains[second]
    return levels.values[chains[0]]


def proposed_cycles(series: Series, levels: Levels | None, receiver: Receiver) -> Iterator[Values]:
    """First guesses at the values of a cycle, in the order sent."""
    head = series.where(slice(_LEARNING))
    if (folded := _by_folding(head, receiver)) is not None:
        yield folded
    if levels and (folded is None or len(folded) != len(levels.values) or not head.is_sure):
        chained = _by_succession(head, levels)
        if chained is not None and len(chained) > 1:
            yield chained


def _align(series: Series, values: Values, noise: Noise) -> tuple[Rows, float]:
    """Each value's position in the cycle, and the log-likelihood over all phases of each block."""
    if len(series.x) > AT_ONCE:
        positions, likelihoods = zip(
            *(_align(series.where(rows), values, noise) for rows in pieces(len(series.x))),
            strict=True,
        )
        return np.concatenate(positions), sum(likelihoods)
    period, stretch = len(values), series.stretches()
    block = numbered((np.diff(stretch) > 0) | (np.arange(1, len(stretch)) % _BLOCK == 0))
    starts = first_rows(block)
    slot = np.round(series.place - series.place[starts][block]).astype(int)
    density = noise.log_density(series.x - values[:, None], values[:, None] ** 2)
    # After a miscounted interval, a value is still one of the cycle's.
    any_value = or_misfit(log_sum(density) - np.log(period), series.log_background)
    scores = np.tile(or_misfit(density, any_value), (2, 1))
    first_phase = slot % period * len(slot) + np.arange(len(slot))
    by_phase = scores.take(first_phase + len(slot) * np.arange(period)[:, None])
    totals = np.add.reduceat(by_phase, starts, axis=1)
    likelihood = np.sum(log_sum(totals) - np.log(period))
    return (slot + totals.argmax(axis=0)[block]) % period, float(likelihood)


def fit_cycle(series: Series, values: Values, receiver: Receiver) -> Fit | None:
    """Refines a guess at a cycle, and holds it against the whole series."""
    rising = np.sort(values)
    noise = fit_noise(series.x - rising[nearest(rising, series.x)], series.x**2, receiver.floor)
    for part in (series.where(slice(_LEARNING)),) * 2 + (series,):
        position, likelihood = _align(part, values, noise)
        residual = part.x - values[position]
        noise = fit_noise(residual, values[position] ** 2, receiver.floor)
        near = residual**2 <= INLIER**2 * noise.variance(values[position] ** 2)
        counts = np.bincount(position, near, len(values))
        if counts.min() < 2:
            return None
        values = np.bincount(position, near * part.x) / counts
    if (folded := shorter(values, noise)) is not None:
        return fit_cycle(series, folded, receiver)
    named = name_cycle(Cycle(values, counts, noise), receiver)
    if near.mean() < _IN_STEP or not named:
        return None
    # A miscounted interval does not make the pulse after it a stray.
    rising = np.sort(values)
    near = (series.x - rising[nearest(rising, series.x)]) ** 2 <= INLIER**2 * noise.variance(
        series.x**2
    )
    kind, numbers, fitted = named
    deviation = noise.deviation()
    order = order_of(values, kind, numbers)
    objection = left_over(residual[residual**2 <= (INLIER * deviation) ** 2], receiver)
    evidence = likelihood - NUMBER_COST * fitted

    def expected(place: Values) -> Values:
        row = nearest(series.place, place)
        return values[
            (position[row] + np.round(place - series.place[row]).astype(int)) % len(values)
        ]

    return Fit(kind, evidence, numbers, deviation, ~near, objection, order=order, expected=expected)


def left_over(residual: Values, receiver: Receiver) -> str:
    """The objection to a cycle that is only the average of other patterns; "" if it is not."""
    is_wide = len(residual) > 1 and not receiver.is_steady(residual.std())
    return STRUCTURE if is_wide and correlation(residual) > DEPENDENT else ""


def order_of(values: Values, kind: str, numbers: dict[str, Any]) -> Order:
    """The order of a cycle that has been named."""
    if kind == "sliding":
        return UPWARDS if median(np.roll(values, -1) - values) > 0 else DOWNWARDS
    level = nearest(numbers["levels"], values).tolist() if "levels" in numbers else []
    return frozenset((a, b) for a, b in itertools.pairwise(level + level[:1]) if a != b)


def shorter(values: Values, noise: Noise) -> Values | None:
    """A cycle of which this one is nearly several turns, if there is one."""
    for period in range(2, len(values) // 2 + 1):
        if len(values) % period == 0:
            turns = values.reshape(-1, period)
            if np.mean(turns.var(axis=0)) < noise.variance(1.0):
                return turns.mean(axis=0)
    return None


def _follows(cycle: Cycle, error: Values, *shapes: Values) -> bool:
    """Whether the cycle is a constant plus these shapes, to within the errors of its values."""
    basis = np.column_stack([np.ones(len(error)), *shapes]) / error[:, None]
    residual = cycle.values / error - basis @ np.linalg.lstsq(basis, cycle.values / error)[0]
    freedom = len(error) - basis.shape[1]
    return bool(residual @ residual < freedom + 5 * np.sqrt(2 * freedom) + 8)


def _hidden_rounding(cycle: Cycle, receiver: Receiver) -> float:
    """The error of a slide's values, if a quantiser that never flickers may have rounded them.

    Its steps then have two sizes. A long run of nearly equal steps gets the benefit of the doubt.
    """
    steps = np.diff(np.sort(cycle.values))
    if len(steps) >= _LONGEST_RISING_STAGGER:
        return 0.1 * steps.mean()
    is_exact = cycle.noise.fixed + cycle.noise.growing < (receiver.finest / 10) ** 2
    has_two_sizes = np.minimum(steps - steps.min(), steps.max() - steps).max() < 1e-3 * steps.mean()
    return np.ptp(steps) / 3 * (is_exact and has_two_sizes and np.ptp(steps) < 0.36 * steps.mean())


def _in_levels(cycle: Cycle, is_apart: Flags) -> tuple[Rows, Values]:
    """Each place's level, and the levels, given which of the rising values differ from the next."""
    level = np.empty(len(cycle.values), int)
    level[np.argsort(cycle.values)] = numbered(is_apart)
    return level, np.bincount(level, cycle.counts * cycle.values) / np.bincount(level, cycle.counts)


def name_cycle(cycle: Cycle, receiver: Receiver) -> tuple[str, dict[str, Any], int] | None:
    """The cycle's kind, its numbers, and how many of those are free; None if it is no pattern."""
    values, counts, noise = cycle
    period, swing = len(values), np.ptp(values)
    if swing <= receiver.same:
        return None
    # Where errors are too small to dither a quantiser, its rounding does not average out.
    measured = noise.fixed + noise.growing * values**2
    rounding = receiver.step**2 / 12 * (measured < 0.15 * receiver.step**2)
    error = np.sqrt(measured / counts + rounding + (receiver.finest / 4) ** 2)
    numbers: dict[str, Any] = {"mean": values.mean(), "period": period}
    extent, place = {"range": np.array([values.min(), values.max()])}, np.arange(period)

    reset = np.abs(values - np.roll(values, 1)).argmax()
    rounded = np.hypot(error, _hidden_rounding(cycle, receiver))
    if period >= SHORTEST_SLIDE and _follows(cycle, rounded, (place - reset) % period):
        return "sliding", numbers | extent, 3
    turns = 1 + np.abs(np.fft.rfft(values)[1:]).argmax()
    angle = 2 * np.pi * turns * place / period
    # A sinusoid whose period is not quite whole is smeared a little, so it gets an allowance.
    smeared = np.hypot(error, 0.002 * swing)
    if period >= _SHORTEST_SINUSOID * turns and _follows(
        cycle, smeared, np.cos(angle), np.sin(angle)
    ):
        return "periodic", numbers | extent | {"period": period / turns}, 3

    order = np.argsort(values)
    least = np.maximum(INLIER * np.hypot(error[order][1:], error[order][:-1]), 3 * receiver.finest)
    level, numbers["levels"] = _in_levels(cycle, np.diff(values[order]) > least)
    if not 2 <= len(numbers["levels"]) <= MAX_LEVELS:
        return None
    switches = np.flatnonzero(level != np.roll(level, 1))
    dwells = np.diff(switches, append=switches[0] + period)
    if dwells.min() >= SHORTEST_DWELL:
        del numbers["period"]
        return "dwell_switch", numbers | {"dwell": round(np.median(dwells))}, len(dwells) + 1
    repeats = next(n for n in range(2, period + 1) if np.array_equal(level, np.roll(level, n)))
    if repeats == period:  # Each place is measured again and again, which resolves closer levels.
        scatter = np.sqrt(measured / counts)[order]
        closest = max(_CLOSEST * receiver.finest, receiver.step / 2)
        clear = np.maximum(2 * INLIER * np.hypot(scatter[1:], scatter[:-1]), closest)
        _, numbers["levels"] = _in_levels(cycle, np.diff(values[order]) > np.minimum(least, clear))
    return "stagger", numbers | {"period": repeats}, period
