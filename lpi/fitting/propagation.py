"""What lies between a waveform's formula and its samples: echoes, an envelope and a DC offset."""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Complex, Float, Int

from lpi.detection.extent import Samples
from lpi.fitting import spectra
from lpi.fitting.shapes import TABLE, Shape, render

_LONGEST_DELAY = 0.12
"""As a share of the pulse, or of two periods. A longer channel could make one code of another."""
_MOST_ECHOES = 12
_FAINTEST = 0.002
"""An echo or an envelope that explains less of the energy than this is left out."""
_HALF_SAMPLE = 0.34
_EDGE_KNOTS = (0.0, 0.015, 0.04, 0.1)
_INNER_KNOTS = (1, 3)
_CHIRP_KNOTS = (1, 3, 9, 27, 81)
"""Ripple on a chirp is only a receiver's passband. On a tone it would be AM."""
_CHIRP_PRODUCT = 10
_NATS_PER_KNOT = 2.0
_MULTIPATH_COST = 5.0
"""In nats, for there being any echo."""
_MOST_FADING_HOPS = 12
_EQUALISER_FLOOR = 0.1


class Received(NamedTuple):
    """A shape as it arrives."""

    direct: Samples
    """The shape itself, of unit amplitude."""
    model: Samples
    """All that the shape explains of the record."""
    offset: complex
    delays: Int[np.ndarray, " paths"]
    gains: Complex[np.ndarray, " paths"]
    cost: float
    """The nats that it takes to state the echoes and the envelope."""
    echoed: float
    """The share of the model's energy that the direct path alone would leave."""


def _delayed(x: Samples, delay: int) -> Samples:
    moved = np.zeros_like(x)
    moved[max(delay, 0) : len(x) + min(delay, 0)] = x[max(-delay, 0) : len(x) - max(delay, 0)]
    return moved


def _least_squares(
    x: Samples, columns: Complex[np.ndarray, "k samples"]
) -> Complex[np.ndarray, " k"]:
    wide = columns.astype(complex)
    normal = wide.conj() @ wide.T
    return np.linalg.solve(normal + np.diag(1e-7 * normal.diagonal() + 1e-9), wide.conj() @ x)


def _echoes(x: Samples, direct: Samples, shape: Shape, least: float) -> list[int]:
    """Delays, chosen one at a time for what each adds to the others. Other pulses count too."""
    n, size = len(x), scipy.fft.next_fast_len(2 * len(x))
    longest = _LONGEST_DELAY * min(shape.width, n, 2 * shape.period) + 2
    delays = np.arange(1 - n, n)
    total = np.cumulative_sum(spectra.power(direct), dtype=float, include_initial=True)
    norms = total[np.clip(n - delays, 0, n)] - total[np.clip(-delays, 0, n)]
    is_tried = ((np.abs(delays) <= longest) | (np.abs(delays) > 1.2 * shape.width)) & (
        norms > 0.3 * total[-1]
    )
    delays, norms = delays[is_tried], norms[is_tried]
    reference = scipy.fft.fft(direct, size).conj()

    def correlation(y: Samples) -> Samples:
        return scipy.fft.ifft(scipy.fft.fft(y, size) * reference)[delays].astype(complex)

    left, free, chosen = correlation(x), norms.copy(), list[int]()
    earlier, best = np.zeros((0, len(delays)), complex), int(np.argmin(np.abs(delays)))
    while len(chosen) <= _MOST_ECHOES:
        chosen.append(int(delays[best]))
        row = correlation(_delayed(direct, chosen[-1])) - earlier[:, best].conj() @ earlier
        row /= free[best] ** 0.5
        left, free = left - row * left[best] / free[best] ** 0.5, free - spectra.power(row)
        earlier = np.vstack([earlier, row])
        gains = np.where(free > 1e-4 * norms, spectra.power(left) / np.maximum(free, 1e-9), 0)
        if gains[best := int(gains.argmax())] < least:
            break
    return chosen


