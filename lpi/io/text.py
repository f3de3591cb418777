"""Samples as text: a bare column, columns I and Q, or an oscilloscope's times and volts."""

import collections
import csv
import itertools
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from lpi.io import time_axis
from lpi.recordings import Recording, Stored, check_length, choose_rate, stored_recording
from trisl_jax.errors import UserError

MAX_TEXT_BYTES = 2**30

_HEAD_LINES = 1024
"""An instrument's settings, the headers and the first samples all lie within so many lines."""
_PROBED_LINES = 32
_DELIMITERS = (";", "\t", ",", "|", None)
# A comment needs its space, or a spreadsheet's #DIV/0! would vanish and shift the samples.
_COMMENTS = ("# ", "% ")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A")
_SPACED_CELL = re.compile(r'"[^"]*"|\S+(?:\s+[(\[][^)\]]*[)\]])?')
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([,.]\d{3})+")
_PART = re.compile(r"([iq])(?:\s*[(\[].*|_m?v)?")
_DESCRIPTOR = re.compile(
    r"(d?toa|pri|pw|rf|cf|aoa|doa)(?![a-z]|[ _]?(in|out))|freq|pulse.?(wid|sta)"
)
_SLOWEST_IN_SECONDS_HZ = 1e4
"""Times with no unit that would give a rate as low as this are likely not in seconds."""
_ENCODINGS = "as in --encoding=cp1252 or --encoding=utf-16 (encoding in Python)"
_REMEDY = (
    "Text must be one column of samples, columns headed I and Q, or a column of times and then "
    "the samples. For a table of pulse descriptors use `trisl pdw`."
)

_log = logging.getLogger(__name__)


class _Table(NamedTuple):
    """The columns of numbers, and what stands above them."""

    values: np.ndarray
    names: list[str]
    """For each column, its header with any unit from the row below; "" if it has none."""
    settings: dict[str, str]
    """What an instrument wrote about the capture, by lower-case name."""
    unfilled: int
    """How many rows with a time and no samples stood before the first full one."""
    unread: list[int]
    """The columns, counted from 1, that hold something else."""


