"""Viterbi's algorithm, on many overlapping pieces of a long sequence at once.

Tables here and in the other fits have their short axis first, as NumPy is slow along a short last.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

Totals = Float[np.ndarray, "states pieces"]
EachPiece = Int[np.ndarray, " pieces"]
Advance = Callable[[Totals, EachPiece], Totals]
"""From the best totals before a row, those after it."""
Entry = Callable[[EachPiece, EachPiece], Totals]
"""For a state at a row, the score of entering it from each state."""

_MARGIN = 16
"""Rows on either side of a piece. Paths that start apart have met well within this many."""


def best_path(advance: Advance, entry: Entry, states: int, rows: int) -> Int[np.ndarray, " rows"]:
    """The likeliest state of each row."""
    length = 16 if rows <= 1024 else 32 if rows <= 8192 else 128
    steps = np.arange(-_MARGIN, length + _MARGIN)[:, None] + np.arange(0, rows, length)
    is_inside, steps = steps < rows, steps.clip(0, rows - 1)
    total = np.zeros((states, steps.shape[1]), np.float32)
    for row in steps[:_MARGIN]:
        total = advance(total, row)
    total[:, 0] = 0  # The first piece has no rows before it.
    totals = [total := advance(total, row) for row in steps[_MARGIN:]]
    path = [totals.pop().argmax(axis=0)]
    for row, counts in zip(steps[:_MARGIN:-1], is_inside[:_MARGIN:-1], strict=True):
        path.append(np.argmax(totals.pop() + np.where(counts, entry(path[-1], row), 0), axis=0))
    return np.array(path[::-1][:length]).T.ravel()[:rows]


def held_path(scores: Float[np.ndarray, "states rows"], cost: float) -> Int[np.ndarray, " rows"]:
    """The likeliest state of each row, where every change of state has one cost."""
    entries = (np.eye(len(scores)) - 1) * (cost + 1e-4)  # In a tie, the state is held.

    def advance(total: Totals, row: EachPiece) -> Totals:
        return np.maximum(total, total.max(axis=0) - cost) + scores.take(row, axis=1)

    return best_path(advance, lambda state, _: entries.take(state, axis=1), *scores.shape)
