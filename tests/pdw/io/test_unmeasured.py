import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from trisl_jax.pdw.io.readers import as_trains
from trisl_jax.pdw.records import PulseTrain

PDW = np.array([[5, 0, 2.1], [5, 9000, 0], [5, 9001, 2.2], [5, 0, 2.3]])


@pytest.mark.parametrize("form", ["table", "array", "train", "batch"])
def test_zero_is_an_empty_cell(tmp_path, form):
    np.savez(tmp_path / "b.npz", pdw=PDW[None])
    table = pd.DataFrame(PDW, columns=["pri", "rf", "pw"])
    data = {"table": table, "array": PDW, "train": PulseTrain(PDW), "batch": tmp_path / "b.npz"}
    (train,) = as_trains(as_trains(data[form]))
    assert_array_equal(train.pdw, [[5, 9000, 2.1], [5, 9000, 2.1], [5, 9001, 2.2], [5, 9001, 2.3]])
    assert_array_equal(train.measured, PDW > 0)
    assert train.left_out == 3


@pytest.mark.parametrize(
    ("rf", "pw"),
    [([9000] * 4, [0.5, 0, 1, 0.5]), ([9000] * 4, [0.1, 0, 0.2, 0.3]), ([-3, 0, 7, 0], [2] * 4)],
)
def test_zero_is_a_reading_as_a_lowest_step_or_an_offset(rf, pw):
    pdw = np.column_stack([[5] * 4, rf, pw])
    for train in as_trains([pdw, pd.DataFrame(pdw, columns=["pri", "rf", "pw"])]):
        assert_array_equal(train.pdw, pdw)
        assert train.measured.all()


def test_each_emitter_has_its_own_lowest_step():
    table = {"emitter": [1, 1, 1, 2, 2, 2], "toa": range(6), "pw": [0.5, 0, 1, 12, 0, 12.5]}
    short, long = as_trains(pd.DataFrame(table))
    assert_array_equal([short.pdw[:, 2], long.pdw[:, 2]], [[0.5, 0, 1], [12, 12, 12.5]])


@pytest.mark.parametrize(("count", "rf"), [(0, np.nan), (31, np.nan), (32, 9000)])
def test_a_mostly_unmeasured_parameter_stays_if_it_has_enough_values(count, rf):
    is_read = np.arange(200) < count
    (train,) = as_trains(pd.DataFrame({"toa": range(200), "rf": 9000 * is_read}))
    assert_array_equal(train.pdw[:, 1], np.full(200, rf))
    assert_array_equal(train.measured[:, 1], is_read & (count == 32))
