"""The recipes, one file each, and the one way to load and change them."""

import ast
import difflib
import importlib
import pkgutil
import runpy
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from trisl_jax.errors import UserError
from trisl_jax.training.settings import LATER_KEYS

_OPEN = ("views", "losses", "data.modes")
"""Tables to which a config may add entries. Anywhere else, a new key is a typing mistake."""


def names(track: str) -> list[str]:
    """The recipes of a track."""
    package = importlib.import_module(f"{__name__}.{track}")
    return [module.name for module in pkgutil.iter_modules(package.__path__)]


def load(
    track: str, name: str = "default", overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """A recipe by name, or the result of `get_config()` in a Python file.

    >>> load("pdw", "paper", {"steps": 100, "optimiser.learning_rate": 3e-4}).steps
    100
    """
    if name in names(track):
        config = importlib.import_module(f"{__name__}.{track}.{name}").get_config()
    elif Path(name).is_file():
        config = _from_file(Path(name), track)
    else:
        raise UserError(
            f"There is no {track} config {name!r}. Choose from {', '.join(names(track))}, "
            "or give the path of a Python file."
        )
    config.lock()
    for table in _OPEN:
        if table in keys(config):
            config[table].unlock()
    return override(config, overrides or {})


def keys(config: ConfigDict, prefix: str = "") -> Iterator[str]:
    """Every key of a config, and of the tables inside it, in dotted form."""
    for name, value in config.items():
        yield prefix + name
        if isinstance(value, ConfigDict):
            yield from keys(value, f"{prefix}{name}.")


def _unknown(key: str, config: ConfigDict) -> UserError:
    close = difflib.get_close_matches(key, list(keys(config)), n=1)
    hint = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(config.keys())}."
    return UserError(f"The config has no key {key}. {hint}")


def _from_file(path: Path, track: str) -> ConfigDict:
    # As for any script, the modules beside it can be imported, and so be named as `fn`.
    sys.path.append(str(path.resolve().parent))
    try:
        config = ConfigDict(runpy.run_path(str(path))["get_config"]())
    except Exception as error:
        raise UserError(
            f"The config {path} failed with {type(error).__name__}: {error}. "
            "It must define get_config(), which returns a ConfigDict."
        ) from error
    if config.get("track") != track or config.get("recipe") not in names(track):
        raise UserError(f"{path} is not a {track} config. Start it from configs.load({track!r}).")
    base = load(track, config.recipe)
    ours, known = ({k for k in keys(c) if not k.startswith(_OPEN)} for c in (config, base))
    if ours - known:
        raise _unknown(min(ours - known), base)
    for key in (known - ours) & LATER_KEYS.keys():
        parent, _, last = key.rpartition(".")
        if not parent or parent in ours:
            with (table := config[parent] if parent else config).unlocked():
                table[last] = LATER_KEYS[key]
            ours.add(key)
    if known - ours:
        raise UserError(f"{path} lacks {min(known - ours)}. Start it from configs.load({track!r}).")
    return config


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text.lower(), text))
    except (ValueError, SyntaxError):
        return text


def _like(old: Any, new: Any) -> Any:
    """`new`, which may be text from a flag, as a value of the type of `old`."""
    if isinstance(old, str) or callable(old):
        return new
    new = _literal(new) if isinstance(new, str) else new
    if isinstance(old, ConfigDict) and isinstance(new, Mapping) and new:
        return ConfigDict(new)
    if isinstance(old, list | tuple):
        if isinstance(new, str):
            new = [part.strip() for part in new.strip("()[]").split(",") if part.strip()]
        items = new if isinstance(new, list | tuple) else [new]
        if (
            old
            and isinstance(old[0], list | tuple)
            and items
            and not isinstance(items[0], list | tuple)
        ):
            items = [items]
        return type(old)(_like(old[0], item) if old else item for item in items)
    if isinstance(old, float) and type(new) is int:
        return float(new)
    if not isinstance(new, type(old)) or isinstance(new, bool) != isinstance(old, bool):
        raise TypeError
    return new


def override(config: Any, overrides: Mapping[str, Any]) -> ConfigDict:
    """Sets dotted keys. Values that derive from a changed one follow it."""
    config = config if isinstance(config, ConfigDict) else ConfigDict(config)
    for key, value in overrides.items():
        if key not in keys(config):
            raise _unknown(key, config)
        if key in ("track", "recipe"):
            raise UserError(f"{key} cannot be overridden. Choose another --config.")
        try:
            new = _like(config[key], value)
            if isinstance(new, ConfigDict) and key not in _OPEN:
                override(config, {f"{key}.{name}": item for name, item in new.items()})
            else:
                parent, _, last = key.rpartition(".")
                (config[parent] if parent else config)[last] = new
        except TypeError:
            example = "a table" if isinstance(config[key], ConfigDict) else repr(config[key])
            raise UserError(
                f"config.{key} cannot be {value!r}. Give a value like {example}."
            ) from None
    return config
