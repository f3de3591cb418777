"""From a table with a row for each pulse to a train for each emitter."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from trisl_jax.errors import UserError
from trisl_jax.pdw.io import cells
from trisl_jax.pdw.io.columns import EXTRA_ROLES, Options, convert, degrees_per_unit, find_columns
from trisl_jax.pdw.records import PARAMETERS, UNITS, PulseTrain

_SPURIOUS = "-1"
_NANOSECONDS = -3
_SHORT_RUN = 4
_ID_ROLES = ("emitter", "sensor", "label")

_Rows = Int[np.ndarray, " pulses"]


class _Pulses(NamedTuple):
    """A table's columns, a row for each of its rows."""

    timing: Shaped[np.ndarray, " rows"]
    """Arrival times or PRIs, in the file's own unit and an exact type."""
    timed: Bool[np.ndarray, " rows"]
    by_arrival: bool
    measures: Float[np.ndarray, "rows 2"]
    """RF and PW, NaN where invalid."""
    exponents: tuple[int | None, ...]
    ids: Mapping[str, Shaped[np.ndarray, " rows"]]
    """Emitter, sensor and label, "" where there is none."""
    extras: Mapping[str, Float[np.ndarray, " rows"]]
    """Angle in degrees and amplitude, where the table has them."""


def _numbers(
    series: Mapping[str, pd.Series], options: Options
) -> dict[str, tuple[Shaped[np.ndarray, " rows"], Bool[np.ndarray, " rows"]]]:
    """The numeric roles, less any extra that holds text and that the user did not name."""
    optional = [role for role in EXTRA_ROLES if role in series and role not in options.columns]
    numeric = [role for role in ("toa", *PARAMETERS, *EXTRA_ROLES) if role in series]
    needed = {role: series[role] for role in numeric if role not in optional}
    for count in range(len(optional), 0, -1):
        for roles in itertools.combinations(optional, count):
            with contextlib.suppress(ValueError):
                return cells.to_numbers(needed | {role: series[role] for role in roles})
    return cells.to_numbers(needed)


def _pulses(frame: pd.DataFrame, options: Options) -> _Pulses:
    headers = [header if isinstance(header, str) else "" for header in frame.columns]
    if not any(headers) and not options.columns.keys() & {"toa", "pri"}:
        first_row = ", ".join(str(cell)[:30] for cell in frame.iloc[0, :12])
        raise UserError(
            f"it has no header, and its first row is: {first_row}. Say which column is which, "
            "counting from 0, as in --columns=toa=0,rf=1,pw=2 --units=toa=us,rf=MHz,pw=us."
        )
    found = find_columns(headers, options)
    series = {role: frame.iloc[:, i].rename(headers[i] or i) for role, (i, _) in found.items()}
    timing = "toa" if "toa" in found else "pri"
    roles = (timing, "rf", "pw")
    numbers = _numbers(series, options)
    if not numbers[timing][1].any():
        raise UserError(
            f"the column {series[timing].name!r} has no values. Export it again, or choose "
            f"another, as in --columns={timing}=Time."
        )
    exponents = {
        role: _NANOSECONDS if cells.is_clock(series[role]) else found[role].exponent
        for role in numbers
    }
    absent = np.full(len(frame), np.nan)
    rf, pw = (cells.to_floats(*numbers[role]) if role in found else absent for role in roles[1:])
    blank = np.full(len(frame), "", object)
    ids = {role: cells.to_ids(series[role]) if role in found else blank for role in _ID_ROLES}
    measures = np.stack([rf, np.where(pw >= 0, pw, np.nan)], axis=1)
    extras = {role: cells.to_floats(*numbers[role]) for role in EXTRA_ROLES if role in numbers}
    if "aoa" in extras:
        extras["aoa"] *= degrees_per_unit(options.units, headers[found["aoa"].position])
    return _Pulses(
        *numbers[timing], timing == "toa", measures, tuple(map(exponents.get, roles)), ids, extras
    )


def _id_order(name: str) -> tuple[bool, float, str]:
    is_number = name.removeprefix("-").replace(".", "", 1).isdecimal()
    return not is_number, float(name) if is_number else 0.0, name


def _split_by(ids: Shaped[np.ndarray, " rows"], rows: _Rows) -> list[_Rows]:
    """The rows of each id, ids in order."""
    groups = pd.Series(rows).groupby(ids[rows]).indices
    return [rows[groups[name]] for name in sorted(groups, key=_id_order)]


def _split_into_runs(labels: Shaped[np.ndarray, " rows"], rows: _Rows) -> list[_Rows]:
    """Stretches of one label, unless the labels alternate: then they mark simultaneous trains."""
    runs = np.split(rows, np.flatnonzero(labels[rows[1:]] != labels[rows[:-1]]) + 1)
    alternate = np.mean([len(run) < _SHORT_RUN for run in runs]) > 0.25
    return _split_by(labels, rows) if alternate else runs


