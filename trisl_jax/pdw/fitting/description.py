"""One description of a whole train: its clock, its own pulses, and the pattern of each value."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from trisl_jax.pdw.fitting import pri, strays
from trisl_jax.pdw.fitting.links import Links
from trisl_jax.pdw.fitting.noise import Values, log_sum_exp
from trisl_jax.pdw.fitting.pulses import Pulses
from trisl_jax.pdw.fitting.receiver import Receiver, receiver_of
from trisl_jax.pdw.fitting.renewal import NoClock
from trisl_jax.pdw.fitting.series import STRUCTURE, Fit, Flags, Series, numbered
from trisl_jax.pdw.fitting.values import fit_values
from trisl_jax.pdw.patterns import KINDS
from trisl_jax.pdw.records import PARAMETERS

NO_CLOCK = "no clock"
"""The objection to every kind of PRI, if random arrivals fit as well."""

CLUTTER = "clutter"
"""The objection to a loose clock, if it has had to choose which pulses are its own."""

_SURE_ODDS = 2.0
_MOST_UNSURE = 0.3
_FEW_STRAYS = 0.03
_FEWEST = 16
"""The emitter's own pulses, or the readings of one parameter, that a fit needs."""
_ROUNDS = 4
_LEAST_PRIOR = 1e-4
"""However sure the network is, every kind keeps this chance."""
_TEMPER = 2.0
"""Divides evidence, since the patterns are only close to what emitters do."""
_UNFITTED = 12.0
"""In nats, how far a kind that could not be fitted lies behind the best."""
_MOST_MISFIT = 0.15
_RIVAL = 1.0
_CLOCK_EVIDENCE = 12.0
_SCALED = ("mean", "levels", "range", "jitter_width")


class Parameter(NamedTuple):
    """What was found of PRI, RF or PW."""

    fit: Fit
    chances: Float[np.ndarray, " kinds"]
    scale: float
    """The typical value, in whose units the fit is."""
    receiver: Receiver
    rows: np.ndarray
    """The pulses that the fit's `misfit` speaks of."""

    def numbers(self) -> dict[str, Any]:
        """In the train's own units."""
        return {k: v * self.scale if k in _SCALED else v for k, v in self.fit.numbers.items()}


class Description(NamedTuple):
    parameters: Mapping[str, Parameter]
    """Those of `pri`, `rf` and `pw` that could be fitted."""
    is_own: Flags
    missing_ratio: float | None

    @property
    def evidence(self) -> float:
        return sum(parameter.fit.evidence for parameter in self.parameters.values())

    def unexplained(self) -> Flags:
        """Strays, pulses off the clock on both sides, and those with a value off its pattern."""
        flags = ~self.is_own
        for name, (fit, *_, rows) in self.parameters.items():
            misfit = fit.misfit
            if name == "pri":
                misfit = np.append(misfit, True) & np.append(True, misfit)
            flags[rows[misfit]] = True
        return flags


def _choose(fits: Sequence[Fit], prior: Values) -> tuple[int, Values]:
    """The likeliest fit once the proposal is counted, and the chance of each kind."""
    kinds = np.array([KINDS.index(fit.kind) for fit in fits])
    evidence = np.array([fit.evidence for fit in fits]) / _TEMPER
    # Enough levels imitate any pattern, so they lose their claim if they leave one over.
    evidence[["levels" in fit.numbers and fit.objection == STRUCTURE for fit in fits]] = (
        evidence.min() - 99
    )
    by_kind = np.full(len(KINDS), -np.inf)
    np.maximum.at(by_kind, kinds, evidence)
    prior = np.log(np.maximum(prior, _LEAST_PRIOR))
    best = int(np.argmax(evidence + prior[kinds]))
    if fits[best].objection == STRUCTURE:  # The fit has nothing better to offer.
        return best, np.exp(prior - log_sum_exp(prior))
    scores = np.maximum(by_kind, evidence[best] - _UNFITTED) + prior
    if fits[best].rival:
        scores[KINDS.index(fits[best].rival)] = scores.max() - _RIVAL
    return best, np.exp(scores - log_sum_exp(scores))


def _checked(fit: Fit) -> Fit:
    is_poor = fit.misfit.mean() > _MOST_MISFIT
    return fit._replace(objection=STRUCTURE) if is_poor and not fit.objection else fit


def missing_share(links: Links) -> float | None:
    """The share lost between the first and the last pulse of each burst."""
    near = ~links.is_gap
    # Both ends of a burst are there by definition, so only the places between them count.
    bursts = np.sum(np.bincount(numbered(links.is_gap)[1:], near) > 0)
    places = np.maximum(links.span[near], 1).sum() - bursts
    return float(max(1 - (near.sum() - bursts) / places, 0)) if places >= 1 else None


def _fit_clock(pulses: Pulses, is_own: Flags) -> tuple[Parameter, pri.Timing] | None:
    interval = np.diff(pulses.times[is_own])
    scale = float(np.quantile(interval, 0.25))
    receiver = receiver_of("pri", interval / scale, scale if pulses.has_units[0] else None)
    times = (pulses.times[is_own] - pulses.times[0]) / scale
    if not (timings := pri.fit_clocks(times, receiver, KINDS[pulses.prior[0].argmax()])):
        return None
    best, chances = _choose([timing.fit for timing in timings], pulses.prior[0])
    fit = _checked(timings[best].fit)
    return Parameter(fit, chances, scale, receiver, np.flatnonzero(is_own)), timings[best]


