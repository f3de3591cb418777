"""Pictures of pulse trains."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from trisl_jax.evaluation.plots import COLOURS, literal
from trisl_jax.pdw.features import GAP
from trisl_jax.pdw.records import PARAMETERS, PulseTrain

MOST_TRAINS = 6
_MOST_POINTS = 20_000
_WITHOUT_ANSWERS = 400
"""The pulses shown where the pattern is all there is to see."""
_LEAST_REACH = {"pri": 0.15, "rf": 0.02, "pw": 0.15}


def _title(train: PulseTrain, record: Mapping[str, Any]) -> str:
    emitter = "" if train.emitter is None else f"emitter {train.emitter}"
    answer = f"{record['label']} ({record['confidence']:.0%})" if "label" in record else train.label
    return literal(": ".join(part for part in (emitter, answer) if part))


def plot_trains(
    trains: Sequence[PulseTrain], records: Sequence[Mapping[str, Any]] | None = None
) -> Figure:
    """PRI, RF and PW of the first few trains, with what `predict` said of them."""
    shown = list(zip(trains, records or [{}] * len(trains), strict=False))[:MOST_TRAINS]
    figure = Figure(figsize=(max(3.2 * len(shown), 10), 6), layout="constrained")
    grid = figure.subplots(3, len(shown), sharex="col", squeeze=False)
    for column, (train, record) in zip(grid.T, shown, strict=True):
        pulses = len(train.pdw) if record else min(len(train.pdw), _WITHOUT_ANSWERS)
        pulse = np.arange(0, pulses, -(-pulses // _MOST_POINTS))
        pdw = train.pdw[pulse].astype(float)
        pdw[pdw[:, 0] > GAP * np.quantile(pdw[:, 0], 0.75), 0] = np.nan
        segments = record.get("segments", [])
        labels = list(dict.fromkeys(segment["label"] for segment in segments))
        for axes, name, unit, values in zip(column, PARAMETERS, train.units, pdw.T, strict=True):
            axes.plot(
                pulse,
                values,
                ".",
                markersize=2.5,
                rasterized=len(pulse) > 1000,
                color=COLOURS[-1 if segments else 0],
            )
            axes.set_ylabel(name.upper() + (f" ({unit.replace('us', 'µs')})" if unit else ""))
            axes.ticklabel_format(axis="y", useOffset=False)
            if np.isfinite(values).any():  # Zoomed in any further, error would look like jitter.
                middle, (low, high) = np.nanmedian(values), axes.get_ylim()
                reach = _LEAST_REACH[name] * abs(middle)
                axes.set_ylim(min(low, middle - reach), max(high, middle + reach))
            if kind := record.get(name):
                axes.set_title(f"{kind['label']} ({kind['confidence']:.0%})", loc="right", size=9)
            for segment in segments:
                colour = COLOURS[labels.index(segment["label"]) % (len(COLOURS) - 1)]
                axes.axvspan(segment["start"], segment["stop"], color=colour, alpha=0.25, lw=0)
        for segment in segments:
            middle = (segment["start"] + segment["stop"]) / 2
            text = literal(segment["label"]).replace("/", "\n")
            where = column[0].get_xaxis_transform()
            column[0].text(middle, 1.02, text, transform=where, ha="center", va="bottom", size=7)
        column[0].set_title(_title(train, record), loc="left", size=10, pad=30 if segments else 6)
        column[-1].set_xlabel("pulse")
    if len(records or trains) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {len(records or trains)} trains", size=10)
    return figure
