"""Clocks whose PRIs are drawn one by one: `jitter` and `hopping`.

If one PRI has the characteristic function g and a share m is lost, an interval has
(1 − m) g / (1 − m g). So one inverse FFT gives its density, over every count of lost pulses.
"""

import math
from typing import NamedTuple

import numpy as np

from trisl_jax._host.quantiles import quantile
from trisl_jax.pdw.fitting.levels import Levels, clusters, joined, peaks
from trisl_jax.pdw.fitting.links import GAP, Links, Loss, log_background
from trisl_jax.pdw.fitting.noise import (
    INLIER,
    NUMBER_COST,
    Noise,
    Values,
    log_sum,
    median,
    or_misfit,
    robust_variance,
    thinned,
)
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.series import AT_ONCE, have_equal_shares, nearest

_TINY = 1e-7
"""A density below this is the FFT's rounding."""
_RINGING = 1e-5
_NARROWEST = 0.03
_WIDEST = {"uniform": 0.5, "gaussian": 0.33}
"""Relative deviations of jitter. Narrower is fitted as a steady clock with errors."""
_WIDEST_LEVEL = 0.03
"""The relative deviation beyond which a cluster of intervals is no level."""
_USUAL_ERROR = 0.01
"""A receiver's relative errors seldom have a larger deviation, so a wider level may be several."""
_FEW_INTERVALS = 250
"""Up to so many intervals show no valleys between close levels."""
_SAMPLE = 1024
"""So many intervals show each of the most levels that there may be some 30 times."""
_ROUNDS = 5
_NEARLY_TWICE = 1.8
_MOST_LEVELS = 32
"""The sums of more levels than this fill every gap between them."""
_MOST_SOUGHT = _MOST_LEVELS + 4
"""The search goes a little further, to show when there are too many."""
_LONGEST = 200
"""In typical intervals. No loss makes longer ones common, and the tables grow with them."""


class Renewal(NamedTuple):
    """A clock, as tables over the length of an interval."""

    step: float
    density: Values
    span: Values
    doubt: Values
    mean: float
    loss: Loss

    @classmethod
    def of_spectrum(cls, one: np.ndarray, step: float, mean: float, loss: Loss) -> "Renewal":
        kept, lost = (1 - loss.share) * one, loss.share * one
        moments = (
            kept
            / (1 - lost)
            * np.array([np.ones_like(one), 1 / (1 - lost), (1 + lost) / (1 - lost) ** 2])
        )
        density, first, second = np.maximum(np.fft.irfft(moments) / step, _TINY)
        span = first / density
        return cls(step, density, span, np.maximum(second / density - span**2, 0), mean, loss)

    def links(self, first: np.ndarray, second: np.ndarray) -> Links:
        interval = second - first
        at = np.minimum(interval / self.step, len(self.density) - 1.001)
        row = at.astype(int)
        density = self.density[row] + (at - row) * (self.density[row + 1] - self.density[row])
        is_gap = interval > (self.loss.longest + 0.5) * self.mean
        is_known = ~is_gap & (density > _RINGING) & (row < len(self.density) - 2)
        row = np.round(at).astype(int)
        usual = interval / self.mean
        span = np.where(is_known, np.clip(self.span[row], usual / 3, 3 * usual), usual)
        return Links(
            interval, np.where(is_known, np.log(density), -np.inf), span, self.doubt[row], is_gap
        )


def _without_gaps(interval: Values) -> Values:
    """Under heavy loss, intervals fall off as an exponential, and ten medians are seldom passed."""
    return interval[interval < GAP * median(interval)]


def can_tabulate(interval: Values) -> bool:
    """Whether the intervals lie close enough together for a table of their density."""
    return bool(_without_gaps(interval).max() < _LONGEST)


def _grid(step: float, interval: Values) -> tuple[int, np.ndarray]:
    """A size that holds the intervals and the tail of their density, and its frequencies."""
    size = 1 << math.ceil(math.log2(max(1.3 * interval.max(), 4 * interval.mean()) / step))
    return size, 2 * np.pi * np.fft.rfftfreq(size, step)


