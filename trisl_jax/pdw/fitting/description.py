"""One description of a whole train: its clock, its own pulses, and the pattern of each value."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from trisl_jax._host.quantiles import quantile
from trisl_jax.pdw.fitting import strays
from trisl_jax.pdw.fitting.chance import DeadTime, Gamma, Lognormal
from trisl_jax.pdw.fitting.choice import Parameter, checked, choose
from trisl_jax.pdw.fitting.close_levels import with_close_levels
from trisl_jax.pdw.fitting.levels import clusters
from trisl_jax.pdw.fitting.links import Clock, Links
from trisl_jax.pdw.fitting.long_cycles import with_long_cycle
from trisl_jax.pdw.fitting.noise import INLIER
from trisl_jax.pdw.fitting.pri import fit_clocks
from trisl_jax.pdw.fitting.pulses import Pulses
from trisl_jax.pdw.fitting.rare_levels import with_rare_pris, with_rare_values
from trisl_jax.pdw.fitting.receiver import Receiver, receiver_of
from trisl_jax.pdw.fitting.series import (
    AT_ONCE,
    CLUTTER,
    NO_CLOCK,
    STRUCTURE,
    Fit,
    Flags,
    Rows,
    Series,
    nearest,
)
from trisl_jax.pdw.fitting.timings import UNBROKEN, Timing
from trisl_jax.pdw.fitting.values import fit_values
from trisl_jax.pdw.records import PARAMETERS
from trisl_jax.pdw.simulation.patterns import KINDS

_FEWEST = 16
"""The emitter's own pulses, or the readings of one parameter, that a fit needs."""
_FEWEST_FOR_ORDER = 96
_MOST_VALLEYS = 24
"""Values that fall into more groups are no jitter, but more levels than can be fitted."""
_ROUNDS = 4
_SETTLED = 0.01
"""If fewer than this share of the pulses change sides, the clock is not fitted again."""
_CLOCK_EVIDENCE = 12.0
"""In nats, by how much a clock must beat random arrivals. A short train needs less."""
_MOSTLY_LOST = 0.6
_SURE_ODDS = 2.0
_MOST_UNSURE = 0.3
"""The share of the pulses of which the sieve may be unsure, if the clock cannot help it."""
_FEW_STRAYS = 0.03


class Description(NamedTuple):
    parameters: Mapping[str, Parameter]
    """Those of `pri`, `rf` and `pw` that could be fitted."""
    is_own: Flags
    missing_ratio: float | None
    clock: Clock | None = None
    """It counts time from the first pulse, in units of the PRI's `scale`."""

    @property
    def objections(self) -> set[str]:
        return {parameter.fit.objection for parameter in self.parameters.values()} - {""}

    def unexplained(self) -> Flags:
        """Strays, pulses off the clock on both sides, and those with a value off its pattern."""
        flags = ~self.is_own
        for name, (fit, *_, rows) in self.parameters.items():
            misfit = fit.misfit
            if name == "pri":
                misfit = np.append(misfit, True) & np.append(True, misfit)
            flags[rows[misfit]] = True
        return flags

    def count_unexplained(self) -> int:
        """Those, and each pulse that starts the clock's count anew, as after a pause."""
        flags, pri = self.unexplained(), self.parameters.get("pri")
        if pri and pri.fit.kind in UNBROKEN:
            flags[pri.rows[1:]] |= pri.fit.misfit & ~flags[pri.rows[:-1]]
        return int(flags.sum())


class _Clocked(NamedTuple):
    """A clock, and the pulses that are on it."""

    parameter: Parameter
    timing: Timing
    is_own: Flags

    def times(self, pulses: Pulses) -> np.ndarray:
        """Of all the pulses, as the clock counts them."""
        return (pulses.times - pulses.times[0]) / self.parameter.scale

    def over(self, pulses: Pulses, is_own: Flags) -> "_Clocked":
        """The same clock, with other pulses on it."""
        timing = self.timing.over(self.times(pulses)[is_own])
        gain = timing.links.log_likelihood.sum() - self.timing.links.log_likelihood.sum()
        fit = timing.fit._replace(evidence=timing.fit.evidence + gain)
        parameter = self.parameter._replace(fit=checked(fit), rows=np.flatnonzero(is_own))
        return _Clocked(parameter, timing._replace(fit=fit), is_own)


