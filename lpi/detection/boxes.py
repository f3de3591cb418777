"""A detection is a box in time and frequency. This finds its edges, and cuts it out."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from lpi.detection.extent import Samples
from trisl_jax._host.quantiles import quantile

Span = tuple[int, int]
"""A start and a stop, in samples or frames."""
Band = tuple[float, float]
"""In cycles per sample. The upper edge may lie beyond ½, for a band that wraps."""

WHOLE_BAND = (-0.5, 0.5)

_GAP_NATS = 20.0
_SHOULDER = 0.1
"""The share of a cut's band over which it falls away at either edge, so that edges do not ring."""
_OVERSAMPLING = 1.25
_FEWEST_SAMPLES = 1024
"""The rate is lowered no further than leaves a cut so many."""


class Box(NamedTuple):
    start: int
    stop: int
    low: float = WHOLE_BAND[0]
    high: float = WHOLE_BAND[1]
    power: float = 0.0
    is_cut_short: bool = False
    """Whether it may go on under the sidelobes of a stronger pulse."""

    @property
    def band(self) -> Band:
        return self.low, self.high

    @property
    def centre(self) -> float:
        return (self.low + self.high) / 2

    @property
    def duration(self) -> int:
        return self.stop - self.start

    def offsets(self, bins: int) -> Float[np.ndarray, " bins"]:
        """How far each bin of an FFT lies above the centre, the short way round."""
        return (np.fft.fftfreq(bins) - self.centre + 0.5) % 1 - 0.5

    def outside(self, bins: int) -> Float[np.ndarray, " bins"]:
        """How far each lies outside the band. It is negative inside."""
        return np.abs(self.offsets(bins)) - (self.high - self.low) / 2

    def overlap(self, other: "Box") -> int:
        """In time. It is negative where there is a gap."""
        return min(self.stop, other.stop) - max(self.start, other.start)

    def towards(self, other: "Box") -> float:
        """How far the other's centre lies above this one's, the short way round."""
        return (other.centre - self.centre + 0.5) % 1 - 0.5

    def clearance(self, other: "Box") -> float:
        """Between the two bands. It is negative where they overlap."""
        return abs(self.towards(other)) - (self.high - self.low + other.high - other.low) / 2

    def hull(self, other: "Box") -> "Box":
        shift = self.centre + self.towards(other) - other.centre
        if abs(shift) > 0.5 and self.clearance(other) > 0.05:  # Hops seldom cross the band's edge.
            shift = 0
        low, high = min(self.low, other.low + shift), max(self.high, other.high + shift)
        start, stop = min(self.start, other.start), max(self.stop, other.stop)
        power = np.average(
            [self.power, other.power], weights=[self.duration + 1, other.duration + 1]
        )
        return Box(start, stop, low, min(high, low + 1), float(power))

    def later(self, samples: int) -> "Box":
        return self._replace(start=self.start + samples, stop=self.stop + samples)


class Crowd:
    """Boxes, of which a dense recording has thousands in a block, to be looked up by time."""

    def __init__(self, boxes: Sequence[Box]) -> None:
        self._boxes = boxes
        self._spans = np.array([box[:2] for box in boxes], int).reshape(-1, 2)

    def near(self, box: Box, gap: int = 0) -> list[Box]:
        """Those that overlap it, or are less than a gap away. It may be among them itself."""
        return [self._boxes[row] for row in rows_near(self._spans, box, gap)]


def rows_near(spans: Int[np.ndarray, "n 2"], box: Box, gap: int) -> list[int]:
    overlaps = np.minimum(spans[:, 1], box.stop) - np.maximum(spans[:, 0], box.start)
    return np.flatnonzero(overlaps > -gap).tolist()


def best_spans(scores: Float[np.ndarray, " steps"], cost: float) -> list[Span]:
    """The spans whose scores, less `cost` for each span, have the greatest total.

    This is Viterbi's algorithm for two states. So a span scores more than `cost`, and only
    a gap that scores less than `-cost` splits one.
    """

    def step(lead: float, score: float) -> float:
        return (0.0 if lead > 0 else -cost if lead < -cost else lead) + score

    # A best span starts and stops where the scores change their sign, which in noise is seldom.
    is_gain = scores > 0
    starts = np.flatnonzero(np.diff(is_gain, prepend=~is_gain[:1]))
    sums = np.add.reduceat(scores, starts, dtype=float).tolist()
    lead = np.array([*itertools.accumulate(sums, step, initial=-cost), -np.inf])[1:]
    decided = np.flatnonzero((lead > 0) | (lead < -cost))
    spans = runs(np.repeat(lead[decided] > 0, np.diff(decided, prepend=-1)))
    edges = [*starts.tolist(), len(scores)]
    return [(edges[first], edges[last]) for first, last in spans]


