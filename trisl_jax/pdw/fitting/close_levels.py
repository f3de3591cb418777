"""Levels so close that their values overlap, and so pass for jitter."""

import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Float

from trisl_jax._host.quantiles import quantile_of_sorted
from trisl_jax.pdw.fitting.levels import RESOLVED
from trisl_jax.pdw.fitting.noise import DECISIVE, NUMBER_COST, Values, dither
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.series import Fit, nearest

_MOST_CLOSE_LEVELS = 12
_BINS = 96
_EM_STEPS = 16
_MISFIT_A_VALUE = 0.03
"""In nats, what errors that are not quite Gaussian may leave, beyond the bins' own noise."""
_SURE_VALLEYS, _LIKELY_VALLEYS = 4.5, 2.5
"""In standard errors, how many fewer values lie between the levels than at them."""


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
    # Closer ones are the halves of one level whose errors are not Gaussian.
    is_resolved = np.diff(np.sort(levels)).min() > RESOLVED * variance**0.5
    return misfit + NUMBER_COST / 2 * len(levels) if is_resolved else np.inf, np.sort(levels)


def _valleys(rising: Values, levels: Values) -> float:
    """In standard errors, how far the midpoints fall below both sides. Under one peak, none do."""
    places = np.array([levels[:-1], (levels[:-1] + levels[1:]) / 2, levels[1:]])
    reach = np.diff(levels) / 5
    below, middle, above = rising.searchsorted(places + reach) - rising.searchsorted(places - reach)
    sides = np.minimum(below, above).sum()
    return float((sides - middle.sum()) / np.sqrt(sides + middle.sum() + 1))


def with_close_levels(fit: Fit, x: Values, receiver: Receiver) -> Fit:
    """The same fit of jitter, unless the values that it explains have valleys between them."""
    x = np.sort(x + receiver.step * dither(len(x)))
    sizes = range(2, _MOST_CLOSE_LEVELS + 1)
    evenly = [quantile_of_sorted(x, (np.arange(n) + 0.5) / n) for n in sizes]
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
        evidence=fit.evidence + DECISIVE,
        numbers={"mean": fit.numbers["mean"], "levels": levels},
        deviation=float(np.std(x - levels[nearest(levels, x)])),
    )
