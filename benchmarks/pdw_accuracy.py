"""The pulse-train figures of docs/results.md and docs/models.md.

python benchmarks/pdw_accuracy.py [SECTION...]
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from common import SEEDS, main, over_seeds, row, share

from trisl_jax import configs, pdw
from trisl_jax.draws import key_for
from trisl_jax.evaluation.metrics import calibration_error
from trisl_jax.evaluation.sweep import Sweep, simulate_chunks
from trisl_jax.launch import runtime
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.pdw.models.modulations import TRIPLES
from trisl_jax.pdw.records import PARAMETERS
from trisl_jax.pdw.simulation import patterns
from trisl_jax.pdw.simulation.benchmark import BENCHMARK, kind_table

SIX = configs.load("pdw").data.modes.to_dict()
EMITTER_SEEDS = range(10)
"""One draw of the fixed modes may score 40 points more than the next."""


def _only(pulses: int, per_class: int, *together: tuple[float, float]) -> dict:
    plan = {"pulses": pulses, "per_class": per_class, "missing": (), "false": ()}
    return {"sweep": plan | {"together": together}}


def _print_means(sweeps: Sequence[Sweep]) -> None:
    for cells in zip(*(sweep.cells for sweep in sweeps), strict=True):
        row(cells[0].stated(), over_seeds([cell.right.mean() for cell in cells]))
    row("calibration error", over_seeds([sweep.calibration_error() for sweep in sweeps]))


def _trains(table: dict, count: int, pulses: int, ratio: float, seed: int = 0) -> np.ndarray:
    """Trains that cycle through the table's modes, with equal missing and false ratios."""
    simulate = pdw.Modes(tuple(table), kind_table(table)).simulator(pulses, max_missing=ratio)
    labels, condition = np.arange(count) % len(table), {"missing": ratio, "false": ratio}
    chunks = simulate_chunks(simulate, key_for(seed, "benchmark"), labels, [condition])
    return np.concatenate([chunk[0] for chunk in chunks])


def _rejection(model: Recogniser, seed: int) -> tuple[float, float]:
    outside = {name: kinds for name, kinds in TRIPLES.items() if kinds not in SIX.values()}
    own, others = _trains(SIX, 600, 512, 0.2, seed), _trains(outside, 674, 512, 0.2, seed)
    kept = [float(model(trains).known.mean()) for trains in (own, others)]
    return kept[0], 1 - kept[1]


def paper_small(workdir: Path) -> None:
    """Fixed modes, under both protocols. Each seed also draws the six emitters."""
    recipes = [
        configs.load("pdw", "paper_small", {"seed": seed, "data.emitter_seed": seed})
        for seed in EMITTER_SEEDS
    ]
    _print_means([pdw.sweep_recipe(config, workdir / str(config.seed)) for config in recipes])


def default(workdir: Path) -> None:
    """Varied modes, three seeds."""
    models = [
        pdw.train(configs.load("pdw", "default", {"seed": s}), workdir / str(s)) for s in SEEDS
    ]
    print("4,000 pulses")
    plan = _only(4000, 20, (0, 0), (0.5, 0), (0, 0.5))
    _print_means([pdw.sweep(model, configs.override(model.config, plan)) for model in models])
    print("256 pulses: the model, then its network alone")
    plan = _only(256, 200, (0.7, 0.5))
    _print_means([pdw.sweep(model, configs.override(model.config, plan)) for model in models])
    alone = [model.replace(gate=None, profiles=None) for model in models]
    _print_means([pdw.sweep(model, configs.override(model.config, plan)) for model in alone])
    kept, rejected = zip(*map(_rejection, models, SEEDS, strict=True), strict=True)
    row("own modes kept", over_seeds(kept), "other triples rejected", over_seeds(rejected))


def _interleave(trains: np.ndarray) -> np.ndarray:
    times = (np.cumsum(trains[..., 0], axis=1, dtype=float) - 0.5 * trains[:, :1, 0]).ravel()
    order = np.argsort(times)[: trains.shape[1] + 1]
    pri = np.maximum(np.diff(times[order]), 1e-3)
    return np.column_stack([pri, trains.reshape(-1, 3)[order[:-1], 1:]])


