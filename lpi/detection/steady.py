"""Signals that stay in one place: carriers, and bands that fast sweeps or long codes fill.

They would pass for the colour of the noise. So they are found in the spectrum that lasts, told from
noise by their constant envelope, and taken out before the search for pulses.
"""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from lpi.detection.boxes import Box, best_spans, cut_band, runs
from lpi.detection.extent import Samples
from lpi.detection.noise_floor import spectrogram
from trisl_jax._host.quantiles import quantile, quantile_of_sorted, sorted_columns

FRAME = 2048
SHORTEST = 4096
"""In fewer samples, a steady signal cannot be told from a pulse."""

_MOST_FRAMES = 128
_MOST_TONES = 8
_COMB_GAP = 26
"""In bins: the lines of a sweep with a period of 80 samples or more are closer."""
_COARSE_BINS = 128
_TONE_BINS = 7
_TONE_SHARE = 0.2
"""A tone is on for at least this share of a block."""
_FAINTEST_TONE = 2e-3
"""Of the noise's power."""
_WEAKEST_CARRIER = 0.06
"""A weaker tone is taken out too, but as a spur of the receiver, and is not reported."""
_NARROW = 0.012
"""Half the band in which a line that is no tone is sought as a modulated carrier."""
_EMPTY = 0.4
"""Of its usual power, a band that a signal has left holds less than this."""
_GROUP = 256
_TRACKED_GROUPS = 17
_TESTED_SAMPLES = 2**17


class Steady(NamedTuple):
    x: Samples
    """The block without its tones."""
    tones: list[Box]
    bands: list[Box]


