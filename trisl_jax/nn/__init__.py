"""Flax Linen modules for sequences shaped (batch, time, channels)."""

from trisl_jax.nn.attention import ChannelAttention, SpatialAttention
from trisl_jax.nn.classifier import Classifier, MomentumPair
from trisl_jax.nn.shrinkage import Shrinkage, ShrinkageBlock, soft_threshold
from trisl_jax.nn.starsn import STARSN

__all__ = [
    "STARSN",
    "ChannelAttention",
    "Classifier",
    "MomentumPair",
    "Shrinkage",
    "ShrinkageBlock",
    "SpatialAttention",
    "soft_threshold",
]
