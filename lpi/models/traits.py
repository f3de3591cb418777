"""The waveform and the values by which a pulse is held against the profile of a user's class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lpi.fitting.compounds import Parted
from trisl_jax.models.profiles import Traits, Words
from trisl_jax.models.recogniser import Outputs
from trisl_jax.models.values import Gauge

_TOLERANCE = 0.02
_CARRIER_TOLERANCE = 0.002
_TUNING_ERROR = 0.005
"""As a share of the sample rate. Near 0 Hz, a centre is trusted no more closely."""
_NAMED = 0.5
_CLEAR_DB = 3.0
"""With no fit, the energy shows a width and a band only from this SNR."""


def gauges(sample_rate_hz: float = 0.0) -> dict[str, Gauge]:
    """In the order in which they serve as reasons. The bandwidth often follows from the others."""
    knee = _TUNING_ERROR * sample_rate_hz / 1e6 / _CARRIER_TOLERANCE
    return {
        "width": Gauge(_TOLERANCE, "µs"),
        "period": Gauge(_TOLERANCE, "µs", weight=0.5),
        "centre": Gauge(_CARRIER_TOLERANCE, "MHz", knee=knee),
        "number of chips": Gauge(_TOLERANCE),
        "number of phase changes": Gauge(_TOLERANCE),
        "code's highest sidelobe": Gauge(_TOLERANCE, "chips"),
        "number of hops": Gauge(_TOLERANCE),
        "chirp rate": Gauge(2 * _TOLERANCE, "MHz/µs", weight=0.5),
        "bandwidth": Gauge(_TOLERANCE, "MHz"),
    }


def words(classes: Sequence[str], waveforms: Sequence[str]) -> Words:
    units = {name: gauge.unit for name, gauge in gauges().items()}
    return Words(classes, ["waveform"], (*waveforms, "none of the known ones"), units)


def kinds(encoded: Outputs) -> Any:
    """The encoder's chances of its classes; or, where it answers `unknown`, certainly none.

    They are shaped (n, 1, classes + 1), in NumPy's arrays or JAX's.
    """
    chances, known = encoded.probabilities + 1e-30, encoded.known[:, None]
    named = chances / chances.sum(axis=1, keepdims=True) * known
    return chances.__array_namespace__().concat([named, ~known], axis=1)[:, None]


def _of_code(code: Sequence[int]) -> dict[str, float]:
    """Two numbers in which most codes of one length differ."""
    if len(set(code)) < 2:
        return {}
    chips = np.exp(2j * np.pi * np.array(code) / (2 if max(code) == 1 else 4))
    sidelobes = np.abs(np.correlate(chips, chips, "full"))[len(code) :]
    changes = np.count_nonzero(np.diff(code))
    return {"number of phase changes": float(changes), "code's highest sidelobe": sidelobes.max()}


def _values(parted: Parted) -> dict[str, float | None]:
    """Those of a compound are its first or stronger pulse's, but for the width."""
    first = parted.pulses[0] if parted.is_compound else parted.whole
    found: Any = first.measurements()
    if parted.is_compound:
        found["width_s"] = parted.measurements()["width_s"]
    is_clear = first.choice.known or (found["snr_db"] or 0) >= _CLEAR_DB
    if not (is_clear and found["bandwidth_hz"]):
        return {}
    return {
        "width": None if found["continuous"] else found["width_s"] * 1e6,
        "period": found["period_s"] and found["period_s"] * 1e6,
        "bandwidth": found["bandwidth_hz"] / 1e6,
        "centre": found["center_hz"] / 1e6,
        "number of chips": found["chips"],
        **_of_code(found["code"] or []),
        "chirp rate": found["chirp_rate_hz_per_s"] and found["chirp_rate_hz_per_s"] / 1e12,
        "number of hops": len(found["tones_hz"] or ()) or None,
    }


def of_fits(proposed: np.ndarray, parted: Sequence[Parted], waveforms: Sequence[str]) -> Traits:
    """The encoder's `kinds`, with any of its `waveforms` that a fit finds; and the fits' values."""
    found = np.array(proposed)
    for chances, (own, _) in zip(found[:, 0], parted, strict=True):
        fitted = np.array([own.choice.chances.get(name, 0) for name in waveforms])
        if own.choice.known and fitted.sum() > _NAMED:
            chances[:-1], chances[-1] = np.maximum(chances[:-1], fitted), 0
    each = [_values(own) for own in parted]
    return Traits(found, {n: np.array([own.get(n) for own in each], float) for n in gauges()})
