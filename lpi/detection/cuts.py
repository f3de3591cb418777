"""Cuts a detection out of its recording, in time and in frequency, at a rate that suits it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Inexact

from lpi.detection import block, boxes, neighbours, ridges, steady
from lpi.detection.boxes import WHOLE_BAND, Band, Box, Crowd, Span
from lpi.detection.extent import Samples
from lpi.detection.leftovers import Long
from lpi.recordings import Recording
from lpi.records import MAX_SAMPLES, MIN_SAMPLES, Pulse, Sweep, Whole
from trisl_jax._host.quantiles import quantile

MARGIN = 0.1
_LEAST_MARGIN = 28
_BAND_MARGINS = 4
"""Where nothing else is on, so many times its own band is kept on either side of a pulse."""
_LEAST_BAND_MARGIN = 0.05
_DIP_SAMPLES, _DIP = 6, 0.3
"""The length of a dip, and the share of the usual power that it stays under."""
_EXCERPT = 2**20
_EXCERPT_PERIODS = 4.5
_STEADY_EXCERPT = 2**15
_OPEN_END = 256
"""A signal that comes this close to an end of its recording may go on beyond it."""


class Searched(NamedTuple):
    """A block's findings, and where it lies."""

    recording: Recording
    first: int
    found: block.Found
    scale: float
    is_real: bool


def analytic(iq: Inexact[np.ndarray, " samples"]) -> Samples:
    if np.iscomplexobj(iq):
        return iq
    has_offset = abs(iq.mean()) > 5 * iq.std() / len(iq) ** 0.5
    x = iq - iq.mean() if has_offset else iq
    return x + 1j * scipy.signal.hilbert(x, scipy.fft.next_fast_len(len(x)))[: len(x)].imag


def _cut(searched: Searched, x: Samples, start: int, band: Band) -> Pulse:
    """Samples that begin at `start` in the recording, as a pulse in that band."""
    recording, is_real = searched.recording, searched.is_real
    if band == WHOLE_BAND or (is_real and band[0] <= 0 and band[1] >= 0.5):
        return recording.pulse(np.array(x.real if is_real else x), start)
    factor = boxes.decimation(band, len(x))
    skipped = -(recording.offset + start) % factor  # So that its offset is a whole number.
    z, centre = boxes.cut_band(x[skipped:], band, factor)
    return recording.pulse(z.astype(np.complex64), 0)._replace(
        sample_rate_hz=recording.sample_rate_hz / factor,
        offset=(recording.offset + start + skipped) // factor,
        tuned_hz=recording.tuned_hz + centre * recording.sample_rate_hz,
        noise_share=boxes.noise_share(band, searched.found.noise),
        decimation=factor,
        shift_hz=centre * recording.sample_rate_hz,
    )


