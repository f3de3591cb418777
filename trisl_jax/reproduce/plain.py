"""Baselines with no network, which show how hard each test really is."""

import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

import lpi
from lpi.simulation.benchmark import SAMPLES, Classes, fixed_waveform, kinds_of
from lpi.simulation.waveforms import render
from trisl_jax import pdw
from trisl_jax._host.batching import in_chunks
from trisl_jax.draws import key_for
from trisl_jax.evaluation.sweep import Sweep, Trial
from trisl_jax.models.decisions import Decisions
from trisl_jax.pdw import views
from trisl_jax.pdw.models import protocols
from trisl_jax.pdw.simulation.benchmark import Modes
from trisl_jax.reproduce.cells import labelled_examples

_FOREST_EXAMPLES = 4096
_TOLERANCES = np.array([0.02, 0.003, 0.02])
"""How far apart two logarithms of PRI, RF and PW may be, and still be one level."""


def statistics(x: Float[np.ndarray, "pulses 3"]) -> Float[np.ndarray, " features"]:
    """For PRI, RF and PW: the spread, the steps, and how often a value recurs at each lag."""
    u = np.log(np.maximum(x[x[:, 0] > 0], 1e-30))
    u = (u - np.median(u, axis=0)) / _TOLERANCES
    ordered = np.sort(u, axis=0)
    at = (np.array([0.1, 0.25, 0.5, 0.75, 0.9]) * len(u)).astype(int)
    steps = np.sort(np.abs(np.diff(u, axis=0, prepend=u[:1])), axis=0)[at]
    recurs = np.array([(np.abs(u - np.roll(u, lag, 0)) < 1).mean(0) for lag in (*range(1, 9), 97)])
    crowded = (np.diff(ordered, axis=0, prepend=ordered[:1]) < 0.1).mean(axis=0)
    ratios = recurs[:-1] / (recurs[-1] + 0.02)
    return np.vstack([ordered[at], steps, steps / (u.std(0) + 1), recurs, ratios, crowded]).ravel()


def _certain(probabilities: Any) -> Decisions:
    return Decisions(probabilities, np.ones(len(probabilities)))


@functools.partial(jax.jit, static_argnums=3)
def _impair(key: jax.Array, rows: jax.Array, x: jax.Array, pulses: int) -> jax.Array:
    view = functools.partial(views.physical, pulses=pulses, missing=0.6, false=0.6)
    return jax.vmap(lambda row, x: view(jax.random.fold_in(key, row), x)["x"])(rows, x)


def statistics_and_forest(config: dict[str, Any], test: dict[str, Any], folder: Path) -> Sweep:
    """A random forest on the labelled trains, impaired by the views that `default` has."""
    from sklearn.ensemble import RandomForestClassifier  # Slow to import.

    modes, plan, data = Modes.from_config(test["data"]), test["sweep"], config["data"]
    trains = labelled_examples(config)
    pdws, key = np.stack([train.pdw for train in trains]), key_for(config["seed"], "views")
    rows = np.arange(max(_FOREST_EXAMPLES, len(trains)))
    seen = in_chunks(lambda r: _impair(key, r, pdws[r % len(pdws)], data["pulses"]), rows, size=64)
    forest = RandomForestClassifier(200, random_state=config["seed"], n_jobs=-1)
    forest.fit([statistics(x) for x in seen], rows % len(modes.names))
    labels = np.tile(np.arange(len(modes.names)), plan["per_class"])
    simulate, key = pdw.TRACK.test_set(test)[1], key_for(test["seed"], "test")
    cells = protocols.under_both(
        Trial(simulate, key, labels, labels, pdw.TRACK.conditions(plan)),
        lambda xs: _certain(forest.predict_proba([statistics(x) for x in np.asarray(xs)])),
    )
    return Sweep(modes.names, cells)


def matched_filter_bank(config: dict[str, Any], test: dict[str, Any], folder: Path) -> Sweep:
    """Knows the fixed nine exactly, all but their phase, and so is the best that can be done."""
    classes = Classes.from_config(test["data"])
    kinds = np.array(kinds_of(classes.names))
    bank = np.asarray(jax.jit(jax.vmap(lambda kind: render(fixed_waveform(kind), SAMPLES)))(kinds))
    labels = np.tile(np.arange(len(kinds)), test["sweep"]["per_class"])
    key, conditions = key_for(test["seed"], "test"), lpi.TRACK.conditions(test["sweep"])
    cells = Trial(classes, key, labels, labels, conditions).run(
        lambda iq: _certain(jax.nn.softmax(abs(iq @ bank.conj().T) / SAMPLES**0.5))
    )
    return Sweep(classes.names, cells)
