"""A training method: named views of the data, and named terms of the loss.

A *view* is `view(key, x, **options)` on one example. It returns the network's input, or a
dict that holds it under `"x"` beside any targets. A *term* is `term(branches, **options)` and
returns a scalar. `branches[name]` holds, for the whole batch across all devices, the network's
outputs on that view, the view's targets, the `label` and the `progress` of the run from 0 to 1.

A term with an argument `memory` returns its scalar and the arrays that it wants back at the next
step. It is first called with None, only to learn their shapes; they then start as zeros.
"""

import functools
import inspect
import pkgutil
import runpy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
from jaxtyping import Array

from trisl_jax.errors import UserError

Branches = Mapping[str, Mapping[str, Array]]

LIBRARY = ("trisl_jax.", "lpi.")
"""How the names of the library's own functions begin."""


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


def find_function(name: str | Callable[..., Any]) -> Callable[..., Any]:
    """The function that `"package.module:function"` or `"file.py:function"` names."""
    if callable(name):
        return name
    file, _, attribute = name.rpartition(":")
    try:
        if file.endswith(".py"):
            return runpy.run_path(file)[attribute]
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, KeyError, OSError, ValueError) as error:
        raise UserError(
            f"Cannot find the function {name!r} ({error}). "
            "Name it as package.module:function or path/to/file.py:function."
        ) from error


def _bind(entry: Mapping[str, Any], *, reserved: str, arguments: int) -> Callable[..., Any]:
    options = {name: value for name, value in entry.items() if name not in ("fn", reserved)}
    fn = find_function(entry.get("fn", ""))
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


def build_method(
    views: Mapping[str, Mapping[str, Any]], losses: Mapping[str, Mapping[str, Any]]
) -> Method:
    """The method that a config's `views` and `losses` describe. A weight of 0 drops a term."""
    method = Method(
        views={
            name: View(_bind(v, reserved="stream", arguments=2), v.get("stream", "unlabelled"))
            for name, v in sorted(views.items())
        },
        terms={
            name: Term(_bind(term, reserved="weight", arguments=1), term.get("weight", 1.0))
            for name, term in sorted(losses.items())
            if term.get("weight", 1.0)
        },
    )
    if not method.terms:
        raise UserError("Every loss has the weight 0. Give one a positive weight.")
    return method


def _is_ours(fn: Any) -> bool:
    return str(getattr(fn, "__module__", "")).startswith(LIBRARY)


def own_functions(method: Method) -> list[Callable[..., Any]]:
    """The views and terms that are a user's own, and such functions among their options."""
    parts: list[View | Term] = [*method.views.values(), *method.terms.values()]
    functions = [getattr(part.fn, "func", part.fn) for part in parts]
    for part in parts:
        options = dict(getattr(part.fn, "keywords", {}))
        if "term" in options and _is_ours(getattr(part.fn, "func", None)):
            options["term"] = find_function(options["term"])
        functions += filter(callable, jax.tree.leaves(options))
    return [fn for fn in functions if not _is_ours(fn)]


def sources(method: Method) -> list[str]:
    """The code of the functions that are a user's own: with other code, it is another run."""
    found = []
    for fn in own_functions(method):
        try:
            found.append(inspect.getsource(fn))
        except (OSError, TypeError):
            found.append(getattr(fn, "__qualname__", ""))
    return found
