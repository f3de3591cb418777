"""From a recording to its emitters: find the pulses, sort them, and describe each train."""

import collections
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import lpi
from lpi.fitting import pooling
from lpi.records import Pulse, PulseRecord
from lpi.track import candidates
from trisl_jax import pdw
from trisl_jax._host.streams import Reached
from trisl_jax.errors import UserError
from trisl_jax.models.catalogue import Model
from trisl_jax.models.decisions import UNKNOWN
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.pdw.deinterleaving.claims import NOBODY
from trisl_jax.pdw.deinterleaving.windows import renumbered, sort_pulses
from trisl_jax.pdw.io.unmeasured import mend
from trisl_jax.pdw.models.trains import ModeTable
from trisl_jax.pdw.records import UNITS, PulseTrain, TrainRecord

_KEPT_SAMPLES = 2**25
"""Of weak pulses, which are added up to name their emitter's waveform."""
_SURE = 0.9
_LEAST_ERRORS = {"pw": 0.01, "bandwidth": 0.03, "amplitude": 0.7}
"""Relative, and in dB. A few pulses cannot show the errors, and strong ones understate them."""
_RF_ERROR = 0.02
"""As a share of the usual bandwidth."""
_CARRIER = 100
"""In bandwidths. RF kinds are judged by ratios, so a lower centre is raised to this meanwhile."""
_SAME_WIDTH = 1.2
_FEW = 0.2
_CRISP_DB = -4.0


class EmitterRecord(TrainRecord, total=False):
    """What `survey` says of one emitter. docs/emitters.md defines each field."""

    waveform: PulseRecord
    start_s: float
    stop_s: float
    interval_s: float | None
    channel: int


def _column(records: Sequence[Any], name: str) -> np.ndarray:
    return np.array([record[name] for record in records], float)


def _usual_band_hz(records: Sequence[PulseRecord]) -> float:
    return float(np.median([record["bandwidth_hz"] or 1 / record["width_s"] for record in records]))


def _sorted(records: Sequence[PulseRecord]) -> np.ndarray:
    """The emitter of each pulse of one channel."""
    names = sorted({record["label"] for record in records})
    fields = {
        "rf": "center_hz",
        "pw": "width_s",
        "bandwidth": "bandwidth_hz",
        "amplitude": "snr_db",
    }
    columns = {role: _column(records, name) for role, name in fields.items()}
    columns["waveform"] = np.array(
        [names.index(own["label"]) if _is_sure(own) else np.nan for own in records]
    )
    least = _LEAST_ERRORS | {"rf": _RF_ERROR * _usual_band_hz(records)}
    numbers = sort_pulses(_column(records, "start_s"), columns, least)
    return _with_rare(records, np.maximum(numbers, NOBODY))


def _is_sure(record: PulseRecord) -> bool:
    return record["label"] != UNKNOWN and record["confidence"] >= _SURE


def _is_in_band(one: Any, other: Any) -> bool:
    reach = max(one["bandwidth_hz"] or 0, other["bandwidth_hz"] or 0) / 2
    return abs(one["center_hz"] - other["center_hz"]) <= reach


