import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
from numpy.testing import assert_array_equal

from trisl_jax._host import files
from trisl_jax.errors import UserError
from trisl_jax.pdw.io.readers import read_labelled, read_trains

COLUMNS = {
    "toa_us": np.array([0.0, 410, 880]),
    "rf_mhz": np.array([9200.0, 9280, 9350]),
    "pw_us": np.array([3.0, 3, 2]),
}
FRAME = pd.DataFrame(COLUMNS)
MATRIX = FRAME.to_numpy()
EXPECTED = [[410, 9200, 3], [470, 9280, 3], [470, 9350, 2]]


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


SAVERS = {
    "table.XLSX": lambda path: FRAME.to_excel(path, engine="openpyxl"),
    "table.parquet": FRAME.to_parquet,
    "indexed.parquet": FRAME.set_index("toa_us").to_parquet,
    "columns.npz": lambda path: np.savez(path, fc=[9e9], **COLUMNS),
    "named.npz": lambda path: np.savez(path, x=MATRIX, columns=list(COLUMNS)),
    "records.npy": lambda path: np.save(path, FRAME.to_records()),
    "columns.mat": lambda path: scipy.io.savemat(path, COLUMNS),
    "struct.mat": lambda path: scipy.io.savemat(path, {"pdw": COLUMNS}),
    "structs.mat": lambda path: scipy.io.savemat(path, {"pdw": FRAME.to_records()}),
    "v73.mat": lambda path: save_hdf5(path, {k: v[None] for k, v in COLUMNS.items()}),
    "group.h5": lambda path: save_hdf5(path, {f"data/{k}": v for k, v in COLUMNS.items()}),
    "big_endian.h5": lambda path: save_hdf5(path, {k: v.astype(">f4") for k, v in COLUMNS.items()}),
    "compound.hdf5": lambda path: save_hdf5(path, {"pulses": FRAME.to_records()}),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_container_gives_the_same_train(tmp_path, name):
    SAVERS[name](tmp_path / name)
    (train,) = read_trains(tmp_path / name)
    assert_array_equal(train.pdw, EXPECTED)
    assert train.pdw.dtype == np.float64
    assert (train.units, train.recording) == (("us", "MHz", "us"), str(tmp_path / name))


@pytest.mark.parametrize("name", SAVERS)
def test_a_container_cut_short_is_refused(tmp_path, name):
    path = tmp_path / name
    SAVERS[name](path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(UserError, match=name):
        read_trains(path)


@pytest.mark.parametrize("name", ["table.parquet", "columns.npz", "columns.mat", "records.npy"])
def test_size_is_checked(tmp_path, monkeypatch, name):
    SAVERS[name](tmp_path / name)
    monkeypatch.setattr(files, "MAX_ARRAY_BYTES", 10)
    with pytest.raises(UserError, match="the limit is"):
        read_trains(tmp_path / name)


def test_a_small_file_that_claims_a_terabyte_is_refused(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("toa", (2**37,), "f8", compression="gzip")
    with pytest.raises(UserError, match="unpacks to 1024"):
        read_trains(tmp_path / "huge.h5")


@pytest.mark.parametrize("names", [None, ["ToA", "Frequency", "PulseWidth", "AoA", "Amplitude"]])
def test_turing_labels_are_emitters(tmp_path, names):
    data = np.pad(np.vstack([MATRIX, [5, 3000, 12]]), [(0, 0), (0, 2)]).astype(np.float32)
    metadata = {"metadata/feature_names": names} if names else {}
    save_hdf5(tmp_path / "t.h5", {"data": data, "labels": [[0], [0], [0], [1]], **metadata})
    first, second = read_trains(tmp_path / "t.h5")
    assert_array_equal(first.pdw, EXPECTED)
    assert_array_equal(second.pdw, [[np.nan, 3000, 12]])
    assert (second.emitter, second.label, second.units) == ("1", "", ("us", "MHz", "us"))


def test_a_bare_matrix_needs_columns(tmp_path):
    scipy.io.savemat(tmp_path / "m.mat", {"x": MATRIX})
    with pytest.raises(UserError, match="no header"):
        read_trains(tmp_path / "m.mat")
    (train,) = read_trains(tmp_path / "m.mat", columns={"toa": "0", "rf": "1", "pw": "2"})
    assert_array_equal(train.pdw, EXPECTED)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"data": np.zeros((0, 5)), "labels": np.zeros((0, 1))}, "no pulses"),
        ({"iq": np.zeros((2, 8))}, "IQ samples.*trisl lpi"),
        ({"toa": [1, 2, 3], "rf": [1, 2]}, "rf has 2, toa has 3"),
        ({"a": MATRIX, "b": MATRIX}, "a and b could each"),
        ({"gain": 3}, "no columns"),
    ],
)
def test_mistakes(tmp_path, arrays, message):
    save_hdf5(tmp_path / "bad.h5", arrays)
    with pytest.raises(UserError, match=f"bad.h5: .*{message}"):
        read_trains(tmp_path / "bad.h5")


def test_turing_files_with_no_pulse_or_one_are_passed_over_in_a_folder(tmp_path, caplog):
    data = np.column_stack([MATRIX, [40, 41, 42], [-90, -91, -92]])
    save_hdf5(tmp_path / "bare.h5", {})
    save_hdf5(tmp_path / "spurious.h5", {"data": data[:1], "labels": [[-1]]})
    for count in (0, 1, 3):
        save_hdf5(tmp_path / f"{count}.h5", {"data": data[:count], "labels": np.zeros((count, 1))})
    (train,) = read_labelled(tmp_path)
    assert_array_equal(train.pdw, EXPECTED)
    assert_array_equal([train.aoa, train.amplitude], data.T[3:])
    assert caplog.text.count("is passed over") == 4
    assert "1.h5 has only one pulse" in caplog.text
    with pytest.raises(UserError, match="no pulses"):
        list(read_labelled(tmp_path / "0.h5"))


@pytest.mark.parametrize(
    ("kind", "step_us"), [(pa.time64("ns"), 1.001), (pa.time64("us"), 1001), (pa.int64(), 1.001)]
)
def test_parquet_times_are_exact_beside_a_missing_cell(tmp_path, kind, step_us):
    start = 1_790_000_000_000_000_000 if kind == pa.int64() else 80_000_000_000
    times = pa.array([start, start + 1001, None, start + 2002]).cast(kind)
    pyarrow.parquet.write_table(pa.table({"toa_ns": times}), tmp_path / "t.parquet")
    (train,) = read_trains(tmp_path / "t.parquet")
    assert_array_equal(train.pdw[:, 0], [step_us] * 3)
    assert (train.units[0], train.left_out) == ("us", 1)
