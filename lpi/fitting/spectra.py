"""Lines, bands and repetitions in a record: the first guesses of every family."""

from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from lpi.detection.extent import Samples
from lpi.fitting.shapes import phasor, tone

_GATHERED_BINS = 12
"""A sweep that is within about this many bins of the true one gathers its energy in as many."""
_SURE_BEAT = 30
"""A line this far above the mean of its spectrum is no noise."""
_WIDEST_GRID = 660
_LONGEST_GRID = 4096
_NARROW_BINS = 192
_SHORTEST_PERIOD = 8
_SHORTEST_REPEAT = 24
_REPEAT_OVER_CHANCE = 11
_MOST_PARTS = 64


def power(z: Any) -> Any:
    return z.real**2 + z.imag**2


def energy(z: Samples) -> float:
    return float(np.vdot(z, z).real)


def wrapped(cycles: Any) -> Any:
    """From −½ to ½."""
    return (cycles + 0.5) % 1 - 0.5


def turn(z: Any) -> Any:
    """The phase in cycles."""
    return np.angle(z) / (2 * np.pi)


def spectrum(x: Samples, oversampling: float = 1) -> Samples:
    return scipy.fft.fft(x, scipy.fft.next_fast_len(int(oversampling * x.shape[-1])))


def smoothed(values: Float[np.ndarray, "... n"], size: float) -> Float[np.ndarray, "... n"]:
    """A moving mean, around a circle."""
    return scipy.ndimage.uniform_filter1d(values, int(size) | 1, mode="wrap")


def summit(values: Float[np.ndarray, "... n"], near: Any) -> Any:
    """The top of the parabola through a local maximum and its neighbours, in each row."""
    rows, size = () if values.ndim == 1 else (np.arange(len(values)),), values.shape[-1]
    before, at, after = (values[*rows, (near + k) % size].astype(float) for k in (-1, 0, 1))
    shift = (before - after) / np.minimum(2 * (before - 2 * at + after), -1e-30)
    return near + np.maximum(np.minimum(shift, 1), -1)


def strongest_line(x: Samples) -> tuple[float, float]:
    """Its frequency, and the energy that a tone there explains."""
    lines = np.abs(spectrum(x, 4))
    top = int(lines.argmax())
    return wrapped(summit(lines, top) / len(lines)), float(lines[top]) ** 2 / len(x)


def band_centre(x: Samples, band: float) -> float:
    """The middle of the strongest band of about that width."""
    levels, size = power(spectrum(x)), max(band * len(x) / 1.5, 1)
    return wrapped(smoothed(smoothed(levels, size), size).argmax() / len(levels))


def narrowed(x: Samples, centre: float, samples: int) -> tuple[Samples, float]:
    """A band at a lower rate and with its energy, and the frequency that now lies at zero."""
    if samples >= len(x):
        return x, 0.0
    middle, bins = round(centre * len(x)), np.rint(np.fft.fftfreq(samples, 1 / samples)).astype(int)
    half_samples = phasor(bins * (1 / samples - 1 / len(x)) / 2)
    band = scipy.fft.fft(x, norm="ortho")[(middle + bins) % len(x)] * half_samples
    return scipy.fft.ifft(band, norm="ortho"), middle / len(x)


def best_run(scores: Float[np.ndarray, " n"]) -> slice:
    """The stretch with the greatest sum."""
    total = np.cumulative_sum(scores, dtype=float, include_initial=True)
    stop = int(np.argmax(total - np.minimum.accumulate(total)))
    return slice(int(np.argmin(total[: stop + 1])), stop)


def dechirped(x: Samples, sweeps: Any) -> Samples:
    """Takes out sweeps of so many bins over the record, about its middle."""
    u = (np.arange(len(x)) + 0.5) / len(x) - 0.5
    return x * phasor(np.multiply.outer(sweeps, -(u**2) / 2))


