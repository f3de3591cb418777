"""The waveform figures of docs/results.md and docs/models.md.

python benchmarks/lpi_accuracy.py [SECTION...]
"""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from common import SEEDS, main, over_seeds, row, share

import lpi
from lpi.models.default import EncoderSvm
from lpi.models.svm import TrainingSet, total_variance_gamma
from lpi.simulation import benchmark
from trisl_jax import configs
from trisl_jax.evaluation import plots
from trisl_jax.launch import runtime
from trisl_jax.training.examples import SIMULATED, Examples

RATE_HZ = benchmark.SAMPLE_RATE_HZ
FIVE = ("Costas", "Frank", "P4", "T1", "T3")


def paper(workdir: Path) -> None:
    """The published recipe at the paper's budget: three seeds at three SNRs, one at the others."""
    low = (-14.0, -10.0, -6.0)
    recipes = [configs.load("lpi", "paper", {"seed": seed, "sweep.snr_db": low}) for seed in SEEDS]
    for cells in zip(*(lpi.sweep_recipe(config, workdir).cells for config in recipes), strict=True):
        row(cells[0].condition, over_seeds([cell.right.mean() for cell in cells]))
    for overrides in (
        {"sweep.snr_db": (-12, -8, 0, 10)},
        {"data.fixed": False, "sweep.snr_db": (-10, 0)},
    ):
        for cell in lpi.sweep_recipe(configs.load("lpi", "paper", overrides), workdir).cells:
            row(
                "varied" if "data.fixed" in overrides else "fixed",
                cell.condition,
                share(cell.right),
            )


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
    for fixed, snr_db, filters in ((True, -14, True), (False, -10, True), (True, -14, False)):
        overrides = {"data.fixed": fixed, "sweep.snr_db": snr_db, "matched_filters": filters}
        recipes = [configs.load("lpi", "default", overrides | {"seed": seed}) for seed in SEEDS]
        sweeps = [lpi.sweep_recipe(config, workdir) for config in recipes]
        row(overrides, over_seeds([sweep.cells[0].right.mean() for sweep in sweeps]))


def _self_training(encoder: str, seed: int, snr_db: float, labels: tuple[int, ...]) -> list:
    """For each label count, the accuracy without and with 200 unlabelled pulses a class."""
    overrides = {"seed": seed, "encoder": encoder, "data.classes": FIVE, "data.snr_db": snr_db}
    config = configs.load("lpi", "default", overrides).to_dict()

    def features(purpose: str, count: int) -> TrainingSet:
        pulses = lpi.TRACK.simulated(config, purpose, labelled=count, unlabelled=0, part=list)
        return EncoderSvm.featurise(config, Examples(pulses, SIMULATED))[1]

    (x, y, _), (test, truth, _) = features("train", 400), features("test", 200)
    scores, spare = [], np.arange(len(y) // 2, len(y))
    for count in labels:
        given, pair = np.arange(count * len(FIVE)), []
        for rows in (given, np.append(given, spare)):
            svm = lpi.SelfTrainingSVC(gamma=total_variance_gamma(x[rows]), **config["svm"])
            svm.fit(x[rows], np.where(rows < len(given), y[rows], -1))
            pair.append(svm.score(test, truth))
        scores.append(pair)
    return scores


def few_labels(workdir: Path) -> None:
    """Five classes that the encoder never saw, three seeds: supervised, then self-trained."""
    fourteen = tuple(name for name in lpi.NINETEEN if name not in FIVE)
    lpi.train(configs.load("lpi", "waveforms", {"data.classes": fourteen, "steps": 2500}), workdir)
    labels = (1, 5, 20, 200)
    row("SNR", *labels)
    for snr_db in (-14.0, -10.0, -6.0, 0.0):
        scores = np.array([_self_training(str(workdir), seed, snr_db, labels) for seed in SEEDS])
        row(snr_db, *(f"{over_seeds(a)} → {over_seeds(b)}" for a, b in scores.transpose(1, 2, 0)))


if __name__ == "__main__":
    runtime.configure()
    main(paper, waveforms, default, few_labels, on_request=(curve,))
