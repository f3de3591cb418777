"""What version 0.1 saved still opens, and answers as it did.

The archive holds a model of each kind with its predictions, and a run stopped at step 100 of 150.
The large networks are the shipped ones with coarsely rounded weights, so that they pack small.
"""

import json
import tarfile
from pathlib import Path

import jax
import numpy as np
import pytest

import lpi
from trisl_jax import configs, pdw
from trisl_jax.training.journal import read_metrics

KINDS = ("pdw_paper", "pdw_default", "pdw_modulations", "lpi_paper", "lpi_default", "lpi_waveforms")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(Path(__file__).parent / "fixtures/format_1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_gives_its_old_predictions(stored, kind):
    api = pdw if kind.startswith("pdw") else lpi
    found = api.predict(stored / f"{kind[:3]}.npz", stored / kind)
    expected = json.loads((stored / kind / "predictions.json").read_text())
    assert len(expected) == 6
    if kind == "pdw_modulations":  # Its numbers come from the fit, which is no part of the model.
        found, expected = (
            [[record[name]["label"] for name in ("pri", "rf", "pw")] for record in records]
            for records in (found, expected)
        )
    (values, shape), (old_values, old_shape) = map(jax.tree.flatten, (found, expected))
    assert shape == old_shape
    for value, old in zip(values, old_values, strict=True):
        assert value == (pytest.approx(old, rel=2e-3, abs=2e-3) if isinstance(old, float) else old)


def test_a_saved_config_still_sweeps(stored):
    model = pdw.load(stored / "pdw_paper")
    plan = {"sweep": {"per_class": 4, "missing": (0,), "false": (), "together": ()}}
    assert pdw.sweep(model, configs.override(model.config, plan)).cells[0].right.mean() > 0.5


def test_an_interrupted_run_resumes(stored):
    overrides = {"steps": 150, "data.pulses": 128, "data.unlabelled": 20}
    overrides |= {"network.widths": (4, 8, 16), "network.projection": 8}
    config = configs.load("pdw", "paper_small", overrides | {"optimiser.learning_rate": 0.02})
    # The last bits of simulated data, and so its digest, depend on the CPU and on JAX's version.
    record = json.loads((stored / "pdw_run/run.json").read_text())
    sizes = {"labelled": 64, "unlabelled": 20}
    trains = pdw.corpus.simulated_trains(config.to_dict(), "train", **sizes)
    record["data"] = pdw.corpus.gather(trains, "").digest()
    (stored / "pdw_run/run.json").write_text(json.dumps(record))

    before = read_metrics(stored / "pdw_run")
    pdw.train(config, stored / "pdw_run")
    after = read_metrics(stored / "pdw_run")
    assert after[:10] == before[:10]
    np.testing.assert_allclose(after[10]["loss"], before[10]["loss"], rtol=0.01)
    assert after[-1]["step"] == 150
