"""The examples that a SigMF recording's annotations mark, cut out in time and in frequency."""

import bisect
import itertools
import logging
import math
from collections.abc import Iterator

import numpy as np

from lpi.io.sigmf_files import Annotation, Sigmf
from lpi.recordings import Recording
from lpi.records import MAX_SAMPLES, MIN_SAMPLES, Pulse

_BAND_MARGIN = 0.25
"""Edges are drawn round the main lobe. This share of the band is kept on either side of it."""
_MARGIN_BINS = 16
"""The least margin, which keeps the rise and fall of a tone whose band is a single bin."""
_FEWEST_SAMPLES = 256
"""A narrow pulse's rate is lowered no further than leaves it so many."""


def annotated_pulses(source: Sigmf) -> Iterator[Pulse]:
    """An example for each annotation, on each channel that it applies to.

    One that spans a retuning or a gap gives an example on either side, and one that is longer
    than a pulse can be gives equal parts.
    """
    runs, out_of_band, unread = source.recordings, 0, 0
    for annotation in source.annotations:
        first = bisect.bisect_right(runs, annotation.start, key=lambda r: r.offset + r.length)
        last = bisect.bisect_left(runs, annotation.stop, key=lambda run: run.offset)
        pieces = [(run, span) for run in runs[first:last] for span in _spans(annotation, run)]
        unread += not pieces
        for run, (start, stop) in pieces:
            pulse = run.pulse(run.read(start, stop), start, annotation.label)
            if source.is_batch:
                pulse = pulse._replace(recording="", is_row=True)
            elif annotation.band_hz and (band_hz := _baseband(annotation.band_hz, run)):
                pulse = cut_band(pulse, *band_hz)
            else:
                out_of_band += annotation.band_hz is not None
            yield pulse
    for count, problem in (
        (out_of_band, "have frequency edges outside the recorded band, and are cut in time alone"),
        (unread, "lie in too short a capture, or on no channel, and are passed over"),
    ):
        if count:
            logging.getLogger(__name__).warning(
                "In %s, %d annotations %s.", runs[0].name, count, problem
            )


def cut_band(pulse: Pulse, low_hz: float, high_hz: float) -> Pulse:
    """What a pulse holds in a band about its tuning, moved to 0 Hz at a rate that suits it."""
    samples, is_real = len(pulse.iq), np.isrealobj(pulse.iq)
    bin_hz = pulse.sample_rate_hz / samples
    if is_real:
        low_hz, high_hz = max(low_hz, -high_hz, 0), max(high_hz, -low_hz)
    margin = max(_BAND_MARGIN * (high_hz - low_hz) / bin_hz, _MARGIN_BINS)
    lowest, highest = 0 if is_real else -(samples // 2), (samples - 1) // 2
    low = max(math.floor(low_hz / bin_hz - margin), lowest)
    high = min(math.ceil(high_hz / bin_hz + margin), highest)
    if (low, high) == (lowest, highest):
        return pulse
    bins, middle = np.arange(low, high + 1), (low + high) // 2
    kept = min(max(len(bins), _FEWEST_SAMPLES), samples)
    spectrum = np.zeros(kept, np.complex64)
    spectrum[bins - middle] = np.fft.fft(pulse.iq, norm="forward")[bins] * (2 if is_real else 1)
    return pulse._replace(
        iq=np.fft.ifft(spectrum, norm="forward"),
        sample_rate_hz=kept * bin_hz,
        offset=round(pulse.offset * kept / samples),
        tuned_hz=pulse.tuned_hz + middle * bin_hz,
        noise_share=len(bins) / (highest - lowest + 1),
        decimation=samples / kept,
        shift_hz=middle * bin_hz,
    )


def _spans(annotation: Annotation, run: Recording) -> list[tuple[int, int]]:
    """The annotation's samples within a run, in parts of a length that a pulse can have."""
    start, stop = (
        max(annotation.start - run.offset, 0),
        min(annotation.stop - run.offset, run.length),
    )
    if annotation.channel not in (None, run.channel) or run.length < MIN_SAMPLES:
        return []
    if stop - start < MIN_SAMPLES:
        if stop - start < annotation.stop - annotation.start:
            return []  # A sliver that spills into the next run.
        start = max(min((start + stop - MIN_SAMPLES) // 2, run.length - MIN_SAMPLES), 0)
        stop = start + MIN_SAMPLES
    parts = math.ceil((stop - start) / MAX_SAMPLES)
    return list(itertools.pairwise(start + (stop - start) * i // parts for i in range(parts + 1)))


def _baseband(band_hz: tuple[float, float], run: Recording) -> tuple[float, float] | None:
    """Edges should be radio frequencies, but some tools count them from the tuning."""
    edge_hz = run.sample_rate_hz / 2
    for zero_hz in (run.tuned_hz, 0):
        low_hz, high_hz = band_hz[0] - zero_hz, band_hz[1] - zero_hz
        if low_hz < edge_hz and high_hz > -edge_hz:
            return max(low_hz, -edge_hz), min(high_hz, edge_hz)
    return None
