"""What a reader returns and a recogniser takes, and what `predict` gives back."""

from typing import NamedTuple, TypedDict

import numpy as np
from jaxtyping import Inexact

from trisl_jax.models.decisions import Decision

MIN_SAMPLES = 32
MAX_SAMPLES = 2**17


class Pulse(NamedTuple):
    """A stretch of samples that holds one pulse, with or without some noise on either side."""

    iq: Inexact[np.ndarray, " samples"]
    """float32 or complex64."""
    sample_rate_hz: float
    label: str = ""
    """The class, or "" if unlabelled."""
    offset: int = 0
    """Where `iq` starts in its recording, in samples."""
    tuned_hz: float = 0.0
    """The radio frequency that lies at 0 Hz in `iq`."""
    channel: int = 0
    recording: str = ""
    """Pulses that share a non-empty name never straddle the validation split."""
    snr_db: float | None = None
    """The SNR that a labelled data set states."""

    def excerpt(self) -> "Pulse":
        """A copy, which keeps no file's worth of samples alive."""
        return self._replace(iq=self.iq.copy())


class Measurements(TypedDict):
    """A pulse's numbers. docs/commands.md defines them.

    None stands for a number that the waveform does not have, or that the SNR cannot support.
    """

    start_s: float
    width_s: float
    center_hz: float | None
    bandwidth_hz: float | None
    chirp_rate_hz_per_s: float | None
    chip_rate_hz: float | None
    period_s: float | None
    shape: str | None
    chips: int | None
    code: list[int] | None
    tones_hz: list[float] | None
    mirrored: bool | None
    snr_db: float | None
    in_band_snr_db: float | None
    fit: float | None


class PulseRecord(Decision, Measurements):
    """What `predict` says of one pulse."""

    calibrated: bool
    channel: int
