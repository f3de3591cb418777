"""Training as functions, a user's own encoder, fine-tuning, and the recipes that simulate."""

import json
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

import lpi
from trisl_jax import configs, pdw
from trisl_jax.errors import UserError
from trisl_jax.pdw.models import pulse_net
from trisl_jax.training import make_step
from trisl_jax.training.journal import read_metrics

ENCODERS = """
import flax.linen as nn

class Plain(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.relu(nn.Conv(16, (3,))(x.reshape(len(x), x.shape[1], -1)))
        return x.mean(axis=1)

class Normed(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(not train, momentum=0.5)(nn.Dense(8)(x))
        return nn.Dropout(0.1, deterministic=not train)(Plain()(x))

class Unpooled(nn.Module):
    def __call__(self, x):
        return x

class AlwaysTraining(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.BatchNorm(use_running_average=False)(x).mean(axis=1)

class Sized(nn.Module):
    width: int

def function(x):
    return x
"""
TWO = {"a": ("constant", "jitter", "constant"), "b": ("jitter", "constant", "jitter")}
TRAINS = {"data.modes": TWO, "data.pulses": 64, "data.labelled": 8, "data.unlabelled": 0}
BRIEF = {"steps": 60, "batch.labelled": 6, "optimiser.learning_rate": 0.03, "optimiser.final": 0.3}
PULSES = {"data.classes": ("CW", "LFM"), "data.labelled": 8, "data.snr_db": 10}


@pytest.fixture(autouse=True)
def _encoders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(ENCODERS)


@pytest.mark.parametrize(
    ("track", "recipe", "encoder", "overrides"),
    [
        ("pdw", "--config=paper", "Normed", TRAINS),
        ("pdw", "", "Plain", TRAINS | {"crop": 64, "batch.unlabelled": 2}),
        ("lpi", "", "Normed", PULSES),
        ("lpi", "--config.features=iq", "Plain", PULSES),
    ],
)
@pytest.mark.thorough
def test_a_users_encoder_learns_and_is_named_again_to_load(
    trisl, track, recipe, encoder, overrides
):
    def flags(values):
        return " ".join(f"--config.{key}={value}".replace(" ", "") for key, value in values.items())

    named, data = f"mine.py:{encoder}", {k: v for k, v in overrides.items() if k[:5] == "data."}
    training = flags(BRIEF | overrides | {"network.encoder": named})
    assert trisl(f"{track} train {recipe} {training} --workdir=run --noreport")[::2] == (0, "")
    config = configs.load(
        track,
        recipe.removeprefix("--config=") if "paper" in recipe else None,
        {"network.encoder": named, "seed": 1} | data,
    )
    api = pdw if track == "pdw" else lpi
    api.TRACK.write("x.npz", examples := api.simulate(config))
    records = json.loads(
        trisl(f"{track} predict x.npz --model=run --encoder={named} --format=json")[1]
    )
    assert np.mean([r["label"] == e.label for r, e in zip(records, examples, strict=True)]) > 0.9

    other = "mine.py:Plain" if encoder == "Normed" else "mine.py:Normed"
    assert (
        "do not fit this encoder"
        in trisl(f"{track} predict x.npz --model=run --encoder={other}")[2]
    )
    Path("mine.py").write_text("open('ran', 'w')")
    assert "--encoder=FILE.py:NAME" in trisl(f"{track} predict x.npz --model=run")[2]
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mine.py:Unpooled", r"\(batch, features\)"),
        ("mine.py:AlwaysTraining", "unless `train` is true"),
        ("mine.py:Sized", "Give each of its fields a default"),
        ("mine.py:function", "no Flax module"),
        ("mine.py:Absent", "Cannot load"),
        ("resnt", "Did you mean resnet"),
    ],
)
def test_an_encoder_that_cannot_work_is_explained(name, message):
    config = configs.load("pdw", "paper", TRAINS | {"network.encoder": name})
    with pytest.raises(UserError, match=message):
        pdw.train(config, "run")
    assert not Path("run").exists()


