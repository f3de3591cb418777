"""The pulse-train track: how its trains are read, simulated and drawn, and its recipes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from trisl_jax._host.files import PathLike
from trisl_jax._host.folders import Part
from trisl_jax.draws import key_for
from trisl_jax.errors import UserError
from trisl_jax.evaluation.sweep import Cell, Condition, Simulator, simulate_chunks
from trisl_jax.models.catalogue import Model
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.pdw.deinterleaving.windows import sort_pulses
from trisl_jax.pdw.io import readers, writers
from trisl_jax.pdw.io.readers import ByRole
from trisl_jax.pdw.models import protocols
from trisl_jax.pdw.models.default import SievedClassifier
from trisl_jax.pdw.models.modulations import Modulations
from trisl_jax.pdw.models.paper import PaperClassifier
from trisl_jax.pdw.models.trains import SHIPPED, ModeTable
from trisl_jax.pdw.records import PulseTrain, TrainRecord
from trisl_jax.pdw.simulation.benchmark import Modes
from trisl_jax.track import Track
from trisl_jax.training.labels import balanced_names
from trisl_jax.training.settings import SCENES

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class PulseTrains(Track[PulseTrain]):
    name = "pdw"
    recipes: Mapping[str, Any] = {
        "paper": PaperClassifier,
        "default": SievedClassifier,
        "modulations": Modulations,
    }
    shipped = SHIPPED
    usual_model = "modulations"
    reading = ("columns", "units", "encoding")
    shares_reading = True

    def recipe(self, config: Mapping[str, Any]) -> Any:
        if config["recipe"] == SCENES:
            raise UserError(
                "`scenes` has no model to train. Use it with the commands `simulate` and `sweep`, "
                "or in Python call `simulate_scene` or `sweep_scenes`."
            )
        return super().recipe(config)

    def read_unlabelled(self, data: Any, **reading: Any) -> Iterable[PulseTrain]:
        return readers.as_emitters(data, sort_pulses, **reading)

    def read_files(self, path: PathLike, *, part: Part, **reading: Any) -> Iterable[PulseTrain]:
        return readers.read_labelled(path, part=part, **reading)

    def read_memory(self, data: Any, **reading: Any) -> Iterable[PulseTrain]:
        return readers.as_trains(data, runs=True, **reading)

    def write(self, path: PathLike, examples: Sequence[PulseTrain]) -> None:
        writers.write_trains(path, np.stack([t.pdw for t in examples]), [t.label for t in examples])

    def simulated(
        self, config: Mapping[str, Any], purpose: str, *, labelled: int, unlabelled: int, part: Part
    ) -> Iterator[PulseTrain]:
        data = config["data"]
        modes = Modes.from_config(data)
        truth, names = balanced_names(modes.names, labelled=labelled, unlabelled=unlabelled)
        chunks = simulate_chunks(
            modes.simulator(data["pulses"], max_missing=data["missing"]),
            key_for(config["seed"], purpose),
            truth,
            [{"missing": data["missing"], "false": data["false"]}],
            part=part,
        )
        trains = (pdw for chunk in chunks for pdw in chunk[0])
        return (PulseTrain(pdw, label=name) for pdw, name in zip(trains, part(names), strict=True))

    def conditions(self, plan: Mapping[str, Any]) -> list[Condition]:
        if any(np.shape(pair) != (2,) for pair in plan["together"]):
            raise UserError(
                f"config.sweep.together is {plan['together']}. Give pairs of missing and false, "
                "as in ((0.5, 0.3),)."
            )
        pairs = [(0.0, false) for false in plan["false"]]
        pairs += [(missing, 0.0) for missing in plan["missing"]]
        pairs += map(tuple, plan["together"])
        if not pairs:
            raise UserError("The sweep has no conditions. Set --config.sweep.missing=0,0.3 or so.")
        return [{"missing": missing, "false": false} for missing, false in dict.fromkeys(pairs)]

    def test_set(self, config: Mapping[str, Any]) -> tuple[Sequence[str], Simulator]:
        modes, plan = Modes.from_config(config["data"]), config["sweep"]
        most = max(condition["missing"] for condition in self.conditions(plan))
        return modes.names, modes.simulator(plan["pulses"], max_missing=most)

    def swept(self, model: Recogniser, config: Mapping[str, Any]) -> list[Cell]:
        if isinstance(model, PaperClassifier):
            return protocols.of_model(self.trial(model, config), model)
        return super().swept(model, config)

    def plot(
        self, examples: Sequence[PulseTrain], records: Sequence[Any] | None = None
    ) -> "Figure":
        from trisl_jax.pdw.plots import plot_trains  # matplotlib is slow to import.

        return plot_trains(examples, records)


TRACK = PulseTrains()


def predict(
    data: Any,
    model: Model = "modulations",
    *,
    timeline: bool = False,
    modes: ModeTable | None = None,
    columns: ByRole = None,
    units: ByRole = None,
    encoding: str | None = None,
) -> list[TrainRecord]:
    """Names and measures each train or emitter.

    Args:
        data: A file, a DataFrame, an array of PRI, RF and PW, or `PulseTrain`s. A table of arrival
            times with no emitter column is deinterleaved, unless `columns={"emitter": ""}`.
        model: A `train` workdir, a shipped model's name, or a loaded model.
        timeline: Whether to split each train where a kind or a value changes.
        modes: Names for triples of (PRI, RF, PW) kinds, which `modulations` reports as `mode`.
        columns, units, encoding: As for `read_trains`.

    Returns:
        A record for each, as the command line prints it in JSON.

    >>> (record,) = predict(np.resize([[410, 9200, 3], [470, 9200, 3], [530, 9200, 3]], (300, 3)))
    >>> record["pri"]["label"], record["pri"]["levels"]
    ('stagger', [410.0, 470.0, 530.0])
    """
    reading = {"columns": columns, "units": units, "encoding": encoding}
    return TRACK.predict(data, model, reading, timeline=timeline, modes=modes)
