"""Tones, and linear, repeated, triangular and curved sweeps."""

import numpy as np
import scipy
from jaxtyping import Float
from numpy.polynomial import chebyshev

from lpi.detection.extent import Samples
from lpi.fitting import clocks, spectra
from lpi.fitting.polish import (
    RESTART_COST,
    explained,
    polish,
    retuned,
    with_edges,
    with_restarts,
    with_slip,
)
from lpi.fitting.shapes import MOST_BENDS, Guess, Shape, phasor, render
from lpi.fitting.spectra import Record

_LEAST_PRODUCT = 2.5
"""A sweep with a smaller time-bandwidth product is a tone that drifts."""
_LEAST_CURVE = 0.02
"""A sweep whose frequency keeps within this share of its band from a line, in RMS, is linear."""
_TURN = 0.12
"""A return of this share of the band is a turn. A curved sweep has at most one."""
_NATS_PER_BEND = 3.0
_RIDGE_FRAMES = 96
_SHORTEST_SWEEP = 16
_MANY_PERIODS = 16
_BLUNT = 100
"""With a smaller time-bandwidth product, a sweep's line runs on well past its ends."""
_ALL = 0.9
"""A single sweep that holds this share of the energy is no part of anything."""


def frequencies(shape: Shape) -> Float[np.ndarray, " points"]:
    """A single sweep's frequency about its carrier, at even steps through the pulse."""
    u = (np.linspace(shape.start, shape.stop, 200) - shape.origin) / shape.period
    slope = chebyshev.chebval(2 * u - 1, chebyshev.chebder([0, 0, 0, *shape.bend]))
    return shape.rate * (u - 0.5) * shape.period + 2 * slope / shape.period


def _cost(shape: Shape) -> float:
    """About half a log for each continuous parameter, and the log of each grid's size."""
    resolved = np.log(max(shape.width, 2))
    extra = 4.0 * bool(shape.repeats) + _NATS_PER_BEND * len(shape.bend)
    # Over many periods the phase wanders, and each tells much of the next.
    extra += RESTART_COST * min(len(shape.restarts), _MANY_PERIODS + len(shape.restarts) / 3)
    return resolved + 5 + (resolved - 1) * bool(shape.rate) + extra


def _named(shape: Shape) -> list[Guess]:
    """A sweep's class follows from its numbers. One that goes up and down has none."""
    if shape.repeats:
        is_swept = abs(shape.rate) * shape.period**2 / (1 + 3 * shape.triangle) > _LEAST_PRODUCT
        return [Guess("LFM", shape, _cost(shape))] if is_swept else []
    track = frequencies(shape)
    band, steps = np.ptp(track), np.arange(len(track))
    curve = np.std(track - np.polyval(np.polyfit(steps, track, 1), steps))
    inner, prominence = track[6:-6], _TURN * band + 1 / shape.width
    turns = sum(len(scipy.signal.find_peaks(s * inner, prominence=prominence)[0]) for s in (1, -1))
    if band * shape.width < _LEAST_PRODUCT:
        label = "CW"
    elif curve < _LEAST_CURVE * band + 0.3 / shape.width:
        label = "LFM"
    else:
        label = "NLFM"
    return [Guess(label, shape, _cost(shape))] if turns <= 1 else []


def _line(samples: int, carrier: float, rate: float = 0.0) -> Shape:
    return Shape(0.0, float(samples), 0.0, float(samples), carrier, rate=rate)


def _settled(x: Samples, shape: Shape) -> Shape:
    return with_edges(x, polish(x, with_edges(x, shape)))


def steady(record: Record) -> list[Guess]:
    """The strongest tone."""
    x = record.x
    return _named(_settled(x, _line(len(x), spectra.strongest_line(x[record.on])[0])))


