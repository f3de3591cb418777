"""Running a function over many examples, with few compilations and bounded memory."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import PyTree

T = TypeVar("T")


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


@functools.cache
def compiled(network: nn.Module, fields: tuple[str, ...]) -> Callable[..., dict[str, Any]]:
    """`apply(variables, x)` for inference, giving only the outputs asked for."""

    def apply(variables: PyTree, x: jax.Array) -> dict[str, Any]:
        outputs: Any = network.apply(variables, x, train=False)
        return {field: outputs[field] for field in fields}

    return jax.jit(apply)


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of up to `size` items from a stream."""
    stream = iter(items)
    while batch := list(itertools.islice(stream, size)):
        yield batch
