"""`predict`: a record for each train, as the command line prints it in JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trisl_jax._host.files import PathLike
from trisl_jax.evaluation.decisions import UNKNOWN, decision
from trisl_jax.pdw import measurements, recogniser
from trisl_jax.pdw.io.readers import ByRole, as_trains
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS, PulseTrain
from trisl_jax.pdw.simulator import kind_table
from trisl_jax.pdw.timeline import segments
from trisl_jax.pdw.windows import has_parameters
from trisl_jax.training.saved import Model

Record = dict[str, Any]
ModeTable = Mapping[str, Sequence[str]]

_TOO_SHORT = f"Fewer than {MIN_PULSES} pulses: too few to tell."
_MIXED = "This looks like several emitters. Deinterleave it, or name its emitter column."
_STRANGE = "Its modulation is unlike that of any class the model learnt."


def _mode(record: Record, modes: ModeTable) -> str | None:
    """The first mode of the table that has these three kinds."""
    found = [record[name] and record[name]["closest"] for name in PARAMETERS]
    return next((name for name, kinds in modes.items() if list(kinds) == found), None)


def _describe(model: Model, trains: Sequence[PulseTrain], modes: ModeTable) -> list[Record]:
    decisions, found = recogniser.decide_kinds(model, [train.pdw for train in trains])
    records = []
    for train, windows, chances, known in zip(trains, found, *decisions, strict=True):
        has = has_parameters(train.pdw)
        restored = measurements.restore(train.pdw, windows)
        record: Record = {
            "missing_ratio": measurements.missing_ratio(restored) if known and has[0] else None
        }
        for number, name in enumerate(PARAMETERS):
            answer: Record = decision(model.classes, chances[number], known) | {
                "unit": train.units[number]
            }
            numbers = (
                measurements.measure(restored, number, answer["label"])
                if known and has[number]
                else {"mean": None}
            )
            record[name] = answer | numbers if has[number] else None
        record["mode"] = _mode(record, modes) if known else None
        if not known:
            record["note"] = _TOO_SHORT if len(train.pdw) < MIN_PULSES else _MIXED
        records.append(record)
    return records


def _classify(model: Model, trains: Sequence[PulseTrain]) -> list[Record]:
    records = []
    decisions = recogniser.recognise(model, [train.pdw for train in trains])
    for train, chances, known in zip(trains, *decisions, strict=True):
        record = decision(model.classes, chances, known) | {
            "calibrated": model.fitted["calibrated"]
        }
        if not known:
            record["note"] = _TOO_SHORT if len(train.pdw) < MIN_PULSES else _STRANGE
        records.append(record)
    return records


def _as_decision(record: Record) -> Record:
    """Three kinds as one answer: the mode's name if the table has it, else the triple."""
    parts = [record[name] for name in PARAMETERS]
    closest = record["mode"] or "/".join(part["closest"] if part else "none" for part in parts)
    confidence = round(float(np.prod([part["confidence"] for part in parts if part])), 4)
    label = UNKNOWN if "note" in record else closest
    return {"label": label, "closest": closest, "confidence": confidence, **record}


def _timeline(model: Model, train: PulseTrain, modes: ModeTable) -> Record:
    spans = segments(model, train.pdw)
    parts = [train._replace(pdw=train.pdw[start:stop]) for start, stop in spans]
    if recogniser.names_kinds(model):
        answers = [_as_decision(record) for record in _describe(model, parts, modes)]
    else:
        answers = _classify(model, parts)
    pairs = zip(spans, answers, strict=True)
    return {"segments": [{"start": start, "stop": stop, **a} for (start, stop), a in pairs]}


def read_unlabelled(
    data: Any, *, columns: ByRole, units: ByRole, encoding: str | None = None
) -> list[PulseTrain]:
    """The trains as `predict` sees them: a label column must not do the model's splitting."""
    return as_trains(data, columns={"label": "", **(columns or {})}, units=units, encoding=encoding)


def predict(
    data: Any,
    model: PathLike | Model = "modulations",
    *,
    timeline: bool = False,
    modes: ModeTable | None = None,
    columns: ByRole = None,
    units: ByRole = None,
    encoding: str | None = None,
) -> list[Record]:
    """A record for each train or emitter in a file, a DataFrame, an array or `PulseTrain`s.

    Args:
        model: A `train` workdir, a shipped model's name, or a loaded model.
        timeline: Whether to split each train where its mode changes.
        modes: Names for triples of (PRI, RF, PW) kinds, which `modulations` reports as `mode`.
        columns, units, encoding: As for `read_trains`.
    """
    model = recogniser.load(model)
    trains = read_unlabelled(data, columns=columns, units=units, encoding=encoding)
    if not trains:
        return []
    recogniser.check_trains(model, trains)
    modes = modes or model.config["data"]["modes"]
    kind_table(modes)
    if timeline:
        answers = [_timeline(model, train, modes) for train in trains]
    elif recogniser.names_kinds(model):
        answers = _describe(model, trains, modes)
    else:
        answers = _classify(model, trains)
    return [
        {"emitter": train.emitter, "pulses": len(train.pdw)}
        | ({"sensor": train.sensor} if train.sensor is not None else {})
        | answer
        | ({"left_out": train.left_out} if train.left_out else {})
        for train, answer in zip(trains, answers, strict=True)
    ]
