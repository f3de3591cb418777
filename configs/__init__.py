"""The recipes, one file each, and the one way to load and change them."""

import ast
import contextlib
import difflib
import importlib
import pkgutil
import runpy
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict, FieldReference

from trisl_jax.errors import UserError

UNCHANGED = "trisl_jax.training.method:unchanged"
"""The view that leaves an example as it is."""

_OPEN = ("sources", "views", "losses", "data.modes")
"""Tables to which a config may add entries. Anywhere else, a new key is a typing mistake."""


def name_or_object(name: str) -> FieldReference:
    """A value that is a name, and may be set to the module or the model itself."""
    return FieldReference(name, field_type=object)


def names(track: str) -> list[str]:
    """The recipes of a track.

    >>> names("lpi")
    ['default', 'lpi_net', 'paper', 'waveforms']
    """
    package = importlib.import_module(f"{__name__}.{track}")
    return [module.name for module in pkgutil.iter_modules(package.__path__)]


def load(
    track: str, name: str | None = None, overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """A recipe's config.

    Args:
        track: "pdw" or "lpi".
        name: A recipe, or a Python file that defines `get_config()`. Left out, it is `default`;
            but it is `lpi_net` if an lpi encoder is given, as lpi's `default` trains no network.
        overrides: Dotted keys and their new values, as for `override`.

    Returns:
        A locked `ConfigDict`. Only its `views`, `losses` and `data.modes` take new entries.

    >>> load("pdw", "paper", {"steps": 100, "optimiser.learning_rate": 3e-4}).steps
    100
    """
    if name is None:
        name = "lpi_net" if track == "lpi" and "network.encoder" in (overrides or {}) else "default"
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
    if key in ("network.encoder", "init") and "svm" in config:
        return UserError(f"`{config.recipe}` trains no network. Use --config=lpi_net for {key}.")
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
    for key in sorted(known - ours):  # What the file leaves out keeps the recipe's value.
        parent, _, last = key.rpartition(".")
        with (table := config[parent] if parent else config).unlocked():
            table[last] = base[key]
    return config


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text.lower(), text))
    except ValueError, SyntaxError:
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
    """Sets dotted keys. Values that derive from a changed one follow it.

    Args:
        config: A `ConfigDict`, which is changed in place, or a dict such as `model.config`.
        overrides: The new values. Text, as from a flag, becomes the type of the old value.

    Returns:
        The config, as a `ConfigDict`.

    >>> override(load("lpi", "paper"), {"data.snr_db": "-6,0"}).data.snr_db
    (-6.0, 0.0)
    """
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
                table = config[parent] if parent else config
                # A name may give way to the function, module or model that it would stand for.
                with table.ignore_type() if callable(new) else contextlib.nullcontext():
                    table[last] = new
        except TypeError:
            example = "a table" if isinstance(config[key], ConfigDict) else repr(config[key])
            raise UserError(
                f"config.{key} cannot be {value!r}. Give a value like {example}."
            ) from None
    return config
