"""Tables laid out for people, as text or in a workbook: finding the header among the rest.

Cells stay text, and each frame's index is the line or row number that the user sees.
"""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from trisl_jax.errors import UserError
from trisl_jax.pdw.io.cells import ROWS_AT_ONCE, is_number
from trisl_jax.pdw.io.columns import Options, is_unit, is_wanted
from trisl_jax.pdw.io.decoding import read_decoded

MAX_TEXT_BYTES = 512 * 2**20
"""Lower than the limit on arrays, since text takes many times its size to parse."""
HEAD_ROWS = 200
"""How far down the header is looked for."""

_COMPACT_TEXT = pd.ArrowDtype(pa.string())
"""Its cells take four bytes less than pandas' own, which is a quarter of a table of numbers."""
_TOTAL = r"(?i)(grand )?(totals?|sum|mean|average):?"

_Rows = Sequence[Sequence[str]]


class _Layout(NamedTuple):
    headers: list[str]
    """All "" if the table has no header."""
    start: int
    """The first row of pulses."""


def _check_text_size(size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise UserError(
            f"it holds {size / 2**20:.0f} MiB of text, and the limit is {MAX_TEXT_BYTES // 2**20} "
            "MiB. Split it into several files, or save it as Parquet or HDF5."
        )


def _has_number(row: Sequence[str]) -> bool:
    return any(map(is_number, row))


def _with_units(rows: _Rows, header: int) -> _Layout:
    """The layout under a header, which takes in a row of units below it."""
    names, below = rows[header], rows[header + 1]
    if _has_number(below) or not (any(map(is_unit, below)) or "-" in below):
        return _Layout(list(names), header + 1)
    units = dict(enumerate(below))
    names = [f"{name} ({units[i]})" if units.get(i) else name for i, name in enumerate(names)]
    return _Layout(names, header + 2)


def _roles_named(row: Sequence[str], options: Options) -> int:
    """Zero for a row of values, even one whose label, such as "track", could be a header."""
    named = sum(is_wanted(cell, options) for cell in row)
    return named if named > sum(map(is_number, row)) else 0


def _find_layout(rows: _Rows, options: Options) -> _Layout:
    """The header is the row that names most roles, or else the row above the first numbers."""
    numeric = [i for i, row in enumerate(rows) if _has_number(row)]
    if not numeric:
        raise UserError("it has no rows of numbers. Export it again, with a row for each pulse.")
    scores = [_roles_named(row, options) for row in rows[: numeric[-1]]]
    if any(scores):
        best = [i for i, score in enumerate(scores) if score == max(scores)]
        # A title may name as many roles as the header, which is then the lower of the two.
        start = next(i for i in numeric if i > best[0])
        return _with_units(rows, max(i for i in best if i < start))
    start, width = numeric[0], len(rows[numeric[0]])
    above = [i for i in range(start) if any(rows[i])]
    if above and len(rows[above[-1]]) >= width:
        return _with_units(rows, above[-1])
    return _Layout([""] * width, start)


def _body(cells: pd.DataFrame, layout: _Layout, index_name: str) -> pd.DataFrame:
    """The rows of pulses, under their headers."""
    filled = np.any([(column != "").to_numpy(bool) for _, column in cells.items()], axis=0)
    cells = cells.iloc[: len(np.trim_zeros(filled, "b"))]
    # A spreadsheet's closing sums would pass for one more pulse.
    is_total = cells.tail(2).map(lambda cell: bool(re.fullmatch(_TOTAL, cell.strip()))).any(axis=1)
    if is_total.tolist() == [False, True]:
        cells.iloc[-1] = ""
    first = layout.start + 1
    index = pd.RangeIndex(first, first + len(cells), name=index_name)
    return cells.set_axis(index).set_axis(layout.headers, axis=1)


def _split(line: str, separator: str) -> list[str]:
    # Both numpy.savetxt and MATLAB put a comment mark before the header.
    line = line.lstrip("#%")
    if separator == " ":
        # A unit in brackets belongs to the name before it, unless the row is all units.
        cells = re.findall(r'"[^"]*"|[(\[]\S+|\S+(?: [(\[]\S+)?', line)
        return [cell.strip('"') for cell in cells]
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _separator(lines: Sequence[str]) -> str:
    """The mark between cells. The comma is tried last, since it may mark decimals."""
    filled = [line for line in lines if line.strip()]
    body = filled[len(filled) // 2 :]
    marks = (mark for mark in ";\t|," if 2 * sum(mark in line for line in body) > len(body))
    # A lone column needs no mark, and spaces would break up a header such as "Time of Arrival".
    is_lone = 2 * sum(len(line.split()) == 1 for line in body) > len(body)
    return next(marks, ";" if is_lone else " ")


def _ragged(line: int | str, width: int) -> UserError:
    return UserError(
        f"line {line} does not have the {width} cells of the table's first row. Correct it, or "
        "save the table with semicolons between cells, which names and numbers rarely hold."
    )


def _checked(cells: pd.DataFrame, separator: str, layout: _Layout) -> pd.DataFrame:
    """Some rows without their spare column."""
    width = len(layout.headers)
    if not isinstance(cells.index, pd.RangeIndex):
        raise _ragged(layout.start + 1, width)
    ragged = cells.pop(width) != ""
    if separator == " ":
        # Here a missing cell would shift the rest into the wrong columns.
        ragged |= (cells[0] != "") & (cells[width - 1] == "")
    if ragged.any():
        raise _ragged(layout.start + 1 + ragged.idxmax(), width)
    return cells.astype(_COMPACT_TEXT)


def _parse(body: io.BytesIO, separator: str, layout: _Layout) -> pd.DataFrame:
    width = len(layout.headers)
    try:
        # The spare column takes a trailing separator, and shows rows with a cell too many.
        with pd.read_csv(
            body,
            sep=r"\s+" if separator == " " else separator,
            names=range(width + 1),
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=ROWS_AT_ONCE,
        ) as parts:
            return pd.concat(_checked(cells, separator, layout) for cells in parts)
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise _ragged(layout.start + int(line[1]), width) from error
        raise


def read_text(path: Path, options: Options) -> pd.DataFrame:
    """A table of delimited text."""
    _check_text_size(path.stat().st_size)
    stream = io.BytesIO(text := read_decoded(path, options.encoding).encode())
    lines = list(itertools.islice(stream, HEAD_ROWS))
    head = [line.decode().removesuffix("\n") for line in lines]
    separator = _separator(head)
    layout = _find_layout([_split(line, separator) for line in head], options)
    if separator == "," and len(layout.headers) == 1:
        separator = ";"  # In a lone column, a comma can only be part of a number.

    last = text[text.rfind(b"\n") + 1 :].decode()
    if _has_number(row := _split(last, separator)) and len(row) < len(layout.headers):
        raise UserError(f"it is cut short, at {last[:60]!r}. Copy it again, or delete that line.")
    stream.seek(sum(map(len, lines[: layout.start])))
    return _body(_parse(stream, separator, layout), layout, "line")


def read_workbook(path: Path, options: Options) -> pd.DataFrame:
    """The one sheet of a workbook that holds pulses."""
    with zipfile.ZipFile(path) as archive:
        _check_text_size(sum(member.file_size for member in archive.infolist()))
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="openpyxl"
    )
    tables = {}
    for name, cells in sheets.items():
        rows = [[str(cell).strip() for cell in row] for row in cells.head(HEAD_ROWS).to_numpy()]
        if any(map(_has_number, rows)):
            layout = _find_layout(rows, options)
            tables[name] = _body(cells.iloc[layout.start :].fillna(""), layout, "row")
    names = [name for name in tables if any(is_wanted(header, options) for header in tables[name])]
    names = names or list(tables)
    if not names:
        raise UserError("no sheet has rows of numbers. Export it again, with a row for each pulse.")
    if len(names) > 1:
        raise UserError(
            f"the sheets {', '.join(map(repr, names))} could each hold the pulses. "
            "Save the one you want as a file of its own."
        )
    return tables[names[0]]
