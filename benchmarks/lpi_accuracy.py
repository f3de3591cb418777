"""The waveform figures of docs/results.md and docs/models.md.

python benchmarks/lpi_accuracy.py [SECTION...]
"""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from common import SEEDS, main, over_seeds, row, share

import lpi
from lpi.simulation import benchmark
from trisl_jax import configs
from trisl_jax.evaluation import plots
from trisl_jax.launch import runtime

RATE_HZ = benchmark.SAMPLE_RATE_HZ
FIVE = ("Costas", "Frank", "P4", "T1", "T3")


def _at_the_papers_budget(recipe: str, workdir: Path, **settings: Any) -> None:
    for fixed, snr_db in ((True, -14), (False, -10)):
        overrides = {"data.fixed": fixed, "sweep.snr_db": snr_db, **settings}
        recipes = [configs.load("lpi", recipe, overrides | {"seed": seed}) for seed in SEEDS]
        sweeps = [lpi.sweep_recipe(config, workdir) for config in recipes]
        row(overrides, over_seeds([sweep.cells[0].right.mean() for sweep in sweeps]))


def paper(workdir: Path) -> None:
    """The published recipe at the paper's budget, three seeds."""
    _at_the_papers_budget("paper", workdir)


def waveforms(workdir: Path) -> None:
    """The shipped network alone, with no fit: 200 pulses for each class and SNR."""
    model, four = lpi.load("waveforms").replace(checks=False), {"sweep.snr_db": (-14, -10, -6, 0)}
    nine = four | {"data.classes": lpi.NINE}
    sets = {
        "varied nine": nine,
        "fixed nine": nine | {"data.fixed": True},
        "varied nine, channel": nine | {"data.channel": True},
        "nineteen": {
            "data.classes": lpi.NINETEEN,
            "sweep.snr_db": (-14, -12, -10, -8, -6, -2, 0, 4, 10),
        },
    }
    for name, overrides in sets.items():
        sweep = lpi.sweep(model, configs.override(model.config, overrides))
        for cell in sweep.cells:
            row(
                name,
                cell.condition,
                share(cell.right),
                f"unknown {1 - cell.decisions.known.mean():.1%}",
            )
        row(name, "calibration error", f"{sweep.calibration_error():.1%}")
    noise = np.random.default_rng(12345).normal(size=(3000, 1200, 2)) @ [1, 1j]
    known = model.recognise([lpi.Pulse(x, RATE_HZ) for x in noise]).known
    row("noise answered unknown", share(~known))


def curve(workdir: Path) -> None:
    """The README's picture: the shipped network over SNR, from one compiled `vmap`."""
    snrs_db, kinds = np.arange(-20.0, -1, 2), np.arange(20 * 19) % 19

    def is_right(model: Any, key: jax.Array, kind: jax.Array, snr_db: jax.Array) -> jax.Array:
        return model(lpi.simulate_pulse(key, kind, snr_db)).probabilities.argmax() == kind

    over_snr = jax.jit(jax.vmap(jax.vmap(is_right, (None, 0, 0, None)), (None, None, None, 0)))
    keys = jax.random.split(jax.random.key(0), len(kinds))
    accuracy = 100 * over_snr(lpi.load(), keys, kinds, snrs_db).mean(axis=1)
    figure, (axes,) = plots.grid(1, columns=1, size=(4.2, 3.4))
    axes.plot(snrs_db, accuracy, **plots.style(0))
    axes.set(xlabel="SNR (dB)", ylabel="accuracy (%)", ylim=(0, 104), xticks=snrs_db)
    axes.set_title("Nineteen waveforms, from one vmap")
    axes.grid(alpha=0.3)
    plots.save_figure(figure, Path(__file__).parents[1] / "docs/curve.png", overwrite=True)


def default(workdir: Path) -> None:
    """The SVM on the shipped encoder at the paper's budget, three seeds."""
    for filters in (True, False):
        _at_the_papers_budget("default", workdir, matched_filters=filters)


def few_labels(workdir: Path) -> None:
    """The error on five classes that the encoder never saw, over five seeds. It takes hours."""
    seen = tuple(name for name in lpi.CLASSES if name not in FIVE)
    held_out = configs.load("lpi", "waveforms", {"data.classes": seen})
    encoder = lpi.train(held_out, workdir)

    def error(seed: int, snr_db: float, labelled: int, unlabelled: int) -> float:
        data = {"classes": FIVE, "snr_db": snr_db, "labelled": labelled, "unlabelled": unlabelled}
        overrides = {"seed": seed, "encoder": encoder, "sweep.snr_db": snr_db}
        overrides |= {f"data.{key}": value for key, value in data.items()}
        (cell,) = lpi.sweep(lpi.train(configs.load("lpi", "default", overrides))).cells
        return 1 - cell.right.mean()

    budgets = {"5 labels": (5, 0), "and 200 unlabelled": (5, 200), "205 labels": (205, 0)}
    row("SNR", *budgets)
    for snr_db in (-10.0, -6.0):
        errors = ([error(seed, snr_db, *own) for seed in range(5)] for own in budgets.values())
        row(snr_db, *map(over_seeds, errors))


if __name__ == "__main__":
    runtime.configure()
    main(paper, waveforms, default, few_labels, on_request=(curve,))