def _jitter_spectrum(
    law: str, mean: np.ndarray, deviation: np.ndarray, omega: np.ndarray, blur: float
) -> np.ndarray:
    if law == "gaussian":
        return np.exp(-1j * omega * mean - 0.5 * (omega * deviation) ** 2)
    box = np.sinc(omega * deviation * 3**0.5 / np.pi)
    return box * np.exp(-1j * omega * mean - 0.5 * (omega * blur) ** 2)


def fit_jitter(interval: Values, law: str, floor: float) -> tuple[Renewal, float]:
    """The likeliest clock with uniform or Gaussian jitter, and the deviation of its PRI."""
    own = _without_gaps(interval)
    shortest, step = quantile(thinned(own), 0.05), 0.02
    size, omega = _grid(step, own)
    blur, at = max(0.8 * step, floor), np.round(own / step).astype(int)
    counts = np.bincount(at)
    rows = np.flatnonzero(counts)
    background = log_background(rows * step)
    edge = 3**0.5 if law == "uniform" else 1.5

    def best(low: np.ndarray, spread: np.ndarray) -> tuple[float, float]:
        low, spread = (each.ravel() for each in np.broadcast_arrays(low, spread))
        spread = np.clip(spread, _NARROWEST, _WIDEST[law])
        mean = (low / (1 - edge * spread))[:, None]
        one = _jitter_spectrum(law, mean, spread[:, None] * mean, omega, blur).astype(np.complex64)
        share = np.clip(1 - mean / own.mean(), 0.002, 0.9).astype(np.float32)
        density = np.fft.irfft((1 - share) * one / (1 - share * one), size)[:, rows] / step
        pick = np.argmax(or_misfit(np.log(np.maximum(density, _TINY)), background) @ counts[rows])
        return low[pick], spread[pick]

    lows = shortest * np.array([[0.8], [0.92], [1.0]])
    low, spread = best(lows, np.geomspace(_NARROWEST, _WIDEST[law], 12))
    for reach in (1, 0.5, 0.2, 0.08):
        offsets = reach * np.linspace(-1, 1, 5)
        low, spread = best(low * np.exp(0.08 * offsets)[:, None], spread * np.exp(0.2 * offsets))
    mean = low / (1 - edge * spread)
    one = _jitter_spectrum(law, np.array(mean), np.array(spread * mean), omega, blur)
    loss = Loss.of_share(1 - mean / own.mean(), len(own))
    return Renewal.of_spectrum(one, step, mean, loss), spread * mean


def _hopping_clock(levels: Levels, interval: Values) -> Renewal:
    values, counts, noise = levels
    deviations = np.sqrt(noise.variance(values**2))
    step = deviations.min() / 1.5
    size, _ = _grid(step, interval)
    rows = np.round(values / step).astype(int)[:, None] + np.arange(-40, 41)
    bells = np.exp(-0.5 * ((rows * step - values[:, None]) / deviations[:, None]) ** 2)
    one = np.bincount(
        (rows % size).ravel(), (bells * (counts / bells.sum(axis=1))[:, None]).ravel(), size
    )
    mean = float(np.average(values, weights=counts))
    loss = Loss.of_share(1 - mean / interval.mean(), len(interval))
    return Renewal.of_spectrum(np.fft.rfft(one / counts.sum()), step, mean, loss)


def _likelihoods(clock: Renewal, interval: Values) -> Values:
    return clock.links(np.zeros(len(interval)), interval).log_likelihood


def _another_level(levels: Levels, clock: Renewal, interval: Values) -> tuple[float, float]:
    """Where a further level, as common as the others, would gain most; and what it would gain."""
    tried = thinned(np.sort(interval[interval < 4 * levels.values[0]]), 192)
    is_new = np.abs(tried - levels.values[nearest(levels.values, tried)])
    tried = tried[is_new > 2.5 * np.sqrt(levels.noise.variance(tried**2))]
    if not len(tried):
        return 0.0, -np.inf
    weight = (1 - clock.loss.share) / (len(levels.values) + 1)
    bells = np.exp(levels.noise.log_density(interval - tried[:, None], tried[:, None] ** 2))
    known = np.exp(_likelihoods(clock, interval))
    gains = np.log1p(weight * (bells / known - 1)).sum(axis=1)
    level = np.average(interval, weights=bells[gains.argmax()] + 1e-30)
    return level, gains.max()