def runs(is_on: np.ndarray) -> list[Span]:
    edges = np.flatnonzero(np.diff(is_on, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def room(box: Box, others: Sequence[Box], *, margin: float) -> Band:
    """The box's band and a margin, but only as far as it is clear of the others that are on."""
    below = above = margin
    for other in others:
        if other is not box and box.overlap(other) > 0 and box.clearance(other) > 0:
            # The stronger of two neighbours reaches further.
            share = np.clip(
                0.5 + 0.1 * np.log((box.power + 1e-30) / (other.power + 1e-30)), 0.25, 0.75
            )
            # The band is a circle, so each neighbour lies on both sides.
            below = min(below, share * ((box.low - other.high) % 1))
            above = min(above, share * ((other.low - box.high) % 1))
    low, high = box.low - below, box.high + above
    if box.low > -0.5 + _SHOULDER / 4 and box.high < 0.5 - _SHOULDER / 4:
        low, high = max(low, -0.5), min(high, 0.5)
    return WHOLE_BAND if high - low > 0.95 else (low, high)


def decimation(band: Band, samples: int) -> int:
    """By how much the rate of so many samples in that band can be lowered."""
    return max(int(min(1 / (_OVERSAMPLING * (band[1] - band[0])), samples / _FEWEST_SAMPLES)), 1)


def _gains(offsets: np.ndarray, width: float) -> np.ndarray:
    inside = (width / 2 - np.abs(offsets)) / (_SHOULDER * width) + 0.5
    return np.sin(np.pi / 2 * np.clip(inside, 0, 1)).astype(np.float32) ** 2


def noise_share(band: Band, noise: Float[np.ndarray, " bins"]) -> float:
    """How much of the noise with that spectrum a cut to this band keeps."""
    if band == WHOLE_BAND:
        return 1.0
    levels = np.interp(np.linspace(*band, 64), np.arange(len(noise)) / len(noise), noise, period=1)
    return float(min((band[1] - band[0]) * (1 - _SHOULDER / 4) * levels.mean() / noise.mean(), 1))


def cut_band(x: Samples, band: Band, factor: int = 1) -> tuple[Samples, float]:
    """A band at 0 Hz and a `factor`-th of the rate, and the frequency that it came from."""
    if band == WHOLE_BAND:
        return x, 0.0
    count = len(x) // factor
    kept = scipy.fft.next_fast_len(count + 16)
    size, bins = kept * factor, np.rint(np.fft.fftfreq(kept, 1 / kept)).astype(int)
    middle = round(sum(band) / 2 * size)
    # Each new sample stands in the middle of those that it replaces.
    delay = np.exp(1j * np.pi * (factor - 1) / size * bins).astype(np.complex64)
    spectrum = scipy.fft.fft(x, size)[(middle + bins) % size] * _gains(
        bins / size, band[1] - band[0]
    )
    return scipy.fft.ifft(spectrum * delay)[:count] / factor, (middle / size + 0.5) % 1 - 0.5


def on_times(power: Float[np.ndarray, " samples"], independent: float) -> list[Span] | None:
    """When a strong signal is on, by each sample's log-likelihood ratio; None for a weak one.

    `power` is over the noise's, and `independent` is what a sample is worth beside a white one.
    """
    level = scipy.ndimage.uniform_filter1d(
        power, min(round(32 / independent), max(len(power) // 16, 1))
    )
    strength = max(quantile(level, 0.8) - 1, (level.max() - 4) / 2)
    # Expecting less than the signal's own SNR keeps a fade from passing for a gap.
    if (snr := min(strength / 2, max(2, strength / 30))) < 0.25:
        return None
    nats = independent * (power * snr / (1 + snr) - np.log1p(snr))
    step = max(len(nats) // 512, 1) if len(nats) < 4096 else 8
    parts = best_spans(np.add.reduceat(nats, np.arange(0, len(nats), step)), _GAP_NATS)
    return [(a * step, min(b * step, len(power))) for a, b in parts] or None