def _hop_by_hop(x: Samples, direct: Samples, shape: Shape, least: float) -> tuple[Samples, int]:
    """The model in which each hop has echoes of its own, and their number.

    The search gave each hop the phase that the channel had turned, so no one channel fits them all.
    """
    hop = np.floor((np.arange(len(x)) + 0.5 - shape.origin) / shape.period * shape.hops)
    parts = np.stack([direct * (hop == k) for k in range(int(shape.hops))])
    models = _least_squares(x, parts).astype(np.complex64)[:, None] * parts
    count = 0
    for k in np.flatnonzero(parts.any(axis=1)):
        own = x - models.sum(axis=0) + models[k]
        delays = _echoes(own, parts[k], shape._replace(stop=shape.start + len(x)), least)
        columns = np.stack([_delayed(parts[k], delay) for delay in delays])
        models[k], count = _least_squares(own, columns) @ columns, count + len(delays) - 1
    return models.sum(axis=0), count


def envelope(
    x: Samples, model: Samples, knots: Float[np.ndarray, " knots"]
) -> Complex[np.ndarray, " samples"]:
    """The gain, straight between the knots, that brings the model closest to the samples."""
    place = np.interp(np.arange(len(x)) + 0.5, knots, np.arange(len(knots)))
    left = np.minimum(place.astype(int), len(knots) - 2)
    late, weights, follows = place - left, spectra.power(model), x * model.conj()

    def summed(values: np.ndarray, knot: int) -> np.ndarray:
        return np.bincount(left + knot, values, len(knots))

    prior = 1e-3 * weights.mean() + 1e-30
    diagonal = summed(weights * (1 - late) ** 2, 0) + summed(weights * late**2, 1) + prior
    bands = np.stack([summed(weights * late * (1 - late), 1), diagonal])
    real, imaginary = (
        summed(p * (1 - late), 0) + summed(p * late, 1) for p in (follows.real, follows.imag)
    )
    gains = scipy.linalg.solveh_banded(bands, np.stack([real + prior, imaginary], axis=1)) @ [1, 1j]
    return gains[left] * (1 - late) + gains[left + 1] * late


def _shaped(x: Samples, model: Samples, shape: Shape, noise: float) -> tuple[Samples, float]:
    """The model under the real envelope that best repays its cost, and that cost."""
    on, rim = shape.on(len(x)), np.array(_EDGE_KNOTS)
    is_chirp = abs(shape.rate) * (min(shape.period, shape.width) / shape.hops) ** 2 > _CHIRP_PRODUCT
    inner = [
        np.linspace(0.1, 0.9, n + 2)[1:-1] for n in (_CHIRP_KNOTS if is_chirp else _INNER_KNOTS)
    ]
    layouts = [np.array([0, 0.5, 1]), *(np.concatenate([rim, own, 1 - rim[::-1]]) for own in inner)]
    if 1 < shape.hops < (on.stop - on.start) / 8:  # A channel gives each tone a level of its own.
        ticks = (
            shape.origin - on.start + shape.period * np.linspace(0, 1, int(shape.hops) + 1)
        ) / (on.stop - on.start)
        layouts.append(
            np.sort(np.append(ticks[:-1] + 0.1 / shape.hops, ticks[1:] - 0.1 / shape.hops))
        )
    best, least, paid = model, spectra.energy(x - model) / noise, 0.0
    for knots in layouts:
        if len(knots) > (on.stop - on.start) / 4:
            continue
        gain = envelope(x, model, on.start + knots * (on.stop - on.start)).real
        shaped, cost = model * np.maximum(gain, 0).astype(np.float32), _NATS_PER_KNOT * len(knots)
        if (score := spectra.energy(x - shaped) / noise + cost) < least:
            best, least, paid = shaped, score, cost
    return best, paid


def _phase_ramps(direct: Samples, shape: Shape) -> list[Samples]:
    """A binary code whose phase takes a quarter of a chip to turn, either way round.

    The last is the code through a filter as narrow as its chip rate.
    """
    ramp = int(shape.period / shape.size / 4)
    if ramp < 3 or shape.hops > 1 or not shape.code.any() or np.any(shape.code % 0.5):
        return []
    signs = render(
        shape._replace(start=0, stop=len(direct), carrier=0.0, rate=0.0, slip=0.0), len(direct)
    ).real
    turning = scipy.ndimage.uniform_filter1d(signs, ramp) * np.float32(np.pi / 2)
    filtered = scipy.ndimage.uniform_filter1d(signs, 3 * ramp)
    return [
        direct * signs * (own - signs)
        for own in (signs + np.cos(turning), np.sin(turning), filtered)
    ]


