"""Where sequences of symbols change their distribution: a scan over windows of every size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trisl_jax.pdw.fitting.noise import Values, thinned
from trisl_jax.pdw.fitting.series import Rows

_SIGNIFICANT = 9.0
"""In nats, beyond what the free shares and the choice of a place gain by chance."""
_CUTS = 32
"""The places tried in each window."""


class Change(NamedTuple):
    start: int
    row: int
    stop: int
    """The window in which it showed most clearly is from `start` to `stop`."""
    excess: float
    """In nats, by how much it is more than significant."""


def symbols(x: Values, same: float, count: int = 12) -> Rows:
    """Numbers values by quantile, with no edge within `same` of another. NaN has its own symbol."""
    known = thinned(x[np.isfinite(x)])
    if not len(known):
        return np.zeros(len(x), int)
    edges = np.quantile(known, np.r_[0.01, np.arange(1, count) / count, 0.99])
    edges = np.unique(np.round(edges / same)) * same
    edges = np.unique(np.append(edges - same / 2, edges[-1] + same / 2))
    return np.where(np.isfinite(x), np.searchsorted(edges, x), len(edges) + 1)


def information(counts: np.ndarray) -> np.ndarray:
    """The log-likelihood of counts under their own shares."""
    total = counts.sum(axis=-1)
    return np.sum(counts * np.log(np.maximum(counts, 1)), -1) - total * np.log(np.maximum(total, 1))


def _gains(sequence: Rows, marks: np.ndarray) -> np.ndarray:
    """For windows given as rows of rising marks, the gain of a cut at each inner mark."""
    distinct, where = np.unique(marks, return_inverse=True)
    size = sequence.max() + 1
    piece = np.repeat(np.arange(1, len(distinct)), np.diff(distinct))
    slots = piece * size + sequence[distinct[0] : distinct[-1]]
    before = np.bincount(slots, minlength=len(distinct) * size).reshape(-1, size).cumsum(axis=0)
    before = before[where.reshape(marks.shape)]
    left, whole = before[:, 1:-1] - before[:, :1], before[:, -1:] - before[:, :1]
    gain = information(left) + information(whole - left) - information(whole)
    return gain - (np.count_nonzero(whole, axis=-1) - 1)


def best_cut(sequences: Sequence[Rows], start: int, stop: int, low: int, high: int) -> int:
    """The row from `low` to `high` that best parts the window from `start` to `stop`."""
    marks = np.r_[start, low : high + 1, stop][None]
    return low + int(np.argmax(sum(_gains(sequence, marks) for sequence in sequences)))


def strongest_change(
    sequences: Sequence[Rows], *, shortest: int, significant: float = _SIGNIFICANT
) -> Change | None:
    """The clearest change that leaves `shortest` rows on either side, if any is significant."""
    rows = len(sequences[0])
    best, found, length = (least := significant + np.log(rows)), None, rows
    while length >= 2 * shortest:
        starts = np.linspace(0, rows - length, round(2 * rows / length) - 1).astype(int)
        cuts = np.unique(np.linspace(shortest, length - shortest, _CUTS).astype(int))
        marks = starts[:, None] + np.r_[0, cuts, length]
        gains = sum(np.maximum(_gains(sequence, marks), 0) for sequence in sequences)
        window, cut = np.unravel_index(np.argmax(gains), np.shape(gains))
        if np.max(gains) > best:
            best, own = np.max(gains), marks[window]
            found = (own[0], own[-1], own[max(cut, 1)], own[min(cut + 2, len(cuts))])
        length //= 3
    return found and Change(int(found[0]), best_cut(sequences, *found), int(found[1]), best - least)
