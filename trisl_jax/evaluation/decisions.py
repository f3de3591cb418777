"""What every recogniser says."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

UNKNOWN = "unknown"


class Decisions(NamedTuple):
    probabilities: Float[np.ndarray, "n *parts classes"]
    """An example may have several parts, each with a class of its own."""
    known: Bool[np.ndarray, " n"]
    """False where the answer is `unknown`."""

    @classmethod
    def join(cls, parts: Sequence["Decisions"]) -> "Decisions":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def decision(
    classes: Sequence[str], probabilities: Float[np.ndarray, " classes"], known: Any
) -> dict[str, Any]:
    """The `label`, the `closest` class regardless, and the `confidence` in that class."""
    closest = classes[int(probabilities.argmax())]
    confidence = round(float(probabilities.max()), 4)
    return {"label": closest if known else UNKNOWN, "closest": closest, "confidence": confidence}