def _one_sweep(x: Samples) -> Shape:
    """The strongest linear sweep, with its own extent as its period."""
    rate, carrier = spectra.strongest_chirp(x)
    shape = with_edges(x, _line(len(x), carrier, rate or 1e-12))
    for _ in range(2 if shape.width < len(x) / 2 else 1):
        on = shape.on(len(x))
        if _LEAST_PRODUCT * 4 < shape.width < 0.7 * len(x):
            rate, carrier = spectra.strongest_chirp(x[on])
        else:
            rate = shape.rate
            carrier = (
                shape.carrier + rate * (on.start + on.stop - 2 * shape.origin - shape.period) / 2
            )
        shape = _line(on.stop - on.start, carrier, rate or 1e-12).stretched(1, on.start)
        shape = with_edges(x, polish(x, shape))
    middle = (
        shape.carrier
        + shape.rate * (shape.start + shape.stop - 2 * shape.origin - shape.period) / 2
    )
    return shape._replace(origin=shape.start, period=shape.width, carrier=middle)


def _repeated(x: Samples, sweep: Shape, period: float, *, triangle: bool) -> Shape:
    """The sweep sent again and again. It lies where the samples follow its line best."""
    length, middle = period / 2 if triangle else period, (sweep.start + sweep.stop) / 2
    line = render(sweep._replace(start=0, stop=len(x)), len(x))
    until = clocks.running_sum(x * line.conj())
    origins = middle - np.arange(0, length, 0.5)
    held = np.abs(until(origins + length) - until(origins))
    origin = origins[held.argmax()]
    carrier = sweep.carrier + sweep.rate * (origin + length / 2 - middle)
    shape = _line(len(x), carrier, sweep.rate)._replace(
        origin=origin, period=period, repeats=True, triangle=triangle
    )
    if triangle:
        shape = _with_apex(x, shape)
    shape = with_edges(x, with_restarts(x, with_slip(x, shape)))
    if len(shape.restarts) > _MANY_PERIODS and not triangle:
        shape = _with_reset(x, shape)
    shape = polish(x, shape, reach=max(length / 50, 0.5))
    shape = with_edges(x, polish(x, with_restarts(x, shape)))
    return _sent_once(x, shape) if triangle else shape


def _with_reset(x: Samples, shape: Shape) -> Shape:
    """Slides the periods along their line. All of them show the reset better than one did."""
    trials = [
        with_restarts(
            x, shape._replace(origin=shape.origin + late, carrier=shape.carrier + shape.rate * late)
        )
        for late in shape.period * np.linspace(-0.1, 0.1, 11)
    ]
    return max(trials, key=lambda own: explained(x, render(own, len(x))))


def _sent_once(x: Samples, shape: Shape) -> Shape:
    """A triangle that shows only one turn has twice its longer leg as its period."""
    half, rim = shape.period / 2, 0.04 * shape.width
    first, last = np.floor((np.array([shape.start + rim, shape.stop - rim]) - shape.origin) / half)
    if last != first + 1:
        return shape
    turn, rate = shape.origin + last * half, shape.rate * (1 if last % 2 else -1)
    leg = max(turn - shape.start, shape.stop - turn)
    once = Shape(
        shape.start, shape.stop, turn - leg, 2 * leg, rate=rate, triangle=True, repeats=True
    )
    return _phased_apex(x, once._replace(carrier=shape.carrier + rate * (half - leg) / 2))


def _with_apex(x: Samples, shape: Shape) -> Shape:
    """Where a triangle turns. The return sweep's frequency shows that far better than an edge."""
    for _ in range(2):
        shape = with_slip(x, shape) if shape.period < len(x) / 2 else shape
        u = (np.arange(len(x)) + 0.5 - shape.origin) / shape.period
        follows, is_back = x * render(shape, len(x)).conj(), u % 1 >= 0.5
        beside = 0 if np.sum(np.abs(u - 0.75) < 0.25) >= np.sum(np.abs(u + 0.25) < 0.25) else -1
        back = follows[(np.floor(u) == beside) & is_back]
        if len(back) < 4:
            return shape
        delay = spectra.strongest_line(back)[0] / (2 * shape.rate)
        shape = shape._replace(
            origin=shape.origin + delay, carrier=shape.carrier + shape.rate * delay
        )
    return _phased_apex(x, shape)


