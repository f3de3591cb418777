"""Measured values, such as a PRI or a width: which of them belong to a class, and what they say.

Distances are counted in tolerances, which are about what another receiver would change.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Bool, Float, Int

from trisl_jax.models.decisions import within

Labels = Int[np.ndarray, " n"]
Values = Float[np.ndarray, " n"]
ByClass = Float[np.ndarray, "n classes"]

_STEADY = 2.0
_STEADY_IF_TELLING = 6.0
"""The widest spread of a value that a class holds steady. One that parts classes may be wider."""
_LEAST_SPREAD = 0.5
_LEAST_LIMIT = 3.5
_OWN_REJECTED = 1e-3
_WORST_EVIDENCE = -9.0
_TELLING = 2.5
"""In nats, what a value must say of examples that were left out, for it to count."""
_UNTESTED = 0.1
"""The weight of a value that cannot be put to that test, as a class has only one example."""
_FINENESS = (1, 4, 16)
_FINER_GAIN = 4.0
"""In nats, what differences within a tolerance must add for them to count."""


class Gauge(NamedTuple):
    """How closely a value can be trusted."""

    tolerance: float
    """As a share of the value."""
    unit: str = ""
    weight: float = 1.0
    """Less than 1 for one of several values that say much the same."""
    knee: float = 1e-20
    """Under this size, the tolerance no longer shrinks with the value."""


class Taught(NamedTuple):
    """One value, as the labelled examples had it."""

    examples: Float[np.ndarray, "classes most"]
    """NaN fills the rows."""
    tolerance: np.float32
    knee: np.float32
    weight: np.float32
    """Its say in the choice among the classes."""
    fineness: np.float32
    """That choice heeds differences down to a tolerance over this."""

    def _places(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(np.asarray(values, float) / float(self.knee)) / float(self.tolerance)

    def _members(self) -> list[Values]:
        return [own[np.isfinite(own)] for own in self._places(self.examples)]

    def _spreads(self, share: float) -> Float[np.ndarray, " classes"]:
        """A quantile of the distances within each class, as a Gaussian's deviation; or NaN."""
        apart = [scipy.spatial.distance.pdist(own[:, None]) for own in self._members()]
        found = np.array([np.quantile(own, share) if len(own) else np.nan for own in apart])
        return found / (2 * scipy.special.erfinv(share))

    def steady(self) -> Bool[np.ndarray, " classes"]:
        return self._spreads(0.75) <= (_STEADY_IF_TELLING if self.weight else _STEADY)

    def nearest(self, value: float, label: int) -> float:
        """The class's example that is closest to a value."""
        own = np.asarray(self.examples[label])
        return float(own[np.nanargmin(np.abs(own - value))])

    def familiarity(self, values: Values) -> ByClass:
        """By the distance to each class's nearest example, against a prediction interval."""
        found, places = np.ones((len(values), len(self.examples))), self._places(values)
        members, spreads = self._members(), np.maximum(self._spreads(0.75), _LEAST_SPREAD)
        for k in np.flatnonzero(self.steady()):
            reach = spreads[k] * scipy.special.stdtrit(len(members[k]) - 1, 1 - _OWN_REJECTED)
            distance = np.abs(places[:, None] - members[k]).min(axis=1)
            found[:, k] = within(np.nan_to_num(distance), max(reach, _LEAST_LIMIT))
        return found

    def evidence(self, values: Values, labels: Labels | None = None) -> ByClass:
        """The weighted log-likelihood of each class against that of any class.

        With `labels`, the values are the examples' own, and each is left out of its class.
        """
        density = np.full((len(values), len(self.examples)), np.nan)
        widths, places = np.fmax(self._spreads(0.5), 1 / self.fineness), self._places(values)
        for k, own in enumerate(self._members()):
            if len(own):  # Student's t, for three degrees of freedom, around each example.
                total = np.sum((1 + ((places[:, None] - own) / widths[k]) ** 2 / 3) ** -2, axis=1)
                itself = (labels == k) * (len(own) > 1)
                density[:, k] = np.maximum(total - itself, 1e-12) / (len(own) - itself) / widths[k]
        usual = np.nansum(density, axis=1) / np.maximum(np.isfinite(density).sum(axis=1), 1)
        ratios = np.nan_to_num(np.log(density / (usual[:, None] + 1e-300)))
        return self.weight * np.maximum(ratios, _WORST_EVIDENCE)


def _loss(logits: ByClass, labels: Labels) -> Values:
    return -scipy.special.log_softmax(logits, axis=-1)[np.arange(len(labels)), labels]


def _taught(
    values: Values, labels: Labels, gauge: Gauge, fineness: float, by_kind: ByClass
) -> Taught:
    """With a weight, if for examples that were left out the value adds to what the kinds say."""
    counts = np.bincount(labels)
    examples = np.full((len(counts), counts.max()), np.nan, np.float32)
    for k, count in enumerate(counts):
        examples[k, :count] = values[labels == k]
    taught = Taught(examples, *np.array([gauge.tolerance, gauge.knee, 1, fineness], np.float32))
    is_tested = np.isfinite(examples).sum(axis=1)[labels] > 1
    with_value = by_kind + taught.evidence(values, labels)
    gain = (_loss(by_kind, labels) - _loss(with_value, labels)) @ is_tested
    is_untested = np.any((counts[labels] == 1) & np.isfinite(values))
    share = 1 if gain > _TELLING else _UNTESTED * is_untested
    return taught._replace(weight=np.float32(gauge.weight * share))


def fit(
    values: Mapping[str, Values], labels: Labels, gauges: Mapping[str, Gauge], by_kind: ByClass
) -> dict[str, Taught]:
    """The values that some class holds steady, or that tell classes apart.

    Args:
        by_kind: What the examples' kinds say of each class. Values count only where that leaves
            doubt, and fine differences only where coarse ones do too.
    """
    best, least = dict[str, Taught](), np.inf
    for fineness in _FINENESS if np.bincount(labels).min() > 1 else _FINENESS[:1]:
        found = {n: _taught(v, labels, gauges[n], fineness, by_kind) for n, v in values.items()}
        logits = by_kind + sum(own.evidence(values[name], labels) for name, own in found.items())
        loss = _loss(logits, labels).sum()
        if loss < 0.8 * least - _FINER_GAIN:
            best, least = found, loss
    return {name: own for name, own in best.items() if own.weight or own.steady().any()}
