import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from trisl_jax.errors import UserError
from trisl_jax.pdw.io.readers import as_trains, read_labelled, read_trains
from trisl_jax.pdw.records import PulseTrain

BATCH = np.arange(1.0, 25).reshape(2, 4, 3)


def batch_with(value, index=(1, 2, 0)):
    batch = BATCH.copy()
    batch[index] = value
    return batch


@pytest.mark.parametrize("labels", [["scan", ""], [b"scan", b""]])
def test_a_batch_gives_a_train_a_row(tmp_path, labels):
    np.savez(tmp_path / "b.npz", pdw=BATCH.astype(np.float32), label=labels)
    trains = read_trains(tmp_path / "b.npz")
    assert_array_equal([train.pdw for train in trains], BATCH)
    assert [(train.label, train.recording) for train in trains] == [("scan", ""), ("", "")]
    assert trains[0].pdw.dtype == np.float64


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pdw": BATCH[0]}, r"shape \(4, 3\)"),
        ({"pdw": BATCH[:0]}, r"shape \(0, 4, 3\)"),
        ({"pdw": BATCH * 1j}, "real numbers"),
        ({"pdw": batch_with(0)}, "pulse 2 of train 1 has PRI 0"),
        ({"pdw": batch_with(np.inf, (0, 1, 2))}, "pulse 1 of train 0 has PW inf"),
        ({"pdw": batch_with(np.nan, (..., 1))}, "RF nan"),
        ({"pdw": BATCH, "label": ["a"]}, "each of the 2 trains"),
        ({"pdw": BATCH, "label": np.array(["a", None])}, "pickled"),
        ({"iq": np.ones((2, 8), np.complex64), "sample_rate": 1e6}, "IQ samples"),
    ],
)
def test_bad_batches(tmp_path, arrays, message):
    np.savez(tmp_path / "b.npz", **arrays)
    with pytest.raises(UserError, match=f"b.npz.*{message}"):
        read_trains(tmp_path / "b.npz")


@pytest.mark.parametrize(
    ("name", "message"), [("no.csv", "does not exist"), ("e.h5", "is empty"), ("", "is a folder")]
)
def test_bad_paths(tmp_path, name, message):
    (tmp_path / "e.h5").touch()
    with pytest.raises(UserError, match=f"{name} {message}"):
        read_trains(tmp_path / name)


def test_as_trains_takes_every_form(tmp_path):
    np.savez(tmp_path / "b.npz", pdw=BATCH[:1])
    frame = pd.DataFrame(BATCH[0], columns=["pri", "rf", "pw"])
    forms = [tmp_path / "b.npz", frame, BATCH[0], jnp.asarray(BATCH[:1]), PulseTrain(BATCH[0])]
    assert_array_equal([train.pdw for train in as_trains(forms)], [BATCH[0]] * 5)


def test_arrays_take_absent_columns_and_options():
    (train,) = as_trains(batch_with(np.nan, (..., 2))[0], units={"pri": "ms"})
    assert_array_equal(train.pdw[0], [1000, 2, np.nan])
    (train,) = as_trains(BATCH[0], columns={"toa": "1", "rf": "0"})
    assert_array_equal(train.pdw[0], [3, 1, np.nan])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([BATCH, batch_with(np.nan)], r"data\[1\]: pulse 2 of train 1 has PRI nan"),
        (PulseTrain(-BATCH[0]), "PRI -1"),
        (np.ones((3, 5)), r"shape \(3, 5\)"),
        (BATCH * np.nan, "all NaN"),
        ([], "no pulses"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(UserError, match=message):
        as_trains(data)


def test_folders_name_classes(tmp_path):
    names = ["loose", "scan/a", "scan/day/b", "track/a", "unlabelled/a"]
    for pri, name in enumerate([*names, "scan/.hidden"], start=1):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"toa\n0\n{pri}\n")
    (tmp_path / "unlabelled/b").write_text("toa,label\n0,x\n6,x\n")
    (tmp_path / "z").write_text("toa,label\n0,own\n7,own\n")
    trains = list(read_labelled(tmp_path))
    assert [train.label for train in trains] == ["", "scan", "scan", "track", "", "", "own"]
    assert [train.pdw[0, 0] for train in trains] == [1, 2, 3, 4, 5, 6, 7]
    assert len({train.recording for train in trains}) == 7


def test_a_changing_label_gives_runs_of_one_recording(tmp_path):
    labels = np.repeat(["search", "track", "search"], [5, 6, 7])
    pd.DataFrame({"toa": range(18), "label": labels})[::-1].to_csv(tmp_path / "t.csv")
    runs = list(read_labelled(tmp_path / "t.csv"))
    assert [(run.label, len(run.pdw)) for run in runs] == [
        ("search", 5),
        ("track", 6),
        ("search", 7),
    ]
    assert {run.recording for run in runs} == {str(tmp_path / "t.csv")}
    assert [len(train.pdw) for train in read_trains(tmp_path / "t.csv")] == [12, 6]


def test_classes_that_overlap_in_time_stay_whole(tmp_path):
    table = pd.DataFrame(
        {"toa": [*range(0, 30, 3), *range(0, 40, 4)], "label": [*"a" * 10, *"b" * 10]}
    )
    table.to_csv(tmp_path / "t.csv")
    trains = read_labelled(tmp_path / "t.csv")
    assert [(t.label, t.pdw[:, 0].tolist()) for t in trains] == [("a", [3] * 10), ("b", [4] * 10)]
