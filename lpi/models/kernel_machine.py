"""A fitted SVM as plain arrays, which can be saved without pickle and run without scikit-learn.

Every function takes NumPy's arrays or JAX's, and answers in kind.
"""

import math
from typing import Any, NamedTuple

import numpy as np

Matrix = Any
"""An array of NumPy or of JAX."""


def kernel(a: Matrix, b: Matrix, gamma: Any) -> Matrix:
    """The Gaussian kernel between the rows of `a` and `b`, or the linear one if `gamma` is 0."""
    xp, products = a.__array_namespace__(), a @ b.T
    if isinstance(gamma, float) and not gamma:
        return products
    distances = xp.sum(a**2, axis=1)[:, None] + xp.sum(b**2, axis=1)[None] - 2 * products
    return xp.where(gamma > 0, xp.exp(-gamma * xp.maximum(distances, 0)), products)


def class_margins(pairs: Matrix) -> Matrix:
    """Each class's margin against its strongest rival: (n, classes), from (n, pairs of classes)."""
    classes = round((1 + math.sqrt(1 + 8 * pairs.shape[1])) / 2)
    place = np.zeros((classes, classes), int)
    place[np.triu_indices(classes, 1)] = np.arange(pairs.shape[1])
    own, rival = (index.reshape(classes, -1) for index in np.nonzero(1 - np.eye(classes)))
    # A pair's margin is positive for its first class.
    return (pairs[:, (place + place.T)[own, rival]] * np.sign(rival - own)[None]).min(axis=-1)


class KernelMachine(NamedTuple):
    support: Matrix
    """(vectors, features)"""
    weights: Matrix
    """(vectors, pairs)"""
    intercepts: Matrix
    """(pairs,)"""
    gamma: Any

    def margins(self, x: Matrix) -> Matrix:
        """(n, classes), from (n, features)."""
        pairs = kernel(x, self.support, self.gamma) @ self.weights + self.intercepts[None]
        return class_margins(pairs)
