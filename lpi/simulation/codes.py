"""Phase and frequency codes, by their textbook formulas. Phases are in radians."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

MAX_CHIPS = 512
MAX_HOPS = 64
COSTAS_ORDERS = range(5, 11)

BARKER = {3: "110", 4: "1101", 5: "11101", 7: "1110010", 11: "11100010010", 13: "1111100110101"}


def barker(chips: Int[Array, ""]) -> Float[Array, " MAX_CHIPS"]:
    """The Barker code of so many chips."""
    table = np.zeros((max(BARKER) + 1, MAX_CHIPS), np.float32)
    for length, bits in BARKER.items():
        table[length, :length] = [np.pi * int(bit) for bit in bits]
    return jnp.asarray(table)[chips]


def polyphase(k: Any, chips: Any) -> list[Any]:
    """Frank, P1, P2, P3 and P4 at the chips `k`, from 0. The first three need a square length.

    This and `polytime` take NumPy's arrays or JAX's, and give the same.
    """
    xp = k.__array_namespace__()
    m = xp.round(xp.sqrt(chips))
    j = xp.floor((k + 0.5) / m) + 1
    i = k - (j - 1) * m + 1
    half_turns = [
        2 * (i - 1) * (j - 1) / m,
        -(m - 2 * j + 1) * ((j - 1) * m + i - 1) / m,
        -(2 * i - 1 - m) * (2 * j - 1 - m) / (2 * m),
        k**2 / chips,
        k**2 / chips - k,
    ]
    return [np.pi * code for code in half_turns]


def polytime(u: Any, segments: Any, product: Any, states: Any) -> list[Any]:
    """T1 to T4 with so many phase states, at the times `u` from 0 to 1 through the code."""
    xp = u.__array_namespace__()
    s = xp.floor(u * segments)
    within = segments * u - s
    half_turns = [
        2 * s * within,
        (2 * s - segments + 1) * within,
        product * u**2,
        product * (u**2 - u),
    ]
    return [2 * np.pi / states * xp.floor(code * states / 2) for code in half_turns]


def costas_arrays(order: int) -> Int[np.ndarray, "arrays order"]:
    """Every permutation in which no two pairs of entries share both lag and difference."""
    rows, values = np.zeros((1, 0), np.int8), np.arange(order, dtype=np.int8)
    # For each lag, a bit for each difference that a row has used. Lag 0 holds its values.
    used = np.zeros((1, order), np.int32)
    for length in range(order):
        parent, value = np.nonzero(~used[:, :1] >> values & 1)
        rows, used = np.column_stack([rows[parent], values[value]]), used[parent]
        bits = 1 << (rows[:, -1:] - rows[:, ::-1]).astype(np.int32) + order
        bits[:, 0] = 1 << value
        fresh = ~np.any(used[:, : length + 1] & bits, axis=1)
        used[:, : length + 1] |= bits
        rows, used = rows[fresh], used[fresh]
    return rows


@functools.cache
def _costas_table() -> tuple[np.ndarray, np.ndarray]:
    arrays = [costas_arrays(order) for order in COSTAS_ORDERS]
    table = np.concatenate([np.pad(a, ((0, 0), (0, MAX_HOPS - a.shape[1]))) for a in arrays])
    return table, np.cumsum([0, *map(len, arrays)])


def costas(order: Int[Array, ""], which: Float[Array, ""]) -> Int[Array, " MAX_HOPS"]:
    """One of all the Costas arrays of an order from 5 to 10, chosen by `which` in [0, 1)."""
    table, starts = map(jnp.asarray, _costas_table())
    first, stop = starts[order - COSTAS_ORDERS[0]], starts[order - COSTAS_ORDERS[0] + 1]
    return table[first + (which * (stop - first)).astype(int)]
