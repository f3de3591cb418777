"""Finding the levels around which measured values gather."""

import numpy as np
from jaxtyping import Float

Values = Float[np.ndarray, " n"]

_WIDE_GAP = 17
"""In median spacings. Within one level, such a gap comes once in a hundred thousand."""


def _width(group: Values) -> float:
    return float(np.ptp(np.quantile(group, [0.05, 0.95])))


def _usual_size(groups: list[Values]) -> float:
    """The size of the group in which the typical value lies."""
    sizes = [len(group) for group in groups]
    return float(np.median(np.repeat(sizes, sizes)))


def _gather(u: Values, same: float) -> list[Values]:
    """Groups of sorted values. Every level has the same relative noise, and so the same width."""
    gaps = np.diff(u)
    pieces = np.split(u, np.flatnonzero(gaps > max(_WIDE_GAP * np.median(gaps), same)) + 1)
    usual = _usual_size(pieces)
    pieces = [piece for piece in pieces if len(piece) > 0.12 * usual]
    noise = np.quantile([_width(piece) for piece in pieces if len(piece) >= 0.4 * usual], 0.3)
    groups = pieces[:1]
    for piece in pieces[1:]:
        if piece.mean() - groups[-1].mean() < 0.8 * noise:
            groups[-1] = np.append(groups[-1], piece)
        else:
            groups.append(piece)
    levels = []
    for group in groups:  # Levels that touch make one group, twice as wide or more.
        touching = max(round(_width(group) / max(1.1 * noise, same)), 1) if len(group) >= 40 else 1
        levels += np.split(
            group, np.searchsorted(group, np.linspace(group[0], group[-1], touching + 1)[1:-1])
        )
    return [level for level in levels if len(level)]


def find_levels(values: Values, same: float, *, intervals: bool = False) -> Values:
    """The rising levels, without the strays.

    Args:
        same: The relative distance within which two values are of one level.
        intervals: Whether loss may have joined two values. A rare level that is the sum of two
            others is then left out.
    """
    if len(values) < 4 or values.max() <= 0:
        return np.unique(values)
    groups = _gather(np.sort(np.log(np.maximum(values, 1e-4 * values.max()))), same)
    levels = np.array([np.exp(group).mean() for group in groups])
    if not intervals:
        return levels
    is_sum = np.abs(np.add.outer(levels, levels).ravel() / levels[:, None] - 1).min(axis=1) < 0.008
    is_rare = np.array([len(group) for group in groups]) < 0.5 * _usual_size(groups)
    return levels[~(is_sum & is_rare)]
