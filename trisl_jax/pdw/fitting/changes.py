"""Whether one description holds for a whole train, and if not, where the train changes."""

import itertools
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from trisl_jax.pdw.fitting.choice import Parameter
from trisl_jax.pdw.fitting.description import Description, describe
from trisl_jax.pdw.fitting.pulses import Pulses
from trisl_jax.pdw.fitting.receiver import RULINGS
from trisl_jax.pdw.fitting.scan import Change, best_cut, strongest_change, symbols
from trisl_jax.pdw.fitting.series import CHANGES, CLUTTER, NO_CLOCK, Flags, Rows
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS

_STATIONARY = ("constant", "jitter", "hopping", "stagger")
"""The kinds whose values are spread alike in every stretch of a train."""
_SLIVER = 3 * MIN_PULSES
"""A segment shorter than this must be well described, or it is only the seam between two."""
_MOSTLY_OFF = 0.3
_LONGEST_PART = 4096
"""A longer part of a train of several modes is cut before it is fitted, and joined afterwards."""
_SEAM = 96
"""How far an edge may move once the segments on both sides of it are known."""
_SIDE = 2048
"""The most pulses on either side of a change that are looked at to confirm or to place it."""


def _sequences(pulses: Pulses, is_own: Flags) -> dict[str, Rows]:
    """Each parameter as symbols. A pulse's interval is that to the next of `is_own`."""
    interval = np.full(len(is_own), np.nan)
    interval[np.flatnonzero(is_own)[:-1]] = np.diff(pulses.times[is_own])
    with np.errstate(divide="ignore"):
        logs = np.log(np.column_stack([interval, pulses.values]))
    return {
        name: symbols(x, 3 * RULINGS[name].finest_share)
        for name, x in zip(PARAMETERS, logs.T, strict=True)
    }


def _strongest(sequences: list[Rows], among: Flags) -> Change | None:
    """The strongest change among some of the pulses, in rows of them all."""
    rows = np.flatnonzero(among)
    if len(rows) < 2 * MIN_PULSES or not sequences:
        return None
    change = strongest_change([sequence[rows] for sequence in sequences], shortest=MIN_PULSES)
    return change and Change(*np.append(rows, len(among))[list(change)].tolist())


def _values_differ(a: Parameter, b: Parameter) -> bool:
    first, second = a.numbers(), b.numbers()
    deviations = np.array([a.fit.deviation * a.scale, b.fit.deviation * b.scale])
    same = max(a.receiver.same * a.scale, b.receiver.same * b.scale)
    if {a.fit.kind, b.fit.kind} <= {"constant", "jitter"}:
        error = np.hypot(*(deviations / np.sqrt([len(a.rows), len(b.rows)])))
        is_wider = (
            "jitter" in (a.fit.kind, b.fit.kind) and deviations.max() > 1.4 * deviations.min()
        )
        return is_wider or abs(first["mean"] - second["mean"]) > max(
            same, 5 * error, deviations.min()
        )
    if a.fit.kind != b.fit.kind or len(first.get("levels", ())) != len(second.get("levels", ())):
        return True
    extent = "levels" if "levels" in first else "range"
    allowance = 0.1 * np.ptp(first["range"]) if extent == "range" else 0
    lengths = [(first[n], second[n]) for n in ("dwell", "period") if first.get(n) and second.get(n)]
    return np.abs(first[extent] - second[extent]).max() > max(
        same, deviations.max(), allowance
    ) or any(max(pair) > 1.15 * min(pair) + 0.5 for pair in lengths)


def differ(a: Description, b: Description, names: Collection[str] = PARAMETERS) -> bool:
    """Whether two descriptions are of different modes. Loss and strays are no difference."""
    pairs = [
        (a.parameters[name], b.parameters[name])
        for name in a.parameters.keys() & b.parameters & set(names)
    ]
    return any(
        bool(first.fit.objection) != bool(second.fit.objection)
        or (not first.fit.objection and _values_differ(first, second))
        for first, second in pairs
    )


def _is_clutter(description: Description) -> bool:
    """No clock and no steady value, as between the scans of an antenna."""
    pri, *values = (description.parameters.get(name) for name in PARAMETERS)
    is_steady = any(v and v.fit.kind != "jitter" and not v.fit.objection for v in values)
    return (not pri or pri.fit.objection in (NO_CLOCK, CLUTTER)) and not is_steady


def _suspicions(
    pulses: Pulses, description: Description
) -> Iterator[tuple[Change, Collection[str]]]:
    """Changes in what should stay alike, each with the parameters that it casts doubt on."""
    sieved = (pulses.sieve > 0) | description.is_own
    sequences = _sequences(pulses, sieved)
    fits = {name: parameter.fit for name, parameter in description.parameters.items()}
    steady = [name for name, fit in fits.items() if fit.kind in _STATIONARY or fit.objection]
    if change := _strongest([sequences[name] for name in steady], sieved):
        yield change, steady
    is_off = description.unexplained()
    if "pri" in fits:
        is_off[description.parameters["pri"].rows[:-1]] |= fits["pri"].misfit
    if is_off[sieved].sum() >= MIN_PULSES / 2 and (change := _strongest([is_off * 1], sieved)):
        sides = np.split(is_off[change.start : change.stop], [change.row - change.start])
        if max(side.mean() for side in sides) > _MOSTLY_OFF:
            yield change, PARAMETERS


