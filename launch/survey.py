"""`trisl survey`: `predict` on a recording, with a record for each emitter."""

import collections
import dataclasses
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import lpi
from trisl_jax._host.streams import Reached
from trisl_jax.survey import Survey
from trisl_jax.track.predicting import Findings

from . import output, predict, pulse_rows, tracks
from .arguments import Call
from .listings import Listing
from .output import Record, quantity
from .tables import print_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from trisl_jax.evaluation.report import Section
    from trisl_jax.models.recogniser import Recogniser

_NO_EMITTER = "unassigned"
_STEADY = ("constant", "unknown")


def _interval(record: Record) -> str:
    if not record["pri"] or record["pri"]["label"] != "unknown" or not record["interval_s"]:
        return ""
    return f"unknown; usually {quantity(record['interval_s'], 's', 4)} apart"


def _row(record: Record) -> dict[str, str]:
    train, pulse = output.readable([record])[0], pulse_rows.rows_of(record["waveform"])[0]
    agile = [name for name in ("rf", "pw") if record[name] and record[name]["label"] not in _STEADY]
    return {
        "emitter": record["emitter"],
        "waveform": pulse["answer"],
        **{name: pulse[name] for name in ("centre", "bandwidth", "width")},
        "PRI": _interval(record) or train["PRI"],
        **{name.upper(): train[name.upper()] for name in agile},
        "SNR": pulse["SNR (in band)"].partition(" ")[0] + " dB" * bool(pulse["SNR (in band)"]),
        "pulses": str(record["pulses"] or ""),
        "on": f"{quantity(record['start_s'], 's', 4)} to {quantity(record['stop_s'], 's', 4)}",
        "mode": train["mode"],
        "details": pulse["details"],
        "note": train["note"],
    }


def readable(records: Sequence[Record]) -> list[dict[str, str]]:
    """A row for each emitter, or for each segment of its timeline."""
    has_files = len({record["file"] for record in records}) > 1
    return [
        {"file": record["file"] if has_files else ""} | _row({**record, **part, **_span(part)})
        for record in records
        for part in record.get("segments", [{}])
    ]


def _span(segment: Record) -> dict[str, Any]:
    if not segment:
        return {}
    times = {f"{end}_s": segment[f"{end}_time"] / 1e6 for end in ("start", "stop")}
    return times | {"pulses": segment["stop"] - segment["start"], "segments": [{}]}


class Emitters(Listing):
    """Holds the pulses of each file, and prints its emitters at the end."""

    def __init__(self, style: str, model: "Recogniser", classes: Any, **options: Any) -> None:
        super().__init__(style)
        self._surveys = collections.defaultdict[str, Survey](lambda: Survey(model, classes))
        self._options = options
        self._pulses: list[Record] = []

    def extend(self, examples: Sequence[Any], records: Sequence[Record]) -> None:
        if records:
            self._surveys[records[0]["file"]].add(examples, records)

    def sort_out(self) -> list[Record]:
        for file, gathered in self._surveys.items():
            emitters, pulses = gathered.emitters(**self._options)
            self._held += [{"file": file, **record} for record in emitters]
            names = {
                own["emitter"]: f"{own['emitter']}: {own['waveform']['label']}" for own in emitters
            }
            self._pulses += [
                own | {"name": names.get(own["emitter"], _NO_EMITTER)} for own in pulses
            ]
            if not emitters:
                predict.say(f"none of the {len(pulses):,} signals in {file} belongs to an emitter.")
        return self._held

    def close(self) -> None:
        self.sort_out()
        if self._style != "table":
            output.print_records(self._held, self._style)
        elif self._held:
            print_table(readable(self._held))
            output.print_unassigned(self._held)
        sys.stdout.flush()

    def pulses(self, found: Findings[Any]) -> list[Record]:
        return self._pulses

    def figure(self, track: Any, found: Findings[Any], reading: dict[str, Any]) -> "Figure | None":
        named: list[Any] = [{**own, "label": own["name"]} for own in self._pulses]
        shown = dataclasses.replace(found, records=named, examples=[], answers=[], count=0)
        return lpi.TRACK.plot_findings(shown, labels_each=False, **reading)

    def sections(self, run: Any, figure: "Figure | None", text: str) -> list["Section"]:
        from trisl_jax.evaluation.report import Section  # matplotlib is slow to import.

        return [Section("Emitters", text, figure, readable(self._held))]


def pictured(file: str) -> tuple[list[dict[str, str]], Any]:
    """The table and the figure of one recording, by the shipped models."""
    listing = Emitters("", model := lpi.load(), None)
    for step in lpi.TRACK.answer(file, model, {}):
        if not isinstance(step, Reached):
            listing.extend(step[0], [{"file": file, **record} for record in step[1]])
    return readable(listing.sort_out()), listing.figure(lpi.TRACK, Findings({file: None}), {})


def survey(call: Call) -> int:
    def listing(model: "Recogniser") -> Emitters:
        classes = tracks.predict_options(call, model)["classes"]
        return Emitters(call.flags.format, model, classes, **tracks.train_options(call))

    return predict.run_files(call, listing)
