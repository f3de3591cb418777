"""What both tracks do alike: predict, simulate, train, sweep, score and report."""

import abc
import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trisl_jax._host import hosts
from trisl_jax._host.files import PathLike
from trisl_jax._host.folders import Part
from trisl_jax._host.streams import MOST_ITEMS, Reached
from trisl_jax.draws import key_for
from trisl_jax.errors import UserError, check_choice
from trisl_jax.evaluation.frames import Record
from trisl_jax.evaluation.sweep import (
    Cell,
    Condition,
    Simulator,
    Sweep,
    Trial,
    score_labelled,
    untaught_names,
)
from trisl_jax.models import storage
from trisl_jax.models.catalogue import Catalogue, Model
from trisl_jax.models.decisions import Decisions
from trisl_jax.models.network import NetworkRecogniser, Task
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.models.storage import Stored
from trisl_jax.training import settings
from trisl_jax.training.examples import SIMULATED, Example, Examples, Sample
from trisl_jax.training.labels import untaught_error

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from trisl_jax.evaluation.sections import Reporter


@dataclasses.dataclass
class Findings[E: Example]:
    """What `predict` has made of some files, as far as a picture of it needs."""

    files: dict[str, Reached | None] = dataclasses.field(default_factory=dict)
    """Each file with results, and how far they reach if it was not read to its end."""
    records: list[Record] = dataclasses.field(default_factory=list)
    """Each names its `file`."""
    examples: list[E] = dataclasses.field(default_factory=list)
    """The first few of `count`."""
    answers: list[list[Record]] = dataclasses.field(default_factory=list)
    """The records of each of those examples."""
    count: int = 0


