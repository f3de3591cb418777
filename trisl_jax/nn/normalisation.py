"""Batch normalisation, as every network of the papers has it."""

import functools
from collections.abc import Callable

import flax.linen as nn


def batch_norm(train: bool, axis_name: str | None = None) -> Callable[[], nn.Module]:
    """Makes layers whose statistics, in training, are shared over the mapped `axis_name`."""
    return functools.partial(
        nn.BatchNorm, use_running_average=not train, momentum=0.9, axis_name=axis_name
    )
