"""Pooling over time, for (batch, time, channels) features that may be padded."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Features = Float[Array, "batch time channels"]
Mask = Bool[Array, "batch time 1"]


def halve(x: Features) -> Features:
    """Max pooling by two. Slices are much faster on a CPU than a windowed reduction."""
    return jnp.maximum(x[:, :-1:2], x[:, 1::2])


def time_mean(x: Features, mask: Mask | None = None) -> Float[Array, "batch channels"]:
    """The mean over the steps that are not padding."""
    if mask is None:
        return x.mean(axis=1)
    return jnp.sum(x * mask, axis=1) / jnp.maximum(mask.sum(axis=1), 1)
