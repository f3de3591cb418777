"""Classes that differ in their values, on both tracks, from the signals of benchmarks/valued.py."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import signals
import valued

import lpi
from trisl_jax import configs, pdw
from trisl_jax.errors import UserError
from trisl_jax.pdw import views

RNG = np.random.default_rng
TAUGHT, UNTAUGHT = valued.radar(RNG(0))


def trains(modes, count=1, errors=1.0, seed=1):
    rng, each = RNG(seed), [*modes.items()] * count
    return [pdw.PulseTrain(valued.train_of(rng, mode, errors), label=name) for name, mode in each]


@pytest.fixture(scope="module")
def task():
    strays = trains({"": UNTAUGHT["jittered"]}, 4) + trains({"": TAUGHT["plain"]}, 4)
    return pdw.prepare(configs.load("pdw"), trains(TAUGHT, 5, seed=0) + strays)


@pytest.fixture(scope="module")
def model(task, tmp_path_factory):
    """Its network is untrained, so the profiles decide alone."""
    shapes = jax.eval_shape(task.model.module.init, jax.random.key(0), task.model.input_shape())
    silent = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    task.model.replace(network=silent).save(folder := tmp_path_factory.mktemp("modes"))
    return pdw.load(folder)


@pytest.mark.parametrize("errors", [0.2, 4.0])
def test_modes_of_one_radar_on_another_receiver(model, errors):
    records = pdw.predict(trains(TAUGHT | UNTAUGHT, errors=errors), model)
    assert [own["label"] for own in records] == [*TAUGHT, *["unknown"] * len(UNTAUGHT)]
    assert records[0]["pri"]["mean"] == pytest.approx(TAUGHT["plain"].pri_us[0], rel=0.01)
    assert records[len(TAUGHT)]["note"].startswith("Its RF is")


def test_the_order_of_a_stagger_is_part_of_a_class(model):
    levels = TAUGHT["four levels"].pri_us[[0, 2, 3, 1]]
    (record,) = pdw.predict(trains({"": TAUGHT["plain"]._replace(pri_us=levels)}), model)
    assert (record["label"], record["note"][:21]) == ("unknown", "Its usual PRI step is")


def test_the_network_is_not_asked_to_part_twins_nor_shown_strays(task):
    batches = [task.batch(step) for step in range(20)]
    x, labels = (np.concatenate([b["labelled"][key] for b in batches]) for key in ("x", "label"))
    is_wider = np.abs(x[:, 0, 2] / TAUGHT["wider"].pw_us - 1) < 0.05
    twins = {"plain", "slower", "higher", "wider"}
    assert {task.model.classes[k] for k in labels[is_wider]} == twins
    unlabelled = np.concatenate([batch["unlabelled"]["x"] for batch in batches])
    assert unlabelled[:, :100, 0].min() > 0.95 * TAUGHT["plain"].pri_us[0]
    assert "8 unlabelled examples that were checked, 4 match no" in task.model.assessment.strays


def test_values_with_and_without_units_are_never_compared(model):
    first, second = trains({name: TAUGHT[name] for name in ("plain", "slower")})
    bare = second._replace(units=(None, "MHz", "us"))
    with pytest.raises(UserError, match=r"learnt in us, and this PRI has none.*--units"):
        pdw.predict([bare], model)
    with pytest.raises(UserError, match="state the unit of PRI"):
        pdw.prepare(configs.load("pdw"), [first, bare])


def test_a_timeline_follows_modes_that_differ_in_one_value(model):
    x = np.concatenate([own.pdw for own in trains({k: TAUGHT[k] for k in ("plain", "wider")})])
    whole, cut = (pdw.predict(x, model, timeline=timeline)[0] for timeline in (False, True))
    assert (whole["label"], "--timeline" in whole["note"]) == ("unknown", True)
    assert [segment["label"] for segment in cut["segments"]] == ["plain", "wider"]


def test_another_receiver_adds_errors_and_moves_no_mean():
    x = jnp.pad(np.tile(np.float32([500, 0, 2]), (700, 1)), ((0, 68), (0, 0)))
    keys = jax.random.split(jax.random.key(0), 64)
    seen = np.array(jax.vmap(lambda key: views.measured_again(key, x, errors=0.04))(keys))
    assert not seen[:, 700:].any()
    assert not seen[..., 1].any()
    np.testing.assert_allclose(seen[:, :700, 0].mean(axis=1), 500, rtol=1e-3)
    deviations = seen[:, :700, 0].std(axis=1) / 500
    assert deviations.min() == 0 < 0.02 < deviations.max() < 0.07


def test_a_fit_names_the_narrow_chirps_that_the_encoder_doubts():
    def pulse(seed, samples, band, label=""):
        x = signals.from_frequency(0.1 + band * np.linspace(-0.5, 0.5, samples))
        return lpi.Pulse(signals.received(RNG(seed), signals.Sent(x, (), {}), 15), 2e7, label)

    taught = [pulse(k, 300 + 200 * k, 0.4 - 0.07 * k, "chirp") for k in range(3)]
    taught += [pulse(k, 300 + 200 * k, 0, "tone") for k in range(3)]
    model = lpi.train(configs.load("lpi"), data=taught)
    narrow = [pulse(seed, 1200, 0.06, "chirp") for seed in range(4)]
    assert [record["label"] for record in lpi.predict(narrow, model)] == ["chirp"] * 4
    assert lpi.score(model, narrow).rows()[0]["unknown"] == 0


def test_one_code_at_two_widths_through_the_command_line(trisl):
    def write(path, counts, seed):
        rng, rows = RNG(seed), [name for name, count in counts.items() for _ in range(count)]
        codes = {"short": (40, 13), "long": (60, 13), "": (90, 13), "other": (74, 7)}
        sent = (np.repeat(signals.barker(codes[name][1]), codes[name][0]) for name in rows)
        moved = (x * signals.from_frequency(np.full(len(x), rng.uniform(-0.3, 0.3))) for x in sent)
        iq = [signals.received(rng, signals.Sent(x, (), {}), 8, samples=1200) for x in moved]
        np.savez(path, iq=iq, label=rows, sample_rate=1e7)

    write("train.npz", {"short": 5, "long": 5, "": 4}, 0)
    write("test.npz", {"short": 3, "long": 3, "other": 2}, 1)
    _, out, _ = trisl("lpi train --data=train.npz --workdir=run --noreport")
    assert out.count("5 of 5") == 2
    assert "4 match no label" in out
    _, out, _ = trisl("lpi sweep --model=run --data=test.npz --workdir=run --noreport")
    (row,) = pd.read_csv("run/sweep.csv").to_dict("records")
    assert (row["accuracy"], row["unknown"], row["unknown other"]) == (1, 0, 1)
    assert Path("run/unknown.png").exists()
    record = lpi.predict("test.npz", "run")[-1]
    assert (record["chips"], record["note"][:13]) == (7, "Its number of")
