"""What each of a user's classes is like: the kinds that it shows, and the values that it holds.

An example that is unlike its closest class in either is `unknown`. Where classes differ in their
kinds or values, those also weigh in the choice among them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Bool, Float, Int

from trisl_jax.models import values
from trisl_jax.models.decisions import FAMILIAR, Decisions, within
from trisl_jax.models.values import Gauge, Taught

Labels = Int[np.ndarray, " n"]
Matrix = Any
"""An array of NumPy or of JAX."""

MOST_TAUGHT = 40
"""The labelled examples of each class that a profile is made from."""
STRAYS_CHECKED = 64
"""The unlabelled examples that are measured, to find a group that matches no label."""

_USUAL_SHARE = 0.1
"""A kind counts in full once a class shows it this often."""
_LEAST_CHANCE = 0.1
"""That an example's kind is a usual one."""
_RAREST = 0.01
"""The share that any kind keeps in a class, so that no one kind rules the class out."""
_SCATTERED = 0.15
"""If this share of a class's examples have a kind that no other has, it may show any kind."""
_LEAST_BY_SHAPE = 0.01
"""Where values count, the probability that every class keeps, however sure the classifier is."""
_SURE = 0.9
_AS_UNLIKE = 1.5
"""Of values within this ratio of the least familiarity, a reason names the plainest."""
_PARTED = 0.3
"""In nats, the lead by which values tell an example from another class."""


class Traits(NamedTuple):
    """What a shipped model finds in some examples."""

    kinds: Float[np.ndarray, "n aspects kinds"]
    """The chance of each kind, in each aspect. The last kind is none of the others."""
    values: Mapping[str, Float[np.ndarray, " n"]]
    """NaN where an example has no such value, or it could not be measured."""

    def rows(self, rows: Any) -> "Traits":
        return jax.tree.map(lambda array: array[rows], self)


class Words(NamedTuple):
    """The names with which a reason is given."""

    classes: Sequence[str]
    aspects: Sequence[str]
    kinds: Sequence[str]
    units: Mapping[str, str]
    """Of each value, from the plainest on."""


