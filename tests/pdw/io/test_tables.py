import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from trisl_jax.errors import UserError
from trisl_jax.pdw.io.readers import as_trains

NAN = np.nan


def trains(**columns):
    return as_trains(pd.DataFrame(columns))


def test_pri_is_the_time_to_the_next_pulse_and_gaps_stay():
    (train,) = trains(toa_ms=[3, 0, 1, 5003], rf_ghz=[9.5, 9, 9.25, 9], pw=[0, 1, 2, 3])
    assert_array_equal(train.pdw, [[1e3, 9000, 1], [2e3, 9250, 2], [5e6, 9500, 0], [5e6, 9000, 3]])
    assert train.units == ("us", "MHz", None)
    assert (train.emitter, train.left_out) == (None, 0)


def test_emitters_and_sensors_sort_by_number():
    found = trains(
        emitter=[10, 2, -1, 2, 2, 10, NAN], sensor=list("aaaabaa"), toa=[0, 1, 2, 4, 5, 7, 8]
    )
    assert [(t.emitter, t.sensor) for t in found] == [("2", "a"), ("2", "b"), ("10", "a")]
    assert_array_equal([t.pdw[0, 0] for t in found], [3, NAN, 7])
    assert [t.left_out for t in found] == [2, 0, 0]
    assert found[0].recording == found[1].recording != found[2].recording


def test_a_bad_measurement_costs_no_pulse():
    (train,) = trains(toa=[0, 4, 9, 13], rf=[NAN, 90, 91, 91], pw=[1, 1, -1, 2])
    assert_array_equal(train.pdw, [[4, 90, 1], [5, 90, 1], [4, 91, 1], [4, 91, 2]])
    assert train.left_out == 2


def test_a_mostly_invalid_column_is_absent():
    (train,) = trains(toa=[0, 1, 2], pw=[-1, -1, 5])
    assert np.isnan(train.pdw[:, 1:]).all()
    assert train.left_out == 2


def test_the_complete_copy_of_a_repeated_row_is_kept():
    (train,) = trains(toa=[0, 4, 4], rf=[90, NAN, 95])
    assert_array_equal(train.pdw[:, 1], [90, 95])
    assert train.left_out == 1


@pytest.mark.parametrize("pri", [[4, 5, 6, NAN], [NAN, 4, 5, 6], [0, 4, 5, 6], [4, 5, 6, 6]])
def test_a_pri_column_is_aligned_with_its_pulses(pri):
    (train,) = trains(pri=pri, rf=[1, 2, 3, 4])
    assert_array_equal(train.pdw[:, :2], [[4, 1], [5, 2], [6, 3], [6, 4]])
    assert train.left_out == 0


def test_a_datetime_index_gives_arrival_times():
    times = pd.to_datetime(1_790_000_000_000_000_000 + np.array([0, 1001, 3003]))
    (train,) = as_trains(pd.DataFrame({"rf": [1, 2, 3]}, times.rename("time")))
    assert_array_equal(train.pdw[:, 0], [1.001, 2.002, 2.002])
    assert train.units[0] == "us"


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"toa": [1.79e18] * 9, "rf": range(9)}, "share their arrival time"),
        ({"toa": [1, 2], "emitter": [-1, -1]}, "every pulse is spurious"),
        ({"toa": [NAN, NAN], "rf": [1, 2]}, "'toa' has no values"),
        ({"toa": []}, "no pulses"),
    ],
)
def test_mistakes(columns, message):
    with pytest.raises(UserError, match=message):
        trains(**columns)


@given(
    st.lists(st.integers(1, 10**9), min_size=1, max_size=30),
    st.integers(0, 2 * 10**18),
    st.integers(0, 1000),
)
def test_order_epoch_and_repeats_change_nothing(intervals_ns, epoch_ns, seed):
    clean = pd.DataFrame({"toa_ns": epoch_ns + np.cumsum([0, *intervals_ns])})
    clean["rf"] = 9000 + clean.index
    messy = pd.concat([clean, clean.sample(2, random_state=seed)]).sample(frac=1, random_state=seed)
    (train,) = as_trains(messy)
    assert_array_equal(train.pdw[:-1, 0], np.array(intervals_ns) / 1000)
    assert_array_equal(train.pdw[:, 1], clean["rf"])
    assert train.left_out == 2


def test_a_train_says_what_was_measured_and_when_it_starts():
    (train,) = trains(toa_ms=[2, 3, 5], rf=[90, NAN, 91], aoa_rad=[np.pi, NAN, 0], PA=[-7, -8, -9])
    assert_array_equal(train.measured, [[1, 1, 0], [1, 0, 0], [0, 1, 0]])
    assert_array_equal([train.aoa, train.amplitude], [[180, NAN, 0], [-7, -8, -9]])
    part = train.part(1, 2)
    assert (train.start_time, part.start_time) == (2000, 3000)
    assert (part.measured.tolist(), part.amplitude.tolist()) == ([[True, False, False]], [-8])


def test_fields_that_no_longer_fit_the_pulses_are_dropped():
    (train,) = trains(toa=range(5000), aoa=7)
    assert len(train.excerpt().pdw) == len(train.excerpt().aoa) == len(train.excerpt().measured)
    (cut,) = as_trains(train._replace(pdw=train.pdw[:9]))
    assert (len(cut.pdw), cut.measured, cut.aoa) == (9, None, None)


def test_angle_and_amplitude_cause_no_refusal_unless_named(caplog):
    table = pd.DataFrame({"toa": [1, 2], "DOA": 3, "Bearing": 4, "Power": ["high", "low"]})
    (train,) = as_trains(table)
    assert (train.aoa, train.amplitude) == (None, None)
    assert caplog.text.count("is not used") == 2
    assert_array_equal(as_trains(table, columns={"aoa": "Bearing"})[0].aoa, [4, 4])
    with pytest.raises(UserError, match="'high' in column 'Power'"):
        as_trains(table, columns={"amplitude": "Power"})


@pytest.mark.parametrize("dtype", [np.float32, np.float64, str])
def test_pulses_that_share_a_float32_time_are_both_kept(dtype):
    times = 2**24 + np.array([0, 22, 22, 22, 22, 46])
    (train,) = trains(toa_us=times.astype(dtype), rf=[90, 90, 30, 90, NAN, 90])
    assert_array_equal(train.pdw[:, :2], [[22, 90], [1, 90], [23, 30], [23, 90]])
    assert train.left_out == 2


def test_float32_seconds_are_subtracted_exactly():
    times = np.float32(20) + np.arange(50, dtype=np.float32) / 2**15
    assert_array_equal(trains(toa_s=times)[0].pdw[:, 0], [1e6 / 2**15] * 50)


def test_typographic_minus_signs_and_both_spellings_of_an_accent():
    (train,) = trains(toa=[0, 1], amp=["\u22127", "-8"], label=["\u00e9", "e\u0301"])
    assert (train.amplitude.tolist(), train.label) == ([-7, -8], "\u00e9")
