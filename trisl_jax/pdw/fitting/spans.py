"""First guesses at a clock from arrival times alone, before any kind is assumed."""

import numpy as np

from trisl_jax._host.quantiles import quantile
from trisl_jax.pdw.fitting.cycles import MAX_CYCLE
from trisl_jax.pdw.fitting.links import GAP, Links
from trisl_jax.pdw.fitting.noise import Values, median, thinned
from trisl_jax.pdw.fitting.paths import EachPiece, Totals, best_path
from trisl_jax.pdw.fitting.series import Rows, first_rows, numbered

_SPANS = np.arange(1, GAP)
_LOST_COST = 0.5
"""In nats, for each pulse that is taken to be lost."""
_BINS_A_PRI = 32
_BINS_A_PAIR = 10
_CLOSEST_PAIR = 0.005
"""In typical intervals. It bounds the number of bins."""
_JITTERS = (0.001, 0.003, 0.01)
"""The relative errors of a PRI at which a frame is looked for."""
_HEAD = 1024
"""The intervals in which a rhythm of loss is looked for."""
_LONGEST_RHYTHM = 2 * MAX_CYCLE
_SAME_LAG = 5.0
"""In standard errors, how far the best of many lags may stand above its equals by chance."""
_EMPTY = 0.15
"""A place with under this share of the fullest one's pulses has only strays."""


def _links(interval: Values, span: Values) -> Links:
    pri = interval / span
    is_gap = interval > GAP * quantile(thinned(pri), 0.8)
    span = np.where(is_gap, interval / pri[~is_gap].mean(), span)
    return Links(interval, np.where(is_gap, -np.inf, 0), span, np.zeros(len(span)), is_gap)


def as_received(interval: Values) -> Links:
    """Takes every interval but a gap for one PRI."""
    return _links(interval, np.ones(len(interval)))


def by_continuity(interval: Values, floor: float) -> Links:
    """The counts of PRIs under which the PRI changes least from one interval to the next."""
    change = np.diff(np.log(interval), prepend=np.log(interval[0])).astype(np.float32)
    ratios = np.log(_SPANS / _SPANS[:, None]).astype(np.float32)
    least, lost = float(max(0.01, floor)), np.float32(_LOST_COST * _SPANS[:, None])

    def score(step: np.ndarray) -> np.ndarray:
        # Small steps of all sizes are alike in their logarithm, and large ones ever rarer.
        step = np.minimum(np.abs(step), 2)
        return -2 * step - np.log(step + least)

    def advance(total: Totals, row: EachPiece) -> Totals:
        return np.max(total[:, None] + score(change[row] - ratios[..., None]), axis=0) - lost

    def entry(state: EachPiece, row: EachPiece) -> Totals:
        return score(change[row] - ratios.take(state, axis=1))

    return _links(interval, 1.0 * _SPANS[best_path(advance, entry, len(_SPANS), len(interval))])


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


def by_frame(times: Values, floor: float) -> list[Values]:
    """Cycles of PRIs, from the arrival times folded at the length of their frame."""
    if not (length := _frame_length(times, floor)) or length < 1.2:
        return []
    # A tight cluster of short intervals is of pairs of pulses, which only finer bins part.
    low, high = quantile(thinned(np.diff(times)), [0.05, 0.12])
    finer = [_BINS_A_PAIR / low] if _CLOSEST_PAIR < low < 0.25 and high < 1.2 * low else []
    cycles = (_folded(times[:4096], length, floor, bins) for bins in (_BINS_A_PRI, *finer))
    return [pris for pris in cycles if pris is not None]


def _folded(times: Values, length: float, floor: float, bins_a_pri: float) -> Values | None:
    bins = round(length * bins_a_pri)
    burst = numbered(np.diff(times) > max(2 * GAP, length))
    elapsed = times - times[first_rows(burst)][burst]
    block = numbered((np.diff(elapsed // max(3 * length, 40)) != 0) | (np.diff(burst) > 0))
    slot = block * bins + (elapsed % length / length * bins).astype(int) % bins
    folded = np.bincount(slot, minlength=(block[-1] + 1) * bins).reshape(-1, bins)
    spectra = np.fft.rfft(folded[np.argsort(-folded.sum(axis=1), kind="stable")[:24]])
    turn = 2 * np.pi * np.arange(spectra.shape[1]) / bins
    blur = np.exp(-0.5 * (turn * max(1.0, floor * bins_a_pri)) ** 2)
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


def _rhythm(place: Rows, stretch: Rows) -> int | None:
    """The least lag at which places are taken again, if other lags clearly do worse."""
    lags, last = np.arange(1, _LONGEST_RHYTHM + 1)[:, None], first_rows(stretch[::-1])
    is_inside = place + lags <= place[::-1][last][::-1][stretch]
    is_taken = np.zeros(place[-1] + _LONGEST_RHYTHM + 1, bool)
    is_taken[place] = True
    pairs = is_inside.sum(axis=1)
    usable = pairs >= 0.5 * len(place)
    again = (is_taken[place + lags] & is_inside).sum(axis=1)[usable] / pairs[usable]
    if len(again) < 2:
        return None
    error = np.sqrt((again.max() * (1 - again.max()) + 0.01) / len(place))
    lag = int(np.argmax(again >= again.max() - _SAME_LAG * error))
    return lag + 1 if lag and again[:lag].min() < again[lag] - _SAME_LAG * error else None


def by_rhythm(links: Links) -> Values | None:
    """The cycle that is left of a clock once the places that no pulse takes are struck out.

    A stagger of 100, 200 and 300 also lies on a clock of 100, but its "loss" keeps time.
    """
    interval, span = links.interval[:_HEAD], np.round(links.span[:_HEAD]).astype(int)
    is_break = (links.misfit[:_HEAD] | (span > _LONGEST_RHYTHM)) | (span < 1)
    stretch = numbered(is_break)
    place = np.cumulative_sum(np.where(is_break, 1, span), include_initial=True)
    if not (period := _rhythm(place, stretch)):
        return None
    rows = np.flatnonzero(stretch == np.bincount(stretch).argmax())[:-1]
    position = place[rows] % period
    counts = np.bincount(position, minlength=period)
    taken = np.flatnonzero(counts > _EMPTY * counts.max())
    pris = [
        interval[rows][(position == start) & (span[rows] == length)]
        for start, length in zip(taken, np.diff(taken, append=taken[0] + period), strict=True)
    ]
    is_cycle = 1 < len(taken) < period and all(map(len, pris))
    return np.array([median(own) for own in pris]) if is_cycle else None
