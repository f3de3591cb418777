"""Finding the levels around which measured values gather, whatever their order."""

from typing import NamedTuple

import numpy as np

from trisl_jax._host.quantiles import quantile
from trisl_jax.pdw.fitting.noise import (
    INLIER,
    Noise,
    Values,
    dither,
    fit_noise,
    median,
    robust_variance,
    thinned,
)
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.series import MAX_LEVELS, Rows, nearest, numbered

_VALLEY = 8.0
"""The log-likelihood ratio from which a dip in density is no accident."""
_RARE = 0.12
"""A cluster with under this share of the typical count is strays."""
_FEWEST = 3
"""So is one of fewer values than this."""
_TOUCHING = 1.5
"""A cluster this much wider and fuller than the others is several levels that touch."""
_APART = 4.3
"""In deviations. The slices of a uniform scatter lie √12 apart."""
_SLICE = 3.9
"""In deviations, the widest that the gap between two such slices usually is."""
_MANY = 8
"""Among so many gaps one is wide by chance, so the typical one must be wide too."""
RESOLVED = 2.5
"""In deviations, the least distance between two levels."""


class Levels(NamedTuple):
    values: Values
    counts: Values
    noise: Noise

    def _gaps(self) -> Values:
        return np.diff(self.values) / np.sqrt(self.noise.variance(self.values[1:] ** 2))

    def are_slices(self) -> bool:
        """Whether so many touch that they are rather the slices of fewer and wider levels."""
        return bool(np.sum(self._gaps() < _SLICE) > max(len(self.values) / 3, 1))

    def unsliced(self) -> "Levels":
        """The same, with one wider level in place of each run that touches."""
        level = numbered(self._gaps() > _APART)
        counts = np.bincount(level, self.counts)
        values = np.bincount(level, self.counts * self.values) / counts
        between = np.average((self.values / values[level] - 1) ** 2, weights=self.counts)
        return Levels(values, counts, self.noise._replace(growing=self.noise.growing + between))

    def are_resolved(self) -> bool:
        """False for levels that all touch, as any broad scatter can be cut into."""
        gaps = self._gaps()
        return bool(np.any(gaps > _APART)) and (len(gaps) < _MANY or median(gaps) > _SLICE)


def _deepest_valley(u: Values) -> int | None:
    """Where to part sorted values: k in a row lie much wider there than on both sides."""
    best, cut = _VALLEY, None
    for k in (3, 6, 12, 24, 48, 96, 192):
        if len(u) < 2 * k + 2:
            break
        width = u[k:] - u[:-k] + 1e-12
        left, right = np.minimum.accumulate(width), np.minimum.accumulate(width[::-1])[::-1]
        ratio = width / np.maximum(left, right)
        at = ratio.argmax()
        depth = k * np.log((1 + ratio[at]) ** 2 / (4 * ratio[at])) - 0.5 * np.log(len(u) / k)
        if depth > best:
            best, cut = depth, at + 1 + int(np.diff(u[at : at + k + 1]).argmax())
    return cut


def clusters(x: Values, receiver: Receiver, most: int = MAX_LEVELS) -> list[Values]:
    """The values in rising groups, parted at valleys of their density; none if over `most`."""
    x = thinned(x)
    u = x + dither(len(x)) * max(receiver.step, 2 * receiver.finest)
    order = np.argsort(u)
    u, pending, found = u[order], [(0, len(x))], list[Values]()
    while pending and len(found) + len(pending) <= most:
        start, stop = pending.pop()
        if cut := _deepest_valley(u[start:stop]):
            pending += [(start + cut, stop), (start, start + cut)]
        else:
            found.append(np.sort(x[order[start:stop]]))
    return [] if pending else found


