"""One step of training under `jax.pmap`. Its result does not depend on the device count."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Int, PRNGKeyArray, PyTree, Scalar

from trisl_jax import losses
from trisl_jax._host import hosts
from trisl_jax._host.cpu import cores, stages
from trisl_jax._host.devices import on_cpu
from trisl_jax.errors import UserError, check_choice
from trisl_jax.nn.classifier import accepted
from trisl_jax.training.method import Method, build_method
from trisl_jax.training.optimiser import build_optimiser
from trisl_jax.training.precision import computing_in
from trisl_jax.training.sharing import DEVICES, Groups, share_out, whole_batch_norm

ALL_VIEWS, EACH_VIEW = "all_views", "each_view"
MEMORY = "memory"
"""The entry of `State.statistics` in which the loss's terms keep what they remember."""

Batch = Mapping[str, Mapping[str, Any]]
"""For each stream, the arrays `x` and `label`, with the examples on the first axis."""
Sizes = Mapping[str, int]
"""For each stream, how many examples the whole batch has."""
Metrics = dict[str, Scalar]


class State(NamedTuple):
    """All that changes from one step to the next."""

    step: Array
    params: PyTree
    statistics: PyTree
    """The network's other variables, such as batch norm's running means, and the `MEMORY`."""
    optimiser: optax.OptState

    def variables(self) -> PyTree:
        """What the network's `apply` takes."""
        own = {name: tree for name, tree in self.statistics.items() if name != MEMORY}
        return {"params": self.params, **own}


Step = Callable[[State, Batch], tuple[State, Metrics]]


class Trainer(NamedTuple):
    """All that stays fixed through a run."""

    network: nn.Module
    method: Method
    optimiser: optax.GradientTransformation
    steps: int
    seed: int
    precision: str = "float32"
    staged: bool = False
    """Whether a CPU runs the network `in_stages`. Examples may then meet only in batch norms."""
    batch_norm: str = ALL_VIEWS
    """Whether a batch norm takes its statistics from `all_views`, or from `each_view` alone."""


def build_trainer(network: nn.Module, config: Mapping[str, Any]) -> Trainer:
    """A trainer with a config's views, losses and optimiser.

    Args:
        network: A module that maps a batch to a dict of outputs, such as `trisl_jax.nn.Classifier`.
        config: Its `views`, `losses`, `optimiser`, `steps`, `seed`, `precision` and any
            `batch_norm` are read.

    Returns:
        What `initial_state` and `make_step` take.

    >>> from trisl_jax import configs, nn
    >>> trainer = build_trainer(nn.Classifier(nn.STARSN(), 6), configs.load("pdw", "paper"))
    >>> list(trainer.method.terms)
    ['cross_entropy', 'supcon', 'tail', 'timestamp']
    """
    optimiser = build_optimiser(config["steps"], **config["optimiser"])
    settings = (config[name] for name in ("steps", "seed", "precision"))
    norm = config.get("batch_norm", ALL_VIEWS)
    check_choice("config.batch_norm", norm, (ALL_VIEWS, EACH_VIEW))
    return Trainer(network, build_method(config), optimiser, *settings)._replace(batch_norm=norm)


class _Branches(dict[str, dict[str, Any]]):
    def __missing__(self, name: str) -> NoReturn:
        raise UserError(f"A loss asks for the view {name!r}. Name one of: {', '.join(self)}.")


