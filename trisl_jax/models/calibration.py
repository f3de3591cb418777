"""Making confidence mean what it says, from examples that training never saw."""

from collections.abc import Sequence

import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Bool, Float, Int

MIN_LABELS = 20
"""The labels that every class needs before some can be spared for calibration."""


def fit_temperature(logits: Float[np.ndarray, "n classes"], labels: Int[np.ndarray, " n"]) -> float:
    """The divisor of the logits under which the labels are most likely.

    As in Platt scaling, the targets allow for one error more than was seen, so that a set
    without errors does not drive the temperature to zero.
    """
    doubt = 1 / (len(labels) + 2)
    targets = np.eye(logits.shape[-1])[labels] * (1 - doubt) + doubt / logits.shape[-1]
    candidates = np.geomspace(0.02, 20, 140)
    losses = [-np.sum(targets * scipy.special.log_softmax(logits / t, axis=-1)) for t in candidates]
    return float(candidates[np.argmin(losses)])


def hold_out(
    labels: Int[np.ndarray, " n"], recordings: Sequence[str], share: float, seed: int
) -> Bool[np.ndarray, " n"]:
    """About `share` of each class, in whole recordings. An example without one stands alone.

    Nothing is held out if a class has too few labels, or too few recordings to split.
    """
    held, labelled = np.zeros(len(labels), bool), labels >= 0
    totals = np.bincount(labels[labelled])
    if not share or totals.min() < MIN_LABELS:
        return held
    members: dict[str | int, list[int]] = {}
    for row, recording in enumerate(recordings):
        members.setdefault(recording or row, []).append(row)
    groups, taken = list(members.values()), np.zeros_like(totals)
    for group in np.random.default_rng(seed).permutation(len(groups)):
        rows = np.array(groups[group])
        adds = np.bincount(labels[rows][labelled[rows]], minlength=len(totals))
        wanted = np.any((adds > 0) & (taken < np.floor(share * totals)))
        if wanted and np.all(taken + adds <= 0.6 * totals):
            held[rows], taken = True, taken + adds
    return held if taken.min() > 0 else np.zeros_like(held)
