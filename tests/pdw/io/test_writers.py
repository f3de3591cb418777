import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from trisl_jax.errors import UserError
from trisl_jax.pdw.io.readers import read_trains
from trisl_jax.pdw.io.writers import write_trains

PDW = np.array([[[410.0, 9200, 3], [470, 9280, 2.5]]])
LABELS = st.sampled_from(["MODE1", "", "=1+1", "-1", 'a,"b";c', "搜索", "NA", "007", "PRI", "mean"])


@pytest.mark.parametrize("name", ["trains.npz", "trains.csv"])
@given(
    pdw=arrays(np.float32, (11, 4, 3), elements=st.floats(0.5, 2e4, width=32)),
    labels=st.lists(LABELS, min_size=11, max_size=11),
)
def test_round_trip(name, pdw, labels):
    # A table of arrival times has no interval after the last pulse.
    pdw[:, -1, 0] = pdw[:, -2, 0]
    with tempfile.TemporaryDirectory() as folder:
        write_trains(Path(folder, name), pdw, labels)
        trains = read_trains(Path(folder, name))
    assert_allclose([train.pdw for train in trains], pdw, rtol=1e-12)
    assert [train.label for train in trains] == labels


def test_a_formula_stays_text(tmp_path):
    write_trains(tmp_path / "t.csv", PDW, ["=A1"])
    assert (tmp_path / "t.csv").read_text().splitlines() == [
        "emitter,label,toa_us,rf_mhz,pw_us",
        "0,'=A1,0.0,9200.0,3.0",
        "0,'=A1,410.0,9280.0,2.5",
    ]


@pytest.mark.parametrize(
    ("name", "pdw", "message"),
    [
        ("old.csv", PDW, "already exists"),
        ("new.txt", PDW, r"\.npz or \.csv"),
        ("new.npz", -PDW, "PRI -410"),
    ],
)
def test_a_refusal_leaves_the_folder_as_it_was(tmp_path, name, pdw, message):
    (tmp_path / "old.csv").write_text("kept")
    with pytest.raises(UserError, match=message):
        write_trains(tmp_path / name, pdw, ["a"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
