"""Pulse trains from files, folders, DataFrames and arrays.

`columns` maps a role (toa, pri, rf, pw, aoa, amplitude, emitter, sensor, label) to a header, a
0-based index, or "" for none. `units` maps toa, pri, rf, pw or aoa to a unit. Both override a
table's headers. `encoding` is that of a text file, if it is not UTF-8.

The modules that need pandas are imported late: it takes longer to load than a batch takes to read.
"""

import contextlib
import functools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trisl_jax._host.files import PathLike, check_file, read_npz
from trisl_jax._host.folders import Part, labelled_files
from trisl_jax.errors import UserError
from trisl_jax.pdw.io import batches
from trisl_jax.pdw.io.batches import Sorter
from trisl_jax.pdw.io.columns import Options, check_options
from trisl_jax.pdw.records import PulseTrain

ByRole = Mapping[str, str] | None
OfTable = Callable[[Any, Options, str], Iterable[Any]]
"""Takes a DataFrame, the options and the name of its source."""


def read_trains(
    path: PathLike, *, columns: ByRole = None, units: ByRole = None, encoding: str | None = None
) -> list[PulseTrain]:
    """The trains in a file: one for each row of a batch, or emitter, sensor and label of a table.

    Args:
        path: Any container that docs/pdw-files.md lists.
        columns: Which column has which role, by header or from 0: `{"toa": "Time", "rf": 2}`.
        units: The units that the headers lack, as in `{"toa": "us", "rf": "MHz"}`.
        encoding: That of a text file, if it cannot be told from the file.

    Returns:
        A `PulseTrain` for each.

    Raises:
        UserError: naming the file, the cause and the remedy.

    >>> _ = Path("capture.csv").write_text("toa_us,label\\n0,a\\n410,a\\n880,a")
    >>> read_trains("capture.csv")[0].pdw[:2, 0].tolist()
    [410.0, 470.0]
    """
    return _read_file(Path(path), check_options(columns, units, encoding), _to_trains)


def read_labelled(
    path: PathLike,
    *,
    columns: ByRole = None,
    units: ByRole = None,
    encoding: str | None = None,
    part: Part = list,
) -> Iterator[PulseTrain]:
    """The trains of a file, or of a folder with a sub-folder for each class, a file at a time.

    A label that changes along one emitter splits it into runs that share a recording. A sub-folder
    overrides the labels inside its files, and `unlabelled/` clears them. `part` chooses among the
    files. A file in a folder that has no pulse, or only one, is passed over with a warning.

    Args:
        path: The file or the folder.
        columns, units, encoding: As for `read_trains`.

    Returns:
        A stream of `PulseTrain`s. The label of an unlabelled one is "".

    >>> _ = Path("capture.csv").write_text("toa_us,label\\n0,a\\n410,a\\n880,a")
    >>> [train.label for train in read_labelled("capture.csv")]
    ['a']
    """
    options = check_options(columns, units, encoding)
    read = _read_in_folder if Path(path).is_dir() else _read_file
    for file, label in part(labelled_files(path)):
        for train in read(file, options, functools.partial(_to_trains, runs=True)):
            yield train if label is None else train._replace(label=label)


def as_trains(
    data: Any,
    *,
    columns: ByRole = None,
    units: ByRole = None,
    encoding: str | None = None,
    runs: bool = False,
) -> list[PulseTrain]:
    """The trains in a path, a DataFrame, an array, a `PulseTrain`, or a list of these.

    An array is (pulses, 3) or (n, pulses, 3), of PRI, RF and PW, where an all-NaN column is absent.
    With `columns`, a two-dimensional array is a table instead. With `runs`, a table is split as
    `read_labelled` splits it.

    Args:
        data: Any of those.
        columns, units, encoding: As for `read_trains`.

    Returns:
        A `PulseTrain` for each.

    >>> [train.pdw.shape for train in as_trains(np.ones((2, 50, 3)))]
    [(50, 3), (50, 3)]
    """
    options = check_options(columns, units, encoding)
    return convert(data, options, functools.partial(_to_trains, runs=runs))


