"""One answer from the many pulses of an emitter: by their agreement, or by adding them up."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from lpi.detection.cuts import analytic
from lpi.records import Pulse, PulseRecord
from trisl_jax.models.decisions import UNKNOWN

MOST_STACKED = 64
_FEWEST_STACKED = 6
_SURE = 0.9
_AGREEMENT = 0.8
_WEAK_DB = 0.0
_ROUNDS = 4
_LEAST_COVER = 0.4
_MEDIANS = (
    "width_s",
    "center_hz",
    "bandwidth_hz",
    "chirp_rate_hz_per_s",
    "chip_rate_hz",
    "period_s",
    "fit",
)
_LEVELS = ("snr_db", "in_band_snr_db")
_DISCRETE = ("shape", "chips", "code", "mirrored")


def is_doubtful(record: PulseRecord) -> bool:
    """Whether a pulse is so weak that its samples are worth keeping, to add to its emitter's."""
    is_settled = record["label"] != UNKNOWN and record["confidence"] >= _SURE
    is_weak = record["snr_db"] is None or record["snr_db"] < _WEAK_DB
    return is_weak and not (is_settled and record["bandwidth_hz"] is not None)


def _median(records: Sequence[Any], name: str) -> float | None:
    values = [record[name] for record in records if record[name] is not None]
    return float(np.median(values)) if 2 * len(values) >= len(records) else None


def _by_agreement(records: Sequence[Any]) -> Any:
    """The class that most have, with the numbers of the most usual of those."""
    weights = collections.defaultdict[str, float](float)
    for record in records:
        weights[record["closest"]] += record["confidence"]
    closest = max(weights, key=weights.__getitem__)
    named = [record for record in records if record["label"] != UNKNOWN]
    own = [record for record in named if record["label"] == closest]
    is_known = len(own) >= max(_AGREEMENT * len(named), len(records) / 2)
    if not is_known:
        own = [record for record in records if record["closest"] == closest]
    variants = collections.defaultdict(list)
    for record in own:
        variants[repr([record[name] for name in _DISCRETE])].append(record)
    usual = max(variants.values(), key=len)
    answer = dict(max(usual, key=lambda record: record["fit"] or 0))
    answer |= {name: _median(usual, name) for name in _MEDIANS}
    if 2 * len(usual) <= len(own):  # The code or the sweep changes from pulse to pulse.
        answer |= dict.fromkeys([*_DISCRETE, "tones_hz", "chirp_rate_hz_per_s"])
    confidence = round(weights[closest] / len(named if is_known else records), 4)
    return answer | {"label": closest if is_known else UNKNOWN, "confidence": min(confidence, 1.0)}


def _stacked(pulses: Sequence[Pulse]) -> Pulse:
    """Their mean, once each is moved and turned to match the sum of the others."""
    first = max(pulses, key=lambda pulse: len(pulse.iq))
    size = scipy.fft.next_fast_len(2 * len(first.iq))

    def spectrum(pulse: Pulse) -> np.ndarray:
        shift = (pulse.tuned_hz - first.tuned_hz) / first.sample_rate_hz
        x = analytic(pulse.iq) * np.exp(2j * np.pi * shift * np.arange(len(pulse.iq)))
        return scipy.fft.fft(x, size)

    spectra = np.stack([spectrum(pulse) for pulse in pulses])
    aligned, total = np.zeros_like(spectra), spectrum(first)
    lags = np.zeros(len(pulses), int)
    for round_number in range(_ROUNDS):
        for k, own in enumerate(spectra):
            total -= aligned[k]
            match = scipy.fft.ifft(total * own.conj())
            lags[k] = lag = int(np.abs(match).argmax())
            turn = np.angle(match[lag]) - 2 * np.pi * lag * np.arange(size) / size
            aligned[k] = own * np.exp(1j * turn)
            total += aligned[k]
        if not round_number:
            total = aligned.sum(axis=0)
    # Weak pulses are cut out unevenly. Where few cuts reach, the mean would be far noisier.
    places = np.arange(size) - size // 4
    cover = sum((places - lag) % size < len(own.iq) for lag, own in zip(lags, pulses, strict=True))
    start, *_, last = np.flatnonzero(cover >= _LEAST_COVER * np.max(cover))
    x = (scipy.fft.ifft(total)[places] / np.maximum(cover, 1))[start : last + 1]
    return first._replace(iq=x.astype(np.complex64), is_row=True)


def _by_stacking(pulses: Sequence[Pulse], name: Callable[[Pulse], PulseRecord]) -> Any:
    """Noise can be aligned to look like anything, so two halves must give the same class."""
    rate_hz = collections.Counter(pulse.sample_rate_hz for pulse in pulses).most_common(1)[0][0]
    pulses = [pulse for pulse in pulses if pulse.sample_rate_hz == rate_hz][:MOST_STACKED]
    if len(pulses) < _FEWEST_STACKED:
        return None
    *halves, whole = (name(_stacked(own)) for own in (pulses[::2], pulses[1::2], pulses))
    return whole if all(half["closest"] == whole["label"] for half in halves) else None


def pooled(
    records: Sequence[PulseRecord], doubtful: Sequence[Pulse], name: Callable[[Pulse], PulseRecord]
) -> PulseRecord:
    """What an emitter's pulses say together. The SNR stays that of one pulse.

    Args:
        records: Those of all its pulses.
        doubtful: The samples of some of those that are `is_doubtful`.
        name: Gives the record of a pulse.
    """
    answer = _by_agreement(records)
    if doubtful and 2 * sum(map(is_doubtful, records)) > len(records):
        answer = _by_stacking(doubtful, name) or answer
    levels = {key: _median(records, key) for key in _LEVELS}
    levels = {key: None if value is None else round(value, 1) for key, value in levels.items()}
    own = {key: value for key, value in answer.items() if key not in ("file", "overlapping")}
    return own | levels | {"start_s": records[0]["start_s"]}  # type: ignore[return-value]
