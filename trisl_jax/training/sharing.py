"""Sharing a batch between devices, so that the result does not depend on their number."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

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


class Groups(NamedTuple):
    """The examples of a batch that share their statistics."""

    member: Float[Array, "batch groups"]
    """One for the group of each example."""
    weight: Float[Array, " batch"]
    """Zero for one that only fills a device. Over all devices, `member * weight` averages one."""


def _grouped_norm(
    layer: nn.BatchNorm, call: Callable[..., Array], x: Array, groups: Groups
) -> Array:
    """Flax's own `mask` knows one group, and gives a device its say however few examples it has."""
    kept = set(np.atleast_1d(layer.axis) % x.ndim)
    axes, exact = tuple(set(range(1, x.ndim)) - kept), x.astype(jnp.float32)
    each = jnp.stack([exact.mean(axes), (exact * exact).mean(axes)])
    says = groups.member * groups.weight[:, None] / len(x)
    mean, square = jax.lax.pmean(
        jnp.einsum("bg,mb...->mg...", says, each, precision="highest"), DEVICES
    )
    batch = {"mean": mean, "var": jnp.maximum(square - mean**2, 0)}
    running: PyTree = {name: layer.get_variable("batch_stats", name) for name in batch}

    def of_examples(of_groups: Array) -> Array:
        return jnp.expand_dims(
            jnp.tensordot(groups.member, of_groups, 1, precision="highest"), axes
        )

    y = (exact - of_examples(mean)) * of_examples(jax.lax.rsqrt(batch["var"] + layer.epsilon))
    # The layer adds its scale and bias. For this one call, its running statistics do nothing.
    for name, value in {"mean": 0, "var": 1 - layer.epsilon}.items():
        layer.put_variable("batch_stats", name, jnp.full_like(running[name], value))
    setting = layer.use_running_average
    object.__setattr__(layer, "use_running_average", None)
    y = call(y, use_running_average=True)
    object.__setattr__(layer, "use_running_average", setting)
    for name, value in batch.items():
        moved = layer.momentum * running[name] + (1 - layer.momentum) * value.mean(axis=0)
        layer.put_variable("batch_stats", name, moved)
    return y


def whole_batch_norm(groups: Groups | None) -> contextlib.AbstractContextManager[None]:
    """Inside, every `nn.BatchNorm` takes its statistics from the examples of all devices.

    With `groups`, each has its own, and the running statistics follow their mean.
    """

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        if not isinstance(layer, nn.BatchNorm) or context.method_name != "__call__":
            return call(*args, **kwargs)
        object.__setattr__(layer, "axis_name", DEVICES)  # Modules are frozen.
        given = dict(zip(("x", "use_running_average"), args, strict=False)) | kwargs
        if groups is None or layer.use_running_average or given.get("use_running_average"):
            return call(*args, **kwargs)
        if given.get("mask") is not None or len(given["x"]) != len(groups.weight):
            raise UserError(
                "A batch norm with a mask, or on reshaped examples, needs batches that divide by "
                "the number of devices, and all the views in one batch. Change config.batch, and "
                "any config.batch_norm to all_views."
            )
        return _grouped_norm(layer, call, given["x"], groups)

    return nn.intercept_methods(intercept)
