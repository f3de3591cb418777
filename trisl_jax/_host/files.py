"""Safe reading and writing: no pickle, no overwriting, no half-written files."""

import contextlib
import csv
import json
import math
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from trisl_jax.errors import UserError

PathLike = str | os.PathLike[str]

MAX_ARRAY_BYTES = 8 * 2**30
"""The most that one file may unpack to in memory."""


def refuse_existing(path: PathLike) -> None:
    """Raises if writing to `path` would destroy something."""
    if os.path.lexists(path):
        raise UserError(f"{path} already exists. Choose another name, or delete it first.")


@contextlib.contextmanager
def atomic_path(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Yields a scratch path of the same name, which becomes `path` if the block succeeds."""
    path = Path(path)
    if not overwrite:
        refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        yield Path(folder, path.name)
        Path(folder, path.name).replace(path)


@contextlib.contextmanager
def write_text(path: PathLike, *, overwrite: bool = False) -> Iterator[TextIO]:
    """Yields a UTF-8 stream, whose text becomes `path` if the block succeeds."""
    with (
        atomic_path(path, overwrite=overwrite) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        yield stream


def check_file(path: Path) -> None:
    """Refuses a path that is missing, is not a plain file, or is empty."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        raise UserError(f"{path} is a folder or a stream, not a file. Name a file instead.")
    if not path.stat().st_size:
        raise UserError(f"{path} is empty. Copy or save it again.")


@contextlib.contextmanager
def parsing(path: PathLike, remedy: str = "Copy or save it again.") -> Iterator[None]:
    """Turns a library's failure to parse a file into a short message."""
    try:
        yield
    except UserError, MemoryError:
        raise
    except PermissionError as error:
        raise UserError(f"{path} cannot be read: permission denied. Check its rights.") from error
    except Exception as error:  # The parsers share no narrower class for a damaged file.
        cause = f"no {error}" if isinstance(error, KeyError) else str(error).strip().split("\n")[0]
        raise UserError(
            f"{path} is cut short, damaged or not what its extension says ({cause[:150]}). {remedy}"
        ) from error


def check_size(path: PathLike, claimed_bytes: int) -> None:
    """Refuses a file by the size that its header claims, before any of it is unpacked."""
    if claimed_bytes > MAX_ARRAY_BYTES:
        raise UserError(
            f"{path} unpacks to {claimed_bytes / 2**30:.1f} GiB, and the limit is "
            f"{MAX_ARRAY_BYTES / 2**30:.0f} GiB. Split it into several files."
        )


def _claimed_bytes(archive: zipfile.ZipFile, name: str) -> int:
    with archive.open(name) as member:
        if np.lib.format.read_magic(member) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(member)
    return math.prod(shape) * dtype.itemsize


def read_npz(path: PathLike) -> dict[str, np.ndarray]:
    """Every array of an `.npz` file, by name."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(_claimed_bytes(archive, name) for name in archive.namelist()))
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except UserError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise UserError(
            f"{path} is not a readable .npz file ({error}). Save it again with numpy.savez, "
            "as plain arrays of numbers or strings: pickled objects are never loaded."
        ) from error


def write_npz(path: PathLike, arrays: Mapping[str, Any]) -> None:
    """Writes a new `.npz` file."""
    with atomic_path(path) as scratch, scratch.open("wb") as stream:
        np.savez(stream, allow_pickle=False, **arrays)


def to_json(value: Any) -> str:
    """JSON in which a function or a module stands as its name, and arrays as lists."""

    def plain(item: Any) -> Any:
        if callable(item):
            return getattr(item, "__qualname__", type(item).__qualname__)
        return os.fspath(item) if isinstance(item, os.PathLike) else item.tolist()

    return json.dumps(value, indent=1, default=plain) + "\n"


def as_text(cell: Any) -> Any:
    """A CSV cell that a spreadsheet will not run as a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell


def write_csv(stream: TextIO, rows: Iterable[Mapping[str, Any]]) -> None:
    """Writes rows under the union of their keys. Text that looks like a formula stays text."""
    rows = list(rows)
    header = list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(as_text, header))
    writer.writerows([as_text(row.get(key)) for key in header] for row in rows)
