"""The training loop: checkpoints, metrics and progress around the step."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from trisl_jax._host import hosts, progress
from trisl_jax._host.batching import in_chunks
from trisl_jax.errors import UserError
from trisl_jax.training.journal import Journal
from trisl_jax.training.method import build_method, sources
from trisl_jax.training.optimiser import build_optimiser
from trisl_jax.training.step import Batch, Trainer, initial_state, make_step
from trisl_jax.training.workdir import training_claim


def _check_finite(recent: Mapping[int, Mapping[str, Any]], saved: int) -> None:
    for step, metrics in recent.items():
        if bad := [name for name, value in metrics.items() if not np.isfinite(value)]:
            kept = f"The checkpoint of step {saved} is kept." if saved else "No step was saved."
            raise UserError(
                f"Training stopped: at step {step}, these are not finite: {', '.join(bad)}. "
                f"{kept} Check the loss, or lower --config.optimiser.learning_rate."
            )


def fit(
    trainer: Trainer,
    batches: Callable[[int], Batch],
    workdir: Path,
    *,
    log_every: int,
    checkpoint_every: int,
    tensorboard: bool = False,
    when_ready: Callable[[], None] = lambda: None,
) -> PyTree:
    """Trains to the last step, from the workdir's latest checkpoint if it has one.

    `batches(step)` must be a pure function: that is what makes a resumed run equal to one
    left alone. `when_ready` runs once a trial step has worked, before anything is written.
    Returns the network's variables.
    """
    step_once, state = make_step(trainer, jax.devices()), initial_state(trainer, batches(0))
    jax.block_until_ready(step_once(state, batches(0)))
    with contextlib.ExitStack() as stack:
        journal: Journal | None = None

        def resume() -> list[np.ndarray]:
            nonlocal journal
            when_ready()
            journal = Journal(workdir, tensorboard=tensorboard)
            stack.callback(journal.close)
            return jax.tree.leaves(journal.latest(state))

        def write(step: int, metrics: Mapping[str, Any] | None, save: bool) -> None:
            if journal and metrics:
                journal.log(step, metrics)
            if journal and save:
                journal.save(jax.device_get(state))

        state = jax.tree.unflatten(jax.tree.structure(state), hosts.first(resume))
        saved, recent = int(state.step), {}
        for step in progress.track(range(saved + 1, trainer.steps + 1), "Training", done=saved):
            state, recent[step] = step_once(state, batches(step - 1))
            log = step % log_every == 0 or step == trainer.steps
            save = step % checkpoint_every == 0 or step == trainer.steps
            # Waiting for the step before keeps one step in flight, and the bar truthful.
            jax.block_until_ready(recent.get(step - 1))
            if log or save:
                _check_finite(jax.device_get(recent), saved)
                metrics, recent = recent[step], {}
                hosts.first(functools.partial(write, step, metrics if log else None, save))
                saved = step if save else saved
    return jax.device_get(state.variables())


def blank_batches(sizes: Mapping[str, int]) -> Callable[[int], Batch]:
    """Batches that hold only places, for views that simulate their examples on the device."""
    batch = {name: {"x": np.zeros(n), "label": np.full(n, -1)} for name, n in sizes.items()}
    return lambda step: batch


def simulated_examples(
    config: Mapping[str, Any], view: str, key: PRNGKeyArray, count: int
) -> dict[str, np.ndarray]:
    """Fresh examples from one of the views that `blank_batches` feeds, for calibration."""
    fn = build_method(config["views"], config["losses"]).views[view].fn
    draw = jax.jit(jax.vmap(lambda row: fn(jax.random.fold_in(key, row), None)))
    return in_chunks(draw, np.arange(count), size=64)


def train_network(
    network: nn.Module,
    batches: Callable[[int], Batch],
    config: Mapping[str, Any],
    workdir: Path,
    *,
    data: str = "",
    simulated: bool = False,
) -> PyTree:
    """Checks a recipe, claims the workdir for it and runs `fit`. `data` is its digest."""
    method = build_method(config["views"], config["losses"])
    optimiser = build_optimiser(config["steps"], **config["optimiser"])
    claim = training_claim(workdir, config, data=data, simulated=simulated, code=sources(method))
    hosts.first(claim.check)
    precision = config.get("precision", "float32")
    return fit(
        Trainer(network, method, optimiser, config["steps"], config["seed"], precision),
        batches,
        workdir,
        log_every=config["log_every"],
        checkpoint_every=config["checkpoint_every"],
        tensorboard=config.get("tensorboard", False),
        when_ready=claim.make,
    )