def text_recordings(
    path: Path, sample_rate_hz: float | None, encoding: str | None = None
) -> list[Recording]:
    """A recording for each channel. Its times count from the first row."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise UserError(f"{path} is over the limit of 1 GiB for text. Save it as .npy.")
    stream = _open(path, encoding or "UTF-8")
    try:
        with stream:
            table = _parse(_lines(stream))
    except UnicodeError as error:
        raise UserError(
            f"{path} is not {encoding or 'UTF-8'} text. Name its encoding, {_ENCODINGS}."
        ) from error
    except (ValueError, csv.Error) as error:
        cause = str(error)[:100].rstrip(".")
        raise UserError(f"{path} is not text of samples ({cause}). {_REMEDY}") from error
    parts = {
        match[1]: column
        for column, name in enumerate(table.names)
        if (match := _PART.fullmatch(name))
    }
    if len(parts) < 2 and any(map(_DESCRIPTOR.match, table.names)):
        raise UserError(f"{path} holds pulse descriptors, not IQ samples. Use `trisl pdw`.")
    check_length(path, len(table.values))
    if len(table.names) == 1 and (parts or time_axis.is_time(table.names[0])):
        raise UserError(f"{path} has numbers under `{table.names[0]}` alone. {_REMEDY}")
    if table.unfilled:
        _log.warning(
            "%s starts with %d rows that lack samples, and are left out.", path, table.unfilled
        )
    time = _time_column(table)
    if len(parts) == 2:
        channels = [table.values[:, [parts["i"], parts["q"]]]]
    else:
        channels = _real_channels(table, time, path)
        if table.unread:
            _log.warning(
                "%s has columns that are not numbers, and are left out: %s.", path, table.unread
            )
    stated_hz = None if time is None else _stated_rate(table, time, sample_rate_hz, path)
    rate_hz = choose_rate(path, stated_hz, sample_rate_hz)
    return [
        stored_recording(Stored.of(samples), rate_hz, str(path))._replace(channel=channel)
        for channel, samples in enumerate(channels)
    ]


def _open(path: Path, encoding: str) -> TextIO:
    try:
        return path.open(encoding=encoding)
    except (LookupError, ValueError) as error:
        raise UserError(
            f"--encoding={encoding} is not a known text encoding. Name one, {_ENCODINGS}."
        ) from error


def _lines(stream: TextIO) -> Iterator[str]:
    """Those that hold something, without a byte order mark."""
    first = stream.readline().removeprefix("\ufeff")
    if "\0" in first:
        raise UnicodeError("UTF-16 with no byte order mark passes for UTF-8 with many zeros")
    return (line for line in itertools.chain([first], stream) if line.strip(',;| \t\n#"'))


def _parse(lines: Iterator[str]) -> _Table:
    head = list(itertools.islice(lines, _HEAD_LINES))
    probes = list(_uncommented(head))[-_PROBED_LINES:]
    delimiter = max(_DELIMITERS, key=lambda mark: _fit(probes, mark))
    patterns = collections.Counter(_numeric(_cells(line, delimiter)) for line in probes)
    if not (columns := next((found for found, _ in patterns.most_common() if found), ())):
        raise ValueError("it has no rows of numbers")
    rows = [_cells(line, delimiter) for line in head]
    first = next(
        number
        for number, row in enumerate(rows)
        if set(columns) <= set(_numeric(row)) and not head[number].startswith(_COMMENTS)
    )
    above = list(itertools.takewhile(lambda row: not _is_unfilled(row, columns), rows[:first]))
    if not all(_is_unfilled(row, columns) for row in rows[len(above) : first]):
        above = rows[:first]
    names, settings = _headers(above, columns)
    body = _uncommented(itertools.chain(head[first:], lines))
    commas = _has_decimal_commas([cell for row in rows[first:] for cell in row], delimiter)
    if commas and delimiter == ",":
        delimiter, body = ";", (";".join(row) for row in csv.reader(body))
    values = np.loadtxt(
        (line.replace(",", ".") for line in body) if commas else body,
        comments=None,
        delimiter=delimiter,
        usecols=columns,
        quotechar='"',
        ndmin=2,
    )
    unread = [number + 1 for number, cell in enumerate(rows[-1]) if cell and number not in columns]
    return _Table(values, names, settings, first - len(above), unread)


def _has_decimal_commas(cells: list[str], delimiter: str | None) -> bool:
    """Refuses numbers that all look like 1,234, or like 1.234 where semicolons part them."""
    commas, points = (
        [cell for cell in cells if mark in cell and _is_number(cell)] for mark in ",."
    )
    marked = commas or (points if delimiter == ";" else [])
    if marked and all(map(_THOUSANDS.fullmatch, marked)):
        raise ValueError(f"the mark in {marked[0]} may stand for thousands or decimals")
    return bool(commas)


def _uncommented(lines: Iterable[str]) -> Iterator[str]:
    return (line for line in lines if not line.startswith(_COMMENTS))


def _cells(line: str, delimiter: str | None) -> list[str]:
    line = line[2:] if line.startswith(_COMMENTS) else line
    if delimiter is None:
        return [cell.strip('"') for cell in _SPACED_CELL.findall(line)]
    return [cell.strip('" \t\n') for cell in next(csv.reader([line], delimiter=delimiter), [])]


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return cell == cell.strip(",")


def _numeric(row: list[str]) -> tuple[int, ...]:
    """The columns that hold a number, or a spreadsheet's error in place of one."""
    return tuple(
        column
        for column, cell in enumerate(row)
        if _is_number(cell) or _SPREADSHEET_ERROR.fullmatch(cell)
    )


def _fit(lines: list[str], delimiter: str | None) -> tuple[int, int]:
    """How many numbers a delimiter gives, and then how few other cells."""
    cells = [cell for line in lines for cell in _cells(line, delimiter) if cell]
    return sum(map(_is_number, cells)), -len(cells)


