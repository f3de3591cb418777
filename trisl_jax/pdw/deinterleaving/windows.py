"""A capture of any length, a window at a time, with emitter numbers that last."""

import itertools
from collections.abc import Mapping

import numpy as np

from trisl_jax.pdw.deinterleaving.capture import Capture, Rows, Values, capture_of, middle, quantile
from trisl_jax.pdw.deinterleaving.claims import NOBODY
from trisl_jax.pdw.deinterleaving.clusters import FEWEST
from trisl_jax.pdw.deinterleaving.echoes import ECHO, without_echoes
from trisl_jax.pdw.deinterleaving.search import search

WINDOW = 2**16
_OVERLAP = 1 / 8
_REMEMBERED = 256
"""So many of an emitter's pulses are kept to know it by, for so many of the latest emitters."""
_SAME_READING = 3.0
"""In errors."""
_SAME_PRI = 1.3


def _likeness(capture: Capture, old: Rows, new: Rows) -> float:
    """The least share, over the axes, of one's readings that the other has too."""
    pris = [quantile(np.sort(np.diff(capture.times[rows])), 0.3) for rows in (old, new)]
    if max(pris) > _SAME_PRI * min(pris):
        return 0.0
    shares = [1.0]
    for name, x in capture.axes.items():
        apart = x[old][:, None] - x[new][None]
        is_near = np.abs(capture.around(apart) if name == "aoa" else apart) < _SAME_READING
        if not np.isnan(middle(apart.ravel()[:: len(new) + 1])):
            shares.append(max(is_near.any(axis=0).mean(), is_near.any(axis=1).mean()))
    return min(shares) - abs(pris[0] / pris[1] - 1) / 10


def _carried_on(groups: list[Rows], before: Rows) -> dict[int, int]:
    """The numbers of the groups whose first pulses the last window has numbered."""
    votes = []
    for place, rows in enumerate(groups):
        earlier = before[rows[rows < len(before)]]
        numbers, counts = np.unique(earlier[earlier >= 0], return_counts=True)
        votes += [
            (c, place, n) for n, c in zip(numbers, counts, strict=True) if c > len(earlier) / 3
        ]
    found: dict[int, int] = {}
    for _, place, number in sorted(votes, reverse=True):
        if place not in found and number not in found.values():
            found[place] = int(number)
    return found


def _sample(rows: Rows) -> Rows:
    """Short runs from all over, which show both the PRI and every level."""
    starts = np.linspace(0, max(len(rows) - 8, 0), _REMEMBERED // 8).astype(int)
    return rows[np.unique(np.minimum(starts[:, None] + np.arange(8), len(rows) - 1))]


def _without_copies(times: Values, columns: Mapping[str, Values]) -> Rows:
    """For each row, the first that is the same in every column."""
    is_copy = np.append(False, times[1:] == times[:-1])
    for x in columns.values():
        is_copy[1:] &= ~(np.abs(x[1:] - x[:-1]) > 0)
    return np.maximum.accumulate(np.where(is_copy, 0, np.arange(len(times))))


def _sort_distinct(
    times: Values, columns: Mapping[str, Values], least: Mapping[str, float] | None
) -> Rows:
    numbers, memory, count = np.full(len(times), NOBODY), dict[int, Rows](), 0
    edges = np.linspace(0, len(times), -(-len(times) // WINDOW) + 1).astype(int)
    for start, stop in itertools.pairwise(edges):
        first = max(start - int(_OVERLAP * WINDOW), 0)
        rows = np.concatenate([np.arange(first, stop), *memory.values()])
        whole = capture_of(times[rows], {name: x[rows] for name, x in columns.items()}, least)
        window = whole.head(stop - first)
        groups, echoes = without_echoes(window, search(window))
        numbers[first + echoes[numbers[first + echoes] == NOBODY]] = ECHO
        known = _carried_on(groups, numbers[first:start])
        ends = stop - first + np.cumsum([0, *map(len, memory.values())])
        remembered = dict(
            zip(memory, map(np.arange, ends[:-1], ends[1:], strict=True), strict=True)
        )
        for place, own in sorted(enumerate(groups), key=lambda item: -len(item[1])):
            if place not in known:
                silent = [number for number in remembered if number not in known.values()]
                likeness = {n: _likeness(whole, remembered[n], _sample(own)) for n in silent}
                best = max(likeness, key=likeness.__getitem__, default=None)
                known[place] = best if best is not None and likeness[best] > 0.7 else count
                count += known[place] == count
            fresh = first + own[numbers[first + own] == NOBODY]
            numbers[fresh] = known[place]
            memory.pop(known[place], None)
            memory[known[place]] = first + _sample(own)
        memory = dict(list(memory.items())[-_REMEMBERED:])
    return numbers


def renumbered(numbers: Rows, fewest: int = 1) -> Rows:
    """From 0, in order of first appearance. An emitter with too few pulses becomes `NOBODY`."""
    names, firsts, counts = np.unique(numbers, return_index=True, return_counts=True)
    kept = np.flatnonzero((names >= 0) & (counts >= fewest))
    new = np.where(names == ECHO, ECHO, NOBODY)
    new[kept[np.argsort(firsts[kept])]] = np.arange(len(kept))
    return new[names.searchsorted(numbers)]


def sort_pulses(
    times: Values, columns: Mapping[str, Values], least: Mapping[str, float] | None = None
) -> Rows:
    """Each pulse's emitter, `NOBODY` or `ECHO`. `times` rise, and the rest is `capture_of`'s."""
    if len(times) < FEWEST or times[-1] == times[0]:
        return np.full(len(times), NOBODY)
    original = _without_copies(times, columns)
    if len(distinct := np.flatnonzero(original == np.arange(len(times)))) < FEWEST:
        return np.full(len(times), NOBODY)
    if len(distinct) < len(times):
        times, columns = times[distinct], {name: x[distinct] for name, x in columns.items()}
    return renumbered(_sort_distinct(times, columns, least))[distinct.searchsorted(original)]
