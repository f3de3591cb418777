"""Counting a network's parameters and multiply-adds."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp


def network_size(network: nn.Module, example: tuple[int, ...]) -> tuple[int, int]:
    """The trained parameters, and the multiply-adds of its layers on one example of that shape."""
    x = jax.ShapeDtypeStruct((1, *example), jnp.float32)
    variables = jax.eval_shape(network.init, jax.random.key(0), x)
    equations: list[Any] = jax.make_jaxpr(network.apply)(variables, x).eqns
    # In both of Flax's layers, the kernel is the second operand and its last axis the outputs.
    multiply_adds = sum(
        math.prod(e.outvars[0].aval.shape) * math.prod(e.invars[1].aval.shape[:-1])
        for e in equations
        if e.primitive.name in ("conv_general_dilated", "dot_general")
    )
    return sum(leaf.size for leaf in jax.tree.leaves(variables["params"])), multiply_adds
