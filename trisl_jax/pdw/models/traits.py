"""The kinds and values by which a train is held against the profile of a user's class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy  # Its submodules load on first use.

from trisl_jax.models.profiles import Traits, Words
from trisl_jax.models.values import Gauge
from trisl_jax.pdw.fitting.answers import Answer
from trisl_jax.pdw.fitting.pulses import Proposal
from trisl_jax.pdw.fitting.series import Order
from trisl_jax.pdw.records import PARAMETERS
from trisl_jax.pdw.simulation.patterns import KINDS

_MEAN_TOLERANCES = {"pri": 0.01, "rf": 0.002, "pw": 0.02}
_LEVEL_TOLERANCES = {"pri": 0.015, "rf": 0.002, "pw": 0.025}
_COUNT_TOLERANCE = 0.02
_LENGTH_TOLERANCE = 0.03
_NOISIEST = {"pri": 0.1, "rf": 0.008, "pw": 0.16}
_NOISIEST_PW_US = 0.5
"""How far a poor receiver may scatter a constant value to either side: as a share, or in µs."""
_OVERRULED = 0.15
"""What is left of the network's chances of other kinds, once the fit has found one."""
_LEVELS = {"lowest": 0, "low": 0.25, "middle": 0.5, "high": 0.75, "highest": 1}
"""Quantiles of a pattern's levels."""
_LEVEL_WEIGHT = 0.4
_CONSTANT, _JITTER = KINDS.index("constant"), KINDS.index("jitter")


def gauges(units: Sequence[str | None]) -> dict[str, Gauge]:
    """By the name of each value. That of a mean is the parameter's own, and only it has a unit."""
    found = {}
    for name, unit in zip(PARAMETERS, units, strict=True):
        word = name.upper()
        found[word] = Gauge(_MEAN_TOLERANCES[name], (unit or "").replace("us", "µs"))
        for level in _LEVELS:
            found[f"{level} {word}"] = Gauge(_LEVEL_TOLERANCES[name], "of the mean", _LEVEL_WEIGHT)
        found[f"number of {word} levels"] = Gauge(_COUNT_TOLERANCE)
        found[f"usual {word} step"] = Gauge(_COUNT_TOLERANCE, "levels")
        found[f"{word} dwell"] = found[f"{word} period"] = Gauge(_LENGTH_TOLERANCE, "pulses")
    return found


def words(classes: Sequence[str], units: Sequence[str | None]) -> Words:
    named = {name: gauge.unit for name, gauge in gauges(units).items()}
    return Words(classes, [name.upper() for name in PARAMETERS], (*KINDS, "a mixture's"), named)


def _jitter_and_noise(name: str, found: Mapping[str, Any]) -> tuple[float, float]:
    """How far the values scatter to either side, and how far a receiver may; over their mean."""
    by_edges = _NOISIEST_PW_US / found["mean"] if name == "pw" and found["unit"] else 0
    noise = float(np.clip(by_edges, _NOISIEST[name], 2 * _NOISIEST[name]))
    return found.get("jitter_width", 0) / 2 / found["mean"], noise


def _values(name: str, found: Mapping[str, Any], order: Order) -> dict[str, float | None]:
    word, (reach, noise) = name.upper(), _jitter_and_noise(name, found)
    reach = np.clip(reach - noise, 0, 0.99)
    extent = found.get("levels") or found.get("range")
    ratios = np.divide(extent, found["mean"]) if extent else [1 - reach, 1 + reach]
    return {
        word: found["mean"],
        **{f"{level} {word}": np.quantile(ratios, share) for level, share in _LEVELS.items()},
        f"number of {word} levels": len(found.get("levels", ())) or None,
        f"{word} dwell": found.get("dwell"),
        f"{word} period": found.get("period"),
        f"usual {word} step": np.sqrt(np.mean(np.diff(list(order)) ** 2)) if order else None,
    }


def of_fits(
    proposals: Sequence[Proposal], answers: Sequence[Answer], *, teaches: bool = False
) -> Traits:
    """The kinds that the fit finds, or else that the network proposes, and the fit's values.

    A jitter that a poor receiver could have made counts as `constant`. In a train that `teaches` a
    class, or near that bound, it counts as both.
    """
    kinds = scipy.special.softmax([own.logits.mean(axis=0) for own in proposals], axis=-1)
    values = {name: np.full(len(kinds), np.nan) for name in gauges((None,) * len(PARAMETERS))}
    for row, (_, _, record, orders) in enumerate(answers):
        for name, chances in zip(PARAMETERS, kinds[row], strict=True):
            if not (found := record[name]) or not found["mean"]:
                continue
            fitted = KINDS.index(found["closest"])
            chances *= _OVERRULED
            chances[fitted] = found["confidence"]
            reach, noise = _jitter_and_noise(name, found)
            if fitted in (_CONSTANT, _JITTER) and reach <= noise:
                chances[_CONSTANT] = 1
                chances[_JITTER] *= teaches or reach > noise / 2
            for key, value in _values(name, found, orders.get(name, frozenset())).items():
                values[key][row] = np.nan if value is None else value
    return Traits(kinds, values)
