"""Classes that differ in their values, in NumPy alone: one radar's modes, and waveform pairs."""

from typing import NamedTuple

import numpy as np
import signals
from signals import Random

SAMPLE_RATE_HZ = 2e8
_STAGGERS = {3: (0.75, 1.25, 1), 4: (0.75, 1.08, 0.92, 1.25), 5: (0.75, 1.12, 0.88, 1.25, 1)}
"""They share their mean and their extremes."""


class Mode(NamedTuple):
    pri_us: np.ndarray
    """A cycle of levels."""
    rf_mhz: np.ndarray
    """Levels, of which each pulse draws one."""
    pw_us: float
    jitter: float = 0.0


def radar(rng: Random) -> tuple[dict[str, Mode], dict[str, Mode]]:
    """Eight modes to teach and six to leave untaught. Each is one step from another."""
    pri, rf, pw = signals.log_uniform(rng, 50, 1500), rng.uniform(3000, 9500), rng.uniform(1, 8)
    plain = Mode(np.array([pri]), np.array([rf]), pw)
    staggers = {n: plain._replace(pri_us=pri * np.array(own)) for n, own in _STAGGERS.items()}
    taught = {
        "plain": plain,
        "slower": plain._replace(pri_us=1.2 * plain.pri_us),
        "higher": plain._replace(rf_mhz=1.02 * plain.rf_mhz),
        "wider": plain._replace(pw_us=1.2 * pw),
        "three levels": staggers[3],
        "three slower levels": plain._replace(pri_us=1.2 * staggers[3].pri_us),
        "four levels": staggers[4],
        "agile": plain._replace(rf_mhz=rf * np.array([0.97, 0.99, 1.01, 1.03])),
    }
    untaught = {
        "far away": plain._replace(rf_mhz=plain.rf_mhz + 700),
        "lower": plain._replace(rf_mhz=plain.rf_mhz / 1.02),
        "faster": plain._replace(pri_us=plain.pri_us / 1.2),
        "narrower": plain._replace(pw_us=pw / 1.2),
        "five levels": staggers[5],
        "jittered": plain._replace(jitter=0.3),
    }
    return taught, untaught


def train_of(rng: Random, mode: Mode, errors: float = 1.0) -> np.ndarray:
    """With up to 20% loss, and errors of so many times ±1% in PRI and PW, and ±5 MHz."""
    count = rng.integers(200, 700)
    pri = np.resize(np.roll(mode.pri_us, rng.integers(8)), count)
    pri = pri * (1 + mode.jitter * rng.uniform(-1, 1, count))
    off = errors * rng.uniform(-1, 1, (3, count))
    times, rf = np.cumsum(pri * (1 + 0.01 * off[0])), rng.choice(mode.rf_mhz, count) + 5 * off[1]
    x = np.column_stack([times, rf, mode.pw_us * (1 + 0.01 * off[2])])
    x = x[rng.random(count) >= rng.uniform(0, 0.2)]
    return np.column_stack([np.diff(x[:, 0]), x[:-1, 1:]])


def emitters(rng: Random) -> tuple[dict[str, signals.Sent], dict[str, signals.Sent]]:
    """Four pairs that differ by 1.5 in width or band; a third of each pair, and two new classes."""
    taught, untaught = {}, {}
    *paired, first, second = rng.choice(signals.NINETEEN, 6, replace=False).tolist()
    for name in paired:
        seed, is_banded = rng.integers(2**32), name in ("LFM", "NLFM", "4FSK", "BPSK/LFM")
        for group, factor in ((taught, 1), (taught, 1.5), (untaught, 2.25)):
            change = {"narrower" if is_banded else "longer": factor}
            group[f"{name} {factor}"] = signals.varied(np.random.default_rng(seed), name, **change)
    return taught, untaught | {name: signals.varied(rng, name) for name in (first, second)}


def pulse_of(rng: Random, sent: signals.Sent) -> np.ndarray:
    """On any carrier, at 0 to 15 dB."""
    shift = rng.uniform(-0.3, 0.3) - sent.numbers["center_hz"]
    moved = sent._replace(x=sent.x * signals.from_frequency(np.full(len(sent.x), shift)))
    return signals.received(rng, moved, rng.uniform(0, 15))