def _levels_by_valleys(groups: list[Values], receiver: Receiver) -> Levels | None:
    """A first guess at the levels, one for each cluster of intervals."""
    sizes = np.array([len(group) for group in groups])
    variance = quantile([robust_variance(g / median(g) - 1, receiver.floor) for g in groups], 0.4)
    if variance >= _WIDEST_LEVEL**2 + receiver.floor**2:
        return None
    values = np.array([median(group) for group in groups])[sizes > 0.2 * quantile(sizes, 0.7)]
    return Levels(values, np.ones(len(values)), Noise(0.0, variance, receiver.floor**2))


def _levels_by_errors(x: Values, receiver: Receiver) -> Levels | None:
    """A first guess that needs no valleys between close levels: each size of error is tried."""
    guesses = []
    for error in np.geomspace(receiver.finest, _WIDEST_LEVEL / 2, 8):
        noise = Noise(0.0, error**2, receiver.floor**2)
        values, _ = peaks(x, noise, receiver, 3)
        if len(values):
            each = noise.log_density(x - values[:, None], values[:, None] ** 2)
            density = log_sum(each) - np.log(len(values))
            evidence = or_misfit(density, 0.0).sum() - NUMBER_COST / 2 * len(values)
            levels = Levels(values, np.ones(len(values)), noise)
            guesses.append((not levels.are_slices(), evidence, levels))
    return max(guesses, key=lambda guess: guess[:2])[2] if guesses else None


def _refit(levels: Levels, clock: Renewal, interval: Values) -> Levels:
    """A step of EM: each level takes its share of each interval, beside the sums of levels."""
    values, counts, noise = levels
    known = np.exp(_likelihoods(clock, interval))
    residual = interval[:, None] - values
    shares = np.exp(noise.log_density(residual, values**2)) * (counts / counts.sum())
    shares *= (1 - clock.loss.share) / known[:, None]
    counts = shares.sum(axis=0) + 1e-9
    values = values + np.sum(shares * residual, axis=0) / counts
    squares = np.sum(shares * (interval[:, None] - values) ** 2, axis=0) / np.maximum(counts - 1, 1)
    # Errors are fixed or relative: whichever leaves the levels' own deviations more alike.
    laws = [
        (squares, lambda v: Noise(v, 0.0, noise.floor)),
        (squares / values**2, lambda v: Noise(0.0, v, noise.floor)),
    ]
    squares, law = min(
        laws,
        key=lambda law: (
            np.average(law[0], weights=counts)
            / np.exp(np.average(np.log(law[0] + 1e-14), weights=counts))
        ),
    )
    return Levels(values, counts, law(float(np.average(squares, weights=counts))))


def _common(levels: Levels, receiver: Receiver) -> Levels | None:
    """Without the rare levels, which early in a fit are mostly sums."""
    values, counts, noise = levels
    kept = counts > max(2.5, 0.2 * quantile(counts, 0.7))
    return joined(Levels(values[kept], counts[kept], noise), receiver) if kept.any() else None


def _settled(levels: Levels | None, own: Values, receiver: Receiver) -> Levels | None:
    """From a first guess, adds levels and refits them in turn. None if fewer than two remain."""
    sample = thinned(own, _SAMPLE)
    for attempt in range(_ROUNDS):
        if not levels:
            return None
        levels = _even(levels)
        clock = _hopping_clock(levels, own)
        while attempt % 2 == 0 and len(levels.values) < _MOST_SOUGHT:
            level, gain = _another_level(levels, clock, sample)
            if gain < NUMBER_COST / 2:
                break
            values = np.sort(np.append(levels.values, level))
            wider = _hopping_clock(more := Levels(values, np.ones(len(values)), levels.noise), own)
            if (
                _likelihoods(wider, sample).sum()
                < _likelihoods(clock, sample).sum() + NUMBER_COST / 2
            ):
                break
            levels, clock = more, wider
        levels = _common(_refit(levels, clock, thinned(own, AT_ONCE)), receiver)
        if levels and levels.are_slices():
            whole = levels.unsliced()
            levels = whole if whole.noise.deviation() < _WIDEST_LEVEL / 2 else levels
    return levels if levels and len(levels.values) > 1 else None


def _evidence(levels: Levels, own: Values) -> float:
    clock = _hopping_clock(_even(levels), own)
    return _likelihoods(clock, thinned(own, _SAMPLE)).sum() - NUMBER_COST * len(levels.values)


