"""Parting emitters that look alike, by the exact period with which each repeats.

A constant train is one lattice of arrival times, and a stagger is several that keep step.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trisl_jax.pdw.deinterleaving.capture import Capture, Rows, Values, middle, quantile

_AHEAD = 48
_SAMPLED = 300
_WIDTHS = 0.004 / 3.0 ** np.arange(10)
"""Of a peak of lags, as shares of the longest lag."""
_OFTEN = 0.18
_MOST_PEAKS = 200
_WIDEST = 0.2
"""As a share of the typical interval. With more tolerance, chance makes chains."""
_LEAST_EVIDENCE = 40.0
_UNCROWDED = 0.5
_MOST_LOST = 3
_SHORTEST_CHAIN = 6
_REACH = 4
"""A lattice foretells pulses over so many times its own length, on either side."""
_FEWEST = 16
_MOST_PERIODS = 24
_SAME_PERIOD = 2e-3
_DRIFT = 6.0
"""In deviations. Lattices whose lag changes by more have a clock each."""
_SAME_AMPLITUDE = 2.0


class _Period(NamedTuple):
    length: float
    tolerance: float


class _Lattice(NamedTuple):
    rows: Rows
    period: float


def _lags(times: Values) -> tuple[Values, float]:
    """Those from a sample of the pulses to the next few, sorted, and how far they reach."""
    ahead = min(_AHEAD, len(times) // 3)
    first = np.arange(0, len(times) - ahead, len(times) // _SAMPLED + 1)[:, None]
    lags = times[first + np.arange(1, ahead + 1)] - times[first]
    reach = middle(lags[:, -1])
    return np.sort(lags[lags < reach]), reach


def _excess(lags: Values, reach: float) -> tuple[float, Values] | None:
    """The finest width at which some lag recurs most clearly, and each lag's count over chance."""
    excesses, evidence = [], [0.0]
    for width in _WIDTHS * reach:
        counts = lags.searchsorted(lags + width) - np.arange(len(lags))
        expected = len(lags) * width / reach + 1
        evidence.append((most := counts.max()) * np.log(most / expected) - most + expected)
        excesses.append((width, counts - expected))
        if evidence[-1] < 0.2 * max(evidence):
            break
    is_peak = (np.diff(evidence) > 0) & (
        np.array(evidence[1:]) > max(0.3 * max(evidence), _LEAST_EVIDENCE)
    )
    return excesses[np.flatnonzero(is_peak)[-1]] if is_peak.any() else None


def _periods(times: Values) -> Iterator[_Period]:
    """The lags that recur often, from the shortest up."""
    lags, reach = _lags(times)
    if len(lags) < 2 * _FEWEST or not (found := _excess(lags, reach)):
        return
    (width, excess), widest = found, _WIDEST * middle(np.diff(times))
    often = np.flatnonzero(excess > _OFTEN * excess.max())
    for places in np.split(often, np.flatnonzero(np.diff(lags[often]) > width) + 1)[:_MOST_PEAKS]:
        start = places[excess[places].argmax()]
        peak = lags[start : lags.searchsorted(lags[start] + width)]
        tolerance = 2 * (quantile(peak, 0.84) - quantile(peak, 0.16)) + width / 4
        if tolerance < min(widest, peak[0] / 4):
            yield _Period(quantile(peak, 0.5), tolerance)


def _nearest(times: Values, places: Values) -> Rows:
    return (0.5 * (times[1:] + times[:-1])).searchsorted(places)


def _has_long_run(earlier: Rows) -> bool:
    """Whether some pulse has four links behind it."""
    third = earlier[earlier[earlier]]
    return bool((earlier[third] != third).any())


