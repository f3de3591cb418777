"""One self-contained HTML page. It has no script, and fetches nothing."""

import base64
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

import trisl_jax
from trisl_jax._host.files import PathLike, write_text
from trisl_jax.evaluation.plots import render

MOST_ROWS = 1000


class Section(NamedTuple):
    title: str
    text: str = ""
    figure: Figure | None = None
    rows: Sequence[Mapping[str, Any]] = ()
    config: str = ""
    """Text to show as it is, folded away."""


def _embedded(figure: Figure, extension: str) -> str:
    render(figure, stream := io.BytesIO(), extension)
    return base64.b64encode(stream.getvalue()).decode()


def is_replaceable(path: Path, title: str) -> bool:
    """Whether the path is free, or holds an earlier page of this library under the same title."""
    if not path.is_file():
        return not os.path.lexists(path)
    with path.open("rb") as stream:
        head = stream.read(1024)
    return b'content="trisl-jax ' in head and f"<title>{title}</title>".encode() in head


def write_report(
    path: PathLike, title: str, sections: Iterable[Section], *, overwrite: bool = False
) -> None:
    """Writes the page. Each figure is in it twice: as a picture, and as a PDF to save."""
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    templates.filters["embedded"] = _embedded
    templates.filters["columns"] = lambda rows: [
        name
        for name in dict.fromkeys(name for row in rows for name in row)
        if any(row.get(name) for row in rows)
    ]
    page = templates.get_template("report.html.jinja").generate(
        title=title, sections=list(sections), version=trisl_jax.__version__, most_rows=MOST_ROWS
    )
    with write_text(path, overwrite=overwrite) as stream:
        stream.writelines(page)
