"""Networks that can no longer be trained, but that `trisl_jax.migrate` finds in saved models."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from lpi.features import spectrograms
from lpi.features.spectrograms import Samples
from lpi.models.waveform_net import WaveformNet
from lpi.transforms.synchrosqueezing import msst


class _WithMsstChannel(WaveformNet):
    squeezes: int = 2

    @nn.nowrap
    def wideband(self, x: Samples) -> list[Array]:
        planes = spectrograms.wideband_planes(x)
        length, hop = planes[0].shape[1], len(x) // spectrograms.FRAMES
        sizes = {"window_length": length, "n_fft": length, "hop": hop}
        power = jnp.abs(msst(x[hop // 2 :], squeezes=self.squeezes, **sizes)) ** 2  # type: ignore[arg-type]
        return [*planes, power.T / (power.mean() + 1e-20)]


RETIRED_NETWORKS: dict[str, Callable[..., nn.Module]] = {"msst_channel": _WithMsstChannel}