def _rough_sweeps(x: Samples) -> Float[np.ndarray, " sweeps"]:
    """A chirp times its delayed self is a tone. Where noise spoils that, a grid serves."""
    n, guesses, clearest = len(x), [0.0], 0.0
    for lag in {max(n // share, 1) for share in (5, 12, 32, 80)}:
        beat = x[lag:] * x[:-lag].conj()
        frequency, strength = strongest_line(beat)
        sweep = frequency * n**2 / lag
        guesses += [sweep + step for step in (-_GATHERED_BINS, 0, _GATHERED_BINS)]
        if abs(frequency) * n > 1:
            clearest = max(clearest, strength * len(beat) / (energy(beat) + 1e-30))
    if clearest > _SURE_BEAT or n > _LONGEST_GRID:
        return np.array(guesses)
    widest = min(_WIDEST_GRID, 1.5 * n)
    return np.append(guesses, np.arange(-widest, widest, _GATHERED_BINS))


def strongest_chirp(x: Samples, *, coded: bool = False) -> tuple[float, float]:
    """A linear sweep's rate, and its frequency in the middle of the record.

    Squaring takes out a binary code. It is done in a narrow band, where it costs less SNR.
    """
    n, sweeps, order = len(x), _rough_sweeps(x), 2 if coded else 1
    gathered = smoothed(power(spectrum(dechirped(x, sweeps))), _GATHERED_BINS * order)
    row, column = np.unravel_index(gathered.argmax(), gathered.shape)
    narrow, zero = narrowed(
        dechirped(x, sweeps[row]), column / gathered.shape[1], _NARROW_BINS // order
    )
    rests = np.arange(-64, 65, 2) / order
    peaks = np.abs(spectrum(dechirped(narrow, rests) ** order, 3)).max(axis=1)
    rest = float(np.interp(summit(peaks, int(peaks.argmax())), np.arange(len(rests)), rests))
    offset = strongest_line(dechirped(narrow, rest) ** order)[0] / order
    return (sweeps[row] + rest) / n**2, wrapped(zero + offset * len(narrow) / n)


def in_band(x: Samples) -> Samples:
    """The record through a Wiener filter, if some of its band stands out."""
    bins, size = scipy.fft.fft(x), max(len(x) / 32, 5)
    levels = smoothed(smoothed(power(bins), size), size) + 1e-30
    floor = np.quantile(levels, 0.3) * (1 + size**-0.5)
    if levels.max() < floor * (1 + 3 * size**-0.5):
        return x
    return scipy.fft.ifft(bins * np.maximum(1 - floor / levels, 0))


def repetitions(x: Samples) -> tuple[float, ...]:
    """The delay after which the samples come again, with any turn of phase, if they do.

    Any part of that delay after which they come again in part, as when each period has a phase of
    its own, follows it.
    """
    n, fine = len(x), 4
    levels = power(spectrum(in_band(x), 2))
    # Zeros go opposite the signal's band, so that the correlation is interpolated within it.
    quietest = int(smoothed(levels, len(levels) / 8).argmin())
    likeness = np.abs(scipy.fft.ifft(np.roll(levels, -quietest), fine * len(levels))[: fine * n])
    overlap = 1 - np.arange(fine * n) / (fine * n)
    rising = np.flatnonzero((np.diff(likeness) > 0) & (likeness[1:] < likeness[0] / 2))
    first = max(rising[0] if len(rising) else fine * n, fine * _SHORTEST_PERIOD)
    if first >= (last := int(0.93 * fine * n)):
        return ()
    score = likeness**2 / overlap
    top = first + int(score[first:last].argmax())
    is_rare = score[top] > _REPEAT_OVER_CHANCE * np.median(score[first:last]) / np.log(2)
    if not (is_rare or likeness[top] > 0.5 * overlap[top] * likeness[0]):
        return ()

    def peak_near(place: float) -> int:
        low = max(round(place) - fine // 2, 1)
        return low + int(likeness[low : low + fine + 1].argmax())

    parts = np.array(
        [peak_near(top / count) for count in range(min(top // first, _MOST_PARTS), 0, -1)]
    )
    period = summit(likeness, parts[np.argmax(likeness[parts] >= 0.8 * likeness[top])])
    height = likeness[top] / overlap[top]
    for count in 2 ** np.arange(1, int(np.log2(max(0.7 * fine * n / period, 1))) + 1):
        later = peak_near(count * period)
        if likeness[later] < 0.4 * height * overlap[later]:
            break
        period = summit(likeness, later) / count
    least = max(0.15 * likeness[top], 5 * np.median(likeness[first : top + 1]))
    count = round(period / parts[np.argmax(likeness[parts] >= min(least, likeness[top]))])
    return (float(period / fine), *[float(period / fine / max(count, 1))] * (count > 1))


class Record(NamedTuple):
    """What a family searches."""

    x: Samples
    on: slice
    """Where the energy is; all of the record if it shows no edge."""
    slack: float
    """How far that may lie from the pulse's true edges."""
    periods: tuple[float, ...]
    """From `repetitions`."""

    @property
    def period(self) -> float | None:
        return self.periods[0] if self.periods else None

    def first_period(self) -> "Record | None":
        """Of a pulse that repeats. It holds no jump of phase from one period to the next."""
        if not self.period or not _SHORTEST_REPEAT < self.period < self.width / 1.7:
            return None
        on = slice(self.on.start, self.on.start + round(self.period))
        return Record(self.x[: on.stop], on, min(self.slack, self.period / 16), ())

    @property
    def width(self) -> int:
        return self.on.stop - self.on.start


def shifted(x: Samples, frequency: float) -> Samples:
    """With that frequency moved to zero."""
    return x * tone(-frequency, len(x))
