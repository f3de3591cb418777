"""How well training went: the answers for labelled examples that were left out in turn."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

Labels = Int[np.ndarray, " n"]
Rows = Bool[np.ndarray, " n"]

_FOLDS = 5
_CONFUSED = 0.2
"""Two classes are not told apart if this share of their examples is taken for the other."""
_FEWEST_STRAYS = 3
_STRAY_SHARE = 0.08
"""Fewer strays than these are only the classes' own odd examples."""


class Assessment(NamedTuple):
    """What `train` prints at its end. It is saved with the model."""

    truth: tuple[int, ...] = ()
    guesses: tuple[int, ...] = ()
    """The closest class of each example that was left out."""
    remarks: tuple[str, ...] = ()
    """Sentences on how it was measured."""
    strays: str = ""
    """What there is to say of unlabelled examples that match no label."""

    def remarking(self, *remarks: str) -> "Assessment":
        return self._replace(remarks=(*self.remarks, *filter(None, remarks)))

    def readable(self, classes: Sequence[str]) -> list[dict[str, str]]:
        """A row of text for each class."""
        truth, guesses, rows = np.array(self.truth), np.array(self.guesses), []
        for k, name in enumerate(classes):
            own = guesses[truth == k] == k
            share = f"{own.mean():.0%}" if len(own) else "too few labels to tell"
            right = f"{own.sum()} of {len(own)}" if len(own) else ""
            rows.append({"class": name, "right": right, "accuracy": share})
        return rows

    def sentences(self, classes: Sequence[str]) -> list[str]:
        """How the accuracy was measured, and what a user should look into."""
        pairs = [
            f"It cannot tell {classes[a]} from {classes[b]}. Check their labels, or give more."
            for a, b in self.confused_pairs(len(classes))
        ]
        return [*(self.remarks if self.truth else ()), *pairs, *filter(None, [self.strays])]

    def confused_pairs(self, classes: int) -> list[tuple[int, int]]:
        counts = np.zeros((classes, classes))
        np.add.at(counts, tuple(np.array([self.truth, self.guesses], int)), 1)
        tried = counts.sum(axis=1)
        is_confused = counts + counts.T >= np.maximum(_CONFUSED * (tried + tried[:, None]), 2)
        return [(int(a), int(b)) for a, b in np.argwhere(np.triu(is_confused, 1))]


def _folds(labels: Labels, recordings: Sequence[str], is_split: Rows) -> Labels:
    """Each recording joins the fold that has the least of its classes. `is_split` is by class."""
    groups: dict[str | int, list[int]] = {}
    for row, recording in enumerate(recordings):
        groups.setdefault(row if is_split[labels[row]] else recording or row, []).append(row)
    folds, filled = np.zeros_like(labels), np.zeros((_FOLDS, labels.max() + 1))
    for rows in groups.values():
        own = np.bincount(labels[rows], minlength=labels.max() + 1)
        folds[rows] = fold = np.argmin(filled @ own)
        filled[fold] += own
    return folds


def cross_validate(
    labels: Labels,
    recordings: Sequence[str],
    classes: Sequence[str],
    guess: Callable[[Rows, Rows], Labels],
) -> Assessment:
    """Leaves each recording out in turn.

    Args:
        guess: Learns from the first rows, and gives the closest class of each of the second.
    """
    sources = [set(itertools.compress(recordings, labels == k)) for k in range(len(classes))]
    is_split = np.array([len(own) == 1 and "" not in own for own in sources])
    is_split &= np.bincount(labels) > 1
    folds, guesses = _folds(labels, recordings, is_split), np.full(len(labels), -1)
    for fold in np.unique(folds):
        if (tested := (folds == fold) & np.isin(labels, labels[folds != fold])).any():
            guesses[tested] = guess(~tested, tested)
    names = ", ".join(itertools.compress(classes, is_split))
    return Assessment(
        tuple(labels[guesses >= 0].tolist()),
        tuple(guesses[guesses >= 0].tolist()),
        ("The accuracy is cross-validated, with whole recordings left out in turn.",),
    ).remarking(
        names
        and f"The labels of {names} come from one recording each. That had to be split, so "
        "another recording may fare worse."
    )


def of_strays(reasons: Sequence[str], count: int) -> str:
    """A remark, if of `count` unlabelled examples those with these reasons make a group."""
    if len(reasons) < max(_FEWEST_STRAYS, _STRAY_SHARE * count):
        return ""
    return (
        f"Of {count} unlabelled examples that were checked, {len(reasons)} match no label, and may "
        f"be a class of their own. One of them: {sorted(reasons)[len(reasons) // 2]}"
    )