def has_changes(pulses: Pulses, description: Description) -> bool:
    """Whether some part of the train has another description than the rest."""
    if CHANGES in description.objections:
        return True
    for (start, row, stop), names in _suspicions(pulses, description):
        before, after = (min(max(length, _SLIVER), _SIDE) for length in (row - start, stop - row))
        spans = ((max(row - before, 0), row), (row, row + after))
        sides = [describe(pulses.part(*span)) for span in spans]
        is_objected = any(
            p.fit.objection == CHANGES
            for s in sides
            for name, p in s.parameters.items()
            if name in names
        )
        if not any(map(_is_clutter, sides)) and (is_objected or differ(sides[0], sides[1], names)):
            return True
    return False


class _Segment(NamedTuple):
    start: int
    stop: int
    description: Description
    is_one_mode: bool


def _segment(pulses: Pulses, start: int, stop: int) -> _Segment:
    description = describe(part := pulses.part(start, stop))
    is_regular = all(parameter.fit.is_regular for parameter in description.parameters.values())
    return _Segment(start, stop, description, is_regular and not has_changes(part, description))


def _is_sound(segment: _Segment) -> bool:
    return segment.is_one_mode and not segment.description.objections


def _split(pulses: Pulses) -> Iterator[_Segment]:
    """Cuts at the strongest change, again and again, until each part is one mode."""
    pending = [(0, len(pulses.times))]
    while pending:
        start, stop = pending.pop()
        part = pulses.part(start, stop)
        is_long = _LONGEST_PART < stop - start < len(pulses.times)
        segment = None if is_long else _segment(pulses, start, stop)
        change = None
        if not (segment and _is_sound(segment)):
            sieved = part.sieve > 0
            change = _strongest(list(_sequences(part, sieved).values()), sieved)
        if not change:
            segment = segment or _segment(pulses, start, stop)
            suspicions = [] if _is_sound(segment) else _suspicions(part, segment.description)
            if not (change := next((change for change, _ in suspicions), None)):
                yield segment
                continue
        pending += [(start + change.row, stop), (start, start + change.row)]


def _is_fragment(segment: _Segment) -> bool:
    """Whether it may be only a part of a pattern, which would show whole beside its neighbour."""
    numbers = [parameter.fit.numbers for parameter in segment.description.parameters.values()]
    is_partial = any("dwell" in own or own.get("period", 1) is None for own in numbers)
    return is_partial or segment.stop - segment.start < 2 * _SLIVER or not _is_sound(segment)


def _joined(
    segments: list[_Segment], join: Callable[[_Segment, _Segment], _Segment | None]
) -> list[_Segment]:
    kept: list[_Segment] = []
    for segment in segments:
        while kept and (union := join(kept[-1], segment)):
            segment, kept = union, kept[:-1]
        kept.append(segment)
    return kept


def _placed(pulses: Pulses, start: int, edge: int, stop: int) -> int:
    """The row near an edge that best parts the pulses before it from those after it."""
    start, stop = max(start, edge - _SIDE), min(stop, edge + _SIDE)
    part, edge = pulses.part(start, stop), edge - start
    low, high = max(edge - _SEAM, edge // 2), min(edge + _SEAM, (edge + stop - start) // 2)
    sequences = list(_sequences(part, part.sieve > 0).values())
    return start + best_cut(sequences, 0, stop - start, low, high)


def mode_edges(pulses: Pulses) -> list[int]:
    """The rows at which a kind or a value changes, after 0 and before the number of pulses."""
    if len(pulses.times) < 2 * MIN_PULSES:
        return [0, len(pulses.times)]

    def join(a: _Segment, b: _Segment) -> _Segment | None:
        if not differ(a.description, b.description):
            return max(a, b, key=lambda s: s.stop - s.start)._replace(start=a.start, stop=b.stop)
        if not (_is_fragment(a) or _is_fragment(b)) or b.stop - a.start > 4 * _LONGEST_PART:
            return None
        union = _segment(pulses, a.start, b.stop)
        return union if _is_sound(union) else None

    segments = _joined(list(_split(pulses)), join)
    kept = [s for s in segments if s.stop - s.start >= _SLIVER or _is_sound(s)] or segments[:1]
    seams = [
        (a.stop + b.start) // 2
        for a, b in itertools.pairwise(kept)
        if differ(a.description, b.description)
    ]
    edges = [0, *seams, len(pulses.times)]
    for number in range(1, len(edges) - 1):
        edges[number] = _placed(pulses, *edges[number - 1 : number + 2])
    return edges
