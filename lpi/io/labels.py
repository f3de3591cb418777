"""The `label` of a batch, as NumPy, HDF5 and MATLAB store it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from lpi.recordings import Stored
from trisl_jax._host import matlab
from trisl_jax._host.files import check_size, parsing

_REMEDY = "Save `label` as strings (in MATLAB, with cellstr)."


def read_labels(path: Path, named: Mapping[str, Stored]) -> np.ndarray | None:
    """A string for each row, or one for all in a 0-d array, or None if the file has no `label`."""
    with parsing(path, _REMEDY):
        if path.suffix.lower() == ".mat":
            labels = _matlab_labels(path)
        else:
            labels = named["label"].read(()).astype(str) if "label" in named else None
    if labels is not None and labels.ndim == 2 and 1 in labels.shape:
        return labels.ravel()
    return labels


def _matlab_labels(path: Path) -> np.ndarray | None:
    """From a cell array of strings, a char matrix or numbers."""
    import h5py

    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            found = [_stored_value(file[name]) for name in file if name.lower() == "label"]
    else:
        shapes = {
            name: shape for name, shape, _ in scipy.io.whosmat(path) if name.lower() == "label"
        }
        check_size(path, sum(8 * math.prod(shape) for shape in shapes.values()))
        found = [scipy.io.loadmat(path, variable_names=[name])[name] for name in shapes]
    if not found:
        return None
    labels = np.vectorize(_text, otypes=[object])(found[0]).astype(str)
    return labels.reshape(()) if labels.size == 1 else labels


def _stored_value(node: Any) -> np.ndarray:
    """A version 7.3 variable, in the form that SciPy gives a version 5 one."""
    if "MATLAB_object_decode" in node.attrs:
        raise ValueError("`label` is an object")
    if node.attrs.get("MATLAB_empty"):
        return np.array([])
    if matlab.is_char(node):
        return matlab.read_chars(node)
    return (matlab.read_cells(node) if node.dtype.kind == "O" else node[()]).T


def _text(cell: Any) -> str:
    """Without the spaces that pad a char matrix, and "7" for MATLAB's 7.0."""
    value = np.asarray(cell).item() if np.size(cell) else ""
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return (value.decode() if isinstance(value, bytes) else str(value)).rstrip(" \0")
