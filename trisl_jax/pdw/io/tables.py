"""From a table with a row for each pulse to a train for each emitter."""

import contextlib
import itertools
import logging
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from trisl_jax.errors import UserError
from trisl_jax.pdw.io import cells, counters, intervals, unmeasured
from trisl_jax.pdw.io.batches import NoPulsesError, Sorter
from trisl_jax.pdw.io.columns import (
    EXTRA_ROLES,
    Options,
    convert,
    degrees_per_unit,
    find_columns,
    role_of,
)
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS, UNITS, PulseTrain

_SPURIOUS = "-1"
_NANOSECONDS = -3
_SHORT_RUN = 4
_ONE_BEARING = 0.98
"""The length of the mean direction of bearings that scatter by 11°."""
_ID_ROLES = ("emitter", "sensor", "label")

_Rows = Int[np.ndarray, " pulses"]


class Table(NamedTuple):
    """A table's columns, a row for each of its rows."""

    timing: Shaped[np.ndarray, " rows"]
    """Arrival times or PRIs, in the file's own unit and an exact type."""
    timed: Bool[np.ndarray, " rows"]
    by_arrival: bool
    measures: Float[np.ndarray, "rows 2"]
    """RF and PW, NaN where invalid. Whether a 0 is valid is judged for each train."""
    exponents: tuple[int | None, ...]
    ids: Mapping[str, pd.Categorical]
    """Emitter, sensor and label, "" where there is none."""
    extras: Mapping[str, Float[np.ndarray, " rows"]]
    """Angle in degrees and amplitude, where the table has them."""
    counter: counters.Unwrapped
    signed_rf: bool
    """Whether RF is an offset from the tuning."""
    float32: bool
    """Whether the arrival times were rounded to float32."""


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


def _padding(times: np.ndarray, measures: Float[np.ndarray, "rows 2"]) -> Bool[np.ndarray, " rows"]:
    """The rows of zeros that close a table whose array was made too long."""
    is_read = ((measures > 0) | (measures < 0)).any(axis=1)
    is_zero = (times == 0) & (measures == 0).any(axis=1) & ~is_read
    closing = np.logical_and.accumulate(is_zero[::-1])[::-1]
    return closing & (closing.sum() > 1 and is_read.any())


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """An index that has a name of its own, such as the arrival time, becomes a column."""
    is_data = any(name not in (None, "line", "row", *frame.columns) for name in frame.index.names)
    return frame.reset_index() if is_data else frame


def parse(frame: pd.DataFrame, options: Options) -> Table:
    if frame.empty:
        raise NoPulsesError("it holds no pulses. Check the export, or leave it out.")
    frame = with_index(frame)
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
    measures = np.full((len(frame), 2), np.nan)
    rf, pw = measures.T
    for role, column in {"rf": rf, "pw": pw}.items():
        if role in numbers:
            column[:] = cells.to_floats(*numbers.pop(role))
    pw[pw < 0] = np.nan
    blank = pd.Categorical.from_codes(np.zeros(len(frame), np.int8), [""])
    ids = {role: cells.to_ids(series[role]) if role in found else blank for role in _ID_ROLES}
    extras = {role: cells.to_floats(*numbers[role]) for role in EXTRA_ROLES if role in numbers}
    if "aoa" in extras:
        extras["aoa"] *= degrees_per_unit(options.units, headers[found["aoa"].position])
    times, timed = numbers[timing]
    counter = counters.Unwrapped.steady(len(frame))
    if by_arrival := timing == "toa":
        timed = timed & ~_padding(times, measures)
        counter = counters.unwrap(times, timed, [rf, pw, *extras.values()], list(ids.values()))
    return Table(
        timing=times,
        timed=timed & counter.usable,
        by_arrival=by_arrival,
        measures=measures,
        exponents=tuple(map(exponents.get, roles)),
        ids=ids,
        extras=extras,
        counter=counter,
        signed_rf=bool((rf < 0).any()),
        float32=by_arrival and intervals.were_float32(times[timed]),
    )


def _id_order(name: str) -> tuple[bool, float, str]:
    is_number = name.removeprefix("-").replace(".", "", 1).isdecimal()
    return not is_number, float(name) if is_number else 0.0, name


def _split_by(ids: pd.Categorical, rows: _Rows) -> list[_Rows]:
    """The rows of each id, ids in order."""
    rows = rows[np.argsort(ids.codes[rows], kind="stable")]
    codes = ids.codes[rows]
    groups = np.split(rows, np.flatnonzero(codes[1:] != codes[:-1]) + 1) if len(rows) else []
    return sorted(groups, key=lambda own: _id_order(ids[own[0]]))


