"""What the patterns are fitted to, and what a fit gives."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from trisl_jax.pdw.fitting.noise import Values

Rows = Int[np.ndarray, " n"]
Flags = Bool[np.ndarray, " n"]
Order = frozenset[tuple[int, int]]
"""Each level, by its rank, with the next that is sent. It is empty if no fixed order shows."""
UPWARDS, DOWNWARDS = frozenset({(0, 1)}), frozenset({(1, 0)})
"""The orders of slides."""

MAX_LEVELS = 64
AT_ONCE = 8192
"""The most pulses that are held against every phase of a cycle together, which bounds memory."""
DEPENDENT = 0.15
"""From this correlation between neighbours, scatter is not independent."""
SURE = 0.02
"""The variance of a count of PRIs below which the count is taken as known."""
_FEW_EDGES = 24


class Series(NamedTuple):
    """One parameter's values, at their places in the train as it was sent."""

    x: Values
    place: Values
    doubt: Values
    """The variance of the count of PRIs, summed from the start."""
    burst: Rows
    """How many gaps came before."""

    def where(self, rows: Any) -> "Series":
        return Series(*(field[rows] for field in self))

    def stretches(self) -> Rows:
        """Numbers the stretches within which every place is known."""
        return numbered((np.diff(self.doubt) > SURE) | (np.diff(self.burst) > 0))

    def weights(self) -> Values:
        """How many sent pulses each value stands for."""
        spans = np.diff(self.place)
        spans = np.pad(np.where(np.diff(self.burst) > 0, 1, spans), 1, constant_values=1)
        return (spans[1:] + spans[:-1]) / 2

    @property
    def is_sure(self) -> bool:
        """Whether nearly every place within a burst is known."""
        is_doubted = (np.diff(self.doubt) > SURE) & (np.diff(self.burst) == 0)
        return bool(is_doubted.mean() < 0.02)

    @property
    def log_background(self) -> float:
        """The density of a value that fits no pattern."""
        return -float(np.log(np.ptp(self.x) + 0.1))


class Fit(NamedTuple):
    """One kind, held against one parameter."""

    kind: str
    evidence: float
    """The log-likelihood, less the cost of the numbers that were fitted."""
    numbers: Mapping[str, Any]
    """The fields of the record, such as `mean` and `levels`."""
    deviation: float
    """Of what the pattern leaves over."""
    misfit: Flags
    objection: str = ""
    """Why the kind does not hold even if it is the likeliest; "" if it does."""
    is_regular: bool = True
    """False for long dwells with no rule, or a stagger with no period: they may be modes."""
    rival: str = ""
    """Another kind that would give the very same values."""
    order: Order = frozenset()
    change: int | None = None
    """The row from which dwells or a long cycle follow another rule, if they do."""
    expected: Callable[[Values], Values] | None = None
    """The RF or PW of a cycle or a wave at any places, also beyond those that were fitted."""


CHANGES = "changes"
"""The objection to a fit whose levels belong to different parts of the train."""
STRUCTURE = "structure"
"""The objection to a fit that leaves a pattern over."""
NO_CLOCK = "no clock"
"""The objection to every kind of PRI, if random arrivals fit as well."""
CLUTTER = "clutter"
"""The objection to a loose clock that has had to choose which pulses are its own."""


def numbered(breaks: Flags) -> Rows:
    """Numbers the runs of n + 1 rows, from the n flags between them."""
    return np.concatenate([[0], np.cumsum(breaks)])


def first_rows(runs: Rows) -> Rows:
    """Where each run of equal numbers starts."""
    return np.flatnonzero(np.diff(runs, prepend=runs[0] - 1))


def pieces(rows: int) -> list[slice]:
    """Even parts of at most `AT_ONCE` rows."""
    edges = np.linspace(0, rows, -(-rows // AT_ONCE) + 1).astype(int)
    return [slice(*pair) for pair in itertools.pairwise(edges)]


def rank(edges: Values, x: np.ndarray) -> np.ndarray:
    """How many of some rising edges lie below each x. Among few, counting beats a search."""
    if len(edges) > _FEW_EDGES:
        return np.searchsorted(edges, x)
    return np.less.outer(edges, x).sum(axis=0, dtype=np.int8).astype(int)


def nearest(among: Values, x: np.ndarray) -> np.ndarray:
    """For each x, the row of the closest of some rising values."""
    if len(among) <= np.size(x):
        return rank((among[1:] + among[:-1]) / 2, x)
    after = np.minimum(np.searchsorted(among, x), len(among) - 1)
    before = np.maximum(after - 1, 0)
    return np.where(x - among[before] <= among[after] - x, before, after)


def correlation(residual: Values) -> float:
    """Between each residual and the next, less what chance would give one time in 30,000."""
    residual = residual - residual.mean()
    found = residual[1:] @ residual[:-1] / (residual @ residual + 1e-30)
    return float(max(found - 4 / np.sqrt(len(residual)), 0))


def have_equal_shares(counts: Values) -> bool:
    """Pearson's test, passed by all but one in several thousand even draws."""
    statistic, freedom = np.sum((counts - counts.mean()) ** 2) / counts.mean(), len(counts) - 1
    return bool(statistic < freedom + 4 * np.sqrt(2 * freedom) + 6)