def _phased_apex(x: Samples, shape: Shape) -> Shape:
    u = (np.arange(len(x)) + 0.5 - shape.origin) / shape.period
    follows = x * render(shape, len(x)).conj()
    rise, fall, before = (follows[np.floor(2 * u) == half].sum() for half in (0, 1, -1))
    apex = spectra.turn((fall if abs(fall) > abs(before) / 2 else before) * np.conj(rise))
    return shape._replace(apex=float(apex))


def linear(record: Record) -> list[Guess]:
    """One linear sweep, and the sawtooth or the triangle of which it may be a part."""
    x, sweep = record.x, _one_sweep(record.x)
    shapes = [sweep]
    if explained(x, render(sweep, len(x))) > _ALL * spectra.energy(x) or (
        not _is_swept(sweep) and not record.periods
    ):
        return _named(sweep)
    if _is_swept(sweep) and 0.3 * record.width < sweep.width < 0.9 * record.width:
        shapes.append(_repeated(x, sweep, 2 * sweep.width, triangle=True))
    for period in (period for period in record.periods if period > _SHORTEST_SWEEP):
        first = max(record.on.start + round((record.width - 1.1 * period) / 2), 0)
        part = _one_sweep(x[first:][: round(1.1 * period)]).stretched(1, first)
        is_blunt = abs(part.rate) * period**2 < _BLUNT
        if _is_swept(part):
            if part.width > 0.35 * period:
                shapes.append(_repeated(x, part, period, triangle=False))
            if part.width < 0.8 * period or is_blunt:
                shapes.append(_repeated(x, part, period, triangle=True))
    return [guess for shape in shapes if not _is_sine(x, shape) for guess in _named(shape)]


def _is_sine(x: Samples, shape: Shape) -> bool:
    """Whether a triangle that repeats fits better without its harmonics, as FM by a tone does."""
    if not shape.triangle or shape.width < 2 * shape.period:
        return False
    on = shape.on(len(x))
    elapsed, triangle = (
        (np.arange(on.start, on.stop) + 0.5 - shape.origin) / shape.period,
        render(shape, len(x))[on],
    )
    basis = np.stack(
        [0 * elapsed + 1, elapsed, np.sin(2 * np.pi * elapsed), np.cos(2 * np.pi * elapsed)], axis=1
    )
    cycles = np.unwrap(spectra.turn(spectra.shifted(triangle, shape.carrier)), period=1)
    steady = spectra.shifted(x[on], shape.carrier)
    sine = phasor(basis @ np.linalg.lstsq(basis, cycles, rcond=None)[0])
    for _ in range(2):
        rest = steady * sine.conj()
        error = (rest / (rest.mean() + 1e-30)).imag / (2 * np.pi)
        sine = sine * phasor(basis @ np.linalg.lstsq(basis, error, rcond=None)[0])
    return explained(steady, sine) > explained(x[on], triangle)


def _is_swept(shape: Shape) -> bool:
    return abs(shape.rate) * shape.width**2 > _LEAST_PRODUCT / 2


