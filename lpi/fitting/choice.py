"""The answer for one pulse, from the network's proposals and the fits."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lpi.fitting.fits import Fit, best_of, scores

_LEAST_PROPOSAL = 1e-4
"""However sure the network is, a fit can overrule it."""
_TOLERATED = (0.3, 0.03)
"""The share of a signal that its fit may miss, if the network thinks it a radar's, and if not."""
_DOUBTS = (0.003, 0.5)
"""The network's probabilities of a stranger at which those two hold."""
_ECHO_MISFIT = 0.15
"""Echoes can make much of the wrong shape, so what they explain counts in part as missed."""
_PROOF = 60.0
"""The evidence, in nats, with which a fit names a record that the network would not."""
_TRUST = 0.5
"""The weight of a fit's log-likelihood beside the network's, which has seen the same samples."""
_POOR_FIT = 0.06


class Choice(NamedTuple):
    chances: dict[str, float]
    """Of each proposed class. What they lack of one is the chance of a stranger."""
    known: bool
    fit: Fit | None
    """Of the likeliest class."""


def choose(proposals: Mapping[str, float], is_radar: bool, fits: Sequence[Fit], *, doubt: float) -> Choice:
    """`doubt` is the network's probability of anything but the proposed classes."""
    labels = list(proposals)
    prior = np.array([proposals[label] for label in labels]) + 1e-30
    logits = np.log(prior / prior.sum() + _LEAST_PROPOSAL)
    if not fits:
        return Choice(dict(proposals), is_radar, None)
    best, found = best_of(fits), scores(fits)
    own = np.array([max((s for s, f in zip(found, fits, strict=True) if f.guess.label == label), default=-np.inf) for label in labels])
    trust = _TRUST * np.clip(best.evidence / 60, 0, 1) / (1 + (best.residual.misfit / _POOR_FIT) ** 2)
    worst = 40 + best.evidence * 0.1
    logits = logits + trust * np.maximum(own, -max(worst, 0))
    chances = np.exp(logits - logits.max())
    chances /= chances.sum()
    label = labels[int(chances.argmax())]
    same = [fit for fit in fits if fit.guess.label == label]
    fit = best_of(same) if same else None
    judged = fit or best
    tolerated = np.exp(np.interp(np.log(max(doubt, 1e-9)), np.log(_DOUBTS), np.log(_TOLERATED)))
    misfit = judged.residual.misfit + _ECHO_MISFIT * judged.arrived.echoed
    is_proven = fit is not None and fit.evidence > _PROOF + 0.3 * fit.cost
    is_other = own.max() * trust < -5
    known = misfit <= tolerated and (is_radar or is_proven) and not is_other
    belief = 1.0 if known and is_proven else prior.sum() if known else min(prior.sum(), 1 - min(misfit * 2, 1))
    return Choice(dict(zip(labels, chances * belief, strict=True)), bool(known), fit)
