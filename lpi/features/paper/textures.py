"""The image features of the methods that the paper compares with. Each takes one grey image."""

import numpy as np
from jaxtyping import Float
from scipy.special import entr
from skimage import feature, filters

Image = Float[np.ndarray, "rows columns"]
Features = Float[np.ndarray, " features"]

LEVELS = 16
_PROPERTIES = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation")


def _quantised(image: Image, levels: int = LEVELS) -> np.ndarray:
    """From 0 to `levels` − 1, which stands for the brightest pixel."""
    return np.minimum(image / (image.max() or 1) * levels, levels - 1).astype(np.uint8)


def hog(image: Image, *, cell: tuple[int, int] = (16, 8)) -> Features:
    """Histograms of oriented gradients, in blocks of 2 × 2 cells."""
    short = np.maximum(2 * np.array(cell) - image.shape, 0)
    image = np.pad(image, [(0, rows) for rows in short])
    return feature.hog(image, pixels_per_cell=cell, cells_per_block=(2, 2), block_norm="L2")


def glcm(image: Image, *, distances: tuple[int, ...] = (1, 2, 4)) -> Features:
    """Five properties of the grey-level co-occurrence matrix, in four directions."""
    angles = np.arange(4) * np.pi / 4
    matrices = feature.graycomatrix(_quantised(image), distances, angles, LEVELS, True, True)
    return np.ravel([feature.graycoprops(matrices, name) for name in _PROPERTIES])


def lbp_variance(image: Image, *, points: int = 8) -> Features:
    """LBPV: the histogram of uniform local binary patterns, weighted by local variance."""
    grey = _quantised(image, 256)
    patterns = feature.local_binary_pattern(grey, points, 1, "nri_uniform").astype(int)
    variance = np.nan_to_num(feature.local_binary_pattern(grey, points, 1, "var"))
    histogram = np.bincount(patterns.ravel(), variance.ravel(), points * (points - 1) + 3)
    return histogram / (histogram.sum() or 1)


def dual_channel(image: Image) -> Features:
    return np.concatenate([glcm(image), lbp_variance(image)])


def glgcm(image: Image) -> Features:
    """The fifteen usual statistics of the grey level-gradient co-occurrence matrix."""
    pairs = _quantised(image).astype(int) * LEVELS + _quantised(filters.sobel(image))
    joint = np.bincount(pairs.ravel(), minlength=LEVELS**2).reshape(LEVELS, LEVELS) / pairs.size
    level, grey, gradient = np.arange(1, LEVELS + 1), joint.sum(axis=1), joint.sum(axis=0)
    offsets = [level - level @ margin for margin in (grey, gradient)]
    deviations = np.sqrt([offsets[0] ** 2 @ grey, offsets[1] ** 2 @ gradient])
    apart = (level[:, None] - level) ** 2
    return np.array(
        [
            *(gradient @ level**-2.0, gradient @ level**2),  # Small and large gradients.
            *(grey @ grey, gradient @ gradient, np.sum(joint**2)),  # Unevenness and energy.
            *(level @ grey, level @ gradient, *deviations),
            offsets[0] @ joint @ offsets[1] / (deviations.prod() or 1),
            *(entr(part).sum() for part in (grey, gradient, joint)),
            *(np.sum(joint * apart), np.sum(joint / (1 + apart))),  # Inertia, and its inverse.
        ]
    )


def fused_glgcm(images: Float[np.ndarray, "planes rows columns"]) -> Features:
    return np.concatenate([glgcm(image) for image in images])