def received(x: Samples, shape: Shape) -> Received:
    """The shape through the channel that explains the samples best."""
    n, on = len(x), shape.on(len(x))
    is_segmented = shape.formula != TABLE or shape.size > 1
    # A filter softens the edges of chips, as a blend with slightly earlier and later ones does.
    late = np.array([0, -_HALF_SAMPLE, _HALF_SAMPLE] if is_segmented and not shape.rate else [0.0])
    times = {name: getattr(shape, name) + late for name in ("start", "stop", "origin")}
    direct, *softeners = render(shape._replace(**times), n)
    is_dc = (
        not is_segmented
        and abs(spectra.wrapped(shape.carrier)) * n < 1.5
        and abs(shape.rate) * n**2 < 3
    )
    extras = [*softeners, *_phase_ramps(direct, shape), np.full(n, float(not is_dc), np.complex64)]
    columns = np.stack([direct, *extras])
    gains = _least_squares(x, columns)
    offset, delays = gains[-1], [0]
    model = gains[:-1].astype(np.complex64) @ columns[:-1]
    alone = spectra.energy(model)
    noise = max(spectra.energy(x - model - offset) / n, _FAINTEST * alone / 8, 1e-30)
    echo_cost = np.log(_LONGEST_DELAY * max(on.stop - on.start, 10)) + 4
    if alone:
        level = spectra.smoothed(spectra.power(scipy.fft.fft(x - model - offset)) / n, n / 8)
        weights = spectra.power(scipy.fft.fft(direct))
        noise = max(min(float(weights @ level / weights.sum()), 4 * noise), noise)
        delays = _echoes((x - offset).astype(np.complex64), direct, shape, echo_cost * noise)
    if len(delays) > 1:
        columns = np.stack([*(_delayed(direct, delay) for delay in delays), *extras])
        gains = _least_squares(x, columns)
        offset, model = gains[-1], gains[:-1].astype(np.complex64) @ columns[:-1]
    taps = len(delays) - 1
    if alone and 1 < shape.hops <= _MOST_FADING_HOPS:
        apart, count = _hop_by_hop(
            (x - offset).astype(np.complex64), direct, shape, echo_cost * noise
        )
        gain = spectra.energy(x - offset - model) - spectra.energy(x - offset - apart)
        if gain / noise > echo_cost * (count - taps) + 2 * shape.hops:
            model, taps = apart, count
    echoed = 1 - min(alone / (spectra.energy(model) + 1e-30), 1)
    paths = gains[: len(delays)].copy()
    paths[0] += gains[len(delays) :][: len(softeners)].sum()
    model, cost = _shaped((x - offset).astype(np.complex64), model, shape, noise)
    return Received(
        direct,
        model,
        complex(offset),
        np.array(delays),
        paths,
        cost + echo_cost * taps + _MULTIPATH_COST * (taps > 0),
        echoed,
    )


def equalised(x: Samples, arrived: Received) -> Samples:
    """The record as it would be without the echoes: the shape, and what it missed of the signal."""
    size = scipy.fft.next_fast_len(2 * len(x))
    taps = np.zeros(size, complex)
    taps[arrived.delays] = arrived.gains
    response, weights = scipy.fft.fft(taps), spectra.power(scipy.fft.fft(arrived.direct, size))
    usual = weights @ spectra.power(response) / weights.sum()
    rest = scipy.fft.fft(x - arrived.offset, size) - response * scipy.fft.fft(arrived.direct, size)
    inverse = response.conj() / (spectra.power(response) + _EQUALISER_FLOOR * usual)
    return (usual**0.5 * (arrived.direct + scipy.fft.ifft(rest * inverse)[: len(x)])).astype(
        np.complex64
    )
