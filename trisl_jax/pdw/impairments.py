"""Missing and false pulses, acting on arrival times: equations 1 and 2 of the TriSCL paper.

A train is (pulses, 3): the time to the next pulse, RF and PW. Shapes are static, so a train
ends in rows of zeros where it has fewer pulses than rows. Ratios may be traced.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from trisl_jax._host.devices import sum_into
from trisl_jax.errors import UserError

Train = Float[Array, "pulses 3"]


class Received(NamedTuple):
    """A train after an impairment."""

    pdw: Train
    source: Int[Array, " pulses"]
    """The row that each pulse had before; −1 for a false pulse and for padding."""


Trains = Float[ArrayLike, "... pulses 3"] | Received


def keep_pulses(pdw: Train, keep: Bool[Array, " pulses"]) -> Received:
    """Equation 1: a pulse that goes leaves its interval to the survivor before it."""
    rows = len(pdw)
    keep &= pdw[:, 0] > 0
    slot = jnp.cumsum(keep) - 1
    (pri,) = sum_into(jnp.where(slot >= 0, pdw[:, 0], 0)[None], jnp.maximum(slot, 0)[None])
    source = jnp.full(rows, -1).at[jnp.where(keep, slot, rows)].set(jnp.arange(rows), mode="drop")
    values = jnp.where(source[:, None] >= 0, pdw[source, 1:], 0)
    return Received(jnp.column_stack([pri, values]), source)


def _each_train(
    impair: Callable[..., Received], key: PRNGKeyArray, trains: Trains, *options: ArrayLike
) -> Received:
    """Gives each train of a batch its own key. `options` are one for all, or one for each."""
    pdw = jnp.asarray(trains.pdw if isinstance(trains, Received) else trains, float)
    if pdw.ndim < 2 or pdw.shape[-1] != 3:
        raise UserError(f"The trains have the shape {pdw.shape}. Give (..., pulses, 3).")
    rows = jnp.broadcast_to(jnp.arange(pdw.shape[-2]), pdw.shape[:-1])
    source = trains.source if isinstance(trains, Received) else jnp.where(pdw[..., 0] > 0, rows, -1)
    for _ in (batch := pdw.shape[:-2]):
        impair = jax.vmap(impair)
    keys = jax.random.split(key, batch) if batch else key
    return impair(
        keys, Received(pdw, jnp.asarray(source)), *(jnp.broadcast_to(o, batch) for o in options)
    )


@jax.jit
def _drop(key: PRNGKeyArray, train: Received, ratio: Array) -> Received:
    pdw, rows = keep_pulses(train.pdw, jax.random.uniform(key, (len(train.pdw),)) >= ratio)
    return Received(pdw, jnp.where(rows >= 0, train.source[rows], -1))


def drop_pulses(key: PRNGKeyArray, pdw: Trains, *, ratio: ArrayLike) -> Received:
    """Equation 1: loses each pulse with a probability.

    Args:
        key: Draws which pulses are lost.
        pdw: Trains shaped (..., pulses, 3), or what another impairment returned.
        ratio: The probability, for all trains or for each.

    Returns:
        `pdw` in the same shape, ending in rows of zeros, and the `source` row of each pulse.

    >>> lost = drop_pulses(jax.random.key(0), jnp.ones((2, 1000, 3)), ratio=0.3)
    >>> lost.pdw.shape, round(float(jnp.mean(lost.source < 0)), 1)
    ((2, 1000, 3), 0.3)
    """
    return _each_train(_drop, key, pdw, ratio)


def add_false_pulses(
    key: PRNGKeyArray,
    train: Trains,
    *,
    ratio: ArrayLike,
    low: ArrayLike | Sequence[float] = (4000.0, 1.0),
    high: ArrayLike | Sequence[float] = (5500.0, 8.0),
    pulses: int | None = None,
) -> Received:
    """Equation 2: inserts pulses that are uniform in time, RF and PW.

    Args:
        key: Draws the false pulses.
        train: Trains shaped (..., pulses, 3), or what another impairment returned.
        ratio: The false pulses for each true one, for all trains or for each.
        low, high: The range of their (RF, PW). By default it is the paper's, in MHz and µs.
        pulses: The rows of the result; by default as many as before. True pulses that no longer
            fit are cut from the end.

    Returns:
        `pdw`, and the `source` row of each pulse, which is −1 for a false one.

    >>> cluttered = add_false_pulses(jax.random.key(0), jnp.ones((100, 3)), ratio=0.25)
    >>> cluttered.pdw.shape, int(jnp.sum(cluttered.source < 0))
    ((100, 3), 20)
    """
    add = functools.partial(_add_false, low=jnp.asarray(low), high=jnp.asarray(high), pulses=pulses)
    return _each_train(add, key, train, ratio)


def only_splitting(train: Received) -> Received:
    """Equation 2 as printed: a false pulse splits an interval, and repeats the last RF and PW."""
    pdw, source = train
    before = jax.lax.cummax(jnp.where(source >= 0, jnp.arange(len(pdw)), 0))
    return Received(pdw.at[:, 1:].set(jnp.where(pdw[:, :1] > 0, pdw[before, 1:], 0)), source)


@functools.partial(jax.jit, static_argnames="pulses")
def _add_false(
    key: PRNGKeyArray, train: Received, ratio: Array, *, low: Array, high: Array, pulses: int | None
) -> Received:
    pulses = pulses or len(train.pdw)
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
    own = pdw[nth_true, 1:]
    values = jnp.where(is_false[:, None] & ~jnp.isnan(pdw[:1, 1:]), noise, own)  # NaN is absent.
    present = row < true + false
    return Received(
        jnp.where(present[:, None], jnp.column_stack([interval, values]), 0),
        jnp.where(present & ~is_false, source[nth_true], -1),
    )
