"""The kinds of field that a recogniser has, and where each is saved."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from trisl_jax.models.storage import Stored

_REQUIRED: Any = dataclasses.MISSING


def _hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _field(place: str, kind: Any, default: Any, *, is_leaf: bool = True) -> Any:
    metadata = {"place": place, "kind": kind}
    return struct.field(pytree_node=is_leaf, default=default, metadata=metadata)


def setting(kind: Callable[..., Any], default: Any = _REQUIRED) -> Any:
    """A static value, which is saved in the header."""
    return _field("header", kind, default, is_leaf=False)


def number(default: Any = _REQUIRED) -> Any:
    """A fitted number, or a few. It is a leaf, but is saved in the header for people to read."""
    return _field("header", lambda value: jnp.asarray(value, float), default)


def arrays(kind: Callable[..., Any] = lambda tree: tree, default: Any = _REQUIRED) -> Any:
    """An array, or dicts or a named tuple of them."""
    return _field("weights", kind, default)


def carried(kind: type, default: Any = _REQUIRED) -> Any:
    """A whole copy of another recogniser, so that this one never depends on a shipped file."""
    return _field("both", kind, default)


def derived() -> Any:
    """A static value that is not saved, as it follows from the config."""
    return struct.field(pytree_node=False)


def _saved(model: Any) -> list[dataclasses.Field]:
    return [field for field in dataclasses.fields(model) if "place" in field.metadata]


def flatten(model: Any) -> Stored:
    """A recogniser as plain data. Fields that are None are left out."""
    places: dict[str, dict[str, Any]] = {"header": {}, "weights": {}}
    for field in _saved(model):
        if (value := getattr(model, field.name)) is None:
            continue
        if field.metadata["place"] == "both":
            inner = flatten(value)
            places["header"][field.name], places["weights"][field.name] = (
                inner.header(),
                inner.arrays,
            )
        else:
            plain = value._asdict() if hasattr(value, "_asdict") else value
            places[field.metadata["place"]][field.name] = plain
    return Stored(model.classes, places["header"], model.config, places["weights"])


def unflatten(kind: type, stored: Stored, encoder: Any) -> dict[str, Any]:
    """The saved fields of a recogniser of that class, with their arrays on the device."""
    values = {}
    for field in _saved(kind):
        name, place, make = field.name, field.metadata["place"], field.metadata["kind"]
        source = stored.arrays if place == "weights" else stored.fitted
        if name not in source and field.default is not _REQUIRED:
            continue
        value = jax.device_put(source[name]) if place == "weights" else source[name]
        if place == "both":
            values[name] = make.restore(Stored.of(value, stored.arrays[name]), encoder)
        elif hasattr(make, "_fields"):
            values[name] = make(**{key: _hashable(item) for key, item in value.items()})
        else:
            values[name] = make(value)
    return values
