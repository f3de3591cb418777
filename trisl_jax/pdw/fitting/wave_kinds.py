"""From a wave that was found to its kind and numbers, as far as the train shows them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trisl_jax.pdw.fitting.cycles import MAX_CYCLE, SHORTEST_SLIDE, fit_cycle
from trisl_jax.pdw.fitting.noise import (
    INLIER,
    fit_noise,
    fits_pattern,
    or_misfit,
    robust_variance,
)
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.series import (
    STRUCTURE,
    Fit,
    Series,
    correlation,
    numbered,
)
from trisl_jax.pdw.fitting.waves import (
    RISING,
    SINUSOID,
    Wave,
    burst_length,
    find_waves,
    value_range,
)

_SCANS_A_CYCLE = 3
_LEFT_BY_ALIAS = 0.01
"""A wrong period leaves at least this share of the wave's deviation within each burst."""
_FEWEST_IN_TREND = 8
_SLIGHTLY = 0.15
_LEFT_OVER = 0.095
"""The share of a wave's deviation that may remain as a pattern. A triangle leaves 0.12."""
_LEFT_BY_DOUBT = 0.3
"""The same, where the places of the pulses are themselves unsure."""
_BURIED = 0.6
"""A wave under scatter of over this share of its own deviation is only a trend in another kind."""


def _may_be_alias(wave: Wave, series: Series) -> bool:
    """Whether a scan shows a cycle only in parts, and too seldom to follow it between them."""
    scan = np.ptp(series.place) / (np.ptp(series.burst) or 1)
    return burst_length(series) < wave.period < _SCANS_A_CYCLE * scan and np.ptp(series.burst) > 0


def resets_between_bursts(wave: Wave, series: Series) -> bool:
    """Whether each burst of a scan is one ramp with its own phase, which fits many periods."""
    if wave.shape == SINUSOID or not np.ptp(series.burst):
        return False
    steps = np.diff(wave.at(series.place))[np.diff(series.burst) == 0]
    has_reset = np.any(np.abs(steps) > wave.amplitude)
    return not has_reset and burst_length(series) > wave.period / 2


def _bursts_run_one_way(series: Series) -> bool:
    """Whether the values rise in every burst of a scan, or fall in every one, as a slide's do."""
    burst = numbered(np.diff(series.burst) > 0)
    counts = np.bincount(burst)
    elapsed = series.place - (np.bincount(burst, series.place) / counts)[burst]
    trends = np.bincount(burst, elapsed * series.x)[counts >= _FEWEST_IN_TREND]
    return len(trends) > 1 and bool(np.all(trends > 0) or np.all(trends < 0))


def describe_wave(
    wave: Wave, series: Series, receiver: Receiver, pulses_a_cycle: float
) -> tuple[str, dict[str, Any], str] | None:
    """A wave's kind, its numbers, and any objection. None for a drift too small to matter."""
    fitted = wave.at(series.place)
    # A slide shows its period only by coming round again; a sinusoid shows it by its curve.
    is_whole = np.ptp(series.place) >= (0.95 if wave.shape == SINUSOID else 1.1) * wave.period
    if np.ptp(fitted) <= receiver.same or (not is_whole and receiver.is_steady(fitted.std())):
        return None
    residual = series.x - fitted
    residual = residual[
        residual**2 <= INLIER**2 * robust_variance(residual, receiver.floor) + 1e-30
    ]
    left_over = np.sqrt(correlation(residual)) * residual.std() / fitted.std()
    allowed = _LEFT_OVER if series.is_sure else _LEFT_BY_DOUBT
    scatter = 0 if receiver.is_steady(residual.std()) else residual.std() / fitted.std()
    # Any change of mode is a trend, so a part of a cycle must fit more closely.
    is_buried = scatter > _BURIED and series.is_sure if is_whole else scatter > _BURIED / 2
    objection = STRUCTURE if left_over > allowed or is_buried else ""
    is_slide = wave.shape != SINUSOID
    shows_period = is_whole and not (left_over > _LEFT_BY_ALIAS and _may_be_alias(wave, series))
    shows_period = shows_period and not resets_between_bursts(wave, series)
    if not (is_slide or shows_period) and _bursts_run_one_way(series):
        objection = STRUCTURE
    numbers = {
        "range": np.array([fitted.min(), fitted.max()]),
        "period": round(pulses_a_cycle, None if is_slide else 1) if shows_period else None,
    }
    return "sliding" if is_slide else "periodic", numbers, objection


def fit_waves(series: Series, receiver: Receiver) -> Iterator[Fit]:
    """Sinusoids and slides of RF or PW."""
    for wave, cost in find_waves(series, receiver, in_time=False):
        fitted = wave.at(series.place)
        noise = fit_noise(series.x - fitted, fitted**2, receiver.floor)
        density = noise.log_density(series.x - fitted, fitted**2)
        near = fits_pattern(density, series.log_background)
        if near.mean() < 0.5 or not (found := describe_wave(wave, series, receiver, wave.period)):
            continue
        kind, numbers, objection = found
        numbers["mean"] = _sent_mean(wave, series)
        evidence = or_misfit(density, series.log_background).sum() - cost
        # Neither a miscounted interval nor a wave that is slightly off makes a pulse a stray.
        near |= np.abs(series.x - fitted) < _SLIGHTLY * wave.amplitude
        is_unsure = wave.is_near_reset(series.place) | (not series.is_sure)
        near |= is_unsure & (np.abs(series.x - wave.centre) <= (1 + _SLIGHTLY) * wave.amplitude)
        yield Fit(
            kind,
            evidence,
            numbers,
            noise.deviation(),
            ~near,
            objection,
            order=wave.order,
            expected=wave.at,
        )
        # A short slide is a cycle, which follows miscounted intervals more closely.
        steps = round(wave.period)
        if kind == "sliding" and SHORTEST_SLIDE <= steps <= MAX_CYCLE and not series.is_sure:
            values = np.linspace(*value_range(series.x), steps)[
                :: 1 if wave.shape == RISING else -1
            ]
            yield from filter(None, [fit_cycle(series, values, receiver)])


def _sent_mean(wave: Wave, series: Series) -> float:
    """The wave's mean over the pulses sent, lost ones included and gaps left out."""
    spans = np.where(np.diff(series.burst), 1, np.maximum(np.round(np.diff(series.place)), 1))
    spans = np.append(spans, 1).astype(int)
    later = np.arange(spans.sum()) - np.repeat(np.cumsum(spans) - spans, spans)
    return float(wave.at(np.repeat(series.place, spans) + later).mean())
