"""The figures of docs/your-data.md: the `default` recipes on a user's classes, from few labels.

    python benchmarks/own_classes.py [SECTION...]

Seeds under 1,000,000 served to choose the settings, and no figure uses them.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import valued
from common import SEEDS, main, over_seeds, row

import lpi
from trisl_jax import configs, pdw
from trisl_jax.evaluation.sweep import Sweep
from trisl_jax.launch import runtime

FIRST_SEED = 1_000_000
LABELS = 5
TESTS = 40
PRI_MODES = {kind: (kind, "constant", "constant") for kind in pdw.KINDS}


def _shares(sweep: Sweep) -> list[float]:
    """Taught examples that are closest to their class, and that get it; untaught ones unknown."""
    (cell,) = sweep.cells
    refused = [own["unknown"] for own in sweep.untaught_rows()]
    return [cell.right.mean(), np.mean(cell.right & cell.decisions.known), np.mean(refused or 0)]


def _print(name: object, sweeps: Sequence[Sweep]) -> None:
    shares = np.transpose([_shares(sweep) for sweep in sweeps])
    row(name, *map(over_seeds, shares if sweeps[0].untaught else shares[:2]))


def valued_modes(workdir: Path) -> None:
    """Eight modes of one radar, on three receivers: closest, answered, and untaught unknown."""
    sweeps = {errors: [] for errors in (1.0, 0.2, 4.0)}
    for seed in SEEDS:
        taught, untaught = valued.radar(rng := np.random.default_rng([FIRST_SEED, 1, seed]))

        def trains(modes: dict, count: int, errors: float, rng: valued.Random = rng) -> list:
            each = [*modes.items()] * count
            return [pdw.PulseTrain(valued.train_of(rng, m, errors), label=n) for n, m in each]

        config = configs.load("pdw", "default", {"seed": seed})
        model = pdw.train(config, workdir / str(seed), trains(taught, LABELS, 1.0))
        for errors, own in sweeps.items():
            own.append(pdw.score(model, trains(taught | untaught, TESTS, errors)))
    for errors, own in sweeps.items():
        _print(f"{errors:g} times the errors", own)


def valued_waveforms(workdir: Path) -> None:
    """Eight emitters in pairs: closest, answered, and untaught unknown."""
    sweeps = []
    for seed in SEEDS:
        taught, untaught = valued.emitters(rng := np.random.default_rng([FIRST_SEED, 2, seed]))

        def pulses(emitters: dict, count: int, rng: valued.Random = rng) -> list:
            each = [*emitters.items()] * count
            return [lpi.Pulse(valued.pulse_of(rng, e), valued.SAMPLE_RATE_HZ, n) for n, e in each]

        model = lpi.train(configs.load("lpi"), data=pulses(taught, LABELS))
        sweeps.append(lpi.score(model, pulses(taught | untaught, TESTS)))
    _print("valued waveforms", sweeps)


def _pri_trains(seed: int, labelled: int, unlabelled: int = 0, **data: float) -> list:
    sizes = {"simulate.labelled": labelled, "simulate.unlabelled": unlabelled, "seed": seed}
    changes = {f"data.{name}": value for name, value in data.items()}
    return pdw.simulate(configs.load("pdw", "default", {"data.modes": PRI_MODES} | sizes | changes))


def _pri_modes(workdir: Path, labels: int) -> None:
    whole, alone = [], []
    for seed in SEEDS:
        config = configs.load("pdw", "default", {"seed": seed})
        model = pdw.train(config, workdir / str(seed), _pri_trains(FIRST_SEED + seed, labels, 300))
        tests = _pri_trains(2 * FIRST_SEED + seed, 100, pulses=256, missing=0.5, false=0.3)
        whole.append(pdw.score(model, tests))
        alone.append(pdw.score(model.replace(gate=None, profiles=None), tests))
    _print("the model", whole)
    _print("its network alone", alone)


def five_labels(workdir: Path) -> None:
    """The PRI modes at 50% missing and 30% false, with 300 unlabelled trains a class."""
    _pri_modes(workdir, LABELS)


def one_label(workdir: Path) -> None:
    """The same from one label a class."""
    _pri_modes(workdir, 1)


if __name__ == "__main__":
    runtime.configure()
    main(valued_modes, valued_waveforms, five_labels, one_label)
