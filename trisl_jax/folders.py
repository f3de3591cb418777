"""Training folders: a sub-folder for each class, beside one of unlabelled files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from trisl_jax.errors import UserError
from trisl_jax.files import PathLike

UNLABELLED_FOLDERS = ("unlabelled", "unlabeled")

Part = Callable[[Sequence[Any]], Sequence[Any]]
"""Chooses among files or examples: `list` takes all, and `hosts.share` one host's."""


def labelled_files(path: PathLike) -> list[tuple[Path, str]]:
    """Every file under `path`, sorted, with the name of the top sub-folder that holds it.

    The label is "" for a plain file, a file loose in `path`, or one under `unlabelled/`.
    Hidden files and folders are skipped.
    """
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return [(path, "")]
    files = [(file, _label(entry)) for entry in _visible(path) for file in _files(entry)]
    if not files:
        raise UserError(f"{path} holds no files. Put each class's files in a sub-folder of it.")
    return files


def _visible(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def _files(entry: Path) -> list[Path]:
    if not entry.is_dir():
        return [entry]
    return [file for child in _visible(entry) for file in _files(child)]


def _label(entry: Path) -> str:
    is_class = entry.is_dir() and entry.name.lower() not in UNLABELLED_FOLDERS
    return entry.name if is_class else ""
