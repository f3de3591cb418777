"""The search for the clock that arrival times lie on, over every kind of PRI."""

from collections.abc import Iterable, Iterator

import numpy as np

from trisl_jax.pdw.fitting import spans
from trisl_jax.pdw.fitting.dwells import held_values
from trisl_jax.pdw.fitting.links import Links
from trisl_jax.pdw.fitting.noise import Values, median
from trisl_jax.pdw.fitting.pri_kinds import (
    cycle_clock,
    cycle_clocks,
    dwell_clock,
    hopping_clocks,
    jitter_clocks,
    steady_clock,
)
from trisl_jax.pdw.fitting.pri_waves import wave_clocks
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.renewal import can_tabulate
from trisl_jax.pdw.fitting.series import Fit, correlation
from trisl_jax.pdw.fitting.timings import FEWEST, Timing, likeliest
from trisl_jax.pdw.fitting.values import (
    is_exact_pattern,
)

_TIGHT = 0.025
"""A clock with smaller relative errors than this, and few misfits, needs no rival."""
_ALTERNATING = 0.98
_SOME_LOSS = 0.02
"""Below this share of long intervals, there is no other way to read them."""


def _level_clocks(times: Values, guess: Links, receiver: Receiver) -> Iterator[Timing | None]:
    if len((singles := guess.pri_series(1)).x) >= FEWEST:
        yield from cycle_clocks(times, singles, None, receiver)
        yield dwell_clock(times, guess, held_values(guess.pri_series(3).x, receiver), receiver)


def _wave_clocks(times: Values, guess: Links, receiver: Receiver) -> list[Timing]:
    return wave_clocks(times, guess, receiver) if len(guess.pri_series(1).x) >= FEWEST else []


def is_close(fit: Fit, receiver: Receiver) -> bool:
    """Whether a clock leaves no more scatter than a receiver's errors or its quantiser make."""
    return fit.deviation < max(_TIGHT * fit.numbers["mean"], 1.5 * receiver.floor)


def _is_tight(timing: Timing, receiver: Receiver) -> bool:
    fit = timing.fit
    return is_close(fit, receiver) and fit.misfit.mean() < 0.1 and not fit.objection


def _without_empty_places(times: Values, timing: Timing, receiver: Receiver) -> Timing | None:
    """Loss that keeps time is a pattern that the clock has missed."""
    if not timing.is_sharp or np.mean(timing.links.span > 1.5) < _SOME_LOSS:
        return None
    pris = spans.by_rhythm(timing.links)
    return None if pris is None else cycle_clock(times, pris, receiver)


def _every_kind(times: Values, receiver: Receiver, proposed: str) -> list[Timing]:
    """Searches ever further, until a clock fits tightly and is of the kind that was proposed."""
    interval = np.diff(times)
    smooth, timings = spans.by_continuity(interval, receiver.floor), list[Timing]()

    def searches() -> Iterator[Iterable[Timing | None]]:
        steady = steady_clock(times, median((interval / smooth.span)[~smooth.is_gap]), receiver)
        first = [steady, *_level_clocks(times, smooth, receiver)]
        if proposed in ("stagger", "dwell_switch"):  # A faint wave cannot pass for these.
            yield first
            first = []
        yield [*first, *_wave_clocks(times, smooth, receiver)]
        yield (cycle_clock(times, pris, receiver) for pris in spans.by_frame(times, receiver.floor))
        if np.mean(smooth.span > 1) > _SOME_LOSS or smooth.is_gap.mean() > _SOME_LOSS:
            singles = (received := spans.as_received(interval)).pri_series(1)
            if correlation(np.log(singles.x)) > 0.3:
                yield [
                    *_level_clocks(times, received, receiver),
                    *_wave_clocks(times, received, receiver),
                ]
            elif len(singles.x) >= FEWEST:
                yield cycle_clocks(times, singles, None, receiver)
        if can_tabulate(interval):
            yield hopping_clocks(times, receiver)
            yield jitter_clocks(times, receiver)
        if timings and proposed in ("periodic", "sliding"):  # Any clock may count PRIs better.
            yield wave_clocks(times, likeliest(timings).links, receiver)

    best = None
    for search in searches():
        timings += filter(None, search)
        while timings and best is not likeliest(timings):
            best = likeliest(timings)
            timings += filter(None, [_without_empty_places(times, best, receiver)])
        if best and _is_tight(best, receiver) and best.fit.kind == proposed:
            break
    return timings


def _with_flicker_doubted(timing: Timing, receiver: Receiver) -> Timing:
    """Two values in turn are a PRI half way between a quantiser's steps, or as well a stagger."""
    if timing.fit.kind != "constant" or receiver.step <= 3 * receiver.finest:
        return timing
    singles = timing.links.pri_series(1)
    changes = np.abs(np.diff(singles.x))[np.diff(singles.place) < 1.5] / receiver.step
    alternates = np.sum(np.round(changes) == 1) > _ALTERNATING * len(changes)
    return timing._replace(fit=timing.fit._replace(rival="stagger")) if alternates else timing


def fit_clocks(times: Values, receiver: Receiver, proposed: str) -> list[Timing]:
    """The clocks that can be fitted to an emitter's arrival times, given the kind proposed."""
    timings = _every_kind(times, receiver, proposed)
    if not timings or not receiver.step:
        return timings
    rounded = likeliest(timings).fit
    timings = [_with_flicker_doubted(timing, receiver) for timing in timings]
    may_hide_levels = (
        rounded.kind in ("constant", "jitter") and rounded.deviation > receiver.step / 2
    )
    if receiver.is_step_usual and not (may_hide_levels and receiver.step > 3 * receiver.finest):
        return timings
    exact = _every_kind(times, receiver._replace(step=0.0), "")
    best = likeliest(exact or timings)
    # The flicker of a steady clock, with the sums that loss makes, also gives a few levels.
    has_sums = rounded.kind == "constant" and np.ptp(best.fit.numbers.get("levels", 0)) > 0.5
    singles = best.links.pri_series(1).x
    if exact and is_exact_pattern(best.fit, rounded, receiver, singles, proposed):
        return timings if has_sums and best.fit.kind == "hopping" else exact
    return timings
