"""Choosing among the fits of one parameter, with the network's proposal as the prior."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from trisl_jax.pdw.fitting.noise import Values, log_sum
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.series import STRUCTURE, Fit, Rows
from trisl_jax.pdw.simulation.patterns import KINDS

_LEAST_PRIOR = 1e-4
"""However sure the network is, every kind keeps this chance."""
_TEMPER = 2.0
"""Divides evidence, since the patterns are only close to what emitters do."""
_UNFITTED = 12.0
"""In nats, the furthest that a kind lies behind the best, even if it could not be fitted."""
_RIVAL = 1.0
"""In nats, how far a kind lies behind one that gives the very same values."""
_MOST_MISFIT = 0.15
"""The share of a parameter that its kind may leave unexplained."""
_GLIMPSED = 0.8
"""The weight of the evidence, beside even chances, if a train shows too little of its pattern."""
_FEWEST_JITTERED = 96
"""In fewer values, close levels leave no valleys between them, so hopping looks like jitter."""
_VALUES_A_LEVEL = 8
_FEWEST_CYCLES = 1.25
"""By then, a pattern has been seen to start again."""
_ALL_LEVELS_SEEN = 192
_HIDDEN_LEVEL = 0.25
"""Misfits that number this share of a level's values may be another level."""
_SCALED = ("mean", "levels", "range", "jitter_width")


class Parameter(NamedTuple):
    """What was found of PRI, RF or PW."""

    fit: Fit
    chances: Float[np.ndarray, " kinds"]
    scale: float
    """The typical value, in whose units the fit is."""
    receiver: Receiver
    rows: Rows
    """The pulses that the fit's `misfit` speaks of."""

    def numbers(self) -> dict[str, Any]:
        """In the train's own units."""
        return {k: v * self.scale if k in _SCALED else v for k, v in self.fit.numbers.items()}


def checked(fit: Fit) -> Fit:
    """The same fit, with an objection if it leaves much unexplained."""
    is_poor = fit.misfit.mean() > _MOST_MISFIT
    return fit._replace(objection=STRUCTURE) if is_poor and not fit.objection else fit


def _is_glimpsed(fit: Fit) -> bool:
    """Whether more pulses might well show other levels, or another kind."""
    count, levels = len(fit.misfit), len(fit.numbers.get("levels", ()))
    if fit.kind == "jitter":
        return count < _FEWEST_JITTERED
    if count < _VALUES_A_LEVEL * levels:
        return True
    if fit.kind == "hopping":
        return count < _ALL_LEVELS_SEEN and fit.misfit.sum() > _HIDDEN_LEVEL * count / levels
    if "range" in fit.numbers and not fit.numbers["period"]:
        return True
    cycle = fit.numbers.get("period") or levels * (fit.numbers.get("dwell") or 0)
    return count < _FEWEST_CYCLES * cycle


def choose(fits: Sequence[Fit], prior: Values) -> tuple[int, Values]:
    """Which fit is likeliest once the proposal is counted, and the chance of each kind."""
    kinds = np.array([KINDS.index(fit.kind) for fit in fits])
    evidence = np.array([fit.evidence for fit in fits]) / _TEMPER
    # Enough levels imitate any pattern, so they lose their claim if they leave one over.
    is_imitation = [fit.kind == "hopping" and fit.objection == STRUCTURE for fit in fits]
    evidence[is_imitation] = evidence.min() - 2 * _UNFITTED
    log_prior = np.log(np.maximum(prior, _LEAST_PRIOR))
    best = int(np.argmax(evidence + log_prior[kinds]))
    if checked(fits[best]).objection == STRUCTURE:  # The fit has nothing better to offer.
        return best, prior
    by_kind = np.full(len(KINDS), evidence[best] - _UNFITTED)
    np.maximum.at(by_kind, kinds, evidence)
    scores = by_kind + log_prior
    if fits[best].rival:
        scores[KINDS.index(fits[best].rival)] = scores.max() - _RIVAL
    chances = np.exp(scores - log_sum(scores))
    if _is_glimpsed(fits[best]):
        chances = _GLIMPSED * chances + (1 - _GLIMPSED) / len(KINDS)
    return best, chances
