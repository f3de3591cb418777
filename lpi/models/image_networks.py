"""The two networks that the paper compares with. Both classify one grey image of a pulse."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from trisl_jax.nn.normalisation import batch_norm

Maps = Float[Array, "batch rows columns channels"]


def _pool(x: Maps) -> Maps:
    """The maximum of each 2 × 2 pixels, by slices, as `trisl_jax.nn.pooling.halve` does it."""
    x = jnp.pad(x, ((0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)), "edge")
    x = jnp.maximum(x[:, ::2], x[:, 1::2])
    return jnp.maximum(x[:, :, ::2], x[:, :, 1::2])


def _dropout(z: Float[Array, "batch d"], keys: PRNGKeyArray | None) -> Float[Array, "batch d"]:
    """Drops half. With a key for each example, the result does not depend on the device count."""
    if keys is None:
        return z
    return 2 * z * jax.vmap(lambda key: jax.random.bernoulli(key, 0.5, z.shape[1:]))(keys)


class LPINet(nn.Module):
    """LPI-Net, for images of 50 × 50: a stem, then three modules of asymmetric convolutions."""

    width: int = 64

    @nn.compact
    def __call__(self, x: Maps, train: bool = False, keys: PRNGKeyArray | None = None) -> Array:
        norm = batch_norm(train)

        def layer(size: tuple[int, int], *inputs: Maps) -> Maps:
            return nn.elu(norm()(nn.Conv(self.width, size)(jnp.concatenate(inputs, axis=-1))))

        def both_ways(x: Maps) -> Maps:
            return layer((1, 1), layer((1, 3), x), layer((3, 1), x))

        x = layer((7, 7), x)
        for _ in range(3):
            x = _pool(x)
            first = both_ways(x)
            x += layer((1, 1), first, both_ways(first))
        return _dropout(nn.elu(nn.Dense(self.width)(x.mean(axis=(1, 2)))), keys if train else None)


class PlainCNN(nn.Module):
    """Three rounds of convolution and pooling, then a dense layer over the whole map."""

    @nn.compact
    def __call__(self, x: Maps, train: bool = False, keys: PRNGKeyArray | None = None) -> Array:
        norm = batch_norm(train)
        for width in (16, 32, 64):
            x = nn.relu(norm()(_pool(nn.Conv(width, (3, 3), use_bias=False)(x))))
        return _dropout(nn.relu(nn.Dense(128)(x.reshape(len(x), -1))), keys if train else None)
