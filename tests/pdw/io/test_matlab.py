import h5py
import numpy as np
import pytest
import scipy.io

from trisl_jax.pdw.io.readers import read_trains

NAMES = ["scan", "scan", "poursuite é", "poursuite é", "", ""]
LABELS = {
    "cell column": np.array(NAMES, object)[:, None],
    "cell row": np.array(NAMES, object)[None],
    "char matrix": np.array([name.ljust(11) for name in NAMES]),
    "numbers": np.array([[1.0], [1], [2], [2], [3], [3]]),
}


def write_v73(group, name, value):
    """MATLAB's layout: columns first, text as UTF-16, and cells as references."""
    if value.dtype.kind == "O":
        cells = group.require_group("#refs#")
        references = [
            write_v73(cells, f"{name}{i}", np.array([cell])).ref
            for i, cell in enumerate(value.flat)
        ]
        stored, kind = np.array(references, h5py.ref_dtype).reshape(value.shape), "cell"
    elif value.dtype.kind == "U":
        stored, kind = np.array([list(map(ord, row)) for row in value], np.uint16), "char"
    else:
        stored, kind = value, "double"
    node = group.create_dataset(name, data=stored.T if stored.size else np.zeros(2, np.uint64))
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    if not stored.size:
        node.attrs["MATLAB_empty"] = 1
    return node


def save_v73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write_v73(file, name, value)


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
@pytest.mark.parametrize("form", LABELS)
def test_labels_of_a_table_and_of_a_batch(tmp_path, save, form):
    names = list("112233") if form == "numbers" else NAMES
    times = np.array([[0.0], [1], [10], [12], [20], [23]])
    save(tmp_path / "table.mat", {"toa": times, "label": LABELS[form], "note": np.array(["bench"])})
    found = {train.label: train.pdw[0, 0] for train in read_trains(tmp_path / "table.mat")}
    assert found == dict(zip(names[::2], [1, 2, 3], strict=True))

    save(tmp_path / "batch.mat", {"pdw": np.ones((6, 4, 3)), "label": LABELS[form]})
    assert [train.label for train in read_trains(tmp_path / "batch.mat")] == names


def test_a_batch_takes_a_column_of_labels(tmp_path):
    np.savez(tmp_path / "b.npz", pdw=np.ones((2, 4, 3)), label=[["a"], ["b"]])
    assert [train.label for train in read_trains(tmp_path / "b.npz")] == ["a", "b"]
