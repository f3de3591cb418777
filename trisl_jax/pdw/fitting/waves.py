"""Sinusoids and slides of any period, whose phase may wander from one block to the next."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from trisl_jax._host.quantiles import quantile
from trisl_jax.pdw.fitting.noise import (
    INLIER,
    NUMBER_COST,
    Values,
    robust_variance,
    thinned,
)
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.series import (
    DOWNWARDS,
    UPWARDS,
    Flags,
    Order,
    Rows,
    Series,
    first_rows,
    nearest,
    numbered,
)

SINUSOID, RISING, FALLING = range(3)

DEEPEST = 0.9
"""The largest amplitude of a PRI, as a share of its centre."""

_PHASES = 128
_FINE = np.linspace(0, 1, 2049)
_FINE_RISE = (1 - np.cos(2 * np.pi * _FINE)) / (2 * np.pi)
"""The integral of a sinusoid over those phases."""
_SHIFTS = np.add.outer(np.arange(_PHASES), np.arange(_PHASES)) % _PHASES
_BINS = 512
_SHORTEST_PERIOD = 5.0
_LEAST_POWER = 0.2
"""The share of the variance in the strongest line. A slide has 0.61 there, and a sinusoid all."""
_MOST_LEFT = 0.7
"""The share of the variance that a wave may leave."""
_LOOSE, _TIGHT = 1 / 12, 1 / 80
"""In cycles, how unsure a place may grow before its block ends."""
_NEAR_RESET = 0.06
"""In cycles. This close to a slide's reset, a value may lie on either side of it."""


class Wave(NamedTuple):
    shape: int
    centre: float
    amplitude: float
    period: float
    in_time: bool
    """Whether it is a PRI over time, in which long intervals take more of the cycle."""
    places: Values
    phases: Values
    """In cycles, at those places."""

    @property
    def order(self) -> Order:
        return {RISING: UPWARDS, FALLING: DOWNWARDS}.get(self.shape, frozenset())

    def by_pulse(self, phase: np.ndarray) -> np.ndarray:
        """The share of the cycle's pulses that have been sent at a phase, whole cycles included."""
        if not self.in_time:
            return phase
        depth = min(self.amplitude / self.centre, DEEPEST)
        turns, rest = np.divmod(phase, 1)
        if self.shape == SINUSOID:
            elapsed = _FINE + depth * _FINE_RISE
            return turns + np.interp(rest, elapsed, _FINE)
        depth = depth if self.shape == RISING else -depth
        return turns + 2 * rest / (1 - depth + np.sqrt((1 - depth) ** 2 + 4 * depth * rest))

    def unit(self, phase: np.ndarray) -> np.ndarray:
        """The shape, from −1 to 1."""
        phase = self.by_pulse(phase) % 1
        if self.shape == SINUSOID:
            return np.sin(2 * np.pi * phase)
        return 2 * phase - 1 if self.shape == RISING else 1 - 2 * phase

    def phase(self, place: np.ndarray) -> np.ndarray:
        row = nearest(self.places, place)
        return self.phases[row] + (place - self.places[row]) / self.period

    def is_near_reset(self, place: np.ndarray) -> np.ndarray:
        return (np.abs((self.phase(place) + 0.5) % 1 - 0.5) < _NEAR_RESET) & (
            self.shape != SINUSOID
        )

    def at(self, place: np.ndarray) -> np.ndarray:
        return self.centre + self.amplitude * self.unit(self.phase(place))


def value_range(x: Values) -> tuple[float, float]:
    """The lowest and the highest value, strays aside."""
    x = thinned(x)
    low, high = quantile(x, [0.1, 0.9])
    x = x[np.abs(x - (low + high) / 2) <= 0.8 * (high - low)]
    return tuple(quantile(x, [0.02, 0.98]))


