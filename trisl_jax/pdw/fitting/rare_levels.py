"""Levels that are sent so seldom that a first fit takes them for strays, or for loss."""

import numpy as np

from trisl_jax._host.quantiles import quantile
from trisl_jax.pdw.fitting.levels import RESOLVED, Levels, gathered, peaks
from trisl_jax.pdw.fitting.noise import NUMBER_COST, Noise, Values, thinned
from trisl_jax.pdw.fitting.pri_kinds import hopping_timing, steady_clock
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.renewal import can_tabulate, with_level
from trisl_jax.pdw.fitting.series import MAX_LEVELS, Fit, Flags, Series, nearest
from trisl_jax.pdw.fitting.timings import Timing
from trisl_jax.pdw.fitting.values import hopping_fit

_UNORDERED = ("constant", "hopping")
_RAREST = 0.01
"""The least share of the values that a level has."""
_GLITCHES = 0.03
"""Up to this share of a steady RF or PW may be misread, and always as the same value."""
_FEWEST = 10
_MOST_RARE, _MOST_RARE_SHARE = 4, 0.25
"""How many rare PRIs there may be, and the share of the intervals that they may touch."""
_FLANK = 3 * RESOLVED
"""In deviations. Few values lie between a level and this far from it, unlike in an error's tail."""
_IN_RHYTHM, _IN_RUNS = 0.04, 0.5
"""The shares of a level's returns that come within a quarter of their mean wait. At random it is
a fifth."""


def _levels_of(fit: Fit) -> Values:
    return np.asarray(fit.numbers.get("levels", [fit.numbers["mean"]]))


def _errors(fit: Fit, receiver: Receiver) -> Noise:
    """Wide enough at any value, whether the errors are fixed or relative."""
    return Noise(fit.deviation**2 / 2, fit.deviation**2 / 2, receiver.floor**2)


def _distances(x: Values, level: float, noise: Noise) -> Values:
    return np.abs(x - level) / np.sqrt(noise.variance(level**2))


def _crowds(x: Values, fit: Fit, receiver: Receiver) -> dict[float, Flags]:
    """The rising values at which a fit's misfits crowd, apart from all others, and who is there."""
    noise, left = _errors(fit, receiver), thinned(x[fit.misfit])
    if len(left) < _FEWEST:
        return {}
    found = {}
    for level in peaks(left, noise, receiver, max(_FEWEST / 2, _RAREST * len(left)))[0]:
        distance = _distances(x, level, noise)
        is_there = fit.misfit & (distance < RESOLVED)
        if np.sum(distance < _FLANK) < 1.5 * is_there.sum():
            found[level] = is_there
    return found


def _is_level(is_there: Flags, share: float) -> bool:
    """Whether a crowd is large enough, and comes at random: not as a pause or a mode does."""
    if is_there.sum() < max(share * len(is_there), _FEWEST):
        return False
    waits = np.diff(np.flatnonzero(is_there))
    return bool(_IN_RHYTHM < np.mean(waits <= max(waits.mean() / 4, 1)) < _IN_RUNS)


def with_rare_values(fit: Fit, series: Series, strays: Values, receiver: Receiver) -> Fit | None:
    """A fit of RF or PW with more levels, if there are any that the `strays` do not explain."""
    if fit.kind not in _UNORDERED or fit.objection:
        return None
    x, share = series.x, _GLITCHES if fit.kind == "constant" else _RAREST

    rare = [
        level
        for level, is_there in _crowds(x, fit, receiver).items()
        if _is_level(is_there, share)
        and is_there.sum() > np.sum(_distances(strays, level, _errors(fit, receiver)) < RESOLVED)
    ]
    values = np.sort(np.append(_levels_of(fit), rare))
    if not rare or len(values) > MAX_LEVELS:
        return None
    counts, sums, noise = gathered(x, values, nearest(values, x), receiver)
    return hopping_fit(series, Levels(sums / counts, counts, noise)) if counts.all() else None


def _unordered(timing: Timing, times: Values, receiver: Receiver) -> Timing | None:
    """The clock to which levels may be added. Dwells can be made up of a rare level and loss."""
    if timing.fit.kind == "dwell_switch":
        steady = steady_clock(times, float(quantile(np.diff(times), 0.25)), receiver)
        return steady if steady and steady.fit.misfit.mean() < _MOST_RARE_SHARE else None
    return timing if timing.fit.kind in _UNORDERED and not timing.fit.objection else None


def with_rare_pris(timing: Timing, times: Values, receiver: Receiver) -> Timing | None:
    """A clock with more levels, if there are any."""
    interval, first = np.diff(times), _unordered(timing, times, receiver)
    if not (found := first):
        return None
    for _ in range(_MOST_RARE):
        # The longer ones may be the sums that loss makes of the shortest, so they wait their turn.
        level, is_there = next(iter(_crowds(interval, found.fit, receiver).items()), (0, None))
        share = _RAREST * np.mean(found.links.span < 1.5)
        if is_there is None or not (_is_level(is_there, share) and can_tabulate(interval)):
            break
        known, noise = _levels_of(found.fit), _errors(found.fit, receiver)
        clock, levels = with_level(known, level, noise, interval)
        wider = hopping_timing(clock, levels, times, receiver)
        if not wider or wider.fit.objection:
            break
        # Clocks of other kinds differ in how errors add up, so only what is newly explained counts.
        gains = (wider.links.log_likelihood - found.links.log_likelihood)[found.fit.misfit]
        evidence = found.fit.evidence + gains.sum() - NUMBER_COST
        # A pulse between two rare PRIs was taken for a stray, which makes them seem ordered.
        numbers = {"mean": wider.fit.numbers["mean"], "levels": levels.values}
        found = wider._replace(
            fit=wider.fit._replace(
                kind="hopping", evidence=evidence, numbers=numbers, is_regular=True
            )
        )
    return None if found is first else found
