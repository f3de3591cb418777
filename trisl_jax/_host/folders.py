"""Training folders: a sub-folder for each class, beside one of unlabelled files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from trisl_jax._host.files import PathLike
from trisl_jax.errors import UserError

_UNLABELLED_FOLDERS = ("unlabelled", "unlabeled")

Part = Callable[[Sequence[Any]], Sequence[Any]]
"""Chooses among files or examples: `list` takes all, and `hosts.share` one host's."""


def labelled_files(path: PathLike) -> list[tuple[Path, str | None]]:
    """Every file under `path`, sorted, with the name of the top sub-folder that holds it.

    The label is "" under `unlabelled/`. It is None for a plain file or one loose in `path`, which
    keeps the labels it holds. Hidden files and folders are skipped.
    """
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return [(path, None)]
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


def _label(entry: Path) -> str | None:
    if not entry.is_dir():
        return None
    return "" if entry.name.lower() in _UNLABELLED_FOLDERS else entry.name
