"""A signal that hops: its clock, and the tone and the phase of each hop."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lpi.detection.extent import Samples
from lpi.fitting import clocks, spectra
from lpi.fitting.clocks import Clock
from lpi.fitting.polish import polish
from lpi.fitting.shapes import Shape, peak_between, phasor, render
from lpi.fitting.spectra import Record

SAME_TONE = 0.3
"""Tones that are closer than this, in cycles a hop, are one."""
_SHORTEST_HOP = 4
_MOST_HOPS = 512
FEWEST_COSTAS = 5
_OVERSAMPLING = 3
CARRYING_HOPS = range(2, 11)
"""The numbers of hops that are tried when each carries a sweep or a code."""
_ROUGH_SAMPLES = 40_000
_SELDOM = 0.2
_REVERSED = 0.4
"""In cycles."""
_CLOCK_COST = 10.0
_CLEAR_LEAD = 0.1
"""In nats a sample."""
PLAIN = np.zeros(1)


class Hops(NamedTuple):
    ticks: Float[np.ndarray, " ticks"]
    levels: Float[np.ndarray, "hops bins"]
    """The energy that a tone in each bin would explain of each hop."""
    code: Float[np.ndarray, " chips"]
    """What each hop carries."""

    @property
    def step(self) -> float:
        return self.ticks[1] - self.ticks[0]

    @property
    def peaks(self) -> Float[np.ndarray, " hops"]:
        """The energy of each hop's strongest line, which may lie between bins."""
        rows, top = np.arange(len(self.levels)), self.levels.argmax(axis=1)
        around = (self.levels[rows, (top + k) % self.levels.shape[1]] for k in (-1, 0, 1))
        return peak_between(*map(np.sqrt, around)) ** 2


def cut_hops(x: Samples, ticks: np.ndarray, code: np.ndarray) -> Hops:
    step, edges = ticks[1] - ticks[0], np.clip(np.rint(ticks), 0, len(x)).astype(int)
    places = edges[:-1, None] + np.arange(int(step) + 1)
    rows = x[np.minimum(places, len(x) - 1)] * (places < edges[1:, None])
    if len(code) > 1:
        chips = np.clip((places + 0.5 - ticks[:-1, None]) / step * len(code), 0, len(code) - 1)
        rows = rows * (1 - 4 * code).astype(np.float32)[chips.astype(int)]
    levels = spectra.power(spectra.spectrum(rows, _OVERSAMPLING))
    return Hops(ticks, levels / np.maximum(np.diff(edges), 1)[:, None], code)


def noise_left(x: Samples, held: float, hops: int) -> float:
    return max((spectra.energy(x) - held) / len(x), held / (1000 + 40 * hops), 1e-30)


def worth(x: Samples, ticks: np.ndarray, code: np.ndarray) -> float:
    """The log-likelihood of each hop's strongest line, less its cost."""
    if ticks[1] <= ticks[0]:
        return -np.inf
    peaks, cost = cut_hops(x, ticks, code).peaks, np.log(ticks[1] - ticks[0]) + 2.5
    peaks = peaks[spectra.best_run(peaks - cost * noise_left(x, peaks.sum(), len(peaks)))]
    # Peaks are too rough for the last percent of a long, strong signal to count.
    rest = spectra.energy(x) - (1 - max(0.03, len(x) / _ROUGH_SAMPLES)) * peaks.sum()
    return -len(x) * np.log(max(rest, 1e-30)) - cost * len(peaks)


def likeliest(x: Samples, tried: Sequence[tuple[np.ndarray, np.ndarray]]) -> Hops | None:
    """The best of the pairs of ticks and a code, once the two that start best have settled."""
    if not tried:
        return None
    first, *others = sorted(tried, key=lambda pair: -worth(x, *pair))
    is_clear = not others or worth(x, *first) - worth(x, *others[0]) > _CLEAR_LEAD * len(x)
    settled = [_settled(x, *pair) for pair in [first, *others[: not is_clear]]]
    hops = max(settled, key=lambda hops: worth(x, hops.ticks, hops.code))
    if len(hops.code) == 1:  # Each may be part of a hop.
        tones = tone_ranks(hops.levels.argmax(axis=1) / hops.levels.shape[1], hops.step)
        changes = np.flatnonzero(np.diff(tones)) + 1
        merged = [hops.ticks[first::run] for run in (1, 2, 3) for first in range(run)]
        if len(changes) > 2 and (run := int(np.median(np.diff(changes)))) > 3:
            merged.append(hops.ticks[changes[0] % run :: run])
        whole = [Clock(t[0], t[1] - t[0]).ticks(len(x)) for t in merged[1:] if len(t) > 2]
        ticks = max([merged[0], *whole], key=lambda own: worth(x, own, PLAIN))
        hops = hops if ticks is merged[0] else _settled(x, ticks, PLAIN)
    return hops if len(hops.levels) > 1 else None