def _groups(pulses: _Pulses, *, runs: bool) -> Iterator[_Rows]:
    """The rows of each train, in order of arrival."""
    emitters = pulses.ids["emitter"]
    usable = (emitters != _SPURIOUS) & ((emitters != "") | (emitters == "").all())
    has_gaps = np.isnan(pulses.measures)
    if pulses.by_arrival:
        rows = np.flatnonzero(usable & pulses.timed)
        # Of rows with one arrival time the first is kept, so the most complete must lead.
        rows = rows[np.argsort(has_gaps[rows].sum(axis=1), kind="stable")]
        rows = rows[np.argsort(pulses.timing[rows], kind="stable")]
    else:
        rows = np.flatnonzero(usable & (pulses.timed | ~has_gaps.all(axis=1)))
    for emitted in _split_by(emitters, rows):
        for seen in _split_by(pulses.ids["sensor"], emitted):
            yield from (_split_into_runs if runs else _split_by)(pulses.ids["label"], seen)


def _intervals_from_arrivals(pulses: _Pulses, rows: _Rows) -> tuple[_Rows, np.ndarray]:
    """The rows that are distinct pulses, and the intervals between them."""
    intervals = np.diff(pulses.timing[rows]).astype(np.float64)
    measures = pulses.measures[rows]
    clashes = (intervals == 0) & (np.abs(np.diff(measures, axis=0)) > 0).any(axis=1)
    if clashes.sum() > max(len(rows) / 2, _SHORT_RUN):
        raise UserError(
            "most pulses share their arrival time with a different pulse. Export the times with "
            "all their digits, or name the column that tells trains apart: --columns=emitter=NAME."
        )
    return rows[np.append(True, intervals > 0)], intervals[intervals > 0]


def _intervals_as_given(pulses: _Pulses, rows: _Rows) -> tuple[_Rows, np.ndarray]:
    """The rows that are pulses, and the interval after each. The last may have none."""
    intervals = cells.to_floats(pulses.timing[rows], pulses.timed[rows])
    # No interval on the first pulse means that each is the time since the pulse before.
    if np.isnan(intervals[0]) or intervals[0] == 0:
        intervals = np.append(intervals[1:], np.nan)
    valid = intervals > 0
    return rows[np.append(valid[:-1], True)], intervals[valid]


def _mend(values: Float[np.ndarray, " pulses"]) -> Float[np.ndarray, " pulses"]:
    """Fills each invalid value from the pulse before: dropping the pulse would falsify a PRI.

    A column that is mostly invalid becomes absent, since filling it would invent dwells.
    """
    valid = np.flatnonzero(~np.isnan(values))
    if 2 * len(valid) < len(values):
        return np.full_like(values, np.nan)
    before = np.searchsorted(valid, np.arange(len(values)), side="right") - 1
    return values[valid[np.maximum(before, 0)]]


def _train(pulses: _Pulses, rows: _Rows, source: str) -> PulseTrain:
    to_intervals = _intervals_from_arrivals if pulses.by_arrival else _intervals_as_given
    kept, intervals = to_intervals(pulses, rows)
    pri = np.append(intervals, intervals[-1] if len(intervals) else np.nan)[: len(kept)]
    measures = pulses.measures[kept]
    values = [pri, *map(_mend, measures.T)]
    invalid = np.isnan(measures)
    mended = invalid[:, ~invalid.all(axis=0)].any(axis=1)
    emitter, sensor, label = (ids[rows[0]] for ids in pulses.ids.values())
    pdw = np.stack(list(map(convert, values, pulses.exponents)), axis=1)
    measured = np.column_stack([np.arange(len(kept)) < len(intervals), ~invalid]) & ~np.isnan(pdw)
    start = np.float64(pulses.timing[kept[0]] if pulses.by_arrival else 0)
    extras = {role: column[kept] for role, column in pulses.extras.items()}
    return PulseTrain(
        pdw=pdw,
        units=tuple(
            None if exponent is None else unit
            for unit, exponent in zip(UNITS, pulses.exponents, strict=True)
        ),
        label=label,
        emitter=emitter or None,
        sensor=sensor or None,
        recording=f"{source}#{emitter}" if emitter else source,
        left_out=len(rows) - len(kept) + int(mended.sum()),
        measured=measured,
        start_time=float(convert(np.asarray(start), pulses.exponents[0])),
        aoa=extras.get("aoa"),
        amplitude=extras.get("amplitude"),
    )


def to_trains(
    frame: pd.DataFrame, options: Options, source: str, *, runs: bool = False
) -> list[PulseTrain]:
    """A train for each emitter, sensor and label; with `runs`, for each stretch of one label.

    Rows that belong to no train are counted on the first, so `left_out` sums to the table's count.
    """
    if frame.empty:
        raise UserError("it holds no pulses. Check the export, or leave it out.")
    if any(name not in (None, "line", "row", *frame.columns) for name in frame.index.names):
        frame = frame.reset_index()
    pulses = _pulses(frame, options)
    groups = list(_groups(pulses, runs=runs))
    if not groups:
        raise UserError(
            "every pulse is spurious (emitter -1) or has no emitter. Deinterleave it, or read it "
            "as one emitter with --columns=emitter= (an empty name)."
        )
    first, *others = (_train(pulses, rows, source) for rows in groups)
    strays = len(frame) - sum(map(len, groups))
    return [first._replace(left_out=first.left_out + strays), *others]
