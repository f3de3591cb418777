"""Clocks that know each PRI: held levels, a wave, or a cycle."""

from typing import NamedTuple

import numpy as np

from trisl_jax.pdw.fitting.cycles import Cycle
from trisl_jax.pdw.fitting.links import GAP, Links, Loss, Match
from trisl_jax.pdw.fitting.noise import INLIER, Noise, Values, fit_noise, thinned
from trisl_jax.pdw.fitting.series import AT_ONCE, Rows, first_rows, nearest, numbered, pieces
from trisl_jax.pdw.fitting.waves import Wave

_BLOCK, _LONGEST_BLOCK = 24, 68
"""Pulses that share one phase: few enough that errors do not add up to half a PRI."""
_LEARNING = 1536
_BEFORE_A_SWITCH = np.arange(1, 17)
"""The counts of PRIs that are tried before a switch inside an interval."""


def calibrate(match: Match, floor: float) -> tuple[Noise, Loss]:
    """The errors and the loss under which a clock's matches are likeliest."""
    short = (match.span >= 1) & (match.span < GAP)
    rows = short if short.any() else slice(None)
    noise = fit_noise(match.residual[rows], match.growth[rows], floor)
    fits = match.residual**2 <= 16 * noise.variance(match.growth)
    return noise, Loss.of_spans(match.span[fits & (match.span >= 1)])


class Held(NamedTuple):
    """PRIs that stay the same between switches."""

    times: Values
    pris: Values
    """The PRI that follows the pulse at each of those times."""

    def match(self, first: np.ndarray, second: np.ndarray) -> Match:
        interval = second - first
        before, after = (self.pris[nearest(self.times, time)] for time in (first, second))
        span = np.maximum(np.round(2 * interval / (before + after)), 1)
        residual = interval - span * before
        # Across a switch, so many PRIs are of the old level, and so many of the new.
        switches = (after != before) & (span < 2 * GAP)
        rest = interval[switches, None] - _BEFORE_A_SWITCH * before[switches, None]
        new = np.maximum(np.round(rest / after[switches, None]), 0)
        rest, total = rest - new * after[switches, None], new + _BEFORE_A_SWITCH
        best = np.arange(len(rest)), np.argmin(np.abs(rest) + 0.002 * total, axis=1)
        span[switches], residual[switches] = total[best], rest[best]
        rival = np.abs(before - np.abs(residual))
        rival[switches] = np.where(total == total[best][:, None], np.inf, np.abs(rest)).min(axis=1)
        return Match(interval, span, residual, rival)


class Swept(NamedTuple):
    """PRIs that follow a sinusoid or a slide."""

    wave: Wave
    unit: float
    """The time of one of the wave's places."""

    @property
    def pulses(self) -> float:
        """In one cycle."""
        return self.wave.period * self.unit / self.wave.centre

    def match(self, first: np.ndarray, second: np.ndarray) -> Match:
        interval, wave = second - first, self.wave
        middle = wave.phase((first + second) / 2 / self.unit)
        half = interval / 2 / self.unit / wave.period
        sent = self.pulses * (wave.by_pulse(middle + half) - wave.by_pulse(middle - half))
        span = np.maximum(np.round(sent), 1)
        return Match(interval, span, (sent - span) * interval / np.maximum(sent, 0.5))

    def refined(self, times: Values, floor: float) -> "Swept":
        """A step of Gauss and Newton on the intervals themselves, whatever they span."""
        rows, small = thinned(np.arange(len(times) - 1)), 1e-5
        first, second = times[rows], times[rows + 1]
        match = self.match(first, second)

        def moved(change: Values) -> "Swept":
            centre, amplitude, phase = change
            wave = self.wave
            return self._replace(
                wave=wave._replace(
                    centre=wave.centre + centre,
                    amplitude=wave.amplitude + amplitude,
                    phases=wave.phases + phase,
                )
            )

        variance = calibrate(match, floor)[0].variance(match.growth)
        slopes = (
            np.column_stack(
                [
                    moved(step).match(first, second).residual - match.residual
                    for step in small * np.eye(3)
                ]
            )
            / small
        )
        used = (
            (match.residual**2 < INLIER**2 * variance)
            & (match.span < GAP)
            & (np.abs(slopes).max(axis=1) < 1e3)
        )
        weighted = slopes[used].T / variance[used]
        change = np.linalg.solve(
            weighted @ slopes[used] + 1e4 * np.eye(3), -weighted @ match.residual[used]
        )
        return moved(np.clip(change, -0.2 * self.wave.amplitude, 0.2 * self.wave.amplitude))


class Lattice(NamedTuple):
    """The arrival times of a cycle of PRIs, repeated for ever."""

    pris: Values

    def time(self, place: np.ndarray) -> np.ndarray:
        turns, position = np.divmod(place, len(self.pris))
        return turns * self.pris.sum() + (np.cumsum(self.pris) - self.pris)[position]

    def place(self, time: np.ndarray) -> np.ndarray:
        """The nearest."""
        turns = np.floor(time / self.pris.sum())
        position = nearest(
            np.cumulative_sum(self.pris, include_initial=True), time - turns * self.pris.sum()
        )
        return turns.astype(int) * len(self.pris) + position


