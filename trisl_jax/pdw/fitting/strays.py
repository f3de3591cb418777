"""Which pulses are the emitter's: the chain of them that its clock and its values like best."""

import numpy as np
from jaxtyping import Float

from trisl_jax._host.quantiles import quantile
from trisl_jax.pdw.fitting.links import Clock, log_background
from trisl_jax.pdw.fitting.noise import MISFIT, Values, median
from trisl_jax.pdw.fitting.paths import EachPiece, Totals, best_path
from trisl_jax.pdw.fitting.series import Flags, pieces

_REACH = 8
"""How many pulses back a pulse looks for the emitter's last."""
_NEAR = (0.003, 0.03)
"""For RF and PW, the relative distance within which two values are alike."""
_MOST_ODDS = 6.0
"""In nats, the most that one value can say for or against its pulse."""


def value_odds(values: Float[np.ndarray, "n 2"], is_own: Flags) -> Values:
    """The log-odds, from its RF and PW, that each pulse is the emitter's. A NaN says nothing."""
    odds = np.zeros(len(is_own))
    for x, reach in zip(values.T, _NEAR, strict=True):
        if np.isfinite(x[is_own]).any():
            odds += _odds(x / (np.nanmedian(x[is_own]) or 1), is_own, reach)
    return odds


def _odds(x: Values, is_own: Flags, reach: float) -> Values:
    """From how many of each side lie near a value. Strays at least fill the range evenly."""
    known = np.isfinite(x)
    own, strays = np.sort(x[known & is_own]), np.sort(x[known & ~is_own])
    if len(own) < 2:
        return np.zeros(len(x))
    reach_each = np.maximum(
        reach * np.maximum(np.abs(x), 0.5), 4 * np.ptp(quantile(own, [0.05, 0.95])) / len(own)
    )
    near_own, near_strays = (
        np.diff(np.searchsorted(side, [x - reach_each, x + reach_each]), axis=0)[0]
        for side in (own, strays)
    )
    even = np.minimum(2 * reach_each / (np.ptp(x[known]) + 1e-12), 1)
    own_share = (near_own - is_own + 0.1 * even) / len(own)
    stray_share = (near_strays - ~is_own + 8 * even) / (len(strays) + 8)
    odds = np.log(np.maximum(own_share, 1e-12) / np.maximum(stray_share, even / 2))
    return np.where(known, np.clip(odds, -_MOST_ODDS, _MOST_ODDS), 0)


def stray_rate(times: Values, is_own: Flags) -> float:
    """Strays in a unit of time, with any long silence left out."""
    interval = np.diff(times)
    return (np.sum(~is_own) + 1) / np.minimum(interval, 300 * median(interval)).sum()


def _link_scores(clock: Clock, times: Values, rows: slice) -> np.ndarray:
    earlier = np.arange(rows.start, rows.stop) - np.arange(1, _REACH + 1)[:, None]
    first = times[np.maximum(earlier, 0)]
    scores = clock.links(first, np.broadcast_to(times[rows], first.shape)).log_likelihood
    scores[-1] = log_background(times[rows] - first[-1]) + np.log(MISFIT)  # Or any further.
    return np.where(earlier < 0, np.log(MISFIT), scores)


def link_scores(clock: Clock, times: Values) -> Float[np.ndarray, "reach n"]:
    """For each pulse, the likelihood that the emitter's last was so many before it."""
    return np.hstack([_link_scores(clock, times, rows) for rows in pieces(len(times))])


def best_chain(
    scores: Float[np.ndarray, "reach n"], odds: Values, rate: float
) -> tuple[Flags, float]:
    """The emitter's pulses, and the log-likelihood ratio of that against all being strays.

    Args:
        scores: From `link_scores`.
        odds: For each pulse, the log-likelihood ratio of its values.
        rate: Of the strays, which arrive at random.
    """
    scores = scores + (odds - np.log(rate))
    # The state is the number of strays since the emitter's last pulse.
    states = np.arange(_REACH)
    by_a_stray = np.where(np.minimum(states + 1, _REACH - 1)[:, None] == states, 0, -np.inf)

    def advance(total: Totals, row: EachPiece) -> Totals:
        linked = np.max(total + scores.take(row, axis=1), axis=0, keepdims=True)
        return np.concatenate([linked, total[:-2], total[-2:].max(axis=0, keepdims=True)])

    def entry(state: EachPiece, row: EachPiece) -> Totals:
        return np.where(state, by_a_stray.take(state, axis=1), scores.take(row, axis=1))

    is_own = best_path(advance, entry, *scores.shape) == 0
    rows = np.flatnonzero(is_own)
    back = np.minimum(np.diff(rows, prepend=-1), _REACH) - 1
    return is_own, float(scores[back, rows].sum())
