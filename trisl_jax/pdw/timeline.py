"""Splitting a long train into segments of one mode each: section 3.1 of the TriSCL paper."""

import itertools
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from trisl_jax.evaluation.calibration import softmax
from trisl_jax.pdw import recogniser
from trisl_jax.pdw.fitting.changes import mode_edges
from trisl_jax.pdw.fitting.paths import held_path
from trisl_jax.pdw.fitting.pulses import pulses_of
from trisl_jax.pdw.records import PulseTrain
from trisl_jax.pdw.windows import Pdw, as_input
from trisl_jax.training.saved import Model

GLANCE = 96
"""Pulses in each short window: enough to see a switch of the longest usual dwell."""
STRIDE = 16
_DOUBT = 0.01
_SWITCH_COST = 16.0
"""In nats. As no window may object by more than −log(_DOUBT), a segment needs several."""


def _scores(model: Model, pdw: Pdw, starts: np.ndarray) -> Float[np.ndarray, "windows states"]:
    x = as_input(pdw)
    logits = recogniser.pooled_logits(
        recogniser.outputs(model, [x[s : s + GLANCE] for s in starts])
    )
    chances = softmax(logits, model.fitted.get("temperature", 1.0))
    return np.log(chances + _DOUBT)


def one_edge_each(edges: Int[np.ndarray, " n"]) -> list[int]:
    """Windows that straddle a change may look like a third mode. Edges that close are one."""
    runs = np.split(edges, np.flatnonzero(np.diff(edges) > GLANCE) + 1)
    return [int(run.mean()) for run in runs if len(run)]


def _class_edges(model: Model, pdw: Pdw) -> list[int]:
    """The rows at which a classifier's answer changes."""
    starts = np.arange(0, max(len(pdw) - GLANCE, 0) + 1, STRIDE)
    switches = np.flatnonzero(np.diff(held_path(_scores(model, pdw, starts), _SWITCH_COST)))
    edges = [0, *one_edge_each(starts[switches] + (GLANCE + STRIDE) // 2), len(pdw)]
    # A whole stretch tells more than its glances did, so neighbours may turn out alike.
    stretches = [pdw[start:stop] for start, stop in itertools.pairwise(edges)]
    probabilities, known = recogniser.recognise(model, stretches)
    answers = np.column_stack([probabilities.argmax(axis=-1), known])
    changes = np.flatnonzero(np.any(np.diff(answers, axis=0), axis=1)) + 1
    return [edges[change] for change in changes if GLANCE < edges[change] < len(pdw) - GLANCE]


def segments(model: Model, train: PulseTrain) -> list[dict[str, Any]]:
    """Each stretch in which the kinds, the values and any classifier's answer stay the same.

    Returns:
        `start` and `stop` in pulses, and `start_time` and `stop_time` in the PRI's unit. A segment
        stops where the next starts, and the last at the time of its last pulse.
    """
    is_classifier = not recogniser.names_kinds(model)
    proposer = recogniser.load(recogniser.SHIPPED / "modulations") if is_classifier else model
    pulses = pulses_of(train, *recogniser.propose(proposer, [train.pdw]))
    edges = mode_edges(pulses)
    for start, stop in itertools.pairwise(edges.copy() if is_classifier else []):
        edges += [start + edge for edge in _class_edges(model, train.pdw[start:stop])]

    def time(row: int) -> float | None:
        elapsed = pulses.times[min(row, len(pulses.times) - 1)] - pulses.times[0]
        return float(f"{train.start_time + elapsed:.15g}") if pulses.is_timed else None

    return [
        {"start": start, "stop": stop, "start_time": time(start), "stop_time": time(stop)}
        for start, stop in itertools.pairwise(sorted(edges))
    ]
