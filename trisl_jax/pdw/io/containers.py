"""Every kind of file that holds a table of pulses, as a DataFrame.

A column without a name has the header "". A MATLAB file may hold the arrays of a batch instead.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trisl_jax._host import matlab
from trisl_jax._host.files import check_size, parsing
from trisl_jax.errors import UserError
from trisl_jax.pdw.io.batches import NoPulsesError
from trisl_jax.pdw.io.columns import Options, is_wanted, role_of, split_header
from trisl_jax.pdw.io.sheets import read_text, read_workbook

_IQ_SUFFIXES = (".sigmf", ".sigmf-meta", ".sigmf-data", ".cf32", ".ci16", ".ci8", ".cu8", ".wav")
_IQ = "it holds IQ samples, not pulse descriptor words. Give it to `trisl lpi` instead."
_NAME_LISTS = ("feature_names", "column_names", "columns")
_TURING_NAMES = ("ToA", "Frequency", "PulseWidth", "AoA", "Amplitude")
_TURING_UNITS = {"toa": "us", "rf": "MHz", "pw": "us"}
_MAX_MATRIX_COLUMNS = 64

_Arrays = Mapping[str, np.ndarray]


def _leaf(name: str) -> str:
    return name.rpartition("/")[2]


def _listed_names(arrays: _Arrays, width: int) -> list[str] | None:
    for name, array in arrays.items():
        if _leaf(name) in _NAME_LISTS and array.size == width:
            cells = array.ravel().tolist()
            return [cell.decode() if isinstance(cell, bytes) else str(cell) for cell in cells]
    return None


def _matrix_columns(arrays: _Arrays) -> list[tuple[str, np.ndarray]]:
    """The columns of the file's matrix, if it has one."""
    names = [name for name, array in arrays.items() if array.ndim == 2 and array.shape[1] > 1]
    if len(names) > 1:
        raise UserError(
            f"{' and '.join(names[:4])} could each be the table of pulses. Save one to a file."
        )
    if not names:
        return []
    matrix = arrays[names[0]]
    if matrix.shape[1] > max(_MAX_MATRIX_COLUMNS, len(matrix)):
        matrix = matrix.T
    headers = _listed_names(arrays, matrix.shape[1]) or [""] * matrix.shape[1]
    return list(zip(headers, matrix.T, strict=True))


def from_arrays(arrays: _Arrays, options: Options) -> pd.DataFrame:
    """The table in named arrays: an array for each column, a record array, or one matrix."""
    if any(_leaf(name) == "iq" or array.dtype.kind == "c" for name, array in arrays.items()):
        raise UserError(_IQ)
    arrays = {
        f"{name}/{field}" if field else name: array[field] if field else array
        for name, array in arrays.items()
        for field in array.dtype.names or [""]
    }
    arrays = {
        name: array.ravel() if array.ndim == 2 and 1 in array.shape else array
        for name, array in arrays.items()
    }
    columns = [
        (_leaf(name), array)
        for name, array in arrays.items()
        if array.ndim == 1 and _leaf(name) not in _NAME_LISTS
    ]
    # Beside longer arrays, a lone value is a setting such as the tuning frequency.
    columns = [(name, array) for name, array in columns if len(array) != 1] or columns
    wanted = [(name, array) for name, array in columns if is_wanted(name, options)]
    if not any(role_of(name) in ("toa", "pri") for name, _ in wanted):
        matrix = _matrix_columns(arrays)
        columns, wanted = matrix + columns, matrix[:1] + wanted
    if not columns:
        raise UserError(
            "it holds no columns of pulses. Save an array for each column, named toa_us, rf_mhz "
            "and pw_us, or export CSV (in MATLAB, with writetable)."
        )
    if len({len(array) for _, array in wanted}) > 1:
        sizes = ", ".join(f"{name or 'the matrix'} has {len(array)}" for name, array in wanted)
        raise UserError(f"its columns differ in length: {sizes}. Save a value for each pulse.")
    rows = max(len(array) for _, array in wanted or columns)
    columns = [(name, array) for name, array in columns if len(array) == rows]
    # pandas computes only in the machine's own byte order.
    native = (array.astype(array.dtype.newbyteorder("=")) for _, array in columns)
    return pd.DataFrame(dict(enumerate(native))).set_axis([name for name, _ in columns], axis=1)


def _dataset(name: str, node: Any, options: Options) -> np.ndarray:
    """A dataset's values, with MATLAB's text as strings."""
    import h5py

    is_needed = is_wanted(_leaf(name), options) or _leaf(name) in _NAME_LISTS
    if is_needed and "MATLAB_object_decode" in node.attrs:
        raise UserError(f"{name} is a MATLAB object. Save it as plain numbers, or with cellstr.")
    if is_needed and h5py.check_ref_dtype(node.dtype):
        return matlab.read_cells(node)
    return matlab.read_chars(node) if matlab.is_char(node) else np.asarray(node[()])


