"""What timing says of who sent what: one emitter's pulses never crowd each other."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trisl_jax.pdw.deinterleaving.capture import Capture, Rows, Values, middle, quantile

REFUSED = -np.inf
_STRAYS = 0.15
"""Of the crowding that chance would give, one emitter may show this much, through false pulses."""
_NEARBY = 20
"""In typical intervals. Within this, chance alone would make every lag equally likely."""
_SAMPLED = 400
_SAME_BEARING = 2.5
_SAME_AMPLITUDE = 2.5
"""In errors, the median difference between neighbouring pulses."""
_AGREES, _DISAGREES, _SLIGHT = 2.0, -4.0, 3.0
_OVERRULING = 20.0
_SHARED = {"aoa": 3.0, "pw": 3.0, "rf": 3.5, "pri": 4.0}
"""In nats."""
_STEADY_READING = 6.0
_WHOLE = 0.7
_STEADY = 0.01
_LONGEST_CYCLE = 16
_MEAN_ERRORS = 8.0
"""About three deviations of the difference between the medians of two halves."""


class Group(NamedTuple):
    """Pulses that are taken for one emitter's."""

    rows: Rows
    times: Values
    intervals: Values
    """Sorted."""
    centres: Mapping[str, float]
    """On each of the capture's axes. NaN where it has no reading."""
    spreads: Mapping[str, float]

    @property
    def bearing(self) -> float:
        return self.centres.get("aoa", np.nan)

    @property
    def typical(self) -> float:
        return quantile(self.intervals, 0.5) if len(self.intervals) else np.inf

    @property
    def is_whole(self) -> bool:
        """Whether most intervals are of one size, as those of a train are and of its parts not."""
        low, high = self.intervals.searchsorted(np.array([0.5, 1.5]) * self.typical)
        return high - low > _WHOLE * len(self.intervals)

    @property
    def is_diffuse(self) -> bool:
        """Whether it holds none of its readings steady, other than its bearing."""
        spreads = [self.spreads[name] for name in ("pw", "rf") if name in self.spreads]
        return bool(spreads) and all(spread > _STEADY_READING for spread in spreads)

    @property
    def is_steady(self) -> bool:
        """Whether its PRI is constant, but for loss."""
        low = quantile(self.intervals, 0.1)
        return quantile(self.intervals, 0.45) - low <= 3 * _STEADY * low


