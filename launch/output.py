"""Results as tables, JSON and CSV on stdout."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trisl_jax._host import hosts
from trisl_jax._host.files import write_csv
from trisl_jax.errors import printable
from trisl_jax.evaluation.frames import by_segment, flat_rows
from trisl_jax.evaluation.sweep import Sweep
from trisl_jax.models.calibration import MIN_LABELS
from trisl_jax.models.recogniser import Recogniser

from .tables import print_table

if TYPE_CHECKING:
    from trisl_jax.evaluation.report import Section

Record = Mapping[str, Any]

UNCALIBRATED = (
    "Confidence is uncalibrated, and only ranks the answers. Calibration needs the `default` "
    f"recipe and {MIN_LABELS} labels a class, from more than one recording."
)


def print_sweep(sweep: Sweep) -> None:
    print_table(sweep.readable())
    if not all(cell.decisions.known.all() for cell in sweep.cells):
        print("Accuracy counts the closest class, even where the answer is `unknown`.")
    print(f"Expected calibration error: {sweep.readable_calibration()}")
    if sweep.untaught:
        print_table(sweep.readable_untaught(), "These labels are no classes of the model's:")


def print_model(model: Recogniser, workdir: str, track: str) -> None:
    print(printable(f"Saved a model of {', '.join(model.classes)} in {workdir}"))
    if model.assessment:
        print_table(model.assessment.readable(model.classes), "On labels that were left out:")
        print("", *map(printable, model.assessment.sentences(model.classes)), sep="\n")
    if not model.calibrated:
        print(UNCALIBRATED)
    encoder = f" --encoder={model.own_encoder}" if model.own_encoder else ""
    print(f"Next: trisl {track} predict FILE --model={workdir}{encoder}")


def leave_report(path: Path, title: str, sections: Iterable["Section"]) -> None:
    """Writes a run's page, unless that name is taken by a file of the user's own."""
    from trisl_jax.evaluation import report  # matplotlib is slow to import.

    if report.is_replaceable(path, title):
        with hosts.alone():
            report.write_report(path, title, sections, overwrite=True)
        print(f"Open {path} in a browser.", file=sys.stderr)
    else:
        print(
            f"trisl: {path} is not this run's page, and stays. Move it to get one.", file=sys.stderr
        )


def quantity(value: float | None, unit: str, digits: int = 5) -> str:
    if value is None:
        return ""
    prefixes = {
        "P": 1e15,
        "T": 1e12,
        "G": 1e9,
        "M": 1e6,
        "k": 1e3,
        "": 1,
        "m": 1e-3,
        "µ": 1e-6,
        "n": 1e-9,
    }
    prefix = next((name for name, size in prefixes.items() if abs(value) >= size), "")
    return f"{value / prefixes[prefix]:.{digits}g} {prefix}{unit}"


def _answer(record: Record) -> str:
    closest = f", closest {record['closest']}" if record["label"] != record["closest"] else ""
    return f"{record['label']}{closest} ({record['confidence']:.0%})"


def _parameter(record: Record | None) -> str:
    if not record:
        return ""
    unit = f" {record['unit']}".replace("us", "µs") if record["unit"] else ""
    values = record.get("levels") or record.get("range") or [record["mean"]]
    joint = " to " if "range" in record else ", "
    text = joint.join(f"{value:.5g}" for value in values if value is not None)
    if "jitter_width" in record:
        text += f" ± {record['jitter_width'] / 2:.3g}"
    counts = [f"{name} {record[name]:g}" for name in ("dwell", "period") if record.get(name)]
    return "; ".join([_answer(record) + (f": {text}{unit}" if text else ""), *counts])


def _readable(record: Record) -> dict[str, str]:
    cells = {
        name: str(record[name])
        for name in ("file", "emitter", "sensor", "pulses", "start", "stop")
        if record.get(name) is not None
    }
    if "start" in cells:
        del cells["pulses"]  # They are those of the whole train, and not of this segment.
    unit = (record.get("pri") or {}).get("unit") or ""
    for name in ("start_time", "stop_time"):
        if record.get(name) is not None:
            cells[name.replace("_", " ")] = f"{record[name]:.12g} {unit}".replace(
                "us", "µs"
            ).strip()
    is_named_by_kinds = "label" in record and "calibrated" not in record
    is_triple = is_named_by_kinds and not record["mode"]  # Its three kinds have columns.
    cells["answer"] = _answer(record) if "label" in record and not is_triple else ""
    cells |= {name.upper(): _parameter(record.get(name)) for name in ("pri", "rf", "pw")}
    if record.get("missing_ratio") is not None:
        cells["missing"] = f"{record['missing_ratio']:.0%}"
    cells["unexplained"] = str(record.get("unexplained") or "")
    cells["AOA"] = f"{record['aoa']:.1f}°" if "aoa" in record else ""
    cells["amplitude"] = f"{record['amplitude']:.4g}" if "amplitude" in record else ""
    cells["mode"] = "" if is_named_by_kinds else record.get("mode") or ""
    return cells | {
        "rows left out": str(record.get("left_out", "")),
        "note": record.get("note", ""),
    }


def csv_row(row: Record) -> dict[str, Any]:
    """A list's values share one cell. On a terminal, text is also made safe to show."""
    cells = {k: " ".join(map(str, v)) if isinstance(v, list) else v for k, v in row.items()}
    if not sys.stdout.isatty():
        return cells
    return {k: printable(v) if isinstance(v, str) else v for k, v in cells.items()}


def readable(records: Sequence[Record]) -> list[dict[str, str]]:
    """A row of text for each pulse train, or for each of its segments."""
    rows = by_segment(records)
    one_file = len({row["file"] for row in rows}) == 1
    return [_readable({**row, "file": None} if one_file else row) for row in rows]


def print_unassigned(records: Sequence[Record]) -> None:
    for record in records:
        if count := record.get("unassigned"):
            print(printable(f"In {record['file']}, no emitter claims {count:,} of the pulses."))


def print_records(records: Sequence[Record], style: str) -> None:
    """Pulse trains, all at once: the columns depend on what they hold."""
    rows = by_segment(records)
    if style == "json":
        print(json.dumps(records, indent=1, allow_nan=False))
    elif style == "csv" and rows:
        write_csv(sys.stdout, map(csv_row, flat_rows(records)))
    elif rows:
        print_table(readable(records))
        print_unassigned(records)
        if not all(row.get("calibrated", True) for row in rows):
            print(UNCALIBRATED)