def _with_rare(records: Sequence[PulseRecord], numbers: np.ndarray) -> np.ndarray:
    """A surely named pulse is real. In a band of its own it is an emitter, however seldom seen."""
    is_placed = np.array([None not in (own["center_hz"], own["bandwidth_hz"]) for own in records])
    numbers, rare, examples = numbers.copy(), list[int](), list[int]()
    for number in range(numbers.max() + 1):
        rows = np.flatnonzero((numbers == number) & is_placed)
        examples += rows[:: len(rows) // 16 + 1].tolist()
    for row in np.flatnonzero((numbers == NOBODY) & is_placed).tolist():
        own = records[row]
        if not _is_sure(own) or any(_is_in_band(own, records[old]) for old in examples):
            continue
        for old in rare:
            widths = sorted([own["width_s"], records[old]["width_s"]])
            is_alike = own["label"] == records[old]["label"] and widths[1] < _SAME_WIDTH * widths[0]
            if is_alike and _is_in_band(own, records[old]):
                numbers[row] = numbers[old]
                break
        else:
            numbers[row] = numbers.max() + 1
            rare.append(row)
    return renumbered(numbers)


def _train(records: Sequence[PulseRecord]) -> tuple[PulseTrain, float]:
    """The pulses as a train, and by how many MHz its RF is raised."""
    times_us, rf_mhz = _column(records, "start_s") * 1e6, _column(records, "center_hz") / 1e6
    lowest = _CARRIER * _usual_band_hz(records) / 1e6
    raised = float(np.ceil(max(lowest - np.nanmin(rf_mhz, initial=np.inf), 0)))
    # Deep in noise the edges are percents off, which would pass for jitter.
    pw_us = _column(records, "width_s") * 1e6
    is_vague = np.isnan(_column(records, "bandwidth_hz")) | (_column(records, "snr_db") < _CRISP_DB)
    if is_vague.mean() > _FEW:
        pw_us[:] = np.nan
    pri_us = np.maximum(np.diff(times_us), 1e-9)
    pri_us = np.append(pri_us, pri_us[-1] if len(pri_us) else records[0]["width_s"] * 1e6)
    train = PulseTrain(
        np.column_stack([pri_us, rf_mhz + raised, pw_us]),
        start_time=times_us[0],
        units=(UNITS[0], None, UNITS[2]),  # What receivers do to an RF in MHz is not done to this.
        amplitude=_column(records, "snr_db"),
    )
    return mend(train, np.arange(len(records)) < len(records) - 1)._replace(left_out=0), raised


def _lowered(record: Any, mhz: float) -> None:
    for rf in filter(None, (part["rf"] for part in record.get("segments", [record]))):
        rf["unit"] = UNITS[1]
        for name, value in rf.items():
            if name in ("mean", "levels", "range") and value is not None and mhz:
                rf[name] = np.round(np.subtract(value, mhz), 6).tolist()


class Survey:
    """Gathers the pulses of one recording as they are found, and then sorts them."""

    def __init__(self, model: Recogniser, classes: Sequence[str] | None = None) -> None:
        self._model, self._classes = model, classes
        self._records: list[Any] = []
        self._samples: dict[int, Pulse] = {}
        self._room = _KEPT_SAMPLES

    def add(self, pulses: Sequence[Pulse], records: Sequence[Any]) -> None:
        if any(pulse.is_row for pulse in pulses):
            raise UserError(
                "A batch of pulses has no arrival times. Give it to `trisl lpi predict`."
            )
        for pulse, own in zip(pulses, lpi.TRACK.match(pulses, records), strict=True):
            if len(own) == 1 and pooling.is_doubtful(own[0]) and len(pulse.iq) <= self._room:  # type: ignore[arg-type]
                self._samples[len(self._records)] = pulse.excerpt()
                self._room -= len(pulse.iq)
            self._records += own

    def _groups(self) -> Iterator[list[int]]:
        by_channel = collections.defaultdict(list)
        for row in sorted(range(len(self._records)), key=lambda k: self._records[k]["start_s"]):
            if self._records[row]["continuous"]:
                yield [row]
            else:
                by_channel[self._records[row]["channel"]].append(row)
        for rows in by_channel.values():
            numbers = _sorted([self._records[row] for row in rows])
            yield from (np.array(rows)[numbers == k].tolist() for k in range(numbers.max() + 1))

    def _name(self, pulse: Pulse) -> PulseRecord:
        return self._model.describe([pulse], classes=self._classes)[0]

    def emitters(self, **options: Any) -> tuple[list[EmitterRecord], list[Any]]:
        """The emitters, and each pulse's record with its `emitter`. For `options`, see `survey`."""
        groups = sorted(self._groups(), key=lambda rows: self._records[rows[0]]["start_s"])
        pulses, model = [record | {"emitter": None} for record in self._records], pdw.load()
        found: list[Any] = []
        for number, rows in enumerate(groups):
            own = [self._records[row] for row in rows]
            for row in rows:
                pulses[row]["emitter"] = str(number)
            record: Any = {"pulses": 0, "pri": None, "rf": None, "pw": None}
            if not own[0]["continuous"]:
                train, raised = _train(own)
                (record,) = model.describe([train], **options)
                _lowered(record, raised)
            weak = [self._samples[row] for row in rows if row in self._samples]
            span = {"start_s": own[0]["start_s"], "stop_s": own[-1]["start_s"] + own[-1]["width_s"]}
            apart = np.diff(_column(own, "start_s"))
            span["interval_s"] = float(np.median(apart)) if len(apart) else None
            waveform = pooling.pooled(own, weak, self._name)
            rest = {"amplitude": record.get("amplitude", waveform["snr_db"]), "waveform": waveform}
            rest["channel"] = own[0]["channel"]
            found.append({"emitter": None} | record | {"emitter": str(number)} | span | rest)
        if found and (unassigned := len(pulses) - sum(map(len, groups))):
            found[0]["unassigned"] = unassigned
        return found, pulses


def survey(
    data: Any,
    model: Model = "waveforms",
    *,
    classes: Sequence[str] | None = None,
    timeline: bool = False,
    modes: ModeTable | None = None,
    sample_rate_hz: float | None = None,
    datatype: str | None = None,
    encoding: str | None = None,
) -> list[EmitterRecord]:
    """Finds the emitters in a recording, with the waveform and the pulse train of each.

    Args:
        data: A recording's file, or its samples.
        model, classes, sample_rate_hz, datatype, encoding: As for `lpi.predict`.
        timeline, modes: As for `pdw.predict`.

    Returns:
        A record for each emitter, in order of first arrival, as `trisl survey` prints it in JSON.

    >>> t = np.arange(200_000)
    >>> noise = np.random.default_rng(0).normal(size=(len(t), 2)) @ [1, 1j]
    >>> (radar,) = survey(noise + 9 * (t % 5000 >= 4600) * np.exp(0.7j * t), sample_rate_hz=1e7)
    >>> radar["waveform"]["label"], radar["pri"]["label"], round(radar["pri"]["mean"])
    ('CW', 'constant', 500)
    """
    reading: Any = {"sample_rate_hz": sample_rate_hz, "datatype": datatype, "encoding": encoding}
    if not isinstance(data, str | os.PathLike):
        if sample_rate_hz is None:
            raise UserError("Samples state no sample rate. Give sample_rate_hz.")
        data, reading = lpi.find_pulses(data, sample_rate_hz=sample_rate_hz), {}
    loaded = lpi.load(model)
    gathered = Survey(loaded, among := candidates(loaded, classes))
    for step in lpi.TRACK.answer(data, loaded, reading, classes=among):
        if not isinstance(step, Reached):
            gathered.add(*step)
    return gathered.emitters(timeline=timeline, modes=modes)[0]
