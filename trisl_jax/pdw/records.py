"""What a reader returns and a recogniser takes, and what `predict` gives back."""

from typing import Any, NamedTuple, TypedDict

import numpy as np
from jaxtyping import Bool, Float

from trisl_jax.models.decisions import Decision

PARAMETERS = ("pri", "rf", "pw")
UNITS = ("us", "MHz", "us")
MIN_PULSES = 32
"""A shorter train is answered `unknown`."""
PER_PULSE = ("measured", "aoa", "amplitude")
"""The optional fields of a train that have a row for each row of `pdw`."""
_EXCERPT_PULSES = 4096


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
    measured: Bool[np.ndarray, "pulses 3"] | None = None
    """False where `pdw` holds no reading of its own, but a value filled in or NaN.

    Such are an RF or PW taken from the pulse before, the last pulse's repeated PRI, and an interval
    of unknown length. None means that every finite value is measured.
    """
    start_time: float = 0.0
    """The first pulse's arrival time, in the PRI's unit. It is 0 for a table of PRIs."""
    aoa: Float[np.ndarray, " pulses"] | None = None
    """Angle of arrival in degrees, NaN where empty."""
    amplitude: Float[np.ndarray, " pulses"] | None = None
    """As in the file, NaN where empty."""
    zeroed: tuple[bool, ...] = (False,) * 3
    """Which parameters are absent because the data gave them as 0 throughout."""
    unassigned: int = 0
    """On the first train that a table was sorted into, the pulses that no emitter claimed."""

    def _arrays(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in ("pdw", *PER_PULSE)}
        return {name: array for name, array in fields.items() if array is not None}

    def part(self, start: int, stop: int) -> "PulseTrain":
        """The pulses from `start` up to `stop`, as a view with its own `start_time`."""
        sliced = {name: array[start:stop] for name, array in self._arrays().items()}
        elapsed = float(np.nansum(self.pdw[:start, 0]))
        return self._replace(start_time=self.start_time + elapsed, **sliced)

    def excerpt(self) -> "PulseTrain":
        """A short copy, which keeps no file's worth of pulses alive."""
        head = self.part(0, _EXCERPT_PULSES)
        return head._replace(**{name: array.copy() for name, array in head._arrays().items()})


class ParameterRecord(Decision, total=False):
    """The kind of one of PRI, RF and PW, and the numbers that this kind has."""

    unit: str | None
    mean: float | None
    levels: list[float]
    range: list[float]
    jitter_width: float
    dwell: float | None
    period: float | None


class TrainRecord(TypedDict, total=False):
    """What `predict` says of a train, or of one of its segments. docs/commands.md defines each."""

    emitter: str | None
    sensor: str
    pulses: int
    left_out: int
    unassigned: int
    note: str
    # From a classifier, and in any segment:
    label: str
    closest: str
    confidence: float
    calibrated: bool
    # From `modulations`:
    pri: ParameterRecord | None
    rf: ParameterRecord | None
    pw: ParameterRecord | None
    mode: str | None
    missing_ratio: float | None
    unexplained: int | None
    aoa: float
    amplitude: float
    # With a timeline:
    segments: list["TrainRecord"]
    start: int
    stop: int
    start_time: float | None
    stop_time: float | None
