"""The TriSCL paper's encoder."""

import flax.linen as nn
from jaxtyping import Array, Float

from trisl_jax.nn.attention import ChannelAttention, SpatialAttention
from trisl_jax.nn.normalisation import batch_norm
from trisl_jax.nn.pooling import halve
from trisl_jax.nn.shrinkage import ShrinkageBlock


class STARSN(nn.Module):
    """The spatial-temporal attention residual shrinkage network of section 4.2.

    The paper gives the widths but not the pooling. One pooling before the last convolution
    comes close to its counts of parameters and multiply-adds.

    Attributes:
        widths: The channels of each shrinkage block, then of the embedding.
        axis_name: The mapped axis over which batch statistics are shared in training. The
            library's trainer needs none: it shares those of any module.
        shrinkage, attention: Either can be left out, as in figure 9.
    """

    widths: tuple[int, ...] = (16, 32, 128)
    axis_name: str | None = None
    shrinkage: bool = True
    attention: bool = True

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch pulses 3"], train: bool = False
    ) -> Float[Array, "batch features"]:
        norm = batch_norm(train, self.axis_name)
        x = nn.relu(norm()(nn.Conv(self.widths[0], (3,), use_bias=False)(x)))
        for width in self.widths[:-1]:
            x = ShrinkageBlock(width, norm, self.shrinkage)(x)
        x = nn.relu(norm()(nn.Conv(self.widths[-1], (3,), use_bias=False)(halve(x))))
        return (SpatialAttention()(ChannelAttention()(x)) if self.attention else x).mean(axis=1)
