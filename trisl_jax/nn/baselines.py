"""The encoders that the TriSCL paper compares with, in one dimension, near its Table 3's sizes."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from trisl_jax.nn.normalisation import batch_norm
from trisl_jax.nn.pooling import Features, halve
from trisl_jax.nn.shrinkage import ShrinkageBlock


class Layer(NamedTuple):
    width: int
    size: int = 3
    stride: int = 1
    pools: bool = False


class PlainNet(nn.Module):
    """Convolutions with no shortcut, a mean over time, then dense layers."""

    layers: tuple[Layer, ...]
    dense: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Features, train: bool = False) -> Float[Array, "batch features"]:
        norm = batch_norm(train)
        for layer in self.layers:
            x = nn.relu(norm()(nn.Conv(layer.width, layer.size, layer.stride, use_bias=False)(x)))
            x = halve(x) if layer.pools else x
        x = x.mean(axis=1)
        for width in self.dense:
            x = nn.relu(nn.Dense(width)(x))
        return x


def weibull_gamma_kl(shape: float, log_scale: Array, alpha: ArrayLike) -> Array:
    """KL(Weibull(shape, scale) ‖ Gamma(alpha, 1)), in closed form."""
    mean = jnp.exp(log_scale) * math.gamma(1 + 1 / shape)
    entropy = np.euler_gamma * (1 - 1 / shape) + log_scale - math.log(shape) + 1
    mean_log = log_scale - np.euler_gamma / shape
    return -entropy - (alpha - 1) * mean_log + mean + jax.lax.lgamma(alpha)


class BayesianAttention(nn.Module):
    """Pools over time with Weibull weights, under a Gamma prior that a convolution sets.

    With `keys` the weights are drawn; without, they are their means.
    """

    heads: int = 4
    shape: float = 3.0

    @nn.compact
    def __call__(self, x: Features, keys: PRNGKeyArray | None) -> tuple[Array, Array]:
        """The pooled features, and each example's mean KL divergence from the prior."""
        log_mean = nn.Dense(self.heads)(jnp.tanh(nn.Dense(x.shape[-1] // 2)(x)))
        alpha = nn.softplus(nn.Conv(self.heads, (3,))(x).astype(jnp.float32)) + 1e-3
        log_weight = log_scale = log_mean - math.lgamma(1 + 1 / self.shape)
        if keys is not None:
            gumbel = jax.vmap(lambda key: jax.random.gumbel(key, log_scale.shape[1:]))(keys)
            log_weight = log_scale - gumbel / self.shape  # The logarithm of a Weibull draw.
        weights = jnp.repeat(nn.softmax(log_weight, axis=1), x.shape[-1] // self.heads, axis=-1)
        kl = weibull_gamma_kl(self.shape, log_scale, alpha).mean(axis=(1, 2))
        return jnp.sum(weights * x, axis=1), kl


class ResNet(nn.Module):
    """Two residual blocks, pooling over time and a dense layer.

    With `shrinkage` it is RSCN, and with `bayesian` pooling it is BABN.
    """

    features: int
    shrinkage: bool = False
    bayesian: bool = False

    @nn.compact
    def __call__(
        self, x: Features, train: bool = False, keys: PRNGKeyArray | None = None
    ) -> dict[str, Array]:
        norm, extra = batch_norm(train), {}
        x = nn.Conv(16, (3,), use_bias=False)(x)
        for width in (16, 40):
            x = ShrinkageBlock(width, norm, self.shrinkage)(x)
        x = nn.relu(norm()(x))
        if self.bayesian:
            z, extra["kl"] = BayesianAttention()(x, keys if train else None)
        else:
            z = x.mean(axis=1)
        return {"embedding": nn.relu(nn.Dense(self.features)(z)), **extra}


_POOL = functools.partial(Layer, pools=True)

BASELINES: dict[str, Callable[..., nn.Module]] = {
    "alexnet": functools.partial(
        PlainNet, (_POOL(16, 11, 4), _POOL(32, 5), Layer(32), Layer(32), _POOL(32)), (64, 64)
    ),
    "vgg": functools.partial(
        PlainNet, (Layer(16), _POOL(16), Layer(24), _POOL(24), Layer(32), _POOL(32)), (64,)
    ),
    "convnet": functools.partial(PlainNet, (Layer(16, 5), _POOL(32, 5)), (16,)),
    "resnet": functools.partial(ResNet, 32),
    "resnet_128": functools.partial(ResNet, 128),
    "rscn": functools.partial(ResNet, 128, shrinkage=True),
    "babn": functools.partial(ResNet, 32, bayesian=True),
}
"""`resnet_128` has STARSN's width of embedding, for contrastive methods."""
