"""A pulse's numbers, read off its fitted shape. docs/commands.md defines them."""

from typing import Any

import numpy as np

from lpi.detection import extent
from lpi.fitting import propagation, residual, spectra, sweeps
from lpi.fitting.choice import Choice
from lpi.fitting.fits import Fit
from lpi.fitting.hops import phase_breaks, tone_ranks, unwrapped
from lpi.fitting.keying import ANY_PHASE, shortest_period
from lpi.fitting.polish import polish
from lpi.fitting.preparation import Prepared, searched
from lpi.fitting.shapes import TABLE, Guess, Shape, render
from lpi.records import Measurements, Pulse, Whole
from lpi.simulation.waveforms import POLYTIME

_BAND_SHARE = 0.98
_LEAST_EVIDENCE = 12.0
"""In nats. With less, the fit may have found noise, and gives no number."""
_SURE_ENERGY = 160.0
"""Over the noise. With less, the edges and all that follows from them are percents off."""
_CRISP_SNR = 1.0
"""Or this much in each sample shows them."""
TRUSTED_MISFIT = 0.1
"""A fit that misses more of the signal than this gives no number but `fit`."""
_CONTINUOUS = 0.9
"""Above this mean cosine, the jumps of phase between hops are noise, which would widen the band."""
_WITHOUT_EDGES = ("chirp_rate_hz_per_s", "shape")
"""What a linear sweep shows, whatever its edges."""

Numbers = dict[str, Any]
"""In samples and cycles per sample, under the names of the record's fields."""

_POWERS_OF_TIME = {
    "width_s": 1,
    "center_hz": -1,
    "bandwidth_hz": -1,
    "chirp_rate_hz_per_s": -2,
    "chip_rate_hz": -1,
    "period_s": 1,
    "tones_hz": -1,
}


