"""Residual shrinkage: section 4.2.2 of the TriSCL paper."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from trisl_jax.nn.pooling import Features, Mask, time_mean


def soft_threshold(x: Float[ArrayLike, "..."], threshold: Float[ArrayLike, "..."]) -> Array:
    """Equation 8: moves `x` towards zero by `threshold`, and no further.

    Args:
        x: Any values.
        threshold: At least 0. It broadcasts against `x`.

    Returns:
        The shrunken values.

    >>> soft_threshold(jnp.array([-3.0, 0.5, 2.0]), 1.0).tolist()
    [-2.0, 0.0, 1.0]
    """
    x = jnp.asarray(x)
    return jnp.sign(x) * nn.relu(jnp.abs(x) - threshold)


class Shrinkage(nn.Module):
    """Equations 7 and 8: a soft threshold, learnt for each example and channel."""

    @nn.compact
    def __call__(self, x: Features, mask: Mask | None = None) -> Features:
        channels = x.shape[-1]
        magnitude = time_mean(jnp.abs(x), mask)
        alpha = nn.sigmoid(nn.Dense(channels)(nn.relu(nn.Dense(channels)(magnitude))))
        return soft_threshold(x, (alpha * magnitude)[:, None])


class ShrinkageBlock(nn.Module):
    """Two rounds of normalisation, ReLU and convolution, then shrinkage and a shortcut.

    Without `shrinkage`, it is a plain residual block.
    """

    features: int
    norm: Callable[[], nn.Module] | None = None
    shrinkage: bool = True

    @nn.compact
    def __call__(self, x: Features, mask: Mask | None = None) -> Features:
        y = x
        for _ in range(2):
            y = nn.relu(self.norm()(y) if self.norm else y)
            y = nn.Conv(self.features, (3,))(y)
        if x.shape[-1] != self.features:
            x = nn.Conv(self.features, (1,), use_bias=False)(x)
        return x + (Shrinkage()(y, mask) if self.shrinkage else y)