def _chains(times: Values, period: _Period) -> list[Rows]:
    """Runs of pulses a period apart, over a few that are lost. The longest come first."""
    pulses = np.arange(len(times))
    earlier, is_open = pulses.copy(), np.ones(len(times), bool)
    for steps in range(1, _MOST_LOST + 2):
        rows = pulses[is_open]
        later = _nearest(times, times[rows] + steps * period.length)
        error = np.abs(times[later] - times[rows] - steps * period.length)
        links = (error < period.tolerance * steps**0.5) & (earlier[later] == later) & (later > rows)
        order = np.argsort(-error[links])
        earlier[later[links][order]] = rows[links][order]
        is_open[earlier[earlier != pulses]] = False
        if steps == 1:
            is_direct = earlier != pulses
            if not _has_long_run(earlier):
                return []
    while not np.array_equal(further := earlier[earlier], earlier):
        earlier = further
    sizes, direct = np.bincount(earlier), np.bincount(earlier, is_direct)
    kept = np.flatnonzero((direct >= _SHORTEST_CHAIN)[earlier])
    kept = kept[np.lexsort((earlier[kept], -sizes[earlier[kept]]))]
    return np.split(kept, np.flatnonzero(np.diff(earlier[kept])) + 1) if len(kept) else []


def _line(times: Values, period: float) -> tuple[float, float]:
    """The start and the exact period of a lattice."""
    steps = np.cumulative_sum(np.rint(np.diff(times) / period), include_initial=True)
    centred = steps - steps.mean()
    slope = float(centred @ (times - times[0]) / (centred @ centred or 1)) or period
    return float(times.mean() - slope * steps.mean()), slope


def _off(times: Values, start: float, period: float) -> Values:
    return (times - start + period / 2) % period - period / 2


def _lattices(times: Values, period: _Period) -> list[Rows]:
    """Chains that go on where others left off are one, with any single pulses between them."""
    is_free, found = np.ones(len(times), bool), []
    for chain in _chains(times, period):
        if len(rows := chain[is_free[chain]]) < _SHORTEST_CHAIN:
            continue
        for _ in range(8):
            line, span = _line(times[rows], period.length), times[rows[-1]] - times[rows[0]]
            if np.mean(np.abs(_off(times[rows], *line)) < period.tolerance) < 0.9:
                break  # Its errors add up, so it wanders.
            ends = times[rows[[0, -1]]] + np.array([-_REACH, _REACH]) * span
            near = np.arange(*times.searchsorted(ends))
            grown = near[is_free[near] & (np.abs(_off(times[near], *line)) < period.tolerance)]
            rows, has_grown = grown, len(grown) > len(rows)
            if not has_grown:
                break
        is_free[rows] = False
        found.append(rows)
    return found


def _keep_step(capture: Capture, one: Rows, other: Rows, period: float) -> bool | None:
    """Whether two lattices have one clock and one amplitude. None if they are never on together."""
    partners = one[_nearest(capture.times[one], capture.times[other])]
    lags = capture.times[other] - capture.times[partners]
    if (is_near := np.abs(lags) < period).sum() < _SHORTEST_CHAIN:
        return None
    other, partners, lags = other[is_near], partners[is_near], lags[is_near]
    if capture.amplitude is not None:
        own = capture.amplitude[one]
        gap = middle(
            np.abs(
                capture.amplitude[other] - np.interp(capture.times[other], capture.times[one], own)
            )
        )
        if gap > _SAME_AMPLITUDE + middle(np.abs(np.diff(own))) / 2:
            return False
    lags, when = _off(lags, middle(lags % period), period), capture.times[other]
    when = when - when.mean()
    trend = when @ lags / np.linalg.norm(when)
    scatter = np.std(lags - trend * when / np.linalg.norm(when)) + 1e-7 * period
    # Over a long capture, the bias of a coarse counter is significant too, but it stays small.
    return bool(abs(trend) < max(_DRIFT, 0.5 * len(lags) ** 0.5) * scatter)


def _are_one(capture: Capture, one: _Lattice, other: _Lattice) -> bool | None:
    if abs(one.period / other.period - 1) > _SAME_PERIOD:
        return False
    return _keep_step(capture, one.rows, other.rows, one.period)


