"""The answer for one pulse, from the network's proposals and the fits.

A fit's likelihood is only as good as the search that found it. So it counts for less in deep noise
and among echoes, where searches fail and the network does not. The constants were chosen on the
seeds of benchmarks/signals.py that no figure uses.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from lpi.fitting.fits import LONG_RECORD, Fit, best_of, scores
from lpi.simulation.waveforms import HOPPED

_SHORT_RECORD = 640


class _Weights(NamedTuple):
    least_proposal: float
    """The probability that every class keeps, however sure the network is."""
    trust: float
    """The weight of a fit's log-likelihood beside the network's, which saw the same samples."""
    full_evidence: float
    """The evidence, in nats, from which a fit has all that weight."""


_USUAL = _Weights(1e-6, 0.45, 70.0)
_SHORT = _Weights(1e-3, 0.6, 35.0)
_LONG = _Weights(3e-3, 0.5, 70.0)

_POOR_FIT = 0.05
_ECHOED = 0.15
_FADED = 0.08
"""A misfit, a share of echoes or a fading of this size each halves the trust."""
_WORST_SCORE = 10.0
_WORST_SHARE = 0.04
"""A class whose search failed trails by no more than that, and this share of the evidence."""

_PROPOSED = (1e-4, 0.01, 0.3, 0.95, 0.999)
_TOLERATED = (0.008, 0.025, 0.05, 0.08, 0.13)
"""For the network's probability of a class, the share of the signal that its fit may miss."""
_PATCHWORK_COST = 80.0
_PATCHWORK_TOLERANCE = 0.4
"""Many short hops, or chips of any phase, can follow almost any signal, so they must do better."""
_LONG_CODE_COST = 120.0
_KEYED = 0.25
_STRANGER = 0.8
_DEEP_SNR = 0.7
_DEEPEST_SNR = 0.2
_LIKELY = 0.7
CLEAR_SNR = 4.0
_DEEP_TOLERANCE = 0.25
_SURE = 0.95
_PROOF = 8.0
_PROOF_AGAINST_DOUBT = 80.0
"""The evidence with which a fit names a record that the network would not; more if it doubts."""
_RULED_OUT = -5.0
_UNCHECKED = 0.85
"""The most confidence in a class that no fit bears out."""
_POOR_EVIDENCE = 0.15
_SLIGHT_EVIDENCE = 20.0
"""A fit with more misfit than that, or fewer nats than these, bears nothing out."""
_LEAST_BELIEF = 1e-6
"""With none at all, the chances would no longer tell which class is closest."""


class Choice(NamedTuple):
    chances: dict[str, float]
    """Of each candidate. What they lack of one is the chance of a stranger."""
    known: bool
    fit: Fit | None
    """Of the likeliest class."""

    def as_unknown(self) -> "Choice":
        halved = {label: chance / 2 for label, chance in self.chances.items()}
        return self._replace(chances=halved, known=False)


def _by_class(labels: Sequence[str], fits: Sequence[Fit]) -> Float[np.ndarray, " labels"]:
    """The score of each class's best fit. A twin is all but the same signal."""
    found = dict.fromkeys(labels, -np.inf)
    for score, fit in zip(scores(fits), fits, strict=True):
        for label, own in ((fit.guess.label, score), (fit.guess.twin, score - 1)):
            if label in found:
                found[label] = max(found[label], own)
    return np.array(list(found.values()))


def _fading(fit: Fit, samples: int) -> float:
    """The share of the signal that surely has no constant envelope."""
    snr, signal = max(fit.residual.snr, 1e-3), fit.residual.signal + fit.residual.missed
    chance = ((1 + 4 * snr + 2 * snr**2) / samples) ** 0.5 / snr**2
    return float(np.clip(1 - fit.residual.steady / (signal + 1e-30) - chance, 0, 1))


def _is_keyed_on_and_off(fit: Fit, fading: float) -> bool:
    """A long free code can follow a message in the amplitude, which fades with no echo to blame."""
    return fit.guess.cost > _LONG_CODE_COST and fading > max(_KEYED, 1.5 * fit.arrived.echoed)


