"""What every recogniser says."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
from jaxtyping import Bool, Float

UNKNOWN = "unknown"
FAMILIAR = 0.5
"""Every model gives each example a familiarity from 0 to 1. Under this, it answers `unknown`."""

_RULED_OUT = 0.01
_TINY = 1e-30


class Decision(TypedDict):
    """The fields that every answer has, on both tracks."""

    label: str
    """A class, or "unknown"."""
    closest: str
    """The best class regardless."""
    confidence: float
    """The probability of the closest class."""


class Decisions(NamedTuple):
    probabilities: Float[np.ndarray, "n *parts classes"]
    """An example may have several parts, each with a class of its own."""
    familiarity: Float[np.ndarray, " n"]
    """How like its closest class each example is, from 0 to 1."""

    @property
    def known(self) -> Bool[np.ndarray, " n"]:
        """False where the answer is `unknown`."""
        return self.familiarity >= FAMILIAR

    @classmethod
    def join(cls, parts: Sequence["Decisions"]) -> "Decisions":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def among(self, classes: Sequence[str], candidates: Sequence[str] | None) -> "Decisions":
        """With no chance left to other classes; unknown where those had nearly all of it."""
        if candidates is None:
            return self
        kept = (self.probabilities + _TINY) * np.isin(classes, candidates)
        share = kept.sum(axis=-1) / (self.probabilities.sum(axis=-1) + _TINY)
        return Decisions(kept / share[:, None], self.familiarity * (share > _RULED_OUT))


def within(distance: Any, limit: Any) -> Any:
    """The familiarity of what lies at a distance from a class: `FAMILIAR` at the limit."""
    return limit / (limit + distance + _TINY)


def as_ruled(belief: Any, known: Any) -> Any:
    """The familiarity of answers that a fit has ruled on. A belief from 0 to 1 orders them."""
    return FAMILIAR * (known + 0.99 * belief)


def decision(
    classes: Sequence[str], probabilities: Float[np.ndarray, " classes"], familiarity: Any
) -> Decision:
    closest = classes[int(probabilities.argmax())]
    label = closest if familiarity >= FAMILIAR else UNKNOWN
    return {"label": label, "closest": closest, "confidence": round(float(probabilities.max()), 4)}