class Profiles(NamedTuple):
    """The profiles of all the classes. Their arrays are leaves of the model that holds them."""

    usual: Float[Matrix, "classes aspects kinds"]
    """How usual each kind is, from 0 to 1."""
    least: Float[Matrix, ""]
    """The least chance of a usual kind, in every aspect, for an example to be familiar."""
    shares: Float[Matrix, "classes aspects kinds"]
    """The likelihood of each kind. It is 1 throughout where kinds have no say in the choice."""
    values: Mapping[str, Mapping[str, Matrix]] = {}
    """The fields of a `Taught`, for each value that is steady in a class or tells classes apart."""

    def taught(self) -> dict[str, Taught]:
        return {name: Taught(**jax.device_get(dict(own))) for name, own in self.values.items()}

    def only_rejecting(self) -> "Profiles":
        """The same, with no say in the choice among the classes."""
        silent = {name: {**own, "weight": np.float32(0)} for name, own in self.values.items()}
        return self._replace(shares=np.ones(self.shares.shape, np.float32), values=silent)

    def kind_evidence(self, kinds: Float[Matrix, "n aspects kinds"]) -> Float[Matrix, "n classes"]:
        xp = kinds.__array_namespace__()
        return xp.log(xp.sum(kinds[:, None] * xp.asarray(self.shares)[None], axis=-1)).sum(axis=-1)

    def kind_familiarity(
        self, kinds: Float[Matrix, "n aspects kinds"]
    ) -> Float[Matrix, "n classes aspects"]:
        xp = kinds.__array_namespace__()
        chance = xp.sum(kinds[:, None] * xp.asarray(self.usual)[None], axis=-1)
        return within(xp.asarray(self.least), chance)

    def on_kinds(self, logits: jax.Array, kinds: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The pure part: a classifier's logits with the kinds' say, and each one's familiarity."""
        logits += self.kind_evidence(kinds)
        by_class = self.kind_familiarity(kinds).min(axis=-1)
        return logits, by_class[np.arange(len(logits)), logits.argmax(axis=-1)]

    def _familiarity(self, traits: Traits) -> Float[np.ndarray, "n classes traits"]:
        """In each aspect, and then in each value."""
        each = [own.familiarity(traits.values[name]) for name, own in self.taught().items()]
        return np.dstack([self.kind_familiarity(traits.kinds), *each])

    def _reason(self, traits: Traits, label: int, each: np.ndarray, words: Words) -> str:
        """Why one example is not of a class. `each` is its familiarity in every trait."""
        own, aspects = words.classes[label], len(words.aspects)
        trait = int(np.argmin(each[:aspects] if each[:aspects].min() < FAMILIAR else each))
        if trait < aspects:
            kind = words.kinds[traits.kinds[trait].argmax()]
            return f"Its {words.aspects[trait]} is {kind}, which {own} never showed."
        of_values = dict(zip(self.values, each[aspects:], strict=True))
        worst = min(_AS_UNLIKE * each[trait], FAMILIAR)
        name = next(name for name in words.units if of_values.get(name, 1) <= worst)
        value, unit = float(traits.values[name]), f" {words.units[name]}".rstrip()
        held = Taught(**self.values[name]).nearest(value, label)
        return f"Its {name} is {value:.5g}{unit}, where {own} has {held:.5g}{unit}."

    def logits(self, by_shape: Float[np.ndarray, "n classes"], traits: Traits) -> np.ndarray:
        """A classifier's logits with the say of the kinds and the values."""
        weighed = {name: own for name, own in self.taught().items() if own.weight}
        if weighed:  # It may have learnt a receiver's noise as a stand-in for a value.
            by_shape = np.log(scipy.special.softmax(by_shape, axis=-1) + _LEAST_BY_SHAPE)
        evidence = sum(own.evidence(traits.values[name]) for name, own in weighed.items())
        return by_shape + self.kind_evidence(traits.kinds) + evidence

    def _unmeasured(self, traits: Traits, label: int) -> str | None:
        """A value that one example lacks, and by which its closest class is told from others."""
        for name, own in self.taught().items():
            if own.weight and np.isnan(traits.values[name]) and own.steady()[label]:
                return name
        return None

    def decide(
        self, by_shape: Float[np.ndarray, "n classes"], traits: Traits, words: Words
    ) -> tuple[Decisions, list[str]]:
        """The final answers, and for each that is `unknown` the reason."""
        chances = scipy.special.softmax(self.logits(by_shape, traits), axis=-1)
        closest = chances.argmax(axis=-1)
        each, reasons = self._familiarity(traits), [""] * len(closest)
        familiarity = each[np.arange(len(closest)), closest].min(axis=-1)
        blamed = _least_unlike(each, len(words.aspects), chances)
        for row in np.flatnonzero(familiarity < FAMILIAR):
            label = blamed[row] if each[row, blamed[row]].min() < FAMILIAR else closest[row]
            reasons[row] = self._reason(traits.rows(row), label, each[row, label], words)
        for row in np.flatnonzero((familiarity >= FAMILIAR) & (chances.max(axis=-1) < _SURE)):
            if name := self._unmeasured(traits.rows(row), closest[row]):
                familiarity[row] = 0
                reasons[row] = f"Its {name} could not be measured, and the classes differ in that."
        return Decisions(chances, familiarity), reasons

    def are_strays(self, kinds: Float[np.ndarray, "n aspects kinds"]) -> Bool[np.ndarray, " n"]:
        """Which examples have the kinds of no class."""
        return self.kind_familiarity(kinds).min(axis=-1).max(axis=-1) < FAMILIAR

    def stray_reasons(self, traits: Traits, words: Words) -> list[str]:
        """For each example that is unlike every class, why it is not of the least unlike."""
        each = self._familiarity(traits)
        closest = _least_unlike(each, len(words.aspects), each.prod(axis=-1))
        return [
            self._reason(traits.rows(row), closest[row], each[row, closest[row]], words)
            for row in np.flatnonzero(each.min(axis=-1).max(axis=-1) < FAMILIAR)
        ]

    def twins(self, traits: Traits, labels: Labels) -> Int[np.ndarray, " classes"]:
        """A group for each class. Those of one group share their kinds, and values part them."""
        classes = len(self.usual)
        members = np.eye(classes)[labels] / np.bincount(labels)
        is_like = members.T @ self.kind_familiarity(traits.kinds).min(axis=-1) >= FAMILIAR
        evidence = np.zeros((len(labels), classes))
        for name, own in self.taught().items():
            evidence += own._replace(fineness=np.float32(1)).evidence(traits.values[name], labels)
        lead = evidence[np.arange(len(labels)), labels, None] - evidence
        is_parted = (members.T @ (lead > _PARTED) >= _SURE) | np.eye(classes, dtype=bool)
        _, groups = scipy.sparse.csgraph.connected_components(is_like & is_like.T)
        is_whole = [is_parted[np.ix_(groups == own, groups == own)].all() for own in groups]
        return np.where(is_whole, groups, classes + np.arange(classes))


def _least_unlike(each: np.ndarray, aspects: int, chances: np.ndarray) -> Labels:
    """For each example, the likeliest of the classes that show its kinds, or else of all."""
    has_kinds = each[..., :aspects].min(axis=-1) >= FAMILIAR
    return np.argmax(np.where(has_kinds, 1, 1e-30) * (chances + 1e-20), axis=-1)


def _usual(kinds: Float[np.ndarray, "n aspects kinds"]) -> Float[np.ndarray, "aspects kinds"]:
    """How usual each kind is among the examples of one class."""

    def of_shares(shares: np.ndarray) -> np.ndarray:
        return np.minimum(shares / _USUAL_SHARE, 1) ** 2

    usual, others = of_shares(kinds.mean(axis=0)), kinds.sum(axis=0) - kinds
    if len(kinds) > 1:
        is_alone = np.sum(kinds * of_shares(others / (len(kinds) - 1)), axis=-1) < _LEAST_CHANCE
        usual[is_alone.mean(axis=0) > _SCATTERED, :-1] = 1
    return usual


def fit(
    traits: Traits, labels: Labels, gauges: Mapping[str, Gauge], *, kinds_count: bool
) -> Profiles:
    """The profiles of labelled examples.

    Args:
        gauges: How closely each value can be trusted.
        kinds_count: Whether the kinds have a say in the choice among the classes even where no
            value has. A value is weighed by what it adds to them, so it never speaks alone.
    """
    members = [traits.kinds[labels == k] for k in range(labels.max() + 1)]
    shares = np.stack([own.mean(axis=0) for own in members]) + _RAREST
    shaped = Profiles(
        np.stack([_usual(own) for own in members]).astype(np.float32),
        np.float32(_LEAST_CHANCE),
        shares.astype(np.float32),
    )
    # The classifier will say again what the kinds do.
    taught = values.fit(traits.values, labels, gauges, 2 * shaped.kind_evidence(traits.kinds))
    if not (kinds_count or any(own.weight for own in taught.values())):
        shaped = shaped.only_rejecting()
    return shaped._replace(values={name: own._asdict() for name, own in sorted(taught.items())})


def taught_rows(labels: Labels, most: int = MOST_TAUGHT) -> Int[np.ndarray, " m"]:
    """Up to so many rows of each class, from all over the data."""
    members = (np.flatnonzero(labels == k) for k in np.unique(labels))
    return np.concatenate(
        [own[np.linspace(0, len(own) - 1, min(len(own), most)).astype(int)] for own in members]
    )
