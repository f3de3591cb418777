"""Levels that are each held for a while, for however long and in whatever order."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from trisl_jax._host.quantiles import quantile
from trisl_jax.pdw.fitting.cycles import SHORTEST_DWELL
from trisl_jax.pdw.fitting.levels import peaks
from trisl_jax.pdw.fitting.noise import (
    INLIER,
    NUMBER_COST,
    Noise,
    Values,
    fit_noise,
    fits_pattern,
    median,
    or_misfit,
    thinned,
)
from trisl_jax.pdw.fitting.paths import held_path
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.scan import strongest_change
from trisl_jax.pdw.fitting.series import (
    CHANGES,
    MAX_LEVELS,
    Fit,
    Flags,
    Order,
    Rows,
    Series,
    correlation,
    first_rows,
    nearest,
)
from trisl_jax.pdw.records import MIN_PULSES

_SWITCH_COST = 5.5
_LEVEL_COST = 1.5 * NUMBER_COST
_ROUNDS = 5
_STAIRCASE = 0.07
"""In steps between levels. A line under a staircase drifts by 0.29."""
_SMOOTH = 0.7
"""From this correlation between neighbours, what the levels leave is no receiver's error."""
_GLIDING = 0.15
"""The share of a switch that may be made outside it."""
_FLEETING = 2.5
"""A level whose runs are shorter than this on average, among far longer ones, is not held."""
_USUALLY = 0.75
_FEWEST_RUNS = 3
"""On either side of a change of rule."""
_RULE_EVIDENCE = 5.0
"""In nats. Runs are far fewer than pulses, so a change among them can never gain much."""
_OTHER_LENGTH = 1.18
"""The least ratio of two dwells that are not the same."""
_LONG_DWELL = 96
"""From this many pulses, a dwell that keeps to no rule is as well called a mode."""
_UNEVEN = 1.3
"""Long runs have no one dwell if the longest is so many times the usual one."""
_LEVELS_AT_ONCE = 4
"""Scoring takes several working copies of a table of data by levels, so this bounds memory."""

Scores = Float[np.ndarray, "levels n"]
Explain = Callable[[np.ndarray, Noise], tuple[Scores, Scores, Any]]
"""For some levels: each datum's log-density under each, the value it then shows, the background.

The levels are a column that all the data share, or a row with one for each datum.
"""


class Dwells(NamedTuple):
    levels: Values
    level: Rows
    """Of each datum."""
    near: Flags
    noise: Noise

    @property
    def cost(self) -> float:
        """Of the levels and the switches. A switch to the usual next level costs little."""
        starts, count = first_rows(self.level), len(self.levels)
        order, rate = self.level[starts], len(starts) / (len(self.level) + 1)
        pairs = np.bincount(order[:-1] * count + order[1:], minlength=count**2).reshape(count, -1)
        which = -np.sum(pairs * np.log((pairs + 1 / count) / (pairs.sum(axis=1)[:, None] + 1)))
        when = -len(self.level) * (rate * np.log(rate) + (1 - rate) * np.log1p(-rate))
        return float(_LEVEL_COST * count + which + when)


