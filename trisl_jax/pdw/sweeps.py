"""Simulating a config's modes, and scoring a model over missing and false ratios."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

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
from trisl_jax.pdw import recogniser, training
from trisl_jax.pdw.corpus import simulated_trains
from trisl_jax.pdw.patterns import KINDS
from trisl_jax.pdw.records import PulseTrain
from trisl_jax.pdw.simulator import Modes, kind_table
from trisl_jax.training import settings
from trisl_jax.training.saved import Model

TRIPLES = {"/".join(kinds): kinds for kinds in itertools.product(KINDS, repeat=3)}
"""Every combination of kinds, as a table of modes."""


def simulate(config: Any) -> list[PulseTrain]:
    """Trains of the config's `data`, as many of each mode as its `simulate` says."""
    config = settings.resolve(config, "pdw")
    return list(simulated_trains(config, "simulate", **config["simulate"]))


def conditions(plan: Mapping[str, Any]) -> list[Condition]:
    """The pairs of ratios that a config's `sweep` names."""
    if any(np.shape(pair) != (2,) for pair in plan["together"]):
        raise UserError(
            f"config.sweep.together is {plan['together']}. Give pairs of missing and false, "
            "as in ((0.5, 0.3),)."
        )
    pairs = [(0.0, false) for false in plan["false"]]
    pairs += [(missing, 0.0) for missing in plan["missing"]]
    pairs += map(tuple, plan["together"])
    if not pairs:
        raise UserError("The sweep has no conditions. Set --config.sweep.missing=0,0.3 or so.")
    return [{"missing": missing, "false": false} for missing, false in dict.fromkeys(pairs)]


def sweep(model: PathLike | Model = "modulations", config: Any = None) -> Sweep:
    """Accuracy on fresh simulated trains, under each condition of the config's `sweep`.

    The config is the model's own unless one is given. `modulations` is scored on all 343
    triples of kinds, and is right only if all three are.
    """
    model = recogniser.load(model)
    config = settings.resolve(config or model.config, "pdw")
    plan, names_kinds = config["sweep"], recogniser.names_kinds(model)
    modes = Modes.from_config(
        {**config["data"], "modes": TRIPLES} if names_kinds else config["data"]
    )
    labels = np.tile(np.arange(len(modes.names)), plan["per_class"])
    truth = modes.kinds if names_kinds else class_numbers(modes.names, model.classes)
    tested = conditions(plan)
    cells = run_sweep(
        modes.simulator(plan["pulses"], max_missing=max(c["missing"] for c in tested)),
        lambda pdws: recogniser.recognise(model, pdws),
        key_for(config["seed"], "test"),
        labels,
        truth[labels],
        tested,
    )
    return Sweep(model.classes, cells)


def sweep_recipe(config: Any, workdir: PathLike) -> Sweep:
    """Trains the recipe once, on clean trains as the paper does, and sweeps that model."""
    conditions(settings.resolve(config, "pdw")["sweep"])
    return sweep(training.train(config, workdir), config)


def score(model: PathLike | Model, data: Any, **options: Any) -> Sweep:
    """Accuracy on a user's labelled trains.

    For `modulations`, a label is a mode of its table or a triple such as "stagger/constant/jitter".
    """
    model = recogniser.load(model)

    def recognise(trains: list[PulseTrain]) -> Decisions:
        recogniser.check_trains(model, trains)
        return recogniser.recognise(model, [train.pdw for train in trains])

    trains, source = training.open_data(data, hosts.share, **options)
    names, decisions = decide_labelled(trains, source, recognise, lambda train: str(train.label))
    if recogniser.names_kinds(model):
        table = {**model.config["data"]["modes"], **TRIPLES}
        truth = kind_table(table)[class_numbers(names, list(table))]
    else:
        truth = class_numbers(names, model.classes)
    return Sweep(model.classes, [Cell({}, truth, decisions)])
