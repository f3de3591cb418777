"""Splitting a long train into segments of one mode each: section 3.1 of the TriSCL paper."""

import itertools

import numpy as np
from jaxtyping import Float, Int

from trisl_jax.evaluation.calibration import softmax
from trisl_jax.pdw import recogniser
from trisl_jax.pdw.windows import Pdw, as_input, has_parameters
from trisl_jax.training.saved import Model

GLANCE = 96
"""Pulses in each short window: enough to see a switch of the longest usual dwell."""
STRIDE = 16
_DOUBT = 0.01
_SWITCH_COST = 16.0
"""In nats. As no window may object by more than −log(_DOUBT), a segment needs several."""


def best_path(scores: Float[np.ndarray, "steps states"], cost: float) -> Int[np.ndarray, " steps"]:
    """Viterbi's algorithm, where every change of state has one cost."""
    total, stays, leaders = scores[0], [], []
    for step in scores[1:]:
        leaders.append(total.argmax())
        stays.append(total >= total.max() - cost)
        total = np.maximum(total, total.max() - cost) + step
    path = [total.argmax()]
    for stay, leader in zip(reversed(stays), reversed(leaders), strict=True):
        path.append(path[-1] if stay[path[-1]] else leader)
    return np.array(path[::-1])


def _scores(model: Model, pdw: Pdw, starts: np.ndarray) -> Float[np.ndarray, "windows states"]:
    x = as_input(pdw)
    logits = recogniser.pooled_logits(
        recogniser.outputs(model, [x[s : s + GLANCE] for s in starts])
    )
    chances = softmax(logits, model.fitted.get("temperature", 1.0))
    if recogniser.names_kinds(model):
        pri, rf, pw = np.moveaxis(chances[..., :-1] ** has_parameters(pdw)[:, None], 1, 0)
        chances = np.einsum("wa,wb,wc->wabc", pri, rf, pw).reshape(len(starts), -1)
    return np.log(chances + _DOUBT)


def one_edge_each(edges: Int[np.ndarray, " n"]) -> list[int]:
    """Windows that straddle a change may look like a third mode. Edges that close are one."""
    runs = np.split(edges, np.flatnonzero(np.diff(edges) > GLANCE) + 1)
    return [int(run.mean()) for run in runs if len(run)]


def segments(model: Model, pdw: Pdw) -> list[tuple[int, int]]:
    """The start and stop of each stretch in which the model's answer stays the same."""
    starts = np.arange(0, max(len(pdw) - GLANCE, 0) + 1, STRIDE)
    switches = np.flatnonzero(np.diff(best_path(_scores(model, pdw, starts), _SWITCH_COST)))
    edges = [0, *one_edge_each(starts[switches] + (GLANCE + STRIDE) // 2), len(pdw)]
    # A whole stretch tells more than its glances did, so neighbours may turn out alike.
    stretches = [pdw[start:stop] for start, stop in itertools.pairwise(edges)]
    probabilities, known = recogniser.recognise(model, stretches)
    answers = np.column_stack([probabilities.argmax(axis=-1).reshape(len(known), -1), known])
    if recogniser.names_kinds(model):
        answers[:, :3] *= has_parameters(pdw)
    changes = np.flatnonzero(np.any(np.diff(answers, axis=0), axis=1)) + 1
    return list(itertools.pairwise([0, *(edges[change] for change in changes), len(pdw)]))
