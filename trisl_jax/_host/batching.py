"""Running a function over many examples, with few compilations and bounded memory."""

import collections
import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from trisl_jax._host.devices import cores, on_cpu

_MOST_CPU_THREADS = 16
_ACCELERATOR_GAIN = 32
_SETTINGS = ("enable_x64", "default_matmul_precision", "debug_nans", "threefry_partitionable")


def _lanes() -> list[Any]:
    """A device for each thread. Two to a device let one prepare while the other computes.

    XLA runs a loop on one core, so a CPU gets threads by its cores. They share one compilation.
    """
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    devices = [chosen] if chosen else jax.local_devices()
    return devices[:1] * min(2 * cores(), _MOST_CPU_THREADS) if on_cpu() else devices * 2


def current_settings() -> dict[str, Any]:
    """Those of JAX that change results. A `with` block sets them for its own thread alone."""
    return {name: getattr(jax.config, f"jax_{name}") for name in _SETTINGS}


@contextlib.contextmanager
def under_settings(settings: dict[str, Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(getattr(jax, name)(value))
        yield


def spread[T](fn: Callable[[T], PyTree], items: Iterable[T]) -> Iterator[PyTree]:
    """`map(fn, items)` on all local devices at once, in order, with the results on the host."""

    def run(item: T, device: Any) -> PyTree:
        with jax.default_device(device), under_settings(settings):
            return jax.device_get(fn(item))

    settings = current_settings()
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


def chunk_size(on_a_cpu: int, count: int) -> int:
    """How many of `count` examples one call takes. An accelerator needs far more to be busy."""
    if on_cpu():
        return on_a_cpu
    return max(min(_ACCELERATOR_GAIN * on_a_cpu, 1 << (count - 1).bit_length()), on_a_cpu)


def in_chunks(fn: Callable[..., PyTree], *arrays: PyTree, size: int) -> PyTree:
    """Calls a batched `fn` on a few rows at a time, in one shape. `size` is a CPU's chunk."""
    count = len(jax.tree.leaves(arrays)[0])
    size = chunk_size(size, count)
    chunks = (padded_rows(start, size, count) for start in range(0, count, size))
    results = spread(lambda rows: fn(*jax.tree.map(lambda array: array[rows], arrays)), chunks)
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def in_blocks(fn: Callable[[jax.Array], PyTree], x: jax.Array, *, size: int) -> PyTree:
    """The same as a loop inside a compiled program, with at most `size` rows in each turn."""
    if (turns := -(-len(x) // size)) == 1:
        return fn(x)
    rows = padded_rows(0, turns * -(-len(x) // turns), len(x)).reshape(turns, -1)
    results = jax.lax.map(lambda own: fn(x[own]), rows)
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[: len(x)], results)