def _ridge(x: Samples, length: int) -> Float[np.ndarray, " samples"]:
    """The frequency along the strongest path through a spectrogram."""
    hop = max(length // 3, len(x) // (3 * _RIDGE_FRAMES), 1)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(x, length // 2), length)[::hop]
    window = np.hanning(length + 2)[1:-1].astype(np.float32)
    levels = np.abs(spectra.spectrum(frames * window, 2)) / np.linalg.norm(window)
    bins, totals = levels.shape[1], [levels[0]]
    reach = int(np.clip(2 * bins * hop / len(x), 3, 40))
    toll = 0.35 * levels.mean() / reach
    steps = np.arange(-reach, reach + 1)
    sources, tolls = (np.arange(bins) + steps[:, None]) % bins, toll * np.abs(steps)[:, None]
    for level in levels[1:]:
        totals.append(level + (totals[-1][sources] - tolls).max(axis=0))
    path = [int(totals[-1].argmax())]
    for total in totals[-2::-1]:
        path.append(path[-1] + steps[np.argmax(total[sources[:, path[-1] % bins]] - tolls[:, 0])])
    places = scipy.ndimage.convolve1d(np.array(path[::-1], float), [0.25, 0.5, 0.25])
    return np.interp(np.arange(len(x)), hop * np.arange(len(places)), places / bins)


def _followed(x: Samples, cycles: np.ndarray, basis: np.ndarray, window: float) -> np.ndarray:
    """The coefficients of the phase that the samples have, if it keeps near `cycles`."""
    rest = x * phasor(-cycles)
    for _ in range(2):
        rest = scipy.ndimage.uniform_filter1d(rest, max(int(window), 1), mode="constant")
    every = slice(None, None, max(len(x) // 512, 1))
    found = cycles[every] + np.unwrap(spectra.turn(rest[every]), period=1)
    weighted = basis[every].T * np.abs(rest[every])
    return np.linalg.lstsq(weighted @ basis[every], weighted @ found, rcond=None)[0]


def _curved(x: Samples, on: slice, cycles: np.ndarray, bends: int, window: float) -> Shape:
    part, width = x[on], on.stop - on.start
    basis = chebyshev.chebvander((2 * np.arange(width) + 1) / width - 1, bends + 2)
    for factor in (1, 2):
        coefficients = _followed(part, cycles, basis, min(factor * window, width / (bends + 2)))
        cycles = basis @ coefficients
    carrier, rate = 2 * coefficients[1] / width, 16 * coefficients[2] / width**2
    shape = _line(width, spectra.wrapped(carrier), rate or 1e-12)._replace(bend=coefficients[3:])
    return shape.stretched(1, on.start)


def curved(record: Record) -> list[Guess]:
    """A smooth sweep along the ridge of the spectrogram, with as many bends as it needs."""
    x, on = record.x, record.on
    lengths = {min(int(f * record.width**0.5), record.width // 2) for f in (1.2, 2.6, 6)}
    tracks = {length: _ridge(x, length) for length in lengths}

    def steadiness(length: int) -> float:
        rest = x * phasor(-np.cumsum(tracks[length]))
        return spectra.energy(scipy.ndimage.uniform_filter1d(rest, max(lengths) // 2 + 1))

    track = tracks[length := max(lengths, key=steadiness)]
    cycles = np.cumsum(track) - track / 2
    if record.slack > 0.02 * record.width:
        rest = scipy.ndimage.uniform_filter1d(x * phasor(-cycles), length)
        level = spectra.power(rest)
        run = spectra.best_run(level - 0.6 * np.median(level))
        on = run if run.stop - run.start > length else on
    most = min(MOST_BENDS, (on.stop - on.start) // 8)
    steps = (np.arange(on.stop - on.start) + 0.5) / (on.stop - on.start) * 2 - 1
    smooth = np.cumsum(chebyshev.chebval(steps, chebyshev.chebfit(steps, track[on], 2)))
    trials = [_curved(x, on, smooth, 1, length)]
    trials += [
        _curved(x, on, cycles[on], bends, length / 2) for bends in (1, 3, 7, 14) if bends <= most
    ]
    gains = np.array([explained(x, render(shape, len(x))) for shape in trials])
    noise = max((spectra.energy(x) - gains.max()) / len(x), gains.max() / 1000, 1e-30)
    best = trials[int(np.argmax(gains / noise - [_cost(shape) for shape in trials]))]
    return _named(_settled(x, retuned(x, best)))
