"""Splitting a train that changes into segments of one mode each."""

import functools
import itertools
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from trisl_jax._host.workers import share_work
from trisl_jax.pdw.fitting.changes import (
    SIDE,
    SLIVER,
    change_of_values,
    differences,
    has_changes,
    suspicions,
)
from trisl_jax.pdw.fitting.choice import Parameter
from trisl_jax.pdw.fitting.description import Description, describe
from trisl_jax.pdw.fitting.edges import placed
from trisl_jax.pdw.fitting.pulses import Pulses
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS

_LONGEST_PART = 4096
"""A longer part of a train of several modes is cut before it is fitted, and joined afterwards."""

_HEAD = 2**17
"""Pulses. They hold several turns of the longest cycles."""

_AMPLE = 1024
"""The pulses from which a segment's own description needs no second opinion."""


Span = tuple[int, int]


class Timeline(NamedTuple):
    spans: list[Span]
    """The rows of each stretch in which no kind and no value changes."""
    described: dict[Span, Description]
    """Those that the search has described just as they are, and that need no second opinion."""


class _Segment(NamedTuple):
    start: int
    stop: int
    description: Description
    is_one_mode: bool


def _segment(part: Pulses, start: int) -> _Segment:
    description, stop = describe(part), start + len(part.times)
    is_regular = all(parameter.fit.is_regular for parameter in description.parameters.values())
    return _Segment(start, stop, description, is_regular and not has_changes(part, description))


def _is_sound(segment: _Segment) -> bool:
    return segment.is_one_mode and not segment.description.objections


def _new_rule(description: Description) -> int | None:
    """The row at which the fit of some dwells or of a long cycle has seen them change."""
    found = (own.rows[own.fit.change] for own in description.parameters.values() if own.fit.change)
    return next(map(int, found), None)


def _cut(part: Pulses, segment: _Segment | None) -> int | None:
    """Where to cut a part, which has been described unless it is long."""
    if segment and _is_sound(segment):
        return None
    if segment and (row := _new_rule(segment.description)):
        return row if MIN_PULSES <= row <= len(part.times) - MIN_PULSES else None
    change = change_of_values(part, part.sieve > 0, PARAMETERS)
    if segment and not change:
        change = next((own.change for own in suspicions(part, segment.description)), None)
    return change and change.row


def _begins_as_one_mode(pulses: Pulses) -> bool:
    """Describing a very long train whole takes gigabytes, and is wasted if its head changes."""
    return len(pulses.times) <= 2 * _HEAD or _is_sound(_segment(pulses.part(0, _HEAD), 0))


def _cut_or_segment(part: Pulses, start: int, *, is_whole: bool) -> int | _Segment:
    """The row at which to cut a part that begins at `start`, or else its description."""
    may_be_one = is_whole and _begins_as_one_mode(part)
    if len(part.times) > _LONGEST_PART and not may_be_one and (row := _cut(part, None)):
        return start + row
    segment = _segment(part, start)
    return start + row if (row := _cut(part, segment)) else segment


def _split(pulses: Pulses) -> list[_Segment]:
    """Cuts at the strongest change, again and again, until each part is one mode."""
    spans, segments = [(0, len(pulses.times))], []
    while spans:
        settle = functools.partial(_cut_or_segment, is_whole=len(spans) == 1)
        parts, starts = [pulses.part(*span) for span in spans], [start for start, _ in spans]
        found, spans = zip(spans, share_work(settle, parts, starts), strict=True), []
        for (start, stop), own in found:
            if isinstance(own, _Segment):
                segments.append(own)
            else:
                spans += [(start, own), (own, stop)]
    return sorted(segments, key=lambda segment: segment.start)


def _is_fragment(segment: _Segment) -> bool:
    """Whether it may be only a part of a pattern, which would show whole beside its neighbour."""
    numbers = [parameter.fit.numbers for parameter in segment.description.parameters.values()]
    is_partial = any("dwell" in own or own.get("period", 1) is None for own in numbers)
    return is_partial or segment.stop - segment.start < 2 * SLIVER or not _is_sound(segment)


