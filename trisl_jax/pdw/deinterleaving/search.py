"""The emitters of one window of a capture: cut, join, claim, and search what is left."""

import itertools
import operator

import numpy as np

from trisl_jax.pdw.deinterleaving import lattices, tracks
from trisl_jax.pdw.deinterleaving.capture import Capture, Rows, quantile
from trisl_jax.pdw.deinterleaving.claims import NOBODY, claim, stray_densities, with_timely
from trisl_jax.pdw.deinterleaving.clusters import FEWEST, clusters, joined
from trisl_jax.pdw.deinterleaving.crowding import (
    Group,
    dead_time,
    group_of,
    interleave,
    may_be_twins,
)
from trisl_jax.pdw.deinterleaving.handovers import with_modes_joined

_CLOCKED = 9.0
"""In nats, the evidence for a dead time that shows an emitter."""
_SURELY = 3 * _CLOCKED
_MOST = 0.8
_ROUNDS = 2
_FEWEST_ALIKE = 24
_WIDE = 40.0
_REACHING_ROUNDS = 4
_ALIKE = 8.0
"""In errors, the range of most of the readings of an emitter that is not agile."""


def _is_alike(capture: Capture, group: Group) -> bool:
    """Whether the readings agree on every axis."""
    for name, x in capture.axes.items():
        own = capture.around(x[group.rows] - group.bearing) if name == "aoa" else x[group.rows]
        ordered = np.sort(own[own == own])
        if len(ordered) and quantile(ordered, 0.9) - quantile(ordered, 0.1) > _ALIKE:
            return False
    return True


def _is_emitter(capture: Capture, group: Group) -> bool:
    if dead_time(group)[0] > _CLOCKED:
        return True
    is_regular = group.is_whole and group.intervals[0] > group.typical / 2
    # If no reading is held steady by anyone, the errors seem as wide as the capture.
    stands_out = any(np.fmax.reduce(x) - np.fmin.reduce(x) > _WIDE for x in capture.axes.values())
    is_many = len(group.rows) >= _FEWEST_ALIKE and stands_out
    return (is_regular or is_many) and _is_alike(capture, group)


def _by_period(capture: Capture, rows: Rows) -> list[Group]:
    """The periodic trains, and one other if the rest is surely one; none unless they mix."""
    if not (trains := lattices.by_period(capture, rows)):
        return []
    parts = [group_of(capture, own) for own in trains]
    rest = np.setdiff1d(rows, np.concatenate(trains), assume_unique=True)
    if len(rest) >= _FEWEST_ALIKE and dead_time(left := group_of(capture, rest))[0] > _SURELY:
        parts.append(left)
    parts = joined(capture, [[part] for part in parts], are_apart=interleave)
    is_mixed = any(itertools.starmap(interleave, itertools.combinations(parts, 2)))
    return parts if is_mixed else []


def _parted(capture: Capture, family: list[Group]) -> list[Group]:
    """Other groups, if timing shows that these hold emitters that are on at the same time."""
    rows = np.sort(np.concatenate([group.rows for group in family]))
    parts = _by_period(capture, rows)
    if sum(len(part.rows) for part in parts) > _MOST * len(rows):
        return parts
    pair = tracks.by_amplitude(capture, rows)
    return pair or (parts if parts and len(family) == 1 else family)


def _families(capture: Capture, groups: list[Group]) -> list[list[Group]]:
    """Agile twins leave several crowded groups that share a reading."""
    families: list[list[Group]] = []
    for group in groups:
        own = [f for f in families if any(may_be_twins(capture, group, other) for other in f)]
        families = [f for f in families if not any(f is kin for kin in own)]
        families.append([group, *itertools.chain(*own)])
    return families


def _sorted_out(capture: Capture, rows: Rows) -> list[Group]:
    groups, found = joined(capture, [[group] for group in clusters(capture, rows)]), []
    for family in _families(capture, groups):
        parts = _parted(capture, family) if len(family) > 1 else family
        largest = max((group.rows for group in family), key=len)
        if all(np.isin(largest, part.rows).mean() < _MOST for part in parts):
            found += parts
        else:
            found += [part for group in family for part in _parted(capture, [group])]
    return found


def _are_rivals(one: Group, other: Group) -> bool:
    """Twins keep their distance too, so once they are parted they must stay so."""
    return one.is_whole and other.is_whole and interleave(one, other)


def _groups(capture: Capture, owners: Rows) -> list[Group]:
    order = np.argsort(owners, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
    return [group_of(capture, r) for r in parts if owners[r[0]] != NOBODY and len(r) >= FEWEST]


def _free(capture: Capture, groups: list[Group]) -> Rows:
    is_free = np.ones(len(capture.times), bool)
    for group in groups:
        is_free[group.rows] = False
    return np.flatnonzero(is_free)


def search(capture: Capture) -> list[Rows]:
    """The pulses of each emitter."""
    strays, groups = stray_densities(capture), list[Group]()
    for _ in range(_ROUNDS):
        new = _sorted_out(capture, _free(capture, groups))
        groups = joined(capture, [[group] for group in groups + new], are_apart=_are_rivals)
        groups = [group for group in groups if _is_emitter(capture, group)]
        groups = _groups(capture, claim(capture, groups, strays))
    for _ in range(_REACHING_ROUNDS):
        grown = with_timely(capture, groups, _free(capture, groups))
        groups, is_settled = grown, all(map(operator.is_, groups, grown, strict=False))
        if is_settled:
            break
    return [group.rows for group in with_modes_joined(capture, groups)]
