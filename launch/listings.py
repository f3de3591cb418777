"""Records on stdout. Pulses are printed as they come, and a listing is valid wherever it ends."""

import collections
import csv
import json
import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from trisl_jax._host.files import as_text
from trisl_jax.errors import printable
from trisl_jax.evaluation.frames import with_overlapping
from trisl_jax.models.decisions import UNKNOWN
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.track.predicting import Findings

from . import output, pulse_rows
from .arguments import Call
from .output import Record
from .tables import WIDTH

LONG_LISTING = 10
"""A table of more rows than this ends with a count by class."""

_WIDTHS = {"start": 11, "width": 8, "centre": 12, "bandwidth": 9, "SNR (in band)": 15, "fit": 4}
_GAP = "  "
_WIDEST_ANSWER = 32
_LEAST_DETAILS = 24


def _rule() -> str:
    return "─" if (sys.stdout.encoding or "utf").lower().startswith("utf") else "-"


def _wrapped(details: str, room: int) -> list[str]:
    """Lines that break only after a comma."""
    lines = [""]
    for part in details.split(", "):
        if lines[-1] and cell_len(lines[-1] + part) >= room:
            lines.append("")
        lines[-1] += f"{part}, "
    return [line.rstrip() for line in lines[:-1]] + [lines[-1].removesuffix(", ")]


class Listing:
    """Holds the records, and prints them at the end."""

    def __init__(self, style: str = "") -> None:
        self._style = style
        self._held: list[Record] = []

    def add(self, record: Record) -> None:
        self._held.append(record)

    def extend(self, examples: Sequence[Any], records: Sequence[Record]) -> None:
        for record in records:
            self.add(record)

    def close(self) -> None:
        output.print_records(self._held, self._style)

    def pulses(self, found: Findings[Any]) -> list[Record]:
        """The records for annotations and for a table of pulses."""
        return found.records

    def figure(self, track: Any, found: Findings[Any], reading: dict[str, Any]) -> Any:
        return track.plot_findings(found, **reading)

    def sections(self, run: Any, figure: Any, text: str) -> Any:
        """Those of the report."""
        found, words = run.found, pulse_rows if run.call.track == "lpi" else output
        return run.track.reporter().of_predictions(
            run.model, found.examples, found.answers, figure, words.readable(found.records), text
        )


class _Json(Listing):
    """One record to a line. The comma leads, so that each line is finished when it is printed."""

    _has_begun = False

    def add(self, record: Record) -> None:
        print(("," if self._has_begun else "[\n ") + json.dumps(record, allow_nan=False))
        self._has_begun = True

    def close(self) -> None:
        print("]" if self._has_begun else "[]")


class _Csv(Listing):
    _header: Sequence[str] = ()

    def add(self, record: Record) -> None:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        if not self._header:
            self._header = [*(name for name in record if name != "overlapping"), "overlapping"]
            writer.writerow(self._header)
        further = record.get("overlapping")
        row = output.csv_row({**record, "overlapping": json.dumps(further) if further else None})
        writer.writerow(as_text(row.get(name)) for name in self._header)

    def close(self) -> None:
        pass


class _Table(Listing):
    """Its widths are fixed before the first row. On a terminal, the last column wraps."""

    def __init__(self, model: Recogniser, *, names_files: bool) -> None:
        longest = max(cell_len(printable(f"{name} (100%)")) for name in model.classes)
        self._widths = {"answer": min(max(longest, len(UNKNOWN)), _WIDEST_ANSWER), **_WIDTHS}
        self._indent = sum(self._widths.values()) + len(_GAP) * len(self._widths)
        self._columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        self._is_calibrated, self._names_files, self._file = model.calibrated, names_files, None
        self._counts = collections.Counter[str]()

    def _print(self, cells: Mapping[str, str]) -> None:
        line, edge = "", 0
        for name, width in self._widths.items():  # A long cell takes room from the next.
            line, edge = line + printable(cells[name]) + _GAP, edge + width + len(_GAP)
            line += " " * (edge - cell_len(line))
        details = [printable(cells["details"])]
        if self._columns and (room := self._columns - self._indent) >= _LEAST_DETAILS:
            details = _wrapped(details[0], room)
        print((line + ("\n" + " " * self._indent).join(details)).rstrip())

    def add(self, record: Record) -> None:
        if not self._counts:
            self._print({name: name for name in (*self._widths, "details")})
            print(_rule() * min(self._columns or WIDTH, WIDTH))
        if self._names_files and record["file"] != self._file:
            print("\n" * bool(self._counts) + printable(f"{record['file']}:"))
        self._file = record["file"]
        for row in pulse_rows.rows_of(record):
            self._print(row)
        self._counts.update(own["label"] for own in with_overlapping([record]))

    def close(self) -> None:
        if self._counts.total() > LONG_LISTING:
            each = ", ".join(f"{count:,} {name}" for name, count in self._counts.most_common())
            print("\n" + printable(f"{self._counts.total():,} signals: {each}"))
        if self._counts and not self._is_calibrated:
            print(output.UNCALIBRATED)


def listing(call: Call, model: Recogniser) -> Listing:
    """The one for the command's track and format."""
    if call.track == "pdw":
        return Listing(call.flags.format)
    if call.flags.format == "table":
        return _Table(model, names_files=len(call.files) > 1)
    return _Json() if call.flags.format == "json" else _Csv()
