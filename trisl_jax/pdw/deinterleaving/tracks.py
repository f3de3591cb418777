"""Parting two emitters that look alike and have no exact period, by following each in time.

An emitter's amplitude changes slowly, and its next interval is often like its last.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from trisl_jax.pdw.deinterleaving.capture import Capture, Rows, Values, middle, quantile
from trisl_jax.pdw.deinterleaving.crowding import Group, group_of

_FEWEST = 64
_CROWDED = 0.4
"""As a share of the typical interval. A tenth of two emitters' intervals are shorter."""
_BEAM = 5
_AMPLITUDE_STEP = 1.6
"""In errors, the deviation from one pulse to the next."""
_SWING = 0.2
_SAME_INTERVAL = 0.015
_REPEATS = 0.3
_LOST, _OFF_CLOCK, _JUMP = 0.04, 1e-3, 0.004
"""The densities of a sum of PRIs, of an interval that is too short, and of a jump in amplitude."""
_APART = 2.5
"""In errors, the least median difference between the two amplitudes."""


class _End(NamedTuple):
    """The latest pulse of a track."""

    time: float
    amplitude: float
    interval: float


def _link(end: _End, time: float, amplitude: float) -> float:
    """The log-density of a pulse as a track's next. Time is in PRIs."""
    lag = time - end.time
    by_time = (_LOST / max(lag - 1, 1) ** 2 if lag > 1.3 else 0) + _OFF_CLOCK
    if lag < 2:
        by_time += math.exp(-0.5 * ((lag - 1) / _SWING) ** 2) / (2.5 * _SWING)
        if abs(lag - end.interval) < _SAME_INTERVAL and lag > 0.5:
            by_time += _REPEATS / (2 * _SAME_INTERVAL)
    deviation = _AMPLITUDE_STEP * (1 + lag / 20)
    step = (amplitude - end.amplitude) / deviation
    return math.log(by_time * (math.exp(-0.5 * step * step) / (2.5 * deviation) + _JUMP))


def _follow(times: Values, amplitudes: Values) -> Rows:
    """Each pulse's track, 0 or 1, by a beam search. A state is the other track's latest pulse."""
    start = _End(times[0] - 3, amplitudes[0], 0.0)
    beam: list[tuple[float, tuple[_End, _End], Any]] = [(0.0, (start, start), None)]
    for time, amplitude in zip(times.tolist(), amplitudes.tolist(), strict=True):
        best: dict[float, tuple[float, tuple[_End, _End], Any]] = {}
        for score, ends, path in beam:
            for track, end in enumerate(ends):
                total, other = score + _link(end, time, amplitude), ends[1 - track]
                if other.time not in best or total > best[other.time][0]:
                    new = _End(time, amplitude, time - end.time)
                    best[other.time] = total, (other, new) if track else (new, other), (track, path)
        beam = sorted(best.values(), key=lambda state: -state[0])[:_BEAM]
    tracks, path = [], beam[0][2]
    while path:
        track, path = path
        tracks.append(track)
    return np.array(tracks[::-1])


def by_amplitude(capture: Capture, rows: Rows) -> list[Group]:
    """The two regular trains that crowded pulses hold, or none."""
    if capture.amplitude is None or len(rows) < _FEWEST:
        return []
    times, amplitudes = capture.times[rows], capture.amplitude[rows]
    intervals = np.sort(np.diff(times))
    if quantile(intervals, 0.05) > _CROWDED * quantile(intervals, 0.75):
        return []
    if np.isnan(amplitudes).any() or np.mean(np.abs(np.diff(amplitudes)) > 2 * _APART) < 0.1:
        return []
    # Where both are on, every other pulse is the same emitter's.
    spans = np.sort(times[2:] - times[:-2])
    is_first = _follow(times / quantile(spans, 0.3), amplitudes) == 0
    pair = [
        group_of(capture, own)
        for own in (rows[is_first], rows[~is_first])
        if len(own) > _FEWEST / 4
    ]
    turns = np.diff(amplitudes)[np.diff(is_first)]
    is_pair = len(pair) == 2 and all(group.is_whole for group in pair)
    return pair if is_pair and middle(np.abs(turns)) > _APART else []
