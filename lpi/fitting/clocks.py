"""The clock on which a code's chips or hops change."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float

from lpi.detection.extent import Samples
from lpi.fitting import spectra
from lpi.fitting.shapes import MOST_SEGMENTS
from lpi.fitting.spectra import Record

_SHORTEST = 1.9
"""In samples."""
_COUNTED = range(2, 17)
"""So few segments give a weak line, so they are also tried as equal parts of the pulse."""


class Clock(NamedTuple):
    first: float
    """The time of one tick."""
    step: float

    def ticks(self, samples: int) -> Float[np.ndarray, " ticks"]:
        """From the last before a record, or just inside it, to the first after it."""
        first = (self.first - 0.2 * self.step) % self.step - 0.8 * self.step
        count = max(int(np.ceil((samples - first) / self.step - 0.2)), 1)
        return first + self.step * np.arange(min(count, MOST_SEGMENTS) + 1)


def running_sum(x: Samples) -> Callable[[np.ndarray], Complex[np.ndarray, "..."]]:
    """The integral of the samples up to any times."""
    total = np.cumulative_sum(x, dtype=complex, include_initial=True)
    times = np.arange(len(x) + 1.0)
    return lambda until: np.interp(until, times, total)


def _rhythms(x: Samples, scale: int, delay: float) -> Iterator[Clock]:
    """The two strongest rhythms in the changes between stretches of `scale` samples."""
    stride = max(scale // 2, 1)
    total = np.pad(np.cumulative_sum(x, include_initial=True), scale, "edge")
    before, at, after = (total[k * scale :][: len(x) + 1 : stride] for k in range(3))
    change = spectra.power(before - 2 * at + after)
    lines = spectra.spectrum(change - change.mean(), 4)
    heights, per_bin = np.abs(lines), 1 / (len(lines) * stride)
    low, high = (int(1 / (per_bin * max(f * scale, _SHORTEST))) for f in (4.5, 1.4))
    bins = np.arange(max(low, 2), min(high, len(lines) // 2) + 1)
    peaks = bins[(heights[bins] >= heights[bins - 1]) & (heights[bins] > heights[bins + 1])]
    for peak in peaks[np.argsort(-heights[peaks])[:2]]:
        place = spectra.summit(heights, peak)
        # A bin's phase is that at the middle of the record, whatever the peak's exact place.
        cycles = spectra.turn(lines[peak]) + (peak - place) * len(change) / len(lines) / 2
        yield Clock(delay - cycles / (place * per_bin), 1 / (place * per_bin))


def candidates(record: Record, x: Samples, *, hopping: bool) -> list[Clock]:
    """Clocks worth trying, for a phase code at 0 Hz or for tones at any frequencies.

    Times its delayed self, each tone becomes a steady phase, as a chip is.
    """
    counts = [count for count in _COUNTED if record.width / count >= _SHORTEST]
    found = [Clock(record.on.start, record.width / count) for count in counts]
    for scale in (2**k for k in range(max(record.width // 4, 1).bit_length())):
        if len(x) / scale > 4.5 * MOST_SEGMENTS:
            continue
        lag = max(scale // 2, 1) * hopping
        found += _rhythms(x[lag:] * x[:-lag].conj() if hopping else x, scale, lag / 2)
    return found
