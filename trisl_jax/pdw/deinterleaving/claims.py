"""Each emitter claims the pulses that it predicts, and gives up those that it does not."""

from collections.abc import Sequence

import numpy as np

from trisl_jax.pdw.deinterleaving.capture import Capture, Rows, Values, middle
from trisl_jax.pdw.deinterleaving.crowding import Group, group_of
from trisl_jax.pdw.deinterleaving.density import log_density

NOBODY = -1
_MARGIN = 5.0
"""In errors, how far beyond its own readings an emitter looks."""
_TIMING_ERROR = 0.002
"""Intervals are compared to this share of themselves."""
_MOST_TIMING = 6.0
"""In nats. A pulse beside a false one must not lose its place for that."""
_FAR_MARGIN = 60.0
"""How far it looks for a pulse that comes exactly on time. A weak one is measured badly."""
_ON_TIME = 3.5
"""In nats over the emitter's mean rate."""
_OUTLIERS = 0.05
_LEAST_FALSE = 0.01


def _centred(capture: Capture, name: str, group: Group, rows: Rows | slice) -> Values:
    x = capture.axes[name][rows]
    return capture.around(x - np.nan_to_num(group.bearing)) if name == "aoa" else x


def _by_readings(capture: Capture, group: Group, strays: dict[str, Values]) -> tuple[Rows, Values]:
    """The pulses near an emitter's readings, and their log-odds against a false pulse's."""
    rows, own = np.arange(len(capture.times)), dict[str, Values]()
    for name in sorted(capture.axes, key=lambda name: name == "aoa"):
        x = _centred(capture, name, group, group.rows)
        if len(ordered := np.sort(x[x == x])) > 1:
            x = _centred(capture, name, group, rows if own else slice(None))
            margin = _MARGIN + min(np.nan_to_num(group.spreads[name]), ordered[-1] - ordered[0]) / 2
            rows = rows[~((x < ordered[0] - margin) | (x > ordered[-1] + margin))]
            own[name] = ordered
    odds = np.zeros(len(rows))
    for name, ordered in own.items():
        odds += np.nan_to_num(
            log_density(ordered, _centred(capture, name, group, rows)) - strays[name][rows]
        )
    return rows, odds


def _sides(group: Group, rows: Rows) -> tuple[Rows, Rows]:
    """The emitter's other pulses before and after each, or at either end its nearest."""
    first, last = group.rows.searchsorted(rows) - 1, group.rows.searchsorted(rows, "right")
    return group.rows[np.maximum(first, 0)], group.rows[np.minimum(last, len(group.rows) - 1)]


def _by_timing(capture: Capture, group: Group, rows: Rows, sides: tuple[Rows, Rows]) -> Values:
    """The log of the rate at which the emitter sends a pulse just then, between those two."""
    least = 1e-9 * (group.times[-1] - group.times[0]) + 1e-300
    before, after = (np.abs(capture.times[rows] - capture.times[side]) + least for side in sides)
    known = np.log(group.intervals + least) / _TIMING_ERROR

    def chance(lags: Values) -> Values:
        return log_density(known, np.log(lags) / _TIMING_ERROR) - np.log(lags * _TIMING_ERROR)

    by_side = chance(before), chance(after)
    rate = np.where(sides[1] > rows, sum(by_side) - chance(before + after), by_side[0])
    rate = np.where(sides[0] < rows, rate, by_side[1])
    usual = -np.log(group.typical + least)
    return np.clip(rate, usual - _MOST_TIMING, usual + _MOST_TIMING)


def _by_neighbours(capture: Capture, group: Group, rows: Rows, strays: dict[str, Values]) -> Values:
    """The same, for a pulse of that amplitude."""
    rate = _by_timing(capture, group, rows, sides := _sides(group, rows))
    if capture.amplitude is None:
        return rate
    level = capture.amplitude
    deviation = max(middle(np.abs(np.diff(level[group.rows]))) * 1.5, 1.4)
    steps = [(level[rows] - level[side]) / deviation for side in sides]
    near = sum(np.exp(-0.5 * step**2) for step in steps) / (2 * deviation * (2 * np.pi) ** 0.5)
    return rate + np.nan_to_num(np.log(near * np.exp(-strays["amplitude"][rows]) + _OUTLIERS))


def stray_densities(capture: Capture) -> dict[str, Values]:
    """The log-density of each reading, were it a false pulse's: even over the capture's range."""
    columns = dict(capture.axes)
    if capture.amplitude is not None:
        columns["amplitude"] = capture.amplitude
    densities = {}
    for name, x in columns.items():
        cells = np.unique(np.floor(x[x == x] / 8))
        densities[name] = np.where(x == x, -np.log(8 * len(cells) + 8), np.nan)
    return densities


def claim(capture: Capture, groups: Sequence[Group], strays: dict[str, Values]) -> Rows:
    """For each pulse, the group that explains it best, or `NOBODY`."""
    pulses = len(capture.times)
    spare = max(pulses - sum(len(group.rows) for group in groups), _LEAST_FALSE * pulses)
    best = np.full(pulses, np.log(spare / (capture.times[-1] - capture.times[0])))
    owners = np.full(pulses, NOBODY)
    for number, group in enumerate(groups):
        rows, odds = _by_readings(capture, group, strays)
        score = odds + _by_neighbours(capture, group, rows, strays)
        wins = score > best[rows]
        best[rows[wins]], owners[rows[wins]] = score[wins], number
    return owners


def with_timely(capture: Capture, groups: Sequence[Group], free: Rows) -> list[Group]:
    """Each group with the free pulses that fall exactly into its gaps, though they look amiss."""
    grown = []
    for group in groups:
        rows = free
        for name, x in capture.axes.items():
            offsets = x[rows] - group.centres[name]
            offsets = np.abs(capture.around(offsets) if name == "aoa" else offsets)
            reach = _FAR_MARGIN + 2 * group.spreads[name]
            rows = rows[~(offsets > (min(reach, capture.turn / 12) if name == "aoa" else reach))]
        if len(rows):
            rate = _by_timing(capture, group, rows, _sides(group, rows))
            rows = rows[rate + np.log(group.typical + 1e-300) > _ON_TIME]
        if len(rows):
            group, free = group_of(capture, np.union1d(group.rows, rows)), np.setdiff1d(free, rows)
        grown.append(group)
    return grown
