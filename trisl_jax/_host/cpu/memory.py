"""Keeping arrays where a CPU reaches them quickly."""

import ctypes
import math
import platform

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from trisl_jax._host.devices import on_cpu

CACHE_ELEMENTS = 5 * 2**16
"""How many numbers a tile of work may hold and still stay in a core's cache."""

_ALIGNMENT_BYTES = 64
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and each step then faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_TRIM_THRESHOLD, -1)


def release_freed_memory() -> None:
    """Hands it back now, for another process to use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def materialised(values: PyTree) -> PyTree:
    """The same values, which a CPU must now write to memory before anything reads them.

    XLA fuses a lookup with the arithmetic around it, and then vectorises none of it. It drops an
    optimisation barrier before that, but it never fuses across a conditional.
    """
    if not on_cpu():
        return values
    is_opaque = jax.lax.optimization_barrier(True)
    return jax.lax.cond(is_opaque, lambda v: v, lambda v: jax.tree.map(jnp.zeros_like, v), values)


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array for threads to fill, which `jax.device_put` then takes over without a copy."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _ALIGNMENT_BYTES, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT_BYTES :][:size].view(dtype).reshape(shape)