def test_steps_taken_by_hand_equal_train_and_a_saved_network_goes_on_from_its_weights():
    exec(ENCODERS, names := {"__name__": __name__})
    config = configs.load("pdw", "paper", TRAINS | BRIEF | {"steps": 3})
    config.network.encoder = names["Plain"]
    task = pdw.prepare(config)
    state, step = task.initial_state(), make_step(task.trainer)
    for number in range(3):
        state, _ = step(state, task.batch(number))
    model = task.finish(state)
    chex.assert_trees_all_close(model.network, pdw.train(config).network)
    assert [path.name for path in Path().iterdir()] == ["mine.py"]

    model.save("run")
    three = {"init": "run", "data.modes": TWO | {"c": ("hopping",) * 3}}
    tuning = pdw.prepare(configs.override(config, three))
    params = tuning.initial_state().params
    chex.assert_trees_all_equal(
        params["encoder"], jax.device_get(model.network["params"]["encoder"])
    )
    assert params["Dense_0"]["bias"].shape == (3,)
    np.testing.assert_array_equal(tuning.model.mean, model.mean)
    with pytest.raises(UserError, match=r"config\.init has no weights"):
        pdw.prepare(configs.override(config, {"init": "modes"}))


def test_as_many_other_classes_get_a_new_last_layer_and_keep_a_layer_of_that_width():
    config = configs.load("pdw", "paper", TRAINS | {"network.widths": (2, 4)})
    task = pdw.prepare(config)
    model = task.finish(task.initial_state())
    for classes, dropped in ((("a", "b"), set()), (("b", "c"), {"Dense_0"})):
        tuning = pdw.prepare(configs.override(config, {"init": model.replace(classes=classes)}))
        kept = {name: own for name, own in model.network["params"].items() if name not in dropped}
        chex.assert_trees_all_equal(tuning.model.network["params"], jax.device_get(kept))


def test_a_users_encoder_sees_a_short_train_repeated_and_no_padding():
    x = np.zeros((8, 3), np.float32)
    x[:2] = [[100, 9000, 1], [104, 9000, 1]]
    step = np.log1p(np.log(1.04) / 2 / 0.005) / 3
    expected = np.tile([[-step, 0, 0], [step, 0, 0]], (4, 1))
    np.testing.assert_allclose(jax.jit(pulse_net._repeated_ratios)(x), expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("api", "recipe"), [(lpi, "waveforms"), (pdw, "modulations")])
def test_a_shipped_network_trains_on_from_its_simulators_and_calibrates(api, recipe, monkeypatch):
    monkeypatch.setattr("lpi.models.waveforms.CALIBRATION_PULSES", 64)
    monkeypatch.setattr("trisl_jax.pdw.models.modulations.CALIBRATION_TRAINS", 64)
    shipped = api.load(recipe)
    overrides = {"init": recipe, "steps": 2, "log_every": 1, "optimiser.learning_rate": 1e-5}
    overrides |= {"optimiser.name": "adamw", "batch": dict.fromkeys(shipped.config["batch"], 4)}
    api.train(configs.load(api.TRACK.name, recipe, overrides), "run")
    model = api.load("run")

    # Untrained, either loss is above 3.
    assert np.mean([line["loss"] for line in read_metrics("run")]) < 2
    moved = jax.tree.map(lambda a, b: np.abs(a - b).max(), model.network, shipped.network)
    assert 0 < min(jax.tree.leaves(moved)) <= max(jax.tree.leaves(moved)) < 1e-4
    assert model.calibrated
    assert 0.5 < model.temperature < 2
    assert model.temperature not in (1, shipped.temperature)


@pytest.mark.parametrize("api", [pdw, lpi])
def test_a_mistyped_keyword_does_not_train_on_simulated_data(api):
    config = configs.load(api.TRACK.name)
    with pytest.raises(UserError, match=r"'dataset'\. Did you mean data"):
        api.train(config, "run", dataset="mine.csv")
    with pytest.raises(UserError, match="none is given"):
        api.train(config, "run", **{api.TRACK.reading[0]: 1})
    with pytest.raises(UserError, match="'unit'"):
        api.score(api.load(), "mine.csv", unit="us")
