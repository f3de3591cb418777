"""The waveform track: how its pulses are read, simulated and drawn, and its recipes."""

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
from trisl_jax._host.files import PathLike
from trisl_jax._host.folders import Part
from trisl_jax.draws import key_for
from trisl_jax.errors import UserError, check_choice
from trisl_jax.evaluation.sweep import Condition, Simulator, simulate_chunks
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.track import Model, Track
from trisl_jax.training.labels import balanced_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
    reading = ("sample_rate_hz", "datatype")

    def read_unlabelled(self, data: Any, **reading: Any) -> Iterable[Pulse]:
        return readers.as_pulses(data, **reading)

    read_memory = read_unlabelled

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

        return plot_pulses(examples, records)


TRACK = Pulses()


def candidates(model: Recogniser, classes: Sequence[str] | None) -> Sequence[str] | None:
    """The classes that a user names, as a list or with commas between them, if the model has them."""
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
) -> list[PulseRecord]:
    """Names and measures each pulse.

    Args:
        data: A file, which is searched for pulses; or pulses that are already cut out, as an
            array, a DataFrame with the columns I and Q, or `Pulse`s.
        model: A `train` workdir, a shipped model's name, or a loaded model.
        classes: The candidates, if you know them. The answer is one of these, or `unknown`.
        sample_rate_hz, datatype: As for `read_pulses`.

    Returns:
        A record for each pulse, as the command line prints it in JSON.

    >>> (record,) = predict(np.exp(2j * np.pi * 0.1 * np.arange(1000)), sample_rate_hz=1e6)
    >>> record["label"], round(record["center_hz"])
    ('CW', 100000)
    """
    loaded, reading = TRACK.load(model), {"sample_rate_hz": sample_rate_hz, "datatype": datatype}
    return TRACK.predict(data, loaded, reading, classes=candidates(loaded, classes))
