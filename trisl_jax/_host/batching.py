"""Running a function over many examples, with few compilations and bounded memory."""

import collections
import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

T = TypeVar("T")

_MOST_CPU_THREADS = 16
_SETTINGS = ("enable_x64", "default_matmul_precision", "debug_nans", "threefry_partitionable")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def cores() -> int:
    """The CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def for_each(fn: Callable[[Any], Any], xs: PyTree) -> PyTree:
    """`vmap(fn)(xs)`, but one example at a time on a CPU, so that its work stays in cache."""
    return jax.lax.map(fn, xs) if on_cpu() else jax.vmap(fn)(xs)


def stored(values: PyTree) -> PyTree:
    """The same values, which a CPU must now write to memory before anything reads them.

    XLA fuses a lookup or a complex number with the arithmetic around it, and then vectorises none
    of it. It drops an optimisation barrier before that, but it never fuses across a conditional.
    """
    if not on_cpu():
        return values
    is_opaque = jax.lax.optimization_barrier(True)
    return jax.lax.cond(is_opaque, lambda v: v, lambda v: jax.tree.map(jnp.zeros_like, v), values)


def _lanes() -> list[Any]:
    """A device for each thread. Two to a device let one prepare while the other computes.

    XLA runs a loop on one core, so a CPU gets threads by its cores. They share one compilation.
    """
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    devices = [chosen] if chosen else jax.local_devices()
    return devices[:1] * min(2 * cores(), _MOST_CPU_THREADS) if on_cpu() else devices * 2


def spread(fn: Callable[[T], PyTree], items: Iterable[T]) -> Iterator[PyTree]:
    """`map(fn, items)` on all local devices at once, in order, with the results on the host."""

    def run(item: T, device: Any) -> PyTree:
        with contextlib.ExitStack() as stack:
            stack.enter_context(jax.default_device(device))
            for name, value in settings.items():
                stack.enter_context(getattr(jax, name)(value))
            return jax.device_get(fn(item))

    # A `with` block sets these for its own thread alone.
    settings = {name: getattr(jax.config, f"jax_{name}") for name in _SETTINGS}
    lanes = _lanes()
    work = zip(items, itertools.cycle(lanes))
    # The first goes alone, or every thread would compile.
    yield from itertools.starmap(run, itertools.islice(work, 1))
    with ThreadPoolExecutor(len(lanes)) as pool:
        pending: collections.deque[Future] = collections.deque()
        for task in work:
            pending.append(pool.submit(run, *task))
            if len(pending) > len(lanes):
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def padded_rows(start: int, size: int, count: int) -> np.ndarray:
    """`size` rows from `start`. The last of `count` repeats, so that every chunk has one shape."""
    return np.minimum(np.arange(start, start + size), count - 1)


def in_chunks(fn: Callable[..., PyTree], *arrays: np.ndarray, size: int) -> PyTree:
    """Calls a batched `fn` on `size` rows at a time, so that it sees a single shape."""
    count = len(arrays[0])
    chunks = (padded_rows(start, size, count) for start in range(0, count, size))
    results = spread(lambda rows: fn(*(array[rows] for array in arrays)), chunks)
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
