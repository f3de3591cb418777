"""Principal components, from whichever of the Gram and the covariance matrix is smaller."""

from typing import NamedTuple

import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Float

Matrix = Float[np.ndarray, "n features"]


class PCA(NamedTuple):
    mean: Float[np.ndarray, " features"]
    components: Float[np.ndarray, "components features"]
    """By falling variance."""

    @classmethod
    def fit(cls, x: Matrix, components: int, *, standardise: bool = False) -> tuple["PCA", Matrix]:
        """The PCA, and `x` projected. It keeps no component along which the data does not vary.

        With `standardise`, each feature first gets unit variance, and the components include that.
        """
        mean = x.mean(axis=0, dtype=float).astype(x.dtype)
        x, is_wide, scale = x - mean, x.shape[0] < x.shape[1], np.ones_like(mean)
        if standardise:
            deviation = x.std(axis=0)
            x /= (scale := np.where(deviation > 1e-6 * np.abs(mean), deviation, 1))
        products = x @ x.T if is_wide else x.T @ x
        power, vectors = scipy.linalg.eigh(products.T, driver="evd", overwrite_a=True)
        keep = min(components, max(np.sum(power > 1e-6 * power[-1]), 1))
        vectors = np.ascontiguousarray(vectors[:, ::-1][:, :keep].T)
        if not is_wide:
            return cls(mean, vectors / scale), x @ vectors.T
        directions = vectors @ x
        lengths = np.sqrt(np.einsum("ij,ij->i", directions, directions))
        directions /= (lengths[:, None] + 1e-30) * scale
        return cls(mean, directions), vectors.T * lengths
