"""What may hide in values that look random: close levels in a jitter, and a long cycle in hops."""

import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Float

from trisl_jax._host.quantiles import quantile
from trisl_jax.pdw.fitting.cycles import MAX_CYCLE
from trisl_jax.pdw.fitting.noise import NUMBER_COST, Values, median
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.series import AT_ONCE, Fit, Series, nearest

_MOST_CLOSE_LEVELS = 12
_BINS = 96
_EM_STEPS = 16
_MISFIT_A_VALUE = 0.03
"""In nats, what errors that are not quite Gaussian may leave, beyond the bins' own noise."""
_SURE_VALLEYS, _LIKELY_VALLEYS = 4.5, 2.5
"""In standard errors, how many fewer values lie between the levels than at them."""

_FEWEST = 96
_PROBED = 384
"""So many values, a few in a row at a time, are looked for elsewhere."""
_AGREEING = 0.75
"""The share of the returns that must give the very same period, for it to be stated."""
_IN_STEP = 0.9
"""The share of a cycle's values that come again at their places."""
_REPEATED = 22.0
"""In nats. A probe holds three times as much, so that it still shows under loss."""
_DECISIVE = 100.0
"""In nats, what a fit gains from order that is surely there. No proposal outweighs it."""


def _mixture(counts: Values, centres: Values, levels: Values) -> tuple[float, Values]:
    """Equally common levels with one Gaussian error, by EM on a histogram, and their misfit."""
    variance = (np.ptp(levels) / len(levels) / 2) ** 2
    for _ in range(_EM_STEPS):
        squares: Float[np.ndarray, "levels bins"] = (centres - levels[:, None]) ** 2
        bells = np.exp(squares * (-0.5 / variance)) + 1e-9
        shares = bells * (counts / bells.sum(axis=0))
        levels = shares @ centres / shares.sum(axis=1)
        variance = max(np.vdot(shares, squares) / counts.sum(), (centres[1] - centres[0]) ** 2 / 12)
    scale = counts.sum() * (centres[1] - centres[0]) / (len(levels) * np.sqrt(2 * np.pi * variance))
    misfit = scipy.special.rel_entr(counts, scale * bells.sum(axis=0)).sum()
    return misfit + NUMBER_COST / 2 * len(levels), np.sort(levels)


def _valleys(rising: Values, levels: Values) -> float:
    """In standard errors, how far the midpoints fall below both sides. Under one peak, none do."""
    places = np.array([levels[:-1], (levels[:-1] + levels[1:]) / 2, levels[1:]])
    reach = np.diff(levels) / 5
    below, middle, above = rising.searchsorted(places + reach) - rising.searchsorted(places - reach)
    sides = np.minimum(below, above).sum()
    return float((sides - middle.sum()) / np.sqrt(sides + middle.sum() + 1))


def _with_close_levels(fit: Fit, x: Values, receiver: Receiver) -> Fit:
    x = np.sort(x + receiver.step * np.random.default_rng(0).uniform(-0.5, 0.5, len(x)))
    evenly = [quantile(x, (np.arange(n) + 0.5) / n) for n in range(2, _MOST_CLOSE_LEVELS + 1)]
    if not (guesses := [own for own in evenly if _valleys(x, own) > _LIKELY_VALLEYS / 2]):
        return fit
    counts, edges = np.histogram(x, _BINS)
    centres = (edges[1:] + edges[:-1]) / 2
    misfit, levels = min(
        (_mixture(counts, centres, own) for own in guesses), key=lambda own: own[0]
    )
    depth = _valleys(x, levels)
    if depth < _SURE_VALLEYS or misfit > _BINS + _MISFIT_A_VALUE * len(x):
        return fit._replace(rival="hopping") if depth > _LIKELY_VALLEYS else fit
    return fit._replace(
        kind="hopping",
        evidence=fit.evidence + _DECISIVE,
        numbers={"mean": fit.numbers["mean"], "levels": levels},
        deviation=float(np.std(x - levels[nearest(levels, x)])),
    )


def _returns(grid: np.ndarray, slots: np.ndarray, shares: Values) -> np.ndarray:
    """The shifts at which the levels of some slots come again. An empty slot has the level −1."""
    level, offsets = grid[slots], slots - slots[0]
    later = np.lib.stride_tricks.sliding_window_view(grid, len(grid) - offsets[-1])[offsets]
    differs = np.log((1 - _IN_STEP) / (1 - shares[level]))
    agrees = np.log(_IN_STEP / shares[level]) - differs
    evidence = agrees @ (later == level[:, None]) + differs @ (later >= 0)
    return np.flatnonzero(evidence > _REPEATED)


def _with_long_cycle(fit: Fit, series: Series) -> Fit:
    series = series.where(series.place < series.place[0] + AT_ONCE)
    level = nearest(fit.numbers["levels"], series.x)
    slot = np.round(series.place - series.place[0]).astype(int)
    grid = np.full(slot[-1] + 1, -1, np.int8)
    grid[slot] = level
    shares = np.minimum(np.bincount(level) / len(level), _IN_STEP)
    size = round(3 * _REPEATED / np.log(_IN_STEP * len(fit.numbers["levels"])))
    starts = range(0, min(len(slot) - size, _PROBED), size)
    found = [np.diff(_returns(grid, slot[start : start + size], shares)) for start in starts]
    # A miscounted interval makes one return seem two, and loss or a gap hides some.
    found = [own[own > MAX_CYCLE / 2] for own in found]
    if sum(len(own) > 0 for own in found) < max(len(found) / 4, 2):
        return fit
    lags = np.concatenate(found)
    lags = lags[lags < 1.5 * lags.min()]
    is_counted = np.ptp(series.burst) == 0 and np.mean(lags == median(lags)) >= _AGREEING
    numbers = {**fit.numbers, "period": int(median(lags)) if is_counted else None}
    evidence = fit.evidence + _DECISIVE
    return fit._replace(kind="stagger", evidence=evidence, numbers=numbers, is_regular=True)


def with_hidden_order(fit: Fit, series: Series, receiver: Receiver) -> Fit:
    """The same fit, unless the values that it explains are less random than it says."""
    if fit.objection or len(series.x) < _FEWEST:
        return fit
    if fit.kind == "jitter":
        fit = _with_close_levels(fit, series.x, receiver)
    has_no_cycle = fit.kind == "hopping" or (fit.kind == "stagger" and not fit.numbers["period"])
    return _with_long_cycle(fit, series) if has_no_cycle else fit
