"""Simulating a config's waveforms, and scoring a model or a recipe over SNR."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lpi import recogniser, training
from lpi.records import Pulse
from lpi.simulator import SAMPLE_RATE_HZ, Classes
from trisl_jax._host import hosts
from trisl_jax._host.files import PathLike
from trisl_jax.draws import key_for
from trisl_jax.errors import UserError
from trisl_jax.evaluation.decisions import Decisions
from trisl_jax.evaluation.sweep import (
    Cell,
    Condition,
    Sweep,
    class_numbers,
    decide_labelled,
    run_sweep,
)
from trisl_jax.training.examples import SIMULATED
from trisl_jax.training.saved import Model


def simulate(config: Any) -> list[Pulse]:
    """Pulses of the config's `data`, as many of each class as its `simulate` says."""
    config = training.check_recipe(config)
    return list(training.simulated_pulses(config, "simulate", **config["simulate"]))


def conditions(plan: Mapping[str, Any]) -> list[Condition]:
    """The SNRs that a config's `sweep` names."""
    if not plan["snr_db"]:
        raise UserError("The sweep has no conditions. Set --config.sweep.snr_db=-10,0 or so.")
    return [{"snr_db": snr} for snr in dict.fromkeys(plan["snr_db"])]


def sweep(model: PathLike | Model = "waveforms", config: Any = None) -> Sweep:
    """One model's accuracy on fresh simulated pulses, at each SNR of the config's `sweep`.

    The config is the model's own unless one is given.
    """
    model = recogniser.load(model)
    config = training.check_recipe(config or model.config)
    classes = Classes.from_config(config["data"])
    labels = np.tile(np.arange(len(classes.names)), config["sweep"]["per_class"])
    cells = run_sweep(
        classes,
        lambda iq: recogniser.recognise(model, [Pulse(row, SAMPLE_RATE_HZ) for row in iq]),
        key_for(config["seed"], "test"),
        labels,
        class_numbers(classes.names, model.classes)[labels],
        conditions(config["sweep"]),
    )
    return Sweep(model.classes, cells)


def _at_snr(config: Mapping[str, Any], snr_db: float, workdir: PathLike) -> Cell:
    at_snr = {name: {**config[name], "snr_db": (snr_db,)} for name in ("data", "sweep")}
    config = {**config, **at_snr}
    if "svm" not in config:
        return sweep(training.train(config, Path(workdir, f"{snr_db:g}dB"))).cells[0]
    prepared = training.prepare(config, training.training_pulses(config), SIMULATED)
    return sweep(training.fit_svm(*prepared)).cells[0]


def sweep_recipe(config: Any, workdir: PathLike) -> Sweep:
    """Trains the recipe and scores it. As in the paper, it is trained anew at each SNR.

    Only `waveforms` is one model for all SNRs. A network is left in `workdir`; an SVM is not.
    """
    config = training.check_recipe(config)
    tested = conditions(config["sweep"])
    if config["recipe"] == "waveforms":
        return sweep(training.train(config, workdir), config)
    if "svm" in config:  # An SVM is fitted on one host, so the hosts share the SNRs.

        def on_this_host() -> list[list[np.ndarray]]:
            own = hosts.share(tested)
            with hosts.alone():
                cells = [_at_snr(config, condition["snr_db"], workdir) for condition in own]
            return [[cell.truth, *cell.decisions] for cell in cells]

        found = zip(tested, hosts.joined(on_this_host), strict=True)
        cells = [Cell(condition, truth, Decisions(*rest)) for condition, (truth, *rest) in found]
    else:
        cells = [_at_snr(config, condition["snr_db"], workdir) for condition in tested]
    return Sweep(tuple(sorted(config["data"]["classes"])), cells)


def score(model: PathLike | Model, data: Any, **options: Any) -> Sweep:
    """Accuracy on a user's labelled pulses, for each SNR if the data states them."""
    model = recogniser.load(model)

    def describe(pulse: Pulse) -> list[float]:
        snr_db = np.nan if pulse.snr_db is None else pulse.snr_db
        return [float(class_numbers([pulse.label], model.classes)[0]), float(snr_db)]

    pulses, source = training.open_data(data, hosts.share, **options)
    described, decisions = decide_labelled(
        pulses, source, lambda chunk: recogniser.recognise(model, chunk), describe
    )
    truth, whole_db = np.array(described)[:, 0].astype(int), np.round(described)[:, 1]
    if np.isnan(whole_db).any():
        return Sweep(model.classes, [Cell({}, truth, decisions)])
    cells = []
    for snr in np.unique(whole_db):
        rows = whole_db == snr
        cells.append(
            Cell({"snr_db": float(snr)}, truth[rows], Decisions(*(d[rows] for d in decisions)))
        )
    return Sweep(model.classes, cells)
