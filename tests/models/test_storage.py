import json

import numpy as np
import pytest

import lpi
from trisl_jax import pdw
from trisl_jax.errors import UserError
from trisl_jax.models import storage

ARRAYS = {"net": {"w": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(2.0)}}
MODEL = storage.Stored(("a", "é"), {"mean": np.ones(2)}, {"track": "pdw"}, ARRAYS)


@pytest.fixture
def folder(tmp_path):
    storage.write(MODEL, tmp_path / "m")
    return tmp_path / "m"


def edit(folder, **changes):
    header = json.loads((folder / storage.HEADER).read_text())
    (folder / storage.HEADER).write_text(json.dumps(header | changes))


def test_a_model_comes_back_as_it_was(folder):
    edit(folder, note="Neither a note nor the layout of the text is part of it.")
    model = storage.read(folder)
    assert (model.classes, model.fitted) == (("a", "é"), {"mean": [1, 1]})
    np.testing.assert_array_equal(model.arrays["net"]["w"], ARRAYS["net"]["w"])
    assert storage.digest(model) == storage.digest(MODEL)
    with pytest.raises(UserError, match="already exists"):
        storage.write(MODEL, folder)


def test_a_newer_format_is_refused(folder):
    edit(folder, format_version=99)
    with pytest.raises(UserError, match="Upgrade"):
        storage.read(folder)


@pytest.mark.parametrize(
    "change", [{"classes": ["a"]}, {"classes": ["é", "a"]}, {"fitted": {}}, {"config": 3}]
)
def test_an_edited_header_is_refused(folder, change):
    edit(folder, **change)
    with pytest.raises(UserError, match="edited"):
        storage.read(folder)


@pytest.mark.parametrize("name", [storage.HEADER, storage.WEIGHTS])
def test_a_cut_short_file_is_refused(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    with pytest.raises(UserError, match="damaged"):
        storage.read(folder)


def test_the_other_tracks_model_is_refused(folder):
    for model in (folder, pdw.load("modes")):
        with pytest.raises(UserError, match="trisl pdw"):
            lpi.load(model)


def test_a_model_with_a_class_taken_away_is_not_saved(tmp_path):
    model = lpi.load()
    with pytest.raises(ValueError, match="do not fit the classes"):
        model.replace(classes=model.classes[1:]).save(tmp_path)


@pytest.mark.parametrize("classes", [tuple("AABCDE"), tuple(range(6))])
def test_classes_that_are_no_distinct_names_are_not_saved(tmp_path, classes):
    with pytest.raises(ValueError, match="distinct names"):
        pdw.load("modes").replace(classes=classes).save(tmp_path)
