"""The numbers of a pulse whose class is known: time, band, chirp rate, chip rate and SNR."""

import numpy as np

from lpi.detection import extent
from lpi.detection.extent import Samples
from lpi.features.framing import cut_out
from lpi.records import Measurements, Pulse
from lpi.simulation.waveforms import POLYPHASE

_LINEAR = ("LFM", "BPSK/LFM")
_STATES = {"CW": 1, "LFM": 1, "BPSK": 2, "BPSK/LFM": 2, "QPSK": 4}
"""The phases that a class takes, once its sweep and carrier are out."""
_CHIPPED = ("BPSK", "QPSK", "BPSK/LFM", *POLYPHASE)


def _peak(x: Samples) -> tuple[float, float]:
    """The frequency of the strongest line, in cycles per sample, and its power."""
    size = 4 << len(x).bit_length()
    power = np.abs(np.fft.fft(x, size)) ** 2
    k = int(power.argmax())
    before, at, after = np.log(power[[k - 1, k, (k + 1) % size]] + 1e-300)
    shift = 0.5 * (before - after) / min(before - 2 * at + after, -1e-12)
    return ((k + shift) / size + 0.5) % 1 - 0.5, float(power[k])


def _dechirped(x: Samples, sweep: float) -> Samples:
    """Takes out a sweep of so many cycles per record over the record, about its middle."""
    return x * np.exp(-1j * np.pi * sweep * ((np.arange(len(x)) + 0.5) / len(x) - 0.5) ** 2)


