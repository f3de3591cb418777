"""Views of a pulse train: the paper's masks, and views that really drop and insert pulses."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from trisl_jax.draws import Draws
from trisl_jax.pdw import impairments
from trisl_jax.pdw.features.recurrences import WINDOW
from trisl_jax.pdw.impairments import Train
from trisl_jax.pdw.records import MIN_PULSES

Trains = Float[Array, "... pulses features"]

_ERROR_SHARES = np.array([0.7, 0.07, 1], np.float32)
"""Of the arrival time, RF and PW. An interval has the errors of two times."""
_NOISY = 0.6
_ROUNDED = 0.25


def tail_mask(x: Trains, *, ratio: float) -> Trains:
    """Equation 3: zeroes the last ⌊pulses · ratio⌋ pulses.

    Args:
        x: Standardised trains.
        ratio: The share to zero.

    Returns:
        The masked trains, in the same shape.

    >>> tail_mask(jnp.ones((4, 1)), ratio=0.5).ravel().tolist()
    [1.0, 1.0, 0.0, 0.0]
    """
    pulses = x.shape[-2]
    # The allowance keeps 100 · 0.29 from rounding down to 28.
    floor = math.floor if isinstance(ratio, float) else jnp.floor
    masked = jnp.arange(pulses) >= pulses - floor(pulses * ratio + 1e-9)
    return jnp.where(jnp.broadcast_to(masked[:, None], x.shape), 0, x)


def timestamp_mask(key: PRNGKeyArray, x: Trains, *, probability: float) -> Trains:
    """Equation 4: zeroes each pulse with the given probability.

    Args:
        key: Draws the pulses to zero.
        x: Standardised trains.
        probability: That of each pulse.

    Returns:
        The masked trains, in the same shape.

    >>> masked = timestamp_mask(jax.random.key(0), jnp.ones((1000, 3)), probability=0.2)
    >>> round(float(masked.mean()), 1)
    0.8
    """
    return jnp.where(jax.random.bernoulli(key, probability, (*x.shape[:-1], 1)), 0, x)


def masked(key: PRNGKeyArray, x: Trains, *, ratio: float = 0.0, probability: float = 0.0) -> Trains:
    """Either mask, both or neither."""
    x = timestamp_mask(key, x, probability=probability) if probability else x
    return tail_mask(x, ratio=ratio) if ratio else x


def scale_and_jitter(key: PRNGKeyArray, x: Trains, *, scale: float, jitter: float = 0.0) -> Trains:
    """Section 5.2's baseline view: a gain around 1 for each parameter, then white noise."""
    gain_key, noise_key = jax.random.split(key)
    x = x * (1 + scale * jax.random.normal(gain_key, (*x.shape[:-2], 1, x.shape[-1])))
    return x + jitter * jax.random.normal(noise_key, x.shape) if jitter else x


def false_range(draw: Draws, x: Train) -> tuple[Float[Array, " 2"], Float[Array, " 2"]]:
    """A random band of RF and PW around a train's own, for false pulses to fill."""
    present = x[:, :1] > 0
    low = jnp.min(jnp.where(present, x[:, 1:], jnp.inf), axis=0)
    high = jnp.max(x[:, 1:], axis=0)
    reach = jnp.array([0.35, 2.0]) * jnp.minimum(draw.log_uniform(0.05, 8.0), 1)
    below, above = (jnp.exp(reach * draw.uniform(count=2)) for _ in range(2))
    return jnp.minimum(low, high) / below, high * above


def measured_again(key: PRNGKeyArray, x: Train, *, errors: float) -> Train:
    """The train with another receiver's errors and quantiser.

    Their size is random for each parameter, up to the share `errors` of PRI and PW.
    """
    keys = jax.random.split(key)
    draw, present = Draws(keys[0], 12), x[:, :1] > 0
    typical = jnp.exp(jnp.mean(jnp.log(x + 1e-30), axis=0, where=present))
    size = errors * _ERROR_SHARES * typical * 30 ** -draw.uniform(count=3)
    step = jnp.maximum(size * draw.uniform(0.5, 3, count=3), 1e-30)[None]
    is_noisy, is_rounded = (draw.uniform(count=3)[None] < p for p in (_NOISY, _ROUNDED))
    true = x.at[:, 0].set(jnp.cumsum(x[:, 0]))
    seen = true + is_noisy * size[None] * jax.random.normal(keys[1], x.shape)
    error = jnp.where(is_rounded, jnp.round(seen / step) * step, seen) - true
    error = error.at[:, 0].set(jnp.diff(error[:, 0], prepend=0))
    return jnp.where(x > 0, jnp.maximum(x + error, x / 10), x)


def as_recorded(draw: Draws, train: impairments.Received, *, cut: float) -> dict[str, Array]:
    """The last step of a physical view: its length, and which interval a row carries.

    Tables give the time to the next pulse or the time since the last, so views give both.
    With probability `cut` the train is cut short.
    """
    x, source = train
    row = jnp.arange(len(x))
    since_last = draw.chance(0.5) & jnp.any(x[:, 1:] > 0)
    pri = jnp.where(since_last, x[jnp.maximum(row - 1, 0), 0], x[:, 0])
    length = jnp.where(draw.chance(cut), draw.integer(MIN_PULSES, len(x)), len(x))
    present = (row < length) & (x[:, 0] > 0)
    return {
        "x": jnp.where(present[:, None], x.at[:, 0].set(pri), 0),
        "source": jnp.where(present, source, -1),
    }


def physical(
    key: PRNGKeyArray,
    x: Train,
    *,
    pulses: int = WINDOW,
    missing: float = 0.0,
    false: ArrayLike = 0.0,
    cut: float = 0.0,
    errors: float = 0.0,
) -> dict[str, Array]:
    """Really loses and inserts pulses, at random ratios up to `missing` and `false`.

    With `errors`, it is `measured_again` first.
    """
    keys = jax.random.split(key, 3)
    x = measured_again(jax.random.fold_in(key, 3), x, errors=errors) if errors else x
    draw = Draws(keys[0], 16)
    # Starting below zero leaves a share of the views quite free of each impairment.
    missing_ratio, false_ratio = jnp.maximum(draw.uniform(-0.15, 1, count=2), 0)
    train = impairments.drop_pulses(keys[1], x, ratio=missing * missing_ratio)
    low, high = false_range(draw, x)
    train = impairments.add_false_pulses(
        keys[2], train, ratio=false * false_ratio, low=low, high=high, pulses=pulses
    )
    return as_recorded(draw, train, cut=cut)
