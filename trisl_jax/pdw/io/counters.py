"""Unwraps a table's time counter: which rows share one, and what to add to each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from trisl_jax.pdw.io.laps import are_other_emitters, find_laps, longest_ordinary, sorting_mends
from trisl_jax.pdw.io.modulus import round_modulus

_COPIED_BLOCK = 16
"""So many rows running repeat earlier ones only if they were copied, or have no noise at all."""
_RESTARTING_SHARE = 0.25
"""A table is grouped by an id if time goes back at more than this share of the id's changes."""

_Rows = Int[np.ndarray, " some"]


class Unwrapped(NamedTuple):
    """For each row, what makes its time run on."""

    offset: Float[np.ndarray, " rows"]
    """To be added to the time."""
    stretch: Int[np.ndarray, " rows"]
    """The time between rows of two stretches is unknown: their offsets only give their order."""
    usable: Bool[np.ndarray, " rows"]
    """False for a row that has no lap: a copy of an earlier one, or a time beyond the counter."""
    pasted: Bool[np.ndarray, " rows"]
    """Whether its time starts again because other emitters' tables lie above or below it."""

    @classmethod
    def unchanged(cls, rows: int) -> "Unwrapped":
        return cls(np.zeros(rows), np.zeros(rows, int), np.ones(rows, bool), np.zeros(rows, bool))

    @classmethod
    def steady(cls, rows: int) -> "Unwrapped":
        """The same, read-only and in no memory."""
        return cls(*(np.broadcast_to(field, rows) for field in cls.unchanged(1)))


class _Sequence(NamedTuple):
    """Rows that follow one clock, in the order in which they were written."""

    times: Float[np.ndarray, " rows"]
    values: Float[np.ndarray, "rows k"]
    trains: Int[np.ndarray, " rows"]
    hashes: Int[np.ndarray, " rows"]
    """Equal for rows that are equal."""

    def take(self, rows: Bool[np.ndarray, " rows"]) -> "_Sequence":
        return _Sequence(*(field[rows] for field in self))


def _is_grouped(times: np.ndarray, ids: Int[np.ndarray, " rows"]) -> bool:
    """Whether each id has times of its own, rather than a share in one sequence."""
    changes, goes_back = np.diff(ids) != 0, np.diff(times) < 0
    if not goes_back[changes].any():
        return False
    is_contiguous = changes.sum() < len(np.unique(ids))
    elsewhere = goes_back[~changes].sum() / max((~changes).sum(), 1)
    return is_contiguous or goes_back[changes].mean() > max(_RESTARTING_SHARE, 2 * elsewhere)


def _sequences(times: np.ndarray, ids: Int[np.ndarray, "rows k"], rows: _Rows) -> Iterator[_Rows]:
    """The sets of rows that each follow one clock, earliest first. Those in order are left out."""
    signs = np.sign(np.diff(times[rows]))
    if signs.sum() < 0:
        rows = rows[::-1]
    if not (np.diff(times[rows]) < 0).any():
        return
    for column in ids[rows].T:
        if _is_grouped(times[rows], column):
            for group in pd.Series(rows).groupby(column).indices.values():
                yield from _sequences(times, ids, rows[group])
            return
    yield rows


def _copied_blocks(times: np.ndarray, hashes: np.ndarray) -> Bool[np.ndarray, " rows"]:
    """The rows of long blocks that repeat earlier rows.

    Two laps of a steady train can be equal by chance. Time runs on into such a block, whereas it
    leaps to a copy, or goes back to the first row.
    """
    if len(times) <= _COPIED_BLOCK:
        return np.zeros(len(times), bool)
    weights = np.arange(1, 2 * _COPIED_BLOCK, 2, dtype=np.uint64)
    windows = np.convolve(hashes, weights, "valid")  # A hash of each window of rows.
    is_repeat = np.convolve(pd.Index(windows).duplicated(), np.ones(_COPIED_BLOCK, int)) > 0
    steps = np.diff(times, prepend=times[0])
    leaps = steps % np.ptp(times) > longest_ordinary(steps)
    starts = is_repeat & ~np.append(False, is_repeat[:-1])
    is_copy = np.append(False, (leaps | (hashes == hashes[0]))[starts])
    return is_repeat & is_copy[np.cumsum(starts)]


