"""Recordings of several signals, what is in them, and how reports are matched to that."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import signals
from signals import Random

SCENE_SAMPLES = 1_000_000
"""10 ms at 100 MHz."""


class Truth(NamedTuple):
    label: str
    start: int
    width: int
    centre: float


def white(rng: Random, samples: int) -> np.ndarray:
    return rng.standard_normal(2 * samples, np.float32).view(np.complex64) * 0.5**0.5


def wideband_scene(rng: Random, samples: int = SCENE_SAMPLES) -> tuple[np.ndarray, list[Truth]]:
    """Two to six emitters 12 MHz apart, with pulses of 15 to 60 µs and up to 10 MHz."""
    x, truths = white(rng, samples), []
    for place in rng.choice(7, rng.integers(2, 7), replace=False):
        label, centre = str(rng.choice(signals.EVERY)), 0.12 * (place - 3)
        sent = signals.varied(rng, label, longer=rng.uniform(1.8, 5), narrower=rng.uniform(2.7, 8))
        width, pri = len(sent.x), rng.uniform(12_000, 25_000)
        moved = signals.from_frequency(np.full(width, centre - sent.numbers["center_hz"]))
        pulse = sent.x * moved * 10 ** (rng.uniform(-3, 15) / 20)
        for start in np.arange(rng.uniform(0, pri), samples - width, pri).astype(int):
            x[start : start + width] += pulse * np.exp(2j * np.pi * rng.random())
            truths.append(Truth(label, start, width, centre))
    return x, truths


def is_match(truth: Truth, record: Mapping[str, Any]) -> bool:
    """Start within 20% of the width, widths within 30%, and centres within 3 MHz of 100."""
    centre = record["center_hz"]
    return (
        abs(record["start_s"] - truth.start) <= 0.2 * truth.width
        and abs(record["width_s"] / truth.width - 1) <= 0.3
        and centre is not None
        and abs(centre - truth.centre) <= 0.03
    )


def matches(truths: Sequence[Truth], records: Sequence[Mapping[str, Any]]) -> list[int | None]:
    """For each pulse, the place of its own report."""
    found: list[int | None] = []
    for truth in truths:
        own = (k for k, record in enumerate(records) if k not in found and is_match(truth, record))
        found.append(next(own, None))
    return found


def pair(rng: Random, snr_db: float) -> tuple[np.ndarray, list[str]]:
    """Two of the varied nine in one record of 1,200 samples. The SNR is the weaker one's."""
    labels, x = [str(name) for name in rng.choice(signals.NINE, 2, replace=False)], white(rng, 1200)
    for label, gain_db in zip(labels, (0, rng.uniform(0, 3)), strict=True):
        x += signals.received(rng, signals.varied(rng, label), 200, samples=1200) * 10 ** (
            (snr_db + gain_db) / 20
        )
    return x, labels


def fmcw(rng: Random) -> tuple[np.ndarray, dict[str, Any]]:
    """At 0 dB, with a period of 100 to 1,000,000 samples, of which the recording holds over two."""
    period, shape = signals.log_uniform(rng, 100, 1e6), str(rng.choice(["up", "down", "triangle"]))
    band = max(signals.log_uniform(rng, 0.02, 0.6), 20 / period)
    samples, centre = (
        round(max(rng.uniform(2.2, 4) * period, 100_000)),
        rng.uniform(-0.45, 0.45) * (1 - band),
    )
    u = (np.arange(samples) / period + rng.random()) % 1
    law = {"up": u, "down": 1 - u, "triangle": 1 - abs(2 * u - 1)}[shape]
    x = white(rng, samples) + signals.from_frequency(centre + band * (law - 0.5)).astype(
        np.complex64
    )
    return x, {"period_s": period, "bandwidth_hz": band, "shape": shape, "center_hz": centre}


def lone_pulses(
    rng: Random, count: int, snr_db: float, names: Sequence[str] = signals.NINE
) -> tuple[np.ndarray, list[Truth]]:
    """Pulses of 1,200 samples, about 10,000 apart."""
    x, truths = white(rng, 10_000 * count), []
    for k in range(count):
        label, seed = names[k % len(names)], rng.integers(2**32)
        usual = len(signals.varied(np.random.default_rng(seed), label).x)
        sent = signals.varied(np.random.default_rng(seed), label, longer=1200 / usual)
        start = 10_000 * k + rng.integers(2000, 6000)
        x[start : start + len(sent.x)] += sent.x * 10 ** (snr_db / 20)
        truths.append(Truth(label, start, len(sent.x), sent.numbers["center_hz"]))
    return x, truths


def _placed(x: np.ndarray, rng: Random, sent: signals.Sent, start: int, snr_db: float) -> Truth:
    x[start : start + len(sent.x)] += (
        sent.x * 10 ** (snr_db / 20) * np.exp(2j * np.pi * rng.random())
    )
    return Truth(sent.labels[0], start, len(sent.x), sent.numbers["center_hz"])


def close_pulses(rng: Random) -> tuple[np.ndarray, list[Truth]]:
    """Two to four of the varied nine, 5 to 300 samples apart, at 5 to 30 dB. Half are all alike."""
    sent = [signals.varied(rng, str(name)) for name in rng.choice(signals.NINE, rng.integers(2, 5))]
    sent = sent if rng.random() < 0.5 else sent[:1] * len(sent)
    gap, snr_db = round(signals.log_uniform(rng, 5, 300)), rng.uniform(5, 30)
    x, starts = white(rng, 30_000), np.cumsum([5000, *(len(own.x) + gap for own in sent[:-1])])
    return x, [_placed(x, rng, own, at, snr_db) for own, at in zip(sent, starts, strict=True)]


def beside_a_strong_pulse(rng: Random) -> tuple[np.ndarray, list[Truth]]:
    """A pulse at 5 to 20 dB, and one of any class that overlaps it in time, 15 to 35 dB stronger.

    Their bands lie apart. The weak one is the last.
    """
    x, snr_db, truths = white(rng, 30_000), rng.uniform(5, 20), []
    centre, apart = rng.uniform(-0.1, 0.1), rng.choice([-1, 1]) * rng.uniform(0.1, 0.3)
    for names, own_centre, own_db in (
        (signals.EVERY, centre + apart, snr_db + rng.uniform(15, 35)),
        (signals.NINE, centre, snr_db),
    ):
        sent = signals.varied(rng, str(rng.choice(names)), longer=rng.uniform(1, 3), narrower=5)
        moved = signals.from_frequency(np.full(len(sent.x), own_centre - sent.numbers["center_hz"]))
        sent = sent._replace(x=sent.x * moved, numbers={"center_hz": own_centre})
        start = 10_000 - round(rng.uniform(0.1, 0.9) * len(sent.x))
        truths.append(_placed(x, rng, sent, start, own_db))
    return x, truths
