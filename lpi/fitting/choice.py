"""The answer for one pulse, from the network's proposals and the fits."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lpi.fitting.fits import Fit, best_of, scores

P = dict(floor=1e-6, long_floor=3e-3, trust=0.5, ramp=80.0, poor=0.05, echo=0.15, cap=15.0, capE=0.04, proof=8.0, proofd=80.0, proofc=0.3, short_floor=1e-3, t=(0.006, 0.02, 0.045, 0.08), multi=1.5, fade=1.5, em=0.05)


class Choice(NamedTuple):
    chances: dict[str, float]
    known: bool
    fit: Fit | None


def choose(proposals: Mapping[str, float], fits: Sequence[Fit], *, doubt: float, is_radar: bool, samples: int) -> Choice:
    if not fits:
        return Choice(dict(proposals), is_radar, None)
    labels, prior = list(proposals), np.array(list(proposals.values())) + 1e-30
    floor = P["long_floor"] if samples > 1500 else P["short_floor"] if samples < 640 else P["floor"]
    best, found = best_of(fits), scores(fits)
    own = np.array([max((s for s, f in zip(found, fits, strict=True) if f.guess.label == label), default=-np.inf) for label in labels])
    trust = P["trust"] * np.clip(best.evidence / P["ramp"], 0, 1) / (1 + (best.residual.misfit / P["poor"]) ** 2)
    fading = max(1 - best.residual.steady / (best.residual.signal + best.residual.missed + 1e-30), 0)
    trust /= 1 + (best.arrived.echoed / P["echo"]) ** 2
    cap = P["cap"] + P["capE"] * max(best.evidence, 0)
    logits = np.log(prior / prior.sum() + floor) + trust * np.maximum(own, -cap)
    chances = np.exp(logits - logits.max())
    chances /= chances.sum()
    label = labels[int(chances.argmax())]
    same = [fit for fit in fits if fit.guess.label == label]
    fit = best_of(same) if same else None
    judged = fit or best
    p = proposals[label] + (samples > 1500) * floor
    tolerated = np.interp(np.log(p + 1e-12), np.log([1e-4, 0.01, 0.3, 0.9]), P["t"])
    tolerated += p * max(P["multi"] * judged.arrived.echoed, P["fade"] * fading * (fit is None))
    misfit = judged.residual.misfit + P["em"] * judged.arrived.echoed * (1 - p)
    is_proven = fit is not None and fit.evidence > P["proof"] + doubt * (P["proofd"] + fit.cost) + P["proofc"] * fit.cost * 0
    known = misfit <= tolerated and (is_radar or is_proven) and own.max() * trust > -5
    belief = 1.0 if known and is_proven else prior.sum() if known else min(prior.sum(), 1 - min(misfit * 2, 1))
    return Choice(dict(zip(labels, chances * belief, strict=True)), bool(known), fit)
