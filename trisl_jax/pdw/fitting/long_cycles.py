"""A cycle that is too long to fold, such as an m-sequence, among levels that seem to hop."""

import numpy as np

from trisl_jax.pdw.fitting.noise import DECISIVE, Values, median
from trisl_jax.pdw.fitting.scan import strongest_change
from trisl_jax.pdw.fitting.series import (
    AT_ONCE,
    CHANGES,
    STRUCTURE,
    Fit,
    Flags,
    Rows,
    Series,
    nearest,
)
from trisl_jax.pdw.records import MIN_PULSES

_PROBES = 12
"""So many short runs of levels, from all over the train, are looked for elsewhere."""
_IN_STEP = 0.9
"""The share of a cycle's values that come again at their places."""
_REPEATED = 22.0
"""In nats. A probe holds three times as much, so that it still shows under loss."""
_SLIP = 4
"""A miscounted interval makes one return seem two, up to so many places apart."""
_MOST_BLOCKS = 16
"""A cycle may consist of so many blocks that are nearly alike."""
_MISREAD = 0.03
"""The share of the levels that may differ from those a period later, if that is to be stated."""
_OUT_OF_STEP = 0.25
"""From this share, a stretch does not follow the cycle."""
_LIKELIEST_LAGS = 8
_FOLDED = 14.0
"""In nats. Random levels reach it at one lag in a million, and some thousands are tried."""


def _evidence(shares: Values) -> tuple[Values, Values]:
    """What it says for a cycle if levels with those shares come again, and if they do not."""
    return np.log(_IN_STEP / shares), np.log((1 - _IN_STEP) / (1 - shares))


def _return_lags(slot: Rows, level: Rows, probe: slice, shares: Values) -> Rows:
    """The lags between the places near a probe at which its levels come again."""
    near = slice(*slot.searchsorted(slot[probe.start] + np.array([-1, 1]) * AT_ONCE // 2))
    if near.stop < probe.stop:
        return slot[:0]
    grid = np.full(np.ptp(slot[near]) + 1, -1, np.int8)
    grid[slot[near] - slot[near.start]] = level[near]
    own, offsets = level[probe], slot[probe] - slot[probe.start]
    later = np.lib.stride_tricks.sliding_window_view(grid, len(grid) - offsets[-1])[offsets]
    agrees, differs = _evidence(shares[own])
    evidence = (agrees - differs) @ (later == own[:, None]) + differs @ (later >= 0)
    lags = np.diff(np.flatnonzero(evidence > _REPEATED))
    return lags[lags > _SLIP]


def _first_return(lags: Rows) -> int:
    return int(median(lags[lags < 1.5 * lags.min()]))


def _autocorrelation(slot: Rows, x: np.ndarray) -> Values:
    grid = np.zeros(1 << int(2 * slot[-1] + 1).bit_length(), complex)
    grid[slot] = x
    return np.fft.ifft(np.abs(np.fft.fft(grid)) ** 2).real[: slot[-1]]


def _folded_lag(slot: Rows, level: Rows, shares: Values) -> int | None:
    """A lag at which the whole train repeats, if heavy loss has left too little of any probe."""
    slot, level = slot[slot < AT_ONCE], level[slot < AT_ONCE]
    turn = np.exp(2j * np.pi * level / len(shares))
    pairs = _autocorrelation(slot, np.ones(len(slot)))
    likeness = (_autocorrelation(slot, turn - turn.mean()) / np.sqrt(pairs + 1))[_SLIP + 1 :]
    found = {}
    for lag in _SLIP + 1 + np.argsort(-likeness)[:_LIKELIEST_LAGS]:
        first, later = _in_one_phase(slot, lag)
        is_same = level[first] == level[later]
        found[int(lag)] = np.where(is_same, *_evidence(shares[level[later]])).sum()
    return min((lag for lag, evidence in found.items() if evidence > _FOLDED), default=None)


def _in_one_phase(slot: Rows, lag: int) -> tuple[Rows, Rows]:
    """The values that have another any number of lags later, and the next such other."""
    rows = np.argsort(slot % lag, kind="stable")
    first = np.flatnonzero(np.diff(slot[rows] % lag) == 0)
    return rows[first], rows[first + 1]


def _pairs(slot: Rows, lag: int) -> tuple[Rows, Rows]:
    """The values that have another so many places later, and those others."""
    later = np.minimum(slot.searchsorted(slot + lag), len(slot) - 1)
    first = np.flatnonzero(slot[later] == slot + lag)
    return first, later[first]


def _period(slot: Rows, level: Rows, lag: int) -> int | None:
    """The least part or multiple of a lag at which the levels repeat as well as at any."""
    parts = [part for part in range(_SLIP + 1, lag + 1) if lag % part == 0]
    found = {}
    for period in (*parts, *range(2 * lag, min(_MOST_BLOCKS * lag, slot[-1] // 2) + 1, lag)):
        first, later = _in_one_phase(slot, period)
        found[period] = np.count_nonzero(level[first] != level[later]), max(len(first), 1)
    least = min(misread / pairs for misread, pairs in found.values())
    for period, (misread, pairs) in found.items():
        if misread <= min(least * pairs + 4 * np.sqrt(2 * least * pairs) + 2, _MISREAD * pairs):
            return period
    return None


def _edge(series: Series, slot: Rows, level: Rows, lag: int) -> int | None:
    """The value at which the cycle starts or stops, if the places are known well enough."""
    stretch, (first, later) = series.stretches(), _pairs(slot, lag)
    is_sure = stretch[first] == stretch[later]
    first, later = first[is_sure], later[is_sure]
    differs: Flags = level[first] != level[later]
    if not (change := strongest_change([1 * differs], shortest=MIN_PULSES)):
        return None
    before, after = differs[: change.row].mean(), differs[change.row :].mean()
    if min(before, after) > 1 - _IN_STEP or max(before, after) < _OUT_OF_STEP:
        return None
    return int((later if before < after else first)[change.row])


def with_long_cycle(fit: Fit, series: Series, rows: Rows) -> Fit:
    """The same fit, unless its levels repeat. `rows` are the fit's own for the series' values."""
    level = nearest(fit.numbers["levels"], series.x)
    slot = np.round(series.place - series.place[0]).astype(int)
    shares = np.minimum(np.bincount(level) / len(level), _IN_STEP)
    size = round(3 * _REPEATED / np.log(_IN_STEP * len(fit.numbers["levels"])))
    starts = np.linspace(0, len(slot) - size, min(_PROBES, len(slot) // size), dtype=int)
    found = [_return_lags(slot, level, slice(start, start + size), shares) for start in starts]
    returns = np.array([len(own) > 0 for own in found])
    lag = _first_return(np.concatenate(found)) if returns.sum() >= 2 else None
    if not (lag := lag or _folded_lag(slot, level, shares)):
        return fit
    if (edge := _edge(series, slot, level, lag)) is not None:
        return fit._replace(objection=CHANGES, change=int(rows[edge]))
    period = _period(slot, level, lag)
    if not (period or all(half.any() for half in np.array_split(returns, 2))):
        return fit._replace(objection=STRUCTURE)
    numbers = {**fit.numbers, "period": None if np.ptp(series.burst) else period}
    evidence = fit.evidence + DECISIVE
    return fit._replace(kind="stagger", evidence=evidence, numbers=numbers, is_regular=True)
