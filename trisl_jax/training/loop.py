"""The training loop: checkpoints, metrics and progress around the step."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from trisl_jax._host import hosts, progress
from trisl_jax.errors import UserError
from trisl_jax.training.journal import Journal
from trisl_jax.training.step import Batch, State, Trainer, make_step
from trisl_jax.training.workdir import Claim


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
    first_state: Callable[[], State],
    batches: Callable[[int], Batch],
    claim: Claim | None,
    *,
    log_every: int,
    checkpoint_every: int,
    tensorboard: bool = False,
) -> State:
    """Trains to the last step, from the latest checkpoint in the claim's folder if it has one.

    `batches(step)` must be a pure function: that is what makes a resumed run equal to one left
    alone. Nothing is written until a trial step has worked, and nothing at all without a claim.
    """
    if claim:
        hosts.first(claim.check)
    step_once, state = make_step(trainer), first_state()
    jax.block_until_ready(step_once(state, batches(0)))
    with contextlib.ExitStack() as stack:
        journal: Journal | None = None

        def resume() -> list[np.ndarray]:
            nonlocal journal
            if not claim:
                return jax.tree.leaves(state)
            stack.enter_context(claim.held())
            journal = Journal(claim.record.parent, tensorboard=tensorboard)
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
            save = bool(claim) and (step % checkpoint_every == 0 or step == trainer.steps)
            # Waiting for the step before keeps one step in flight, and the bar truthful.
            jax.block_until_ready(recent.get(step - 1))
            if log or save:
                _check_finite(jax.device_get(recent), saved)
                metrics, recent = recent[step], {}
                hosts.first(functools.partial(write, step, metrics if log else None, save))
                saved = step if save else saved
    return jax.device_get(state)