def _level_errors(count: int = 200) -> None:
    """Each true PRI level against the nearest one reported, and the other way round."""
    for kind in ("stagger", "dwell_switch", "hopping"):
        kinds, keys = (
            kind_table({"": (kind, "constant", "constant")})[0],
            jax.random.split(key_for(0, kind), count),
        )
        trains = jax.jit(
            jax.vmap(
                lambda k, kinds=kinds: pdw.simulate_train(
                    k, kinds, pulses=600, missing=0.3, emitter_key=jax.random.fold_in(k, 99)
                )
            )
        )(keys)
        within, exact, losses = [], [], []
        records: list[Any] = pdw.predict(trains)
        for key, record in zip(keys, records, strict=True):
            first = jax.random.split(jax.random.fold_in(key, 99), 3)[0]
            pattern = patterns.draw_pattern(first, kinds[0], *BENCHMARK.pri_us)
            true, found = (
                np.array(pattern.levels[: pattern.used]),
                np.array(record["pri"].get("levels", [0])),
            )
            apart = np.abs(found[:, None] / true - 1)
            within.append(max(apart.min(axis=0).max(), apart.min(axis=1).max()) <= 0.01)
            exact.append(within[-1] and len(found) == len(true))
            losses.append(abs((record["missing_ratio"] or 0) - 0.3))
        row(
            kind,
            "all levels within 1%",
            share(np.array(within)),
            "and the count right",
            share(np.array(exact)),
            "median error of the missing ratio",
            f"{np.median(losses):.3f}",
        )


def _combinations(model: Recogniser) -> None:
    """Three cells of the model's own sweep, but through `predict` and so with the fit."""
    config = model.tested(model.config)
    names, simulate = pdw.TRACK.test_set(config)
    labels = np.tile(np.arange(len(names)), config["sweep"]["per_class"])
    conditions = [{"missing": ratio, "false": ratio} for ratio in (0.0, 0.3, 0.5)]
    chunks = simulate_chunks(simulate, key_for(config["seed"], "test"), labels, conditions)
    truth, confidences, rights = np.array([TRIPLES[name] for name in names])[labels], [], []
    for condition, trains in zip(conditions, np.concatenate(list(chunks), axis=1), strict=True):
        records: list[Any] = pdw.predict(trains, model)
        closest, confidence = (
            np.array([[record[name][field] for name in PARAMETERS] for record in records])
            for field in ("closest", "confidence")
        )
        confidences.append(confidence)
        rights.append(closest == truth)
        unknown = np.mean(["note" in record for record in records])
        row(condition, share(rights[-1].all(axis=1)), f"unknown {unknown:.1%}")
    row("calibration error", f"{calibration_error(np.ravel(confidences), np.ravel(rights)):.2%}")


def modulations(workdir: Path) -> None:
    """The shipped model on all 343 combinations, on mixtures, and on PRI levels at 30% loss."""
    model = pdw.load("modulations")
    _combinations(model)
    pool = np.random.default_rng(0).permutation(_trains(TRIPLES, 1372, 256, 0.0))
    for emitters in (2, 3, 4):
        mixes = [_interleave(trains) for trains in pool[: 340 * emitters].reshape(340, -1, 256, 3)]
        unknown = ["note" in record for record in pdw.predict(mixes, model)]
        row(f"{emitters} emitters answered unknown", share(np.array(unknown)))
    _level_errors()


def timeline(workdir: Path) -> None:
    """Pulses given the right mode, in 20 trains of 6 segments at 30% missing and 30% false."""
    rng, pool = np.random.default_rng(0), _trains(SIX, 120, 2000, 0.3).reshape(20, 6, 2000, 3)
    trains, truths = [], []
    for segments in pool:
        order, lengths = rng.permutation(6), rng.integers(200, 2001, 6)
        trains.append(
            np.concatenate([segments[k, :n] for k, n in zip(order, lengths, strict=True)])
        )
        truths.append(np.repeat(np.array(list(SIX))[order], lengths))
    for model in ("modes", "modulations"):
        right = []
        for truth, record in zip(truths, pdw.predict(trains, model, timeline=True), strict=True):
            found = [s["closest"] for s in record["segments"] for _ in range(s["start"], s["stop"])]
            right.append(np.mean(truth == found))
        row(model, over_seeds(right))


if __name__ == "__main__":
    runtime.configure()
    main(paper_small, default, modulations, timeline)
