"""Guessing labels from the shape of all the data: a Gaussian for each class, with one covariance.

It follows a gap between two classes that neighbours would cross. It is wrong for a class that is
several clusters, so it must first do as well as the SVM on labels that are hidden from both.
"""

from collections.abc import Callable

import numpy as np
import scipy.special
from jaxtyping import Float, Int

from lpi.models.adaptation import Features
from trisl_jax.models.profiles import taught_rows

Labels = Int[np.ndarray, " n"]
Scores = Float[np.ndarray, "n classes"]

_START_COMPONENTS, _COMPONENTS = 5, 20
"""Beyond one for each class, the principal components that the first guess and the mixture use."""
_START_RIDGE, _COVARIANCE_RIDGE = 0.1, 0.01
_ROUNDS = 5
"""With more, two classes that touch drift towards whichever split of them is cleanest."""
_SURE = 0.7
_WEAK_MARGIN = 0.3
"""The mixture may overrule the SVM only within this."""
_FOLDS = 5


def _first_guesses(x: Features, labels: Labels, given: Scores) -> Labels:
    """Ridge regression from the labelled examples."""
    x = x - x[labels >= 0].mean(axis=0)
    known, ridge = x[labels >= 0], _START_RIDGE * x.var(axis=0).sum() * np.eye(x.shape[1])
    slopes = np.linalg.solve(known.T @ known + ridge, known.T @ (given - given.mean(axis=0)))
    return (x @ slopes + given.mean(axis=0)).argmax(axis=1)


def posteriors(components: Features, labels: Labels) -> Scores:
    """Expectation-maximisation on centred principal components. Labels of −1 are missing."""
    classes = np.eye(labels.max() + 1)
    given, x = classes[labels[labels >= 0]], components[:, : len(classes) + _COMPONENTS]
    chances = classes[_first_guesses(x[:, : len(classes) + _START_COMPONENTS], labels, given)]
    for _ in range(_ROUNDS):
        chances[labels >= 0] = given
        sizes = chances.sum(axis=0)
        means = x.T @ chances / sizes
        covariance = (x.T @ x - (means * sizes) @ means.T) / len(x)
        covariance += _COVARIANCE_RIDGE * covariance.diagonal().mean() * np.eye(x.shape[1])
        slopes = np.linalg.pinv(covariance, hermitian=True) @ means
        intercepts = np.log(sizes) - np.sum(means * slopes, axis=0) / 2
        chances = scipy.special.softmax(x @ slopes + intercepts, axis=1)
    return chances


def with_guesses(
    components: Features, labels: Labels, margins: Callable[[Labels, np.ndarray], Scores]
) -> Labels:
    """The labels, and the mixture's sure guesses if it can be trusted.

    Args:
        margins: Trains an SVM on the labels that it is given, and gives its margins on some rows.
    """
    labelled = np.flatnonzero(labels >= 0)
    if np.bincount(labels[labelled]).min() < 2:
        return labels
    tested, lead = labelled[taught_rows(labels[labelled])], 0
    for hidden in (tested[fold::_FOLDS] for fold in range(min(_FOLDS, len(tested)))):
        rest = labels.copy()
        rest[hidden] = -1
        lead += np.sum(posteriors(components, rest)[hidden].argmax(axis=1) == labels[hidden])
        lead -= np.sum(margins(rest, hidden).argmax(axis=1) == labels[hidden])
    if lead < 0:
        return labels
    chances, rows = posteriors(components, labels), np.arange(len(labels))
    guesses = chances.argmax(axis=1)
    is_allowed = margins(labels, rows)[rows, guesses] > -_WEAK_MARGIN
    return np.where((labels < 0) & is_allowed & (chances.max(axis=1) > _SURE), guesses, labels)