class _Branch(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise UserError(
            f"A loss asks a view for {name!r}. Change the network, or use: {', '.join(self)}."
        )


def _sizes(method: Method, batch: Batch) -> dict[str, int]:
    given = {name: len(examples["label"]) for name, examples in batch.items()}
    return given | {name: source.count for name, source in method.sources.items()}


def _places(count: int) -> Int[Array, " share"]:
    """Where this device's examples lie in a batch. Those from `count` on only fill the device."""
    share = -(-count // jax.lax.axis_size(DEVICES))
    return jax.lax.axis_index(DEVICES) * share + jnp.arange(share)


def _views(
    method: Method, key: PRNGKeyArray, batch: Batch, sizes: Sizes
) -> tuple[dict[str, dict[str, Any]], PRNGKeyArray]:
    """Every view of this device's share, and a key for the network's own noise on each example.

    An example's keys follow its place in the whole batch.
    """

    def keys(use: int, stream: str) -> PRNGKeyArray:
        own = functools.partial(jax.random.fold_in, jax.random.fold_in(key, use))
        return jax.vmap(own)(_places(sizes[stream]))

    streams, seen, noise = dict(batch), {}, []
    for use, (name, source) in enumerate(method.sources.items()):
        streams[name] = jax.vmap(source.fn)(keys(use, name))
    for use, (name, view) in enumerate(method.views.items(), len(method.sources)):
        check_choice(f"config.views.{name}.stream", view.stream, streams)
        examples = streams[view.stream]
        result = jax.vmap(view.fn)(keys(use, view.stream), examples["x"])
        seen[name] = {**examples, **(result if isinstance(result, Mapping) else {"x": result})}
        noise.append(keys(len(method.views) + use, view.stream))
    shapes = {name: view["x"].shape[1:] for name, view in seen.items()}
    if len(set(shapes.values())) != 1:
        raise UserError(f"The views give the shapes {shapes}. Give one or more, all alike.")
    return seen, jnp.concatenate(noise)


def _groups(counts: Sequence[int], batch_norm: str) -> Groups | None:
    """Those of views with so many examples; None if all are in one, and no device is filled."""
    devices = jax.lax.axis_size(DEVICES)
    group = np.arange(len(counts)) * (batch_norm == EACH_VIEW)
    if not (group.any() or any(count % devices for count in counts)):
        return None
    is_real = [_places(count) < count for count in counts]
    own = np.repeat(group, [len(view) for view in is_real])
    weight = jnp.concatenate(is_real) * (devices * len(own) / np.bincount(group, counts)[own])
    return Groups(jax.nn.one_hot(own, group[-1] + 1), weight)


def _branches(
    trainer: Trainer, state: State, batch: Batch, sizes: Sizes, seed: Array | int
) -> tuple[_Branches, PyTree]:
    """The network's outputs on each view of the whole batch, and its new statistics."""
    key, variables = jax.random.fold_in(jax.random.key(seed), state.step), state.variables()
    seen, noise = _views(trainer.method, key, batch, sizes)
    counts = [sizes[view.stream] for view in trainer.method.views.values()]
    rngs = {"dropout": jax.random.fold_in(noise[0], 1)}

    def apply(x: Array, keys: PRNGKeyArray, groups: Groups | None) -> Any:
        options = accepted(trainer.network, train=True, keys=keys)
        mutable = [name for name in variables if name != "params"]
        with computing_in(trainer.precision), whole_batch_norm(groups):
            return trainer.network.apply(variables, x, mutable=mutable, rngs=rngs, **options)

    run = functools.partial(stages.in_stages, apply) if trainer.staged and on_cpu() else apply
    x = jnp.concatenate([view["x"] for view in seen.values()])
    outputs, statistics = run(x, noise, _groups(counts, trainer.batch_norm))
    outputs = jax.tree.map(lambda a: a.astype(float) if a.dtype == jnp.bfloat16 else a, outputs)

    branches, start = _Branches(), 0
    for (name, view), count in zip(seen.items(), counts, strict=True):
        rows = slice(start, start := start + len(view["x"]))
        local = {field: value for field, value in view.items() if field != "x"}
        local |= {field: value[rows] for field, value in outputs.items()}
        gathered = jax.lax.all_gather(local, DEVICES, tiled=True)
        whole = {field: value[:count] for field, value in gathered.items()}
        branches[name] = _Branch(whole, progress=state.step / trainer.steps)
    return branches, statistics


def _loss(
    trainer: Trainer, state: State, batch: Batch, sizes: Sizes, seed: Array | int
) -> tuple[Scalar, tuple[Metrics, PyTree]]:
    branches, statistics = _branches(trainer, state, batch, sizes, seed)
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


def _shapes_on_one_device(fn: Callable[[], PyTree]) -> PyTree:
    return jax.make_jaxpr(fn, axis_env=[(DEVICES, 1)], return_shape=True)()[1]


def initial_state(trainer: Trainer, batch: Batch, variables: PyTree = None) -> State:
    """The state before the first step.

    Args:
        trainer: From `build_trainer`, or a task's.
        batch: One like those that the steps will get. Only its shapes matter.
        variables: The network's weights, to fine-tune it. Without them, they are drawn from the
            trainer's seed, and are the same on every platform.

    Returns:
        The state at step 0, on the host.

    >>> from trisl_jax import configs, nn
    >>> trainer = build_trainer(nn.Classifier(nn.STARSN((4, 8)), 6), configs.load("pdw", "paper"))
    >>> examples = {"x": np.ones((2, 32, 3), "float32"), "label": np.arange(2)}
    >>> state = initial_state(trainer, {"labelled": examples, "unlabelled": examples})
    >>> int(state.step), sorted(state.variables())
    (0, ['batch_stats', 'params'])
    """
    sizes, key = _sizes(trainer.method, batch), jax.random.key(trainer.seed)
    seen, _ = _shapes_on_one_device(lambda: _views(trainer.method, key, batch, sizes))
    x = next(iter(seen.values()))["x"]

    def initialise(key: PRNGKeyArray, variables: PyTree) -> State:
        example, options = (
            jnp.ones((1, *x.shape[1:]), x.dtype),
            accepted(trainer.network, train=False),
        )
        others = dict(variables or trainer.network.init(key, example, **options))
        params = others.pop("params")
        return State(jnp.zeros((), jnp.int32), params, others, trainer.optimiser.init(params))

    # It runs once, so optimising it would cost ten times what it saves.
    quick = jax.jit(initialise, compiler_options={"xla_backend_optimization_level": 0})
    state = quick(key, variables)
    if any(term.remembers for term in trainer.method.terms.values()):
        shapes = _shapes_on_one_device(lambda: _loss(trainer, state, batch, sizes, 0)[1][1][MEMORY])
        memory = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), shapes)
        state = state._replace(statistics={**state.statistics, MEMORY: memory})
    return jax.device_get(state)


