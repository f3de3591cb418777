"""From a user's class names to numbers, and from labels to batches of rows."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from jaxtyping import Int

from trisl_jax.errors import UserError

MAX_CLASSES = 256
UNLABELLED = {"", "-1", "-1.0", "nan"}
"""What "no label" looks like once a file's labels are text."""


def number_labels(
    names: Sequence[str], source: str
) -> tuple[tuple[str, ...], Int[np.ndarray, " n"]]:
    """The sorted classes, and each name's number among them; −1 for the unlabelled."""
    classes = tuple(sorted(set(names) - UNLABELLED))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise UserError(
            f"{source} has labels of {len(classes)} class(es), and training needs 2 to "
            f"{MAX_CLASSES}. Give it a `label` array or column, or a folder for each class."
        )
    if "unknown" in classes:
        raise UserError(
            f"{source} has a class named `unknown`, which is the answer for no class. "
            "Rename it, or leave those examples unlabelled."
        )
    place = {name: number for number, name in enumerate(classes)}
    return classes, np.array([place.get(name, -1) for name in names])


def class_numbers(names: Sequence[str], classes: Sequence[str]) -> Int[np.ndarray, " n"]:
    """Each name's place among a model's classes, or −1 if it was not taught."""
    place = {name: number for number, name in enumerate(classes)}
    return np.array([place.get(name, -1) for name in names])


def untaught_error(names: Iterable[str], classes: Sequence[str]) -> UserError:
    return UserError(
        f"The model does not know {', '.join(sorted(set(names))[:5])}; its classes are "
        f"{', '.join(classes[:20])}. Score it on data with those labels (--data)."
    )


def balanced_names(
    classes: Sequence[str], *, labelled: int, unlabelled: int
) -> tuple[np.ndarray, list[str]]:
    """For a simulated set: each example's true class, and its name or "" where that is withheld."""
    truth = np.tile(np.arange(len(classes)), labelled + unlabelled)
    return truth, [
        classes[k] if row < labelled * len(classes) else "" for row, k in enumerate(truth)
    ]


class Sampler:
    """Draws the rows of a batch: labelled ones with equal classes, and unlabelled ones.

    With no unlabelled rows, the labelled ones serve for both.
    """

    def __init__(self, labels: Int[np.ndarray, " n"], rows: Int[np.ndarray, " m"]) -> None:
        labelled, unlabelled = rows[labels[rows] >= 0], rows[labels[rows] < 0]
        self._classes = [labelled[labels[labelled] == k] for k in np.unique(labels[labelled])]
        self._unlabelled = unlabelled if len(unlabelled) else labelled

    def draw(self, rng: np.random.Generator, sizes: Mapping[str, int]) -> dict[str, np.ndarray]:
        def some(pool: np.ndarray, count: int) -> np.ndarray:
            return rng.choice(pool, count, replace=count > len(pool))

        turns = np.resize(rng.permutation(len(self._classes)), sizes["labelled"])
        labelled = [some(self._classes[k], count) for k, count in enumerate(np.bincount(turns))]
        rows = {"labelled": np.concatenate(labelled)}
        if "unlabelled" in sizes:
            rows["unlabelled"] = some(self._unlabelled, sizes["unlabelled"])
        return rows