def held_values(x: Values, receiver: Receiver) -> tuple[Values, Noise] | None:
    """The values at which a series rests, and its errors; None if it seldom rests."""
    noise = fit_noise(np.diff(x) / 2**0.5, x[1:] ** 2, receiver.floor)
    a, b, c = thinned(np.lib.stride_tricks.sliding_window_view(x, 3), 8192).T
    low, high = np.minimum(a, np.minimum(b, c)), np.maximum(a, np.maximum(b, c))
    middle = np.clip(a, np.minimum(b, c), np.maximum(b, c))
    deviation = np.sqrt(noise.variance(middle**2))
    if np.ptp(quantile(middle, [0.005, 0.995])) < max(3.9 * median(deviation), receiver.same):
        return None
    rests = middle[np.minimum(middle - low, high - middle) < 2 * deviation]
    levels, elsewhere = peaks(rests, noise, receiver, max(3, len(rests) // 1000))
    return (levels, noise) if len(levels) >= 2 and elsewhere < 0.1 * len(middle) else None


def _weak_levels(scores: Scores, level: Rows, counts: Values, cost: float) -> Flags:
    """The levels that gain too little over the best of the others, held through the same runs."""
    starts = first_rows(level)
    by_run, own = np.add.reduceat(scores, starts, axis=1).T, (np.arange(len(starts)), level[starts])
    chosen, by_run[own] = by_run[own], -np.inf
    gains = np.bincount(own[1], np.maximum(chosen - by_run.max(axis=1) - cost / 2, 0), len(counts))
    is_weak = (gains < _LEVEL_COST) | (counts < 0.002 * len(level))
    # Of two weak neighbours, each may be weak only because the other is there.
    rank = np.where(is_weak, counts + np.arange(len(counts)) / 100, np.inf)
    rank = np.pad(rank, 1, constant_values=np.inf)
    # A value that stands for "not measured" comes often, but a pulse or two at a time.
    runs = counts / np.maximum(np.bincount(own[1], minlength=len(counts)), 1)
    is_fleeting = (runs < _FLEETING) & (runs < np.average(runs, weights=counts + 1e-9) / 3)
    return (rank[1:-1] < np.minimum(rank[2:], rank[:-2])) | (counts < SHORTEST_DWELL) | is_fleeting


def _is_staircase(residual: Values, levels: Values, receiver: Receiver) -> bool:
    """Whether values drift within each dwell, as a wave does under a staircase or in bursts."""
    drift = np.sqrt(alike := correlation(residual)) * residual.std()
    is_smooth = alike > _SMOOTH and drift > max(receiver.drift, receiver.floor)
    return is_smooth or drift > _STAIRCASE * median(np.diff(levels))


def _glides(residual: Values, held: Values) -> bool:
    """Whether values are already on their way to the next level before each switch."""
    last = np.flatnonzero(np.diff(held))
    lean = (residual[last] - residual[last + 1]) / (held[last + 1] - held[last])
    return len(last) >= 8 and lean.mean() > _GLIDING + 3 * lean.std() / np.sqrt(len(last))


def _scores(explain: Explain, levels: Values, noise: Noise) -> Scores:
    """The log-likelihood of each datum under each level."""
    starts = range(0, len(levels), _LEVELS_AT_ONCE)
    parts = (explain(levels[start : start + _LEVELS_AT_ONCE, None], noise) for start in starts)
    return np.vstack([or_misfit(density, background) for density, _, background in parts])


def follow_dwells(
    explain: Explain, levels: Values, noise: Noise, receiver: Receiver
) -> Dwells | None:
    """Which level is held at each datum. Levels that do not earn their cost are dropped."""
    cost = _SWITCH_COST
    for attempt in range(_ROUNDS):
        level = held_path(scores := _scores(explain, levels, noise), cost)
        density, x, background = explain(levels[level], noise)
        near = fits_pattern(density, background)
        near &= (x - levels[level]) ** 2 <= INLIER**2 * noise.variance(levels[level] ** 2)
        counts = np.bincount(level, near, len(levels))
        means = np.bincount(level, near * x, len(levels)) / np.maximum(counts, 1)
        dropped = _weak_levels(scores, level, counts, cost)
        dropped[1:] |= (np.diff(means) <= receiver.same) & ~dropped[:-1]
        if (
            near.mean() < 0.5
            or (~dropped).sum() < 2
            or _is_staircase((x - means[level])[near], means[~dropped], receiver)
            or _glides((x - means[level])[near], means[level][near])
        ):
            return None
        cheaper = np.log(len(x) / len(first_rows(level))) + 1.5  # Short dwells switch more readily.
        if (not dropped.any() and cheaper > cost - 1) or attempt == _ROUNDS - 1:
            break
        cost, levels = min(cost, cheaper), np.sort(means[~dropped])
    means = np.sort(means[counts > 0])
    level = nearest(means, levels[level])
    noise = fit_noise(x - means[level], means[level] ** 2, receiver.floor)
    return Dwells(means, level, near, noise) if len(means) <= MAX_LEVELS else None


def _has_parts(order: Rows, sizes: Rows) -> bool:
    """Whether the levels of some part of the train are not those of the rest."""
    run = np.arange(len(order))
    last = np.zeros(order.max() + 1, int)
    last[order] = run
    before = np.cumsum(sizes)
    never_returns = np.maximum.accumulate(last[order]) == run
    is_room = np.minimum(before, before[-1] - before) >= MIN_PULSES
    change = strongest_change([order], shortest=4, significant=_RULE_EVIDENCE)
    return bool(np.any(never_returns & is_room)) or change is not None


def _usual_order(order: Rows) -> Order:
    """Each level with its successor, if every one has the same nearly each time."""
    pairs = np.zeros((order.max() + 1,) * 2, int)
    np.add.at(pairs, (order[:-1], order[1:]), 1)
    is_fixed = pairs.max(axis=1) >= np.maximum(_USUALLY * pairs.sum(axis=1), 2)
    return frozenset(enumerate(pairs.argmax(axis=1).tolist()) if is_fixed.all() else ())


def _new_rule(order: Rows, lengths: Values) -> int | None:
    """The run from which the same levels are held for another length, or come in another order."""
    if len(order) < 4 * _FEWEST_RUNS:
        return None
    logs = np.log(lengths[1:-1])
    # Runs that are cut short, or joined by loss, lie far out. So two borders are tried.
    for share in (0.1, 0.02):
        is_longer = 1 * (logs > np.mean(quantile(logs, [share, 1 - share])))
        change = strongest_change([is_longer], shortest=_FEWEST_RUNS, significant=_RULE_EVIDENCE)
        if change:
            before, after = np.split(logs[change.start : change.stop], [change.row - change.start])
            if abs(median(before) - median(after)) > np.log(_OTHER_LENGTH):
                return change.row + 1
    pairs = np.unique(order[:-1] * MAX_LEVELS + order[1:], return_inverse=True)[1]
    change = strongest_change([pairs], shortest=_FEWEST_RUNS, significant=_RULE_EVIDENCE)
    if change:
        sides = np.split(order[change.start : change.stop + 1], [change.row + 1 - change.start])
        first, second = map(_usual_order, sides)
        if first and second and first != second:
            return change.row + 1
    return None


def _dwell(series: Series, starts: Rows, lengths: Values) -> int | None:
    """The usual length of the runs that were seen whole, if any were."""
    before, after = series.burst[starts[1:] - 1], series.burst[starts[1:]]
    inner, is_whole = lengths[1:-1], before[:-1] == after[1:]
    if 2 * is_whole.sum() >= len(inner):
        return round(float(np.median(inner[is_whole]))) if len(inner) else None
    # Most runs are cut by gaps, and any number of switches may hide in those. So a length is only
    # believed if it gives about as many switches as were seen within the bursts.
    watched = np.diff(series.place)[np.diff(series.burst) == 0].sum()
    outlasts_scans = np.median(before[1:] - after[:-1]) >= 1
    for own in (inner[is_whole], inner if outlasts_scans else inner[:0]):
        expected = watched / np.median(own) if len(own) else -1
        if expected > 0 and abs(np.sum(before == after) - expected) <= 3 * np.sqrt(expected) + 1:
            return round(float(np.median(own)))
    return None


def describe_dwells(
    dwells: Dwells, series: Series, receiver: Receiver
) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The numbers, and the optional fields of a `Fit`. None if the dwells are too short."""
    starts, place = first_rows(dwells.level), series.place
    if len(starts) < 2:
        return None
    order, sizes = dwells.level[starts], np.diff(starts, append=len(place))
    switches = (place[starts[1:]] + place[starts[1:] - 1]) / 2
    lengths = np.diff([place[0], *switches, place[-1]])
    dwell = _dwell(series, starts, lengths)
    if len(place) / len(starts) < 2.5 or (dwell or SHORTEST_DWELL) < SHORTEST_DWELL:
        return None

    inner, slack = lengths[1:-1], 4 + 2 * np.diff(place)[starts[1:] - 1].max()
    is_even = len(inner) > 0 and max(lengths.max() - inner.min(), 0) <= slack + 0.03 * inner.min()
    # Each level may also have a dwell of its own.
    again = [inner[order[1:-1] == level] for level in np.unique(order[1:-1])]
    ranges = np.array([np.ptp(own) / (slack + 0.03 * own.min()) for own in again if len(own) > 1])
    returns = len(starts) > len(dwells.levels)
    repeats = (is_even and len(inner) > 1) or (len(ranges) > 1 and ranges.max() <= 1)
    is_long = sizes.max() >= _LONG_DWELL
    is_regular = (returns and (repeats or not is_long)) or (is_even and not is_long)
    is_odd = is_long and not repeats and sizes.max() > 8 * np.median(sizes)
    is_watched = np.ptp(series.burst) < len(starts) / 8  # Gaps hide switches, and so the rule.
    is_uneven = len(inner) > 0 and lengths.max() > _UNEVEN * np.median(inner) and not repeats
    is_odd |= is_watched and is_uneven and np.median(sizes) >= _LONG_DWELL
    has_equal_ends = np.ptp(lengths) <= slack + 0.03 * lengths.min()
    is_first_cycle = not returns and is_even and (len(inner) > 1 or has_equal_ends)
    could_be_modes = (is_long or len(starts) >= 1.6 * len(dwells.levels)) and not is_first_cycle
    change = _new_rule(order, lengths) if is_watched else None
    changes = is_odd or (could_be_modes and _has_parts(order, sizes)) or change is not None
    if (changes or not is_regular) and np.ptp(dwells.levels) < receiver.drift:
        return None
    return {"levels": dwells.levels, "dwell": dwell}, {
        "objection": CHANGES if changes else "",
        "is_regular": is_regular,
        "order": _usual_order(order) if is_watched else frozenset(),
        "change": change and int(starts[change]),
    }


def fit_dwells(series: Series, receiver: Receiver) -> Fit | None:
    """Dwells of RF or PW."""

    def explain(levels: np.ndarray, noise: Noise) -> tuple[Scores, Scores, float]:
        return noise.log_density(series.x - levels, levels**2), series.x, series.log_background

    guess = held_values(series.x, receiver)
    dwells = guess and follow_dwells(explain, *guess, receiver)
    if not dwells or not (found := describe_dwells(dwells, series, receiver)):
        return None
    numbers, more = found
    fitted = dwells.levels[dwells.level]
    density = dwells.noise.log_density(series.x - fitted, fitted**2)
    evidence = or_misfit(density, series.log_background).sum() - dwells.cost
    numbers["mean"] = np.average(fitted, weights=series.weights())
    deviation = dwells.noise.deviation()
    return Fit("dwell_switch", evidence, numbers, deviation, ~dwells.near, **more)
