"""Scenes of several emitters, as the one table that a receiver would deliver.

How many pulses a scene has depends on the draw, so this simulator is NumPy.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Float

from trisl_jax.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

type Random = np.random.Generator
Values = Float[np.ndarray, " pulses"]

MOST_PULSES = 50_000_000
BANDS_MHZ = (1300.0, 3000.0, 5600.0, 9400.0)
_BAND_REACH = 0.03
_PRI_US = (50.0, 2000.0)
_DUTY = (0.002, 0.08)
_SWINGS = {"pri": (0.1, 0.3), "rf": (0.005, 0.025), "pw": (0.2, 0.5)}
_SHARES = {
    "pri": {
        "constant": 0.35,
        "stagger": 0.25,
        "dwell_switch": 0.15,
        "jitter": 0.15,
        "sliding": 0.05,
        "periodic": 0.05,
    },
    "rf": {"constant": 0.55, "hopping": 0.15, "sliding": 0.1, "jitter": 0.1, "dwell_switch": 0.1},
    "pw": {"constant": 0.8, "dwell_switch": 0.1, "hopping": 0.1},
}
_TWIN_CLOCK = 20e-6
_DRIFT_DEG_PER_S = 4.0
_SCANNING = 0.6
_FLOOR_DB = -45.0
_THRESHOLD_DB = -85.0
_ERRORS = {"toa_us": 0.05, "rf_mhz": 1.0, "aoa_deg": 2.0, "amplitude_db": 1.0}
_PW_ERROR, _PW_ERROR_US = 0.01, 0.005


class _Pattern(NamedTuple):
    kind: str
    centre: float
    swing: float
    levels: Float[np.ndarray, " levels"]
    """From −1 to 1."""
    period: float
    """In pulses: of a slide or a sinusoid, or the dwell on a level."""


class _Emitter(NamedTuple):
    patterns: tuple[_Pattern, ...]
    bearing_deg: float
    drift_deg_per_s: float


def _log_uniform(rng: Random, span: tuple[float, float], size: int = 1) -> Values:
    return np.exp(rng.uniform(np.log(span[0]), np.log(span[1]), size))


def _pattern(rng: Random, name: str, centre: float, shares: dict[str, float]) -> _Pattern:
    kind, count = str(rng.choice(list(shares), p=list(shares.values()))), rng.integers(3, 9)
    gap = 2 / 32
    levels = np.sort(rng.uniform(-1, 1 - (count - 1) * gap, count)) + gap * np.arange(count)
    periods: dict[str, Any] = {"sliding": rng.integers(10, 101), "periodic": rng.uniform(20, 200)}
    period = float(periods.get(kind, rng.integers(8, 65)))
    swing = rng.uniform(*_SWINGS[name]) * rng.choice([-1, 1])
    return _Pattern(kind, centre, swing, rng.permutation(levels), period)


def _render(rng: Random, pattern: _Pattern, pulses: int) -> Values:
    kind, centre, swing, levels, period = pattern
    place = np.arange(pulses) + rng.integers(2**20)
    shapes = {
        "constant": lambda: np.zeros(pulses),
        "stagger": lambda: levels[place % len(levels)],
        "dwell_switch": lambda: levels[place // int(period) % len(levels)],
        "jitter": lambda: rng.uniform(-1, 1, pulses),
        "periodic": lambda: np.sin(2 * np.pi * place / period),
        "sliding": lambda: 2 * (place % period) / (period - 1) - 1,
        "hopping": lambda: rng.choice(levels, pulses),
    }
    return centre * (1 + swing * shapes[kind]())


def _emitters(rng: Random, count: int, twins: float, pri_kinds: dict[str, float]) -> list[_Emitter]:
    made: list[_Emitter] = []
    for _ in range(count):
        pri_us = _log_uniform(rng, _PRI_US)[0]
        rf_mhz = rng.choice(BANDS_MHZ) * (1 + rng.uniform(-_BAND_REACH, _BAND_REACH))
        centres = {"pri": pri_us, "rf": rf_mhz, "pw": pri_us * _log_uniform(rng, _DUTY)[0]}
        shares = _SHARES | {"pri": pri_kinds}
        patterns = tuple(_pattern(rng, name, centres[name], shares[name]) for name in centres)
        own = _Emitter(patterns, rng.uniform(-180, 180), _DRIFT_DEG_PER_S * rng.uniform(-1, 1))
        earlier, company = made[rng.integers(len(made))] if made else own, rng.random()
        if company < twins:
            pri, *others = earlier.patterns
            pri = pri._replace(centre=pri.centre * (1 + _TWIN_CLOCK * rng.uniform(-1, 1)))
            own = own._replace(patterns=(pri, *others))
        elif company < twins + 0.3:
            own = earlier._replace(patterns=patterns)
        made.append(own)
    return made


def _beam_db(rng: Random, time_s: Values) -> Values:
    period_s, null = rng.uniform(0.08, 0.5), rng.uniform(0.05, 0.2)
    turn = (time_s / period_s + rng.random()) % 1 - 0.5
    return np.maximum(20 * np.log10(np.abs(np.sinc(turn / null)) + 1e-9), _FLOOR_DB)


def _sent(rng: Random, emitter: _Emitter, seconds: float, scanning: float) -> dict[str, Values]:
    """The pulses that reach the receiver, with no errors."""
    pri = emitter.patterns[0]
    pulses = int(seconds * 1e6 / (pri.centre * (1 - abs(pri.swing)))) + 2
    pri_us, rf_mhz, pw_us = (_render(rng, pattern, pulses) for pattern in emitter.patterns)
    time_s = (np.cumsum(pri_us) - pri_us - rng.random() * pri.centre) / 1e6
    level_db = rng.uniform(-70, -40) + _beam_db(rng, time_s) * (rng.random() < scanning)
    columns = {
        "toa_us": time_s * 1e6,
        "rf_mhz": rf_mhz,
        "pw_us": pw_us,
        "aoa_deg": emitter.bearing_deg + emitter.drift_deg_per_s * time_s,
        "amplitude_db": level_db,
    }
    is_seen = (time_s >= 0) & (time_s < seconds) & (level_db > _THRESHOLD_DB)
    return {name: column[is_seen] for name, column in columns.items()}


def _false(rng: Random, pulses: int, seconds: float) -> dict[str, Values]:
    return {
        "toa_us": rng.uniform(0, seconds * 1e6, pulses),
        "rf_mhz": rng.choice(BANDS_MHZ, pulses) * (1 + _BAND_REACH * rng.uniform(-1, 1, pulses)),
        "pw_us": _log_uniform(rng, (_PRI_US[0] * _DUTY[0], _PRI_US[1] * _DUTY[1]), pulses),
        "aoa_deg": rng.uniform(-180, 180, pulses),
        "amplitude_db": rng.uniform(_THRESHOLD_DB, -40, pulses),
    }


def _measured(rng: Random, table: "pd.DataFrame", errors: float) -> "pd.DataFrame":
    deviations = _ERRORS | {"pw_us": _PW_ERROR * table["pw_us"] + _PW_ERROR_US}
    noisy = {
        name: table[name] + errors * deviation * rng.normal(size=len(table))
        for name, deviation in deviations.items()
    }
    noisy |= {"aoa_deg": (noisy["aoa_deg"] + 180) % 360 - 180, "pw_us": noisy["pw_us"].abs()}
    return table.assign(**noisy).sort_values("toa_us", ignore_index=True)


def simulate_scene(
    seed: int | tuple[int, ...],
    emitters: int = 8,
    *,
    seconds: float = 0.25,
    missing: float = 0.1,
    false: float = 0.05,
    errors: float = 1.0,
    twins: float = 0.15,
    scanning: float = _SCANNING,
    pri_kinds: tuple[str, ...] = tuple(_SHARES["pri"]),
) -> "pd.DataFrame":
    """The interleaved pulses of several emitters, with the truth. docs/emitters.md has the draws.

    Args:
        seed: The same seed gives the same scene.
        emitters: How many there are. One whose beam never points at the receiver leaves no row.
        seconds: The length of the scene.
        missing: The chance that a pulse is lost.
        false: The false pulses for each real one.
        errors: The receiver's errors, as a multiple of the usual ones.
        twins: The share of emitters that copy an earlier one, at another bearing.
        scanning: The share of emitters whose beam scans.
        pri_kinds: The kinds that a PRI may have.

    Returns:
        The columns `toa_us`, `rf_mhz`, `pw_us`, `aoa_deg` and `amplitude_db`, in order of arrival.
        `emitter` is −1 for a false pulse, and `true_mode` names the kinds of PRI, RF, PW.

    >>> scene = simulate_scene(0, emitters=3)
    >>> sorted(set(scene["emitter"]))
    [-1, 0, 1, 2]
    """
    import pandas as pd  # Slow to import.

    if emitters < 1 or seconds <= 0 or not 0 <= missing < 1 or min(false, errors) < 0:
        raise UserError(
            "A scene needs an emitter or more, a positive length, a missing ratio from 0 to under "
            "1, and no negative false ratio or errors."
        )
    if emitters * seconds * 1e6 / _PRI_US[0] * (1 + false) > MOST_PULSES:
        raise UserError(f"That scene could hold over {MOST_PULSES:,} pulses. Make it shorter.")
    if not pri_kinds or set(pri_kinds) - set(_SHARES["pri"]):
        raise UserError(f"pri_kinds is {pri_kinds}. Choose from {', '.join(_SHARES['pri'])}.")
    rng, total = np.random.default_rng(seed), sum(_SHARES["pri"][kind] for kind in set(pri_kinds))
    made = _emitters(rng, emitters, twins, {k: _SHARES["pri"][k] / total for k in pri_kinds})
    real = pd.concat(
        pd.DataFrame(_sent(rng, emitter, seconds, scanning)).assign(
            emitter=number, true_mode="/".join(pattern.kind for pattern in emitter.patterns)
        )
        for number, emitter in enumerate(made)
    )
    real = real[rng.random(len(real)) >= missing]
    strays = pd.DataFrame(_false(rng, round(false * len(real)), seconds))
    return _measured(rng, pd.concat([real, strays.assign(emitter=-1, true_mode="")]), errors)
