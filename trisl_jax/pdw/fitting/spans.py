"""First guesses at a clock from arrival times alone, before any kind is assumed."""

import numpy as np

from trisl_jax.pdw.fitting.cycles import MAX_CYCLE
from trisl_jax.pdw.fitting.links import GAP, Links
from trisl_jax.pdw.fitting.noise import Values, median, thinned
from trisl_jax.pdw.fitting.paths import Totals, best_path
from trisl_jax.pdw.fitting.series import first_rows, numbered

_SPANS = np.arange(1, GAP)
_LOST_COST = 0.5
"""In nats, for each pulse that is taken to be lost."""
_BINS_A_PRI = 32
_JITTERS = (0.001, 0.003, 0.01)
"""The relative errors of a PRI at which a frame is looked for."""


def _links(interval: Values, span: Values) -> Links:
    pri = interval / span
    is_gap = interval > GAP * np.quantile(thinned(pri), 0.8)
    span = np.where(is_gap, interval / pri[~is_gap].mean(), span)
    return Links(interval, np.where(is_gap, -np.inf, 0), span, np.zeros(len(span)), is_gap)


def as_received(interval: Values) -> Links:
    """Takes every interval but a gap for one PRI."""
    return _links(interval, np.ones(len(interval)))


def by_continuity(interval: Values, floor: float) -> Links:
    """The counts of PRIs under which the PRI changes least from one interval to the next."""
    change = np.diff(np.log(interval), prepend=np.log(interval[0])).astype(np.float32)
    ratios = np.log(_SPANS[:, None] / _SPANS).astype(np.float32)
    least = np.float32(max(0.01, floor))

    def advance(total: Totals, row: np.ndarray) -> tuple[Totals, np.ndarray]:
        # Small steps of all sizes are alike in their logarithm, and large ones ever rarer.
        step = np.minimum(np.abs(change[row, None, None] - ratios), np.float32(2))
        scores = total[:, None] - (np.log(step + least) + 2 * step)
        return scores.max(axis=2) - _LOST_COST * _SPANS, scores.argmax(axis=2)

    return _links(interval, 1.0 * _SPANS[best_path(advance, len(interval), len(_SPANS))])


def _frame_length(times: Values, floor: float) -> float | None:
    """The shortest delay at which most pulses that are not lost come again."""
    anchors = thinned(np.arange(len(times) - 1), 384)
    later = anchors[:, None] + np.arange(1, MAX_CYCLE + 1)
    delays = (times[np.minimum(later, len(times) - 1)] - times[anchors, None])[later < len(times)]
    delays = np.sort(delays[delays < 3 * MAX_CYCLE])
    if len(delays) < len(anchors):
        return None
    tried, peaks = delays[::4], []
    around = np.diff(np.searchsorted(delays, [tried - 1.0, tried + 1.0]), axis=0)[0] / 2
    for jitter in _JITTERS:
        reach = 2 * np.sqrt(jitter**2 * tried + floor**2)
        first, last = np.searchsorted(delays, [tried - reach, tried + reach])
        excess = last - first - 2 * reach * around
        is_high = excess >= 0.8 * excess.max()
        # By chance, a multiple of the frame may stand a little higher than the frame.
        turns = tried[is_high.argmax()] / tried
        is_high |= (np.abs(turns - np.round(turns)) * tried < turns * reach) & (
            excess >= 0.6 * excess.max()
        )
        same_peak = is_high & (tried < tried[is_high.argmax()] + 4 * reach)
        best = np.argmax(excess * same_peak)
        peaks.append((excess[best], delays[first[best] : last[best]].mean()))
    count, length = next(peak for peak in peaks if peak[0] >= 0.7 * max(peaks)[0])
    return length if count >= max(0.15 * len(anchors), 8) else None


def by_frame(times: Values, floor: float) -> Values | None:
    """A cycle of PRIs, from the arrival times folded at the length of their frame."""
    if not (length := _frame_length(times, floor)) or length < 1.2:
        return None
    times, bins = times[:4096], round(length * _BINS_A_PRI)
    burst = numbered(np.diff(times) > max(2 * GAP, length))
    elapsed = times - times[first_rows(burst)][burst]
    block = numbered((np.diff(elapsed // max(3 * length, 40)) != 0) | (np.diff(burst) > 0))
    slot = block * bins + (elapsed % length / length * bins).astype(int) % bins
    folded = np.bincount(slot, minlength=(block[-1] + 1) * bins).reshape(-1, bins)
    spectra = np.fft.rfft(folded[np.argsort(-folded.sum(axis=1), kind="stable")[:24]])
    turn = 2 * np.pi * np.arange(spectra.shape[1]) / bins
    blur = np.exp(-0.5 * (turn * max(1.0, floor * _BINS_A_PRI)) ** 2)
    aligned = spectra * (np.arange(len(spectra)) == 0)[:, None]
    for row in [*range(1, len(spectra))] * 2:
        others = aligned.sum(axis=0) - aligned[row]
        shift = np.fft.irfft(others * spectra[row].conj() * blur, bins).argmax()
        aligned[row] = spectra[row] * np.exp(-1j * turn * shift)
    profile = np.fft.irfft(aligned.sum(axis=0) * blur**3, bins)
    near = profile[(np.arange(bins)[:, None] + np.arange(-5, 6)) % bins]
    is_peak = (near.argmax(axis=1) == 5) & (profile > 0.15 * profile.max())
    peaks = np.flatnonzero(is_peak & (profile > 0.35 * median(profile[is_peak])))
    before, at, after = near[peaks, 4:7].T
    centres = (peaks + 0.5 * (after - before) / (2 * at - before - after + 1e-9)) * length / bins
    return np.diff(centres, append=centres[0] + length) if 2 <= len(peaks) <= MAX_CYCLE else None