def _fit_value(pulses: Pulses, name: str, is_own: Flags, places: Series) -> Parameter | None:
    number = PARAMETERS.index(name)
    x = pulses.values[is_own, number - 1]
    known = np.isfinite(x)
    if known.sum() < _FEWEST:
        return None
    scale = float(np.median(x[known]) or x[known].max() or 1)
    series = places._replace(x=x / scale).where(known)
    receiver = receiver_of(name, series.x, scale if pulses.has_units[number] else None)
    fits = fit_values(series, receiver, KINDS[pulses.prior[number].argmax()])
    best, chances = _choose(fits, pulses.prior[number])
    return Parameter(_checked(fits[best]), chances, scale, receiver, np.flatnonzero(is_own)[known])


def _fit_values(pulses: Pulses, is_own: Flags, links: Links) -> dict[str, Parameter]:
    places = links.series(pulses.times[is_own])
    found = {name: _fit_value(pulses, name, is_own, places) for name in PARAMETERS[1:]}
    return {name: parameter for name, parameter in found.items() if parameter}


def _odds(pulses: Pulses, is_own: Flags) -> Values:
    """What each pulse's RF and PW say of whose it is."""
    odds = np.zeros(len(is_own))
    for x, reach in zip(pulses.values.T, (0.003, 0.03), strict=True):
        if np.isfinite(x[is_own]).any():
            odds += strays.value_odds(x / (np.nanmedian(x[is_own]) or 1), is_own, reach)
    return odds


def _without_clock(pulses: Pulses, is_own: Flags, found: Parameter | None) -> Description:
    """RF and PW of pulses whose arrival times say nothing, taken as if none were lost."""
    own = pulses.times[is_own] / np.quantile(np.diff(pulses.times[is_own]), 0.25)
    parameters = _fit_values(pulses, is_own, NoClock.fit(np.diff(own)).links(own[:-1], own[1:]))
    if found:
        fit = found.fit._replace(objection=NO_CLOCK, misfit=np.zeros_like(found.fit.misfit))
        parameters = {"pri": found._replace(fit=fit), **parameters}
    return Description(parameters, is_own, None)


def _settle_clock(pulses: Pulses, is_own: Flags) -> tuple[Parameter, pri.Timing, Flags] | None:
    """Fits the clock to the emitter's pulses, and chooses those by the clock, in turn."""
    settled = None
    for attempt in range(_ROUNDS):
        if is_own.sum() < _FEWEST or not (found := _fit_clock(pulses, is_own)):
            break
        parameter, timing = found
        settled = (parameter, timing, is_own)
        if attempt == _ROUNDS - 1:
            break
        times, rate = (pulses.times - pulses.times[0]) / parameter.scale, None
        sieve = pulses.sieve - np.log(is_own.sum() / (np.sum(~is_own) + 1))
        # The clock goes first with little help, or a level that the sieve lost would stay lost.
        is_tight = timing.is_sharp
        chain = is_own
        if is_tight and not attempt:
            rate = max(strays.stray_rate(times, is_own), 0.01)
            chain, _ = strays.best_chain(timing.clock, times, np.clip(sieve, -1, 1), rate)
        odds = _odds(pulses, chain) + (
            np.clip(sieve, -1, 1) if is_tight else np.clip(sieve / 2, -3, 3)
        )
        chain, _ = strays.best_chain(timing.clock, times, odds, strays.stray_rate(times, chain))
        moved = np.mean(chain != is_own)
        if not moved or chain.sum() < _FEWEST:
            break
        is_own = chain
        if moved < 0.01:
            timing = timing.over(times[is_own])
            parameter = parameter._replace(fit=_checked(timing.fit), rows=np.flatnonzero(is_own))
            return parameter, timing, is_own
    return settled


def _has_clock(pulses: Pulses, parameter: Parameter, timing: pri.Timing, is_own: Flags) -> bool:
    """Whether the clock explains the arrivals better than chance, strays and all."""
    if timing.is_sharp and timing.links.near.mean() > 0.7 and is_own.mean() > 0.4:
        return True
    times, odds = (pulses.times - pulses.times[0]) / parameter.scale, _odds(pulses, is_own)
    alike = is_own | (odds > -1)

    def likelihood(clock: Any, own: Flags) -> float:
        rate = strays.stray_rate(times, own)
        return (
            strays.best_chain(clock, times, odds, rate)[1]
            + len(times) * np.log(rate)
            - np.sum(~own)
        )

    chance = NoClock.fit(np.diff(times[alike]))
    margin = min(_CLOCK_EVIDENCE, len(times) / 30)
    return likelihood(timing.clock, is_own) > likelihood(chance, alike) + margin


def _is_guesswork(pulses: Pulses, timing: pri.Timing, is_own: Flags) -> bool:
    """Whether many strays are told from the emitter neither by their values nor by their times."""
    is_unsure = np.abs(pulses.sieve) < _SURE_ODDS
    return (
        not timing.is_sharp and is_unsure.mean() > _MOST_UNSURE and np.mean(~is_own) > _FEW_STRAYS
    )


def describe(pulses: Pulses) -> Description:
    """The likeliest description of a train, which may carry objections."""
    everyone = np.ones(len(pulses.times), bool)
    sieved = pulses.sieve > 0 if np.sum(pulses.sieve > 0) >= _FEWEST else everyone
    if not pulses.is_timed:
        return _without_clock(pulses, everyone, None)
    settled = _settle_clock(pulses, sieved)
    if not settled:
        return _without_clock(pulses, sieved, None)
    parameter, timing, is_own = settled
    if not _has_clock(pulses, *settled):
        return _without_clock(pulses, sieved | (_odds(pulses, sieved) > -1), parameter)
    if _is_guesswork(pulses, timing, is_own):
        parameter = parameter._replace(fit=parameter.fit._replace(objection=CLUTTER))
    parameters = {"pri": parameter, **_fit_values(pulses, is_own, timing.links)}
    return Description(parameters, is_own, missing_share(timing.links))
