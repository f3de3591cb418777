"""Viterbi's algorithm, on many overlapping pieces of a long sequence at once."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

Totals = Float[np.ndarray, "pieces states"]
Advance = Callable[[Totals, Int[np.ndarray, " pieces"]], tuple[Totals, np.ndarray]]
"""From the best totals before a row, those after it, and the state that each came from."""

_MARGIN = 16
"""Rows on either side of a piece. Paths that start apart have met well within this many."""


def best_path(advance: Advance, rows: int, states: int) -> Int[np.ndarray, " rows"]:
    """The likeliest state of each row."""
    length = 16 if rows <= 1024 else 32 if rows <= 8192 else 128
    starts = np.arange(0, rows, length) - _MARGIN
    total, origins = np.zeros((len(starts), states)), []
    for offset in range(length + 2 * _MARGIN):
        row = starts + offset
        outside = (row < 0) | (row >= rows)
        after, origin = advance(total, np.where(outside, 0, row))
        after[outside], origin[outside] = total[outside], np.arange(states)
        total = after
        origins.append(origin.astype(np.int16))
    piece, path = np.arange(len(starts)), [total.argmax(axis=1)]
    for origin in origins[:_MARGIN:-1]:
        path.append(origin[piece, path[-1]])
    return np.array(path[::-1][:length]).T.ravel()[:rows].astype(int)


def held_path(scores: Float[np.ndarray, "rows states"], cost: float) -> Int[np.ndarray, " rows"]:
    """The likeliest state of each row, where every change of state has one cost."""
    states = np.arange(scores.shape[1])

    def advance(total: Totals, row: np.ndarray) -> tuple[Totals, np.ndarray]:
        switched = total.max(axis=1, keepdims=True) - cost
        origin = np.where(total >= switched, states, total.argmax(axis=1)[:, None])
        return np.maximum(total, switched) + scores[row], origin

    return best_path(advance, *scores.shape)
