"""Writes api.md from the docstrings: python docs/make_api.py"""

import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lpi
from trisl_jax import nn, pdw, training

SHARED = (
    "load",
    "simulate",
    "prepare",
    "train",
    "sweep",
    "sweep_recipe",
    "score",
    "report",
    "to_frame",
)
SECTIONS = {
    "Both tracks": ("lpi", SHARED),
    "trisl_jax.pdw": ("trisl_jax.pdw", [name for name in pdw.__all__ if name not in SHARED]),
    "lpi": ("lpi", [name for name in lpi.__all__ if name not in SHARED]),
    "trisl_jax.survey": ("trisl_jax.survey", "survey"),
    "Models": (
        "trisl_jax.models.recogniser",
        "Recogniser Recogniser.__call__ Recogniser.save Outputs",
    ),
    "Tasks": ("trisl_jax.models.network", "Task Task.initial_state Task.finish"),
    "Sweeps": ("trisl_jax.evaluation.sweep", "Sweep Sweep.rows Sweep.calibration_error"),
    "trisl_jax.training": ("trisl_jax.training", training.__all__),
    "trisl_jax.configs": ("trisl_jax.configs", "load override"),
    "trisl_jax.losses": (
        "trisl_jax.losses",
        "cosine_similarity contrastive nt_xent supcon printed_nt_xent printed_supcon byol moco "
        "cross_entropy hybrid",
    ),
    "trisl_jax.nn": ("trisl_jax.nn", nn.__all__),
    "lpi.channel": ("lpi.channel", "add_noise multipath offset_carrier quantise through_channel"),
    "lpi.io.readers": ("lpi.io.readers", "as_pulses"),
    "trisl_jax.pdw.io.readers": ("trisl_jax.pdw.io.readers", "as_trains"),
    "trisl_jax.evaluation.plots": ("trisl_jax.evaluation.plots", "accuracy_curves save_figure"),
    "trisl_jax.reproduce": ("trisl_jax.reproduce", "reproduce"),
    "trisl_jax.errors": ("trisl_jax.errors", "UserError"),
}
HEAD = """# API reference

`python docs/make_api.py` writes this page from the docstrings, and the tests run every example.
`trisl_jax.pdw` and `lpi` both have the functions of the first section. The examples take `np`,
`jax`, `jnp` and `Path` as imported.
"""


def entries() -> Iterator[tuple[str, str, Any]]:
    """Each public thing, with its section and its name."""
    for title, (module, names) in SECTIONS.items():
        for name in names.split() if isinstance(names, str) else names:
            thing = importlib.import_module(module)
            for part in name.split("."):
                thing = getattr(thing, part)
            yield title, name, thing


def _signature(name: str, thing: Any) -> str:
    """Without annotations, which the docstring puts in words."""
    if not inspect.isroutine(inspect.unwrap(thing)):
        return name
    own = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    bare = [p.replace(annotation=p.empty) for p in own]
    return name + re.sub(
        r"<class '(\w+)'>|Scene\(.*?\)", lambda m: m[1] or "Scene()", str(inspect.Signature(bare))
    )


def _fields(thing: Any) -> str:
    """A named tuple's fields, with the text that follows each in the source."""
    if not hasattr(thing, "_fields") or "Attributes:" in thing.__doc__:
        return ""
    source = inspect.getsource(thing)
    notes = dict(re.findall(r'^    (\w+): .*\n    """((?s:.*?))"""', source, re.M))
    lines = [f"    {name}: {' '.join(notes.get(name, '').split())}" for name in thing._fields]
    return "\n\nAttributes:\n" + "\n".join(lines)


def _paragraph(text: str) -> str:
    head, _, body = text.partition("\n")
    if head.startswith(">>>"):
        return f"```pycon\n{text}\n```"
    if head in ("Args:", "Attributes:"):
        items = [" ".join(item.split()).partition(":") for item in re.split(r"\n(?=    \S)", body)]
        return "\n".join(f"- `{name}`{':' * bool(note)}{note}" for name, _, note in items)
    return f"**{head}** {textwrap.dedent(body)}" if head in ("Returns:", "Raises:") else text


def page() -> str:
    parts, section = [HEAD.rstrip()], ""
    for title, name, thing in entries():
        if title != section:
            parts.append(f"## {(section := title)}")
        if isinstance(thing, tuple):
            parts += [f"### {name}", f"`{thing}`"]
        elif callable(thing):
            text = inspect.cleandoc(thing.__doc__) + _fields(thing)
            parts += [
                f"### {name}",
                f"`{_signature(name, thing)}`" if not inspect.isclass(thing) else "",
            ]
            parts += map(_paragraph, text.split("\n\n"))
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