def _split_into_runs(labels: pd.Categorical, rows: _Rows) -> list[_Rows]:
    """Stretches of one label, unless the labels alternate: then they mark simultaneous trains."""
    runs = np.split(rows, np.flatnonzero(labels[rows[1:]] != labels[rows[:-1]]) + 1)
    alternate = np.mean([len(run) < _SHORT_RUN for run in runs]) > 0.25
    return _split_by(labels, rows) if alternate else runs


def arrivals(pulses: Table) -> tuple[_Rows, Float[np.ndarray, " pulses"]]:
    """The rows that are pulses, in order of arrival, and the time of each since the first."""
    has_gaps = np.isnan(pulses.measures)
    if not pulses.by_arrival:
        rows = np.flatnonzero(pulses.timed | ~has_gaps.all(axis=1))
        pri = intervals.to_next(cells.to_floats(pulses.timing[rows], pulses.timed[rows]))
        return rows, np.append(0, np.nancumsum(pri[:-1].clip(0)))
    rows = np.flatnonzero(pulses.timed)
    lacking = (has_gaps | (pulses.measures == 0)).sum(axis=1, dtype=np.int8)
    # Of rows with one arrival time the first is kept, so the most complete must lead.
    rows = rows[np.argsort(lacking[rows], kind="stable")]
    rows = rows[np.argsort(pulses.timing[rows], kind="stable")]
    elapsed = (pulses.timing[rows] - pulses.timing[rows[:1]]).astype(np.float64, copy=False)
    if not pulses.counter.offset.any():
        return rows, elapsed
    elapsed += pulses.counter.offset[rows]
    order = np.argsort(elapsed, kind="stable")
    return rows[order], elapsed[order]


def sort_rows(pulses: Table, sort: Sorter) -> Int[np.ndarray, " rows"]:
    """Each row's emitter, −1 for none, or less for an echo. Each sensor is sorted apart."""
    (rows, times), numbers = arrivals(pulses), np.full(len(pulses.timed), -1)
    rf, pw = unmeasured.blank_unmeasured(pulses.measures, signed_rf=pulses.signed_rf).T
    columns = {"rf": rf, "pw": pw, **pulses.extras}
    for seen in _split_by(pulses.ids["sensor"][rows], np.arange(len(rows))):
        own = sort(times[seen], {name: x[rows[seen]] for name, x in columns.items()})
        numbers[rows[seen]] = np.where(own < 0, own, own + numbers.max() + 1)
    return numbers


def stated_emitters(pulses: Table) -> Int[np.ndarray, " rows"] | None:
    """Each row's emitter by the table's own column, as a number, or −1. None if it has none."""
    names, sensors = pulses.ids["emitter"], pulses.ids["sensor"]
    if (is_blank := names == "").all():
        return None
    numbers = pd.factorize(pd.factorize(sensors)[0] * len(names) + pd.factorize(names)[0])[0]
    return np.where(is_blank | (names == _SPURIOUS), -1, numbers)


def _are_brief(pulses: Table, numbers: Int[np.ndarray, " rows"]) -> bool:
    """Whether most pulses come from emitters too short to describe, at several bearings."""
    own = numbers[numbers >= 0]
    if (
        "aoa" not in pulses.extras
        or not len(own)
        or np.mean(np.bincount(own)[own] < MIN_PULSES) < 0.5
    ):
        return False
    directions = np.exp(1j * np.radians(pulses.extras["aoa"][numbers >= 0]))
    return bool(np.abs(np.nansum(directions)) < _ONE_BEARING * np.isfinite(directions).sum())


def _deinterleaved(pulses: Table, sort: Sorter) -> tuple[Table, int]:
    """The table with the emitters that are found, and how many pulses have none.

    With one emitter for each sensor and no echo, it stays as it is, and the fit tells the strays.
    """
    numbers = sort_rows(pulses, sort)
    has_echoes, numbers = np.any(numbers < -1), np.maximum(numbers, -1)
    is_short = has_echoes and np.bincount(numbers + 1)[1:].max(initial=0) < MIN_PULSES
    is_brief = is_short or _are_brief(pulses, numbers)
    is_large = np.bincount(numbers + 1) >= (1 if is_brief else MIN_PULSES)
    is_large[0] = False
    is_kept = is_large[numbers + 1]
    is_alone = is_large.sum() <= len(pd.unique(pulses.ids["sensor"][is_kept]))
    if is_alone and not (has_echoes and is_kept.any()):
        return pulses, 0
    names = np.where(is_large, np.arange(-1, len(is_large) - 1), -1).astype(str)
    sorted_out = pulses._replace(ids={**pulses.ids, "emitter": pd.Categorical(names)[numbers + 1]})
    return sorted_out, int(np.sum(pulses.timed & ~is_kept))