def _is_uncrowded(times: Values) -> bool:
    intervals = np.sort(np.diff(times))
    return quantile(intervals, 0.03) > _UNCROWDED * quantile(intervals, 0.72)


def _with_parts(capture: Capture, trains: list[_Lattice]) -> list[Rows]:
    """A stagger may hold a lattice of half its period, or of any whole part, in its gaps."""
    kept: list[_Lattice] = []
    for train in sorted(trains, key=lambda own: -own.period):
        for place, (rows, period) in enumerate(kept):
            parts, both = period / train.period, np.union1d(rows, train.rows)
            is_part = parts > 1.5 and abs(parts / round(parts) - 1) < _SAME_PERIOD
            # Without readings to say that they are alike, they may be two radars in a simple ratio.
            if is_part and (capture.axes or _is_uncrowded(capture.times[both])):
                kept[place] = _Lattice(both, period)
                break
        else:
            kept.append(train)
    return [own.rows for own in kept]


def _emitters(capture: Capture, lattices: list[_Lattice]) -> list[Rows]:
    """The lattices, by the clock that they keep."""
    starts, stops = (capture.times[[own.rows[end] for own in lattices]] for end in (0, -1))
    periods, owners = np.array([own.period for own in lattices]), np.full(len(lattices), -1)
    for place, lattice in enumerate(lattices):
        # Of thousands of short lattices, most have this one's period and are never on with it.
        is_near = np.maximum(starts, starts[place]) - np.minimum(stops, stops[place]) < periods
        may_tell, verdicts = is_near | (np.abs(periods / lattice.period - 1) > _SAME_PERIOD), []
        for number in range(owners.max() + 1):
            known = np.flatnonzero(may_tell & (owners == number))
            each = (_are_one(capture, lattices[own], lattice) for own in known)
            verdicts.append(next((verdict for verdict in each if verdict is not None), None))
        if True in verdicts or None in verdicts:
            owners[place] = verdicts.index(True if True in verdicts else None)
        else:
            owners[place] = owners.max() + 1
    emitters = (list(itertools.compress(lattices, owners == n)) for n in np.unique(owners))
    trains = [
        known[0]._replace(rows=np.sort(np.concatenate([own.rows for own in known])))
        for known in emitters
    ]
    return _with_parts(capture, trains)


def _next_lattices(capture: Capture, rows: Rows) -> list[_Lattice]:
    times = capture.times[rows]
    for period in _periods(times):
        if sum(map(len, found := _lattices(times, period))) >= _FEWEST:
            return [_Lattice(rows[own], period.length) for own in found]
    return []


def _is_plain(times: Values) -> bool:
    """Whether each interval is like the one before, but for loss. A mixture's are not."""
    intervals = np.diff(times)
    ratios = np.maximum(intervals[1:], intervals[:-1]) / (
        np.minimum(intervals[1:], intervals[:-1]) + 1e-300
    )
    return bool(
        np.mean(np.abs(ratios / np.rint(ratios) - 1) < 0.02) > 0.9 and middle(ratios) < 1.02
    )


def by_period(capture: Capture, rows: Rows) -> list[Rows]:
    """The strictly periodic trains among some pulses."""
    if len(rows) < _FEWEST or _is_plain(capture.times[rows]):
        return []
    if _is_uncrowded(capture.times[rows]):
        # Only twins that are about half a PRI apart leave as much room as one emitter does.
        trains = _emitters(capture, _next_lattices(capture, rows))
        return trains if len(trains) == 2 and sum(map(len, trains)) > 0.9 * len(rows) else []
    found: list[_Lattice] = []
    for _ in range(_MOST_PERIODS):
        if len(rows) < _FEWEST or not (new := _next_lattices(capture, rows)):
            break
        found += new
        rows = np.setdiff1d(rows, np.concatenate([own.rows for own in new]), assume_unique=True)
    return [own for own in _emitters(capture, found) if len(own) >= _FEWEST]
