"""From the runs behind one cell of a table to its figure."""

import functools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trisl_jax.evaluation import metrics
from trisl_jax.evaluation.decisions import Decisions
from trisl_jax.evaluation.sweep import Cell, Sweep
from trisl_jax.nn.size import network_size
from trisl_jax.pdw.features import WINDOW
from trisl_jax.pdw.recogniser import build_network
from trisl_jax.reproduce.cells import Result
from trisl_jax.reproduce.design import Column

_PAPERS_PULSES = 4000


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


@functools.cache
def _size(recipe: str, network: str, classes: int) -> tuple[int, float]:
    built = build_network({"recipe": recipe, "network": json.loads(network)}, classes)
    pulses = _PAPERS_PULSES if recipe == "paper" else WINDOW
    parameters, multiply_adds = network_size(built, (pulses, 3))
    return parameters, multiply_adds * -(-_PAPERS_PULSES // pulses) / 1e6


def size(config: dict[str, Any], measure: str) -> Score:
    """A pulse-train network's parameters, or its millions of multiply-adds."""
    counts = _size(config["recipe"], json.dumps(config["network"]), len(config["data"]["modes"]))
    return Score(counts[measure == "multiply-adds"])
