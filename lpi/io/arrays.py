"""The arrays in NumPy, MATLAB, HDF5, WAV and text files, by name.

Memory maps are opened anew for each slice, because the pages of an open one stay resident.
"""

import functools
import itertools
import math
import re
import warnings
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import scipy

from lpi.io.recordings import Stored, check_length
from trisl_jax._host.files import check_size, parsing, read_npz
from trisl_jax.errors import UserError

MAX_TEXT_BYTES = 2**30
_WAV_IN_MEMORY_BYTES = 2**28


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
        shapes = {
            name: shape
            for name, shape, kind in scipy.io.whosmat(path)
            if re.fullmatch(r"double|single|u?int\d+", kind)
        }
        check_size(path, sum(16 * math.prod(shape) for shape in shapes.values()))
        variables = scipy.io.loadmat(path, variable_names=list(shapes))
    return {name: Stored.of(variables[name]) for name in shapes}


def hdf5_arrays(path: Path) -> dict[str, Stored]:
    """The top-level datasets and attributes."""
    import h5py

    def read(name: str, index: Any) -> np.ndarray:
        with parsing(path), h5py.File(path, "r") as file:
            values = np.asarray(file[name][index])
        return values["real"] + 1j * values["imag"] if _is_pair(values.dtype) else values

    with parsing(path), h5py.File(path, "r") as file:
        arrays = {name: Stored.of(np.asarray(value)) for name, value in file.attrs.items()}
        for name, item in file.items():
            if isinstance(item, h5py.Dataset) and item.shape is not None:
                # Slices are streamed, so only what compression hides needs a limit.
                check_size(path, item.nbytes - item.id.get_storage_size())
                dtype = np.dtype(complex) if _is_pair(item.dtype) else item.dtype
                arrays[name] = Stored(item.shape, dtype, functools.partial(read, name))
    return arrays


def wav_arrays(path: Path) -> dict[str, Stored]:
    """One channel is a real signal; two are I and Q."""
    # SciPy cannot map 24-bit samples, so files that fit in memory are simply loaded.
    is_mapped = path.stat().st_size > _WAV_IN_MEMORY_BYTES
    with parsing(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "Reached EOF")
        rate_hz, values = scipy.io.wavfile.read(path, mmap=is_mapped)
    if values.ndim == 2 and values.shape[1] > 2:
        raise UserError(f"{path} has {values.shape[1]} channels. Save one, or two as I and Q.")
    samples = Stored.of(values)
    if is_mapped:
        samples = samples._replace(
            read=lambda index: np.array(scipy.io.wavfile.read(path, mmap=True)[1][index])
        )
    return {"samples": samples, "sample_rate": Stored.of(np.asarray(rate_hz))}


def text_arrays(path: Path) -> dict[str, Stored]:
    """One bare column of real samples, or columns under the headers I and Q."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise UserError(f"{path} is over the limit of 1 GiB for text. Save it as .npy.")
    remedy = (
        "Text must be one column of numbers with no header, or have the headers I and Q, in "
        "UTF-8 with decimal points. For a table of pulse descriptors use `trisl pdw`."
    )
    try:
        with path.open(encoding="utf-8-sig") as stream, warnings.catch_warnings(action="ignore"):
            values = _parse_text(stream)
    except ValueError as error:
        cause = str(error)[:100].rstrip(".")
        raise UserError(f"{path} is not text of samples ({cause}). {remedy}") from error
    check_length(path, len(values))
    return {"samples": Stored.of(values)}


def _parse_text(stream: TextIO) -> np.ndarray:
    # A comment needs its space, or a spreadsheet's #DIV/0! would vanish and shift the samples.
    lines = (line for line in stream if line.strip(",; \t\n#") and line[:2] not in ("# ", "% "))
    first = next(lines, "")
    delimiter = next((mark for mark in ";,\t" if mark in first), None)
    names = [name.strip('" \n') for name in first.lower().split(delimiter)]
    if {"i", "q"} <= set(names):
        columns = (names.index("i"), names.index("q"))
        return np.loadtxt(lines, comments=None, delimiter=delimiter, usecols=columns, quotechar='"')
    values = np.loadtxt(itertools.chain([first], lines), comments=None, ndmin=2)
    if values.shape[1] != 1:
        raise ValueError(f"it has {values.shape[1]} unnamed columns")
    return values[:, 0]


def _is_pair(dtype: np.dtype) -> bool:
    return dtype.names == ("real", "imag")


def _transposed(array: Stored) -> Stored:
    def read(index: tuple[slice, ...]) -> np.ndarray:
        whole = (slice(None),) * (len(array.shape) - len(index))
        return array.read((index + whole)[::-1]).T

    return Stored(array.shape[::-1], array.dtype, read)
