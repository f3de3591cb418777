"""Pooling over time, for (batch, time, channels) features that may be padded."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Features = Float[Array, "batch time channels"]
Mask = Bool[Array, "batch time 1"]


def halve(x: Features) -> Features:
    """Max pooling by two. Slices are much faster on a CPU than a windowed reduction."""
    return jnp.maximum(x[:, :-1:2], x[:, 1::2])


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def peak(x: Array, axis: int) -> Array:
    """`x.max(axis)`, whose gradient stays finite if XLA computes `x` twice and rounds it two ways.

    JAX's own looks for the exact maximum, and then divides by the none that it found.
    """
    return x.max(axis)


@peak.defjvp
def _peak_jvp(axis: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,), top = primals, primals[0].max(axis, keepdims=True)
    is_top = (x >= top - 1e-6 * jnp.abs(top)).astype(x.dtype)
    return top.squeeze(axis), (tangents[0] * is_top).sum(axis) / jnp.maximum(is_top.sum(axis), 1)


def time_mean(x: Features, mask: Mask | None = None) -> Float[Array, "batch channels"]:
    """The mean over the steps that are not padding."""
    if mask is None:
        return x.mean(axis=1)
    return jnp.sum(x * mask, axis=1) / jnp.maximum(mask.sum(axis=1), 1)
