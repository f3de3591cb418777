"""One step of training under `jax.pmap`. Its result does not depend on the device count."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray, PyTree, Scalar

from trisl_jax import losses
from trisl_jax._host import hosts
from trisl_jax.errors import UserError, check_choice
from trisl_jax.nn import stages
from trisl_jax.nn.classifier import noise_for
from trisl_jax.training.method import Method
from trisl_jax.training.precision import computing_in

DEVICES = "devices"
"""The name of the mapped axis. A network with batch norm takes it as `axis_name`."""

MEMORY = "memory"
"""The entry of `State.statistics` in which the loss's terms keep what they remember."""

Batch = Mapping[str, Mapping[str, Any]]
"""For each stream, the arrays `x` and `label`, with the examples on the first axis."""


class State(NamedTuple):
    step: Array
    params: PyTree
    statistics: PyTree
    """The network's other variables, such as batch norm's running means, and the `MEMORY`."""
    optimiser: optax.OptState

    def variables(self) -> PyTree:
        """What the network takes."""
        own = {name: tree for name, tree in self.statistics.items() if name != MEMORY}
        return {"params": self.params, **own}


class Trainer(NamedTuple):
    """All that stays fixed through a run."""

    network: nn.Module
    method: Method
    optimiser: optax.GradientTransformation
    steps: int
    seed: int
    precision: str = "float32"


class _Branches(dict[str, dict[str, Any]]):
    def __missing__(self, name: str) -> NoReturn:
        raise UserError(f"A loss asks for the view {name!r}. Name one of: {', '.join(self)}.")


class _Branch(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise UserError(
            f"A loss asks a view for {name!r}. Change the network, or use: {', '.join(self)}."
        )


def _views(
    method: Method, key: PRNGKeyArray, batch: Batch, device: Array | int
) -> tuple[dict[str, dict[str, Any]], PRNGKeyArray]:
    """Every view of this device's share, and a key for the network's own noise on each example.

    An example's keys follow its place in the whole batch.
    """
    seen, noise = {}, []
    fold = jax.vmap(jax.random.fold_in, (None, 0))
    for number, (name, view) in enumerate(method.views.items()):
        check_choice(f"config.views.{name}.stream", view.stream, batch)
        examples = batch[view.stream]
        count = len(examples["label"])
        places = device * count + jnp.arange(count)
        result = jax.vmap(view.fn)(fold(jax.random.fold_in(key, number), places), examples["x"])
        seen[name] = {**examples, **(result if isinstance(result, Mapping) else {"x": result})}
        noise.append(fold(jax.random.fold_in(key, len(method.views) + number), places))
    shapes = {name: view["x"].shape[1:] for name, view in seen.items()}
    if len(set(shapes.values())) != 1:
        raise UserError(f"The views give the shapes {shapes}. Give one or more, all alike.")
    return seen, jnp.concatenate(noise)


def _loss(
    params: PyTree, trainer: Trainer, state: State, batch: Batch, seed: Array | int
) -> tuple[Scalar, tuple[dict[str, Scalar], PyTree]]:
    key = jax.random.fold_in(jax.random.key(seed), state.step)
    seen, noise = _views(trainer.method, key, batch, jax.lax.axis_index(DEVICES))
    variables = state._replace(params=params).variables()
    with computing_in(trainer.precision):
        outputs, statistics = trainer.network.apply(
            variables,
            jnp.concatenate([view["x"] for view in seen.values()]),
            train=True,
            mutable=[name for name in variables if name != "params"],
            **noise_for(trainer.network, noise),
        )
    outputs = jax.tree.map(lambda a: a.astype(float) if a.dtype == jnp.bfloat16 else a, outputs)
    branches, start = _Branches(), 0
    for name, view in seen.items():
        rows = slice(start, start := start + len(view["x"]))
        local = {field: value for field, value in view.items() if field != "x"}
        local |= {field: value[rows] for field, value in outputs.items()}
        whole = jax.lax.all_gather(local, DEVICES, tiled=True)
        branches[name] = _Branch(whole, progress=state.step / trainer.steps)

    terms, memory = {}, {}
    for name, term in trainer.method.terms.items():
        if term.remembers:
            kept = state.statistics.get(MEMORY, {}).get(name)
            terms[name], memory[name] = term.fn(branches, memory=kept)
        else:
            terms[name] = term.fn(branches)
        if jnp.shape(terms[name]):
            raise UserError(f"losses.{name} gives shape {jnp.shape(terms[name])}. Take its mean.")
    weights = {name: term.weight for name, term in trainer.method.terms.items()}
    statistics = {**statistics, MEMORY: memory} if memory else statistics
    return losses.hybrid(terms, weights), (terms, statistics)


def initial_state(trainer: Trainer, batch: Batch) -> State:
    """The state before the first step, for batches shaped like this one."""
    key = jax.random.key(trainer.seed, impl="rbg")
    one = jax.tree.map(lambda x: x[:1], batch)
    seen, _ = jax.eval_shape(lambda: _views(trainer.method, jax.random.key(0), one, 0))
    x = next(iter(seen.values()))["x"]

    def initialise(key: PRNGKeyArray) -> State:
        variables = dict(trainer.network.init(key, jnp.ones(x.shape, x.dtype), train=False))
        params = variables.pop("params")
        return State(jnp.zeros((), jnp.int32), params, variables, trainer.optimiser.init(params))

    # It runs once, so optimising it would cost ten times what it saves.
    state = jax.jit(initialise, compiler_options={"xla_backend_optimization_level": 0})(key)
    if any(term.remembers for term in trainer.method.terms.values()):
        trace = jax.make_jaxpr(
            lambda state: _loss(state.params, trainer, state, batch, 0)[1][1][MEMORY],
            axis_env=[(DEVICES, 1)],
            return_shape=True,
        )
        memory = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), trace(state)[1])
        state = state._replace(statistics={**state.statistics, MEMORY: memory})
    return jax.device_get(state)


