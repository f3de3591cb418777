"""Where a pulse lies in its record, in time and in frequency. Plain NumPy, for any length."""

from typing import Any

import numpy as np
from jaxtyping import Complex, Float

Samples = Complex[np.ndarray, " samples"]
Power = Float[np.ndarray, " n"]


def _contrast(total: Power, start: Any, stop: Any) -> np.ndarray:
    """The log-likelihood ratio of one power inside [start, stop) and a lower one outside."""
    size, inside = len(total) - 1, stop - start
    outside, energy = np.maximum(size - inside, 1), total[stop] - total[start]
    on, off = energy / np.maximum(inside, 1), (total[-1] - energy) / outside
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = size * np.log(total[-1] / size) - inside * np.log(on) - outside * np.log(off)
    return np.where((inside > 0) & (inside < size) & (on > off), ratio, 0)


def strongest_box(power: Power) -> tuple[int, int, float]:
    """The stretch that stands out most from the rest, and its log-likelihood ratio."""
    total = np.append(0, np.cumsum(power + 1e-4 * power.mean() + 1e-300, dtype=float))
    every = np.arange(len(total))
    grid = np.unique(np.linspace(0, len(power), 96).astype(int))
    best = np.argmax(_contrast(total, grid[:, None], grid[None]))
    start, stop = grid[best // len(grid)], grid[best % len(grid)]
    for _ in range(2):
        start = np.argmax(_contrast(total, every, stop))
        stop = np.argmax(_contrast(total, start, every))
    return int(start), int(stop), float(_contrast(total, start, stop))


def moment_power(x: Samples) -> float:
    """The power of a constant-envelope signal in Gaussian noise, from the envelope's moments."""
    power = np.abs(x) ** 2
    return float(np.sqrt(max(2 * power.mean() ** 2 - np.mean(power**2), 0)))


def occupied_band(x: Samples, share: float = 0.99) -> tuple[float, float]:
    """The band, in cycles per sample, that holds `share` of the energy above the noise."""
    power = np.abs(np.fft.fftshift(np.fft.fft(x))) ** 2
    # Lines show in short averages and wide bands in long ones.
    sizes = [size for size in 4 ** np.arange(8) if size <= max(len(x) // 12, 1)]
    total = np.append(0, np.cumsum(power))
    starts = [np.clip(np.arange(len(x)) - size // 2, 0, len(x) - size) for size in sizes]
    means = [(total[at + size] - total[at]) / size for at, size in zip(starts, sizes, strict=True)]
    floor = np.quantile(means[-1], 0.2)
    limits = [floor * (1 + 5 / np.sqrt(size) + 9 / size) for size in sizes]
    loud = np.any([mean > limit for mean, limit in zip(means, limits, strict=True)], axis=0)
    excess = np.cumsum(np.where(loud, power - floor, 0))
    # A signal that fills the band leaves no floor to see, but its envelope gives it away.
    steady = moment_power(x) ** 2 - 6 * np.mean(np.abs(x) ** 2) ** 2 / np.sqrt(len(x))
    if excess[-1] <= 0.5 * np.sqrt(max(steady, 0)) * len(x) ** 2:
        return -0.5, 0.5
    low, high = (np.argmax(excess >= excess[-1] * (1 + side * share) / 2) for side in (-1, 1))
    return (low - 0.5 - len(x) // 2) / len(x), (high + 0.5 - len(x) // 2) / len(x)


def _is_noise(x: Samples) -> bool:
    """Whether a stretch has noise's ragged envelope and no spectral line, or is silent."""
    if len(x) < 16:
        return True
    x = x - x.mean()
    power, spectrum = np.abs(x) ** 2, np.abs(np.fft.fft(x)) ** 2
    return power.std() >= 0.8 * power.mean() and spectrum.max() <= 10 * np.quantile(spectrum, 0.9)


def _one_of_several(x: Samples) -> tuple[int, int] | None:
    """Of a record with a few like pulses, clearly apart, the longest."""
    size = max(len(x) // 64, 8)
    level = np.convolve(np.abs(x) ** 2, np.ones(size) / size, "same")
    quiet, loud = np.quantile(level, [0.15, 0.97])
    if loud <= 4 * quiet:
        return None
    edges = np.flatnonzero(np.diff(level > (quiet + loud) / 2, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    longest = np.argmax(widths := stops - starts)
    like = widths > 0.75 * widths[longest]
    gaps = starts[like][1:] - stops[like][:-1]
    width = widths[longest]
    if not len(gaps) or widths[like].sum() < 0.7 * widths.sum() or width < 3 * size:
        return None
    is_train = gaps.min() > 0.25 * width and np.ptp(gaps) < 0.25 * width + size
    return (int(starts[longest]), int(stops[longest])) if is_train else None


def pulse_extent(x: Samples, *, certainty: float) -> tuple[int, int]:
    """The pulse's first sample and the one after its last; all the record if no edge is clear.

    `certainty` is the log-likelihood ratio that the edges must reach.
    """
    if one := _one_of_several(x):
        return one
    power = np.abs(x) ** 2
    start, stop, contrast = strongest_box(power)
    if contrast < certainty:
        return 0, len(x)
    # A weak hop of a fading pulse is no edge: what is cut off must be faint, or noise.
    faint = 0.03 * power[start:stop].mean()
    before, after = (
        power[s].sum() <= faint * len(x[s]) or _is_noise(x[s])
        for s in (slice(start), slice(stop, None))
    )
    return start if before else 0, stop if after else len(x)