class Frame(NamedTuple):
    """A lattice, pinned to the train at some of its pulses."""

    lattice: Lattice
    times: Values
    positions: Rows

    def position(self, time: np.ndarray) -> np.ndarray:
        pin = nearest(self.times, time)
        place = self.lattice.place(self.lattice.time(self.positions[pin]) + time - self.times[pin])
        return place % len(self.lattice.pris)

    def match(self, first: np.ndarray, second: np.ndarray) -> Match:
        start = self.position(first)
        arrival = self.lattice.time(start) + second - first
        stop = np.maximum(self.lattice.place(arrival), start + 1)
        return Match(second - first, 1.0 * (stop - start), arrival - self.lattice.time(stop))


class Deterministic(NamedTuple):
    """A clock: a pattern of PRIs with its errors and its loss."""

    pattern: Held | Swept | Frame
    noise: Noise
    loss: Loss

    @classmethod
    def fit(cls, pattern: Held | Swept | Frame, times: Values, floor: float) -> "Deterministic":
        return cls(pattern, *calibrate(pattern.match(times[:-1], times[1:]), floor))

    def links(self, first: np.ndarray, second: np.ndarray) -> Links:
        return self.pattern.match(first, second).links(self.noise, self.loss)


def _pin(times: Values, lattice: Lattice, noise: Noise) -> tuple[Frame, int] | None:
    """Tries every phase for each block of pulses. Gives the frame, and the number of blocks."""
    if len(times) > AT_ONCE:
        parts = [part for rows in pieces(len(times)) if (part := _pin(times[rows], lattice, noise))]
        pins = [
            np.concatenate(field) for field in zip(*(frame[1:] for frame, _ in parts), strict=True)
        ]
        return (Frame(lattice, *pins), sum(blocks for _, blocks in parts)) if parts else None
    interval, period = np.diff(times), len(lattice.pris)
    is_gap = interval > 2 * GAP * lattice.pris.mean()
    burst = numbered(is_gap)
    within = np.arange(len(times)) - first_rows(burst)[burst]
    size = min(max(_BLOCK, period + 4), _LONGEST_BLOCK)  # Only a whole cycle shows a rare level.
    block = numbered(
        (within[1:] % size == 0) & (np.bincount(burst)[burst] - within > 6)[1:] | is_gap
    )
    starts, inside = first_rows(block), np.diff(block) == 0
    growth = (interval * lattice.pris.mean())[:, None]
    best, places, good = np.full(len(starts), -np.inf), np.zeros(len(times), int), inside.copy()
    row = np.arange(len(times))
    for anchors in (starts + np.bincount(block) // 2, starts):  # One of them may be a stray.
        elapsed = times - times[anchors][block]
        place = lattice.place(elapsed[:, None] + lattice.time(np.arange(period)))
        residual = interval[:, None] - np.diff(lattice.time(place), axis=0)
        score = np.maximum(-(residual**2) / (2 * noise.variance(growth)), -4) * inside[:, None]
        totals = np.add.reduceat(np.pad(score, ((0, 1), (0, 0))), starts)
        phase, is_better = totals.argmax(axis=1)[block], (totals.max(axis=1) > best)[block]
        places = np.where(is_better, place[row, phase], places)
        good = np.where(is_better[:-1], inside & (score[row[:-1], phase[:-1]] > -4), good)
        best = np.maximum(best, totals.max(axis=1))
        if good.sum() > 0.97 * inside.sum():
            break
    pins = np.append(good, False) | np.append(False, good)
    return (Frame(lattice, times[pins], places[pins] % period), len(starts)) if pins.any() else None


def follow_cycle(
    times: Values, pris: Values, floor: float
) -> tuple[Deterministic, Cycle, float] | None:
    """Refines a guess at a cycle of PRIs. Gives the clock, the cycle, and its phases' cost."""
    period, head = len(pris), times[:_LEARNING]
    noise = Noise(0.0, max(0.015, 1.5 * floor) ** 2, floor**2)
    for part in (head, head, head, times):
        if not (pinned := _pin(part, Lattice(pris), noise)):
            return None
        frame, blocks = pinned
        clock = Deterministic.fit(frame, part, floor)
        links = clock.links(part[:-1], part[1:])
        used = np.flatnonzero(links.near & (links.span < GAP))
        if len(used) < 0.4 * len(part):
            return None
        used = thinned(used, AT_ONCE)
        # Each interval is the sum of some PRIs, so all are solved for together.
        ahead = (np.arange(period) - frame.position(part[:-1][used])[:, None]) % period
        design = np.ceil(np.maximum(links.span[used, None] - ahead, 0) / period)
        weighted = design.T / clock.noise.variance(links.interval[used] ** 2 / links.span[used])
        ridge = 0.01 / clock.noise.variance(1.0)
        covariance = np.linalg.inv(weighted @ design + ridge * np.eye(period))
        pris = covariance @ (weighted @ links.interval[used] + ridge * pris)
        if pris.min() <= 0:
            return None
        noise = clock.noise._replace(floor=float(clock.noise.variance(1.0)))
    clock = Deterministic.fit(frame._replace(lattice=Lattice(pris)), times, floor)
    counts = clock.noise.variance(pris**2) / np.diag(covariance)
    return clock, Cycle(pris, counts, clock.noise), blocks * float(np.log(period))
