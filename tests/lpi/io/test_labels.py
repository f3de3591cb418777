import h5py
import numpy as np
import pytest
import scipy.io

from lpi.io.readers import read_labelled
from trisl_jax.errors import UserError

NAMES = ["LFM", "Costas é", ""]
IQ = np.ones((3, 256))
LABELS = {
    "cell column": np.array(NAMES, object)[:, None],
    "cell row": np.array(NAMES, object)[None],
    "char matrix": np.array([name.ljust(8) for name in NAMES]),
    "numbers": np.array([[1.0], [2], [10]]),
    "one for all": np.array(["LFM"]),
}
EXPECTED = {"numbers": ["1", "2", "10"], "one for all": ["LFM"] * 3}


def write_v73(group, name, value):
    """MATLAB's layout: columns first, text as UTF-16, and cells as references."""
    if value.dtype.kind == "O":
        cells = group.require_group("#refs#")
        references = [
            write_v73(cells, str(i), np.array([cell])).ref for i, cell in enumerate(value.flat)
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


def labels_of(path):
    return [pulse.label for pulse in read_labelled(path, sample_rate_hz=1e6)]


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
@pytest.mark.parametrize("form", LABELS)
def test_matlab_labels(tmp_path, save, form):
    save(tmp_path / "b.mat", {"iq": IQ, "Label": LABELS[form]})
    assert labels_of(tmp_path / "b.mat") == EXPECTED.get(form, NAMES)


def test_a_column_of_labels(tmp_path):
    np.savez(tmp_path / "b.npz", iq=IQ, label=np.array(NAMES)[:, None])
    assert labels_of(tmp_path / "b.npz") == NAMES


def test_too_few_labels_are_refused(tmp_path):
    scipy.io.savemat(tmp_path / "b.mat", {"iq": IQ, "label": np.array(NAMES[:2], object)})
    with pytest.raises(UserError, match=r"3 pulses but labels of shape \(2,\)"):
        labels_of(tmp_path / "b.mat")
