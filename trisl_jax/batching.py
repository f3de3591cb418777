"""Running a function over many examples, with few compilations and bounded memory."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree


def for_each(fn: Callable[[Any], Any], xs: PyTree) -> PyTree:
    """`vmap(fn)(xs)`, but one example at a time on a CPU, so that its work stays in cache."""
    if jax.default_backend() == "cpu":
        return jax.lax.map(fn, xs)
    return jax.vmap(fn)(xs)


def in_chunks(fn: Callable[..., PyTree], *arrays: np.ndarray, size: int) -> PyTree:
    """Calls a batched `fn` on `size` rows at a time, so that it sees a single shape."""
    count, results = len(arrays[0]), []
    for start in range(0, count, size):
        rows = np.minimum(np.arange(start, start + size), count - 1)
        results.append(fn(*(array[rows] for array in arrays)))
        if start:  # One chunk stays in flight; the rest leave the device.
            results[-2] = jax.device_get(results[-2])
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)
