"""What every recogniser says."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
from jaxtyping import Bool, Float

UNKNOWN = "unknown"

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
    known: Bool[np.ndarray, " n"]
    """False where the answer is `unknown`."""

    @classmethod
    def join(cls, parts: Sequence["Decisions"]) -> "Decisions":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def among(self, classes: Sequence[str], candidates: Sequence[str] | None) -> "Decisions":
        """With no chance left to other classes; unknown where those had nearly all of it."""
        if candidates is None:
            return self
        kept = (self.probabilities + _TINY) * np.isin(classes, candidates)
        share = kept.sum(axis=-1) / (self.probabilities.sum(axis=-1) + _TINY)
        return Decisions(kept / share[:, None], self.known & (share > _RULED_OUT))


def decision(
    classes: Sequence[str], probabilities: Float[np.ndarray, " classes"], known: Any
) -> Decision:
    closest = classes[int(probabilities.argmax())]
    confidence = round(float(probabilities.max()), 4)
    return {"label": closest if known else UNKNOWN, "closest": closest, "confidence": confidence}