def group_of(capture: Capture, rows: Rows) -> Group:
    times, sample, centres, spreads = capture.times[rows], rows[:: len(rows) // 64 + 1], {}, {}
    for name, column in capture.axes.items():
        x = column[sample]
        if not len(x := x[x == x]):
            centres[name] = spreads[name] = np.nan
            continue
        ordered = np.sort(x[0] + capture.around(x - x[0]) if name == "aoa" else x)
        centres[name] = quantile(ordered, 0.5)
        spreads[name] = (quantile(ordered, 0.84) - quantile(ordered, 0.16)) / 2
    return Group(rows, times, np.sort(times[1:] - times[:-1]), centres, spreads)


def _emptiness(expected: Any, found: Any) -> Any:
    """The evidence in nats for a dead time, within which chance would put `expected` lags."""
    return (1 - _STRAYS) * expected + np.log(_STRAYS) * found


def _hole(lags: Values, rate: float, longest: float) -> tuple[float, float]:
    """The evidence for a dead time among sorted lags that come at `rate`, and its length."""
    ends = np.append(lags[: lags.searchsorted(longest)], longest)
    evidence = _emptiness(rate * ends, np.arange(len(ends)))
    return float(evidence.max()), float(ends[evidence.argmax()])


def _pairs_within(times: Values, places: Values, reach: float) -> int:
    return int((times.searchsorted(places + reach) - times.searchsorted(places - reach)).sum())


def dead_time(group: Group) -> tuple[float, float]:
    """The evidence that a group's pulses keep their distance, and that distance."""
    if len(group.rows) < 3 or not group.typical:
        return 0.0, 0.0
    reach = min(_NEARBY * group.typical, group.times[-1] - group.times[0]) / 2
    pairs = (_pairs_within(group.times, group.times, reach) - len(group.rows)) / 2
    return _hole(group.intervals, pairs / reach, group.typical)


def _is_cycle(lags: Values, period: float, has_amplitude: bool, are_alike: bool) -> bool:
    """Whether two steady trains of one period keep step, as two places of one cycle do."""
    early, late = middle(lags[: len(lags) // 2]), middle(lags[len(lags) // 2 :])
    scatter = middle(np.abs(np.diff(lags))) + 1e-9 * period
    parts = middle(lags) / period * np.arange(2, _LONGEST_CYCLE + 1)
    is_whole = np.abs(parts - np.rint(parts)).min() < _STEADY
    # Twins are alike too, but no two clocks agree to within the error of a mean lag.
    is_one_clock = are_alike and abs(early - late) <= _MEAN_ERRORS * scatter / len(lags) ** 0.5
    return abs(early - late) <= scatter and (is_whole or has_amplitude or is_one_clock)


def _shared(capture: Capture, one: Group, other: Group) -> list[str]:
    """The readings that both hold steady at one value, or vary over one range."""
    names = []
    for name, centre in one.centres.items():
        offset, spread = centre - other.centres[name], max(one.spreads[name], other.spreads[name])
        offset = capture.around(offset) if name == "aoa" else offset
        if spread < _STEADY_READING:
            is_shared = abs(offset) < 1.5 * max(spread, 1)
        else:
            is_shared = abs(offset) + abs(one.spreads[name] - other.spreads[name]) < spread / 4
        if is_shared:
            names.append(name)
    return names


def _are_alike(capture: Capture, one: Group, other: Group) -> bool:
    """Whether they share all that is measured of RF and PW, or the range over which one varies."""
    measured = {"rf", "pw"} & capture.axes.keys()
    shared = measured.intersection(_shared(capture, one, other))
    is_agile = any(one.spreads[name] > _STEADY_READING for name in shared)
    return bool(shared) and (shared == measured or is_agile)


def may_be_twins(capture: Capture, one: Group, other: Group) -> bool:
    """Whether two groups may be two levels, each of which a pair of twins sends."""
    shared = _shared(capture, one, other)
    has_bearing = "aoa" in shared or "aoa" not in capture.axes
    return (
        has_bearing
        and bool({"rf", "pw"} & set(shared))
        and 0.2 < len(one.rows) / len(other.rows) < 5
    )


def _resemblance(capture: Capture, one: Group, other: Group) -> float:
    """The evidence from a shared PRI and from shared readings."""
    evidence = sum(_SHARED.get(name, 0.0) for name in _shared(capture, one, other))
    few, many = sorted((one.intervals, other.intervals), key=len)
    probes = few[: int(0.7 * len(few)) + 1 : len(few) // 16 + 1]
    is_shared = many.searchsorted(probes * 1.003) > many.searchsorted(probes * 0.997)
    is_typical = abs(one.typical / other.typical - 1) < 0.25
    is_discrete = np.mean(many[1:] < 1.003 * many[:-1]) > 0.5 and is_shared.mean() > 0.7
    return evidence + _SHARED["pri"] * np.mean([is_typical, is_discrete])


class _Meeting(NamedTuple):
    """Some pulses of the slower of two groups, among those of the faster."""

    before: Values
    after: Values
    """The lags to the faster's pulse on either side, or infinity."""
    rate: float
    """How many lags there would be in each unit of time, by chance."""
    partners: tuple[Rows, Rows]
    """The pulses that come closest, and the faster's beside them."""


def _meeting(fast: Group, slow: Group) -> _Meeting:
    picked = slice(None, None, len(slow.rows) // _SAMPLED + 1)
    places = slow.times[picked]
    span = max(fast.times[-1], slow.times[-1]) - min(fast.times[0], slow.times[0])
    # In short bursts the rate is higher than any long reach shows.
    reaches = {min(_NEARBY * group.typical, span / 2) for group in (fast, slow)}
    rate = max(_pairs_within(fast.times, places, reach) / reach for reach in reaches)
    at, padded = fast.times.searchsorted(places), np.concatenate([[-np.inf], fast.times, [np.inf]])
    before, after = places - padded[at], padded[at + 1] - places
    nearness = np.minimum(before, after)
    closest = np.argsort(nearness)[: np.count_nonzero(nearness < 3 * fast.typical)]
    partners = slow.rows[picked][closest], fast.rows[(at - (before < after))[closest]]
    return _Meeting(before, after, rate, partners)


def bearings_may_agree(capture: Capture, one: Group, other: Group) -> bool:
    if "aoa" not in capture.axes:
        return True
    reach = _SAME_BEARING + 2 * (one.spreads["aoa"] + other.spreads["aoa"])
    return not abs(capture.around(one.bearing - other.bearing)) > reach


def _bearings_differ(capture: Capture, one: Group, other: Group, pairs: tuple[Rows, Rows]) -> bool:
    """Bearings drift, so they are compared where the groups meet, if they do."""
    if "aoa" not in capture.axes:
        return False
    angles, count = capture.axes["aoa"], len(pairs[0])
    spread = min(max(one.spreads["aoa"], other.spreads["aoa"], 1), 2)
    if abs(capture.around(one.bearing - other.bearing)) < _SAME_BEARING * spread:
        return False
    offset = middle(capture.around(angles[pairs[0]] - angles[pairs[1]]))
    return not count or abs(offset) > _SAME_BEARING * spread


def _amplitude_gap(capture: Capture, fast: Group, pairs: tuple[Rows, Rows]) -> float:
    """The usual step from one group to the other, less what a scanning beam makes anyway."""
    if capture.amplitude is None:
        return np.nan
    own = middle(np.abs(np.diff(capture.amplitude[fast.rows[:_SAMPLED]])))
    return middle(np.abs(capture.amplitude[pairs[0]] - capture.amplitude[pairs[1]])) - max(
        own - 1, 0
    )


def _lies_within(
    capture: Capture, meeting: _Meeting, fast: Group, slow: Group, amplitude_gap: float
) -> bool:
    """Radars whose PRIs are in a simple ratio never meet, but one lies within the other's PRIs."""
    period, own = quantile(fast.intervals, 0.3), quantile(slow.intervals, 0.3)
    is_inside = meeting.before + meeting.after < (1 + 5 * _STEADY) * period
    if is_inside.sum() <= max(0.3 * len(is_inside), 3) or not fast.is_steady:
        return False
    if not abs(own / period - 1) < _STEADY or amplitude_gap > _SAME_AMPLITUDE:
        return True
    has_amplitude, are_alike = not np.isnan(amplitude_gap), _are_alike(capture, fast, slow)
    return not _is_cycle(meeting.before[is_inside], period, has_amplitude, are_alike)


def interleave(one: Group, other: Group) -> bool:
    """Whether the pulses of the smaller mostly lie singly among those of the larger."""
    small, large = sorted((one.rows, other.rows), key=len)
    return int(np.count_nonzero(np.diff(large.searchsorted(small)))) > 0.3 * len(small) + 1


def _may_be_misread(capture: Capture, one: Group, other: Group) -> bool:
    """A coarse or failing direction finder spreads one emitter over bearings, in broken trains."""
    if min(len(one.rows), len(other.rows)) < _OVERRULING / 2:
        return False
    shortest = [quantile(group.intervals, 0.05) for group in (one, other)]
    is_alike = abs(shortest[0] - shortest[1]) < _STEADY * shortest[0]
    return is_alike or bool({"rf", "pw"} & set(_shared(capture, one, other)))


def kinship(capture: Capture, one: Group, other: Group) -> float:
    """The evidence in nats that two groups are one emitter's."""
    is_apart = not bearings_may_agree(capture, one, other)
    if is_apart and not _may_be_misread(capture, one, other):
        return REFUSED
    fast, slow = (one, other) if one.typical <= other.typical else (other, one)
    if not fast.typical:
        return REFUSED
    meeting = _meeting(fast, slow)
    lags = np.sort(np.concatenate([meeting.before, meeting.after]))
    # Parts of a cycle leave a hole of unknown length. Whole trains that take turns leave a PRI.
    any_hole, _ = _hole(lags, meeting.rate, fast.typical)
    shortest = 0.7 * quantile(fast.intervals, 0.1)
    whole_pri = _emptiness(meeting.rate * shortest, lags.searchsorted(shortest))
    if any_hole < _SLIGHT and whole_pri < -_SLIGHT:
        return REFUSED
    if is_apart or _bearings_differ(capture, one, other, meeting.partners):
        return float(whole_pri) if whole_pri > _OVERRULING and interleave(one, other) else REFUSED
    evidence = max(any_hole, whole_pri + _resemblance(capture, one, other))
    if not np.isnan(gap := _amplitude_gap(capture, fast, meeting.partners)):
        evidence += (
            _AGREES if gap <= _SAME_AMPLITUDE else max(_DISAGREES, -len(meeting.partners[0]))
        )
    return REFUSED if _lies_within(capture, meeting, fast, slow, gap) else float(evidence)
