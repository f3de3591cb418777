"""The network of the `waveforms` recipe: a small branch for each look, joined over time."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from lpi.looks import look
from trisl_jax._host.batching import for_each
from trisl_jax.nn.pooling import halve, peak


class Residual(nn.Module):
    """A convolution over time, with a shortcut."""

    @nn.compact
    def __call__(self, x: Float[Array, "batch time d"]) -> Float[Array, "batch time d"]:
        return x + nn.Conv(x.shape[-1], (3,))(nn.relu(x))


class WideBranch(nn.Module):
    """Convolves over time and frequency, then pools frequency away."""

    @nn.compact
    def __call__(self, x: Float[Array, "batch 128 32 windows"]) -> Float[Array, "batch 8 d"]:
        x = nn.relu(nn.Conv(32, (4, 4), strides=(2, 2))(x))
        x = halve(nn.relu(nn.Conv(32, (3, 3))(halve(x))))
        x = nn.relu(nn.Conv(64, (3, 3))(jnp.maximum(x[:, :, ::2], x[:, :, 1::2])))
        x = nn.relu(nn.Conv(64, (3, 3))(halve(x)))
        x += nn.relu(nn.Conv(64, (3, 3))(x))
        return jnp.concatenate([peak(x, 1), 2 * x.mean(axis=1)], axis=-1)


class NarrowBranch(nn.Module):
    """Convolves over time alone: the look is already centred in frequency."""

    @nn.compact
    def __call__(self, x: Float[Array, "batch 32 features"]) -> Float[Array, "batch 8 d"]:
        x = Residual()(nn.Conv(96, (3,))(x))
        x = Residual()(nn.Conv(96, (3,), strides=2)(nn.relu(x)))
        return nn.relu(nn.Conv(96, (3,), strides=2)(nn.relu(x)))


class WaveformNet(nn.Module):
    """Classifies spectra from `lpi.framing`. The last logit stands for "no radar pulse"."""

    classes: int
    squeezes: int = 0

    @nn.compact
    def __call__(self, x: Complex[Array, "batch bins"], train: bool = False) -> dict[str, Array]:
        looks = for_each(lambda spectrum: look(spectrum, self.squeezes), x)
        summary = nn.relu(nn.Dense(64)(looks.summary))
        branches = [
            WideBranch()(looks.wide),
            NarrowBranch()(looks.narrow),
            NarrowBranch()(looks.dechirped),
        ]
        x = nn.Conv(160, (1,))(jnp.concatenate(branches, axis=-1))
        x += nn.Dense(160)(summary)[:, None]
        x += self.param("position", nn.initializers.normal(0.1), (1, *x.shape[1:]))
        x = nn.relu(Residual()(Residual()(x)))
        pooled = nn.LayerNorm()(jnp.concatenate([x.mean(axis=1), peak(x, 1), summary], axis=-1))
        z = nn.Dense(192)(pooled)
        logits = nn.Dense(self.classes + 1)(nn.relu(z))
        return {"embedding": z, "logits": logits, "pooled": pooled}
