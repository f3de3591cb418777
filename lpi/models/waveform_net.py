"""The network of the `waveforms` recipe: a small branch for each input, joined over time."""

import functools

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from lpi.features import spectrograms, whole_band
from trisl_jax import losses
from trisl_jax._host.devices import for_each
from trisl_jax.nn.classifier import encode
from trisl_jax.nn.pooling import halve, peak

_ELEMENTS_PER_BIN = 64
"""About how many spectra the search for a sweep makes of each."""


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
    """Convolves over time alone: the input is already centred in frequency."""

    @nn.compact
    def __call__(self, x: Float[Array, "batch 32 features"]) -> Float[Array, "batch 8 d"]:
        x = Residual()(nn.Conv(96, (3,))(x))
        x = Residual()(nn.Conv(96, (3,), strides=2)(nn.relu(x)))
        return nn.relu(nn.Conv(96, (3,), strides=2)(nn.relu(x)))


class WaveformNet(nn.Module):
    """Classifies spectra from `framing`. The last logit stands for "no radar pulse"."""

    classes: int
    whole_band: bool = False
    """Whether its inputs include `lpi.features.whole_band`."""

    @nn.nowrap
    def wideband(self, x: spectrograms.Samples) -> list[Array]:
        return spectrograms.wideband_planes(x)

    @nn.compact
    def __call__(self, x: Complex[Array, "batch bins"]) -> dict[str, Array]:
        make = functools.partial(spectrograms.network_inputs, planes=self.wideband)
        inputs = for_each(make, x, elements=_ELEMENTS_PER_BIN * x.shape[1])
        numbers = [inputs.summary]
        if self.whole_band:
            numbers.append(
                for_each(whole_band.statistics, x, elements=_ELEMENTS_PER_BIN * x.shape[1])
            )
        summary = nn.relu(nn.Dense(64)(jnp.concatenate(numbers, axis=-1)))
        branches = [
            WideBranch()(inputs.wideband),
            NarrowBranch()(inputs.narrowband),
            NarrowBranch()(inputs.dechirped),
        ]
        x = nn.Conv(160, (1,))(jnp.concatenate(branches, axis=-1))
        x += nn.Dense(160)(summary)[:, None]
        x += self.param("position", nn.initializers.normal(0.1), (1, *x.shape[1:]))
        x = nn.relu(Residual()(Residual()(x)))
        pooled = nn.LayerNorm()(jnp.concatenate([x.mean(axis=1), peak(x, 1), summary], axis=-1))
        z = nn.Dense(192)(pooled)
        logits = nn.Dense(self.classes + 1)(nn.relu(z))
        return {"embedding": z, "logits": logits, "pooled": pooled}


class OwnWaveformNet(nn.Module):
    """A user's encoder in its place, which sees the framed samples as I and Q of unit power."""

    encoder: nn.Module
    classes: int

    @nn.compact
    def __call__(
        self, x: Complex[Array, "batch bins"], train: bool = False, keys: PRNGKeyArray | None = None
    ) -> dict[str, Array]:
        samples = jnp.fft.ifft(jnp.fft.ifftshift(x, axes=1))
        iq = jnp.stack([samples.real, samples.imag], axis=-1)
        iq = losses.unit(iq.reshape(len(x), -1)).reshape(iq.shape) * x.shape[1] ** 0.5
        outputs = encode(self.encoder, iq, train, keys)
        z = outputs["embedding"]
        return outputs | {"logits": nn.Dense(self.classes + 1)(z), "pooled": z}
