"""The two ways to test under missing and false pulses. docs/papers.md gives the reasons.

`strict` is what a model meets in use. `paper` follows the TriSCL paper: a false pulse only splits
an interval (equation 2), and each test set is standardised by its own statistics (section 5.1).
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from trisl_jax.evaluation.sweep import Cell, Trial
from trisl_jax.models.decisions import Decisions
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.pdw.models.paper import PaperClassifier

PROTOCOLS = STRICT, PAPER = "strict", "paper"

Recognise = Callable[[Array], Decisions]
Moments = Float[np.ndarray, " 3"]


def only_splitting(trial: Trial) -> Trial:
    """The same trains, in which a false pulse repeats the RF and PW before it."""
    simulate: Any = trial.simulate
    return trial._replace(simulate=dataclasses.replace(simulate, only_splits=True))


def each_condition(trial: Trial) -> list[Trial]:
    return [trial._replace(conditions=[condition]) for condition in trial.conditions]


def moments(trial: Trial) -> tuple[Moments, Moments]:
    """The mean and the deviation of each parameter, over all the pulses of one condition."""
    (means,), (variances,) = trial.each(lambda x: (x.mean(axis=1), x.var(axis=1)))
    variance = variances.mean(axis=0, dtype=float) + means.var(axis=0, dtype=float)
    return means.mean(axis=0, dtype=float), np.where(variance > 0, np.sqrt(variance), 1)


def under_both(
    trial: Trial,
    recognise: Recognise,
    standardised: Callable[[Moments, Moments], Recognise] | None = None,
) -> list[Cell]:
    """The cells of both protocols, on the same emitters, losses and times of false pulses.

    Args:
        standardised: For a model that standardises its input, it with another mean and deviation.
    """
    splitting = only_splitting(trial)
    if standardised:
        each = each_condition(splitting)
        lenient = [cell for own in each for cell in own.run(standardised(*moments(own)))]
    else:
        lenient = splitting.run(recognise)
    found = {STRICT: trial.run(recognise), PAPER: lenient}
    return [cell._replace(protocol=name) for name, cells in found.items() for cell in cells]


def of_model(trial: Trial, model: Recogniser) -> list[Cell]:
    def standardised(mean: Moments, deviation: Moments) -> Recognise:
        return model.replace(mean=mean, deviation=deviation).recognise_simulated

    is_standardising = isinstance(model, PaperClassifier)
    return under_both(trial, model.recognise_simulated, standardised if is_standardising else None)
