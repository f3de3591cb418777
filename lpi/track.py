"""The waveform track: how its pulses are read, simulated and drawn, and its recipes."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lpi.io import readers, writers
from lpi.models.default import EncoderSvm
from lpi.models.lpi_net import ImageNetwork
from lpi.models.paper import ImageSvm
from lpi.models.waveforms import SHIPPED, Waveforms
from lpi.records import Pulse, PulseRecord
from lpi.simulation.benchmark import SAMPLE_RATE_HZ, Classes
from lpi.transforms.overview import max_hold
from trisl_jax._host.files import PathLike
from trisl_jax._host.folders import Part
from trisl_jax._host.streams import Reached, prompt_chunks
from trisl_jax.draws import key_for
from trisl_jax.errors import UserError, check_choice
from trisl_jax.evaluation.frames import Record, with_overlapping
from trisl_jax.evaluation.sweep import Condition, Simulator, simulate_chunks
from trisl_jax.models.catalogue import Model
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.track import Track
from trisl_jax.track.predicting import Findings
from trisl_jax.training.labels import balanced_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lpi.plots import Scene

MOST_SCENES = 4
"""A plot has an overview of so many recordings or channels."""


class Pulses(Track[Pulse]):
    name = "lpi"
    recipes: Mapping[str, Any] = {
        "paper": ImageSvm,
        "lpi_net": ImageNetwork,
        "default": EncoderSvm,
        "waveforms": Waveforms,
    }
    shipped = SHIPPED
    usual_model = "waveforms"
    reading = ("sample_rate_hz", "datatype", "encoding")

    def read_unlabelled(self, data: Any, **reading: Any) -> Iterable[Pulse]:
        return readers.as_pulses(data, **reading)

    read_memory = read_unlabelled

    def chunks(self, data: Any, **reading: Any) -> Iterable[list[Pulse] | Reached]:
        read = readers.read_marked if isinstance(data, str | os.PathLike) else readers.as_pulses
        return prompt_chunks(read(data, **reading), _samples)

    def match(self, examples: Sequence[Pulse], records: Sequence[Record]) -> list[list[Record]]:
        # The rows of a batch all start at 0, so only their order tells them apart.
        pairs = zip(examples, records, strict=False)
        if len(examples) == len(records) and all(_likeness(*pair)[0] for pair in pairs):
            return [[record] for record in records]
        answers: list[list[Record]] = [[] for _ in examples]
        for record in records:
            likeness = [_likeness(pulse, record) for pulse in examples]
            answers[likeness.index(max(likeness))].append(record)
        return answers

    def read_files(self, path: PathLike, *, part: Part, **reading: Any) -> Iterable[Pulse]:
        return readers.read_labelled(path, part=part, **reading)

    def write(self, path: PathLike, examples: Sequence[Pulse]) -> None:
        iq, labels = np.stack([p.iq for p in examples]), [p.label for p in examples]
        writers.write_pulses(path, iq, examples[0].sample_rate_hz, labels)

    def simulated(
        self, config: Mapping[str, Any], purpose: str, *, labelled: int, unlabelled: int, part: Part
    ) -> Iterator[Pulse]:
        classes, snrs = Classes.from_config(config["data"]), config["data"]["snr_db"]
        if not snrs:
            raise UserError("config.data.snr_db is empty. Give one SNR or several.")
        truth, names = balanced_names(classes.names, labelled=labelled, unlabelled=unlabelled)
        key, conditions = key_for(config["seed"], purpose), [{"snr_db": snr} for snr in snrs]
        chunks = simulate_chunks(classes, key, truth, conditions, part=part)
        versions = (pulse for chunk in chunks for pulse in chunk.swapaxes(0, 1))
        for row, iq in zip(part(range(len(names))), versions, strict=True):
            which = row // len(classes.names) % len(snrs)
            yield Pulse(iq[which], SAMPLE_RATE_HZ, names[row], snr_db=snrs[which])

    def conditions(self, plan: Mapping[str, Any]) -> list[Condition]:
        if not plan["snr_db"]:
            raise UserError("The sweep has no conditions. Set --config.sweep.snr_db=-10,0 or so.")
        return [{"snr_db": snr} for snr in dict.fromkeys(plan["snr_db"])]

    def test_set(self, config: Mapping[str, Any]) -> tuple[Sequence[str], Simulator]:
        classes = Classes.from_config(config["data"])
        return classes.names, classes

    def condition_of(self, example: Pulse) -> Condition:
        is_stated = example.snr_db is not None and not np.isnan(example.snr_db)
        return {"snr_db": float(np.round(example.snr_db or 0))} if is_stated else {}

    def plot(self, examples: Sequence[Pulse], records: Sequence[Any] | None = None) -> "Figure":
        from lpi.plots import plot_pulses  # matplotlib is slow to import.

        return plot_pulses(examples, self.match(examples, records) if records else None)

    def plot_findings(
        self, found: Findings[Pulse], *, labels_each: bool = True, **reading: Any
    ) -> "Figure | None":
        from lpi.plots import plot_pulses

        scenes = (scene for file in found.files for scene in _scenes(file, found, reading))
        shown = [
            own._replace(labels_each=labels_each) for own in itertools.islice(scenes, MOST_SCENES)
        ]
        if not (shown or found.examples):
            return None
        return plot_pulses(found.examples, found.answers, scenes=shown, count=found.count)


def _samples(pulse: Pulse) -> int:
    return len(pulse.iq)


def _likeness(pulse: Pulse, record: Record) -> tuple[bool, float]:
    """Whether a record lies in a cut-out, and how near their middles are in time and frequency."""
    rate_hz, centre_hz = pulse.sample_rate_hz, record.get("center_hz")
    start_s, width_s = (pulse.whole or (pulse.offset / rate_hz, len(pulse.iq) / rate_hz))[:2]
    late = (record["start_s"] + record["width_s"] / 2 - start_s) / width_s - 0.5
    high = 0 if centre_hz is None or pulse.whole else (centre_hz - pulse.tuned_hz) / rate_hz
    is_within = record.get("channel", 0) == pulse.channel and max(abs(late), abs(high)) <= 0.5
    return is_within, -math.hypot(late, high)


def _scenes(file: str, found: Findings[Pulse], reading: Mapping[str, Any]) -> Iterator["Scene"]:
    """An overview of each channel of a file, as far as it was searched. A batch has none."""
    from lpi.plots import Scene

    reached = found.files[file]
    records = with_overlapping(record for record in found.records if record["file"] == file)
    for channels in readers.read_channels(file, **reading):
        is_last = reached is not None and reached.channel in channels
        for channel, runs in channels.items():
            own = [record for record in records if record.get("channel", 0) == channel]
            ends_s = [record["start_s"] + record["width_s"] for record in own]
            until_s = max([reached.time_s or 0, *ends_s]) if reached and is_last else math.inf
            if overview := max_hold(runs, until_s):
                name = os.path.basename(file) + f", channel {channel}" * (set(channels) != {0})
                yield Scene(name, overview, own)
        if is_last:
            return


TRACK = Pulses()


def candidates(model: Recogniser, classes: Sequence[str] | None) -> Sequence[str] | None:
    """The classes that a user names, in a list or with commas between, if the model has them."""
    if classes is None:
        return None
    if isinstance(classes, str):
        classes = [classes] if classes in model.classes else [n.strip() for n in classes.split(",")]
    for name in list(classes) or [""]:
        check_choice("Each of the classes", name, model.classes)
    return list(classes)


def predict(
    data: Any,
    model: Model = "waveforms",
    *,
    classes: Sequence[str] | None = None,
    sample_rate_hz: float | None = None,
    datatype: str | None = None,
    encoding: str | None = None,
) -> list[PulseRecord]:
    """Names and measures each pulse.

    Args:
        data: A file, which is searched for pulses; or pulses that are already cut out, as an
            array, a DataFrame with the columns I and Q, or `Pulse`s.
        model: A `train` workdir, a shipped model's name, or a loaded model.
        classes: The candidates, if you know them. The answer is one of these, or `unknown`.
        sample_rate_hz, datatype, encoding: As for `read_pulses`.

    Returns:
        A record for each pulse, as the command line prints it in JSON.

    >>> (record,) = predict(np.exp(2j * np.pi * 0.1 * np.arange(1000)), sample_rate_hz=1e6)
    >>> record["label"], round(record["center_hz"])
    ('CW', 100000)
    """
    reading: Any = {"sample_rate_hz": sample_rate_hz, "datatype": datatype, "encoding": encoding}
    return list(stream(data, model, classes=classes, **reading))


def stream(
    data: Any,
    model: Model = "waveforms",
    *,
    classes: Sequence[str] | None = None,
    sample_rate_hz: float | None = None,
    datatype: str | None = None,
    encoding: str | None = None,
) -> Iterator[PulseRecord]:
    """Gives `predict`'s records as they are found, and reads no further than you take them.

    Args:
        data, model, classes, sample_rate_hz, datatype, encoding: As for `predict`.

    Returns:
        A generator of records. They come in time order, but for a long signal, which comes when
        it has ended. An error in a file comes after the records that precede it.

    >>> tones = (np.exp(2j * np.pi * 0.1 * np.arange(1000)) for _ in range(10**9))
    >>> next(stream(tones, sample_rate_hz=1e6))["label"]
    'CW'
    """
    reading = {"sample_rate_hz": sample_rate_hz, "datatype": datatype, "encoding": encoding}
    loaded = TRACK.load(model)
    return TRACK.stream(data, loaded, reading, classes=candidates(loaded, classes))
