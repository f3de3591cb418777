"""Pictures of pulses, and of the recordings that hold them."""

import collections
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Rectangle

from lpi.records import Pulse
from lpi.transforms import synchrosqueezing
from lpi.transforms.overview import Overview
from trisl_jax.evaluation import plots
from trisl_jax.evaluation.frames import Record, with_overlapping
from trisl_jax.evaluation.plots import literal

MOST_PULSES = 9
MOST_LABELS = 150
"""On an overview. The boxes past these, or with no room for a label, have their colour alone."""

_RANGE_DB = 30
_OVERVIEW_RANGES_DB = (20, 70)
_PANEL_INCHES, _OVERVIEW_INCHES = (4, 2.8), (13.5, 4.2)
_LEAST_BOX = (0.004, 0.02)
"""As shares of an overview's width and height, so that a short tone still has a box to see."""
_LETTER = (0.0062, 0.045)
"""The room that one letter of a label takes, in the same shares."""
_TIME_UNITS = {"s": 1.0, "ms": 1e-3, "µs": 1e-6}


class Scene(NamedTuple):
    """One channel of a recording, with all that was found in it."""

    title: str
    overview: Overview
    records: Sequence[Record]
    labels_each: bool = True
    """Whether every box has a label where there is room, and not only the first of its kind."""


def _box(
    record: Record, band_hz: Sequence[float], least_s: float, least_hz: float
) -> tuple[float, float, float, float]:
    """Its start and stop, and its low and high edges. With no centre, it spans the whole band."""
    start_s, width_s, centre_hz = record["start_s"], record["width_s"], record.get("center_hz")
    spare_s, half_hz = max(least_s - width_s, 0), max(record.get("bandwidth_hz") or 0, least_hz) / 2
    low, high = band_hz if centre_hz is None else (centre_hz - half_hz, centre_hz + half_hz)
    return start_s - spare_s / 2, start_s + width_s + spare_s / 2, low, high


