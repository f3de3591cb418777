"""A multifunction radar's modes may share no reading, but one starts just as another stops."""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from trisl_jax.pdw.deinterleaving.capture import Capture, quantile
from trisl_jax.pdw.deinterleaving.crowding import Group, bearings_may_agree, group_of

_SILENCE = 8
"""In long intervals. A group is off if it sends nothing for longer."""
_SHORTEST_STINT = 8
_MOST_OVERLAP = 0.03
_LEAST_EVIDENCE = 2.5
"""In nats, beyond what pays for the number of pairs that were tried."""


class _Radar(NamedTuple):
    modes: list[Group]
    stints: Float[np.ndarray, "stints 3"]
    """The start, the stop and the PRI of each time that it was on."""


def _radar(group: Group) -> _Radar:
    gaps = np.flatnonzero(np.diff(group.times) > _SILENCE * quantile(group.intervals, 0.9))
    first, last = np.append(0, gaps + 1), np.append(gaps, len(group.times) - 1)
    stints = np.column_stack(
        [group.times[first], group.times[last], np.full(len(first), group.typical)]
    )
    return _Radar([group], stints[last - first + 1 >= _SHORTEST_STINT])


def _evidence(one: _Radar, other: _Radar) -> float:
    """In nats, from how closely the stints follow each other, for their lengths."""
    stints = np.concatenate([one.stints, other.stints])
    order = np.argsort(stints[:, 0])
    (starts, stops, pris), is_turn = stints[order].T, np.diff(order < len(one.stints))
    gaps, lengths = starts[1:] - np.maximum.accumulate(stops)[:-1], stops - starts
    overlap = np.minimum(-gaps, lengths[1:]).clip(0)[is_turn].sum()
    if overlap > _MOST_OVERLAP * min(np.diff(own.stints[:, :2]).sum() for own in (one, other)):
        return -np.inf
    closeness = np.minimum(lengths[1:], lengths[:-1]) / (
        np.abs(gaps) + np.minimum(pris[1:], pris[:-1])
    )
    return float(np.log(closeness[is_turn] + 1e-9).clip(-1).sum())


def with_modes_joined(capture: Capture, groups: list[Group]) -> list[Group]:
    radars = [_radar(group) for group in groups]
    while True:
        pairs = [
            (i, j)
            for (i, one), (j, other) in itertools.combinations(enumerate(radars), 2)
            if len(one.stints)
            and len(other.stints)
            and bearings_may_agree(capture, one.modes[0], other.modes[0])
        ]
        evidence = np.array([_evidence(radars[i], radars[j]) for i, j in pairs])
        if (
            not pairs
            or evidence.max() < _LEAST_EVIDENCE + np.log(max(np.isfinite(evidence).sum(), 1)) / 2
        ):
            break
        i, j = pairs[evidence.argmax()]
        other = radars.pop(j)
        radars[i] = _Radar(
            radars[i].modes + other.modes, np.concatenate([radars[i].stints, other.stints])
        )
    return [
        group_of(capture, np.sort(np.concatenate([mode.rows for mode in own.modes])))
        if own.modes[1:]
        else own.modes[0]
        for own in radars
    ]
