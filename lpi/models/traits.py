"""The waveform and the values by which a pulse is held against the profile of a user's class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lpi.fitting.answers import Examined
from trisl_jax.models.profiles import Words
from trisl_jax.models.recogniser import Outputs
from trisl_jax.models.values import Gauge

_TOLERANCE = 0.02
_CARRIER_TOLERANCE = 0.002
_TUNING_ERROR = 0.005
"""As a share of the sample rate. Near 0 Hz, a centre is trusted no more closely."""
_CLEAR_DB = 3.0
"""With no fit, the energy shows a width and a band only from this SNR."""


def gauges(sample_rate_hz: float = 0.0) -> dict[str, Gauge]:
    knee = _TUNING_ERROR * sample_rate_hz / 1e6 / _CARRIER_TOLERANCE
    return {
        "width": Gauge(_TOLERANCE, "µs"),
        "period": Gauge(_TOLERANCE, "µs", weight=0.5),
        "bandwidth": Gauge(_TOLERANCE, "MHz"),
        "centre": Gauge(_CARRIER_TOLERANCE, "MHz", knee=knee),
        "number of chips": Gauge(_TOLERANCE),
        "number of hops": Gauge(_TOLERANCE),
    }


def words(classes: Sequence[str], waveforms: Sequence[str]) -> Words:
    units = {name: gauge.unit for name, gauge in gauges().items()}
    return Words(classes, ["waveform"], (*waveforms, "noise or no radar's"), units)


def kinds(encoded: Outputs) -> Any:
    """The encoder's chances of its classes; or, where it answers `unknown`, certainly none.

    They are shaped (n, 1, classes + 1), in NumPy's arrays or JAX's.
    """
    chances, known = encoded.probabilities + 1e-30, encoded.known[:, None]
    named = chances / chances.sum(axis=1, keepdims=True) * known
    return chances.__array_namespace__().concat([named, ~known], axis=1)[:, None]


def _values(examined: Examined) -> dict[str, float | None]:
    found: Any = examined.measurements()
    is_clear = examined.choice.known or (found["snr_db"] or 0) >= _CLEAR_DB
    if not (is_clear and found["bandwidth_hz"]):
        return {}
    return {
        "width": None if found["continuous"] else found["width_s"] * 1e6,
        "period": found["period_s"] and found["period_s"] * 1e6,
        "bandwidth": found["bandwidth_hz"] / 1e6,
        "centre": found["center_hz"] / 1e6,
        "number of chips": found["chips"],
        "number of hops": len(found["tones_hz"] or ()) or None,
    }


def values(examined: Sequence[Examined]) -> dict[str, np.ndarray]:
    each = [_values(own) for own in examined]
    return {name: np.array([own.get(name) for own in each], float) for name in gauges()}