class Track[E: Example](Catalogue, abc.ABC):
    """A kind of signal. A subclass reads, simulates and draws it, and names its recipes."""

    reading: tuple[str, ...]
    """The keywords that its readers take."""
    shares_reading = False
    """Whether each of several hosts reads only its share of the training data."""

    @abc.abstractmethod
    def read_unlabelled(self, data: Any, **reading: Any) -> Iterable[E]:
        """The examples in a file or in memory, as `predict` sees them."""

    @abc.abstractmethod
    def read_files(self, path: PathLike, *, part: Part, **reading: Any) -> Iterable[E]:
        """The labelled examples in a file or a folder."""

    @abc.abstractmethod
    def read_memory(self, data: Any, **reading: Any) -> Iterable[E]:
        """The labelled examples in arrays, frames or records."""

    @abc.abstractmethod
    def write(self, path: PathLike, examples: Sequence[E]) -> None:
        """Writes simulated examples to a new file."""

    @abc.abstractmethod
    def simulated(
        self, config: Mapping[str, Any], purpose: str, *, labelled: int, unlabelled: int, part: Part
    ) -> Iterator[E]:
        """Examples of the config's classes: so many of each with labels, then so many without."""

    @abc.abstractmethod
    def conditions(self, plan: Mapping[str, Any]) -> list[Condition]:
        """The conditions that a config's `sweep` names."""

    @abc.abstractmethod
    def test_set(self, config: Mapping[str, Any]) -> tuple[Sequence[str], Simulator]:
        """The names of the classes that a sweep simulates, and their simulator."""

    @abc.abstractmethod
    def plot(self, examples: Sequence[E], records: Sequence[Any] | None = None) -> "Figure":
        """The first few examples, with what `predict` said of them."""

    def plot_findings(self, found: Findings[E], **reading: Any) -> "Figure | None":
        """The picture of `predict --plot`, if there is anything to show."""
        return self.plot(found.examples, found.records) if found.examples else None

    def chunks(self, data: Any, **reading: Any) -> Iterable[Sequence[E] | Reached]:
        """The examples that `predict` answers together, with any marks of how far it is."""
        return itertools.batched(self.read_unlabelled(data, **reading), MOST_ITEMS, strict=False)

    def match(self, examples: Sequence[E], records: Sequence[Record]) -> list[list[Record]]:
        """For each example of a chunk, the records that were made of it."""
        return [[record] for record in records]

    def condition_of(self, example: E) -> Condition:
        """The condition that a labelled example states, if any."""
        return {}

    def answer(
        self, data: Any, model: Recogniser, reading: Mapping[str, Any], **options: Any
    ) -> Iterator[tuple[Sequence[E], list[Any]] | Reached]:
        """Each chunk of examples with its records, and the marks between the chunks."""
        for chunk in self.chunks(data, **reading):
            yield chunk if isinstance(chunk, Reached) else (chunk, model.describe(chunk, **options))

    def stream(
        self, data: Any, model: Model, reading: Mapping[str, Any], **options: Any
    ) -> Iterator[Any]:
        """The records, as they are found. Each track's own `predict` documents the options."""
        for step in self.answer(data, self.load(model), reading, **options):
            if not isinstance(step, Reached):
                yield from step[1]

    def predict(
        self, data: Any, model: Model, reading: Mapping[str, Any], **options: Any
    ) -> list[Any]:
        return list(self.stream(data, model, reading, **options))

    def simulate(self, config: Any) -> list[E]:
        """Simulates the classes that a config's `data` describes.

        Args:
            config: From `trisl_jax.configs.load`. Its `simulate` says how many of each class.

        Returns:
            `PulseTrain`s or `Pulse`s: first those with labels, then those without.

        >>> from trisl_jax import configs, pdw
        >>> sizes = {"simulate.labelled": 1, "data.pulses": 64}
        >>> [train.pdw.shape for train in pdw.simulate(configs.load("pdw", "paper", sizes))][:2]
        [(64, 3), (64, 3)]
        """
        config = self.resolve(config)
        return list(self.simulated(config, "simulate", **config["simulate"], part=list))

    def _labelled(
        self, data: Any, part: Part, sample: Sample[E] | None, reading: Mapping[str, Any]
    ) -> Examples[E]:
        if isinstance(data, str | os.PathLike):
            examples, source = self.read_files(data, part=part, **reading), os.fspath(data)
        else:
            examples, source = self.read_memory(data, **reading), "The data"
            if part is not list and hosts.count() > 1:
                examples = part(list(examples))
        return Examples(sample.tap(examples) if sample else examples, source)

    def _check_reading(self, data: Any, reading: Mapping[str, Any]) -> None:
        for name, value in reading.items():
            check_choice("A keyword", name, ["data", *self.reading])
            if data is None and value is not None:
                raise UserError(f"{name} says how to read data, and none is given. Give the data.")

    def _inputs(
        self,
        config: dict[str, Any],
        data: Any,
        sample: Sample[E] | None,
        reading: Mapping[str, Any],
    ) -> tuple[Examples[E], Stored | None]:
        """What a recipe trains on, and the model that it starts from."""
        self._check_reading(data, reading)
        init, part = config.get("init"), hosts.share if self.shares_reading else list
        start = storage.from_first_host(lambda: self.read_model(init)) if init else None
        if self.recipe(config).SIMULATES:
            if data is not None:
                raise UserError(
                    f"`{config['recipe']}` simulates its own data. Use --config=default for yours."
                )
            return Examples((), SIMULATED), start
        if data is not None:
            return self._labelled(data, part, sample, reading), start
        sizes = {name: config["data"][name] for name in ("labelled", "unlabelled")}
        return Examples(self.simulated(config, "train", **sizes, part=part), SIMULATED), start

    def prepare(self, config: Any, data: Any = None, **reading: Any) -> Task:
        """Reads the data for a recipe with a network, so that you can take the steps yourself.

        Args:
            config, data, reading: As for `train`.

        Returns:
            A `Task`, with the trainer, the batches, the first state, and `finish` for the last.

        >>> from trisl_jax import configs, pdw
        >>> sizes = {"data.pulses": 64, "data.labelled": 4, "data.unlabelled": 0}
        >>> task = pdw.prepare(configs.load("pdw", "paper_small", sizes))
        >>> task.batch(0)["labelled"]["x"].shape
        (24, 64, 3)
        """
        config = self.resolve(config)
        recipe = self.recipe(config)
        if not issubclass(recipe, NetworkRecogniser):
            raise UserError(f"`{config['recipe']}` trains no network. Call train(config) instead.")
        return recipe.prepare(config, *self._inputs(config, data, None, reading))

    def train(
        self,
        config: Any,
        workdir: PathLike | None = None,
        data: Any = None,
        *,
        sample: Sample[E] | None = None,
        **reading: Any,
    ) -> Recogniser:
        """Trains a model. With a workdir, the same call resumes an interrupted run.

        Args:
            config: From `trisl_jax.configs.load`. Its `init` names a model to fine-tune.
            workdir: The folder for the model, the checkpoints and the metrics. Without one,
                nothing is written.
            data: A labelled file or folder, a DataFrame with a label column, or `PulseTrain`s or
                `Pulse`s. Without it, the config's classes are simulated.
            sample: Keeps a few of the examples as they are read, for a report.
            reading: `columns`, `units` and `encoding` as for `read_trains`, or `sample_rate_hz`,
                `datatype` and `encoding` as for `read_pulses`.

        Returns:
            The trained model.

        >>> import lpi
        >>> from trisl_jax import configs
        >>> few = {"data.classes": "CW,LFM", "data.labelled": 4, "data.unlabelled": 0}
        >>> lpi.train(configs.load("lpi", "paper", few)).classes
        ('CW', 'LFM')
        """
        if not isinstance(workdir, str | os.PathLike | None):
            raise UserError(
                f"The workdir is a {type(workdir).__name__}, not a path. Give examples as "
                "train(config, data=...)."
            )
        config, folder = self.resolve(config), None if workdir is None else Path(workdir)
        recipe = self.recipe(config)
        if recipe.ON_ONE_HOST and hosts.count() > 1:
            raise UserError("One SVM is fitted on one host. Leave out the flags for several hosts.")
        examples, start = self._inputs(config, data, sample, reading)
        model = recipe.fit(config, examples, folder, start)
        if folder:
            hosts.first(lambda: storage.write(model.stored(), folder, overwrite=True))
        return model

    def sweep(self, model: Model | None = None, config: Any = None) -> Sweep:
        """Scores a model on fresh simulated examples, which never leave the device.

        Args:
            model: As for `load`, or a loaded model. `modulations` is scored on all 343 triples
                of kinds, and is right only if all three are.
            config: Its `sweep` names the conditions, and its `data` the classes. By default it is
                the model's own.

        Returns:
            A `Sweep`, with a cell for each SNR, or for each pair of missing and false ratios. A
            model of the pdw `paper` recipes has each pair under both protocols, `strict` first.

        >>> import lpi
        >>> from trisl_jax import configs
        >>> plan = {"sweep.snr_db": (-20, 10), "sweep.per_class": 2}
        >>> deep, clear = lpi.sweep("waveforms", configs.load("lpi", "default", plan)).rows()
        >>> deep["accuracy"] < clear["accuracy"]
        True
        """
        loaded = self.load(model)
        config = loaded.tested(settings.resolve(config or loaded.config, self.name))
        return Sweep(loaded.classes, self.swept(loaded, config))

    def trial(self, model: Recogniser, config: Mapping[str, Any]) -> Trial:
        """The examples and the conditions of a config's sweep, with a model's right answers."""
        names, simulate = self.test_set(config)
        if untaught := untaught_names(names, truth := model.truth(names)):
            raise untaught_error(untaught, model.classes)
        labels = np.tile(np.arange(len(names)), config["sweep"]["per_class"])
        key, conditions = key_for(config["seed"], "test"), self.conditions(config["sweep"])
        return Trial(simulate, key, labels, truth[labels], conditions)

    def swept(self, model: Recogniser, config: Mapping[str, Any]) -> list[Cell]:
        return self.trial(model, config).run(model.recognise_simulated)

    def _trained_under(
        self, config: Mapping[str, Any], workdir: PathLike | None, condition: Condition
    ) -> Cell:
        only = {name: (value,) for name, value in condition.items()}
        config = {**config, **{table: {**config[table], **only} for table in ("data", "sweep")}}
        folder = workdir and Path(workdir, f"{condition['snr_db']:g}dB")
        return self.sweep(self.train(config, folder)).cells[0]

    def sweep_recipe(self, config: Any, workdir: PathLike | None = None) -> Sweep:
        """Trains a recipe on simulated data, and sweeps it.

        As in the papers, a pdw recipe trains once, and an lpi recipe anew at each SNR. Only
        `waveforms` is one model for all SNRs.

        Args:
            config: From `trisl_jax.configs.load`.
            workdir: Where networks are left, and resume. An SVM is not saved.

        Returns:
            A `Sweep`, as from `sweep`.

        >>> import lpi
        >>> from trisl_jax import configs
        >>> few = {"data.classes": "CW,LFM", "data.labelled": 4, "data.unlabelled": 0}
        >>> plan = {"sweep.snr_db": 0, "sweep.per_class": 4}
        >>> lpi.sweep_recipe(configs.load("lpi", "paper", few | plan)).rows()[0]["accuracy"]
        1.0
        """
        config = self.resolve(config)
        recipe, tested = self.recipe(config), self.conditions(config["sweep"])
        if not recipe.PER_CONDITION:
            return self.sweep(self.train(config, workdir), config)
        if recipe.ON_ONE_HOST:
            cells = _shared_by_hosts(functools.partial(self._trained_under, config, None), tested)
        else:
            cells = [self._trained_under(config, workdir, condition) for condition in tested]
        return Sweep(tuple(sorted(self.test_set(config)[0])), cells)

    def score(
        self, model: Model, data: Any, *, sample: Sample[E] | None = None, **reading: Any
    ) -> Sweep:
        """Scores a model's answers, as `predict` gives them, on your labelled examples.

        Args:
            model: As for `load`, or a loaded model. For `modulations`, a label is a mode of its
                table, or a triple such as "stagger/constant/jitter".
            data, sample, reading: As for `train`.

        Returns:
            A `Sweep` of one cell, or of one for each SNR if the data states them. Examples of a
            class that the model was not taught are right if they are `unknown`, and count apart.

        >>> import lpi
        >>> tone = lpi.Pulse(np.exp(0.5j * np.arange(1000)), sample_rate_hz=1e6, label="CW")
        >>> lpi.score("waveforms", [tone]).rows()[0]["accuracy"]
        1.0
        """
        self._check_reading(data, reading)
        loaded, examples = self.load(model), self._labelled(data, hosts.share, sample, reading)
        return score_labelled(examples, loaded, self.condition_of)

    def reporter(self) -> "Reporter":
        from trisl_jax.evaluation.sections import Reporter  # matplotlib is slow to import.

        return Reporter(self.plot, self.score, self._shown)

    def _shown(self, config: Mapping[str, Any], count: int) -> list[E]:
        each = max(count // len(self.test_set(config)[0]), 1)
        return list(self.simulated(config, "simulate", labelled=each, unlabelled=0, part=list))

    def report(
        self,
        path: PathLike,
        model: Model,
        examples: Sequence[E] = (),
        *,
        sweep: Sweep | None = None,
    ) -> None:
        """Writes an HTML page on a model, with its learning curves if it is given as a workdir.

        Args:
            path: The new file.
            model: As for `load`, or a loaded model.
            examples: Labelled examples to show and to score. Without them, some are simulated.
            sweep: Results to show in place of that score.

        >>> import lpi
        >>> tone = lpi.Pulse(np.exp(0.5j * np.arange(1000)), sample_rate_hz=1e6, label="CW")
        >>> lpi.report("page.html", "waveforms", [tone])
        """
        from trisl_jax.evaluation.report import write_report

        workdir = None if isinstance(model, Recogniser) else model
        sections = self.reporter().of_model(
            self.load(model), examples, sweep=sweep, workdir=workdir
        )
        write_report(path, "A trisl-jax model", sections)


def _shared_by_hosts(
    work: Callable[[Condition], Cell], conditions: Sequence[Condition]
) -> list[Cell]:
    """Each host works out the cells of its own share of the conditions, alone."""

    def on_this_host() -> list[list[np.ndarray]]:
        own = hosts.share(conditions)
        with hosts.alone():
            return [[cell.truth, *cell.decisions] for cell in map(work, own)]

    found = zip(conditions, hosts.joined(on_this_host), strict=True)
    return [Cell(condition, truth, Decisions(*rest)) for condition, (truth, *rest) in found]
