"""The parts of a report on a model, which are the same for both tracks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from trisl_jax._host.files import PathLike
from trisl_jax.evaluation import diagnostics, plots
from trisl_jax.evaluation.report import Section, write_report
from trisl_jax.evaluation.sweep import Sweep
from trisl_jax.training import saved
from trisl_jax.training.journal import read_metrics
from trisl_jax.training.saved import Model

MOST_EXAMPLES = 256
"""On an embedding map."""
_NOT_SIMULATED = "Its `data`, `simulate` and `sweep` describe the simulator, which was not used."


def of_sweep(sweep: Sweep, caveat: str = "") -> Iterator[Section]:
    count = sum(len(cell.truth) for cell in sweep.cells)
    text = f"The share of {count:,} examples whose closest class is right. {caveat}"
    curves = plots.accuracy_curves({"": sweep}) if len(sweep.cells) > 1 else None
    yield Section("Accuracy", text, curves, sweep.readable(most_classes=20))
    yield Section("Confusion", caveat, plots.confusion_matrices(sweep))
    text = f"The expected calibration error is {sweep.calibration_error():.1%}. {caveat}"
    yield Section("Calibration", text, diagnostics.reliability(sweep))


class Reporter(NamedTuple):
    """What a track must say for its models to have a report."""

    load: Callable[[PathLike | Model], Model]
    plot: Callable[..., Figure]
    embed: Callable[[Model, Any], np.ndarray]
    score: Callable[[Model, Any], Sweep]
    simulate: Callable[[Mapping[str, Any]], list[Any]]

    def simulated(self, config: Mapping[str, Any]) -> list[Any]:
        """A few fresh examples of each of the config's classes."""
        classes = len(config["data"].get("modes") or config["data"]["classes"])
        each = max(MOST_EXAMPLES // 2 // classes, 1)
        return self.simulate({**config, "simulate": {"labelled": each, "unlabelled": 0}})

    def of_model(
        self,
        model: Model | None,
        examples: Sequence[Any] = (),
        *,
        sweep: Sweep | None = None,
        config: Mapping[str, Any] | None = None,
        workdir: PathLike | None = None,
        source: str = "",
    ) -> Iterator[Section]:
        """Without `examples`, it simulates some. Without a `sweep`, it scores the examples.

        `source` says where a user's own examples came from.
        """
        config = config or (model.config if model else {})
        caveat = "These may be training examples: `sweep` gives a test." if examples else ""
        examples = examples or self.simulated(config)
        by_class = {example.label: example for example in reversed(examples)}
        first = [by_class[name] for name in sorted(by_class)]
        yield Section("Signals", f"One of each class. {source}", self.plot(first))
        if workdir and (lines := read_metrics(workdir)):
            yield Section("Learning curves", figure=diagnostics.learning_curves(lines))
        if sweep:
            yield from of_sweep(sweep)
        elif model:
            # A class whose examples were all too short is not among the model's.
            known = [example for example in examples if example.label in model.classes]
            yield from of_sweep(self.score(model, known or examples), caveat)
        if model:
            yield self._map(model, examples, [example.label for example in examples], "true class")
        yield Section("Config", _NOT_SIMULATED if source else "", config=saved.to_json(config))

    def write(
        self,
        path: PathLike,
        model: PathLike | Model,
        examples: Sequence[Any] = (),
        *,
        sweep: Sweep | None = None,
    ) -> None:
        """Writes a new HTML page on a model, with learning curves if it is given as a workdir.

        Args:
            examples: Labelled examples to show and to score. Without them, some are simulated.
            sweep: Results to show in place of that score.
        """
        workdir = None if isinstance(model, Model) else model
        sections = self.of_model(self.load(model), examples, sweep=sweep, workdir=workdir)
        write_report(path, "A trisl-jax model", sections)

    def of_predictions(
        self,
        model: Model,
        examples: Sequence[Any],
        records: Sequence[Mapping[str, Any]],
        rows: Sequence[Mapping[str, str]],
        source: str,
    ) -> Iterator[Section]:
        """`records` are what `predict` said of the examples, and `rows` the same as text."""
        yield Section("Answers", source if rows else f"{source} Nothing was found.", rows=rows)
        if examples:
            yield Section("Signals", figure=self.plot(examples, records))
            names = [record.get("label") or record.get("mode") or "other" for record in records]
            yield self._map(model, examples, names, "answer")
        yield Section("Config", config=saved.to_json(model.config))

    def _map(self, model: Model, examples: Sequence[Any], names: Sequence[str], by: str) -> Section:
        z = self.embed(model, examples[:MOST_EXAMPLES])
        text = f"Where the model puts {len(z)} example(s) before it classifies, marked by {by}."
        return Section("Embedding map", text, diagnostics.embedding_map(z, names[: len(z)]))