def _strongest_lines(series: Series) -> list[tuple[float, float]]:
    """Likely periods with their relative errors, from spectra over ever longer segments."""
    x = np.clip(series.x, *value_range(series.x))
    x, place = x - x.mean(), series.place - series.place[0]
    lines, length, extent = [], 32.0, place[-1] + 1
    while length < extent:
        length = min(8 * length, extent)
        segment = numbered(np.diff(place // length) > 0)
        own = segment < 48
        slot = segment[own] * _BINS + (place[own] % length * (_BINS / length)).astype(int)
        sums = np.bincount(slot, x[own], (segment[own][-1] + 1) * _BINS).reshape(-1, _BINS)
        power = np.abs(np.fft.rfft(sums, 4 * _BINS)) ** 2 / np.bincount(segment[own])[:, None]
        share = 2 * (power.sum(axis=0) / (x[own] @ x[own] + 1e-30) - len(sums) / own.sum())
        share = share[: int(4 * length / _SHORTEST_PERIOD) + 1]
        # Under a scan, a line has aliases of nearly its own strength. The slowest is meant.
        is_peak = (share >= np.roll(share, -1)) & (share >= 0.95 * share.max())
        line = int(is_peak.argmax())
        if (line >= 6 or length == extent) and share[line] > max(_LEAST_POWER, 20 / len(x)):
            line = max(line, 3)
            reach = np.ptp(place[segment == np.bincount(segment).argmax()]) + 1
            lines.append((share[line], 4 * length / line, min(2 * length / line / reach, 0.45)))
    lines = [line for line in lines if line[0] >= 0.8 * max(lines)[0]]
    distinct = lines[-1:] + [line for line in lines[:1] if abs(line[1] / lines[-1][1] - 1) > 0.2]
    return [line[1:] for line in distinct]


def burst_length(series: Series) -> float:
    return np.sum(np.diff(series.place)[np.diff(series.burst) == 0]) / (np.ptp(series.burst) + 1)


def _blocks(series: Series, period: float, tolerance: float) -> Rows:
    """Numbers the blocks that share a phase."""
    unsure = np.diff(series.doubt // max((tolerance * period) ** 2, 0.05)) > 0
    too_long = np.diff((series.place - series.place[0]) // max(4 * period, 96)) > 0
    is_own_burst = (np.diff(series.burst) > 0) & (burst_length(series) > period / 2)
    return numbered(unsure | too_long | is_own_burst)


def _match(
    wave: Wave, series: Series, block: Rows, periods: Values
) -> tuple[Float[np.ndarray, "periods n"], Float[np.ndarray, " periods"]]:
    """For each period, the phases of least squared error, and the share of variance left."""
    turns = (series.place - series.place[first_rows(block)][block]) / periods[:, None]
    rows = np.arange(len(periods))[:, None] * (block[-1] + 1) + block
    slot = (rows * _PHASES + np.round(turns * _PHASES).astype(int) % _PHASES).ravel()
    x = np.clip((series.x - wave.centre) / wave.amplitude, -1.3, 1.3)
    size = (rows[-1, -1] + 1) * _PHASES
    sums, counts = np.bincount(slot, np.tile(x, len(periods)), size), np.bincount(slot, None, size)
    shifted = wave.unit((np.arange(_PHASES) + 0.5) / _PHASES)[_SHIFTS]
    errors = counts.reshape(-1, _PHASES) @ shifted**2 - 2 * sums.reshape(-1, _PHASES) @ shifted
    phases = turns + (errors.argmin(axis=1)[rows] + 0.5) / _PHASES
    return phases, (errors.min(axis=1).reshape(len(periods), -1).sum(axis=1) + x @ x) / (
        len(x) * x.var() + 1e-9
    )


def _at_resets(wave: Wave, phases: Values, is_late: Flags) -> tuple[Wave, Values]:
    """Along a slide, a higher centre looks like a later phase. Only its resets tell them apart."""
    from_reset = (phases + 0.5) % 1 - 0.5
    rows = np.flatnonzero(np.abs(from_reset) < _NEAR_RESET)
    rows = rows[np.argsort(from_reset[rows])]
    if len(rows) < 2:
        return wave, phases
    cut = np.argmin(np.cumsum(np.where(is_late[rows], 1, -1))[:-1])
    shift = from_reset[rows[cut : cut + 2]].mean()
    rise = 2 * wave.amplitude * (1 if wave.shape == RISING else -1)
    return wave._replace(centre=wave.centre + rise * shift), phases - shift


def _polish(wave: Wave, series: Series, block: Rows, phases: Values, floor: float) -> Wave:
    """Least squares on the inliers: the centre and amplitude, and a nudge to each block's phase."""
    x, small = series.x, 1e-4
    for _ in range(2):
        if wave.shape != SINUSOID:
            is_late = (x < wave.centre) == (wave.shape == RISING)
            wave, phases = _at_resets(wave, phases, is_late)
            from_reset = (phases + 0.5) % 1 - 0.5
            crosses = (np.abs(from_reset) < _NEAR_RESET) & (is_late != (from_reset >= 0))
            sided = np.where(crosses, np.where(is_late, small, -small), phases)
        else:
            sided = phases
        unit = wave.unit(sided)
        residual = x - wave.centre - wave.amplitude * unit
        near = residual**2 <= INLIER**2 * max(robust_variance(thinned(residual), floor), floor**2)
        slope = wave.amplitude * (wave.unit(sided + small / 2) - unit) / (small / 2)
        slope *= near & (np.abs(slope) < 100 * wave.amplitude)
        nudge = np.bincount(block, slope * residual) / (np.bincount(block, slope**2) + 1e-30)
        nudge = np.clip(nudge, -1 / _PHASES, 1 / _PHASES)[block]
        basis = np.column_stack([np.ones(len(x)), unit])[near]
        change = np.linalg.lstsq(basis.T @ basis, basis.T @ (residual - slope * nudge)[near])[0]
        centre = max(wave.centre + change[0], wave.centre / 2)
        amplitude = max(wave.amplitude + change[1], wave.amplitude / 2)
        wave, phases = wave._replace(centre=centre, amplitude=amplitude), phases + nudge
    return wave._replace(places=series.place, phases=sided)


def _search(guesses: list[Wave], series: Series, error: float, floor: float) -> list[Wave]:
    """Narrows down the period of each shape, and drops those that fall behind."""
    period = guesses[0].period
    block = _blocks(series, period, _LOOSE)
    if (burst := burst_length(series)) > period / 2:  # The line may be an alias.
        error = max(error, min(period / burst / 2, 0.45))
    rows = thinned(np.flatnonzero(block < 48), 1024)
    series, block = series.where(rows), numbered(np.diff(block[rows]) > 0)
    for attempt, margin in enumerate((1.5, 1.25, 1.1, 1.1)):
        found = []
        for wave in guesses:
            periods = wave.period * np.exp(np.linspace(-error, error, 9) / 3.5**attempt)
            phases, left = _match(wave, series, block, periods)
            found.append(
                (left.min(), wave._replace(period=periods[left.argmin()]), phases[left.argmin()])
            )
        most = min(margin * min(left for left, *_ in found) + 0.03, _MOST_LEFT if attempt else 1)
        guesses = [
            _polish(wave, series, block, phases, floor) if attempt in (1, 2) else wave
            for left, wave, phases in found
            if left <= most
        ]
        if not guesses:
            break
    return guesses


def find_waves(
    series: Series, receiver: Receiver, *, in_time: bool
) -> Iterator[tuple[Wave, float]]:
    """The waves that may lie behind a series, each with the cost of its numbers and phases."""
    low, high = value_range(series.x)
    if high - low <= receiver.same:
        return
    for period, error in _strongest_lines(series):
        sinusoid = Wave(
            SINUSOID, (low + high) / 2, (high - low) / 2, period, in_time, np.empty(0), np.empty(0)
        )
        slides = [
            sinusoid._replace(shape=shape, amplitude=(high - low) / 1.92)
            for shape in (RISING, FALLING)
        ]
        for wave in _search([sinusoid, *slides], series, error, receiver.floor):
            loose, tight = (_blocks(series, wave.period, each) for each in (_LOOSE, _TIGHT))
            for block in (loose, tight) if tight[-1] > loose[-1] else (loose,):
                phases = _match(wave, series, block, np.array([wave.period]))[0][0]
                found = _polish(wave, series, block, phases, receiver.floor)
                residual = thinned(series.x) - found.at(thinned(series.place))
                deviation = max(robust_variance(residual, receiver.floor) ** 0.5, receiver.floor)
                # Each block's phase is known to about the error of the block's mean.
                choices = 2 + 1.5 * found.amplitude * np.sqrt(np.bincount(block)) / deviation
                yield found, 4 * NUMBER_COST + np.log(np.minimum(choices, 8 * _PHASES)).sum()
