import json

import numpy as np
import pytest

from trisl_jax.errors import UserError
from trisl_jax.training import saved

ARRAYS = {"net": {"w": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(2.0)}}
MODEL = saved.Model({"track": "pdw"}, ("a", "é"), {"mean": np.ones(2)}, ARRAYS)


@pytest.fixture
def folder(tmp_path):
    saved.save(MODEL, tmp_path / "m")
    return tmp_path / "m"


def load(folder, track="pdw"):
    return saved.load(folder, track=track, shipped=folder.parent)


def test_a_model_comes_back_as_it_was(folder):
    model = load(folder)
    assert (model.classes, model.fitted) == (("a", "é"), {"mean": [1, 1]})
    np.testing.assert_array_equal(model.arrays["net"]["w"], ARRAYS["net"]["w"])
    assert saved.digest(model) == saved.digest(MODEL)
    with pytest.raises(UserError, match="already exists"):
        saved.save(MODEL, folder)


def test_a_newer_format_is_refused(folder):
    header = json.loads((folder / saved.HEADER).read_text())
    (folder / saved.HEADER).write_text(json.dumps(header | {"format_version": 99}))
    with pytest.raises(UserError, match="Upgrade"):
        load(folder)


@pytest.mark.parametrize("name", [saved.HEADER, saved.WEIGHTS])
def test_a_cut_short_file_is_refused(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    with pytest.raises(UserError, match="damaged"):
        load(folder)


def test_the_other_tracks_model_is_refused(folder):
    with pytest.raises(UserError, match="trisl pdw"):
        load(folder, "lpi")
