"""The numbers of an emitter whose kinds are known: mean, levels, dwell, period, jitter, loss.

They rest on two outputs of the network: which pulses are the emitter's, and how many of its PRIs
each interval spans. Together those give each pulse its place in the train as it was sent.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from trisl_jax.evaluation.calibration import softmax
from trisl_jax.pdw.levels import Values, find_levels
from trisl_jax.pdw.network import MAX_SPAN
from trisl_jax.pdw.patterns import MAX_LEVELS
from trisl_jax.pdw.windows import Outputs, Pdw

FIELDS = ("logits", "kept", "interval", "spans")
"""The network outputs that measuring needs."""

_SAME_LEVEL = (3e-3, 1e-4, 3e-3)
"""For PRI, RF and PW, the relative distance within which two levels are one."""
_MOST_PULSES = 4096
_APART = 10_000
"""How far apart two stretches are placed when the count of pulses between them is unknown."""

Places = Int[np.ndarray, " n"]


class Restored(NamedTuple):
    """The emitter's own pulses."""

    pdw: Pdw
    place: Places
    span: Values
    """The expected number of PRIs in the interval after each pulse; 0 for a gap."""
    single: Bool[np.ndarray, " n"]
    """Whether that interval is one PRI."""


def restore(pdw: Pdw, windows: Outputs) -> Restored:
    kept = windows["kept"] >= 0
    rows = (windows["kept"] + windows["start"][:, None])[kept]
    chances = softmax(windows["spans"][kept])
    likeliest = chances.argmax(axis=-1) + 1
    # A window's last interval may be cut short.
    counted = np.pad(kept[:, 1:], ((0, 0), (0, 1)))[kept] & (likeliest < MAX_SPAN)
    expected = chances[:, :-1] @ np.arange(1, MAX_SPAN) / (chances[:, :-1].sum(axis=-1) + 1e-30)
    steps = np.where(counted, likeliest, _APART)
    return Restored(
        pdw=np.column_stack([windows["interval"][kept], pdw[rows, 1:]]),
        place=np.cumsum(steps) - steps,
        span=np.where(counted, np.where(chances.max(axis=-1) > 0.9, likeliest, expected), 0),
        single=counted & (likeliest == 1),
    )


def missing_ratio(restored: Restored) -> float | None:
    """The share of the emitter's pulses that never arrived. Gaps between scans do not count."""
    sent = restored.span.sum()
    return round(float(1 - np.count_nonzero(restored.span) / sent), 3) if sent else None


def _levels(values: Values, parameter: int) -> Values:
    return find_levels(values[:_MOST_PULSES], _SAME_LEVEL[parameter], intervals=parameter == 0)


def _usable(restored: Restored, parameter: int) -> tuple[Values, Places]:
    usable = restored.single if parameter == 0 else np.ones_like(restored.single)
    return restored.pdw[usable, parameter], restored.place[usable]


def has_equal_steps(restored: Restored, parameter: int) -> bool | None:
    """Whether a parameter has four or more evenly spaced levels; None if they are not distinct."""
    values, _ = _usable(restored, parameter)
    if len(values) < 24 or not np.all(values > 0):
        return None
    levels = _levels(values, parameter)
    scatter = np.median(np.abs(values[:, None] - levels).min(axis=1))
    steps = np.diff(levels)
    if not 3 <= len(levels) <= 12 or steps.min() < 3 * scatter:
        return None
    error = 5 * scatter * np.sqrt(len(levels) / len(values))
    return len(levels) >= 4 and bool(np.ptp(steps) < 0.05 * steps.mean() + 2 * error)


def _pairs(values: Values, place: Places, lag: int) -> Values:
    """The differences between pulses that were sent `lag` apart."""
    later = np.minimum(np.searchsorted(place, place + lag), len(place) - 1)
    return np.abs(values[later] - values)[place[later] == place + lag]


def _cycle(values: Values, place: Places, levels: Values) -> int:
    """The least lag at which a stagger repeats."""
    gap = np.diff(levels).min() if len(levels) > 1 else np.inf
    for lag in range(len(levels), 2 * MAX_LEVELS + 1):
        if len(apart := _pairs(values, place, lag)) >= 4 and np.mean(apart < gap / 2) > 0.8:
            return lag
    return len(levels)


def _dwell(values: Values, place: Places, levels: Values) -> float | None:
    """The usual number of pulses between two switches."""
    level = np.abs(values[:, None] - levels).argmin(axis=1)
    steady = np.pad(level[1:] == level[:-1], (1, 0)) | np.pad(level[1:] == level[:-1], (0, 1))
    level, place = level[steady], place[steady]
    switch = np.flatnonzero(np.diff(level))
    dwells = np.diff((place[switch] + place[switch + 1]) / 2)
    dwells = dwells[dwells < _APART / 4]
    return round(float(np.median(dwells))) if len(dwells) else None


def periodogram(at: Places, values: Values, rates: np.ndarray) -> np.ndarray:
    """Lomb and Scargle's. Importing SciPy's would double the time of a whole `predict`."""
    angles = (rates[:, None] * at).astype(np.float32)
    turns = np.cos(angles) + 1j * np.sin(angles)
    doubled = np.sum(turns**2, axis=1, dtype=complex)
    fitted, overlap = turns @ values * np.exp(-0.5j * np.angle(doubled)), np.abs(doubled)
    count = len(at)
    return fitted.real**2 / (count + overlap) + fitted.imag**2 / np.maximum(count - overlap, 1e-3)


def _period(values: Values, place: Places) -> float | None:
    """The period of the sinusoid that fits best, over stretches whose places are known."""
    periods, power = np.geomspace(3.5, 600, 1500), np.zeros(1500)
    for rows in np.split(np.arange(len(place)), np.flatnonzero(np.diff(place) >= _APART) + 1):
        if len(rows) >= 12 and np.ptp(values[rows]) > 0:
            at = place[rows] - place[rows[0]]
            power += periodogram(at, values[rows] - values.mean(), 2 * np.pi / periods)
    return round(float(periods[power.argmax()]), 1) if power.any() else None


def _figure(value: Any) -> float:
    return float(f"{value:.7g}")


def measure(restored: Restored, parameter: int, kind: str) -> dict[str, Any]:
    """The numbers that describe one parameter of that kind. Dwell and period are in pulses."""
    values, place = _usable(restored, parameter)
    if not len(values):
        return {"mean": None}
    mean = values.mean()
    if parameter == 0 and kind != "constant":
        # The intervals that are surely single are too often the short ones.
        mean = restored.pdw[restored.span > 0, 0].sum() / restored.span.sum()
    numbers: dict[str, Any] = {"mean": _figure(mean)}
    if kind in ("stagger", "dwell_switch", "hopping"):
        levels = _levels(values, parameter)
        numbers["levels"] = [_figure(level) for level in levels]
    if kind == "stagger":
        numbers["period"] = _cycle(values, place, levels)
    if kind == "dwell_switch":
        numbers["dwell"] = _dwell(values, place, levels)
    if kind in ("periodic", "sliding"):
        numbers["period"] = _period(values[:_MOST_PULSES], place[:_MOST_PULSES])
    if kind in ("periodic", "sliding", "jitter"):
        low, high = np.quantile(values, [0.01, 0.99])
        if kind == "jitter":
            numbers["jitter_width"] = _figure((high - low) / 0.98)
        else:
            numbers["range"] = [_figure(low), _figure(high)]
    return numbers