def _update(
    trainer: Trainer, sizes: Sizes, state: State, batch: Batch, seed: Array
) -> tuple[State, Metrics]:
    def objective(params: PyTree) -> tuple[Scalar, tuple[Metrics, PyTree]]:
        return _loss(trainer, state._replace(params=params), batch, sizes, seed)

    (loss, (terms, statistics)), grads = jax.value_and_grad(objective, has_aux=True)(state.params)
    # Every device differentiates the whole loss, so the gather's transpose has already
    # summed over devices once: the mean, not the sum, is the true gradient.
    grads = jax.lax.pmean(grads, DEVICES)
    updates, optimiser = trainer.optimiser.update(grads, state.optimiser, state.params)
    params = optax.apply_updates(state.params, updates)
    metrics = {**terms, "loss": loss, "gradient_norm": optax.tree.norm(grads)}
    return State(state.step + 1, params, statistics, optimiser), metrics


def _step_on(devices: Sequence[jax.Device], trainer: Trainer, sizes: Sizes) -> Step:
    ordered = sorted(devices, key=lambda device: device.process_index)
    local = [device for device in ordered if device.process_index == jax.process_index()]
    everywhere = jax.NamedSharding(jax.sharding.Mesh(local, (DEVICES,)), jax.P())
    # An argument, so that every seed finds the same compilation.
    seeds = np.full(len(local), trainer.seed, np.uint32)
    update = functools.partial(_update, trainer, sizes)
    mapped = jax.pmap(update, DEVICES, in_axes=(None, 0, 0), out_axes=None, devices=ordered)

    def step(state: State, batch: Batch) -> tuple[State, Metrics]:
        if isinstance(state.step, np.ndarray):
            # A fresh or restored state is placed as a step leaves it, or it would compile twice.
            state = jax.device_put(state, everywhere)
        # An array that is committed to one CPU device could not be shared with the others.
        batch = jax.device_get(batch) if on_cpu() else batch
        return mapped(state, jax.tree.map(hosts.share, share_out(batch, len(ordered))), seeds)

    return step


def make_step(trainer: Trainer, devices: Sequence[jax.Device] | None = None) -> Step:
    """The pure function that updates a state once.

    Args:
        trainer: From `build_trainer`, or a task's.
        devices: Those that share each batch, of one host or several; by default, all. The batch
            need not divide by their number. Where JAX has its usual one CPU device, the default is
            a device for each core, which this step alone uses.

    Returns:
        `step(state, batch)`, which gives the next state, and the loss with each of its terms.
        Every host passes the whole batch, and uses its own part.

    >>> from trisl_jax import configs, nn
    >>> trainer = build_trainer(nn.Classifier(nn.STARSN((4, 8)), 6), configs.load("pdw", "paper"))
    >>> examples = {"x": np.ones((2, 32, 3), "float32"), "label": np.arange(2)}
    >>> batch = {"labelled": examples, "unlabelled": examples}
    >>> state, metrics = make_step(trainer)(initial_state(trainer, batch), batch)
    >>> int(state.step), bool(metrics["loss"] > 0)
    (1, True)
    """

    @functools.cache
    def sized(**sizes: int) -> Step:
        return _step_on(devices or cores.training_devices(sizes.values()), trainer, sizes)

    return lambda state, batch: sized(**_sizes(trainer.method, batch))(state, batch)