def _hdf5_arrays(path: Path, options: Options) -> dict[str, np.ndarray]:
    import h5py

    with h5py.File(path) as file:
        nodes = {"": file}
        file.visititems(nodes.__setitem__)
        datasets = {
            name: node
            for name, node in nodes.items()
            if isinstance(node, h5py.Dataset) and node.shape is not None and name[0] != "#"
        }
        check_size(path, sum(node.nbytes for node in datasets.values()))
        return {name: _dataset(name, node, options) for name, node in datasets.items()} | {
            key: np.asarray(node.attrs[key])
            for node in nodes.values()
            for key in _NAME_LISTS
            if key in node.attrs
        }


def _turing_header(name: str) -> str:
    unit = _TURING_UNITS.get(role_of(name) or "")
    return f"{name} ({unit})" if unit and not split_header(name)[1] else name


def _read_hdf5(path: Path, options: Options) -> pd.DataFrame:
    """Any HDF5 file, with the conventions of the Turing Synthetic Radar Dataset for `/data`."""
    arrays = _hdf5_arrays(path, options)
    if all(name.startswith("metadata/") or name in _NAME_LISTS for name in arrays):
        raise NoPulsesError("it holds no pulses. Check the export, or leave it out.")
    has_data = any(name.partition("/")[0] == "data" for name in arrays)
    has_ids = "labels" in arrays and arrays["labels"].dtype.kind in "iuf"
    if has_data and has_ids and "labels" not in options.columns.values():
        arrays["emitter"] = arrays.pop("labels")
    if "data" in arrays and arrays["data"].shape == (len(_TURING_NAMES),) and has_ids:
        arrays["data"] = arrays["data"][None]  # A lone pulse may have lost its axis.
    if "data" in arrays and arrays["data"].shape[1:] == (len(_TURING_NAMES),):
        names = _listed_names(arrays, len(_TURING_NAMES)) or _TURING_NAMES
        table = dict(zip(map(_turing_header, names), arrays.pop("data").T, strict=True))
        arrays = table | {name: arrays[name] for name in arrays if "/" not in name}
    return from_arrays(arrays, options)


def _or_missing(value: Any) -> Any:
    """An empty field of a struct is an empty cell."""
    if isinstance(value, np.ndarray) and not value.size:
        return "" if value.dtype.kind == "U" else np.nan
    return value


def _fields(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays inside a MATLAB variable, through structs and arrays of structs."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = {field: [_or_missing(item[field]) for item in value] for field in value[0]}
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _fields(f"{name}/{field}", inner)
    else:
        yield name, matlab.tidy(np.asarray(value))


def _mat_arrays(path: Path, options: Options) -> dict[str, np.ndarray]:
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):
        # Version 7.3 stores columns first.
        return {name: array.T for name, array in _hdf5_arrays(path, options).items()}
    check_size(path, sum(8 * math.prod(shape) for _, shape, _ in scipy.io.whosmat(path)))
    variables = scipy.io.loadmat(path, simplify_cells=True)
    variables = {name: value for name, value in variables.items() if not name.startswith("__")}
    return {name.removeprefix("/"): array for name, array in _fields("", variables)}


def _read_mat(path: Path, options: Options) -> pd.DataFrame | _Arrays:
    arrays = _mat_arrays(path, options)
    is_batch = "pdw" in arrays and arrays["pdw"].ndim == 3
    return arrays if is_batch else from_arrays(arrays, options)


def _read_npy(path: Path, options: Options) -> pd.DataFrame:
    array = np.lib.format.open_memmap(path, mode="r")
    check_size(path, array.nbytes)
    return from_arrays({"": array}, options)


def _read_parquet(path: Path, options: Options) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet

    about = pyarrow.parquet.read_metadata(path)
    encoded = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    check_size(path, max(encoded, 8 * about.num_rows * about.num_columns))
    table = pyarrow.parquet.read_table(path)
    for position, field in enumerate(table.schema):
        if pa.types.is_time(field.type):  # As a time of day, pandas would lose the nanoseconds.
            since_midnight = table[position].cast(pa.time64("ns")).cast(pa.int64())
            table = table.set_column(position, field.name, since_midnight.cast(pa.duration("ns")))
    # Nullable integers keep epoch nanoseconds exact beside a missing cell.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    return table.to_pandas(types_mapper=nullable.get)


_READERS: dict[str, Callable[[Path, Options], pd.DataFrame | _Arrays]] = {
    ".h5": _read_hdf5,
    ".hdf": _read_hdf5,
    ".hdf5": _read_hdf5,
    ".mat": _read_mat,
    ".npy": _read_npy,
    ".parquet": _read_parquet,
    ".pq": _read_parquet,
    ".xlsm": read_workbook,
    ".xlsx": read_workbook,
}


def read_table(path: Path, options: Options) -> pd.DataFrame | _Arrays:
    """The table or batch in a file. An extension that names no other container is read as text."""
    suffix = path.suffix.lower()
    if suffix in _IQ_SUFFIXES:
        raise UserError(_IQ)
    with parsing(path):
        return _READERS.get(suffix, read_text)(path, options)
