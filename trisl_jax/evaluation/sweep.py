"""Scoring a recogniser under many conditions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from trisl_jax import progress
from trisl_jax.errors import UserError
from trisl_jax.evaluation import metrics
from trisl_jax.evaluation.decisions import Decisions

Condition = Mapping[str, float]
Simulator = Callable[..., Array]
"""`simulate(key, label, **condition)` makes one example."""


class Cell(NamedTuple):
    condition: Condition
    truth: Int[np.ndarray, "n *parts"]
    decisions: Decisions

    @property
    def guess(self) -> Int[np.ndarray, "n *parts"]:
        return self.decisions.probabilities.argmax(axis=-1)

    @property
    def right(self) -> np.ndarray:
        """For each example, whether its closest class is right in every part."""
        return (self.guess == self.truth).reshape(len(self.truth), -1).all(axis=1)


class Sweep(NamedTuple):
    classes: tuple[str, ...]
    cells: list[Cell]

    def confusion(self, cell: Cell) -> Int[np.ndarray, "true guessed"]:
        return metrics.confusion(cell.truth, cell.guess, len(self.classes))

    def calibration_error(self) -> float:
        """The expected calibration error over all cells together."""
        confidence = [cell.decisions.probabilities.max(axis=-1) for cell in self.cells]
        right = [cell.guess == cell.truth for cell in self.cells]
        return metrics.calibration_error(np.concatenate(confidence), np.concatenate(right))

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
            rounded = {name: round(float(share), 5) for name, share in shares.items()}
            rows.append({**cell.condition, "examples": len(cell.right), **rounded})
        return rows


def simulate_chunks(
    simulate: Simulator,
    key: PRNGKeyArray,
    labels: Int[np.ndarray, " n"],
    conditions: Sequence[Condition],
    *,
    chunk: int = 32,
    title: str = "Simulating",
) -> Iterator[np.ndarray]:
    """Yields (conditions, up to `chunk` examples, ...): one `vmap` over each, compiled once.

    An example keeps its key under every condition, so a curve shows the condition alone.
    """
    columns = {name: np.array([c[name] for c in conditions], np.float32) for name in conditions[0]}

    def one(key: PRNGKeyArray, row: Array, label: Array, condition: Condition) -> Array:
        return simulate(jax.random.fold_in(key, row), label, **condition)

    run = jax.jit(jax.vmap(jax.vmap(one, (None, 0, 0, None)), (None, None, None, 0)))
    for start in progress.track(range(0, len(labels), chunk), title):
        rows = np.minimum(np.arange(start, start + chunk), len(labels) - 1)
        yield np.asarray(run(key, rows, labels[rows], columns))[:, : len(labels) - start]


def run_sweep(
    simulate: Simulator,
    recognise: Callable[[np.ndarray], Decisions],
    key: PRNGKeyArray,
    labels: Int[np.ndarray, " n"],
    truth: Int[np.ndarray, "n *parts"],
    conditions: Sequence[Condition],
) -> list[Cell]:
    """Simulates an example of each label under every condition, and recognises them all."""
    chunks = simulate_chunks(simulate, key, labels, conditions, title="Sweeping")
    decided = [[recognise(examples) for examples in chunk] for chunk in chunks]
    return [
        Cell(condition, truth, Decisions.join(parts))
        for condition, parts in zip(conditions, zip(*decided, strict=True), strict=True)
    ]


def class_numbers(names: Sequence[str], classes: Sequence[str]) -> Int[np.ndarray, " n"]:
    """Each name's place among a model's classes."""
    place = {name: number for number, name in enumerate(classes)}
    if strange := sorted(set(names) - set(place)):
        raise UserError(
            f"The model does not know {', '.join(strange[:5])}; its classes are "
            f"{', '.join(classes[:20])}. Score it on data with those labels (--data)."
        )
    return np.array([place[name] for name in names])
