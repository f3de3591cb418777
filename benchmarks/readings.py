"""Other readings of the TriSCL paper, at a small size: the table of docs/papers.md.

    python benchmarks/readings.py [SECTION...]

Each changes one thing in `paper_small`, and is scored under the `paper` protocol. The seeds draw
emitters and trains that no other figure uses, so that a reading may be chosen by them.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from common import main, row

from trisl_jax import configs, pdw
from trisl_jax.evaluation.sweep import Cell
from trisl_jax.launch import runtime
from trisl_jax.models.network import Task
from trisl_jax.pdw.models import protocols
from trisl_jax.pdw.simulation import patterns
from trisl_jax.reproduce import pdw_methods
from trisl_jax.training.step import make_step

VALIDATION_SEEDS = (100, 101, 102)
RATIOS = (0.1, 0.2, 0.3, 0.4, 0.5)
PLAN = {"sweep.per_class": 30, "sweep.missing": RATIOS, "sweep.false": RATIOS, "sweep.together": ()}
CLEAN = {"missing": 0.0, "false": 0.0}
EPOCHS = 20
STAGGER_SWING = 0.25


def _recipes(encoder: Any = "starsn") -> Iterator[Any]:
    for seed in VALIDATION_SEEDS:
        config = configs.load(
            "pdw", "paper_small", PLAN | {"seed": seed, "data.emitter_seed": seed}
        )
        config.network.encoder = encoder
        if encoder in ("resnet", "convnet"):
            pdw_methods.supervised(config, encoder=encoder)
        yield config


def _epochs(task: Task) -> list[Any]:
    """The model after each epoch."""
    step, state, models = make_step(task.trainer), task.initial_state(), []
    for number in range(task.trainer.steps):
        state, _ = step(state, task.batch(number))
        if (number + 1) % (task.trainer.steps // EPOCHS) == 0:
            models.append(task.finish(state))
    return models


def _with_views(task: Task, change: Callable[[Callable, Any, Any], Any]) -> Task:
    """`change(view, key, x)` takes the place of each view."""
    method = task.trainer.method
    views = {n: v._replace(fn=functools.partial(change, v.fn)) for n, v in method.views.items()}
    return task._replace(trainer=task.trainer._replace(method=method._replace(views=views)))


def _trial(model: Any) -> Any:
    return protocols.only_splitting(pdw.TRACK.trial(model, model.config))


def _pooled(model: Any, others: Sequence[tuple[np.ndarray, np.ndarray]]) -> Any:
    """The model with the statistics of its training data and of other sets, as halves."""
    means, deviations = np.transpose(others, (1, 0, 2))
    mean = (model.mean + means.mean(axis=0)) / 2
    theirs = np.mean(deviations**2 + (means - mean) ** 2, axis=0)
    variance = (model.deviation**2 + (model.mean - mean) ** 2 + theirs) / 2
    return model.replace(mean=mean, deviation=np.sqrt(variance))


def _scored(model: Any, pools: bool = False) -> list[Cell]:
    cells = []
    for trial in protocols.each_condition(_trial(model)):
        mean, deviation = own = protocols.moments(trial)
        used = _pooled(model, [own]) if pools else model.replace(mean=mean, deviation=deviation)
        cells += trial.run(used.recognise_simulated)
    return cells


def _print(name: str, runs: Sequence[Sequence[Cell]]) -> None:
    """For missing and then false pulses: the five ratios, then each seed's mean over them."""
    cells = []
    for kind in CLEAN:
        shares = 100 * np.array(
            [[c.right.mean() for c in own if c.condition[kind]] for own in runs]
        )
        cells += [", ".join(f"{v:.0f}" for v in shares.mean(axis=axis)) for axis in (0, 1)]
    row(name, *cells)


def _best_epoch(models: Sequence[Any]) -> Any:
    """The first with the best accuracy on clean trains, which is all that the split holds."""
    split = pdw.TRACK.trial(models[0], models[0].config)._replace(conditions=[CLEAN])
    return max(models, key=lambda model: split.run(model.recognise_simulated)[0].right.mean())


def _of_one_training(name: str, encoder: str) -> None:
    runs = [_epochs(pdw.prepare(config)) for config in _recipes(encoder)]
    _print(name, [_scored(models[-1]) for models in runs])
    _print(f"{name}, pooled in the test", [_scored(models[-1], pools=True) for models in runs])
    _print(f"{name}, best epoch", [_scored(_best_epoch(models)) for models in runs])


def ours(workdir: Path) -> None:
    """The recipe as it stands, and the readings that need no other training."""
    _of_one_training("TriSCL", "starsn")


def unmasked(workdir: Path) -> None:
    """The same for ResNet and ConvNet, which the paper has at 100% with half the pulses false."""
    _of_one_training("ResNet", "resnet")
    _of_one_training("ConvNet", "convnet")


def raw_masks(workdir: Path) -> None:
    """A masked pulse is 0 before standardising, not after."""

    def trained(task: Task) -> Any:
        zero = (task.model.mean / task.model.deviation).astype(np.float32)
        return _epochs(_with_views(task, lambda view, key, x: view(key, x + zero) - zero))[-1]

    _print("Masks on raw values", [_scored(trained(pdw.prepare(c))) for c in _recipes()])


def pooled(workdir: Path) -> None:
    """One standardisation for training and test, from the training data and all ten test sets."""

    def scored(task: Task) -> list[Cell]:
        old, trial = task.model, _trial(task.model)
        new = _pooled(old, [protocols.moments(own) for own in protocols.each_condition(trial)])
        gain, shift = np.float32([old.deviation, old.mean - new.mean] / new.deviation)
        task = _with_views(task._replace(model=new), lambda view, k, x: view(k, gain * x + shift))
        return trial.run(_epochs(task)[-1].recognise_simulated)

    _print("Pooled in training and test", [scored(pdw.prepare(config)) for config in _recipes()])


def one_batch(workdir: Path) -> None:
    """The four views share their batch statistics."""
    recipes = (configs.override(config, {"batch_norm": "all_views"}) for config in _recipes())
    _print("All views in one batch", [_scored(pdw.train(config)) for config in recipes])


@contextlib.contextmanager
def _narrow_staggers() -> Iterator[None]:
    wide = patterns.draw_pattern

    def narrow(*arguments: Any) -> patterns.Pattern:
        own = wide(*arguments)
        mean = own.levels.mean(where=jnp.arange(patterns.MAX_LEVELS) < own.used)
        swing = jnp.where(own.kind == patterns.STAGGER, STAGGER_SWING, 1)
        return own._replace(levels=mean + swing * (own.levels - mean))

    jax.clear_caches()
    with mock.patch.object(patterns, "draw_pattern", narrow):
        yield
    jax.clear_caches()


def narrow_staggers(workdir: Path) -> None:
    """A stagger stays "around the average value", with a quarter of its usual swing."""
    with _narrow_staggers():
        _print("Narrow staggers", [_scored(pdw.train(config)) for config in _recipes()])


if __name__ == "__main__":
    runtime.configure()
    main(ours, unmasked, raw_masks, pooled, one_batch, narrow_staggers)
