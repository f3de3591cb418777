"""Guessing labels from neighbours: label spreading (Zhou et al., 2004) on a sparse graph."""

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from jaxtyping import Float, Int
from sklearn.neighbors import kneighbors_graph

Labels = Int[np.ndarray, " n"]

MAX_NODES = 20_000
"""Finding neighbours takes quadratic time, so beyond this many only a sample is in the graph."""

_SURE = 0.7
_FOLDS = 5
_LEAST_AGREEMENT = 0.8


def _system(x: Float[np.ndarray, "n d"], neighbours: int, reach: float) -> scipy.sparse.spmatrix:
    """Edges that only one end chose are weak: those are the ones that bridge clusters."""
    chosen = kneighbors_graph(x, min(neighbours, len(x) - 1))
    weights = chosen.minimum(chosen.T) + 0.05 * chosen.maximum(chosen.T)
    return scipy.sparse.diags(np.ravel(weights.sum(axis=1))) - reach * weights


def _shares(system: scipy.sparse.spmatrix, labels: Labels, classes: int) -> np.ndarray:
    """Each class's share of each example. Every class spreads the same total."""
    reached = [scipy.sparse.linalg.cg(system, (labels == k) * 1.0)[0] for k in range(classes)]
    mass = np.maximum(np.stack(reached, axis=1), 0)
    mass /= mass.sum(axis=0) + 1e-30
    return mass / (mass.sum(axis=1, keepdims=True) + 1e-30)


def _sample(labels: Labels) -> np.ndarray:
    """`MAX_NODES` rows: an equal allowance for each class, and unlabelled ones for the rest."""
    order, classes = np.random.default_rng(0).permutation(len(labels)), labels.max() + 1
    known = [order[labels[order] == k][: MAX_NODES // (2 * classes)] for k in range(classes)]
    return np.concatenate([*known, order[labels[order] < 0]])[:MAX_NODES]


def class_shares(
    x: Float[np.ndarray, "n d"], labels: Labels, *, neighbours: int, reach: float
) -> Float[np.ndarray, "n classes"]:
    """How much of each class spreads to each example. `reach`, below 1, says how far.

    Neighbours help only if the classes follow the clusters of `x`. So the known labels are
    hidden in turn, and if spreading cannot recover them, every share is zero.
    """
    counts = np.bincount(labels[labels >= 0])
    shares = np.zeros((len(labels), len(counts)))
    if len(labels) > MAX_NODES:
        rows = _sample(labels)
        shares[rows] = class_shares(x[rows], labels[rows], neighbours=neighbours, reach=reach)
        return shares
    system = _system(x, neighbours, reach)
    testable = np.flatnonzero((labels >= 0) & (counts[labels] > 1))
    testable = testable[np.argsort(labels[testable], kind="stable")]
    recovered = 0
    for fold in range(min(_FOLDS, len(testable))):
        hidden, rest = testable[fold::_FOLDS], labels.copy()
        rest[hidden] = -1
        recovered += np.sum(_shares(system, rest, len(counts))[hidden].argmax(1) == labels[hidden])
    is_trusted = recovered >= _LEAST_AGREEMENT * len(testable)
    return _shares(system, labels, len(counts)) if is_trusted else shares


def spread_labels(x: Float[np.ndarray, "n d"], labels: Labels, *, neighbours: int = 10) -> Labels:
    """`labels`, with each −1 replaced where its neighbours agree on a class."""
    shares = class_shares(x, labels, neighbours=neighbours, reach=0.99)
    guesses = np.where(shares.max(axis=1) >= _SURE, shares.argmax(axis=1), -1)
    return np.where(labels >= 0, labels, guesses)
