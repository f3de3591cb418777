"""Pictures of pulses."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from lpi.records import Pulse
from lpi.transforms import synchrosqueezing
from trisl_jax.evaluation.plots import grid, literal

MOST_PULSES = 9
_RANGE_DB = 30


def _draw(axes: Axes, pulse: Pulse, record: Mapping[str, Any]) -> Any:
    samples = len(pulse.iq)
    window_length = int(np.clip(2 ** round(np.log2(5 * math.sqrt(samples))), 16, 1024))
    sizes: dict[str, Any] = {"n_fft": max(window_length, 128), "hop": -(-samples // 600)}
    magnitude = np.abs(synchrosqueezing.msst(pulse.iq, window_length=window_length, **sizes))
    level_db = 20 * np.log10(np.maximum(magnitude / (magnitude.max() or 1), 1e-6))
    frequency_hz, time_s = synchrosqueezing.axes(pulse.iq, pulse.sample_rate_hz, **sizes)
    mhz = (frequency_hz + pulse.tuned_hz) / 1e6
    us = (time_s + pulse.offset / pulse.sample_rate_hz) * 1e6
    extent = (us[0], us[-1], mhz[0], mhz[-1])
    image = axes.imshow(
        level_db,
        origin="lower",
        aspect="auto",
        extent=extent,
        vmin=-_RANGE_DB,
        vmax=0,
        cmap="magma",
    )
    axes.set(xlabel="time (µs)", ylabel="frequency (MHz)", title=literal(pulse.label))
    if record:
        axes.set_title(literal(f"{record['label']} ({record['confidence']:.0%})"))
        height = max(record["bandwidth_hz"] / 1e6, np.ptp(mhz) / 30)
        corner = (record["start_s"] * 1e6, record["center_hz"] / 1e6 - height / 2)
        axes.add_patch(
            Rectangle(corner, record["width_s"] * 1e6, height, fill=False, ec="#56B4E9", ls="--")
        )
    return image


def plot_pulses(
    pulses: Sequence[Pulse], records: Sequence[Mapping[str, Any]] | None = None
) -> Figure:
    """The MSST of the first few pulses, with what `predict` said and measured."""
    shown = list(zip(pulses, records or [{}] * len(pulses), strict=False))[:MOST_PULSES]
    figure, panels = grid(len(shown), columns=3, size=(4, 2.8), margin=(1.5, 0.5))
    images = [_draw(axes, *pair) for axes, pair in zip(panels, shown, strict=True)]
    figure.colorbar(images[0], ax=panels, label="MSST magnitude (dB below peak)", shrink=0.7)
    if len(records or pulses) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {len(records or pulses)} pulses", size=10)
    return figure
