"""From the runs behind one cell of a table to its figure."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trisl_jax.evaluation import metrics
from trisl_jax.evaluation.sweep import Cell, Sweep
from trisl_jax.models.decisions import Decisions
from trisl_jax.nn.size import network_size
from trisl_jax.reproduce.cells import TRACKS, Result
from trisl_jax.reproduce.design import Column

_PAPERS_PULSES = 4000
_size = functools.cache(network_size)


class Score(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None
    """The 95% interval: over the seeds, or with one seed over the test examples."""


def pooled(sweeps: Sequence[Sweep], column: Column) -> Cell:
    """The examples that a column stands for, as one cell."""
    cells = [c for s in sweeps for c in s.cells if column.condition in (None, c.condition)]
    decisions = Decisions.join([cell.decisions for cell in cells])
    return Cell({}, np.concatenate([cell.truth for cell in cells]), decisions)


def accuracy(results: Sequence[Result], column: Column, of_class: str | None = None) -> Score:
    """In percent."""
    hits = []
    for sweep, _ in results:
        cell = pooled([sweep], column)
        own = cell.truth == sweep.classes.index(of_class) if of_class else slice(None)
        hits.append(cell.right[own])
    shares = [own.mean() for own in hits]
    if len(hits) > 1:
        low, high = metrics.mean_interval(shares)
    else:
        low, high = metrics.wilson_interval(hits[0].sum(), len(hits[0]))
    return Score(100 * float(np.mean(shares)), 100 * low, 100 * high)


def seconds(results: Sequence[Result]) -> Score:
    return Score(float(np.median([result.seconds for result in results])))


def size(config: dict[str, Any], measure: str) -> Score:
    """A pulse-train network's parameters, or its millions of multiply-adds."""
    recipe: Any = TRACKS["pdw"].recipe(config)
    modes, encoder = len(config["data"]["modes"]), config["network"].get("encoder")
    network, pulses = (
        recipe.derive(config, modes, encoder)["module"],
        recipe.MOST_PULSES or _PAPERS_PULSES,
    )
    parameters, multiply_adds = _size(network, (pulses, 3))
    windows = -(-_PAPERS_PULSES // pulses)
    return Score(multiply_adds * windows / 1e6 if measure == "multiply-adds" else parameters)
