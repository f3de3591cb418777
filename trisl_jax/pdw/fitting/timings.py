"""A clock, with what it makes of the intervals between an emitter's pulses."""

import dataclasses
from typing import Any, NamedTuple

from trisl_jax.pdw.fitting.clocks import Deterministic, Frame, Held, Swept
from trisl_jax.pdw.fitting.links import Clock, Links
from trisl_jax.pdw.fitting.noise import Values
from trisl_jax.pdw.fitting.series import STRUCTURE, Fit

FEWEST = 12
"""Intervals that a guess needs."""
UNBROKEN = ("constant", "stagger", "hopping")
"""The kinds of PRI whose clocks explain every interval. Others may miss one at a switch."""
_SHARP = 0.06
"""The relative error up to which a clock tells strays by their times."""
_MOSTLY_GAPS = 0.35
"""A clock that takes more of the intervals than this for gaps has not explained the train."""


class Timing(NamedTuple):
    """A clock, and how it fits the intervals between the emitter's pulses."""

    fit: Fit
    clock: Clock
    links: Links

    @property
    def is_sharp(self) -> bool:
        """Whether it foretells each arrival so closely that a stray seldom passes for one."""
        return isinstance(self.clock, Deterministic) and self.fit.deviation < _SHARP

    def missing_share(self) -> float | None:
        """Pauses, which the clock cannot count out, are left out as gaps are."""
        is_gap = self.links.is_gap | (self.links.misfit & (self.fit.kind in UNBROKEN))
        return dataclasses.replace(self.links, is_gap=is_gap).missing_share()

    def over(self, times: Values) -> "Timing":
        """The same clock, with the mean and the misfits that these pulses give it."""
        links = self.clock.links(times[:-1], times[1:])
        pattern, mean, misfit = getattr(self.clock, "pattern", None), links.mean_pri, links.misfit
        if isinstance(pattern, Frame) and self.fit.kind == "stagger":
            mean = pattern.lattice.pris.mean()
        elif isinstance(pattern, Held) and len(pattern.pris) == 1:
            mean = links.interval[links.near].sum() / links.span[links.near].sum()
        elif isinstance(pattern, Swept):  # A wave places its resets only roughly.
            misfit = misfit & ~pattern.wave.is_near_reset(
                (times[1:] + times[:-1]) / 2 / pattern.unit
            )
        fit = self.fit._replace(numbers={**self.fit.numbers, "mean": mean}, misfit=misfit)
        return Timing(fit, self.clock, links)


def timing_of(
    clock: Clock, times: Values, kind: str, numbers: dict[str, Any], cost: float, **more: Any
) -> Timing | None:
    """Holds a clock against the times. `more` are fields of the `Fit`. None if it explains few."""
    links = clock.links(times[:-1], times[1:])
    if links.near.sum() < FEWEST:
        return None
    if isinstance(clock, Deterministic):
        more["deviation"] = clock.noise.deviation(links.mean_pri**2)
    if links.is_gap.mean() > _MOSTLY_GAPS:
        more["objection"] = STRUCTURE
    fit = Fit(kind, links.log_likelihood.sum() - cost, numbers, misfit=links.misfit, **more)
    return Timing(fit, clock, links).over(times)


def likeliest(timings: list[Timing]) -> Timing:
    return max(timings, key=lambda timing: timing.fit.evidence)
