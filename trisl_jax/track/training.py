"""From a config, and any labelled data, to a model."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trisl_jax._host import hosts
from trisl_jax._host.files import PathLike
from trisl_jax._host.folders import Part
from trisl_jax.errors import UserError, check_choice
from trisl_jax.models import storage
from trisl_jax.models.network import NetworkRecogniser, Task
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.models.storage import Stored
from trisl_jax.track.signals import Signals
from trisl_jax.training.examples import SIMULATED, Example, Examples, Sample

if TYPE_CHECKING:
    pass


class Training[E: Example](Signals[E]):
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