def _draw_pulse(axes: Axes, pulse: Pulse, records: Sequence[Record]) -> Any:
    samples = len(pulse.iq)
    window_length = int(np.clip(2 ** round(np.log2(5 * math.sqrt(samples))), 16, 1024))
    sizes: dict[str, Any] = {"n_fft": max(window_length, 128), "hop": -(-samples // 600)}
    magnitude = np.abs(synchrosqueezing.msst(pulse.iq, window_length=window_length, **sizes))
    level_db = 20 * np.log10(np.maximum(magnitude / (magnitude.max() or 1), 1e-6))
    frequency_hz, time_s = synchrosqueezing.axes(pulse.iq, pulse.sample_rate_hz, **sizes)
    hz = np.asarray(frequency_hz, float) + pulse.tuned_hz
    us = (np.asarray(time_s, float) + pulse.offset / pulse.sample_rate_hz) * 1e6
    extent = (us[0], us[-1], hz[0] / 1e6, hz[-1] / 1e6)
    image = axes.imshow(
        level_db,
        origin="lower",
        aspect="auto",
        extent=extent,
        vmin=-_RANGE_DB,
        vmax=0,
        cmap="magma",
    )
    answers = " + ".join(f"{record['label']} ({record['confidence']:.0%})" for record in records)
    axes.set(xlabel="time (µs)", ylabel="frequency (MHz)", title=literal(answers or pulse.label))
    for record in records:
        start_s, stop_s, low_hz, high_hz = _box(record, (hz[0], hz[-1]), 0, np.ptp(hz) / 30)
        size = ((stop_s - start_s) * 1e6, (high_hz - low_hz) / 1e6)
        corner = (start_s * 1e6, low_hz / 1e6)
        axes.add_patch(Rectangle(corner, *size, fill=False, ec="#56B4E9", ls="--"))
    axes.set(xlim=extent[:2], ylim=extent[2:])  # A long signal's box reaches beyond its excerpt.
    return image


def _draw_pulses(
    figure: FigureBase, pulses: Sequence[Pulse], answers: Sequence[Sequence[Record]]
) -> None:
    rows, columns = math.ceil(len(pulses) / 3), min(len(pulses), 3)
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(len(pulses))]
    for axes, pulse, own in zip(panels, pulses, answers, strict=False):
        image = _draw_pulse(axes, pulse, with_overlapping(own))
    figure.colorbar(image, ax=panels, label="MSST magnitude (dB below peak)", shrink=0.7)


def _with_room(places: Sequence[tuple[float, float]], texts: Sequence[str]) -> list[int]:
    """Which labels cover no earlier one. A place is in shares of the axes."""
    kept: list[int] = []
    for number, (x, y) in enumerate(places):
        if len(kept) < MOST_LABELS and not any(
            abs(y - places[old][1]) < _LETTER[1]
            and -len(texts[number]) - 1 < (x - places[old][0]) / _LETTER[0] < len(texts[old]) + 1
            for old in kept
        ):
            kept.append(number)
    return kept


def _draw_levels(axes: Axes, magnitude: np.ndarray, extent: Any) -> None:
    """In grey, from the noise up, which leaves the colours to the classes."""
    level_db = 20 * np.log10(np.maximum(magnitude / (np.nanmax(magnitude) or 1), 1e-6))
    range_db = np.clip(-np.nanmedian(level_db), *_OVERVIEW_RANGES_DB)
    look: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    image = axes.imshow(level_db, "Greys", extent=extent, vmin=-range_db, vmax=0, **look)
    axes.figure.colorbar(image, ax=axes, label="greatest magnitude (dB below peak)", pad=0.01)


def _draw_scene(axes: Axes, scene: Scene, classes: Sequence[str]) -> None:
    magnitude, span_s, band_hz = scene.overview
    unit = next((name for name, size in _TIME_UNITS.items() if span_s[1] >= 2 * size), "µs")
    units = np.array([_TIME_UNITS[unit]] * 2 + [1e6] * 2)
    extent = np.array([*span_s, *band_hz]) / units
    _draw_levels(axes, magnitude, tuple(extent))
    least = np.array([np.ptp(span_s), np.ptp(band_hz)]) * _LEAST_BOX
    boxes = np.reshape([_box(record, band_hz, *least) for record in scene.records], (-1, 4)) / units
    names = [record["label"] for record in scene.records]
    for number, name in enumerate(classes):
        corners = boxes[[own == name for own in names]][:, [(0, 2), (1, 2), (1, 3), (0, 3)]]
        style = plots.style(number)
        outline = {"edgecolors": style["color"], "linestyles": style["linestyle"]}
        axes.add_collection(PolyCollection(list(corners), facecolors="none", lw=1, **outline))
    places = (boxes[:, [0, 3]] - extent[[0, 2]]) / (extent[[1, 3]] - extent[[0, 2]])
    places = np.clip(places, 0, (1, 1 - _LETTER[1]))
    rows = range(len(names)) if scene.labels_each else sorted(map(names.index, set(names)))
    for place in _with_room(places[rows].tolist(), [names[row] for row in rows]):
        row = rows[place]
        colour = plots.style(classes.index(names[row]))["color"]
        text = {"color": colour, "size": 7, "va": "bottom", "clip_on": True, "in_layout": False}
        x, y = places[row]
        axes.text(x, y, literal(names[row]), transform=axes.transAxes, **text)
    axes.set(xlim=extent[:2], ylim=extent[2:], xlabel=f"time ({unit})", ylabel="frequency (MHz)")
    axes.set_title(literal(scene.title))


def _draw_scenes(figure: FigureBase, scenes: Sequence[Scene]) -> None:
    counts = collections.Counter(record["label"] for scene in scenes for record in scene.records)
    classes = [name for name, _ in counts.most_common()] if scenes[0].labels_each else list(counts)
    for number, scene in enumerate(scenes):
        _draw_scene(figure.add_subplot(len(scenes), 1, number + 1), scene, classes)
    if classes:
        plots.legend(figure, [f"{name} ({counts[name]:,})" for name in classes], marker="")


def plot_pulses(
    pulses: Sequence[Pulse],
    answers: Sequence[Sequence[Mapping[str, Any]]] | None = None,
    *,
    scenes: Sequence[Scene] = (),
    count: int = 0,
) -> Figure:
    """The MSST of the first few of `count` pulses, below an overview of each scene.

    `answers` has, for each pulse, the records that `predict` made of it.
    """
    shown, count = pulses[:MOST_PULSES], count or len(pulses)
    width = _OVERVIEW_INCHES[0] if scenes else min(len(shown), 3) * _PANEL_INCHES[0] + 1.5
    above = len(scenes) * _OVERVIEW_INCHES[1]
    below = math.ceil(len(shown) / 3) * _PANEL_INCHES[1] + 0.5 * bool(shown)
    figure = Figure(figsize=(width, above + below), layout="constrained")
    heights = [height for height in (above, below) if height]
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    if scenes:
        _draw_scenes(parts[0], scenes)
    if shown:
        _draw_pulses(parts[-1], shown, answers or [()] * len(shown))
    if count > len(shown):
        parts[-1].suptitle(f"The first {len(shown)} of {count:,} pulses", size=10)
    return figure
