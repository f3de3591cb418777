"""`predict`: a record for each train, as the command line prints it in JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trisl_jax._host.files import PathLike
from trisl_jax.evaluation.decisions import UNKNOWN, decision
from trisl_jax.pdw import recogniser
from trisl_jax.pdw.fitting.answers import TOO_SHORT, answer
from trisl_jax.pdw.io.readers import ByRole, as_trains
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS, PulseTrain
from trisl_jax.pdw.simulator import kind_table
from trisl_jax.pdw.timeline import segments
from trisl_jax.training.saved import Model

Record = dict[str, Any]
ModeTable = Mapping[str, Sequence[str]]

_STRANGE = "Its modulation is unlike that of any class the model learnt."


def _describe(
    model: Model, trains: Sequence[PulseTrain], modes: ModeTable, *, are_segments: bool = False
) -> list[Record]:
    proposals = recogniser.propose(model, [train.pdw for train in trains])
    return [
        answer(train, proposal, modes, is_segment=are_segments).record
        for train, proposal in zip(trains, proposals, strict=True)
    ]


def _classify(model: Model, trains: Sequence[PulseTrain]) -> list[Record]:
    records = []
    decisions = recogniser.recognise(model, [train.pdw for train in trains])
    for train, chances, known in zip(trains, *decisions, strict=True):
        record = decision(model.classes, chances, known) | {
            "calibrated": model.fitted["calibrated"]
        }
        if not known:
            record["note"] = TOO_SHORT if len(train.pdw) < MIN_PULSES else _STRANGE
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
    spans = segments(model, train)
    parts = [train.part(span["start"], span["stop"]) for span in spans]
    if recogniser.names_kinds(model):
        answers = list(map(_as_decision, _describe(model, parts, modes, are_segments=True)))
    else:
        answers = _classify(model, parts)
    return {"segments": [span | own for span, own in zip(spans, answers, strict=True)]}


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
        timeline: Whether to split each train where a kind or a value changes.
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
        | own
        | ({"left_out": train.left_out} if train.left_out else {})
        for train, own in zip(trains, answers, strict=True)
    ]
