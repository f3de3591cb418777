"""The TriSCL paper's encoder and classifier."""

import functools

import flax.linen as nn
from jaxtyping import Array, Float

from trisl_jax.nn.attention import ChannelAttention, SpatialAttention
from trisl_jax.nn.pooling import halve
from trisl_jax.nn.shrinkage import ShrinkageBlock


class STARSN(nn.Module):
    """The spatial-temporal attention residual shrinkage network of section 4.2.

    The paper gives the widths but not the pooling. One pooling before the last convolution
    comes close to its counts of parameters and multiply-adds.

    Attributes:
        widths: The channels of each shrinkage block, then of the embedding.
        axis_name: The mapped axis over which batch statistics are shared in training.
    """

    widths: tuple[int, ...] = (16, 32, 128)
    axis_name: str | None = None

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch pulses 3"], train: bool = False
    ) -> Float[Array, "batch features"]:
        norm = functools.partial(
            nn.BatchNorm, use_running_average=not train, momentum=0.9, axis_name=self.axis_name
        )
        x = nn.relu(norm()(nn.Conv(self.widths[0], (3,), use_bias=False)(x)))
        for width in self.widths[:-1]:
            x = ShrinkageBlock(width, norm)(x)
        x = nn.relu(norm()(nn.Conv(self.widths[-1], (3,), use_bias=False)(halve(x))))
        return SpatialAttention()(ChannelAttention()(x)).mean(axis=1)


class Classifier(nn.Module):
    """An encoder and one linear layer.

    Attributes:
        projection: If positive, the width of the head of equations 11 and 12, whose output
            the contrastive losses then see in place of the encoder's.
    """

    encoder: nn.Module
    classes: int
    projection: int = 0

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> dict[str, Array]:
        z = self.encoder(x, train=train)
        logits = nn.Dense(self.classes)(z)
        if self.projection:
            z = nn.Dense(self.projection)(nn.relu(nn.Dense(z.shape[-1])(z)))
        return {"embedding": z, "logits": logits}