def frames(x: np.ndarray, most: int = _MOST_FRAMES) -> Float[np.ndarray, "frames FRAME"]:
    """Spectra from all over the block, with 0 Hz in the middle."""
    starts = np.linspace(0, len(x) - FRAME, min(2 * len(x) // FRAME - 1, most)).astype(int)
    rows = np.stack([x[start : start + FRAME] for start in starts])
    return np.fft.fftshift(spectrogram(rows, FRAME)[:, 0], axes=1) + 1e-20


def _around(spectrum: np.ndarray, share: float, bins: int) -> np.ndarray:
    """A quantile of each bin's surroundings."""
    stride = max(bins // 32, 1)
    coarse = scipy.ndimage.percentile_filter(
        spectrum[::stride], 100 * share, bins // stride, mode="wrap"
    )
    return np.repeat(coarse, stride)[: len(spectrum)]


def _oscillator(frequency: float, samples: int) -> Samples:
    rows = np.exp(2j * np.pi * frequency * _GROUP * np.arange(-(-samples // _GROUP))).astype(
        np.complex64
    )
    return np.outer(
        rows, np.exp(2j * np.pi * frequency * np.arange(_GROUP)).astype(np.complex64)
    ).ravel()[:samples]


def _phasors(x: Samples, frequency: float) -> Samples:
    rows = x[: len(x) // _GROUP * _GROUP].reshape(-1, _GROUP)
    turns = np.exp(-2j * np.pi * frequency * _GROUP * np.arange(len(rows)))
    return rows @ _oscillator(-frequency, _GROUP) * turns / _GROUP


def _median(z: Samples, size: int) -> Samples:
    real, imaginary = (
        scipy.ndimage.median_filter(p, size, mode="mirror") for p in (z.real, z.imag)
    )
    return real + 1j * imaginary


def _tone(x: Samples, frequency: float) -> tuple[Box, Samples] | None:
    """The tone near that frequency, carried on through any pulses; None if it is not steady."""
    phasors = _phasors(x, frequency)
    limited = phasors / np.maximum(np.abs(phasors), quantile(np.abs(phasors), 0.5) + 1e-30)
    lines, offsets = (
        np.abs(scipy.fft.fft(limited, 8 * len(phasors))),
        np.fft.fftfreq(8 * len(phasors), _GROUP),
    )
    frequency += offsets[np.where(np.abs(offsets) < 1 / FRAME, lines, 0).argmax()]
    frequency *= abs(frequency) * len(x) > 0.5
    phasors = _phasors(x, frequency)
    size = int(np.clip(len(phasors) // 8, 3, 4 * _TRACKED_GROUPS)) | 1
    track = _median(phasors, size)
    amplitude = quantile(np.abs(track), 1 - _TONE_SHARE / 2)
    spans = best_spans(np.abs(track) / (amplitude + 1e-30) - 0.5, 0.2)
    first, last = max(spans, key=lambda span: span[1] - span[0], default=(0, 0))
    if (last - first) * _GROUP < max(_TONE_SHARE * len(x), SHORTEST - _GROUP) or len(spans) > 2:
        return None
    own, track = phasors[first:last], _median(phasors[first:last], size)
    # An oscillator wanders slowly, while modulation moves the phasor from one group to the next.
    noise = np.median(np.abs(np.diff(own)) ** 2) / 1.4
    moves = np.abs(track[size:] - track[:-size]) ** 2
    stray = quantile(np.abs(own - track) ** 2, 0.5)
    spectrum = np.abs(scipy.fft.fft(x[first * _GROUP :][:FRAME] * np.hanning(FRAME))) ** 2
    floor = 3 * quantile(spectrum, 0.8) / (0.375 * FRAME * _GROUP)
    if (
        moves.max(initial=0) > 0.3 * amplitude**2 + 30 * noise / size
        or stray > 0.01 * amplitude**2 + floor
    ):
        return None
    if len(track) > 2 * size:  # What is left of the frequency would bias the track's ends.
        drift = np.angle(np.sum(track[size:] * track[:-size].conj())) / (2 * np.pi * size * _GROUP)
        frequency += drift * (frequency != 0)
        track = _median(_phasors(x, frequency)[first:last], size)
    centres = (np.arange(first, last) + 0.5) * _GROUP
    tone = np.interp(
        np.arange(len(x)), centres, scipy.ndimage.uniform_filter1d(track, size // 2 + 1)
    )
    tone = tone.astype(np.complex64) * _oscillator(frequency, len(x))
    gains = np.clip(
        (x * tone.conj()).real / amplitude**2 - 0.5,
        -1 - 3 * noise**0.5 * 16 / amplitude,
        1 + 3 * noise**0.5 * 16 / amplitude,
    )
    start, stop = _edge(gains, first * _GROUP, 1), _edge(gains, last * _GROUP, -1)
    if not all(_is_step(x, edge, side, amplitude**2) for edge, side in ((start, 1), (stop, -1))):
        return None
    if _is_gated((x * tone.conj())[start:stop][:_TESTED_SAMPLES] / amplitude**2):
        return None
    tone[:start], tone[stop:] = 0, 0
    return Box(start, stop, frequency - 1 / FRAME, frequency + 1 / FRAME, float(amplitude**2)), tone


def _quiet_stretches(x: Samples) -> tuple[Samples, np.ndarray]:
    """The samples in short rows, and which of those hold no pulse."""
    stretches = x[: len(x) // 16 * 16].reshape(-1, 16)
    levels = np.mean(np.abs(stretches) ** 2, axis=1)
    return stretches, levels <= 3 * quantile(levels, 0.15)


def _is_gated(follows: Samples) -> bool:
    """A dense train of pulses has lines too, but none in its gaps."""
    stretches, is_quiet = _quiet_stretches(follows)
    return bool(stretches[is_quiet].real.mean() < 0.5)


def _edge(gains: np.ndarray, near: int, side: int) -> int:
    """Where the gains turn positive, if `side` is 1, or negative. Noise alone makes no edge."""
    low, high = max(near - 8 * _GROUP, 0), min(near + 8 * _GROUP, len(gains))
    total = side * np.cumulative_sum(gains[low:high], dtype=float, include_initial=True)
    end = 0 if side > 0 else -1
    is_open = (low == 0 if side > 0 else high == len(gains)) and total[
        end
    ] - total.min() < 8 * np.var(gains[low:high]) + 1
    return (low if side > 0 else high) if is_open else low + int(total.argmin())


def _is_step(x: Samples, edge: int, side: int, power: float) -> bool:
    """A tone that gives way to an equal signal is a hop or a chip."""
    if min(edge, len(x) - edge) < _GROUP:
        return True
    before, after = (np.mean(np.abs(part) ** 2) for part in (x[:edge][-_GROUP:], x[edge:][:_GROUP]))
    return bool(side * (after - before) > 0.6 * power - 0.25 * max(before, after))


def _constant_power(x: Samples, box: Box) -> float:
    """The power of constant envelope that is in a band nearly all the time; else zero."""
    factor = max(int(1 / (box.high - box.low)), 1)
    parts = [
        x[start : start + _TESTED_SAMPLES // 4]
        for start in np.linspace(0, max(len(x) - _TESTED_SAMPLES // 4, 0), 4, dtype=int)
    ]
    z = np.concatenate(
        [
            cut_band(part, box.band, factor)[0]
            for part in parts[: 1 if len(x) < _TESTED_SAMPLES // 4 else 4]
        ]
    )
    power = np.abs(z).astype(float) ** 2
    rows = power[: len(power) // 64 * 64].reshape(-1, 64)
    if len(rows) < 2:
        return 0.0
    # Stretches that are far louder than most hold a pulse as well.
    means = rows.mean(axis=1)
    usual = rows[means < 1.6 * quantile(means, 0.3)]
    if len(usual) < 0.3 * len(rows):
        return 0.0
    steadiness = 2 - np.mean(usual**2) / usual.mean() ** 2
    # Gaussian noise has a steadiness of 0, give or take 2/√n. An equal signal brings it to ¼.
    is_steady = (
        steadiness > max(9 / usual.size**0.5, 0.08) and quantile(means, 0.03) > 0.5 * usual.mean()
    )
    if not is_steady:
        return 0.0
    # A narrow band smooths over the gaps of a dense train. A steady signal is in those as well.
    (stretches, is_quiet), constant = (
        _quiet_stretches(parts[0]),
        float(steadiness**0.5 * usual.mean()),
    )
    in_gaps = np.mean(np.abs(cut_band((stretches * is_quiet[:, None]).ravel(), box.band)[0]) ** 2)
    return constant if in_gaps > 0.5 * constant * is_quiet.mean() ** 2 else 0.0


def _lasting_bands(lasting: np.ndarray, frames: int) -> list[Box]:
    """Where the lasting spectrum stands above its surroundings, over more than a tone's bins."""
    lines = lasting > (2 + 8 / frames**0.5) * _around(lasting, 0.5, 128)
    broad = scipy.ndimage.uniform_filter1d(lasting, _COMB_GAP, mode="wrap")
    found = []
    for floor in (_around(broad, 0.15, FRAME // 2), quantile(broad, 0.1)):
        is_loud = lines | (broad > (1.3 + 1 / frames**0.5) * floor)
        is_loud = scipy.ndimage.binary_closing(np.pad(is_loud, _COMB_GAP), np.ones(_COMB_GAP))[
            _COMB_GAP:-_COMB_GAP
        ]
        for low, high in runs(is_loud):
            excess = np.cumsum(np.maximum(lasting - floor, 0)[low:high])
            first, last = low + np.searchsorted(excess, excess[-1] * np.array([0.02, 0.98]))
            if (
                last - first > _TONE_BINS
                and np.diff(excess[::_TONE_BINS], prepend=0).max() < 0.7 * excess[-1]
            ):
                rim = 0.12 * (last - first) + 4
                found.append(Box(0, 0, (first - rim) / FRAME - 0.5, (last + rim) / FRAME - 0.5))
    return found


def _bins(box: Box) -> slice:
    return slice(max(round((box.low + 0.5) * FRAME), 0), round((box.high + 0.5) * FRAME))


def _is_left_at_times(spectra: np.ndarray, box: Box) -> bool:
    """Whether the band is only a part of a slow sweep's, so that some frames find it empty."""
    held = spectra[:, _bins(box)].sum(axis=1)
    return bool(quantile(held, 0.01) < _EMPTY * np.median(held))


def _is_one_line(lasting: np.ndarray, mean: np.ndarray, box: Box) -> bool:
    """Whether most of what a band always holds above the noise is a tone."""
    inside = _bins(box)
    line = np.convolve(lasting[inside] - np.median(lasting[inside]), np.ones(_TONE_BINS)).max()
    return bool(
        line > 0.6 * np.sum(np.maximum(lasting[inside] - np.median(lasting), 0))
        and lasting[inside].max() > 0.3 * mean[inside].max()
    )


def notched(x: Samples, box: Box) -> Samples:
    """Without the signal's lines, if they are few; without all its band, if that is narrow."""
    frequencies, mean = np.arange(FRAME) / FRAME - 0.5, quantile(frames(x), 0.7)
    inside = (frequencies > box.low) & (frequencies < box.high)
    is_loud = (mean > 3 * quantile(mean, 0.3)) & inside
    if is_loud.sum() > max(0.04 * FRAME, 0.4 * inside.sum()):
        return x
    size = scipy.fft.next_fast_len(len(x))
    nearest = (np.rint(np.arange(size) * FRAME / size).astype(int) + FRAME // 2) % FRAME
    return scipy.fft.ifft(scipy.fft.fft(x, size) * ~is_loud[nearest])[: len(x)]


def take_out(x: Samples) -> Steady:
    """Finds the steady signals of a block. A DC offset is removed, and is no signal."""
    if len(x) < SHORTEST:
        return Steady(x, [], [])
    spectra, tones, bands = frames(x), [], list[Box]()
    rising = sorted_columns(spectra)
    lasting = quantile_of_sorted(rising, 0.5) / np.log(2)
    # A slow sweep is seldom in any one fine bin, but a narrow one is always in a coarse bin.
    coarse = quantile(scipy.ndimage.uniform_filter1d(spectra, _COARSE_BINS, mode="wrap"), 0.5)
    for box in (*_lasting_bands(coarse, len(spectra)), *_lasting_bands(lasting, len(spectra))):
        if _is_one_line(lasting, spectra.mean(axis=0), box) or _is_left_at_times(spectra, box):
            continue
        if all(box.clearance(other) > 0 for other in bands) and (power := _constant_power(x, box)):
            bands.append(box._replace(stop=len(x), power=power))
    often = quantile_of_sorted(rising, 1 - _TONE_SHARE * 0.8)
    floor = _around(often, 0.5, 128)
    is_line = (often > (3 + 8 / len(spectra) ** 0.5) * floor) & (
        often == scipy.ndimage.maximum_filter1d(often, 5, mode="wrap")
    )
    is_line &= often > _FAINTEST_TONE * FRAME * np.median(floor) / 2
    for line in sorted(np.flatnonzero(is_line), key=lambda k: -lasting[k])[:_MOST_TONES]:
        place = Box(0, 0, line / FRAME - 0.5, line / FRAME - 0.5)
        if any(place.clearance(box) <= 0 for box in bands):
            continue
        if not (found := _tone(x, place.low)):
            box = Box(0, len(x), place.low - _NARROW, place.low + _NARROW)
            power = (
                _constant_power(x, box)
                if lasting[line] > 0.01 * often[line] + 3 * floor[line]
                else 0
            )
            bands += [box._replace(power=power)] if power else []
        else:
            x = x - found[1]
            is_offset = abs(found[0].centre) * FRAME < 0.5 and found[0].duration == len(x)
            is_spur = found[0].power < _WEAKEST_CARRIER * np.mean(_around(lasting, 0.5, 128))
            tones += [] if is_offset or is_spur else [found[0]]
    return Steady(x.astype(np.complex64, copy=False), tones, bands)
