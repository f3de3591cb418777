"""Where a CPU and an accelerator need different programs for one result."""

import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Inexact, Int, PyTree

ACCELERATOR_ELEMENTS = 2**24
"""How many numbers an accelerator works on at once. It bounds the scratch memory."""

IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
"""Options of `array.at[...]` for indices that need no check."""


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def cores() -> int:
    """The CPU cores that this process may use."""
    return os.process_cpu_count() or 1


def for_each(fn: Callable[[Any], Any], xs: PyTree, *, elements: int) -> PyTree:
    """`vmap(fn)(xs)` in bounded memory, where `fn` makes arrays of about `elements` numbers.

    A CPU takes one example at a time, so that its work stays in the cache.
    """
    together = None if on_cpu() else max(ACCELERATOR_ELEMENTS // elements, 1)
    return jax.lax.map(fn, xs, batch_size=together)


def _sorted_sums(values: Inexact[Array, " n"], slots: Int[Array, " n"]) -> Inexact[Array, " n"]:
    """Sorts by slot and sums each run of equal slots, so that no two writes collide."""
    order = jnp.argsort(slots)
    slots, values = slots[order], values.at[order].get(unique_indices=True)

    def join(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
        return right[0], right[1] + jnp.where(left[0] == right[0], left[1], 0)

    _, totals = jax.lax.associative_scan(join, (slots, values))
    ends_run = jnp.append(slots[:-1] != slots[1:], True)
    places = jnp.where(ends_run, slots, len(slots) + jnp.arange(len(slots)))
    return jnp.zeros_like(values).at[places].set(totals, mode="drop", unique_indices=True)


def sum_into(
    values: Inexact[Array, "rows n"], slots: Int[Array, "rows n"]
) -> Inexact[Array, "rows n"]:
    """For each row, the sum of the values that name each slot. Slots run from 0 to n − 1.

    On a GPU, a scatter-add whose writes collide adds in no fixed order, and can be very slow.
    """
    if not on_cpu():
        return jax.vmap(_sorted_sums)(values, slots)
    places = slots + values.shape[1] * jnp.arange(len(values))[:, None]
    sums = jnp.zeros(values.size, values.dtype).at[places.ravel()].add(values.ravel(), **IN_BOUNDS)
    return sums.reshape(values.shape)
