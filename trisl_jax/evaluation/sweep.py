"""Scoring a recogniser under many conditions."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from trisl_jax._host import hosts, progress
from trisl_jax._host.batching import batched, for_each, padded_rows, spread
from trisl_jax._host.folders import Part
from trisl_jax.errors import UserError
from trisl_jax.evaluation import metrics
from trisl_jax.evaluation.decisions import Decisions
from trisl_jax.training.examples import E
from trisl_jax.training.labels import UNLABELLED

Condition = Mapping[str, float]
Simulator = Callable[..., Array]
"""`simulate(key, label, **condition)` makes one example. Equal ones share a compilation."""

_CHUNK = 32
_AT_ONCE = 256
"""About how many examples are simulated in one call, and recognised in one."""


def readable(condition: Condition) -> dict[str, str]:
    return {
        name.replace("snr_db", "SNR"): f"{value:g} dB" if name == "snr_db" else f"{100 * value:g}%"
        for name, value in condition.items()
    }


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

    def confidences(self) -> tuple[np.ndarray, np.ndarray]:
        """The confidence of every answer in every cell, and whether it is right."""
        confidence = [cell.decisions.probabilities.max(axis=-1) for cell in self.cells]
        right = [cell.guess == cell.truth for cell in self.cells]
        return np.concatenate(confidence).ravel(), np.concatenate(right).ravel()

    def calibration_error(self) -> float:
        """The expected calibration error over all cells together."""
        return metrics.calibration_error(*self.confidences())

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

    def readable(self, most_classes: int = 9) -> list[dict[str, str]]:
        """The `rows` as text, with a column for each class if there are few."""
        lines = []
        for cell, row in zip(self.cells, self.rows(), strict=True):
            line = readable(cell.condition) | {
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
    simulate: Simulator, key: PRNGKeyArray, rows: Array, labels: Array, conditions: Condition
) -> Array:
    def one(row: Array, label: Array) -> Array:
        own = jax.random.fold_in(key, row)
        return jax.vmap(lambda condition: simulate(own, label, **condition))(conditions)

    return for_each(lambda example: one(*example), (rows, labels)).swapaxes(0, 1)


def simulate_chunks(
    simulate: Simulator,
    key: PRNGKeyArray,
    labels: Int[np.ndarray, " n"],
    conditions: Sequence[Condition],
    *,
    part: Part = list,
    title: str = "Simulating",
) -> Iterator[np.ndarray]:
    """Yields (conditions, a few examples, ...): one `vmap` over each, on all local devices.

    An example keeps its key under every condition, so a curve shows the condition alone.
    """
    columns = {name: np.array([c[name] for c in conditions], np.float32) for name in conditions[0]}
    own = np.array(part(range(len(labels))), int)

    def on_chunk(start: int) -> np.ndarray:
        rows = own[padded_rows(start, _CHUNK, len(own))]
        return np.asarray(_simulate(simulate, key, rows, labels[rows], columns))[
            :, : len(own) - start
        ]

    return spread(on_chunk, progress.track(range(0, len(own), _CHUNK), title))


def run_sweep(
    simulate: Simulator,
    recognise: Callable[[np.ndarray], Decisions],
    key: PRNGKeyArray,
    labels: Int[np.ndarray, " n"],
    truth: Int[np.ndarray, "n *parts"],
    conditions: Sequence[Condition],
) -> list[Cell]:
    """Simulates an example of each label under every condition, and recognises them all.

    Each host takes its share of the examples.
    """

    def decide() -> Iterator[list[np.ndarray]]:
        chunks = simulate_chunks(simulate, key, labels, conditions, part=hosts.share, title="Sweep")
        for group in batched(chunks, max(_AT_ONCE // (_CHUNK * len(conditions)), 1)):
            examples = np.concatenate(group, axis=1)
            decisions = recognise(examples.reshape(-1, *examples.shape[2:]))
            yield [field.reshape(*examples.shape[:2], *field.shape[1:]) for field in decisions]

    parts = hosts.joined(lambda: list(decide()))
    fields = [np.concatenate(field, axis=1) for field in zip(*parts, strict=True)]
    return [Cell(c, truth, Decisions(*own)) for c, *own in zip(conditions, *fields, strict=True)]


def decide_labelled(
    examples: Iterable[E],
    source: str,
    recognise: Callable[[list[E]], Decisions],
    describe: Callable[[E], Any],
) -> tuple[list[Any], Decisions]:
    """What `describe` and `recognise` give for the examples that have labels, over all hosts."""

    def decide() -> list[Any]:
        chunks = batched((e for e in examples if e.label not in UNLABELLED), _AT_ONCE)
        return [[[describe(e) for e in chunk], *recognise(chunk)] for chunk in chunks]

    if not (parts := hosts.joined(decide)):
        raise UserError(f"{source} has no labels to score against. Use `predict` instead.")
    described = [item for part in parts for item in part[0]]
    return described, Decisions.join([part[1:] for part in parts])


def class_numbers(names: Sequence[str], classes: Sequence[str]) -> Int[np.ndarray, " n"]:
    """Each name's place among a model's classes."""
    place = {name: number for number, name in enumerate(classes)}
    if strange := sorted(set(names) - set(place)):
        raise UserError(
            f"The model does not know {', '.join(strange[:5])}; its classes are "
            f"{', '.join(classes[:20])}. Score it on data with those labels (--data)."
        )
    return np.array([place[name] for name in names])
