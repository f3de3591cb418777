"""The training loop: checkpoints, metrics and progress around the step."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from trisl_jax import progress
from trisl_jax.batching import in_chunks
from trisl_jax.errors import UserError
from trisl_jax.files import atomic_path
from trisl_jax.training.method import build_method, sources
from trisl_jax.training.optimiser import build_optimiser
from trisl_jax.training.step import Batch, Trainer, initial_state, make_step, share_out
from trisl_jax.training.workdir import training_claim


def _rewind(metrics: Path, step: int) -> None:
    """Drops what an interrupted run logged after its last checkpoint."""
    lines = metrics.read_text().splitlines(keepends=True) if metrics.exists() else []
    kept = [line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= step]
    with atomic_path(metrics, overwrite=True) as scratch:
        scratch.write_text("".join(kept))


def _check_finite(recent: Mapping[int, Mapping[str, Any]], saved: int | None) -> None:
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
    when_ready: Callable[[], None] = lambda: None,
) -> PyTree:
    """Trains to the last step, from the workdir's latest checkpoint if it has one.

    `batches(step)` must be a pure function: that is what makes a resumed run equal to one
    left alone. `when_ready` runs once a trial step has worked, before anything is written.
    Returns the network's variables.
    """
    import orbax.checkpoint as ocp  # Slow to import, and only training needs it.

    step_once = make_step(trainer, jax.local_devices())
    state = jax.device_get(initial_state(trainer, batches(0)))
    step_once(state, batches(0))
    when_ready()
    options = ocp.CheckpointManagerOptions(
        max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=True
    )
    with ocp.CheckpointManager(workdir.resolve() / "checkpoints", options=options) as manager:
        if start := manager.latest_step() or 0:
            state = manager.restore(start, args=ocp.args.StandardRestore(state))
        _rewind(workdir / "metrics.jsonl", start)
        recent = {}
        for step in progress.track(range(start + 1, trainer.steps + 1), "Training", done=start):
            state, recent[step] = step_once(state, batches(step - 1))
            log = step % log_every == 0 or step == trainer.steps
            save = step % checkpoint_every == 0 or step == trainer.steps
            # Waiting for the step before keeps one step in flight, and the bar truthful.
            jax.block_until_ready(recent.get(step - 1))
            if log or save:
                recent = jax.device_get(recent)
                _check_finite(recent, manager.latest_step())
            if log:
                line = {"step": step} | {name: float(v) for name, v in recent[step].items()}
                with (workdir / "metrics.jsonl").open("a") as stream:
                    print(json.dumps(line), file=stream)
                recent = {}
            if save:
                manager.save(step, args=ocp.args.StandardSave(jax.device_get(state)), force=True)
    return jax.device_get({"params": state.params, **state.statistics})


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
    data_digest: str = "",
) -> PyTree:
    """Checks a recipe, claims the workdir for it and runs `fit`."""
    method = build_method(config["views"], config["losses"])
    optimiser = build_optimiser(config["steps"], **config["optimiser"])
    share_out(batches(0), jax.local_device_count())
    claim = training_claim(workdir, config, data=data_digest, code=sources(method))
    claim.check()
    return fit(
        Trainer(network, method, optimiser, config["steps"], config["seed"]),
        batches,
        workdir,
        log_every=config["log_every"],
        checkpoint_every=config["checkpoint_every"],
        when_ready=claim.make,
    )
