"""What a reader returns and a recogniser takes, and what `predict` gives back."""

from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
from jaxtyping import Inexact

from trisl_jax.models.decisions import Decision

MIN_SAMPLES = 32
MAX_SAMPLES = 2**17


class Sweep(NamedTuple):
    """A linear sweep that is too slow for an excerpt to show, as read off a spectrogram."""

    centre: float
    band: float
    rate: float
    period: float
    shape: str

    def at_rate(self, sample_rate_hz: float, tuned_hz: float) -> "Sweep":
        """From samples and cycles per sample to seconds and hertz."""
        centre_hz, band_hz = tuned_hz + self.centre * sample_rate_hz, self.band * sample_rate_hz
        rate, period_s = self.rate * sample_rate_hz**2, self.period / sample_rate_hz
        return Sweep(float(centre_hz), float(band_hz), float(rate), float(period_s), self.shape)


class Whole(NamedTuple):
    """What the detector knows of a long signal, of which a `Pulse` may hold only an excerpt."""

    start_s: float
    width_s: float
    is_open: bool
    """Whether it was on when the recording began, or still on when it ended."""
    sweep: Sweep | None


class Pulse(NamedTuple):
    """A stretch of samples that holds one pulse, with or without some noise on either side."""

    iq: Inexact[np.ndarray, " samples"]
    """float32 or complex64."""
    sample_rate_hz: float
    label: str = ""
    """The class, or "" if unlabelled."""
    offset: int = 0
    """Where `iq` starts in its recording, in samples at its own rate."""
    tuned_hz: float = 0.0
    """The radio frequency that lies at 0 Hz in `iq`."""
    channel: int = 0
    recording: str = ""
    """Pulses that share a non-empty name never straddle the validation split."""
    snr_db: float | None = None
    """The SNR that a labelled data set states."""
    noise_share: float = 1.0
    """How much of its recording's noise is left, if it was cut out in frequency."""
    decimation: float = 1.0
    """How many times higher its recording's rate is."""
    shift_hz: float = 0.0
    """How far its tuning lies above its recording's."""
    whole: Whole | None = None
    is_row: bool = False
    """Whether it is one of a batch, for each row of which there is one record."""
    is_cut_short: bool = False
    """Whether it may go on under a stronger pulse, so that it cannot be named or measured."""
    is_overborne: bool = False
    """Whether a far stronger pulse is on beside it, whose sidelobes may pass for a part of it."""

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
    continuous: bool


class PulseRecord(Decision, Measurements):
    """What `predict` says of one pulse."""

    calibrated: bool
    channel: int
    note: NotRequired[str | None]
    """From a `default` model: why the answer is `unknown`."""
    overlapping: NotRequired[list["PulseRecord"]]
    """In a row of a batch, a weaker pulse on top of this one, or those that follow it."""
