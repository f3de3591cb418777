"""Pictures of pulse trains."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trisl_jax.evaluation.plots import COLOURS, grid, legend, literal, style
from trisl_jax.pdw.features.recurrences import GAP
from trisl_jax.pdw.records import PARAMETERS, PulseTrain

MOST_TRAINS = 6
_MOST_NAMED = 16
_MOST_POINTS = 20_000
_WITHOUT_ANSWERS = 400
"""The pulses shown where the pattern is all there is to see."""
_LEAST_REACH = {"pri": 0.15, "rf": 0.02, "pw": 0.15}


def _title(train: PulseTrain, record: Mapping[str, Any]) -> str:
    emitter = "" if train.emitter is None else f"emitter {train.emitter}"
    answer = f"{record['label']} ({record['confidence']:.0%})" if "label" in record else train.label
    return literal(": ".join(part for part in (emitter, answer) if part))


def _mark_segments(
    column: Sequence[Axes], segments: Sequence[Mapping[str, Any]], ends: tuple[str, str]
) -> None:
    """Shades each segment. Neighbours differ in colour, since they may differ in values alone."""
    for number, segment in enumerate(segments):
        start, stop = (segment[end] for end in ends)
        for axes in column:
            axes.axvspan(start, stop, color=COLOURS[number % (len(COLOURS) - 1)], alpha=0.25, lw=0)
        if len(segments) <= _MOST_NAMED:
            text, where = (
                literal(segment["label"]).replace("/", "\n"),
                column[0].get_xaxis_transform(),
            )
            column[0].text(
                (start + stop) / 2, 1.02, text, transform=where, ha="center", va="bottom", size=7
            )


def _with_unit(name: str, unit: str | None) -> str:
    return name + (f" ({unit.replace('us', 'µs')})" if unit else "")


def _plot_train(column: Sequence[Axes], train: PulseTrain, record: Mapping[str, Any]) -> None:
    """A timeline is drawn over time, and any other train over its pulses."""
    segments = record.get("segments", [])
    pulses = len(train.pdw) if record else min(len(train.pdw), _WITHOUT_ANSWERS)
    rows = np.arange(0, pulses, -(-pulses // _MOST_POINTS))
    across, across_name, ends = rows, "pulse", ("start", "stop")
    if segments and segments[0]["start_time"] is not None:
        across = (train.start_time + np.cumsum(train.pdw[:, 0]) - train.pdw[:, 0])[rows]
        across_name, ends = _with_unit("time", train.units[0]), ("start_time", "stop_time")
    pdw = train.pdw[rows].astype(float)
    pdw[pdw[:, 0] > GAP * np.quantile(pdw[:, 0], 0.75), 0] = np.nan
    if train.measured is not None:
        pdw[~train.measured[rows]] = np.nan
    colour = COLOURS[-1 if segments else 0]
    for axes, name, unit, values in zip(column, PARAMETERS, train.units, pdw.T, strict=True):
        axes.plot(across, values, ".", markersize=2.5, rasterized=len(rows) > 1000, color=colour)
        axes.set_ylabel(_with_unit(name.upper(), unit))
        axes.ticklabel_format(axis="y", useOffset=False)
        if np.isfinite(values).any():  # Zoomed in any further, error would look like jitter.
            middle, (low, high) = np.nanmedian(values), axes.get_ylim()
            reach = _LEAST_REACH[name] * abs(middle)
            axes.set_ylim(min(low, middle - reach), max(high, middle + reach))
        if kind := record.get(name):
            axes.set_title(f"{kind['label']} ({kind['confidence']:.0%})", loc="right", size=9)
    _mark_segments(column, segments, ends)
    column[0].set_title(_title(train, record), loc="left", size=10, pad=30 if segments else 6)
    column[-1].set_xlabel(across_name)


def plot_scene_sweep(rows: Sequence[Mapping[str, Any]], usual: Mapping[str, Any]) -> Figure:
    """Emitters found and ghosts, over each quantity with the other at its usual value."""
    figure, panels = grid(2, columns=2, size=(4.8, 3.6), margin=(2, 0))
    sweeps = {"emitters": ("missing", "emitters", 1), "missing": ("emitters", "missing (%)", 100)}
    for axes, (name, (fixed, title, scale)) in zip(panels, sweeps.items(), strict=True):
        own = sorted((row for row in rows if row[fixed] == usual[fixed]), key=lambda row: row[name])
        for number, share in enumerate(("found", "ghosts")):
            values = np.array([[row[name], row[share]] for row in own], float).reshape(-1, 2)
            axes.plot(scale * values[:, 0], 100 * values[:, 1], **style(number))
        axes.set(xlabel=title, ylabel="%", ylim=(0, 102))
    legend(figure, ["emitters found", "ghosts"])
    return figure


def plot_trains(
    trains: Sequence[PulseTrain], records: Sequence[Mapping[str, Any]] | None = None
) -> Figure:
    """PRI, RF and PW of the first few trains, with what `predict` said of them."""
    shown = list(zip(trains, records or [{}] * len(trains), strict=False))[:MOST_TRAINS]
    figure = Figure(figsize=(max(3.2 * len(shown), 10), 6), layout="constrained")
    grid = figure.subplots(3, len(shown), sharex="col", squeeze=False)
    for column, (train, record) in zip(grid.T, shown, strict=True):
        _plot_train(column, train, record)
    if len(records or trains) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {len(records or trains)} trains", size=10)
    return figure
