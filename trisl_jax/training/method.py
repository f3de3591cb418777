"""A training method: named views of the data, and named terms of the loss.

A *source* is `source(key, **options)`, which simulates one example on the device, as a dict with
`"x"` and `"label"`. It fills the stream of its name, in place of the host.

A *view* is `view(key, x, **options)` on one example. It returns the network's input, or a
dict that holds it under `"x"` beside any targets. A *term* is `term(branches, **options)` and
returns a scalar. `branches[name]` holds, for the whole batch across all devices, the network's
outputs on that view, the view's targets, the `label` and the `progress` of the run from 0 to 1.

A term with an argument `memory` returns its scalar and the arrays that it wants back at the next
step. It is first called with None, only to learn their shapes; they then start as zeros.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from trisl_jax._host.batching import in_chunks
from trisl_jax.errors import UserError, check_choice
from trisl_jax.training import own_code

Branches = Mapping[str, Mapping[str, Array]]


class Source(NamedTuple):
    fn: Callable[[PRNGKeyArray], dict[str, Array]]
    count: int  # type: ignore[assignment]
    """Its examples in each batch."""

    def draw(self, key: PRNGKeyArray, count: int) -> dict[str, np.ndarray]:
        """Fresh examples, such as calibration needs."""
        draw = jax.jit(jax.vmap(lambda row: self.fn(jax.random.fold_in(key, row))))
        return in_chunks(draw, np.arange(count), size=64)


class View(NamedTuple):
    fn: Callable[..., Any]
    stream: str
    """The part of the batch that it sees: "labelled" or "unlabelled"."""


class Term(NamedTuple):
    fn: Callable[..., Any]
    weight: float

    @property
    def remembers(self) -> bool:
        is_option = "memory" in getattr(self.fn, "keywords", {})
        return "memory" in inspect.signature(self.fn).parameters and not is_option


class Method(NamedTuple):
    views: Mapping[str, View]
    terms: Mapping[str, Term]
    sources: Mapping[str, Source] = MappingProxyType({})


def unchanged(key: PRNGKeyArray, x: Array) -> Array:
    """The view of a method that has no augmentation."""
    return x


def _bind(entry: Mapping[str, Any], *, reserved: str, arguments: int) -> Callable[..., Any]:
    options = {name: value for name, value in entry.items() if name not in ("fn", reserved)}
    fn = own_code.find(entry.get("fn", ""))
    signature = inspect.signature(fn)
    try:
        memory = {"memory": None} if "memory" in signature.parameters else {}
        signature.bind(*[None] * arguments, **(memory | options))
    except TypeError as error:
        names = ", ".join(list(signature.parameters)[arguments:]) or "none"
        raise UserError(
            f"The config's options do not fit {getattr(fn, '__name__', fn)}: {error}. "
            f"Its options are: {names}."
        ) from error
    return functools.partial(fn, **options)


def build_method(config: Mapping[str, Any]) -> Method:
    """The method of a config's `sources`, `views` and `losses`. A weight of 0 drops a term."""
    sources = {}
    for name, source in sorted(config.get("sources", {}).items()):
        check_choice("The name of a source", name, config["batch"].keys())
        sources[name] = Source(_bind(source, reserved="", arguments=1), config["batch"][name])
    views = {
        name: View(_bind(view, reserved="stream", arguments=2), view.get("stream", "unlabelled"))
        for name, view in sorted(config["views"].items())
    }
    terms = {
        name: Term(_bind(term, reserved="weight", arguments=1), term.get("weight", 1.0))
        for name, term in sorted(config["losses"].items())
        if term.get("weight", 1.0)
    }
    if not terms:
        raise UserError("Every loss has the weight 0. Give one a positive weight.")
    return Method(views, terms, sources)