def as_emitters(
    data: Any,
    sort: Sorter,
    *,
    columns: ByRole = None,
    units: ByRole = None,
    encoding: str | None = None,
) -> list[PulseTrain]:
    """As `as_trains`, but a table with no emitter column is sorted, and labels split nothing."""
    options = check_options({"label": "", **(columns or {})}, units, encoding)
    return convert(data, options, functools.partial(_to_trains, sort=sort))


def _to_trains(*arguments: Any, **options: Any) -> Iterator[PulseTrain]:
    from trisl_jax.pdw.io.tables import to_trains

    return to_trains(*arguments, **options)


@contextlib.contextmanager
def _naming(source: Path | str) -> Iterator[None]:
    """Puts the source at the head of every message."""
    try:
        yield
    except UserError as error:
        if str(error).startswith(f"{source} "):
            raise
        raise type(error)(f"{source}: {error}") from error
    except OSError as error:
        raise UserError(f"{source}: {error.strerror}. Check the path and its rights.") from error


def _names_columns(options: Options) -> bool:
    """Asking to ignore labels says nothing of the layout."""
    return bool(dict(options.columns).items() - {("label", "")})


def _from_batch(arrays: Mapping[str, np.ndarray], options: Options) -> list[PulseTrain]:
    if _names_columns(options) or options.units:
        raise UserError("a batch file has fixed columns. Leave out --columns and --units.")
    return batches.from_batch(arrays)


def _read_file(path: Path, options: Options, of_table: OfTable) -> list[Any]:
    with _naming(path):
        check_file(path)
        arrays = read_npz(path) if path.suffix.lower() == ".npz" else None
        if arrays and "pdw" in arrays and not arrays["pdw"].dtype.names:
            return _from_batch(arrays, options)

        from trisl_jax.pdw.io.containers import from_arrays, read_table

        frame = read_table(path, options) if arrays is None else from_arrays(arrays, options)
        if isinstance(frame, Mapping):
            return _from_batch(frame, options)
        found = of_table(frame, options, str(path))
        del frame  # So that a generator can free it.
        return list(found)


@contextlib.contextmanager
def passing_over_empty(path: Any, *, quietly: bool = False) -> Iterator[None]:
    """In a folder, a capture that caught nothing must not stop the others."""
    try:
        yield
    except batches.NoPulsesError:
        if not quietly:
            logging.getLogger(__name__).warning("%s has no pulses, and is passed over.", path)


def _read_in_folder(path: Path, options: Options, of_table: OfTable) -> list[PulseTrain]:
    with passing_over_empty(path):
        trains = _read_file(path, options, of_table)
        if sum(len(train.pdw) for train in trains) > 1:
            return trains
        logging.getLogger(__name__).warning("%s has only one pulse, and is passed over.", path)
    return []


def convert(data: Any, options: Options, of_table: OfTable, name: str = "data") -> list[Any]:
    """The trains in what `as_trains` takes, but for a table what `of_table` makes of it."""
    if isinstance(data, str | os.PathLike):
        return _read_file(Path(data), options, of_table)
    if isinstance(data, list | tuple) and not isinstance(data, PulseTrain) and data:
        parts = (convert(item, options, of_table, f"{name}[{i}]") for i, item in enumerate(data))
        return [train for part in parts for train in part]
    with _naming(name):
        if isinstance(data, PulseTrain):
            return [batches.from_train(data)]
        if not hasattr(data, "shape"):
            raise UserError(
                f"{data!r:.40} holds no pulses. Give a path, a DataFrame, a PulseTrain, an array "
                "of shape (pulses, 3) or (n, pulses, 3), or a list of these."
            )
        if not hasattr(data, "columns") and not _names_columns(options):
            return batches.from_array(np.asarray(data), options.units)

        from trisl_jax.pdw.io.containers import from_arrays

        frame = data if hasattr(data, "columns") else from_arrays({"": np.asarray(data)}, options)
        return list(of_table(frame, options, name))