def _reach(x: Values, noise: Noise) -> Values:
    """How far errors may move an interval, if it is the sum of several PRIs."""
    return INLIER * np.sqrt(noise.variance(x**2) * np.maximum(x, 1))


def _chance_near(clock: Renewal, x: Values, noise: Noise) -> Values:
    """Of an interval within the errors of each x, however it lies in there.

    A clock's sums are wider than its levels, but errors of arrival times do not add up. By its
    density, a level would gain on a sum at the same place.
    """
    below, reach = np.cumsum(clock.density) * clock.step, _reach(x, noise)
    low, high = np.interp([x - reach, x + reach], np.arange(len(below)) * clock.step, below)
    return high - low


def _recounted(levels: Levels, own: Values) -> tuple[float, Levels]:
    """The evidence of some levels, once each has its share of the intervals near it."""
    values, counts, noise = levels
    seen = np.sum(np.abs(own[:, None] - values) < _reach(values, noise), axis=0)
    for _ in range(2 * _ROUNDS):
        clock = _hopping_clock(levels, own)
        single = (1 - clock.loss.share) * counts / counts.sum()
        counts = seen * single / _chance_near(clock, values, noise) + 1e-9
        levels = levels._replace(counts=counts)
    likelihood = np.log(_chance_near(clock, own, noise) + 1 / len(own)).sum()
    return likelihood - NUMBER_COST * len(values), levels


def _without_sums(levels: Levels, own: Values) -> Levels:
    """Levels are added as if all were equally common. If one prevails, its sums pass for more."""
    values, counts, noise = levels
    apart = np.abs(values[:, None] - np.add.outer(values, values).ravel()).min(axis=1)
    is_sum = apart < _reach(values, noise) / 2
    if have_equal_shares(counts) or not is_sum.any():
        return levels
    choices = (~is_sum | (values < shortest) for shortest in (*values[is_sum], np.inf))
    rivals = (_recounted(Levels(values[kept], counts[kept], noise), own) for kept in choices)
    return max(rivals, key=lambda rival: rival[0])[1]


def fit_hopping(interval: Values, receiver: Receiver) -> tuple[Renewal, Levels] | None:
    """The levels of a PRI, told from their sums by how common they are. None if there are none."""
    own = _without_gaps(interval)
    sample = thinned(own, _SAMPLE)
    short = sample[sample < 1.9 * quantile(sample, 0.03)]  # Too short to be sums.
    groups = clusters(short, receiver, _MOST_LEVELS) if len(short) > _FEW_INTERVALS else []
    guess = _levels_by_valleys(groups, receiver) if groups else _levels_by_errors(short, receiver)
    if not (levels := _settled(guess, own, receiver)):
        return None
    # Close levels with no valley between them pass for one with wide errors, and EM cannot part it.
    if groups and levels.noise.deviation() > max(_USUAL_ERROR, receiver.floor):
        parted = _settled(_levels_by_errors(short, receiver), own, receiver)
        if parted and parted.are_resolved() and _evidence(parted, own) > _evidence(levels, own):
            levels = parted
    levels = _without_sums(levels, thinned(own, AT_ONCE))
    return (_hopping_clock(_even(levels), own), levels) if len(levels.values) > 1 else None


def may_lack_levels(levels: Levels) -> bool:
    """Whether they reach up to their own sums, and are too many to be told from those."""
    values = levels.values
    return len(values) > _MOST_LEVELS and values[-1] > _NEARLY_TWICE * values[0]


def with_level(
    known: Values, level: float, noise: Noise, interval: Values
) -> tuple[Renewal, Levels]:
    """The clock of some levels and one more, each as common as the intervals show."""
    own, values = _without_gaps(interval), np.sort(np.append(known, level))
    is_near = (own[:, None] - values) ** 2 < INLIER**2 * noise.variance(values**2)
    levels = Levels(values, is_near.sum(axis=0) + 1.0, noise)
    for _ in range(_ROUNDS):
        levels = _refit(levels, _hopping_clock(levels, own), thinned(own, AT_ONCE))
    return _hopping_clock(levels, own), levels


def _even(levels: Levels) -> Levels:
    """Equal shares, unless the counts show otherwise: a level among sums is hard to count."""
    is_even = have_equal_shares(levels.counts)
    return levels._replace(counts=np.ones(len(levels.counts))) if is_even else levels
