"""The density of readings along one axis, in units of their error, and its valleys."""

import numpy as np
from jaxtyping import Float

from trisl_jax.pdw.deinterleaving.capture import Values

_LEAST_REACH = 0.7
_NEIGHBOURS = 4
"""On either side. Where readings are sparse, a window widens until it holds so many."""
_MOST_KNOTS = 400
"""At more places than this, a density that is narrow enough is interpolated."""
_DOUBT = 0.7
"""Of the square root of a count, whose deviation is one half."""


def _windows(ordered: Values, places: Values) -> tuple[Values, Values]:
    """How many readings lie about each place, and in what width."""
    at, last = ordered.searchsorted(places), len(ordered) - 1
    below = np.where(at >= _NEIGHBOURS, places - ordered[np.maximum(at - _NEIGHBOURS, 0)], np.inf)
    above = ordered[np.minimum(at + _NEIGHBOURS - 1, last)] - places
    above[at + _NEIGHBOURS - 1 > last] = np.inf
    reach = np.maximum(np.minimum(np.minimum(below, above), ordered[-1] - ordered[0]), _LEAST_REACH)
    counts = ordered.searchsorted(places + reach, "right") - ordered.searchsorted(places - reach)
    return counts, 2 * reach


def log_density(ordered: Values, places: Values) -> Values:
    """At any places. It has heavy tails, so no reading is impossible."""
    knots = places
    if (
        len(places) > _MOST_KNOTS
        and (span := np.nanmax(places) - np.nanmin(places)) < len(places) / 8
    ):
        knots = np.nanmin(places) + np.arange(0, span + 1, 0.5)
    counts, widths = _windows(ordered, knots)
    found = np.log((np.maximum(counts - 1, 0) + 0.3) / (widths * len(ordered)))
    return found if knots is places else np.interp(places, knots, found)


def _knots(ordered: Values) -> Values:
    """Readings at least half an error apart, and the middles of the gaps between them."""
    own = ordered[np.append(True, np.diff(np.floor(2 * (ordered - ordered[0]))) > 0)]
    knots = np.empty(2 * len(own) - 1)
    knots[::2], knots[1::2] = own, (own[1:] + own[:-1]) / 2
    return knots


def valleys(ordered: Values) -> tuple[Float[np.ndarray, " valleys"], Float[np.ndarray, " valleys"]]:
    """Where the density is surely lower than on both sides, and by what factor."""
    if ordered[-1] - ordered[0] < 2 * _LEAST_REACH:
        return np.empty(0), np.empty(0)
    knots = _knots(ordered)
    counts, widths = _windows(ordered, knots)
    least = np.maximum(np.sqrt(counts) - _DOUBT, 0) ** 2 / widths
    most = (np.sqrt(counts) + _DOUBT) ** 2 / widths
    places, depths, spans = [], [], [(0, len(knots))]
    while spans:
        start, stop = spans.pop()
        own = least[start:stop]
        rims = np.minimum(np.maximum.accumulate(own), np.maximum.accumulate(own[::-1])[::-1])
        factors = rims / most[start:stop]
        if factors[deepest := int(factors.argmax())] > 1.3:
            places.append(knots[start + deepest])
            depths.append(factors[deepest])
            spans += [(start, start + deepest), (start + deepest + 1, stop)]
    order = np.argsort(places)
    return np.array(places)[order], np.array(depths)[order]
