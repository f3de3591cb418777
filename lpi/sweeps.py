"""Simulating a config's waveforms, and scoring a model or a recipe over SNR."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Array, PRNGKeyArray

from lpi import pictures, recogniser, training
from lpi.imaging import paper_features
from lpi.records import Pulse
from lpi.simulator import SAMPLE_RATE_HZ, Classes
from trisl_jax import progress
from trisl_jax.batching import batched
from trisl_jax.draws import key_for
from trisl_jax.errors import UserError
from trisl_jax.evaluation.decisions import Decisions
from trisl_jax.evaluation.sweep import (
    Cell,
    Condition,
    Sweep,
    class_numbers,
    run_sweep,
    simulate_chunks,
)
from trisl_jax.files import PathLike
from trisl_jax.training.labels import UNLABELLED, balanced_names, number_labels
from trisl_jax.training.saved import Model

_SNRS_AT_ONCE = 5
"""At the paper's budget, each SNR's features take 270 MB."""


def simulate(config: Any) -> list[Pulse]:
    """Pulses of the config's `data`, as many of each class as its `simulate` says."""
    config = training.check_recipe(config)
    return list(training.simulated_pulses(config, "simulate", **config["simulate"]))


def _conditions(config: Mapping[str, Any]) -> list[Condition]:
    if not config["sweep"]["snr_db"]:
        raise UserError("The sweep has no conditions. Set --config.sweep.snr_db=-10,0 or so.")
    return [{"snr_db": snr} for snr in dict.fromkeys(config["sweep"]["snr_db"])]


def _test_labels(config: Mapping[str, Any]) -> np.ndarray:
    return np.tile(np.arange(len(config["data"]["classes"])), config["sweep"]["per_class"])


def sweep(model: PathLike | Model = "waveforms", config: Any = None) -> Sweep:
    """One model's accuracy on fresh simulated pulses, at each SNR of the config's `sweep`.

    The config is the model's own unless one is given.
    """
    model = recogniser.load(model)
    config = training.check_recipe(config or model.config)
    classes, labels = Classes.from_config(config["data"]), _test_labels(config)
    cells = run_sweep(
        classes.simulate,
        lambda iq: recogniser.recognise(model, [Pulse(row, SAMPLE_RATE_HZ) for row in iq]),
        key_for(config["seed"], "test"),
        labels,
        class_numbers(classes.names, model.classes)[labels],
        _conditions(config),
    )
    return Sweep(model.classes, cells)


def _paper_cells(config: Mapping[str, Any], conditions: Sequence[Condition]) -> Iterator[Cell]:
    """Simulation and features under one `vmap` over SNR, then a PCA and an SVM for each."""
    data, classes = config["data"], Classes.from_config(config["data"])

    def features(purpose: str, labels: np.ndarray) -> np.ndarray:
        def one(key: PRNGKeyArray, label: Array, snr_db: Array) -> Array:
            x = classes.simulate(key, label, snr_db)
            return paper_features(x, band=pictures.UPPER_HALF, **config["image"])

        key = key_for(config["seed"], purpose)
        chunks = simulate_chunks(one, key, labels, conditions, chunk=2, title="Features")
        return np.concatenate(list(chunks), axis=1)

    truth, names = balanced_names(
        classes.names, labelled=data["labelled"], unlabelled=data["unlabelled"]
    )
    known, labels = number_labels(names, "config.data")
    train, test = features("train", truth), features("test", tested := _test_labels(config))
    for row in progress.track(range(len(conditions)), "Fitting"):
        model = training.fit_svm(
            Model(config, known, {}, {}), train[row], labels, [""] * len(labels)
        )
        expected = class_numbers(classes.names, known)[tested]
        yield Cell(conditions[row], expected, recogniser.decide(model, test[row]))


def _default_cell(config: Mapping[str, Any], snr_db: float) -> Cell:
    at_snr = {name: {**config[name], "snr_db": (snr_db,)} for name in ("data", "sweep")}
    config = {**config, **at_snr}
    sizes = {name: config["data"][name] for name in ("labelled", "unlabelled")}
    pulses = training.simulated_pulses(config, "train", **sizes)
    return sweep(training.fit_svm(*training.prepare_svm(config, pulses, "config.data"))).cells[0]


def sweep_recipe(config: Any, workdir: PathLike) -> Sweep:
    """Trains the recipe and scores it. An SVM is trained anew at each SNR, as in the paper.

    Only `waveforms`, which is one model for all SNRs, leaves a model in `workdir`.
    """
    config = training.check_recipe(config)
    conditions = _conditions(config)
    if config["recipe"] == "waveforms":
        return sweep(training.train(config, workdir), config)
    if config["recipe"] == "paper":
        groups = batched(conditions, _SNRS_AT_ONCE)
        cells = [cell for group in groups for cell in _paper_cells(config, group)]
    else:
        cells = [_default_cell(config, condition["snr_db"]) for condition in conditions]
    return Sweep(tuple(sorted(config["data"]["classes"])), cells)


def score(model: PathLike | Model, data: Any, **options: Any) -> Sweep:
    """Accuracy on a user's labelled pulses, for each SNR if the data states them."""
    model = recogniser.load(model)
    pulses, source = training.labelled_pulses(data, **options)
    truths, snrs, parts = [], [], []
    for chunk in batched((pulse for pulse in pulses if pulse.label not in UNLABELLED), 256):
        truths.append(class_numbers([pulse.label for pulse in chunk], model.classes))
        snrs += [pulse.snr_db for pulse in chunk]
        parts.append(recogniser.recognise(model, chunk))
    if not parts:
        raise UserError(f"{source} has no labels to score against. Use `predict` instead.")
    truth, decisions = np.concatenate(truths), Decisions.join(parts)
    if None in snrs:
        return Sweep(model.classes, [Cell({}, truth, decisions)])
    whole_db = np.round(np.array(snrs, float))
    cells = []
    for snr in np.unique(whole_db):
        rows = whole_db == snr
        cells.append(
            Cell({"snr_db": float(snr)}, truth[rows], Decisions(*(d[rows] for d in decisions)))
        )
    return Sweep(model.classes, cells)
