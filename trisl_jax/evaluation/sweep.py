"""Scoring a recogniser under many conditions."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from trisl_jax._host import hosts, progress
from trisl_jax._host.batching import chunk_size, padded_rows, spread
from trisl_jax._host.devices import for_each
from trisl_jax._host.folders import Part
from trisl_jax.errors import UserError
from trisl_jax.evaluation import metrics
from trisl_jax.models.decisions import FAMILIAR, Decisions
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.training.examples import Example, Examples
from trisl_jax.training.labels import UNLABELLED, untaught_error

Condition = Mapping[str, float]
Simulator = Callable[..., Array]
"""`simulate(key, label, **condition)` makes one example. Equal ones share a compilation."""

_CHUNK = 32
_AT_ONCE = 256
"""How many of a user's examples are held at a time."""
_EXAMPLE_ELEMENTS = 2**16
"""About the largest array that a simulator makes for one example."""


def readable(condition: Condition) -> dict[str, str]:
    return {
        name.replace("snr_db", "SNR"): f"{value:g} dB" if name == "snr_db" else f"{100 * value:g}%"
        for name, value in condition.items()
    }


class Cell(NamedTuple):
    condition: Condition
    truth: Int[np.ndarray, " n *parts"]
    decisions: Decisions
    protocol: str = ""
    """`strict` or `paper`, where a sweep of pulse trains has both."""

    def stated(self) -> dict[str, str]:
        """The protocol and the condition, as text."""
        return ({"protocol": self.protocol} if self.protocol else {}) | readable(self.condition)

    @property
    def guess(self) -> Int[np.ndarray, " n *parts"]:
        return self.decisions.probabilities.argmax(axis=-1)

    @property
    def right(self) -> np.ndarray:
        """For each example, whether its closest class is right in every part."""
        return (self.guess == self.truth).reshape(len(self.truth), -1).all(axis=1)


