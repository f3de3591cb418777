"""From a guess to a fitted clock, for a PRI that follows a sinusoid or a slide."""

from collections.abc import Iterator

import numpy as np

from trisl_jax.pdw.fitting.clocks import Deterministic, Swept
from trisl_jax.pdw.fitting.cycles import (
    MAX_CYCLE,
    SHORTEST_SLIDE,
)
from trisl_jax.pdw.fitting.links import Links
from trisl_jax.pdw.fitting.noise import Values
from trisl_jax.pdw.fitting.pri_kinds import cycle_clock
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.series import (
    Fit,
    Series,
    numbered,
)
from trisl_jax.pdw.fitting.slides import ends, sharpened
from trisl_jax.pdw.fitting.timings import FEWEST, Timing, timing_of
from trisl_jax.pdw.fitting.wave_kinds import describe_wave, resets_between_bursts
from trisl_jax.pdw.fitting.waves import (
    DEEPEST,
    RISING,
    Wave,
    find_waves,
)

_LONGEST_SLIDE = 2 * MAX_CYCLE
"""Up to so many steps, a slide is also followed as a cycle."""


def _over_time(times: Values, links: Links, mean: float) -> Series:
    """The PRIs that short intervals show, placed by their times in units of the mean PRI."""
    rows = np.flatnonzero(links.near & (links.span < 2.5))
    if 3 * np.sum(links.span[rows] < 1.5) > len(links.span):
        rows = rows[links.span[rows] < 1.5]
    place = (times[rows] + links.interval[rows] / 2) / mean
    burst = numbered(links.is_gap)[rows]
    doubt = 1e-4 * place + 4e-4 * np.cumsum(np.append(0, np.diff(place) * np.diff(burst)) ** 2)
    return Series(links.interval[rows] / links.span[rows], place, doubt, burst)


def _timing(
    times: Values, swept: Swept, wave: Wave, cost: float, receiver: Receiver
) -> Timing | None:
    """Holds a clock against the times. `wave` is that which the single PRIs follow."""
    clock = Deterministic.fit(swept, times, receiver.floor)
    own = _over_time(times, clock.links(times[:-1], times[1:]), swept.unit)
    if len(own.x) < FEWEST or not (named := describe_wave(wave, own, receiver, swept.pulses)):
        return None
    kind, numbers, objection = named
    return timing_of(clock, times, kind, numbers, cost, objection=objection, order=wave.order)


def _swept(
    times: Values, guess: Links, receiver: Receiver
) -> Iterator[tuple[Timing, Swept, float]]:
    mean = guess.mean_pri
    if len((series := _over_time(times, guess, mean)).x) < FEWEST:
        return
    for wave, cost in find_waves(series, receiver, in_time=True):
        if wave.amplitude > DEEPEST * wave.centre:
            continue
        swept = Swept(wave, mean).refined(times, receiver.floor)
        if timing := _timing(times, swept, wave, cost, receiver):
            yield timing, swept, cost


def _shows_resets(times: Values, timing: Timing, swept: Swept) -> bool:
    """Whether it is a slide whose ends and period a closer fit may find."""
    return timing.fit.kind == "sliding" and not resets_between_bursts(
        swept.wave, _over_time(times, timing.links, swept.unit)
    )


def wave_clocks(times: Values, guess: Links, receiver: Receiver) -> list[Timing]:
    """The waves that show once the PRIs are counted as in the guess."""
    timings: list[Timing] = []
    for _ in range(2):  # A wave counts the PRIs better than the guess that it came from.
        if not (found := list(_swept(times, guess, receiver))):
            break
        timings += [timing for timing, *_ in found]
        best, swept, cost = max(found, key=lambda own: own[0].fit.evidence)
        moved, guess = (best.links.span != guess.span) & ~best.links.is_gap, best.links
        if moved.mean() < 0.01:
            break
    if timings and _shows_resets(times, best, swept):
        for timing in filter(None, _as_cycle(times, best, swept, receiver)):
            if _is_as_close(timing.fit, best.fit):
                return [timing]
            timings.append(timing)
        for _ in range(2):  # Counted better, the intervals near a reset place it better still.
            sharp = sharpened(swept, times, best.links, receiver.floor)
            if not sharp or not (exact := _timing(times, sharp, sharp.wave, cost, receiver)):
                break
            if exact.fit.numbers["period"]:
                numbers = {**exact.fit.numbers, **ends(sharp, exact.fit.numbers["range"])}
                exact = exact._replace(fit=exact.fit._replace(numbers=numbers))
            timings = [exact] if _is_as_close(exact.fit, best.fit) else [*timings, exact]
            best, swept = exact, sharp
    return timings


def _is_as_close(exact: Fit, wave: Fit) -> bool:
    """Whether a fit shows the same slide no worse than a wave, which only nears its resets."""
    is_better = exact.evidence > wave.evidence or exact.deviation <= wave.deviation
    return exact.kind == "sliding" and is_better and exact.misfit.mean() < wave.misfit.mean() + 0.01


def _as_cycle(
    times: Values, slide: Timing, swept: Swept, receiver: Receiver
) -> Iterator[Timing | None]:
    """A short slide as a cycle, which places its resets exactly and shows unequal steps."""
    wave, frame = swept.wave, swept.wave.period * swept.unit
    step = 2 * wave.amplitude / swept.pulses
    # The wave may have taken its longest PRI for several lost ones below the shortest. So the
    # steps are counted up from the shortest PRI that was seen, until they fill the frame.
    below = slide.fit.numbers["range"][0] / step - 0.5
    steps = round(np.sqrt(below**2 + 2 * frame / step) - below)
    step *= 1 if wave.shape == RISING else -1
    for count in dict.fromkeys((steps, steps - 1, steps + 1, round(swept.pulses))):
        if not SHORTEST_SLIDE <= count <= _LONGEST_SLIDE:
            continue
        pris = frame / count + step * (np.arange(count) - (count - 1) / 2)
        yield cycle_clock(times, pris, receiver) if pris.min() > 0 else None
