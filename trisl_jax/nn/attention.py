"""Channel and spatial attention: section 4.2.1 of the TriSCL paper."""

import flax.linen as nn
import jax.numpy as jnp

from trisl_jax.nn.pooling import Features, Mask, peak, time_mean


class ChannelAttention(nn.Module):
    """Equation 5: weighs each channel by its mean and maximum over time."""

    @nn.compact
    def __call__(self, x: Features, mask: Mask | None = None) -> Features:
        channels = x.shape[-1]
        pooled = jnp.stack([time_mean(x, mask), peak(x if mask is None else x * mask, 1)])
        scores = nn.Dense(channels)(nn.relu(nn.Dense(channels)(pooled)))
        return x * nn.sigmoid(scores.sum(axis=0))[:, None]


class SpatialAttention(nn.Module):
    """Equation 6: weighs each time step by its mean and maximum over channels."""

    @nn.compact
    def __call__(self, x: Features) -> Features:
        pooled = jnp.stack([x.mean(axis=-1), peak(x, -1)], axis=-1)
        return x * nn.sigmoid(nn.Conv(1, (3,))(pooled))
