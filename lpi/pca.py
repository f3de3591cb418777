"""Principal components, from whichever of the Gram and the covariance matrix is smaller."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Float

Matrix = Float[np.ndarray, "n features"]


class PCA(NamedTuple):
    mean: Float[np.ndarray, " features"]
    components: Float[np.ndarray, "components features"]
    """Unit rows, by falling variance."""

    @classmethod
    def fit(cls, x: Matrix, components: int) -> "PCA":
        """Keeps up to `components`, and none along which the data does not vary."""
        mean = x.mean(axis=0, dtype=float).astype(x.dtype)
        x, is_wide = x - mean, x.shape[0] < x.shape[1]
        power, vectors = scipy.linalg.eigh(x @ x.T if is_wide else x.T @ x, driver="evd")
        keep = min(components, max(np.sum(power > 1e-6 * power[-1]), 1))
        vectors = np.ascontiguousarray(vectors[:, ::-1][:, :keep].T)
        directions = vectors @ x if is_wide else vectors
        return cls(mean, directions / (np.linalg.norm(directions, axis=1, keepdims=True) + 1e-30))

    def project(self, x: Matrix) -> Float[np.ndarray, "n components"]:
        return (x - self.mean) @ self.components.T