def _update(
    trainer: Trainer, state: State, batch: Batch, seed: Array
) -> tuple[State, dict[str, Scalar]]:
    (loss, (terms, statistics)), grads = jax.value_and_grad(_loss, has_aux=True)(
        state.params, trainer, state, batch, seed
    )
    # Every device differentiates the whole loss, so the gather's transpose has already
    # summed over devices once: the mean, not the sum, is the true gradient.
    grads = jax.lax.pmean(grads, DEVICES)
    updates, optimiser = trainer.optimiser.update(grads, state.optimiser, state.params)
    params = optax.apply_updates(state.params, updates)
    metrics = {**terms, "loss": loss, "gradient_norm": optax.tree.norm(grads)}
    return State(state.step + 1, params, statistics, optimiser), metrics


def make_step(
    trainer: Trainer, devices: Sequence[jax.Device]
) -> Callable[[State, Batch], tuple[State, dict[str, Scalar]]]:
    """A function that takes a whole batch, shares it out and updates the state once.

    The devices may be those of several hosts. Each host then uses only its part of the batch.
    """
    devices = sorted(devices, key=lambda device: device.process_index)
    step = functools.partial(_update, trainer)
    mapped = jax.pmap(step, DEVICES, in_axes=(None, 0, None), out_axes=None, devices=devices)
    local = [device for device in devices if device.process_index == jax.process_index()]
    if getattr(trainer.network, "staged", False) and local == devices:
        mapped = jax.jit(mapped, compiler_options=stages.compiler_options())
    # A fresh or restored state is placed as a step leaves it, or the step would compile twice.
    everywhere = jax.NamedSharding(jax.sharding.Mesh(local, (DEVICES,)), jax.P())
    return lambda state, batch: mapped(
        jax.device_put(state, everywhere) if isinstance(state.step, np.ndarray) else state,
        jax.tree.map(hosts.share, share_out(batch, len(devices))),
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
