"""What a reader returns and a recogniser takes."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

PARAMETERS = ("pri", "rf", "pw")
UNITS = ("us", "MHz", "us")
MIN_PULSES = 32
"""A shorter train is answered `unknown`."""


class PulseTrain(NamedTuple):
    """The pulses of one emitter, in order of arrival."""

    pdw: Float[np.ndarray, "pulses 3"]
    """PRI (the time to the next pulse), RF and PW. An absent parameter's column is all NaN."""
    units: tuple[str | None, ...] = UNITS
    """For each column, its entry of `UNITS`, or None where the file states no unit."""
    label: str = ""
    """The class, or "" if unlabelled."""
    emitter: str | None = None
    sensor: str | None = None
    recording: str = ""
    """Trains that share a non-empty name never straddle the validation split."""
    left_out: int = 0
    """Rows of the file that were empty, invalid or repeated."""

    def excerpt(self) -> "PulseTrain":
        """A short copy, which keeps no file's worth of pulses alive."""
        return self._replace(pdw=self.pdw[:4096].copy())
