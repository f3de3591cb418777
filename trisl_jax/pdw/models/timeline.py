"""Splitting a long train into segments of one mode each: section 3.1 of the TriSCL paper."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Int

from trisl_jax.pdw.features.windows import as_input
from trisl_jax.pdw.fitting.paths import held_path
from trisl_jax.pdw.fitting.pulses import Pulses
from trisl_jax.pdw.fitting.segments import Span
from trisl_jax.pdw.models.trains import TrainRecogniser
from trisl_jax.pdw.records import PulseTrain

GLANCE = 96
"""Pulses in each short window: enough to see a switch of the longest usual dwell."""
STRIDE = 16
_TIME_DIGITS = 4
"""Times are given to this many digits below the first of the typical interval."""
_DOUBT = 0.01
_SWITCH_COST = 16.0
"""In nats. As no window may object by more than −log(_DOUBT), a segment needs several."""


def one_edge_each(edges: Int[np.ndarray, " n"]) -> list[int]:
    """Windows that straddle a change may look like a third mode. Edges that close are one."""
    runs = np.split(edges, np.flatnonzero(np.diff(edges) > GLANCE) + 1)
    return [int(run.mean()) for run in runs if len(run)]


def class_edges(model: TrainRecogniser, train: PulseTrain) -> list[int]:
    """The rows at which a classifier's answer changes."""
    x = as_input(train.pdw)
    starts = np.arange(0, max(len(x) - GLANCE, 0) + 1, STRIDE)
    logits = model.pooled([x[start : start + GLANCE] for start in starts]).logits
    scores = np.log(scipy.special.softmax(logits, axis=-1) + _DOUBT)
    switches = np.flatnonzero(np.diff(held_path(scores.T, _SWITCH_COST)))
    edges = [0, *one_edge_each(starts[switches] + (GLANCE + STRIDE) // 2), len(x)]
    # A whole stretch tells more than its glances did, so neighbours may turn out alike.
    found = model.recognise([train.part(*span) for span in itertools.pairwise(edges)])
    answers = np.column_stack([found.probabilities.argmax(axis=-1), found.known])
    changes = np.flatnonzero(np.any(np.diff(answers, axis=0), axis=1)) + 1
    return [edges[change] for change in changes if GLANCE < edges[change] < len(x) - GLANCE]


def by_class(model: TrainRecogniser, train: PulseTrain, spans: Iterable[Span]) -> list[Span]:
    """The spans, cut again wherever a classifier's answer changes."""
    edges = [
        start + edge
        for start, stop in spans
        for edge in [0, *class_edges(model, train.part(start, stop))]
    ]
    return list(itertools.pairwise([*edges, len(train.pdw)]))


def placed(train: PulseTrain, pulses: Pulses, spans: Iterable[Span]) -> list[dict[str, Any]]:
    """For each span, `start` and `stop` in pulses, and `start_time` and `stop_time`.

    Times are in the PRI's unit. A segment stops where the next starts, and the last at the time
    of its last pulse.
    """
    typical = np.median(np.diff(pulses.times)) if len(pulses.times) > 1 else 1
    digits = _TIME_DIGITS - int(np.floor(np.log10(typical)))

    def time(row: int) -> float | None:
        elapsed = pulses.times[min(row, len(pulses.times) - 1)] - pulses.times[0]
        return round(float(train.start_time + elapsed), digits) if pulses.is_timed else None

    return [
        {"start": start, "stop": stop, "start_time": time(start), "stop_time": time(stop)}
        for start, stop in spans
    ]