def _trimmed(x: Samples, hops: Hops) -> Hops:
    """Without the hops at either end that hold only noise."""
    peaks, inside = hops.peaks, np.diff(np.clip(hops.ticks, 0, len(x))) / hops.step
    noise = noise_left(x, peaks.sum(), len(peaks))
    chance = noise * (np.log(hops.step) + 1)
    usual = np.quantile(peaks / np.maximum(inside, 0.5), 0.7)
    on = spectra.best_run(
        peaks - chance - 0.1 * max(usual - chance, 0) * np.maximum(inside, 0.8) - noise
    )
    if on.stop - on.start < 2:
        return hops
    return hops._replace(ticks=hops.ticks[on.start : on.stop + 1], levels=hops.levels[on])


def shape_of(x: Samples, hops: Hops, bins: Int[np.ndarray, " hops"], *, shared: bool) -> Shape:
    """With each hop's tone near its bin, and the phase that it has. `shared` bins give one tone."""
    size, count = hops.levels.shape[1], len(bins)
    levels = (bins[:, None] == bins) @ hops.levels if shared else hops.levels
    places = spectra.summit(np.sqrt(levels), bins)
    start, stop = hops.ticks[0], hops.ticks[-1]
    shape = Shape(
        start, stop, start, stop - start, hops=float(count), size=float(count * len(hops.code))
    )
    tones = spectra.wrapped(places / size)
    return phased(x, shape._replace(tones=tones, jumps=0 * tones, code=np.tile(hops.code, count)))


def phased(x: Samples, shape: Shape) -> Shape:
    ticks = shape.origin + shape.period * np.linspace(0, 1, len(shape.tones) + 1)
    sums = np.diff(clocks.running_sum(x * render(shape, len(x)).conj())(ticks))
    return shape._replace(jumps=shape.jumps + spectra.turn(sums))


def _settled(x: Samples, ticks: np.ndarray, code: np.ndarray) -> Hops:
    """The hops on the clock that suits their strongest lines best."""
    hops = _trimmed(x, cut_hops(x, ticks, code))
    for share in (6, 20):
        shape = shape_of(x, hops, hops.levels.argmax(axis=1), shared=False)
        shape = polish(x, shape, reach=max(hops.step / len(code) / share, 0.5))
        step = shape.period / shape.hops
        if step < max(_SHORTEST_HOP, len(x) / _MOST_HOPS) / 1.2:
            break
        hops = _trimmed(x, cut_hops(x, Clock(shape.origin, step).ticks(len(x)), code))
    return hops


def best_hops(record: Record, x: Samples, most: int = _MOST_HOPS) -> Hops | None:
    found = clocks.candidates(record, x, hopping=True)
    tried = [
        (clock.ticks(len(x)), PLAIN)
        for clock in found
        if clock.step >= max(_SHORTEST_HOP, record.width / most)
    ]
    return likeliest(x, tried)


def tone_ranks(tones: Float[np.ndarray, " hops"], step: float) -> Int[np.ndarray, " hops"]:
    """Each hop's place among the distinct tones, from the lowest up."""
    order = np.argsort(unwrapped(tones))
    rising = np.cumulative_sum(
        np.diff(unwrapped(tones)[order]) * step > SAME_TONE, include_initial=True
    )
    return rising[np.argsort(order)]


def unwrapped(tones: Float[np.ndarray, " hops"]) -> Float[np.ndarray, " hops"]:
    """Evenly spaced tones that cross the edge of the band go on beyond it."""
    rising = np.sort(spectra.wrapped(tones))
    gaps = np.diff(rising, append=rising[0] + 1)
    is_across = len(tones) >= FEWEST_COSTAS and gaps[-1] < 1.2 * np.median(gaps) < gaps.max() / 1.5
    lowest = rising[gaps.argmax() + 1] if is_across else -0.5
    return (tones - lowest + 1e-9) % 1 + lowest - 1e-9


def phase_breaks(shape: Shape) -> Float[np.ndarray, " changes"]:
    """The cycles by which the phase jumps from each hop to the next."""
    ticks = shape.origin + shape.period / shape.hops * np.arange(1, len(shape.tones))
    return spectra.wrapped(np.diff(shape.jumps) + np.diff(shape.tones) * ticks)


def tone_beside_code(shape: Shape) -> Shape | None:
    """The longest unbroken tone of many hops that more often reverse the phase than change it.

    Such hops only follow two pulses: a tone, and the chips of a code on another carrier.
    """
    if len(shape.tones) <= CARRYING_HOPS[-1]:
        return None
    changes = np.diff(shape.tones) != 0
    reversals = ~changes & (np.abs(phase_breaks(shape)) > _REVERSED)
    if changes.mean() > _SELDOM or reversals.sum() <= changes.sum():
        return None
    edges = np.flatnonzero(np.r_[True, changes | reversals, True])
    first, last = edges[np.diff(edges).argmax() :][:2]
    start, stop = shape.origin + shape.period / shape.hops * np.array([first, last])
    return Shape(start, stop, start, stop - start, shape.carrier + shape.tones[first])


def cost_of(x: Samples, shape: Shape, tones: int, choices: float) -> float:
    """`tones` are stated in full, and each hop picks one of `choices`."""
    count, step = len(shape.tones), shape.period / shape.hops
    is_continuous = count > 3 and abs(phasor(phase_breaks(shape)).mean()) > 0.8
    each = np.log(choices) + (1.0 if is_continuous else 2.5)
    return _CLOCK_COST + tones * (np.log(step) + 1.5) + count * each
