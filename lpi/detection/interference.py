"""Signals that never stop: telling them from pulses, and taking them out.

`quiet` marks the samples that lie outside every pulse. Interferers are measured there alone,
so a pulse on an interferer's own frequency is not mistaken for it.
"""

import numpy as np
import scipy
from jaxtyping import Bool, Inexact

from lpi.detection.noise_floor import FRAME, spectrogram

Samples = Inexact[np.ndarray, " samples"]
Mask = Bool[np.ndarray, " samples"]

_MAX_TONES = 6
_TRACKING_SAMPLES = 1024
_NOTCH_FRAME = 512
_SURROUNDING_BINS = 49


def cancel_tones(x: Samples, quiet: Mask) -> Samples:
    """Subtracts steady tones and any DC offset. Returns `x` itself if there are none."""
    if quiet.sum() < 2 * _TRACKING_SAMPLES:
        return x
    for _ in range(_MAX_TONES):
        tone = _strongest_tone(x, quiet)
        if tone is None or not (_starts_with(x, tone) and _starts_with(x[::-1], tone[::-1])):
            break
        x = x - tone
    return x


def notch_bands(x: Samples, quiet: Mask) -> Samples:
    """Removes the narrow bands that stay 10 dB above their surroundings between the pulses."""
    if len(x) < 8 * _NOTCH_FRAME:
        return x
    frames = np.lib.stride_tricks.sliding_window_view(quiet, _NOTCH_FRAME)[:: _NOTCH_FRAME // 2]
    is_quiet = frames.all(axis=1)
    if is_quiet.sum() < 8:
        return x
    spectrum = np.median(spectrogram(x, _NOTCH_FRAME)[is_quiet], axis=0)
    surroundings = scipy.ndimage.median_filter(spectrum, _SURROUNDING_BINS, mode="wrap")
    is_occupied = spectrum > 10 * surroundings
    if not is_occupied.any():
        return x
    is_real = np.isrealobj(x)
    bins = scipy.fft.rfft(x) if is_real else scipy.fft.fft(x)
    nearest = np.rint(np.arange(len(bins)) * _NOTCH_FRAME / len(x)).astype(int) % _NOTCH_FRAME
    bins[is_occupied[nearest]] = 0
    return scipy.fft.irfft(bins, len(x)) if is_real else scipy.fft.ifft(bins)


def is_carrier(x: Samples) -> bool:
    """Whether a narrow signal of constant envelope, other than DC, stands out of the noise."""
    if len(x) < 2 * FRAME:
        return False
    x = x - x.mean()
    spectrum = spectrogram(x).mean(axis=0, dtype=float)
    if spectrum.max() <= 4 * np.median(spectrum):
        return False
    # Gaussian noise of any colour has a steadiness of 0, give or take 2/√n for n independent
    # samples. A tone of equal power brings it to 0.25.
    power = _envelope_power(x)
    steadiness = 1 - power.var() / power.mean() ** 2
    independent = len(x) * spectrum.mean() ** 2 / np.mean(spectrum**2)
    needed = min(9 / np.sqrt(independent), max(0.15, 9 / np.sqrt(len(x))))
    return bool(steadiness > needed)


def is_one_signal(x: Samples, quiet: Mask) -> bool:
    """Whether the supposed pulses are only a carrier's own phase flips, sweeps or edges.

    A second signal beats with the carrier and lifts the envelope's peaks; those do not.
    """
    if quiet.all() or quiet.sum() < _NOTCH_FRAME or not is_carrier(x[quiet]):
        return False
    power = _envelope_power(x)
    peaks = np.maximum(power / power[quiet].mean() - 1, 0) ** 2
    return bool(peaks[~quiet].mean() < 1.25 * peaks[quiet].mean() + 1e-4)


def _envelope_power(x: Samples) -> np.ndarray:
    return np.abs(x if np.iscomplexobj(x) else scipy.signal.hilbert(x)).astype(float) ** 2


def _strongest_tone(x: Samples, quiet: Mask) -> Samples | None:
    """The tone, carried on through the pulses; None if it is negligible or modulated."""
    times = np.flatnonzero(quiet)
    spectrum = np.abs(scipy.fft.fft(x * quiet, scipy.fft.next_fast_len(len(x)))) ** 2
    if spectrum.max() <= max(30, 2e-3 * len(times)) * spectrum.mean():
        return None
    frequency = scipy.fft.fftfreq(len(spectrum))[spectrum.argmax()]
    centres, phasors = _track(x, times, frequency)
    turn = np.angle(np.vdot(phasors[:-1], phasors[1:]))
    frequency += turn / (2 * np.pi * np.diff(centres).mean())
    if abs(frequency) * _TRACKING_SAMPLES < 0.05:
        frequency = 0.0
    centres, phasors = _track(x, times, frequency)

    # An oscillator wanders slowly, while modulation moves the phasor from one group to the next.
    noise = np.mean(np.abs(x[times]) ** 2) - np.mean(np.abs(phasors) ** 2)
    allowed = 0.01 * np.mean(np.abs(phasors) ** 2) + 8 * noise / _TRACKING_SAMPLES
    if np.mean(np.abs(np.diff(phasors)) ** 2) > allowed:
        return None
    # The median forgets any pulse that crossed the tone and was too weak to be marked.
    real, imag = (
        scipy.ndimage.median_filter(part, 5, mode="nearest")
        for part in (phasors.real, phasors.imag)
    )
    every_time = np.arange(len(x))
    tone = np.interp(every_time, centres, real + 1j * imag) * _oscillator(every_time, frequency)
    if np.isrealobj(x):
        tone = tone.real * (2 if frequency else 1)
    return tone.astype(x.dtype)


def _oscillator(times: np.ndarray, cycles_per_sample: float) -> np.ndarray:
    phase = (2 * np.pi * (times * cycles_per_sample % 1)).astype(np.float32)
    return np.cos(phase) + 1j * np.sin(phase)


def _track(x: Samples, times: np.ndarray, frequency: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean time and the phasor at `frequency` of each group of `times`."""
    groups = times[: len(times) - len(times) % _TRACKING_SAMPLES].reshape(-1, _TRACKING_SAMPLES)
    return groups.mean(axis=1), np.mean(x[groups] * _oscillator(groups, -frequency), axis=1)


def _starts_with(x: Samples, tone: Samples) -> bool:
    """False if subtracting the tone adds power at the start: then it is a pulse, and not on yet."""
    before, after = (np.cumsum(np.abs(y[:256]) ** 2) + 1e-12 for y in (x, x - tone))
    return bool(np.max(np.arange(1, 257) * np.log(after / before)) < 20)
