"""Whether an accelerator gives a CPU's results: the table of docs/accelerators.md.

    python benchmarks/agreement.py [PLATFORM]

Each work runs once on the CPU and twice on the platform (`cuda` by default), in fresh processes.
"""

import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import numpy as np
import signals
from common import row

import lpi
from trisl_jax import configs, pdw
from trisl_jax.training.step import make_step

PULSES = 90
STEPS = 10


def _pulses(snr_db: float) -> np.ndarray:
    rng, names = np.random.default_rng(0), np.resize(lpi.NINE, PULSES)
    sent = [signals.varied(rng, str(name)) for name in names]
    return np.stack([signals.received(rng, own, snr_db, samples=1200) for own in sent], dtype="c8")


def msst() -> Any:
    """MSST of 90 pulses at 0 dB"""
    return lpi.msst(_pulses(0), hop=8)


def waveforms() -> Any:
    """Probabilities of `waveforms`, on 90 pulses at −10 dB"""
    return lpi.load("waveforms")(_pulses(-10)).probabilities


def modulations() -> Any:
    """Probabilities of `modulations`, on 120 simulated trains"""
    trains = pdw.simulate(configs.load("pdw", "default", {"data.pulses": 256, "data.missing": 0.3}))
    return pdw.load("modulations")(np.stack([train.pdw for train in trains])).probabilities


def svm() -> Any:
    """Probabilities of an lpi `paper` model, trained there on 360 pulses"""
    config = configs.load("lpi", "paper", {"data.labelled": 20, "data.unlabelled": 20})
    return lpi.train(config)(_pulses(-10)).probabilities


def training() -> Any:
    """The losses of ten steps of `paper_small`"""
    task = pdw.prepare(configs.load("pdw", "paper_small", {"data.unlabelled": 64}))
    step, state, losses = make_step(task.trainer), task.initial_state(), []
    for number in range(STEPS):
        state, metrics = step(state, task.batch(number))
        losses.append(metrics["loss"])
    return losses


def _on(platform: str, work: Callable[[], Any]) -> np.ndarray:
    jax.config.update("jax_platforms", platform)
    return np.asarray(work())


def compare(platform: str, *works: Callable[[], Any]) -> None:
    """Prints each work's relative distance from the CPU's result, and from its own second run."""
    with ProcessPoolExecutor(
        None, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        runs = [
            [pool.submit(_on, own, work) for own in (platform, "cpu", platform)] for work in works
        ]
        for work, own in zip(works, runs, strict=True):
            first, *others = (run.result() for run in own)
            row(
                work.__doc__,
                *(
                    f"{np.linalg.norm(first - other) / np.linalg.norm(other):.0e}"
                    for other in others
                ),
            )


if __name__ == "__main__":
    compare(sys.argv[1] if sys.argv[1:] else "cuda", msst, waveforms, modulations, svm, training)
