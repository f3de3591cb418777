"""Sharing a batch between devices, so that the result does not depend on their number."""

import contextlib
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from trisl_jax._host.batching import padded_rows
from trisl_jax.errors import UserError

DEVICES = "devices"
"""The name of the mapped axis."""


def share_out(batch: PyTree, devices: int) -> PyTree:
    """Gives every array a leading axis of devices. The last example repeats to fill them."""

    def split(x: Array) -> Array:
        if spare := -len(x) % devices:
            x = x[padded_rows(0, len(x) + spare, len(x))]
        return x.reshape(devices, -1, *x.shape[1:])

    return jax.tree.map(split, batch)


def _weighted_norm(
    layer: nn.BatchNorm, call: Callable[..., Array], x: Array, weights: Float[Array, " batch"]
) -> Array:
    """Flax's own `mask` gives each device an equal say, however few examples it has left."""
    kept = set(np.atleast_1d(layer.axis) % x.ndim)
    axes, exact = tuple(set(range(x.ndim)) - kept), x.astype(jnp.float32)
    weighted = exact * jnp.expand_dims(weights, range(1, x.ndim))
    moments = jnp.stack([weighted.mean(axes), (weighted * exact).mean(axes)])
    mean, square = jax.lax.pmean(moments, DEVICES)
    batch = {"mean": mean, "var": jnp.maximum(square - mean**2, 0)}
    running: PyTree = {name: layer.get_variable("batch_stats", name) for name in batch}

    # The layer normalises by its running statistics, so for this one call they are the batch's.
    for name, value in batch.items():
        layer.put_variable("batch_stats", name, value)
    setting = layer.use_running_average
    object.__setattr__(layer, "use_running_average", None)
    y = call(x, use_running_average=True)
    object.__setattr__(layer, "use_running_average", setting)
    for name, value in batch.items():
        moved = layer.momentum * running[name] + (1 - layer.momentum) * value
        layer.put_variable("batch_stats", name, moved)
    return y


def whole_batch_norm(
    weights: Float[Array, " batch"] | None,
) -> contextlib.AbstractContextManager[None]:
    """Inside, every `nn.BatchNorm` takes its statistics from the examples of all devices.

    `weights` are zero for the examples that only fill a device, and average one over all devices.
    """

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        if not isinstance(layer, nn.BatchNorm) or context.method_name != "__call__":
            return call(*args, **kwargs)
        object.__setattr__(layer, "axis_name", DEVICES)  # Modules are frozen.
        given = dict(zip(("x", "use_running_average"), args, strict=False)) | kwargs
        if weights is None or layer.use_running_average or given.get("use_running_average"):
            return call(*args, **kwargs)
        if given.get("mask") is not None or len(given["x"]) != len(weights):
            raise UserError(
                "A batch norm with a mask, or on reshaped examples, needs batches that divide by "
                "the number of devices. Change config.batch."
            )
        return _weighted_norm(layer, call, given["x"], weights)

    return nn.intercept_methods(intercept)
