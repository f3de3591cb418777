"""What earlier releases saved still opens, and answers as it did.

Each archive holds models with the predictions that their release gave, and a run that was stopped.
The large networks are the shipped ones with coarsely rounded weights, so that they pack small.
"""

import json
import shutil
import tarfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import lpi
from trisl_jax import configs, pdw
from trisl_jax._host.files import to_json
from trisl_jax.errors import UserError
from trisl_jax.models import storage
from trisl_jax.training.journal import read_metrics

MODELS = (
    *("pdw_paper", "pdw_default", "lpi_paper", "lpi_default", "lpi_waveforms"),  # By 0.1.
    *("pdw_momentum", "lpi_cnn", "lpi_glgcm", "lpi_msst_channel", "lpi_on_msst_channel"),
)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for path in Path(__file__).parent.glob("fixtures/release_*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
    return folder


def assert_same_records(found, expected):
    assert len(expected) == 6
    # The numbers come from the signal, and not from the model.
    names = ("label", "closest", "confidence", "calibrated")
    found, expected = ([{k: r[k] for k in names} for r in own] for own in (found, expected))
    (values, shape), (old_values, old_shape) = map(jax.tree.flatten, (found, expected))
    assert shape == old_shape
    for value, old in zip(values, old_values, strict=True):
        assert value == (pytest.approx(old, rel=2e-3, abs=2e-3) if isinstance(old, float) else old)


@pytest.mark.parametrize("kind", MODELS)
def test_a_saved_model_gives_its_old_predictions_and_again_once_saved_anew(stored, kind, tmp_path):
    api, data = pdw if kind.startswith("pdw") else lpi, stored / f"{kind[:3]}.npz"
    expected = json.loads((stored / kind / "predictions.json").read_text())
    model = api.load(stored / kind)
    model.save(tmp_path)
    for own in (model, tmp_path):
        assert_same_records(api.predict(data, own), expected)


def test_a_saved_modulations_model_proposes_and_names_the_kinds_that_it_did(stored):
    model, names = pdw.load(stored / "pdw_modulations"), ("pri", "rf", "pw")
    old = json.loads((stored / "pdw_modulations/predictions.json").read_text())
    proposed = model(np.load(stored / "pdw.npz")["pdw"]).probabilities.max(axis=-1)
    np.testing.assert_allclose(proposed, [[r[n]["confidence"] for n in names] for r in old], 2e-3)
    for record, then in zip(pdw.predict(stored / "pdw.npz", model), old, strict=True):
        assert [record[n]["label"] for n in names] == [then[n]["label"] for n in names]


@pytest.mark.parametrize("kind", ["pdw_default", "pdw_modulations", "lpi_waveforms"])
def test_a_saved_config_becomes_todays_recipe(stored, kind):
    old = storage.read(stored / kind).config
    same = {"data.classes": old["data"]["classes"]} if kind == "lpi_waveforms" else {}
    today = json.loads(to_json(configs.load(*kind.split("_"), same).to_dict()))
    today["network"].pop("whole_band", None)  # Without it, a network has the inputs of old.
    for view in today["views"].values():
        view.pop("errors", None)
    assert old.keys() == today.keys()
    for table in ("sources", "views", "losses", "network"):
        assert old.get(table) == today.get(table)


def test_a_saved_classifier_still_answers_for_a_column_of_zeros(stored):
    x, model = np.load(stored / "pdw.npz")["pdw"] * [1, 1, 0], pdw.load(stored / "pdw_paper")
    frame = pd.DataFrame({"toa_us": np.cumsum(x[0, :, 0]), "rf_mhz": x[0, :, 1], "pw_us": 0})
    assert pdw.predict(frame, model)[0]["label"] in model.classes
    confidences = [record["confidence"] for record in pdw.predict(x, model)]
    np.testing.assert_allclose(confidences, model(x).probabilities.max(axis=1), atol=1e-3)
    for lacking, own in ((x * [1, 1, np.nan], model), (x, "modes")):
        with pytest.raises(UserError, match="needs PW"):
            pdw.predict(lacking, own)


def test_a_saved_config_still_sweeps(stored):
    model = pdw.load(stored / "pdw_paper")
    plan = {"sweep": {"per_class": 4, "missing": (0,), "false": (), "together": ()}}
    assert pdw.sweep(model, configs.override(model.config, plan)).cells[0].right.mean() > 0.5


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        *((kind, lambda h: h["classes"].pop()) for kind in ("pdw_paper", "lpi_paper", "lpi_cnn")),
        ("lpi_waveforms", lambda h: h["classes"].append("more")),
        ("lpi_paper", lambda h: h["classes"].__setitem__(0, h["classes"][1])),
        ("lpi_paper", lambda h: h["config"]["image"].update(rows=3)),
        ("lpi_paper", lambda h: h["config"].update(recipe="other")),
        ("lpi_paper", lambda h: h["config"].pop("data")),
        ("lpi_paper", lambda h: h["fitted"].update(temperature="warm")),
        ("pdw_paper", lambda h: h["config"]["network"].update(attention=False)),
        ("pdw_paper", lambda h: h["config"]["network"].update(widths=[9, 9])),
        ("pdw_paper", lambda h: h["fitted"].pop("mean")),
        ("pdw_paper", lambda h: h.update(config=None)),
    ],
)
def test_an_edited_header_is_refused_though_it_has_no_checksum(stored, tmp_path, kind, edit):
    folder = shutil.copytree(stored / kind, tmp_path / kind)
    edit(header := json.loads((folder / "model.json").read_text()))
    (folder / "model.json").write_text(json.dumps(header))
    with pytest.raises(UserError, match="damaged, or was edited"):
        (pdw if kind.startswith("pdw") else lpi).load(folder)


def test_an_interrupted_run_resumes(stored):
    overrides = {"steps": 150, "data.pulses": 128, "data.unlabelled": 20}
    overrides |= {"network.widths": (4, 8, 16), "network.projection": 8, "batch_norm": "all_views"}
    config = configs.load("pdw", "paper_small", overrides | {"optimiser.learning_rate": 0.02})
    # The last bits of simulated data, and so its digest, depend on the CPU and on JAX's version.
    record = json.loads((stored / "pdw_run/run.json").read_text())
    (stored / "pdw_run/run.json").write_text(json.dumps(record | {"simulated": True}))

    before = read_metrics(stored / "pdw_run")
    pdw.train(config, stored / "pdw_run")
    after = read_metrics(stored / "pdw_run")
    assert after[:10] == before[:10]
    np.testing.assert_allclose(after[10]["loss"], before[10]["loss"], rtol=0.01)
    assert after[-1]["step"] == 150


def test_a_run_with_a_users_own_loss_resumes_to_the_same_losses(stored, tmp_path):
    folder = shutil.copytree(stored / "pdw_momentum", tmp_path / "run")
    before = read_metrics(folder)
    pdw.train(configs.load("pdw", str(stored / "mine.py"), {"batch_norm": "all_views"}), folder)
    for line, old in zip(read_metrics(folder), before, strict=True):
        assert line == pytest.approx(old, rel=1e-3)