def _occupied(shape: Shape, samples: int, near: float) -> Numbers:
    """The band that holds 98% of the noiseless shape's energy."""
    levels = spectra.power(spectra.spectrum(spectra.shifted(render(shape, samples), near), 4))
    held = np.cumsum(np.fft.fftshift(levels), dtype=float)
    places = np.searchsorted(held, held[-1] * (1 + np.array([-1, 1]) * _BAND_SHARE) / 2)
    low, high = near + (places - len(held) // 2) / len(held)
    return {"center_hz": (low + high) / 2, "bandwidth_hz": high - low}


def _sweep(guess: Guess, samples: int) -> Numbers:
    shape = guess.shape
    if shape.repeats:
        rate, centre, period = shape.rate, shape.carrier, shape.period
        band = abs(rate) * period / (2 if shape.triangle else 1)
    else:
        track, period = shape.carrier + sweeps.frequencies(shape), shape.width
        rise, centre = np.polyfit(np.linspace(-0.5, 0.5, len(track)), track, 1)
        band, rate = abs(rise), rise / period
    if guess.label == "CW":
        return {"center_hz": centre, "bandwidth_hz": 1 / period}
    if shape.triangle:
        found: Numbers = {"shape": "triangle", "chirp_rate_hz_per_s": abs(rate)}
    else:
        found = {"shape": "up" if rate > 0 else "down", "chirp_rate_hz_per_s": rate}
    if guess.label == "NLFM":
        is_one_way = band > 0.5 * np.ptp(track)
        return _occupied(shape, samples, centre) | {"shape": found["shape"] if is_one_way else None}
    return found | {"center_hz": centre, "bandwidth_hz": band, "period_s": period}


def _formula_code(guess: Guess, samples: int) -> Numbers:
    shape = guess.shape
    found = {
        "center_hz": shape.carrier,
        "period_s": shape.period,
        "mirrored": bool(shape.mirror < 0),
    }
    if guess.label in POLYTIME:
        return _occupied(shape, samples, shape.carrier) | found
    rate = shape.size / shape.period
    return found | {"bandwidth_hz": rate, "chip_rate_hz": rate, "chips": round(shape.size)}


def _read_code(guess: Guess) -> Numbers:
    shape, rate = guess.shape, guess.shape.size / guess.shape.period
    symbols = np.rint(shape.code * guess.states).astype(int)
    chips = shortest_period(symbols)
    found = {"center_hz": shape.carrier, "bandwidth_hz": rate, "chip_rate_hz": rate}
    found |= {"chips": chips, "period_s": chips / rate}
    if guess.is_code_sure and guess.states < ANY_PHASE:
        found["code"] = symbols[:chips].tolist()
    if shape.rate:
        found |= {"bandwidth_hz": abs(shape.rate) * shape.period, "chirp_rate_hz_per_s": shape.rate}
        found["shape"] = "up" if shape.rate > 0 else "down"
    return found


def _hops(shape: Shape, samples: int) -> Numbers:
    count, step = len(shape.tones), shape.period / shape.hops
    middles = shape.rate * step * (np.arange(count) - (count - 1) / 2)
    tones = unwrapped(shape.carrier + shape.tones + middles)
    hops = shortest_period(tone_ranks(tones, step))
    breaks = phase_breaks(shape)
    if not shape.rate and np.mean(np.cos(2 * np.pi * breaks)) > _CONTINUOUS:
        shape = shape._replace(jumps=shape.jumps - np.cumulative_sum(breaks, include_initial=True))
    found = _occupied(shape, samples, centre := (tones.min() + tones.max()) / 2)
    found |= {"center_hz": centre, "tones_hz": tones[:hops], "period_s": hops * step}
    if shape.rate:
        found |= {"chirp_rate_hz_per_s": shape.rate, "shape": "up" if shape.rate > 0 else "down"}
    if (chips := round(shape.size / count)) > 1:
        code = np.rint(2 * (shape.code[:chips] - shape.code[0])).astype(int) % 2
        found |= {"chips": chips, "chip_rate_hz": chips / step, "code": code.tolist()}
    return found


def _by_class(guess: Guess, samples: int) -> Numbers:
    shape = guess.shape._replace(carrier=spectra.wrapped(guess.shape.carrier))
    guess = guess._replace(shape=shape)
    if shape.formula != TABLE:
        return _formula_code(guess, samples)
    if len(shape.tones):
        return _hops(shape, samples)
    return _read_code(guess) if guess.states else _sweep(guess, samples)


def _fitted(prepared: Prepared, fit: Fit) -> tuple[slice, Numbers, float]:
    """The pulse's samples, its numbers and its SNR, all at the user's own rate."""
    x, guess, arrived = prepared.cut.x.astype(np.complex64), fit.guess, fit.arrived
    if len(x) != len(prepared.x):
        guess = guess._replace(
            shape=polish(x, prepared.in_cut(guess.shape), len(x) / len(prepared.x) / 2)
        )
        arrived = propagation.received(x, guess.shape)
    on, x = guess.shape.on(len(x)), x - np.complex64(arrived.offset)
    numbers = _by_class(guess, len(x))
    least = min(_SURE_ENERGY, _CRISP_SNR * fit.guess.shape.width)
    if fit.residual.signal < least * fit.residual.density:
        kept = ("center_hz", *_WITHOUT_EDGES * (guess.label in ("LFM", "BPSK/LFM")))
        numbers = {name: numbers[name] for name in kept}
    noise = residual.noise_power(x, arrived.model, on)
    reached = np.flatnonzero(arrived.model)
    is_alone = len(reached) and reached[-1] - reached[0] < 1.3 * (on.stop - on.start)
    signal = spectra.energy(arrived.model if is_alone else arrived.model[on]) / (
        1 - fit.residual.misfit
    )
    signal -= noise * fit.cost / 8  # About what the fit's own parameters take from the noise.
    return on, numbers, signal / (on.stop - on.start) / max(noise, 1e-12 * signal / len(x), 1e-300)


def _unfitted(prepared: Prepared) -> tuple[slice, Numbers, float]:
    """What the energy alone shows. Only the samples beside the pulse tell its noise."""
    x = prepared.cut.x
    on = searched(x.astype(np.complex64)).on
    low, high = extent.occupied_band(x[on], share=_BAND_SHARE)
    quiet, level = residual.quiet_part(x, on), np.mean(spectra.power(x[on]))
    noise = (
        max(np.median(spectra.power(quiet)) / np.log(2), 1e-12 * level) if len(quiet) else np.inf
    )
    snr = level / noise - 1 if level else 0.0
    is_seen = high - low < 1 or snr > 1
    return on, {"center_hz": (low + high) / 2, "bandwidth_hz": high - low} if is_seen else {}, snr


def _decibels(ratio: float) -> float | None:
    return round(float(10 * np.log10(ratio)), 1) if ratio > 1e-4 else None


def _of_the_whole(found: Any, whole: Whole, choice: Choice) -> Measurements:
    """An excerpt's numbers, with those that only all of the signal shows."""
    found = found | {"start_s": whole.start_s, "width_s": whole.width_s}
    label = choice.fit.guess.label if choice.fit else None
    if whole.sweep:
        names = ("center_hz", "bandwidth_hz", "chirp_rate_hz_per_s", "period_s", "shape")
        found |= dict(zip(names, whole.sweep, strict=True))
    elif label == "CW" and found["bandwidth_hz"]:
        found["bandwidth_hz"] = 1 / whole.width_s
    is_once = (found["period_s"] or 0) > 0.9 * whole.width_s
    return found | {"continuous": whole.is_open and not is_once}


def _in_units(numbers: Numbers, rate_hz: float, zero_hz: float) -> Numbers:
    """In seconds and hertz, as plain Python values."""
    found = dict(numbers)
    for name, exponent in _POWERS_OF_TIME.items():
        if numbers.get(name) is not None:
            origin = zero_hz if name in ("center_hz", "tones_hz") else 0
            found[name] = np.add(
                origin, np.multiply(numbers[name], rate_hz**-exponent, dtype=float)
            ).tolist()
    return found


def measure(pulse: Pulse, prepared: Prepared, choice: Choice) -> Measurements:
    """The numbers of the fitted waveform; or, with no good fit, those that the energy shows."""
    fit = choice.fit if choice.fit and choice.fit.evidence > _LEAST_EVIDENCE else None
    if fit and choice.known and fit.residual.misfit < TRUSTED_MISFIT:
        on, numbers, snr = _fitted(prepared, fit)
    else:
        on, numbers, snr = _unfitted(prepared)
        if choice.known:  # The energy's band is not that of the class.
            numbers.pop("bandwidth_hz", None)
    _, offset, rate_share, zero = prepared.cut
    rate_hz, width = pulse.sample_rate_hz * rate_share, on.stop - on.start
    band, snr = numbers.get("bandwidth_hz"), snr * pulse.noise_share
    in_band = (
        snr * pulse.decimation / max(band, 1 / width) if band and _decibels(snr) is not None else 0
    )
    found: Any = {
        **dict.fromkeys(Measurements.__annotations__),
        **_in_units(
            numbers | {"width_s": width}, rate_hz, pulse.tuned_hz + zero * pulse.sample_rate_hz
        ),
        "start_s": float((pulse.offset + offset) / pulse.sample_rate_hz + on.start / rate_hz),
        "snr_db": _decibels(snr),
        "in_band_snr_db": _decibels(in_band),
        "fit": round(1 - fit.residual.misfit, 3) if fit else None,
        "continuous": False,
    }
    return _of_the_whole(found, pulse.whole, choice) if pulse.whole else found
