"""How well a model or a recipe does, on simulated examples or on labelled ones."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trisl_jax._host import hosts
from trisl_jax._host.files import PathLike
from trisl_jax.draws import key_for
from trisl_jax.evaluation.sweep import (
    Cell,
    Condition,
    Sweep,
    Trial,
    score_labelled,
    untaught_names,
)
from trisl_jax.models.catalogue import Model
from trisl_jax.models.decisions import Decisions
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.track.training import Training
from trisl_jax.training import settings
from trisl_jax.training.examples import Example, Sample
from trisl_jax.training.labels import untaught_error

if TYPE_CHECKING:
    pass


class Scoring[E: Example](Training[E]):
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