def fit_chirp(x: Samples, *, coded: bool = False) -> tuple[float, float]:
    """A linear sweep's rate and middle frequency, in cycles per sample² and per sample.

    A delayed product gives a first guess at any rate. A grid serves where noise spoils that.
    """
    n, lag = len(x), max(len(x) // (32 if coded else 8), 1)
    guess = _peak(x[lag:] * x[:-lag].conj())[0] * n**2 / lag

    def gathered(sweep: float) -> float:
        """The share of the energy in the best twelve bins."""
        power = np.abs(np.fft.fft(_dechirped(x, sweep))) ** 2
        best = np.convolve(np.append(power, power[:12]), np.ones(12), "valid").max()
        return best / (power.sum() + 1e-300)

    sweep = max(guess + np.arange(-24, 25, 12), key=gathered)
    if gathered(sweep) < 0.5 * extent.moment_power(x) / np.mean(np.abs(x) ** 2 + 1e-300) + 40 / n:
        grid = np.arange(-600, 601, 12)
        sweep = max([sweep, *grid[np.abs(grid) <= 1.1 * n]], key=gathered)
    # What is left is narrow, so the rest runs at a low rate, where squaring costs less SNR.
    spectrum = np.fft.fft(_dechirped(x, sweep))
    middle = np.argmax(np.abs(spectrum))
    size = min(n, 128)
    narrow = np.fft.ifft(spectrum[(middle + np.fft.fftfreq(size, 1 / size).astype(int)) % n])
    order, rest = 2 if coded else 1, 0.0
    for step in (1.0, 0.125, 1 / 64):
        tries = rest + step * np.arange(-16 if step == 1 else -8, 17 if step == 1 else 9)
        rest = max(tries, key=lambda s: _peak(_dechirped(narrow, s) ** order)[1])
    centre = middle + _peak(_dechirped(narrow, rest) ** order)[0] * size / order
    return (sweep + rest) / n**2, (centre / n + 0.5) % 1 - 0.5


def count_chips(x: Samples, noise: float) -> float:
    """The chips of a phase code at 0 Hz: the fewest equal steps that explain its samples."""
    total = np.append(0, np.cumsum(x))
    counts = np.geomspace(2, max(min(160, len(x) / 1.5), 3), 1200)
    edges = np.minimum(np.round(np.outer(len(x) / counts, np.arange(162))), len(x)).astype(int)
    energy = np.sum(np.abs(np.diff(total[edges])) ** 2 / np.maximum(np.diff(edges), 1), axis=1)
    # Any finer grid explains more, so a count must stand out from those just above it.
    above = np.lib.stride_tricks.sliding_window_view(np.pad(energy, (0, 79), "edge"), 80)
    nearby = np.median(above, axis=1)
    prominence = energy - nearby - 0.5 * noise * np.sqrt(counts)
    complete = energy - noise * counts >= 0.75 * np.max(energy - noise * counts)
    return float(counts[np.argmax(np.where(complete, prominence, -np.inf))])


def _noise_power(record: Samples, on: slice, occupied: float) -> float:
    """From beside the pulse in band, else from its envelope; from beside it in time if less."""
    quiet = np.concatenate([record[: on.start], record[on.stop :]])
    x = record[on]
    estimates = [np.mean(np.abs(x) ** 2) - extent.moment_power(x)]
    if occupied < 0.6:
        power = np.abs(np.fft.fft(x * np.hanning(len(x) + 2)[1:-1])) ** 2 / (0.375 * len(x))
        beside = np.quantile(power, 0.3) / -np.log(1 - 0.3 / (1 - 0.7 * occupied))
        # In a clean pulse the code's sidelobes fill the band, and only the envelope tells.
        is_clean = estimates[0] < 0.1 * np.mean(np.abs(x) ** 2)
        estimates = [beside, *estimates * bool(is_clean)]
    if len(quiet) >= max(64, len(x) // 12):
        estimates.append(np.median(np.abs(quiet) ** 2) / np.log(2))
    return float(max(min(estimates), 1e-9 * np.mean(np.abs(x) ** 2), 1e-300))


def _steady(record: Samples, on: slice, label: str) -> tuple[Samples, float | None, float]:
    """The record with its sweep and carrier taken out, the chirp rate, and the middle frequency."""
    x, chirp = record[on], None
    if label in _LINEAR:
        chirp, centre = fit_chirp(x, coded=label != "LFM")
    else:
        low, high = extent.occupied_band(x, share=0.98)
        centre = (low + high) / 2
    if label in _STATES and chirp is None:
        near = np.abs(np.fft.fftfreq(len(x))) <= max((high - low) / 2, 8 / len(x))
        centred = np.fft.fft(x * np.exp(-2j * np.pi * centre * np.arange(len(x))))
        centre += _peak(np.fft.ifft(centred * near) ** _STATES[label])[0] / _STATES[label]
    t = np.arange(len(record)) + 0.5 - (on.start + on.stop) / 2
    return record * np.exp(-2j * np.pi * (centre * t + (chirp or 0) * t**2 / 2)), chirp, centre


def _coherent_edges(steady: Samples, on: slice, states: int) -> slice:
    """The stretch that best matches a steady or phase-coded carrier. In noise it beats energy."""
    size = max(len(steady) // 40, 1)
    smooth = np.convolve(steady, np.ones(size) / size, "same")
    turn = np.angle(np.sum(smooth[on] ** states)) / states
    symbols = np.round((np.angle(smooth) - turn) * states / (2 * np.pi)) / states
    match = np.real(steady * np.exp(-1j * (turn + 2 * np.pi * symbols)))
    total = np.append(0, np.cumsum(match - (0.5 if states == 1 else 0.65) * match[on].mean()))
    stop = int(np.argmax(total - np.minimum.accumulate(total)))
    return slice(int(np.argmin(total[: stop + 1])), stop)


def _edges(record: Samples, label: str) -> slice:
    on = slice(*extent.pulse_extent(record, certainty=8))
    # A short pulse that is really there has been cut out already, so a short box is a spike.
    on = on if on.stop - on.start >= 0.3 * len(record) else slice(0, len(record))
    if label in _STATES and extent.moment_power(record[on]) < 0.75 * np.mean(
        np.abs(record[on]) ** 2
    ):
        matched = _coherent_edges(_steady(record, on, label)[0], on, _STATES[label])
        if matched.stop - matched.start > 0.3 * (on.stop - on.start):
            return matched
    return on


def _decibels(ratio: float) -> float | None:
    """None where no signal power stands above the estimate of the noise."""
    return round(float(10 * np.log10(ratio)), 1) if ratio > 1e-4 else None


def measure(pulse: Pulse, label: str) -> Measurements:
    """Start, width, centre, bandwidth, chirp or chip rate, and SNR over the whole band and its own.

    The bandwidth is the sweep of a linear chirp, the chip rate of a phase code, one over the
    width of a tone, and otherwise the band that holds 98% of the energy.
    """
    record, offset, rate_share, zero = cut_out(pulse.iq)
    rate_hz = pulse.sample_rate_hz * rate_share
    on = _edges(record, label)
    steady, chirp, centre = _steady(record, on, label)
    x = steady[on]
    low, high = extent.occupied_band(x, share=0.98)
    noise = _noise_power(steady, on, high - low)
    chips = count_chips(x, noise) / len(x) if label in _CHIPPED else None
    if chirp:
        width = abs(chirp) * len(x)
    elif chips:
        width = chips
    elif label == "CW":
        width = 1 / len(x)
    else:
        width = high - low
    snr = np.mean(np.abs(x) ** 2) / noise - 1
    return {
        "start_s": float((pulse.offset + offset) / pulse.sample_rate_hz + on.start / rate_hz),
        "width_s": len(x) / rate_hz,
        "center_hz": float(pulse.tuned_hz + zero * pulse.sample_rate_hz + centre * rate_hz),
        "bandwidth_hz": float(width * rate_hz),
        "chirp_rate_hz_per_s": None if chirp is None else float(chirp * rate_hz**2),
        "chip_rate_hz": None if chips is None else chips * rate_hz,
        "snr_db": _decibels(snr),
        "in_band_snr_db": _decibels(snr / max(width, 1 / len(x))) if snr > 1e-4 else None,
    }