def _are_unmistakable(a: _Segment, b: _Segment, names: Collection[str]) -> bool:
    """Whether two long segments differ in a pattern that one of them shows whole."""
    fits = [own.description.parameters[name].fit for own in (a, b) for name in names]
    is_whole = any(fit.order or fit.kind in ("jitter", "hopping") for fit in fits)
    return is_whole and all(_is_sound(own) and own.stop - own.start >= _AMPLE for own in (a, b))


def _joined(
    segments: list[_Segment], join: Callable[[_Segment, _Segment], _Segment | None]
) -> list[_Segment]:
    kept: list[_Segment] = []
    for segment in segments:
        while kept and (union := join(kept[-1], segment)):
            segment, kept = union, kept[:-1]
        kept.append(segment)
    return kept


def _share_levels(a: Parameter, b: Parameter) -> bool:
    if not ("levels" in a.fit.numbers and "levels" in b.fit.numbers):
        return False
    first, second = a.numbers()["levels"], b.numbers()["levels"]
    return len(first) == len(second) and np.abs(first - second).max() < np.diff(first).min() / 10


def _edge(part: Pulses, rough: int, a: _Segment, b: _Segment) -> int:
    """The row between two segments, in a part that holds the end of one and the other's start."""
    names = differences(a.description, b.description)
    pairs = [(a.description.parameters[name], b.description.parameters[name]) for name in names]
    # No few pulses tell one rule of dwells, or one long cycle, from another.
    if all(_share_levels(*pair) for pair in pairs) and (row := _new_rule(describe(part))):
        return row
    return placed(part, rough, names)


def _edges(pulses: Pulses, pairs: list[tuple[_Segment, _Segment]]) -> Int[np.ndarray, " pairs"]:
    """Each is sought near its rough place, and never beyond that of the next on either side."""
    rough = np.array([0, *((a.stop + b.start) // 2 for a, b in pairs), len(pulses.times)])
    before, own, after = rough[:-2], rough[1:-1], rough[2:]
    starts, stops = np.maximum(before, own - SIDE), np.minimum(after, own + SIDE)
    parts, sides = map(pulses.part, starts, stops, strict=True), zip(*pairs, strict=True)
    return starts + np.array(share_work(_edge, parts, own - starts, *sides), int)


def _is_settled(segment: _Segment) -> bool:
    """Whether it is long and sound, and its description is of all of it and not of a part."""
    rows = segment.stop - segment.start
    return _AMPLE <= rows == len(segment.description.is_own) and _is_sound(segment)


def find_timeline(pulses: Pulses) -> Timeline:
    if len(pulses.times) < 2 * MIN_PULSES:
        return Timeline([(0, len(pulses.times))], {})

    def join(a: _Segment, b: _Segment) -> _Segment | None:
        if not (names := differences(a.description, b.description)):
            return max(a, b, key=lambda s: s.stop - s.start)._replace(start=a.start, stop=b.stop)
        if not (_is_fragment(a) or _is_fragment(b)) or b.stop - a.start > 4 * _LONGEST_PART:
            return None
        if _are_unmistakable(a, b, names):
            return None
        union = _segment(pulses.part(a.start, b.stop), a.start)
        return union if _is_sound(union) else None

    segments = _joined(_split(pulses), join)
    kept = [s for s in segments if s.stop - s.start >= SLIVER or _is_sound(s)] or segments[:1]
    pairs = [p for p in itertools.pairwise(kept) if differences(p[0].description, p[1].description)]
    edges = [0]
    for edge in _edges(pulses, pairs).tolist():
        if edges[-1] + MIN_PULSES <= edge <= len(pulses.times) - MIN_PULSES:
            edges.append(edge)
    spans = list(itertools.pairwise([*edges, len(pulses.times)]))
    settled = {(own.start, own.stop): own.description for own in kept if _is_settled(own)}
    return Timeline(spans, {span: settled[span] for span in spans if span in settled})
