"""Finished tables as Markdown, CSV, figures and one report."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trisl_jax._host.files import to_json, write_csv, write_text
from trisl_jax.evaluation import plots, report
from trisl_jax.evaluation.report import Section
from trisl_jax.reproduce.results import Results, Row

REPORT = "report.html"
SUFFIXES = (".md", ".csv", ".png", ".pdf")


def markdown(rows: Sequence[Mapping[str, str]]) -> str:
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    escaped = [[re.sub(r"([\\|<>*_`\[\]&])", r"\\\1", cell) for cell in line] for line in lines]
    escaped.insert(1, ["---"] * len(rows[0]))
    return "".join(f"| {' | '.join(line)} |\n" for line in escaped)


def curve(axes: Axes, results: Results, row: Row, axis: str, style: dict[str, Any]) -> None:
    """Our figures as a line with their interval, and the paper's as hollow marks."""
    on = [
        (c.axis[1], n)
        for n, c in enumerate(results.table.columns)
        if c.axis and c.axis[0] in ("", axis)
    ]
    x, columns = zip(*on, strict=True)
    y, low, high = np.array([row.scores[n] for n in columns]).T
    axes.plot(x, y, markersize=4, **style)
    axes.fill_between(x, low, high, color=style["color"], alpha=0.1, linewidth=0)
    theirs = np.array(results.table.theirs(row.method, row.data), float)[list(columns)]
    marks = {"color": style["color"], "marker": style["marker"], "linestyle": "none"}
    axes.plot(x, theirs, markersize=8, fillstyle="none", **marks)
    axes.set(xlabel=axis, ylim=(0, 104), xticks=x)


def _curves(results: Results) -> Figure:
    def panel(row: Row) -> str:
        return (
            f"{row.method.rpartition(': ')[0]}, {row.test}" if results.table.by_class else row.test
        )

    def name(row: Row) -> str:
        return row.method.rpartition(": ")[2] if results.table.by_class else row.method

    names = [c.axis[0] for c in results.table.columns if c.axis and c.axis[0]]
    panels = list(itertools.product(dict.fromkeys(map(panel, results.rows)), dict.fromkeys(names)))
    lines = list(dict.fromkeys(map(name, results.rows)))
    figure, grid = plots.grid(len(panels), columns=2, size=(4.6, 3.2), margin=(2.8, 0.2))
    for axes, (title, axis) in zip(grid, panels, strict=True):
        for row in results.rows:
            if panel(row) == title:
                curve(axes, results, row, axis, plots.style(lines.index(name(row))))
        axes.set(title=plots.literal(title), ylabel="accuracy (%)")
        axes.grid(alpha=0.3)
    plots.legend(figure, lines, title="hollow marks: the paper" if results.table.published else "")
    return figure


def _bars(results: Results) -> Figure:
    columns, rows = results.table.columns, results.rows
    names = [plots.literal(f"{row.method}, {row.test}") for row in rows]
    figure = Figure(figsize=(3 + 2.2 * len(columns), 1.2 + 0.25 * len(rows)), layout="constrained")
    grid = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
    for number, (axes, column) in enumerate(zip(grid, columns, strict=True)):
        ours = [row.scores[number].value for row in rows]
        axes.barh(range(len(rows)), ours, color=plots.COLOURS[5], label="ours")
        theirs = np.array([results.table.theirs(r.method, r.data)[number] for r in rows], float)
        axes.plot(theirs, range(len(rows)), "ko", fillstyle="none", label="the paper")
        unit = {"accuracy": "accuracy (%)", "seconds": "time (s)"}.get(column.measure, "count")
        axes.set(xlabel=unit, xscale="log" if column.measure == "seconds" else "linear")
        axes.set_title(column.name, size=10)
        if column.measure != "seconds":
            axes.locator_params(axis="x", nbins=3)
    grid[0].set_yticks(range(len(rows)), names)
    grid[0].invert_yaxis()
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def figure(results: Results) -> Figure:
    if not results.table.confusions:
        return _curves(results) if results.table.columns[0].axis else _bars(results)
    matrices = {
        f"{row.method}, {row.test}\n{column.name}": row.sweep.confusion(cell)
        for row in results.rows
        for column, cell in zip(results.table.columns, row.sweep.cells, strict=True)
    }
    return plots.confusion_grid(matrices, results.rows[0].sweep.classes)


def write_table(results: Results, workdir: Path) -> None:
    page, table, *pictures = (workdir / f"{results.table.name}{suffix}" for suffix in SUFFIXES)
    with write_text(table, overwrite=True) as stream:
        write_csv(stream, results.records())
    drawn = figure(results)
    for picture in pictures:
        plots.save_figure(drawn, picture, overwrite=True)
    parts = [f"# {results.table.name}: {results.table.title}\n", f"{results.caption()}\n"]
    parts += [markdown(results.readable()), f"![{results.table.title}]({pictures[0].name})\n"]
    with write_text(page, overwrite=True) as stream:
        stream.write("\n".join(parts))


def _sections(finished: Sequence[Results]) -> Iterator[Section]:
    for results in finished:
        yield Section(
            f"{results.table.name}: {results.table.title}",
            results.caption().replace("`", '"'),
            figure(results),
            results.readable(),
            to_json({row.method: row.config for row in results.rows}),
        )


def write_report(finished: Sequence[Results], workdir: Path) -> None:
    title = "The papers' tables, beside ours"
    report.write_report(workdir / REPORT, title, _sections(finished), overwrite=True)
