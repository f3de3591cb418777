"""Missing and false pulses, acting on arrival times: equations 1 and 2 of the TriSCL paper.

A train is (pulses, 3): the time to the next pulse, RF and PW. Shapes are static, so a train
ends in rows of zeros where it has fewer pulses than rows. Ratios may be traced.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

Train = Float[Array, "pulses 3"]


class Received(NamedTuple):
    pdw: Train
    source: Int[Array, " pulses"]
    """The row that each pulse had before; −1 for a false pulse and for padding."""


def keep_pulses(pdw: Train, keep: Bool[Array, " pulses"]) -> Received:
    """Equation 1: a pulse that goes leaves its interval to the survivor before it."""
    rows = len(pdw)
    keep &= pdw[:, 0] > 0
    slot = jnp.cumsum(keep) - 1
    pri = jax.ops.segment_sum(pdw[:, 0], slot, rows, indices_are_sorted=True)
    source = jnp.full(rows, -1).at[jnp.where(keep, slot, rows)].set(jnp.arange(rows), mode="drop")
    values = jnp.where(source[:, None] >= 0, pdw[source, 1:], 0)
    return Received(jnp.column_stack([pri, values]), source)


def drop_pulses(key: PRNGKeyArray, pdw: Train, *, ratio: ArrayLike) -> Received:
    """Loses each pulse with probability `ratio`."""
    return keep_pulses(pdw, jax.random.uniform(key, (len(pdw),)) >= ratio)


def add_false_pulses(
    key: PRNGKeyArray,
    train: Received,
    *,
    ratio: ArrayLike,
    low: Float[Array, " 2"],
    high: Float[Array, " 2"],
    pulses: int,
) -> Received:
    """Equation 2: `ratio` false pulses for each true one, `pulses` rows in all.

    False pulses are uniform in time, and in RF and PW between `low` and `high`.
    """
    short = max(pulses - len(train.pdw), 0)
    pdw = jnp.pad(train.pdw[:pulses], ((0, short), (0, 0)))
    source = jnp.pad(train.source[:pulses], (0, short), constant_values=-1)
    row = jnp.arange(pulses)
    room = jnp.round(pulses / (1 + ratio)).astype(int)
    true = jnp.minimum(jnp.sum(pdw[:, 0] > 0), room)
    false = jnp.where(true == room, pulses - room, jnp.floor(ratio * true).astype(int))
    pri = jnp.where(row < true, pdw[:, 0], 0)

    # Sums of exponential gaps are uniform times that are already in order.
    random = jax.random.uniform(key, (pulses, 3), minval=1e-7)
    ticks, ends = jnp.cumsum(-jnp.log(random[:, 0])), jnp.cumsum(pri)
    time = ticks / ticks[false] * ends[-1]
    host = jnp.minimum(jnp.searchsorted(ends, time), true - 1)
    # A time is kept as an offset into its host's interval: float32 then loses no PRI.
    offset = jnp.clip(time - (ends - pri)[host], 1e-4 * pri[host], (1 - 1e-4) * pri[host])

    is_false = jnp.zeros(pulses, bool)
    is_false = is_false.at[jnp.where(row < false, host + row + 1, pulses)].set(True, mode="drop")
    nth_false, nth_true = jnp.cumsum(is_false) - 1, jnp.cumsum(~is_false) - 1
    start = jnp.where(is_false, offset[nth_false], 0)
    stop = jnp.where(jnp.roll(is_false, -1), jnp.roll(start, -1), pri[nth_true])
    interval = jnp.maximum(stop - start, 1e-6 * pri[nth_true])
    noise = low[None] + (high - low)[None] * random[:, 1:]
    values = jnp.where(is_false[:, None], noise, pdw[nth_true, 1:])
    present = row < true + false
    return Received(
        jnp.where(present[:, None], jnp.column_stack([interval, values]), 0),
        jnp.where(present & ~is_false, source[nth_true], -1),
    )
