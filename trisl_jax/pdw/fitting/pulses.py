"""A train as the fit takes it: arrival times and readings, beside what the network proposed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from trisl_jax._host.quantiles import quantile
from trisl_jax.pdw.fitting.noise import Values, log_sum
from trisl_jax.pdw.fitting.scan import shared_information, symbols
from trisl_jax.pdw.records import PulseTrain

_DEVIATIONS = 1.5
_CLEARLY = 3.0
"""In nats, by how much the unusual reading of a column of PRIs must win."""
_SHORTEST, _LONGEST_GAP = 1e-6, 1e11
"""In typical intervals."""
_PRECISION = 1e-15
"""A few times that of a float64."""


class Proposal(NamedTuple):
    """What a `modulations` network makes of each window of one train."""

    starts: Int[np.ndarray, " windows"]
    logits: Float[np.ndarray, "windows 3 kinds+1"]
    """Calibrated, for PRI, RF and PW. The last class is a mixture of emitters."""
    is_true: Float[np.ndarray, "windows window"]
    """The sieve's log-odds that each pulse is the emitter's."""


class Pulses(NamedTuple):
    times: Values
    values: Float[np.ndarray, "n 2"]
    """RF and PW, NaN where not measured."""
    sieve: Values
    window: Int[np.ndarray, " n"]
    logits: Float[np.ndarray, "windows 3 kinds+1"]
    has_units: Sequence[bool]
    is_timed: bool
    """False if there are no arrival times, and `times` only count the pulses."""

    def part(self, start: int, stop: int) -> "Pulses":
        fields = ("times", "values", "sieve", "window")
        return self._replace(**{name: getattr(self, name)[start:stop] for name in fields})

    def _chances(self, classes: slice) -> np.ndarray:
        logits = self.logits[self.window[0] : self.window[-1] + 1].mean(axis=0)[:, classes]
        return np.exp(logits - log_sum(logits.T)[:, None])

    @property
    def prior(self) -> Float[np.ndarray, "3 kinds"]:
        """The proposed chance of each kind."""
        return self._chances(slice(-1))

    @property
    def looks_mixed(self) -> bool:
        present = [self.is_timed, *np.isfinite(self.values).any(axis=0)]
        return bool(np.average(self._chances(slice(None))[:, -1], weights=present) >= 0.5)


def _holds_time_since_last(intervals: Values, values: np.ndarray, sieve: Values) -> bool:
    """Whether each row holds the interval before its pulse, and not the one after it.

    Read the wrong way, fragments of intervals remain once the false pulses are out, and the steps
    of RF and PW say less of which intervals are long.
    """
    is_own = sieve > 0
    if is_own.sum() < 2:
        return False
    ends = np.cumsum(intervals)
    readings = [np.diff(times[is_own]) for times in (ends - intervals, ends)]
    is_split = np.diff(np.flatnonzero(is_own)) > 1
    if is_split.any() and not is_split.all():
        shortest = quantile(readings[0][~is_split], 0.1)
        after, before = (np.clip(own / shortest, 0.5, 1) for own in readings)
        if abs(np.sum(before - after)) > _DEVIATIONS * np.linalg.norm(before - after) + 0.2:
            return bool(before.sum() > after.sum())
    steps = [np.diff(x) for x in values[is_own].T if np.isfinite(x).any()]
    steps = [symbols(step, 1e-3 * np.nanmax(np.abs(step), initial=0) + 1e-30) for step in steps]

    def dependence(own: Values) -> float:
        is_long = own > 1.2 * quantile(own, 0.3)
        return sum(shared_information(step, is_long) for step in steps)

    return dependence(readings[1]) > dependence(readings[0]) + _CLEARLY


def _summable(intervals: Values) -> Values:
    """The same, but for any so far from the rest that they would vanish from a sum, or swamp it."""
    intervals = np.minimum(intervals, _LONGEST_GAP * (typical := quantile(intervals, 0.75)))
    return np.maximum(intervals, max(_SHORTEST * typical, _PRECISION * intervals.sum()))


def pulses_of(train: PulseTrain, proposal: Proposal) -> Pulses:
    """Joins a train and its proposal."""
    pdw, row = np.asarray(train.pdw, float), np.arange(len(train.pdw))
    window = np.searchsorted(proposal.starts, row, side="right") - 1
    sieve = proposal.is_true[window, row - proposal.starts[window]].astype(float)
    measured = np.isfinite(pdw) if train.measured is None else train.measured
    values = np.where(measured[:, 1:], pdw[:, 1:], np.nan)
    is_timed = bool(np.isfinite(pdw[:, 0]).all())
    intervals = _summable(pdw[:, 0]) if is_timed else np.ones(len(pdw))
    times = np.cumsum(intervals)
    # A table of arrival times gives no interval after its last pulse, and leaves no doubt.
    if not (measured[-1, 0] and _holds_time_since_last(intervals, values, sieve)):
        times = np.append(0, times[:-1])
    has_units = [unit is not None for unit in train.units]
    return Pulses(times, values, sieve, window, proposal.logits.astype(float), has_units, is_timed)
