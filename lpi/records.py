"""What a reader returns and a recogniser takes."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Inexact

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
