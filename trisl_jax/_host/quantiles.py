"""Quantiles of finite values. NumPy's own spend most of their time on options, or on selecting."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def quantile_of_sorted(rising: np.ndarray, shares: ArrayLike) -> Any:
    """As `np.quantile` along the first axis, along which the values rise."""
    place = np.multiply(shares, len(rising) - 1)
    below = place.astype(int)
    weight = (place - below).astype(np.result_type(rising, np.float32))
    low, high = rising[below], rising[np.minimum(below + 1, len(rising) - 1)]
    return low + ((high - low).T * weight).T


def sorted_columns(x: ArrayLike) -> np.ndarray:
    """Sorted along the first axis. NumPy sorts fastest what lies together in memory."""
    columns = np.array(np.transpose(x), order="C")
    columns.sort()
    return columns.T


def quantile(x: ArrayLike, shares: ArrayLike) -> Any:
    """As `np.quantile` along the first axis."""
    return quantile_of_sorted(sorted_columns(x), shares)
