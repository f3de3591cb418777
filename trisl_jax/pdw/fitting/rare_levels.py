"""Levels that are sent so seldom that a first fit takes them for strays, or for loss."""

import numpy as np

from trisl_jax.pdw.fitting.levels import RESOLVED, Levels, peaks
from trisl_jax.pdw.fitting.noise import INLIER, Noise, Values, fit_noise, thinned
from trisl_jax.pdw.fitting.pri_kinds import hopping_timing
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
_MOST_RARE = 4
_FLANK = 3 * RESOLVED
"""In deviations. Few values lie between a level and this far from it, unlike in an error's tail."""
_IN_RHYTHM, _IN_RUNS = 0.04, 0.5
"""The shares of a level's returns that come soon. At random it is a fifth."""


def _levels_of(fit: Fit) -> Values:
    return np.asarray(fit.numbers.get("levels", [fit.numbers["mean"]]))


def _errors(fit: Fit, receiver: Receiver) -> Noise:
    """Wide enough at any value, whether the errors are fixed or relative."""
    return Noise(fit.deviation**2 / 2, fit.deviation**2 / 2, receiver.floor**2)


def _distances(x: Values, level: float, noise: Noise) -> Values:
    return np.abs(x - level) / np.sqrt(noise.variance(level**2))


def _share_soon(is_there: Flags) -> float:
    """The share of a level's returns that come within a quarter of their mean wait."""
    waits = np.diff(np.flatnonzero(is_there))
    return float(np.mean(waits <= max(waits.mean() / 4, 1)))


def _crowds(x: Values, fit: Fit, receiver: Receiver, share: float) -> list[float]:
    """The rising values at which a fit's misfits crowd, apart from all others and at random."""
    noise, left = _errors(fit, receiver), x[fit.misfit]
    if len(left) < (fewest := max(share * len(x), _FEWEST)):
        return []

    def is_level(level: float) -> bool:
        distance = _distances(x, level, noise)
        is_there = distance < RESOLVED
        if np.sum(is_there & fit.misfit) < fewest:
            return False
        soon = _share_soon(is_there)
        # A steady value that is left in a rhythm, as between bursts, does not hop.
        is_random = soon < _IN_RUNS and (soon > _IN_RHYTHM or fit.kind == "hopping")
        return is_random and np.sum(distance < _FLANK) < 1.5 * is_there.sum()

    sample = thinned(left)
    places, _ = peaks(sample, noise, receiver, fewest * len(sample) / len(left) / 2)
    return list(filter(is_level, places))


def with_rare_values(fit: Fit, series: Series, strays: Values, receiver: Receiver) -> Fit | None:
    """A fit of RF or PW with more levels, if there are any that the `strays` do not explain."""
    if fit.kind not in _UNORDERED or fit.objection:
        return None
    x, share = series.x, _GLITCHES if fit.kind == "constant" else _RAREST

    def count(among: Values, level: float) -> int:
        return int(np.sum(_distances(among, level, _errors(fit, receiver)) < RESOLVED))

    rare = [own for own in _crowds(x, fit, receiver, share) if count(x, own) > count(strays, own)]
    values = np.sort(np.append(_levels_of(fit), rare))
    if not rare or len(values) > MAX_LEVELS:
        return None
    level = nearest(values, x)
    noise = fit_noise(x - values[level], values[level] ** 2, receiver.floor)
    near = (x - values[level]) ** 2 <= INLIER**2 * noise.variance(values[level] ** 2)
    counts, sums = (np.bincount(level, w, len(values)) for w in (near, near * x))
    return hopping_fit(series, Levels(sums / counts, counts, noise)) if counts.all() else None


def with_rare_pris(timing: Timing, times: Values, receiver: Receiver) -> Timing | None:
    """A clock with more levels, if there are any."""
    interval, found = np.diff(times), timing
    if timing.fit.kind not in _UNORDERED or timing.fit.objection:
        return None
    for _ in range(_MOST_RARE):
        # The longer ones may be the sums that loss makes of the shortest, so they wait their turn.
        crowds = _crowds(interval, found.fit, receiver, _RAREST)
        if not crowds or not can_tabulate(interval):
            break
        known, noise = _levels_of(found.fit), _errors(found.fit, receiver)
        clock, levels = with_level(known, crowds[0], noise, interval)
        wider = hopping_timing(clock, levels, times, receiver)
        if not wider or wider.fit.objection:
            break
        # A pulse between two rare PRIs was taken for a stray, which makes them seem ordered.
        numbers = {"mean": wider.fit.numbers["mean"], "levels": levels.values}
        found = wider._replace(
            fit=wider.fit._replace(kind="hopping", numbers=numbers, is_regular=True)
        )
    return None if found is timing else found
