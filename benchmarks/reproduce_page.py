"""Rewrites the tables of docs/reproduce.md, and the README's picture, from a reduced run.

    trisl reproduce --workdir=DIR && python benchmarks/reproduce_page.py DIR

The verdicts above the tables are written by hand: check them against the new figures.
"""

import sys
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
from matplotlib.axes import Axes

import lpi
from trisl_jax.evaluation import plots
from trisl_jax.reproduce import pages, reproduce
from trisl_jax.reproduce.results import Results

DOCS = Path(__file__).parents[1] / "docs"
HEADING = "## Tables\n"


def _curves(axes: Axes, results: Results, axis: str, names: Mapping[str, str]) -> None:
    rows = {
        row.method: row for row in results.rows if row.data == "varied" and row.protocol != "paper"
    }
    for number, (method, name) in enumerate(names.items()):
        pages.curve(axes, results, rows[method], axis, plots.style(number, label=name))
    axes.set_ylabel("accuracy (%)")
    axes.legend(fontsize=9, loc="center right" if "missing" in axis else "lower right")
    axes.grid(alpha=0.3)


def picture(finished: Mapping[str, Results]) -> None:
    figure, (signal, modes, waveforms) = plots.grid(3, columns=3, size=(3.7, 3.1))
    x = lpi.simulate_pulse(jax.random.key(0), lpi.NINE.index("FSK/LFM"), 0.0, fixed=True)
    plane = np.abs(lpi.msst(x, window_length=128, band=(0, 0.5)))
    signal.imshow(plane, origin="lower", aspect="auto", extent=(0, 6, 0, 100), cmap="magma")
    signal.set(xlabel="time (µs)", ylabel="frequency (MHz)", title="MSST of FSK/LFM at 0 dB")
    ours = {"Ours: default": "ours"}
    theirs = {"TriSCL": "TriSCL", "MoCo": "MoCo"}
    _curves(modes, finished["triscl-table2"], "missing pulses (%)", ours | theirs)
    theirs = {"MSST + DWT + SSVM": "the paper's SVM", "LPI-Net": "LPI-Net"}
    _curves(
        waveforms,
        finished["lpi-figure6"],
        "SNR (dB)",
        {"Ours: default": "ours (pretrained)"} | theirs,
    )
    modes.set_title("Six varied modes (reduced run)")
    waveforms.set_title("Nine varied waveforms (reduced run)")
    plots.save_figure(figure, DOCS / "headline.png", overwrite=True)


def _section(results: Results) -> str:
    rows, table = results.readable(), results.table
    if table.by_class:  # The rest is in the run's own files.
        rows = [row for row in rows if "Ours" not in row["method"] and row["data"] != "varied"]
    parts = [f"### {table.name}\n", f"{table.title}. {table.claim}".strip() + "\n"]
    return "\n".join([*parts, pages.markdown(rows)])


if __name__ == "__main__":
    finished = {results.table.name: results for results in reproduce(workdir=sys.argv[1])}
    picture(finished)
    page = DOCS / "reproduce.md"
    head = page.read_text("utf-8").partition(HEADING)[0]
    page.write_text("\n".join([head + HEADING, *map(_section, finished.values())]), "utf-8")
