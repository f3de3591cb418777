"""Where sequences of symbols change their distribution: a scan over windows of every size."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from trisl_jax._host.quantiles import quantile
from trisl_jax.pdw.fitting.noise import Values, thinned
from trisl_jax.pdw.fitting.series import Flags, Rows, rank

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
    edges = quantile(known, np.r_[0.01, np.arange(1, count) / count, 0.99])
    edges = np.unique(np.round(edges / same)) * same
    edges = np.unique(np.append(edges - same / 2, edges[-1] + same / 2))
    return np.where(np.isfinite(x), rank(edges, x), len(edges) + 1)


def _count_logs(most: int) -> Values:
    """n log n for every count. Looking it up is faster than working it out."""
    counts = np.arange(most + 1)
    return counts * np.log(np.maximum(counts, 1))


def shared_information(sequence: Rows, flags: Flags) -> float:
    """In nats, how much likelier some flags are if each symbol has its own share of them."""

    def information(own: np.ndarray) -> float:
        return count_logs[np.bincount(own)].sum() - count_logs[-1]

    count_logs = _count_logs(len(flags))
    return information(2 * sequence + flags) - information(sequence) - information(flags)


def _gains(
    sequences: Sequence[Rows], marks: Int[np.ndarray, "windows marks"], count_logs: Values
) -> Iterator[Float[np.ndarray, "windows marks-2"]]:
    """For each sequence, the gain of a cut at each inner mark of windows that are equally long."""
    distinct, where = np.unique(marks, return_inverse=True)
    piece = np.repeat(np.arange(1, len(distinct)), np.diff(distinct))
    cuts, length = marks[0, 1:-1] - marks[0, 0], marks[0, -1] - marks[0, 0]
    by_sizes = count_logs[length] - count_logs[cuts] - count_logs[length - cuts]
    for sequence in sequences:
        own = sequence[distinct[0] : distinct[-1]]
        size = (own.max() + 1) * len(distinct)
        before = np.bincount(own * len(distinct) + piece, minlength=size).cumsum()
        before = before.reshape(-1, len(distinct)).take(where.reshape(marks.shape), axis=1)
        left, whole = before[..., 1:-1] - before[..., :1], before[..., -1:] - before[..., :1]
        gain = sum(count_logs.take(side).sum(axis=0) for side in (left, whole - left))
        gain += by_sizes - count_logs.take(whole).sum(axis=0)
        yield gain - (np.count_nonzero(whole, axis=0) - 1)


def best_cut(sequences: Sequence[Rows], start: int, stop: int, low: int, high: int) -> int:
    """The row from `low` to `high` that best parts the window from `start` to `stop`."""
    marks = np.r_[start, low : high + 1, stop][None]
    return low + int(np.argmax(sum(_gains(sequences, marks, _count_logs(stop - start)))))


def strongest_change(
    sequences: Sequence[Rows], *, shortest: int, significant: float = _SIGNIFICANT
) -> Change | None:
    """The clearest change that leaves `shortest` rows on either side, if any is significant."""
    count_logs = _count_logs(rows := len(sequences[0]))
    best, found, length = (least := significant + np.log(rows or 1)), None, rows
    while length >= 2 * shortest:
        starts = np.linspace(0, rows - length, round(2 * rows / length) - 1).astype(int)
        cuts = np.unique(np.linspace(shortest, length - shortest, _CUTS).astype(int))
        marks = starts[:, None] + np.r_[0, cuts, length]
        gains = sum(np.maximum(own, 0) for own in _gains(sequences, marks, count_logs))
        window, cut = np.unravel_index(np.argmax(gains), np.shape(gains))
        if np.max(gains) > best:
            best, own = np.max(gains), marks[window]
            found = (own[0], own[-1], own[max(cut, 1)], own[min(cut + 2, len(cuts))])
        length //= 3
    return found and Change(int(found[0]), best_cut(sequences, *found), int(found[1]), best - least)
