"""The parts of a report on a model, which are the same for both tracks."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from trisl_jax._host.files import PathLike, to_json
from trisl_jax.evaluation import diagnostics, plots
from trisl_jax.evaluation.report import Section
from trisl_jax.evaluation.sweep import Sweep
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.training.journal import read_metrics

MOST_EXAMPLES = 256
"""On an embedding map."""
_CLASSES_A_FIGURE = 6
_MOST_CLASSES = 48
_NOT_SIMULATED = "Its `data`, `simulate` and `sweep` describe the simulator, which was not used."


def of_sweep(sweep: Sweep, caveat: str = "") -> Iterator[Section]:
    count = sum(len(cell.truth) for cell in sweep.cells)
    text = f"The share of {count:,} examples whose closest class is right. {caveat}"
    yield Section("Accuracy", text, plots.accuracy_figure(sweep), sweep.readable(most_classes=20))
    yield Section("Confusion", caveat, plots.confusion_matrices(sweep))
    if sweep.untaught:
        text = "The model was not taught these labels, so the right answer for them is `unknown`."
        yield Section(
            "Untaught classes", text, plots.rejection_figure(sweep), sweep.readable_untaught()
        )
    text = f"The expected calibration error is {sweep.readable_calibration()}. {caveat}"
    yield Section("Calibration", text, diagnostics.reliability(sweep))


class Reporter(NamedTuple):
    """What a track must say for its models to have a report."""

    plot: Callable[..., Figure]
    score: Callable[[Recogniser, Any], Sweep]
    simulate: Callable[[Mapping[str, Any], int], list[Any]]
    """About so many fresh examples of a config's classes."""

    def of_model(
        self,
        model: Recogniser | None,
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
        examples = examples or self.simulate(config, MOST_EXAMPLES // 2)
        by_class = {example.label: example for example in reversed(examples)}
        first = [by_class[name] for name in sorted(by_class)]
        for number, some in enumerate(
            itertools.batched(first[:_MOST_CLASSES], _CLASSES_A_FIGURE, strict=False)
        ):
            text = "" if number else f"One of each class. {source}"
            yield Section("Signals" + ", continued" * bool(number), text, self.plot(some))
        if workdir and (lines := read_metrics(workdir)):
            yield Section("Learning curves", figure=diagnostics.learning_curves(lines))
        if model and model.assessment and not sweep:
            text = " ".join(model.assessment.sentences(model.classes))
            yield Section(
                "Labels that were left out", text, rows=model.assessment.readable(model.classes)
            )
        if sweep:
            yield from of_sweep(sweep)
        elif model:
            # A class whose examples were all too short is not among the model's.
            known = [example for example in examples if example.label in model.classes]
            yield from of_sweep(self.score(model, known or examples), caveat)
        if model:
            yield self._map(model, examples, [example.label for example in examples], "true class")
        yield Section("Config", _NOT_SIMULATED if source else "", config=to_json(config))

    def of_predictions(
        self,
        model: Recogniser,
        examples: Sequence[Any],
        answers: Sequence[Sequence[Mapping[str, Any]]],
        figure: Figure | None,
        rows: Sequence[Mapping[str, str]],
        source: str,
    ) -> Iterator[Section]:
        """`answers` has the records of each example, and `rows` all the records as text."""
        yield Section("Answers", source if rows else f"{source} Nothing was found.", rows=rows)
        if figure:
            yield Section("Signals", figure=figure)
        if examples:
            names = [
                " + ".join(record.get("label") or record.get("mode") or "other" for record in own)
                or "other"
                for own in answers
            ]
            yield self._map(model, examples, names, "answer")
        yield Section("Config", config=to_json(model.config))

    def _map(
        self, model: Recogniser, examples: Sequence[Any], names: Sequence[str], by: str
    ) -> Section:
        z = np.asarray(model.run(examples[:MOST_EXAMPLES]).embedding)
        text = f"Where the model puts {len(z)} example(s) before it classifies, marked by {by}."
        return Section("Embedding map", text, diagnostics.embedding_map(z, names[: len(z)]))