class Sweep(NamedTuple):
    """The result of `sweep` or `score`. `to_frame` makes a DataFrame of it.

    Attributes:
        classes: The model's classes.
        cells: For each condition, the truth and the answers of every example of a taught class.
        untaught: For each label that is no class of the model's, its examples' familiarity.
    """

    classes: tuple[str, ...]
    cells: list[Cell]
    untaught: Mapping[str, Float[np.ndarray, " n"]] = {}

    def rejection_curve(self, limits: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """At each least familiarity: the shares of taught kept, and of untaught `unknown`.

        By default the limits are all that make a difference, in rising order.
        """
        taught = np.sort(np.concatenate([cell.decisions.familiarity for cell in self.cells]))
        untaught = np.sort(np.concatenate(list(self.untaught.values())))
        limits = np.unique([*taught, *untaught, np.inf]) if limits is None else limits
        under = [np.searchsorted(own, limits) / len(own) for own in (taught, untaught)]
        return 1 - under[0], under[1]

    def untaught_rows(self) -> list[dict[str, Any]]:
        """For each untaught label, the share of its examples that are `unknown`."""
        return [
            {
                "label": name,
                "examples": len(own),
                "unknown": round(float(np.mean(own < FAMILIAR)), 5),
            }
            for name, own in self.untaught.items()
        ]

    def by_protocol(self) -> dict[str, "Sweep"]:
        names = dict.fromkeys(cell.protocol for cell in self.cells)
        return {n: self._replace(cells=[c for c in self.cells if c.protocol == n]) for n in names}

    def confusion(self, cell: Cell) -> Int[np.ndarray, "true guessed"]:
        return metrics.confusion(cell.truth, cell.guess, len(self.classes))

    def confidences(self) -> tuple[np.ndarray, np.ndarray]:
        """The confidence of every answer under the first protocol, and whether it is right."""
        cells = self.by_protocol()[self.cells[0].protocol].cells
        confidence = [cell.decisions.probabilities.max(axis=-1) for cell in cells]
        right = [cell.guess == cell.truth for cell in cells]
        return np.concatenate(confidence).ravel(), np.concatenate(right).ravel()

    def calibration_error(self) -> float:
        """The expected calibration error over all cells of the first protocol together."""
        return metrics.calibration_error(*self.confidences())

    def readable_calibration(self) -> str:
        """That as a percentage, with its protocol if there is one."""
        protocol = self.cells[0].protocol
        return f"{self.calibration_error():.1%}" + (f" under `{protocol}`" if protocol else "")

    def rows(self) -> list[dict[str, Any]]:
        """For each condition: accuracy with its 95% interval, and the accuracy of each class."""
        rows = []
        for cell in self.cells:
            low, high = metrics.wilson_interval(cell.right.sum(), len(cell.right))
            shares = {"accuracy": cell.right.mean(), "low": low, "high": high}
            shares["unknown"] = 1 - cell.decisions.known.mean()
            for k, counts in enumerate(self.confusion(cell)):
                if counts.any():
                    shares[f"accuracy {self.classes[k]}"] = counts[k] / counts.sum()
            shares |= {f"unknown {own['label']}": own["unknown"] for own in self.untaught_rows()}
            rounded = {name: round(float(share), 5) for name, share in shares.items()}
            row = {**cell.condition, "examples": len(cell.right), **rounded}
            rows.append(row | ({"protocol": cell.protocol} if cell.protocol else {}))
        return rows

    def readable_untaught(self) -> list[dict[str, str]]:
        return [
            {
                "untaught": own["label"],
                "examples": f"{own['examples']:,}",
                "unknown": f"{own['unknown']:.1%}",
            }
            for own in self.untaught_rows()
        ]

    def readable(self, most_classes: int = 9) -> list[dict[str, str]]:
        """The `rows` as text, with a column for each class if there are few."""
        lines = []
        for cell, row in zip(self.cells, self.rows(), strict=True):
            line = cell.stated() | {
                "accuracy": f"{row['accuracy']:.1%}",
                "95% interval": f"{100 * row['low']:.1f} to {100 * row['high']:.1f}",
                "unknown": f"{row['unknown']:.1%}",
            }
            shares = {name: row.get(f"accuracy {name}") for name in self.classes}
            # The space keeps a class apart from a column of the same name.
            shown = {f" {name}": f"{v:.0%}" for name, v in shares.items() if v is not None}
            lines.append(line | shown if len(shown) <= most_classes else line)
        return lines


@functools.partial(jax.jit, static_argnums=0)
def _simulate(
    simulate: Simulator,
    key: PRNGKeyArray,
    rows: Array,
    labels: Array,
    conditions: Mapping[str, Array],
) -> list[Array]:
    """A batch for each condition."""

    def one(row: Array, label: Array) -> Array:
        own = jax.random.fold_in(key, row)
        return jax.vmap(lambda condition: simulate(own, label, **condition))(conditions)

    elements = _EXAMPLE_ELEMENTS * len(next(iter(conditions.values())))
    examples = for_each(lambda example: one(*example), (rows, labels), elements=elements)
    return list(examples.swapaxes(0, 1))


def simulate_chunks(
    simulate: Simulator,
    key: PRNGKeyArray,
    labels: Int[np.ndarray, " n"],
    conditions: Sequence[Condition],
    *,
    part: Part = list,
    title: str = "Simulating",
    then: Callable[[Array], PyTree] = lambda batch: batch,
) -> Iterator[PyTree]:
    """Yields (conditions, a few examples, ...): one `vmap` over each, on all local devices.

    An example keeps its key under every condition, so a curve shows the condition alone. `then`
    gets each condition's batch on the device, and only what it returns comes to the host.
    """
    columns = {name: np.array([c[name] for c in conditions], np.float32) for name in conditions[0]}
    own = np.array(part(range(len(labels))), int)
    size = chunk_size(_CHUNK, len(own))

    def on_chunk(start: int) -> PyTree:
        rows = own[padded_rows(start, size, len(own))]
        results = [then(batch) for batch in _simulate(simulate, key, rows, labels[rows], columns)]
        return jax.tree.map(lambda *each: np.stack(each)[:, : len(own) - start], *results)

    return spread(on_chunk, progress.track(range(0, len(own), size), title))


class Trial(NamedTuple):
    """An example of each label, to be simulated under every condition."""

    simulate: Simulator
    key: PRNGKeyArray
    labels: Int[np.ndarray, " n"]
    truth: Int[np.ndarray, " n *parts"]
    conditions: Sequence[Condition]

    def each(self, then: Callable[[Array], Sequence[Array]]) -> list[np.ndarray]:
        """What `then` makes of the examples, shaped (conditions, n, ...). Hosts share the work."""
        options: dict[str, Any] = {"part": hosts.share, "title": "Sweep", "then": then}
        chunks = simulate_chunks(self.simulate, self.key, self.labels, self.conditions, **options)
        parts = hosts.joined(lambda: [list(fields) for fields in chunks])
        return [np.concatenate(field, axis=1) for field in zip(*parts, strict=True)]

    def run(self, recognise: Callable[[Array], Any]) -> list[Cell]:
        """A cell for each condition, with the `Decisions` that `recognise` gives."""
        answers = zip(self.conditions, *self.each(recognise), strict=True)
        return [Cell(condition, self.truth, Decisions(*own)) for condition, *own in answers]


def untaught_names(names: Sequence[str], truth: Int[np.ndarray, " n *parts"]) -> list[str]:
    return [name for name, own in zip(names, truth, strict=True) if np.any(own < 0)]


def score_labelled[E: Example](
    examples: Examples[E], model: Recogniser, condition_of: Callable[[E], Condition]
) -> Sweep:
    """Scores the labelled examples of all hosts: in a cell for each condition, if all state one."""

    def on_chunk(chunk: Sequence[E]) -> list[Any]:
        told = [[str(example.label), dict(condition_of(example))] for example in chunk]
        return [told, *model.recognise(chunk)]

    chunks = itertools.batched(
        (e for e in examples.items if e.label not in UNLABELLED), _AT_ONCE, strict=False
    )
    if not (parts := hosts.joined(lambda: [on_chunk(chunk) for chunk in chunks])):
        raise UserError(f"{examples.source} has no labels to score against. Use `predict` instead.")
    names, conditions = zip(*(own for part in parts for own in part[0]), strict=True)
    decisions, truth = Decisions.join([part[1:] for part in parts]), model.truth(names)
    untaught = sorted(set(untaught_names(names, truth)))
    if not (is_taught := ~np.isin(names, untaught)).any():
        raise untaught_error(untaught, model.classes)
    stated = [tuple(own.items()) for own in conditions] if all(conditions) else [()] * len(names)
    cells = []
    for condition in sorted(set(itertools.compress(stated, is_taught))):
        rows = np.array([own == condition for own in stated]) & is_taught
        cells.append(Cell(dict(condition), truth[rows], Decisions(*(d[rows] for d in decisions))))
    strangers = {name: decisions.familiarity[np.array(names) == name] for name in untaught}
    return Sweep(model.classes, cells, strangers)