def _with_margins(box: Box, others: Sequence[Box], samples: int) -> Span:
    margin = max(round(MARGIN * box.duration), _LEAST_MARGIN)
    start, stop = max(box.start - margin, 0), min(box.stop + margin, samples)
    for other in others:
        if box.overlap(other) > -margin and neighbours.is_in_line(box, other):
            start, stop = (
                (max(start, other.stop), stop)
                if other.start < box.start
                else (start, min(stop, other.start))
            )
    if stop - start < MIN_SAMPLES:
        start = max(min((start + stop - MIN_SAMPLES) // 2, samples - MIN_SAMPLES), 0)
    return start, max(stop, start + MIN_SAMPLES)


def _dips(x: Samples) -> bool:
    """Whether a steady envelope drops out for a moment. At a lower rate, that would be smeared."""
    rim = len(x) // 10
    power = np.abs(x[rim : len(x) - rim]) ** 2
    if len(power) < MIN_SAMPLES:
        return False
    low, usual = quantile(power, [0.1, 0.5])
    return scipy.ndimage.uniform_filter1d(power, _DIP_SAMPLES).min() < _DIP * usual < low


def _cut_pulse(searched: Searched, box: Box, crowd: Crowd) -> Pulse:
    x = searched.found.x
    near = [other for other in crowd.near(box, box.duration + _LEAST_MARGIN) if other is not box]
    start, stop = _with_margins(box, near, len(x))
    margin = _BAND_MARGINS * (box.high - box.low) + _LEAST_BAND_MARGIN
    band = boxes.room(box._replace(start=start, stop=stop), near, margin=margin)
    is_alone = not any(other.start < stop and other.stop > start for other in near)
    if is_alone and (boxes.decimation(band, stop - start) == 1 or _dips(x[box.start : box.stop])):
        band = WHOLE_BAND
    pulse = _cut(searched, x[start:stop] * searched.scale, searched.first + start, band)
    is_overborne = bool(neighbours.overbearing(box, crowd))
    if is_overborne and band != WHOLE_BAND:
        pulse = pulse._replace(iq=neighbours.without_clicks(pulse.iq))
    return pulse._replace(is_cut_short=box.is_cut_short, is_overborne=is_overborne)


def cut_pulses(searched: Searched, due: Sequence[Box]) -> list[Pulse]:
    _, pulses, long, _ = searched.found
    crowd = Crowd([*pulses, *(own.box for own in long if not own.is_tone)])
    return [_cut_pulse(searched, box, crowd) for box in due]


def _excerpt(long: Long, sweep: Sweep | None, longest: int) -> Span:
    """A few periods of a long signal if a pulse can hold them, and else a part of one sweep."""
    box, middle = long.box, (long.box.start + long.box.stop) // 2
    length = float(min(_STEADY_EXCERPT, box.duration))
    if sweep and _EXCERPT_PERIODS * sweep.period < longest:
        length = min(max(_EXCERPT_PERIODS * sweep.period, length), box.duration)
    elif sweep and long.ridge:
        times = long.ridge.times
        is_triangle = sweep.shape == "triangle"
        inner = ridges.turns(long.ridge, sweep) if is_triangle else ridges.resets(long.ridge)
        ends = np.array([times[0], *inner, times[-1]])
        leg = int(np.diff(ends).argmax())
        middle, length = round(ends[leg : leg + 2].mean()), min(length, 0.8 * np.diff(ends)[leg])
    return middle - int(length) // 2, middle + int(length) // 2


def _without_pulses(x: Samples, scale: float) -> Samples:
    """Where a pulse crosses a long signal, only what the notch takes out is that signal's."""
    rest, pulses, long, _ = block.detect(x / scale)
    if not long or not all(own.ridge or own.is_tone for own in long):
        return x
    x = x.copy()
    for box in pulses:
        if any(box.clearance(own.box) < _LEAST_BAND_MARGIN for own in long):
            # Only within the pulse's band, or the noise would go too, and with it the SNR.
            z, centre = boxes.cut_band(rest[box.start : box.stop], boxes.room(box, (), margin=0.01))
            x[box.start : box.stop] -= scale * z * np.exp(2j * np.pi * centre * np.arange(len(z)))
    return x


def cut_long(searched: Searched, long: Long) -> Pulse:
    """All of a long signal if a pulse can hold it, and else an excerpt that knows of the rest."""
    box, recording = long.box, searched.recording
    rate_hz, rim = recording.sample_rate_hz, box.duration // 20
    is_open = min(box.start, recording.length - box.stop) < _OPEN_END
    margin = 0.4 * (box.high - box.low) + (8 / steady.FRAME if is_open else 0.02)
    band = boxes.room(box, (), margin=margin)
    longest = min(_EXCERPT, MAX_SAMPLES * boxes.decimation(band, _EXCERPT))
    start, stop = max(box.start - rim, 0), min(box.stop + rim, recording.length)
    sweep = None
    if is_part := stop - start > (2 * _STEADY_EXCERPT if is_open else longest):
        sweep = ridges.sweep_of(long.ridge, box.duration) if long.ridge else None
        start, stop = _excerpt(long, sweep, longest)
    x = analytic(recording.read(start, stop))
    if (is_open or is_part) and (long.ridge or long.is_tone):
        x = _without_pulses(x, searched.scale)
    pulse = _cut(searched, x, start, band)
    if not (is_part or is_open):
        return pulse
    first, last = max(box.start, 0), min(box.stop, recording.length)
    slow = (
        sweep.at_rate(rate_hz, recording.tuned_hz)
        if sweep and 2 * sweep.period > stop - start
        else None
    )
    whole = Whole((recording.offset + first) / rate_hz, (last - first) / rate_hz, is_open, slow)
    return pulse._replace(whole=whole)
