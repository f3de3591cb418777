"""Describing a user's functions so fully that any edit which could matter changes the text."""

import functools
import hashlib
import importlib.util
import inspect
import site
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trisl_jax.training.method import LIBRARY

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def _is_installed(module: str, file: str | None) -> bool:
    if f"{module}.".startswith(LIBRARY):
        return True
    return file.startswith(_INSTALLED) if file else module in sys.stdlib_module_names


def _is_theirs(thing: Any) -> bool:
    """Whether a module, function or class belongs to an installed package."""
    name = thing.__name__ if inspect.ismodule(thing) else thing.__module__ or ""
    return _is_installed(name, getattr(inspect.getmodule(thing), "__file__", None))


def _module_text(name: str) -> str:
    """The file of a user's module that a function may import in its body."""
    try:
        spec = importlib.util.find_spec(name.partition(".")[0])
    except (ImportError, ValueError):
        return ""
    if not (spec and spec.has_location and spec.origin) or _is_installed(name, spec.origin):
        return ""
    return hashlib.sha256(Path(spec.origin).read_bytes()).hexdigest()


def _of_function(fn: Any) -> list[Any]:
    codes = [fn.__code__]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
    constants = [value for code in codes for value in code.co_consts if not inspect.iscode(value)]
    names = [name for code in codes for name in code.co_names]
    read = [
        fn.__globals__[name] if name in fn.__globals__ else _module_text(name) for name in names
    ]
    closed = [cell.cell_contents for cell in fn.__closure__ or ()]
    instructions = [code.co_code for code in codes]
    return [instructions, constants, names, read, closed, fn.__defaults__, fn.__kwdefaults__]


def describe(thing: Any, inside: tuple[Any, ...] = ()) -> Any:
    """Nested lists of text, for a value and all that it reads, short of installed packages."""
    if any(thing is outer for outer in inside):
        return "itself"
    if isinstance(thing, np.ndarray) or hasattr(type(thing), "__array_namespace__"):
        array = np.asarray(thing)
        return [str(array.dtype), str(array.shape), hashlib.sha256(array.tobytes()).hexdigest()]
    if isinstance(thing, set | frozenset):
        return sorted(map(repr, thing))

    parts: Any
    is_named = inspect.ismodule(thing) or inspect.isclass(thing) or inspect.isroutine(thing)
    if isinstance(thing, list | tuple):
        parts = thing
    elif isinstance(thing, Mapping):
        parts = thing.items()
    elif isinstance(thing, functools.partial):
        parts = [thing.func, thing.args, thing.keywords]
    elif inspect.ismethod(thing):
        parts = [thing.__func__, thing.__self__]
    elif callable(thing) and hasattr(thing, "__wrapped__"):
        parts = [thing.__wrapped__]
    elif inspect.isfunction(thing) and not _is_theirs(thing):
        parts = _of_function(thing)
    elif (inspect.ismodule(thing) or inspect.isclass(thing)) and not _is_theirs(thing):
        own = {k: v for k, v in vars(thing).items() if k[:2] != "__" or inspect.isfunction(v)}
        parts = [own, getattr(thing, "__bases__", ())]
    elif is_named:
        return f"{getattr(thing, '__module__', '')}.{thing.__name__}"
    elif hasattr(thing, "__dict__") and (not _is_theirs(type(thing)) or " at 0x" in repr(thing)):
        parts = [type(thing), vars(thing)]
    else:
        return repr(thing)
    return [describe(part, (*inside, thing)) for part in parts]