def _with_hidden_order(fit: Fit, series: Series, rows: Rows, receiver: Receiver) -> Fit:
    """The same fit, unless the values that it explains, at those rows, are less random."""
    if fit.objection or len(rows) < _FEWEST_FOR_ORDER:
        return fit
    if fit.kind == "jitter":
        if not clusters(series.x, receiver, _MOST_VALLEYS):
            return fit._replace(objection=STRUCTURE)
        fit = with_close_levels(fit, series.x, receiver)
    has_no_cycle = fit.kind == "hopping" or (fit.kind == "stagger" and not fit.numbers["period"])
    return with_long_cycle(fit, series, rows) if has_no_cycle else fit


def _fit_clock(pulses: Pulses, is_own: Flags) -> _Clocked | None:
    interval, prior = np.diff(pulses.times[is_own]), pulses.prior[0]
    scale = float(quantile(interval, 0.25))
    receiver = receiver_of("pri", interval / scale, scale if pulses.has_units[0] else None)
    times = (pulses.times[is_own] - pulses.times[0]) / scale
    if not (timings := fit_clocks(times, receiver, KINDS[prior.argmax()])):
        return None
    fits = [timing.fit for timing in timings]
    timing = timings[best := choose(fits, prior)[0]]
    links = timing.links
    fit = _with_hidden_order(fits[best], links.pri_series(1), links.up_to(1), receiver)
    chances = choose([fit, *fits], prior)[1]
    parameter = Parameter(checked(fit), chances, scale, receiver, np.flatnonzero(is_own))
    return _Clocked(parameter, timing._replace(fit=fit), is_own)


def _claim(pulses: Pulses, found: _Clocked, *, is_first: bool) -> Flags:
    """The pulses that the clock, their values and the sieve together give to the emitter."""
    timing, is_own, times = found.timing, found.is_own, found.times(pulses)
    if is_own.all() and not timing.fit.misfit.any():
        return is_own
    scores = strays.link_scores(timing.clock, times)
    sieve = pulses.sieve - np.log(is_own.sum() / (np.sum(~is_own) + 1))
    sieve = np.clip(sieve, -1, 1) if timing.is_sharp else np.clip(sieve / 2, -3, 3)
    if timing.is_sharp and is_first:
        # The clock goes first and without the values, or a level that the sieve lost stays lost.
        rate = max(strays.stray_rate(times, is_own), 0.01)
        is_own, _ = strays.best_chain(scores, sieve, rate)
    odds = sieve + strays.value_odds(pulses.values, is_own)
    return strays.best_chain(scores, odds, strays.stray_rate(times, is_own))[0]


def _settle_clock(pulses: Pulses, is_own: Flags) -> _Clocked | None:
    """Fits the clock to the emitter's pulses, and chooses those by the clock, in turn."""
    found = _fit_clock(pulses, is_own)
    for attempt in range(_ROUNDS - 1):
        if not found or (is_own := _claim(pulses, found, is_first=not attempt)).sum() < _FEWEST:
            break
        if np.mean(is_own != found.is_own) < _SETTLED:
            return found.over(pulses, is_own)
        found = _fit_clock(pulses, is_own) or found
    return found


def _with_rare_pris(pulses: Pulses, found: _Clocked) -> _Clocked:
    """It comes once the strays are known, since an echo's intervals crowd as a level's do."""
    parameter, timing, is_own = found
    if not (wider := with_rare_pris(timing, found.times(pulses)[is_own], parameter.receiver)):
        return found
    links = wider.links
    fit = _with_hidden_order(wider.fit, links.pri_series(1), links.up_to(1), parameter.receiver)
    best, chances = choose([timing.fit, fit], pulses.prior[0])
    if best == 0:
        return found
    found = _Clocked(parameter._replace(chances=chances), wider._replace(fit=fit), is_own)
    return found.over(pulses, _claim(pulses, found, is_first=False))


def _could_be_own(pulses: Pulses, is_own: Flags) -> Flags:
    """The emitter's pulses, and those whose values do not speak against them."""
    return is_own | (strays.value_odds(pulses.values, is_own) > -1)


