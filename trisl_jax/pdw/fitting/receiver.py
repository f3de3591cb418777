"""What is put down to the receiver and not to the emitter: small scatter, and a quantiser."""

from typing import NamedTuple

import numpy as np

from trisl_jax.pdw.fitting.noise import Values, thinned
from trisl_jax.pdw.fitting.series import have_equal_shares


class Rulings(NamedTuple):
    """For one parameter. Shares are of its typical value; the rest is in µs or MHz."""

    finest_share: float
    """Errors smaller than this are taken to be this large."""
    steady_share: float
    """Independent scatter up to this deviation is `constant`, and above it `jitter`."""
    steady: float
    """So is scatter up to this, where units are known."""
    drift_share: float
    """A steady value may wander by this much, and still be one mode."""
    usual_step_share: float
    usual_step: float
    """A quantiser is seldom coarser than these two."""
    coarsest_step_share: float
    coarsest_step: float
    """And never coarser than these."""
    most_round_levels: int
    """Up to so many equally common values on adjacent steps may be `hopping`, and not rounding."""


RULINGS = {
    "pri": Rulings(1e-3, 0.012, 0.055, 0.004, 0.014, 0.05, 0.15, np.inf, 8),
    "rf": Rulings(3e-5, 0.002, 0.0, 5e-4, 0.001, 5.0, 0.005, np.inf, 64),
    "pw": Rulings(1e-3, 0.012, 0.055, 0.012, 0.25, 0.5, 2.0, 1.0, 8),
}
"""Scatter is `constant` to 1% and `jitter` from 1.4% (in RF 0.1% and 0.3%): these lie between."""

_FINE_STEP = 0.05
"""A step under this share of the value may be a quantiser's, however long it is."""
_COUNTED_STEPS = 30
"""Over more steps than this, the error of the step itself would put a value off the grid."""
_TICK_US, _TICK_SHARE = 1.0, 0.35
"""A counter of arrival times may tick this slowly, even if that is such a share of the PRI."""
_EVENLY_SPACED = 5
"""Up to so many values on a grid that misses zero are an emitter's levels."""
_FLICKER = 0.85
"""In steps, the deviation of values that fall evenly on three adjacent ones."""


class Receiver(NamedTuple):
    """The rulings for one parameter of one train, in units of its typical value."""

    finest: float
    steady: float
    drift: float
    step: float
    """Of the quantiser; 0 if there is none."""
    is_step_usual: bool
    most_round_levels: int

    @property
    def floor(self) -> float:
        """The deviation below which a closer fit means nothing."""
        return max(self.finest, self.step / 2)

    @property
    def same(self) -> float:
        """The distance within which two levels are one."""
        return max(3 * self.finest, 1.01 * self.step)

    def is_steady(self, deviation: float) -> bool:
        unrounded = deviation**2 - self.step**2 / 12
        return unrounded <= self.steady**2 or deviation <= _FLICKER * self.step


def quantiser_step(x: Values, *, from_zero: bool) -> float:
    """The step of the grid that most values lie on, or 0. One value alone shows no grid."""
    values, counts = np.unique(np.round(thinned(x), 7), return_counts=True)
    values, counts = values[counts > 1], counts[counts > 1]
    apart = np.diff(values[values < 8])  # The step is not known well enough to count up to a gap.
    apart = apart[apart > 2e-6]  # Less is float32's rounding of one value.
    if not len(apart) or counts.sum() < 0.7 * len(thinned(x)):
        return 0.0
    step = apart[apart < 1.5 * apart.min()].mean()
    apart = apart[apart < _COUNTED_STEPS * step]
    if from_zero and step > 0.01 and values[0] < 2:
        apart = values[values < min(max(_COUNTED_STEPS * step, 2), 8)]
    off_grid = np.abs(apart / step - np.round(apart / step))
    return float(step) if np.sum(off_grid < 0.02) > 0.9 * len(off_grid) else 0.0


def _scatters_about_steps(x: Values, step: float) -> bool:
    """Evenly spaced levels, finely measured, lie near a grid. A quantiser's readings lie on it."""
    distinct = np.unique(np.round(thinned(x), 7))
    return len(distinct) > 4 * (1 + int(np.sum(np.diff(distinct) > step / 2)))


def _offset_step(x: Values) -> float:
    """The step of a grid that misses zero, as after a bias is taken off; or 0.

    An emitter's levels may be evenly spaced too, but they are few, or equally common.
    """
    step = quantiser_step(x, from_zero=False)
    values, counts = np.unique(np.round(thinned(x), 7), return_counts=True)
    adjacent = np.flatnonzero(np.abs(np.diff(values) - step) < 0.1 * step)
    counts = counts[np.union1d(adjacent, adjacent + 1)]
    return step if len(counts) > _EVENLY_SPACED and not have_equal_shares(counts) else 0.0


def receiver_of(name: str, x: Values, unit: float | None) -> Receiver:
    """The receiver behind one parameter's values.

    Args:
        name: "pri", "rf" or "pw".
        x: The values, or the intervals, divided by a typical one.
        unit: That typical value in µs or MHz, or None if the table states no unit.
    """
    rulings = RULINGS[name]
    step = quantiser_step(x, from_zero=name != "rf")
    if name == "pw" and not step:
        step = _offset_step(x)
    if step and name != "pri" and _scatters_about_steps(x, step):
        step = 0.0
    is_long = unit and step * unit > 1.01 * rulings.coarsest_step and step > _FINE_STEP
    is_tick = name == "pri" and unit and step * unit <= 1.01 * _TICK_US and step <= _TICK_SHARE
    if (step > rulings.coarsest_step_share or is_long) and not is_tick:
        step = 0.0
    steady, usual = rulings.steady_share, rulings.usual_step_share
    if unit:
        steady = max(steady, rulings.steady / unit)
        usual = max(usual * (name == "pri"), rulings.usual_step / unit)
    return Receiver(
        rulings.finest_share,
        steady,
        rulings.drift_share,
        step,
        step <= 1.01 * usual or x.min() == 0,
        rulings.most_round_levels,
    )
