"""How well a sorting of pulses matches the truth."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from trisl_jax.pdw.deinterleaving.capture import Rows
from trisl_jax.pdw.records import MIN_PULSES

FOUND_F1 = 0.9
WINDOW = 1024


class Matches(NamedTuple):
    """Among the emitters and the clusters of `MIN_PULSES` or more."""

    is_found: Bool[np.ndarray, " emitters"]
    is_ghost: Bool[np.ndarray, " clusters"]


def f1_table(truth: Rows, found: Rows) -> Float[np.ndarray, "emitters clusters"]:
    """Both are numbered from 0, with −1 for none."""
    shape = truth.max() + 2, found.max() + 2
    counts = np.bincount((truth + 1) * shape[1] + found + 1, minlength=shape[0] * shape[1])
    counts = counts.reshape(shape)
    sizes = counts.sum(axis=1)[:, None] + counts.sum(axis=0)[None]
    return (2 * counts / np.maximum(sizes, 1))[1:, 1:]


def _is_large(numbers: Rows) -> Bool[np.ndarray, " numbers"]:
    return np.bincount(numbers + 1)[1:] >= MIN_PULSES


def matches(truth: Rows, found: Rows) -> Matches:
    is_match: Any = f1_table(truth, found) >= FOUND_F1
    return Matches(is_match.any(axis=1)[_is_large(truth)], ~is_match.any(axis=0)[_is_large(found)])


def by_window(truth: Rows, found: Rows) -> Float[np.ndarray, "windows 3"]:
    """V-measure, AMI and the worst emitter's F1. False pulses count as one more cluster."""
    from sklearn import metrics  # Slow to import.

    scores = []
    for start in range(0, max(len(truth) - WINDOW, 0) + 1, WINDOW):
        true, own = truth[start : start + WINDOW], found[start : start + WINDOW]
        best = f1_table(true, own).max(axis=1, initial=0)[np.unique(true[true >= 0])]
        agreement = metrics.v_measure_score(true, own)
        scores.append(
            [agreement, metrics.adjusted_mutual_info_score(true, own), best.min(initial=1)]
        )
    return np.array(scores)
