"""Frequency codes: 2FSK, 4FSK, Costas and Stepped."""

import numpy as np
from jaxtyping import Int

from lpi.detection.extent import Samples
from lpi.fitting import spectra
from lpi.fitting.hops import (
    CARRYING_HOPS,
    FEWEST_COSTAS,
    SAME_TONE,
    Hops,
    best_hops,
    cost_of,
    noise_left,
    shape_of,
    tone_ranks,
    unwrapped,
)
from lpi.fitting.shapes import Guess
from lpi.fitting.spectra import Record

_LEAST_INDEX = 0.4
"""Tones that lie closer, in cycles a hop, are a way to draw any smooth FM."""
_MOST_STEPS = 128
_FEWEST_STEPS = 6
_UNEVEN = 0.22
"""The share of their spacing by which evenly spaced tones may seem to stray, in RMS."""
_FAINT_HOP = 14.0
"""With less energy over the noise than this, one hop's strongest line may be noise."""
_FADED = 0.5
"""So may that of a hop with less than this share of the usual energy be an echo of the last."""


def _few_tones(levels: np.ndarray, count: int) -> Int[np.ndarray, " hops"]:
    """Each hop's bin, from the `count` bins that together explain most."""
    chosen: list[int] = []
    for _ in range(3 * count):
        others = chosen[-(count - 1) :]
        held = levels[:, others].max(axis=1, initial=0)
        chosen = [*others, int(np.maximum(levels, held[:, None]).sum(axis=0).argmax())]
    return np.array(chosen)[levels[:, chosen].argmax(axis=1)]


def _pattern(tones: np.ndarray, ranks: np.ndarray) -> str | None:
    """Stepped or Costas, if the tones are evenly spaced and come in such an order."""
    values, count = unwrapped(tones), ranks.max() + 1
    once = ranks[:count]
    if (
        count < FEWEST_COSTAS
        or len(set(once)) < count
        or np.any(ranks != np.resize(once, len(ranks)))
    ):
        return None
    line = np.polyfit(ranks, values, 1)
    if np.std(values - np.polyval(line, ranks)) > _UNEVEN * line[0]:
        return None
    if len(set(np.diff(once) % count)) == 1 and np.abs(np.diff(once)).min() == 1:
        return "Stepped" if count >= _FEWEST_STEPS else None
    # A code that repeats may have been met in its middle.
    turns = range(count if len(ranks) > count else 1)
    return "Costas" if any(_is_costas(np.roll(once, turn)) for turn in turns) else None


def _is_costas(ranks: np.ndarray) -> bool:
    lags = range(1, len(ranks))
    return all(len(set(ranks[lag:] - ranks[:-lag])) == len(ranks) - lag for lag in lags)


def _stairs(hops: Hops) -> Int[np.ndarray, " hops"]:
    """The bins of the strongest staircase, whose steps are about the usual one."""
    size, steps = hops.levels.shape[1], np.arange(len(hops.levels))
    peaks = hops.levels.argmax(axis=1)
    rise = np.median(spectra.wrapped(np.diff(peaks) / size)) * size
    rises = rise + np.linspace(-1.5, 1.5, 4 * len(steps) + 1)
    lines = np.rint(rises[:, None] * steps).astype(int)
    firsts = np.rint(
        np.median(
            spectra.wrapped((peaks - lines - (peaks - lines)[:, [len(steps) // 2]]) / size), axis=1
        )
        * size
    ).astype(int)
    paths = (lines + (firsts + (peaks - lines)[:, len(steps) // 2])[:, None]) % size
    return paths[hops.levels[steps, paths].sum(axis=1).argmax()]


def hopped(record: Record) -> list[Guess]:
    """2FSK, 4FSK, Costas and Stepped. Echoes can pass for short hops, so long ones get a try."""
    if (hops := best_hops(record, record.x)) is None:
        return []
    found = _tone_codes(record.x, hops)
    tones = hops.levels.argmax(axis=1) / hops.levels.shape[1]
    changes = np.count_nonzero(np.abs(spectra.wrapped(np.diff(tones))) * hops.step > SAME_TONE)
    is_uneven = changes < 0.4 * len(tones) or np.std(hops.peaks) > 0.4 * np.mean(hops.peaks)
    is_doubtful = len(tones) > CARRYING_HOPS[-1] and (not found or is_uneven)
    if is_doubtful and (few := best_hops(record, record.x, CARRYING_HOPS[-1] + 1)):
        found += _tone_codes(record.x, few)
    return found


def _tone_codes(x: Samples, hops: Hops) -> list[Guess]:
    count, found = len(hops.levels), []
    for label, most in (("2FSK", 2), ("4FSK", 4)):
        shape = shape_of(x, hops, _few_tones(hops.levels, most), shared=True)
        used = tone_ranks(shape.tones, hops.step).max() + 1
        gap = np.ptp(unwrapped(shape.tones)) / max(used - 1, 1) * hops.step
        if used > most // 2 and gap > _LEAST_INDEX:
            found.append(Guess(label, shape, cost_of(x, shape, used, most) + 3 * (most - used)))
    if count < FEWEST_COSTAS:
        return found
    shape, peaks = shape_of(x, hops, hops.levels.argmax(axis=1), shared=False), hops.peaks
    whole = shape.tones[np.diff(np.clip(hops.ticks, 0, len(x))) > 0.6 * hops.step]
    orders = [tone_ranks(whole, hops.step), np.argsort(np.argsort(unwrapped(whole)))]
    if pattern := next(filter(None, (_pattern(whole, ranks) for ranks in orders)), None):
        choices = 1.0 if pattern == "Stepped" else 5.0
        return [*found, Guess(pattern, shape, cost_of(x, shape, 2, choices), is_code_sure=True)]
    is_unsure = peaks.min() < max(
        _FAINT_HOP * noise_left(x, peaks.sum(), count), _FADED * np.median(peaks)
    )
    if is_unsure and count <= 16:
        found.append(Guess("Costas", shape, cost_of(x, shape, count, 1)))
    if _FEWEST_STEPS <= count <= _MOST_STEPS:
        shape = shape_of(x, hops, _stairs(hops), shared=False)
        if abs(np.median(spectra.wrapped(np.diff(shape.tones)))) * hops.step > SAME_TONE:
            found.append(Guess("Stepped", shape, cost_of(x, shape, 2, 1.5)))
    return found
