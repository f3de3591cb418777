"""The arrays in NumPy, MATLAB and HDF5 files, by name.

Memory maps are opened anew for each slice, because the pages of an open one stay resident.
"""

import functools
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from lpi.recordings import Stored, to_samples
from trisl_jax._host.files import check_size, parsing, read_npz

_MATLAB_NUMBERS = re.compile(r"double|single|u?int\d+")
_PAIR_FIELDS = (("real", "imag"), ("r", "i"))
"""How MATLAB and h5py name the parts of a complex number."""


def npz_arrays(path: Path) -> dict[str, Stored]:
    return {name: Stored.of(array) for name, array in read_npz(path).items()}


def npy_arrays(path: Path) -> dict[str, Stored]:
    def read(index: Any) -> np.ndarray:
        return np.array(np.lib.format.open_memmap(path, mode="r")[index])

    with parsing(path, "Save a plain array with numpy.save: pickles are never loaded."):
        mapped = np.lib.format.open_memmap(path, mode="r")
    return {"samples": Stored(mapped.shape, mapped.dtype, read)}


def mat_arrays(path: Path) -> dict[str, Stored]:
    """Numeric variables, with MATLAB's order of axes in version 7.3 as well."""
    import h5py

    if h5py.is_hdf5(path):
        return {name: _transposed(array) for name, array in hdf5_arrays(path).items()}
    with parsing(path):
        listed = [entry for entry in scipy.io.whosmat(path) if _MATLAB_NUMBERS.fullmatch(entry[2])]
        check_size(path, sum(16 * math.prod(shape) for _, shape, _ in listed))
        variables = scipy.io.loadmat(path, variable_names=[name for name, _, _ in listed])
        return {name: Stored.of(_as_class(variables[name], kind, path)) for name, _, kind in listed}


def hdf5_arrays(path: Path) -> dict[str, Stored]:
    """The top-level datasets and attributes, less what MATLAB marks as text or as objects."""
    import h5py

    def read(name: str, index: Any) -> np.ndarray:
        with parsing(path), h5py.File(path, "r") as file:
            values = np.asarray(file[name][index])
        if (names := values.dtype.names) and names in _PAIR_FIELDS:
            return _joined(values[names[0]], values[names[1]], path)
        return values

    with parsing(path), h5py.File(path, "r") as file:
        arrays = {name: Stored.of(np.asarray(value)) for name, value in file.attrs.items()}
        for name, item in file.items():
            if isinstance(item, h5py.Dataset) and item.shape is not None and _is_numeric(item):
                # Slices are streamed, so only what compression hides needs a limit.
                check_size(path, item.nbytes - item.id.get_storage_size())
                dtype = np.dtype(np.complex64) if item.dtype.names in _PAIR_FIELDS else item.dtype
                arrays[name] = Stored(item.shape, dtype, functools.partial(read, name))
    return arrays


def _is_numeric(dataset: Any) -> bool:
    """MATLAB stores text and objects as unsigned integers, which would pass for samples."""
    kind = dataset.attrs.get("MATLAB_class", "double")
    is_number = _MATLAB_NUMBERS.fullmatch(kind.decode() if isinstance(kind, bytes) else str(kind))
    return bool(is_number) and not dataset.attrs.get("MATLAB_empty")


def _as_class(values: np.ndarray, kind: str, path: Path) -> np.ndarray:
    """MATLAB packs whole doubles as small integers, and SciPy makes complex integers floats."""
    if not np.iscomplexobj(values):
        return values.astype(kind, copy=False)
    if "int" not in kind:
        return values
    return _joined(values.real.astype(kind), values.imag.astype(kind), path)


def _joined(real: np.ndarray, imag: np.ndarray, path: Path) -> np.ndarray:
    return to_samples(np.stack([real, imag], axis=-1), path, iq_axis=-1)


def _transposed(array: Stored) -> Stored:
    def read(index: tuple[slice, ...]) -> np.ndarray:
        whole = (slice(None),) * (len(array.shape) - len(index))
        return array.read((index + whole)[::-1]).T

    return Stored(array.shape[::-1], array.dtype, read)
