"""Tables of text that fit the terminal."""

import sys
from collections.abc import Iterator, Mapping, Sequence

import rich.box
import rich.console
import rich.table
from rich.cells import cell_len
from rich.text import Text

from trisl_jax.errors import printable

Columns = Mapping[str, Sequence[str]]

WIDTH = 120
"""Of a table that goes to a file or a pipe."""
_GAP = 3


def _width(columns: Columns, names: Sequence[str]) -> int:
    return sum(max(map(cell_len, [name, *columns[name]])) + _GAP for name in names) - _GAP


def _keys(columns: Columns) -> list[str]:
    """The fewest leading columns that tell the rows apart, or else the first."""
    names = list(columns)
    for count in range(1, len(names)):
        rows = list(zip(*(columns[name] for name in names[:count]), strict=True))
        if len(set(rows)) == len(rows):
            return names[:count]
    return names[:1]


def _has_wide_keys(columns: Columns, width: int) -> bool:
    """Whether a table goes on below, where its keys would take half of every block."""
    return _width(columns, list(columns)) > width and 2 * _width(columns, _keys(columns)) > width


def _blocks(columns: Columns, width: int) -> Iterator[tuple[list[str], list[str]]]:
    """The keys, and as many of the other columns as fit beside them, until all have been shown."""
    keys, block = _keys(columns), list[str]()
    for name in list(columns)[len(keys) :]:
        if block and _width(columns, [*keys, *block, name]) > width:
            yield keys, block
            block = []
        block.append(name)
    yield keys, block


def print_table(rows: Sequence[Mapping[str, str]], title: str | None = None) -> None:
    """A table that is too wide goes on below. Cells are plain text, never markup.

    Its rows are then numbered, if nothing short tells them apart. Columns that are empty
    throughout are left out.
    """
    names = dict.fromkeys(name for row in rows for name in row)
    every = {printable(name): [printable(row.get(name) or "") for row in rows] for name in names}
    columns = {name: cells for name, cells in every.items() if any(cells)}
    console = rich.console.Console(width=None if sys.stdout.isatty() else WIDTH)
    if columns and _has_wide_keys(columns, console.width):
        columns = {"#": [str(number) for number in range(1, len(rows) + 1)], **columns}
    if title:
        print(f"\n{title}\n")
    for number, (keys, block) in enumerate(_blocks(columns, console.width)):
        table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in keys + block:
            table.add_column(Text(name), overflow="fold")
        for cells in zip(*(columns[name] for name in keys + block), strict=True):
            if not number or any(cells[len(keys) :]):
                table.add_row(*map(Text, cells))
        if number:
            console.line()
        console.print(table)
