"""One step of training under `jax.pmap`. Its result does not depend on the device count."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray, PyTree, Scalar

from trisl_jax import losses
from trisl_jax.errors import UserError
from trisl_jax.training.method import Method

DEVICES = "devices"
"""The name of the mapped axis. A network with batch norm takes it as `axis_name`."""

Batch = Mapping[str, Mapping[str, Any]]
"""For each stream, the arrays `x` and `label`, with the examples on the first axis."""


class State(NamedTuple):
    step: Array
    params: PyTree
    statistics: PyTree
    """The network's other variables, such as batch norm's running means."""
    optimiser: optax.OptState


class Trainer(NamedTuple):
    """All that stays fixed through a run."""

    network: nn.Module
    method: Method
    optimiser: optax.GradientTransformation
    steps: int
    seed: int


class _Branches(dict[str, dict[str, Any]]):
    def __missing__(self, name: str) -> NoReturn:
        raise UserError(f"A loss asks for the view {name!r}. The views are: {', '.join(self)}.")


def _views(
    method: Method, key: PRNGKeyArray, batch: Batch, device: Array | int
) -> dict[str, dict[str, Any]]:
    """Every view of this device's share. An example's key follows its place in the whole."""
    seen = {}
    for number, (name, view) in enumerate(method.views.items()):
        if view.stream not in batch:
            raise UserError(f"views.{name}.stream must be one of: {', '.join(batch)}.")
        examples = batch[view.stream]
        count = len(examples["label"])
        places = device * count + jnp.arange(count)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.fold_in(key, number), places)
        result = jax.vmap(view.fn)(keys, examples["x"])
        seen[name] = {**examples, **(result if isinstance(result, Mapping) else {"x": result})}
    return seen


def initial_state(trainer: Trainer, batch: Batch) -> State:
    """The state before the first step, for batches shaped like this one."""
    key = jax.random.key(trainer.seed, impl="rbg")
    one = jax.tree.map(lambda x: x[:1], batch)
    seen = jax.eval_shape(lambda: _views(trainer.method, jax.random.key(0), one, 0))
    x = next(iter(seen.values()))["x"]

    def initialise(key: PRNGKeyArray) -> State:
        variables = dict(trainer.network.init(key, jnp.ones(x.shape, x.dtype), train=False))
        params = variables.pop("params")
        return State(jnp.zeros((), jnp.int32), params, variables, trainer.optimiser.init(params))

    # It runs once, so optimising it would cost ten times what it saves.
    return jax.jit(initialise, compiler_options={"xla_backend_optimization_level": 0})(key)


def _loss(
    params: PyTree, trainer: Trainer, state: State, seen: Mapping[str, Mapping[str, Any]]
) -> tuple[Scalar, tuple[dict[str, Scalar], PyTree]]:
    inputs = [view["x"] for view in seen.values()]
    outputs, statistics = trainer.network.apply(
        {"params": params, **state.statistics},
        jnp.concatenate(inputs),
        train=True,
        mutable=list(state.statistics),
    )
    branches, start = _Branches(), 0
    for name, view in seen.items():
        rows = slice(start, start := start + len(view["x"]))
        local = {field: value for field, value in view.items() if field != "x"}
        local |= {field: value[rows] for field, value in outputs.items()}
        branches[name] = jax.lax.all_gather(local, DEVICES, tiled=True)
        branches[name]["progress"] = state.step / trainer.steps
    terms = {name: term.fn(branches) for name, term in trainer.method.terms.items()}
    weights = {name: term.weight for name, term in trainer.method.terms.items()}
    return losses.hybrid(terms, weights), (terms, statistics)


def make_step(
    trainer: Trainer, devices: list[jax.Device]
) -> Callable[[State, Batch], tuple[State, dict[str, Scalar]]]:
    """A function that takes a whole batch, shares it out and updates the state once."""

    def step(state: State, batch: Batch, seed: Array) -> tuple[State, dict[str, Scalar]]:
        key = jax.random.fold_in(jax.random.key(seed), state.step)
        seen = _views(trainer.method, key, batch, jax.lax.axis_index(DEVICES))
        (loss, (terms, statistics)), grads = jax.value_and_grad(_loss, has_aux=True)(
            state.params, trainer, state, seen
        )
        # Every device differentiates the whole loss, so the gather's transpose has already
        # summed over devices once: the mean, not the sum, is the true gradient.
        grads = jax.lax.pmean(grads, DEVICES)
        updates, optimiser = trainer.optimiser.update(grads, state.optimiser, state.params)
        params = optax.apply_updates(state.params, updates)
        metrics = {**terms, "loss": loss, "gradient_norm": optax.tree.norm(grads)}
        return State(state.step + 1, params, statistics, optimiser), metrics

    mapped = jax.pmap(step, DEVICES, in_axes=(None, 0, None), out_axes=None, devices=devices)
    # A fresh or restored state is placed as a step leaves it, or the step would compile twice.
    everywhere = jax.NamedSharding(jax.sharding.Mesh(devices, (DEVICES,)), jax.P())
    return lambda state, batch: mapped(
        jax.device_put(state, everywhere) if isinstance(state.step, np.ndarray) else state,
        share_out(batch, len(devices)),
        np.uint32(trainer.seed),  # An argument, so that every seed finds the same compilation.
    )


def share_out(batch: Batch, devices: int) -> Batch:
    """Gives the batch a leading axis of devices."""
    for stream, examples in batch.items():
        if (count := len(examples["label"])) % devices:
            raise UserError(
                f"A batch of {count} does not divide over {devices} devices. "
                f"Set --config.batch.{stream} to a multiple of {devices}."
            )
    return jax.tree.map(lambda x: np.reshape(x, (devices, -1, *x.shape[1:])), batch)