def peaks(x: Values, noise: Noise, receiver: Receiver, fewest: float) -> tuple[Values, int]:
    """The places where values crowd, given their errors; and how many values lie at none."""
    x, found = np.sort(x), list[float]()
    while len(x) >= fewest and len(found) <= MAX_LEVELS:
        reach = np.sqrt(noise.variance(x**2))
        first, last = np.searchsorted(x, [x - 1.3 * reach, x + 1.3 * reach])
        peak = np.argmax(last - first)
        if last[peak] - first[peak] < fewest:
            break
        found.append(x[first[peak] : last[peak]].mean())
        x = x[np.abs(x - found[-1]) > max(2.3 * reach[peak], receiver.same)]
    return np.sort(found), len(x)


def _part_touching(groups: list[Values], receiver: Receiver) -> Values:
    centres, sizes = np.array([median(g) for g in groups]), np.array([len(g) for g in groups])
    spreads = np.sqrt([robust_variance(g - median(g), receiver.floor) for g in groups])
    spreads = np.maximum(spreads, receiver.floor)
    # Errors may be fixed or relative, so a cluster must be too wide on both counts.
    widths = np.minimum(*(w / quantile(w, 0.35) for w in (spreads, spreads / (centres + 1e-9))))
    parts = np.minimum(widths, 1.15 * sizes / quantile(sizes, 0.35))
    counts = np.where(parts > _TOUCHING, np.round(parts), 1).astype(int)
    pieces = (p for g, n in zip(groups, counts, strict=True) for p in np.array_split(g, n))
    return np.array([median(piece) for piece in pieces])


def joined(levels: Levels, receiver: Receiver) -> Levels:
    """The same, with one level in place of any that the errors do not resolve."""
    values, counts, noise = levels
    least = np.maximum(RESOLVED * np.sqrt(noise.variance(values[1:] ** 2)), receiver.same)
    level = numbered(np.diff(values) > least)
    totals = np.bincount(level, counts)
    return Levels(np.bincount(level, counts * values) / totals, totals, noise)


def gathered(
    x: Values, values: Values, level: Rows, receiver: Receiver
) -> tuple[Values, Values, Noise]:
    """The count and the sum of each level's inliers, and the errors, given each value's level."""
    residual = x - values[level]
    noise = fit_noise(residual, values[level] ** 2, receiver.floor)
    near = residual**2 <= INLIER**2 * noise.variance(values[level] ** 2)
    counts, sums = (np.bincount(level, w, len(values)) for w in (near, near * x))
    return counts, sums, noise


def settle(x: Values, values: Values, receiver: Receiver) -> Levels:
    """Moves each level to the mean of its values, drops rare ones and joins those too close."""
    for _ in range(3):
        level = nearest(values, x)
        counts, sums, noise = gathered(x, values, level, receiver)
        kept = counts >= min(max(_RARE * median(counts[level]), _FEWEST), counts.max())
        values, counts, _ = joined(Levels(sums[kept] / counts[kept], counts[kept], noise), receiver)
    return Levels(values, counts, noise)


def _with_rare(x: Values, levels: Levels, receiver: Receiver) -> Levels:
    """In a short train, a level that came only a few times has no valley to set it apart."""
    closest = levels.values[nearest(levels.values, x)]
    left = x[(x - closest) ** 2 > INLIER**2 * levels.noise.variance(closest**2)]
    doubled = Noise(*(4 * variance for variance in levels.noise))  # Few values have no sharp peak.
    rare, _ = peaks(left, doubled, receiver, max(_FEWEST, _RARE * median(levels.counts)))
    return settle(x, np.sort(np.append(levels.values, rare)), receiver) if len(rare) else levels


def find_levels(x: Values, receiver: Receiver) -> Levels | None:
    """Two to `MAX_LEVELS` rising levels, without the strays; None if there are no such."""
    groups = clusters(x, receiver)
    if len(groups) < 2:
        return None
    levels = _with_rare(x, settle(x, _part_touching(groups, receiver), receiver), receiver)
    return levels if len(levels.values) <= MAX_LEVELS and levels.are_resolved() else None
