"""Accuracy curves and confusion matrices, and the files of a finished sweep."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from trisl_jax.evaluation.sweep import Condition, Sweep
from trisl_jax.files import PathLike, atomic_path, refuse_existing, write_csv

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's palette, which colour-blind readers can tell apart."""

SWEEP_FILES = ("sweep.csv", "accuracy.png", "confusion.png")
_AXES = {"snr_db": "SNR (dB)", "missing": "missing pulses (share)", "false": "false pulses (share)"}


def literal(text: str) -> str:
    """A user's text, safe from being read as mathematics."""
    return text.replace("$", r"\$")


def save_figure(figure: Figure, path: PathLike, *, overwrite: bool = False) -> None:
    """Writes a figure in the format that the extension names, such as PNG or PDF."""
    with atomic_path(path, overwrite=overwrite) as scratch:
        figure.savefig(scratch, dpi=120)


def accuracy_curves(sweeps: Mapping[str, Sweep]) -> Figure:
    """A panel for each quantity swept, with the others at zero, and a curve for each sweep."""
    names = list(next(iter(sweeps.values())).cells[0].condition)
    figure = Figure(figsize=(4.8 * max(len(names), 1), 3.6), layout="constrained")
    panels = figure.subplots(1, max(len(names), 1), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, names or [""], strict=True):
        axes.set_prop_cycle(color=COLOURS)
        for title, sweep in sweeps.items():
            rows = [r for r in sweep.rows() if not any(r[n] for n in names if n != name)]
            rows.sort(key=lambda row: row.get(name, 0))
            x = [row.get(name, 0) for row in rows]
            y, low, high = ([100 * r[k] for r in rows] for k in ("accuracy", "low", "high"))
            (line,) = axes.plot(x, y, "o-", markersize=4, label=literal(title))
            axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.set(xlabel=_AXES.get(name, name), ylim=(0, 102))
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("accuracy (%), with 95% interval")
    if len(sweeps) > 1:
        panels[0].legend()
    return figure


def _describe(condition: Condition) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in condition.items())


def confusion_matrices(sweep: Sweep) -> Figure:
    """A matrix for each condition. Each row shows the shares of one true class."""
    names, columns = [literal(name) for name in sweep.classes], min(len(sweep.cells), 4)
    rows, side = math.ceil(len(sweep.cells) / columns), min(1.6 + 0.13 * len(names), 8)
    figure = Figure(figsize=(side * columns + 1.8, side * rows + 1.2), layout="compressed")
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    for number, (axes, cell) in enumerate(zip(panels, sweep.cells, strict=False)):
        counts = sweep.confusion(cell)
        shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
        axes.set_title(f"{_describe(cell.condition)}\n{cell.right.mean():.1%} right", size=9)
        across = names if number >= len(sweep.cells) - columns else []
        down = names if number % columns == 0 else []
        axes.set_xticks(range(len(across)), across, rotation=90, size=8)
        axes.set_yticks(range(len(down)), down, size=8)
    for axes in panels[len(sweep.cells) :]:
        axes.set_visible(False)
    figure.colorbar(image, ax=panels, label="share of the true class (%)", shrink=0.5)
    figure.supxlabel("closest class")
    figure.supylabel("true class")
    return figure


def save_sweep(sweep: Sweep, folder: PathLike, *, overwrite: bool = False) -> None:
    """Writes `SWEEP_FILES` into a folder."""
    table, curves, matrices = paths = [Path(folder, name) for name in SWEEP_FILES]
    if not overwrite:
        for path in paths:
            refuse_existing(path)
    with atomic_path(table, overwrite=True) as scratch, scratch.open("w", encoding="utf-8") as out:
        write_csv(out, sweep.rows())
    save_figure(accuracy_curves({"": sweep}), curves, overwrite=True)
    save_figure(confusion_matrices(sweep), matrices, overwrite=True)