def _is_unfilled(row: list[str], columns: tuple[int, ...]) -> bool:
    return len(columns) > 1 and _numeric(row) == columns[:1] and sum(map(bool, row)) == 1


def _headers(rows: list[list[str]], columns: tuple[int, ...]) -> tuple[list[str], dict[str, str]]:
    """The columns' names and the instrument's settings, from the rows above the first samples."""
    wide = [[cell.lower() for cell in row] for row in rows if len(row) > columns[-1]]
    blank = [""] * len(columns)
    *_, upper, lower = [blank, blank, *([row[column] for column in columns] for row in wide)]
    settings = {row[0].lower(): row[1] for row in rows if len(row) > 1}
    if _is_header(lower):
        return lower, settings
    is_damaged = _is_number(lower[0]) or (_is_header(upper) and _numeric(lower))
    if is_damaged and len(columns) > 1 and not any(map(time_axis.unit_s, lower)):
        raise ValueError(f"the row {', '.join(lower)} is not all numbers")
    if not _is_header(upper):
        return lower, settings
    names = [f"{name} ({unit.strip('()[]')})" for name, unit in zip(upper, lower, strict=True)]
    return names, settings | dict(zip(*wide[-2:], strict=False))


def _is_header(cells: list[str]) -> bool:
    """Whether a row names the times, or I and Q. A row of units may stand below it."""
    return any(_PART.fullmatch(cell) or time_axis.is_time(cell) for cell in cells)


def _time_column(table: _Table) -> int | None:
    """The column with a header or a unit of time, or else a first one that rises evenly."""
    if len(table.names) == 1:
        return None
    for column, name in enumerate(table.names):
        if time_axis.is_time(name) or time_axis.unit_s(name):
            return column
    return 0 if time_axis.first_jump(table.values[:, 0]) is None else None


def _real_channels(table: _Table, time: int | None, path: Path) -> list[np.ndarray]:
    """Every column but the times and the rows' numbers."""
    if time is None and len(table.names) > 1:
        raise UserError(
            f"{path} has {len(table.names)} unnamed columns, or names that are not known. {_REMEDY}"
        )
    channels = [
        values
        for column, values in enumerate(table.values.T)
        if column != time and (time is None or (np.diff(values) != 1).any())
    ]
    if not channels:
        raise UserError(f"{path} has times but no samples. {_REMEDY}")
    return channels


def _stated_rate(table: _Table, time: int, given_hz: float | None, path: Path) -> float | None:
    """The rate that the times give, or None if the user must say."""
    times, name = table.values[:, time], table.names[time]
    if (jump := time_axis.first_jump(times)) is not None:
        problem = f"{path} has times that do not rise evenly, near {times[jump]:.9g}."
        if given_hz is None:
            raise UserError(
                f"{problem} Split it there, or give --sample_rate to take the rows as evenly "
                "spaced. For a table of pulse descriptors use `trisl pdw`."
            )
        _log.warning("%s Taking the rows as evenly spaced.", problem)
        return None
    unit_s = time_axis.unit_s(name) or time_axis.unit_s(table.settings.get("horizontal units", ""))
    if "sequence" in name and _is_number(increment := table.settings.get("increment", "")):
        unit_s = float(increment.replace(",", "."))  # Rigol numbers its rows, and states the step.
    rate_hz = time_axis.rate_hz(times, unit_s or 1.0)
    if unit_s:
        return rate_hz
    if given_hz is not None:
        return None
    if rate_hz <= _SLOWEST_IN_SECONDS_HZ:
        raise UserError(
            f"{path} does not state the unit of its times. Head them `Time (us)` or the like, or "
            "give the rate in Hz with --sample_rate (sample_rate_hz in Python)."
        )
    _log.warning(
        "%s does not state the unit of its times. Taking seconds, which gives %g Hz; "
        "if that is wrong, give --sample_rate.",
        path,
        rate_hz,
    )
    return rate_hz
