"""Where a pulse lies in its record, in time and in frequency, for any length.

`moment_power` and `occupied_band` take JAX's arrays too, as a model's pure call needs them.
"""

from typing import Any

import numpy as np
from jaxtyping import Complex, Float

from trisl_jax._host.quantiles import quantile

Samples = Complex[np.ndarray, " samples"]
Power = Float[np.ndarray, " n"]

_QUIET_SHARE = 0.2
"""The share of the band that is taken to hold noise alone."""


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
    total = np.cumulative_sum(
        power + 1e-4 * power.mean() + 1e-300, dtype=float, include_initial=True
    )
    every = np.arange(len(total))
    grid = np.unique(np.linspace(0, len(power), 96).astype(int))
    best = np.argmax(_contrast(total, grid[:, None], grid[None]))
    start, stop = grid[best // len(grid)], grid[best % len(grid)]
    for _ in range(2):
        start = np.argmax(_contrast(total, every, stop))
        stop = np.argmax(_contrast(total, start, every))
    return int(start), int(stop), float(_contrast(total, start, stop))


def moment_power(x: Any) -> Any:
    """The power of a constant-envelope signal in Gaussian noise, from the envelope's moments."""
    xp, power = x.__array_namespace__(), abs(x) ** 2
    return xp.sqrt(xp.maximum(2 * power.mean() ** 2 - xp.mean(power**2), 0))


def occupied_band(x: Any, share: float = 0.99) -> tuple[Any, Any]:
    """The band, in cycles per sample, that holds `share` of the energy above the noise."""
    xp, n = x.__array_namespace__(), len(x)
    power = abs(xp.fft.fftshift(xp.fft.fft(x))) ** 2
    # Lines show in short averages and wide bands in long ones.
    sizes = [4**k for k in range(8) if 4**k <= max(n // 12, 1)]
    total = xp.cumulative_sum(power, include_initial=True)
    starts = [xp.clip(xp.arange(n) - size // 2, 0, n - size) for size in sizes]
    means = [(total[at + size] - total[at]) / size for at, size in zip(starts, sizes, strict=True)]
    floor = xp.quantile(means[-1], _QUIET_SHARE)
    # Five deviations of a mean of exponential bins, and more for the long tail of a short one.
    limits = [floor * (1 + 5 / size**0.5 + 9 / size) for size in sizes]
    loud = xp.stack([mean > limit for mean, limit in zip(means, limits, strict=True)]).any(axis=0)
    excess = xp.cumsum(xp.where(loud, power - floor, 0))
    low, high = (xp.argmax(excess >= excess[-1] * (1 + side * share) / 2) for side in (-1, 1))
    # A signal that fills the band leaves no floor to see, but its envelope gives it away.
    steady = moment_power(x) ** 2 - 6 * xp.mean(abs(x) ** 2) ** 2 / n**0.5
    is_full = excess[-1] <= 0.5 * xp.sqrt(xp.maximum(steady, 0)) * float(n) ** 2
    edges = xp.stack([low - 0.5 - n // 2, high + 0.5 - n // 2]) / n
    return tuple(xp.where(is_full, xp.asarray([-0.5, 0.5]), edges))


def _band_powers(x: Samples, bands: int) -> Power:
    """The mean power in overlapping bands, each one `bands`-th of the sample rate wide."""
    taper = np.minimum(np.minimum(np.arange(len(x)), np.arange(len(x))[::-1]) + 1, 8)
    size = 2 * bands * -(-len(x) // (2 * bands))
    halves = (np.abs(np.fft.fft(x * taper, size)) ** 2).reshape(2 * bands, -1).mean(axis=1)
    return (halves + np.roll(halves, 1)) / np.sum(taper**2) + 1e-300


def _is_noise(x: Samples, pulse: Samples) -> bool:
    """Whether a stretch beside a pulse holds only the noise that lies under the pulse too.

    A faded part of the pulse gives itself away by a spectral line, a smooth envelope, or by
    being the louder of the two in some band, whatever the colour of the noise.
    """
    if len(x) < 16 or np.mean(np.abs(x) ** 2) <= 0.003 * np.mean(np.abs(pulse) ** 2):
        return True
    x, pulse = x - x.mean(), pulse - pulse.mean()
    power, spectrum = np.abs(x) ** 2, np.abs(np.fft.fft(x)) ** 2
    for bands in (b for b in (4, 12, 36) if max(4 * b, 64) <= min(len(x), len(pulse))):
        under = _band_powers(pulse, bands) + 0.15 * power.mean()
        if np.log(_band_powers(x, bands) / under).max() > 3 * np.sqrt(
            bands / len(x) + bands / len(pulse)
        ):
            return False
    is_ragged = power.std() >= min(0.8, 1 - 3.5 / np.sqrt(len(x))) * power.mean()
    return is_ragged and spectrum.max() <= 8 * quantile(spectrum, 0.9)


def _one_of_several(x: Samples) -> tuple[int, int] | None:
    """Of a record with a few like pulses, clearly apart, the longest."""
    size = max(len(x) // 64, 8)
    level = np.convolve(np.abs(x) ** 2, np.ones(size) / size, "same")
    quiet, loud = quantile(level, [0.15, 0.97])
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
    between = zip(stops[like][:-1], starts[like][1:], strict=True)
    is_quiet = all(
        level[a:b].mean() < 0.35 * loud
        and _is_noise(x[a + size // 2 : b - size // 2], x[starts[longest] : stops[longest]])
        for a, b in between
    )
    is_train = is_quiet and gaps.min() > 0.25 * width and np.ptp(gaps) < 0.25 * width + size
    return (int(starts[longest]), int(stops[longest])) if is_train else None


def pulse_extent(x: Samples, *, certainty: float) -> tuple[int, int]:
    """The pulse's first sample and the one after its last; all the record if no edge is clear.

    `certainty` is the log-likelihood ratio that the edges must reach.
    """
    if one := _one_of_several(x):
        return one
    start, stop, contrast = strongest_box(np.abs(x) ** 2)
    if contrast < certainty:
        return 0, len(x)
    # A fade is no edge. The slopes of a real edge are passed over.
    pulse, slope = x[start:stop], (stop - start) // 25
    before, after = (
        _is_noise(x[: max(start - slope, 0)], pulse),
        _is_noise(x[stop + slope :], pulse),
    )
    return start if before else 0, stop if after else len(x)
