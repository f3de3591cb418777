"""A fitted SVM as plain arrays, which can be saved without pickle and run without scikit-learn."""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

Matrix = Float[np.ndarray, "n features"]


def kernel(a: Matrix, b: Matrix, gamma: float) -> Float[np.ndarray, "a b"]:
    """The Gaussian kernel, or the linear one if `gamma` is 0."""
    products = a @ b.T
    if not gamma:
        return products
    distances = np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - 2 * products
    return np.exp(-gamma * np.maximum(distances, 0))


def class_margins(
    pairs: Float[np.ndarray, "n pairs"], classes: int
) -> Float[np.ndarray, "n classes"]:
    """Each class's margin against its strongest rival, from one SVM for each pair of classes."""
    first, second = np.array(list(itertools.combinations(range(classes), 2))).T
    table = np.full((len(pairs), classes, classes), np.inf)
    table[:, first, second], table[:, second, first] = pairs, -pairs
    return table.min(axis=-1)


class KernelMachine(NamedTuple):
    support: Float[np.ndarray, "vectors features"]
    weights: Float[np.ndarray, "vectors pairs"]
    intercepts: Float[np.ndarray, " pairs"]
    gamma: Float[np.ndarray, ""]

    def margins(self, x: Matrix) -> Float[np.ndarray, "n classes"]:
        classes = round((1 + np.sqrt(1 + 8 * len(self.intercepts))) / 2)
        pairs = kernel(x, self.support, float(self.gamma)) @ self.weights + self.intercepts
        return class_margins(pairs, classes)