def _is_periodic(times: np.ndarray, hashes: np.ndarray) -> bool:
    """Whether a train without noise goes round and round, other than by being written twice."""
    period = len(np.unique(hashes))
    if len(times) in (period, 2 * period) or (hashes[period:] != hashes[:-period]).any():
        return False
    levels = np.unique(np.diff(times[:period]).astype(np.float32))
    return 2 * len(levels) <= period


def _modulus(times: np.ndarray, laps: np.ndarray, trains: np.ndarray) -> float | None:
    """Judged by the intervals within each train, which are more regular than a mixture's."""
    order = np.lexsort((times, laps, trains))
    steps, turns = np.diff(times[order]), np.diff(laps[order])
    is_own = np.diff(trains[order]) == 0
    drops, within = -steps[is_own & (turns == 1)], steps[is_own & (turns == 0) & (steps > 0)]
    return round_modulus(drops, within, float(np.ptp(times)))


def _unwrap_rows(sequence: _Sequence, origin: float) -> Unwrapped:
    """One sequence with no copied blocks. Its times count from `origin`."""
    times = sequence.times
    unchanged = Unwrapped.unchanged(len(times))
    if (found := find_laps(times)) is None:
        return unchanged
    laps, in_place = found
    steady, span = times[in_place], float(np.ptp(times[in_place]))
    usable = (times > steady.min() - span) & (times < steady.max() + span)
    modulus = _modulus(times[usable], laps[usable], sequence.trains[usable])
    distinct = in_place & ~pd.Index(sequence.hashes).duplicated()
    near_zero = origin + steady.min() < span
    if not modulus and sorting_mends(times[distinct], laps[distinct], near_zero=near_zero):
        return unchanged
    if are_other_emitters(steady, laps[in_place], sequence.values[in_place]):
        return unchanged._replace(pasted=np.ones(len(times), bool))
    if modulus:
        return unchanged._replace(offset=laps * modulus, usable=usable)
    lap_length = np.ptp(times[usable]) + np.median(np.diff(np.unique(steady)))
    return unchanged._replace(offset=laps * lap_length, stretch=laps, usable=usable)


def _unwrap_sequence(sequence: _Sequence, origin: float) -> Unwrapped:
    """One sequence, in which a copied block must not pass for a lap."""
    times, hashes = sequence.times, sequence.hashes
    if _is_periodic(times, hashes):
        # A counter whose modulus is a multiple of the PRI repeats itself exactly.
        whole = _unwrap_rows(sequence, origin)
        if whole.offset.any() and not whole.stretch.any():
            return whole
    new = ~_copied_blocks(times, hashes)
    result = Unwrapped.unchanged(len(times))._replace(usable=new.copy())
    _assign(result, new, _unwrap_rows(sequence.take(new), origin))
    return result


def _assign(whole: Unwrapped, rows: np.ndarray, part: Unwrapped) -> None:
    for field, values in zip(whole, part, strict=True):
        field[rows] = values


def unwrap(
    times: Shaped[np.ndarray, " rows"],
    timed: Bool[np.ndarray, " rows"],
    measured: list[Float[np.ndarray, " rows"]],
    ids: list[pd.Categorical],
) -> Unwrapped:
    """Finds the wraps in a table's arrival times. Where there are none, sorting is right.

    Args:
        times: In the order of the file, and in any type that subtracts exactly.
        timed: Which rows have a time.
        measured: Whatever else was measured of each pulse.
        ids: The columns that tell trains apart, by any of which the table may be grouped.
    """
    if ((known := times[timed])[1:] >= known[:-1]).all():
        return Unwrapped.steady(len(times))
    result, rows = Unwrapped.unchanged(len(times)), np.flatnonzero(timed)
    origin, values = known.min(), np.column_stack(measured)
    elapsed = (times - origin).astype(np.float64)
    codes = np.column_stack([pd.factorize(column)[0] for column in ids])
    trains = np.ravel_multi_index(tuple(codes.T), codes.max(axis=0) + 1)
    for own in _sequences(elapsed, codes, rows):
        table = pd.DataFrame(np.column_stack([elapsed[own], values[own], trains[own]]))
        hashes = pd.util.hash_pandas_object(table, index=False).to_numpy()
        sequence = _Sequence(elapsed[own], values[own], trains[own], hashes)
        part = _unwrap_sequence(sequence, float(origin))
        if part.offset.any() or part.pasted.any():
            _assign(result, own, part)
    return result