def _beats_chance(pulses: Pulses, found: _Clocked) -> bool:
    """Whether the clock explains the arrivals better than random ones do, strays and all."""
    if found.timing.is_sharp and found.timing.links.near.mean() > 0.7 and found.is_own.mean() > 0.4:
        return True
    head = pulses.part(0, AT_ONCE // 2)
    times, is_own = found.times(head), found.is_own[: len(head.times)]
    if is_own.sum() < _FEWEST:
        return False
    odds, alike = strays.value_odds(head.values, is_own), _could_be_own(head, is_own)

    def likelihood(clock: Clock, own: Flags) -> float:
        rate = strays.stray_rate(times, own)
        _, ratio = strays.best_chain(strays.link_scores(clock, times), odds, rate)
        return ratio + len(times) * np.log(rate) - np.sum(~own)

    by_clock, interval = likelihood(found.timing.clock, is_own), np.diff(times[alike])
    # The last two laws can come close to a wide jitter with loss, so they get no head start,
    # unless the clock has to call most of its pulses lost.
    is_mostly_lost = (found.timing.links.missing_share() or 0) > _MOSTLY_LOST
    margin = min(_CLOCK_EVIDENCE, len(times) / 30)
    rivals: list[tuple[Clock, float]] = [(Gamma.fit(interval), margin)]
    rivals += [(law.fit(interval), margin * is_mostly_lost) for law in (DeadTime, Lognormal)]
    return all(by_clock > likelihood(law, alike) + start for law, start in rivals)


def _is_guesswork(pulses: Pulses, found: _Clocked) -> bool:
    """Whether many strays are told from the emitter neither by their values nor by their times."""
    is_unsure = np.mean(np.abs(pulses.sieve) < _SURE_ODDS) > _MOST_UNSURE
    return is_unsure and not found.timing.is_sharp and np.mean(~found.is_own) > _FEW_STRAYS


def _fit_value(pulses: Pulses, name: str, is_own: Flags, places: Series) -> Parameter | None:
    number = PARAMETERS.index(name)
    x, prior = pulses.values[is_own, number - 1], pulses.prior[number]
    known = np.isfinite(x)
    if known.sum() < _FEWEST:
        return None
    scale = float(np.median(x[known]) or x[known].max() or 1)
    series = places._replace(x=x / scale).where(known)
    receiver = receiver_of(name, series.x, scale if pulses.has_units[number] else None)
    fits = fit_values(series, receiver, KINDS[prior.argmax()])
    plain = fits[choose(fits, prior)[0]]
    if wider := with_rare_values(
        plain, series, pulses.values[~is_own, number - 1] / scale, receiver
    ):
        fits.append(wider)
        plain = fits[choose(fits, prior)[0]]
    rows = np.flatnonzero(~plain.misfit)
    fit = _with_hidden_order(plain, series.where(rows), rows, receiver)
    if plain.kind == "jitter" != fit.kind:  # The outer levels reach beyond a jitter's edges.
        residual = series.x - fit.numbers["levels"][nearest(fit.numbers["levels"], series.x)]
        fit = fit._replace(misfit=np.abs(residual) > INLIER * fit.deviation)
    chances = choose([fit, *fits], prior)[1]
    return Parameter(checked(fit), chances, scale, receiver, np.flatnonzero(is_own)[known])


def _fit_values(pulses: Pulses, is_own: Flags, links: Links) -> dict[str, Parameter]:
    places = links.series(pulses.times[is_own])
    found = {name: _fit_value(pulses, name, is_own, places) for name in PARAMETERS[1:]}
    return {name: parameter for name, parameter in found.items() if parameter}


def _without_clock(pulses: Pulses, is_own: Flags, found: _Clocked | None) -> Description:
    """RF and PW of pulses whose arrival times say nothing, taken as if none were lost."""
    own = pulses.times[is_own] / quantile(np.diff(pulses.times[is_own]), 0.25)
    parameters = _fit_values(pulses, is_own, Gamma.fit(np.diff(own)).links(own[:-1], own[1:]))
    if found:
        fit = found.parameter.fit
        fit = fit._replace(objection=NO_CLOCK, misfit=np.zeros_like(fit.misfit))
        parameters = {"pri": found.parameter._replace(fit=fit), **parameters}
    return Description(parameters, is_own, None)


def describe(pulses: Pulses) -> Description:
    """The likeliest description of a train, which may carry objections."""
    everyone = np.ones(len(pulses.times), bool)
    if not pulses.is_timed:
        return _without_clock(pulses, everyone, None)
    sieved = pulses.sieve > 0 if np.sum(pulses.sieve > 0) >= _FEWEST else everyone
    found = _settle_clock(pulses, sieved)
    if not (found and _beats_chance(pulses, found)):
        return _without_clock(pulses, _could_be_own(pulses, sieved), found)
    parameter, timing, is_own = found = _with_rare_pris(pulses, found)
    if _is_guesswork(pulses, found):
        parameter = parameter._replace(fit=parameter.fit._replace(objection=CLUTTER))
    parameters = {"pri": parameter, **_fit_values(pulses, is_own, timing.links)}
    return Description(parameters, is_own, timing.missing_share(), timing.clock)