def _groups(pulses: Table, *, runs: bool) -> Iterator[_Rows]:
    """The rows of each train, in order of arrival."""
    emitters, rows = pulses.ids["emitter"], arrivals(pulses)[0]
    rows = rows[((emitters != _SPURIOUS) & ((emitters != "") | (emitters == "").all()))[rows]]
    for emitted in _split_by(emitters, rows):
        for seen in _split_by(pulses.ids["sensor"], emitted):
            yield from (_split_into_runs if runs else _split_by)(pulses.ids["label"], seen)


def _train(pulses: Table, rows: _Rows, source: str) -> PulseTrain:
    measures = unmeasured.blank_unmeasured(pulses.measures[rows], signed_rf=pulses.signed_rf)
    times, offset = pulses.timing[rows], pulses.counter.offset[rows]
    if pulses.by_arrival:
        stretch = pulses.counter.stretch[rows]
        found = intervals.from_arrivals(times, offset, stretch, measures, float32=pulses.float32)
        start = float(times[0]) + offset[0]
    else:
        found, start = intervals.as_given(cells.to_floats(times, pulses.timed[rows])), 0.0
    values = [found.pri, *measures[found.kept].T]
    extras = {role: column[rows[found.kept]] for role, column in pulses.extras.items()}
    emitter, sensor, label = (ids[rows[0]] for ids in pulses.ids.values())
    train = PulseTrain(
        pdw=np.stack(list(map(convert, values, pulses.exponents, strict=True)), axis=1),
        units=tuple(
            None if exponent is None else unit
            for unit, exponent in zip(UNITS, pulses.exponents, strict=True)
        ),
        label=label,
        emitter=emitter or None,
        sensor=sensor or None,
        recording=f"{source}#{emitter}" if emitter else source,
        left_out=len(rows) - len(found.kept),
        start_time=float(convert(np.asarray(start), pulses.exponents[0])),
        aoa=extras.get("aoa"),
        amplitude=extras.get("amplitude"),
        zeroed=unmeasured.zeroed(pulses.measures[rows]),
    )
    return unmeasured.mend(train, found.measured)


def _note_jumps(counter: counters.Unwrapped, source: str) -> None:
    """Says how a jump back in time was read, where the table leaves room for doubt."""
    log = logging.getLogger(__name__)
    if counter.stretch.any():
        log.warning(
            "%s: the times start again, as a counter does. The rows keep their order, and the "
            "interval across each jump is unknown.",
            source,
        )
    if counter.pasted.any():
        log.warning(
            "%s: the times start again with other pulses, so the parts are sorted together as "
            "emitters seen at once. To keep them apart, add an emitter column.",
            source,
        )


def _note_unread(headers: pd.Index, settled: Collection[str], source: str) -> None:
    """Names an extra that the table has, but that was left out."""
    roles = {role_of(header) for header in headers if isinstance(header, str)}
    for role in EXTRA_ROLES:
        if role in roles and role not in settled:
            logging.getLogger(__name__).warning(
                "%s: %s is not used: its column holds text, or there are several. Choose one with "
                "--columns=%s=NAME.",
                source,
                role,
                role,
            )


def to_trains(
    frame: pd.DataFrame,
    options: Options,
    source: str,
    *,
    runs: bool = False,
    sort: Sorter | None = None,
) -> Iterator[PulseTrain]:
    """A train for each emitter, sensor and label; with `runs`, for each stretch of one label.

    Rows that belong to no train are counted on the first, so `left_out` sums to the table's count.
    With `sort`, arrival times with no word on their emitters are deinterleaved.
    """
    pulses, unassigned, headers = parse(frame, options), 0, frame.columns
    del frame  # As text, it is larger than all that follows.
    is_unsorted = "emitter" not in options.columns and (pulses.ids["emitter"] == "").all()
    if sort and pulses.by_arrival and is_unsorted:
        pulses, unassigned = _deinterleaved(pulses, sort)
    groups = list(_groups(pulses, runs=runs))
    if not groups:
        refusal = NoPulsesError if len(pulses.timed) == 1 else UserError
        raise refusal(
            "every pulse is spurious (emitter -1) or has no emitter. Run `trisl pdw deinterleave`, "
            "or read it as one emitter with --columns=emitter= (an empty name)."
        )
    _note_jumps(pulses.counter, source)
    _note_unread(headers, [*pulses.extras, *options.columns], source)
    first, *others = (_train(pulses, rows, source) for rows in groups)
    strays = len(pulses.timed) - sum(map(len, groups)) - unassigned
    yield first._replace(left_out=first.left_out + strays, unassigned=unassigned)
    yield from others