def _tolerated(fit: Fit, best: Fit, proposal: float, *, doubt: float, fading: float) -> float:
    """The misfit up to which a fit bears out its class."""
    share = float(np.interp(np.log(proposal), np.log(_PROPOSED), _TOLERATED)) * (1 - doubt / 2)
    is_free = fit.guess.label == "MPSK" or (
        fit.guess.label in HOPPED and not fit.guess.is_code_sure
    )
    if is_free and fit.guess.cost > _PATCHWORK_COST:
        share *= _PATCHWORK_TOLERANCE * (doubt < _STRANGER or fit.guess.label == "MPSK")
    echoed = max(fit.arrived.echoed, best.arrived.echoed)
    if proposal > _SURE and min(echoed, fading) > _ECHOED:
        return 1.0
    if (
        fit.arrived.echoed > 2 * _ECHOED
        and fading < _FADED / 4
        and best.residual.snr > CLEAR_SNR
        and fit.guess.label != "CW"
    ):
        return -1.0  # Real echoes would make the envelope fade. These only mend a wrong shape.
    if proposal > _LIKELY and best.residual.snr < _DEEPEST_SNR:
        return 1.0  # So deep in noise, a poor fit only shows that the search has failed.
    among_echoes = 2 * max(min(echoed - _ECHOED / 2, fading), 0)
    return share + proposal**2 * (among_echoes + _DEEP_TOLERANCE * (best.residual.snr < _DEEP_SNR))


def choose(
    proposals: Mapping[str, float],
    fits: Sequence[Fit],
    *,
    doubt: float,
    is_radar: bool,
    samples: int,
) -> Choice:
    """`proposals` and `doubt` are the network's chances of each candidate, and of a stranger."""
    labels, prior = list(proposals), np.array(list(proposals.values())) + 1e-30
    if not fits:
        return Choice(
            dict(zip(labels, prior / prior.sum() * max(1 - doubt, _LEAST_BELIEF), strict=True)),
            is_radar and prior.sum() > 0.01,
            None,
        )
    weights = _LONG if samples > LONG_RECORD else _SHORT if samples < _SHORT_RECORD else _USUAL
    best, own = best_of(fits), _by_class(labels, fits)
    fading, evidence = _fading(best, samples), max(best.evidence, 0)
    flaws = np.array(
        [best.residual.misfit / _POOR_FIT, best.arrived.echoed / _ECHOED, fading / _FADED]
    )
    trust = weights.trust * min(evidence / weights.full_evidence, 1) / np.prod(1 + flaws**2)
    trailing = np.maximum(own, -_WORST_SCORE - _WORST_SHARE * evidence)
    chances = scipy.special.softmax(
        np.log(prior / prior.sum() + weights.least_proposal) + trust * trailing
    )

    label = labels[int(chances.argmax())]
    same = [fit for fit in fits if label in (fit.guess.label, fit.guess.twin)]
    judged = best_of(same) if same else best
    proposal = min(proposals[label] + weights.least_proposal, 1)
    misfit = judged.residual.misfit
    is_explained = misfit <= _tolerated(judged, best, proposal, doubt=doubt, fading=fading)
    is_stranger = _is_keyed_on_and_off(judged, fading) or (
        doubt > _STRANGER
        and (fading > _FADED or judged.arrived.echoed > _ECHOED)
        and samples <= 2 * LONG_RECORD
    )
    is_proven = bool(same) and judged.evidence > _PROOF + doubt * (
        _PROOF_AGAINST_DOUBT + judged.cost
    )
    is_among = trust * max(own.max(), trailing.min()) > _RULED_OUT
    known = is_explained and is_among and (is_radar or is_proven) and not is_stranger
    if not known:
        belief = min(1 - doubt, max(1 - 2 * misfit, 0), 0.5 if not is_among else 1)
    elif misfit > _POOR_EVIDENCE or judged.evidence < _SLIGHT_EVIDENCE:
        belief = min(1 - doubt, _UNCHECKED)
    else:
        belief = 1.0 if is_proven else 1 - doubt
    fitted = [fit for fit in same if fit.guess.label == label]
    return Choice(
        dict(zip(labels, chances * max(belief, _LEAST_BELIEF), strict=True)),
        bool(known),
        best_of(fitted) if fitted else None,
    )
