"""Real samples that a fit misreads once they are complex, as they lie on no one carrier."""

import numpy as np
import scipy  # Its submodules load on first use.

from lpi.features.baseband import Real
from lpi.features.framing import Cut
from lpi.fitting import spectra
from lpi.fitting.choice import CLEAR_SNR
from lpi.fitting.fits import Fit

_COUPLED = 0.15
"""A second harmonic that is 15 dB down gives this much. Noise and echoes give under 0.1."""
_SURELY = 2.0
"""Four times what noise gives, beside the root of the summed squares."""
_FEW_CYCLES = 8


def has_harmonics(x: Real) -> bool:
    """Whether some of its frequencies keep in phase with the sums of others."""
    z = scipy.signal.hilbert(x - x.mean())
    coupling = z * spectra.power(z)
    sizes, total = np.abs(coupling), abs(coupling.sum())
    return bool(total > max(_COUPLED * sizes.sum(), _SURELY * np.linalg.norm(sizes)))


def _has_few_cycles(x: Real) -> bool:
    levels = spectra.power(scipy.fft.rfft(x - x.mean()))
    return bool(scipy.ndimage.uniform_filter1d(levels, _FEW_CYCLES // 2).argmax() < _FEW_CYCLES)


def is_misread(iq: np.ndarray, cut: Cut, fit: Fit | None) -> bool:
    """Harmonics pass for echoes or for noise, and in noise a code at 0 Hz passes for a chirp."""
    if cut.rate == 1:
        return False
    x = iq[round(cut.start) : round(cut.start + len(cut.x) / cut.rate)].astype(float)
    is_weak = fit is None or fit.residual.snr < CLEAR_SNR
    return has_harmonics(x) or (is_weak and _has_few_cycles(x))
