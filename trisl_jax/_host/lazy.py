"""Names that a package imports only for those who use them, as their modules are slow to load."""

import importlib
from collections.abc import Callable
from typing import Any


def on_first_use(package: str, **modules: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, from each name to the sub-module that defines it."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return find
