"""A user's own functions and modules: finding them by name, and telling when they have changed."""

import ast
import functools
import hashlib
import inspect
import linecache
import pkgutil
import runpy
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict

from trisl_jax.errors import UserError

LIBRARY = ("trisl_jax", "lpi")

_NAMING_KEYS = (("fn",), ("term",), ("network", "encoder"))
"""How the keys of a config end whose text may name code."""


def find(name: str | Callable[..., Any]) -> Callable[..., Any]:
    """The function or class that `"package.module:name"` or `"file.py:name"` stands for."""
    if callable(name):
        return name
    file, _, attribute = str(name).rpartition(":")
    try:
        if file.endswith(".py"):
            return runpy.run_path(str(Path(file).resolve()))[attribute]
        return pkgutil.resolve_name(name)
    except Exception as error:  # A user's file may fail in any way.
        raise UserError(
            f"Cannot load {name!r} ({type(error).__name__}: {error}). "
            "Name it as package.module:name or path/to/file.py:name."
        ) from error


def is_library(name: Any) -> bool:
    """Whether a dotted name is one of this library's, and not a file such as `lpi.py`."""
    module = str(name).partition(":")[0]
    return module.partition(".")[0] in LIBRARY and not module.endswith(".py")


def _is_installed(file: str | Path) -> bool:
    in_a_package = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    standard_library = Path(sysconfig.get_path("stdlib")).resolve()
    return in_a_package or Path(file).resolve().is_relative_to(standard_library)


def _imported(file: Path) -> Iterator[Path]:
    """The files that a file's import statements may reach, outside the installed packages."""
    on_path = (Path(entry).resolve() for entry in sys.path)
    folders = [file.parent, *(folder for folder in on_path if not _is_installed(folder))]
    for node in ast.walk(ast.parse(file.read_bytes())):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
        for alias in node.names:
            parts = f"{package}.{alias.name}".strip(".").split(".")
            if level or parts[0] not in LIBRARY:
                for folder in [file.parents[level - 1]] if level else folders:
                    for stop in range(1, len(parts) + 1):
                        stem = folder.joinpath(*parts[:stop])
                        yield from (stem.with_suffix(".py"), stem / "__init__.py")


def _texts(file: Path) -> list[str]:
    """The text of a file, and of all the user's files that it imports in turn."""
    files = [file]
    for own in files:
        for other in _imported(own):
            if other.is_file() and other not in files:
                files.append(other)
    return [own.read_text("utf-8", "backslashreplace") for own in files]


def _file_of(thing: Any) -> str:
    """Where a function, class or module was written. A file run by its path leaves no module."""
    members = vars(thing).values() if inspect.isclass(thing) else [thing]
    module = getattr(inspect.getmodule(thing), "__file__", None)
    functions = (inspect.unwrap(member) for member in members if inspect.isfunction(member))
    written = (fn.__code__.co_filename for fn in functions)
    own = (file for file in written if file != "<string>" and not _is_installed(file))
    return module or next(own, "")


def _parts(thing: Any) -> list[Any]:
    """What decides how a value acts: texts, and further values."""
    if isinstance(thing, Mapping):
        return list(thing.items())
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, set | frozenset):
        return sorted(map(repr, thing))
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if inspect.ismethod(thing):
        return [thing.__self__]
    if inspect.iscode(thing):
        return [thing.co_code, thing.co_names, thing.co_consts]
    if hasattr(type(thing), "__array_namespace__"):
        return [str(np.shape(thing)), hashlib.sha256(np.asarray(thing).tobytes()).hexdigest()]

    thing = inspect.unwrap(thing) if callable(thing) else thing
    is_named = inspect.isroutine(thing) or inspect.isclass(thing) or inspect.ismodule(thing)
    origin = thing if is_named else type(thing)
    module, file = getattr(origin, "__module__", origin.__name__) or "", _file_of(origin)
    if is_library(module):
        return []
    if _is_installed(file) or (not file and module in sys.stdlib_module_names):
        return [f"{module}.{origin.__name__}"]
    parts: list[Any] = _texts(Path(file).resolve()) if Path(file).is_file() else []
    if not is_named:
        return [*parts, origin, getattr(thing, "__dict__", {})]
    if inspect.isfunction(thing):
        given = [[cell.cell_contents for cell in thing.__closure__ or ()], thing.__defaults__]
        # With no file, as in a notebook, the code and the globals that it names stand for one.
        names = [name for name in _names(thing.__code__) if name in thing.__globals__]
        parts = parts or [thing.__code__, [thing.__globals__[name] for name in names]]
        return [*parts, *given, thing.__kwdefaults__]
    members = vars(thing).items()
    return parts or [{k: v for k, v in members if k[:2] != "__" or inspect.isfunction(v)}]


def _names(code: Any) -> list[str]:
    inner = (name for own in filter(inspect.iscode, code.co_consts) for name in _names(own))
    return [*code.co_names, *inner]


def _describe(thing: Any, inside: tuple[Any, ...] = ()) -> Iterator[str]:
    if isinstance(thing, str):
        yield thing
    elif isinstance(thing, int | float | complex | bytes | None):
        yield repr(thing)
    elif not any(thing is outer for outer in inside):
        for part in _parts(thing):
            yield from _describe(part, (*inside, thing))


def fingerprint(config: Mapping[str, Any]) -> list[str]:
    """The user's own code that a config names: with another fingerprint, it is another run.

    That is the text of each file that defines one of its functions or modules, the text of the
    user's files that those import, and the values that the functions were given when made.
    """
    found: list[str] = []
    for key, value in sorted(flatten_dict(dict(config)).items()):
        is_name = any(key[-len(end) :] == end for end in _NAMING_KEYS) and isinstance(value, str)
        if is_name and set(value) & set(":.") and not is_library(value):
            value = find(value)
        items = value if isinstance(value, list | tuple) else [value]
        for item in filter(callable, items):
            found += _describe(item)
            if inspect.isfunction(item) and _is_installed(file := item.__code__.co_filename):
                # A user may have installed their own package. Its imports are not followed.
                found += [] if is_library(item.__module__) else ["".join(linecache.getlines(file))]
    return found


@functools.cache
def library_fingerprint() -> str:
    """A hash of this library's own code and shipped models."""
    digest, root = hashlib.sha256(), Path(__file__).parents[2]
    for file in sorted(file for package in LIBRARY for file in (root / package).rglob("*")):
        if file.suffix in (".py", ".json"):
            digest.update(file.read_bytes())
    return digest.hexdigest()
