"""Cutting a capture finely by its readings, and joining the parts again by their timing."""

import heapq
import itertools
from collections.abc import Callable

import numpy as np

from trisl_jax.pdw.deinterleaving import density
from trisl_jax.pdw.deinterleaving.capture import Capture, Rows, Values, quantile
from trisl_jax.pdw.deinterleaving.crowding import Group, dead_time, group_of, kinship

FEWEST = 4
_CLEAN_VALLEY = 4.0
_SURE, _LIKELY = 12.0, 7.0
"""In nats, the kinship that joins two parts of one cut, and any two in the end."""
_AGILE_SWITCHES = 0.5
_STRAYS = 0.01
_LONG_TRAIN = 4096
_MANY_HANDOVERS = 64
_FAR = 1e3
"""In errors, how far from the rest the unmeasured readings are put."""


def _readings(capture: Capture, name: str, rows: Rows) -> Values:
    """With angles unwrapped at their sparsest."""
    x = capture.axes[name][rows]
    is_known = x == x
    if not is_known.any():
        return np.zeros(len(x))
    if name == "aoa" and np.ptp(x[is_known]) > capture.turn / 2:
        counts = np.bincount((x[is_known] / capture.turn % 1 * 36).astype(int) % 36, minlength=36)
        sparsest = (2 * counts + np.roll(counts, 1) + np.roll(counts, -1)).argmin()
        x = (x - (sparsest + 0.5) / 36 * capture.turn) % capture.turn
    return x if is_known.all() else np.where(is_known, x, x[is_known].max() + _FAR)


def _cut(capture: Capture, rows: Rows) -> tuple[str, Rows] | None:
    """The first axis with clean valleys, or else that of the deepest, and each pulse's part."""
    best, deepest = None, 0.0
    for name in capture.axes:
        x = _readings(capture, name, rows)
        places, depths = density.valleys(np.sort(x))
        if (is_clean := depths > _CLEAN_VALLEY).any():
            return name, places[is_clean].searchsorted(x)
        if len(depths) and depths.max() > deepest:
            best, deepest = (name, (x > places[depths.argmax()]).astype(int)), depths.max()
    return best


def _is_agile(group: Group, parts: Rows) -> bool:
    """Whether the parts take turns from pulse to pulse, and none crowds another."""
    sizes = np.sort(np.bincount(parts))[::-1]
    if len(sizes) < 4 or sizes[0] > 2 * sizes[3] or np.mean(np.diff(parts) != 0) < _AGILE_SWITCHES:
        return False
    evidence, distance = dead_time(group)
    crowded = group.intervals.searchsorted(0.8 * distance)
    return bool(evidence > _SURE and crowded < max(_STRAYS * len(parts), 6))


def _is_train(whole: Group, parts: int) -> bool:
    """Whether the parts keep one train's intervals. Two radars in step do too, if unevenly."""
    crowded = whole.intervals.searchsorted(0.5 * whole.typical)
    is_spaced = whole.is_whole and crowded <= _STRAYS * len(whole.rows)
    return bool(is_spaced and (parts > 2 or whole.is_steady))


def _is_long_train(whole: Group, parts: Rows) -> bool:
    """Whether the parts hand over often, and on time. Their hundreds of pieces are slow to join."""
    if len(parts) < _LONG_TRAIN:
        return False
    handovers, pri = np.diff(whole.times)[np.diff(parts) != 0], whole.typical
    if len(handovers) < _MANY_HANDOVERS:
        return False
    is_timely = np.mean(handovers < 0.5 * pri) <= _STRAYS and np.median(handovers) < 1.5 * pri
    return bool(is_timely) and _is_train(whole, len(np.unique(parts)))


def joined(
    capture: Capture,
    families: list[list[Group]],
    least: float = _LIKELY,
    *,
    are_apart: Callable[[Group, Group], bool] | None = None,
) -> list[Group]:
    """Joins the closest kin first. Groups of one family are known not to be kin."""
    groups = dict(enumerate(itertools.chain(*families)))
    family = [number for number, own in enumerate(families) for _ in own]
    queue: list[tuple[float, int, int]] = []

    def consider(one: int, other: int) -> None:
        evidence = kinship(capture, groups[one], groups[other])
        if evidence > least and not (are_apart and are_apart(groups[one], groups[other])):
            heapq.heappush(queue, (-evidence, one, other))

    for one, other in itertools.combinations(groups, 2):
        if family[one] != family[other]:
            consider(one, other)
    numbers = itertools.count(len(groups))
    while queue:
        _, one, other = heapq.heappop(queue)
        if one in groups and other in groups:
            rows = np.sort(np.concatenate([groups.pop(one).rows, groups.pop(other).rows]))
            others, new = list(groups), next(numbers)
            groups[new] = group_of(capture, rows)
            for old in others:
                consider(old, new)
    return list(groups.values())


def _as_one_cycle(capture: Capture, groups: list[Group]) -> list[Group]:
    """The places of a long cycle say little two by two, but together they make a whole train."""
    rows = np.concatenate([group.rows for group in groups])
    owners = np.repeat(np.arange(len(groups)), [len(group.rows) for group in groups])
    whole, is_turn = group_of(capture, np.sort(rows)), np.diff(owners[np.argsort(rows)]) != 0
    is_cycle = _is_train(whole, len(groups)) and is_turn.mean() > _AGILE_SWITCHES
    return [whole] if is_cycle else []


def _core(capture: Capture, rows: Rows) -> Rows:
    """Without the pulses far out on any axis, which the cuts left with it for want of a valley."""
    for name in capture.axes:
        x = _readings(capture, name, rows)
        ordered = np.sort(x)
        low, high = quantile(ordered, 0.2), quantile(ordered, 0.8)
        reach = 2 + 1.2 * (high - low)
        rows = rows[(x > low - reach) & (x < high + reach)]
    return rows


def clusters(capture: Capture, rows: Rows) -> list[Group]:
    """The groups among some pulses. Pulses that are in none are left out."""
    if len(rows) < FEWEST:
        return []
    if (cut := _cut(capture, rows)) is None:
        if len(core := _core(capture, rows)) < FEWEST:
            return []
        group = group_of(capture, core)
        return [] if group.is_diffuse and dead_time(group)[0] < _LIKELY else [group]
    name, parts = cut
    if name != "aoa":
        whole = group_of(capture, rows)
        if _is_agile(whole, parts) or _is_long_train(whole, parts):
            return [whole]
    order = np.argsort(parts, kind="stable")
    pieces = np.split(rows[order], np.flatnonzero(np.diff(parts[order])) + 1)
    groups = joined(capture, [clusters(capture, piece) for piece in pieces], _SURE)
    return groups if name == "aoa" or len(groups) < 2 else _as_one_cycle(capture, groups) or groups
