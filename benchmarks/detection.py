"""The figures of docs/detection.md, on recordings from benchmarks/recordings.py.

    python benchmarks/detection.py [SECTION...]

Seeds under 1,000,000 served to choose the detector's settings, and no figure uses them.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import recordings
import scipy
import signals
from common import TRISL, main, row, run_command, share

import lpi
from trisl_jax.launch import runtime

FIRST_SEED = 1_000_000
NOISE_SAMPLES = 10_000_000
FALSE_REPORT_SAMPLES = 500
"""Noise now and then gives an `unknown` that is shorter than this, with or without a signal."""


def _random(*keys: int) -> np.random.Generator:
    return np.random.default_rng([FIRST_SEED, *keys])


def _drifting_and_coloured(x: np.ndarray) -> np.ndarray:
    """The gain swings by ±6 dB every million samples, and falls by 15 dB to the band's edges."""
    gain = 10 ** (6 / 20 * np.sin(2e-6 * np.pi * np.arange(len(x), dtype=np.float32)))
    return gain * scipy.signal.lfilter([1], [1, -0.7], x)


def _with_tone(x: np.ndarray) -> np.ndarray:
    """20 dB over the noise, in the middle of the pulses' carriers."""
    return x + 10 * np.exp(2j * np.pi * 0.12505 * np.arange(len(x)))


RECEIVERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "white": lambda x: x,
    "drifting and coloured": _drifting_and_coloured,
    "white, with a tone": _with_tone,
}


def _spans(x: np.ndarray) -> np.ndarray:
    """The start and stop of each report that is no long signal."""
    found = (pulse for pulse in lpi.find_pulses(x, sample_rate_hz=1.0) if not pulse.whole)
    return np.reshape(
        [p.decimation * (p.offset + np.array([0, len(p.iq)])) for p in found], (-1, 2)
    )


def _overlaps(x: np.ndarray, truths: list[recordings.Truth]) -> np.ndarray:
    """The share of each pulse that each report covers."""
    (starts, stops), (first, width) = _spans(x).T, np.array([t[1:3] for t in truths]).T[..., None]
    return (np.minimum(first + width, stops) - np.maximum(first, starts)) / width


def lone(workdir: Path) -> None:
    """900 pulses of 1,200 samples. One is found if one report touches it, and covers half of it."""
    row("Noise", "0 dB", "−8 dB", "−10 dB", "False reports")
    for name, receiver in RECEIVERS.items():
        cells = []
        for snr_db in (0, -8, -10):
            x, truths = recordings.lone_pulses(_random(1, -snr_db), 900, snr_db)
            covered = _overlaps(receiver(x), truths)
            cells.append(share(((covered > 0).sum(axis=1) == 1) & (covered.max(axis=1) >= 0.5)))
        noises = (receiver(recordings.white(_random(2, k), NOISE_SAMPLES)) for k in range(5))
        row(name, *cells, f"{sum(len(_spans(x)) for x in noises)} in 50 million samples")


def split(workdir: Path) -> None:
    """Lone pulses of every class, at −5 to 30 dB, that give more than one record."""
    counts = []
    for k, snr_db in enumerate(2 * (-5, 0, 5, 10, 20, 30)):
        x, truths = recordings.lone_pulses(_random(3, k), 132, snr_db, signals.EVERY)
        records = lpi.predict(lpi.find_pulses(x, sample_rate_hz=1.0))
        slots = [int(record["start_s"] // 10_000) for record in records]
        counts += np.bincount(slots, minlength=len(truths)).tolist()
    row("reported as two", share(np.array(counts) > 1))


def scenes(workdir: Path) -> None:
    """Wideband scenes."""
    found, named, real = [], [], []
    for k in range(12):
        x, truths = recordings.wideband_scene(_random(4, k))
        records = lpi.predict(lpi.find_pulses(x, sample_rate_hz=1.0))
        places = recordings.matches(truths, records)
        found += [place is not None for place in places]
        named += [
            p is not None and records[p]["label"] == t.label
            for t, p in zip(truths, places, strict=True)
        ]
        real += [place in places for place in range(len(records))]
    for name, hits in (("found", found), ("found and named", named), ("reports real", real)):
        row(name, share(np.array(hits)), len(hits))


def _is_of(truth: recordings.Truth, record: dict) -> bool:
    errors = record["start_s"] - truth.start, record["width_s"] - truth.width
    return record["label"] == truth.label and max(np.abs(errors)) < 0.05 * truth.width


def company(workdir: Path) -> None:
    """Recordings with every pulse named and timed within 5%; and those with a wrong answer."""
    model = lpi.load()
    for number, make in enumerate((recordings.close_pulses, recordings.beside_a_strong_pulse)):
        right, wrong = [], []
        for x, truths in (make(_random(9, number, k)) for k in range(150)):
            records = lpi.predict(lpi.find_pulses(x, sample_rate_hz=1.0), model)
            named = [record for record in records if record["label"] != "unknown"]
            wrong.append(not all(any(_is_of(t, record) for t in truths) for record in named))
            right.append(not wrong[-1] and len(named) == len(truths))
        row(make.__name__, share(np.array(right)), share(np.array(wrong)))


def pairs(workdir: Path) -> None:
    """Both pulses of a record named, and no other."""
    model = lpi.load()
    for snr_db in (0, -8):
        made = [recordings.pair(_random(5, -snr_db, k), snr_db) for k in range(150)]
        found = [lpi.predict(x, model, sample_rate_hz=1.0) for x, _ in made]
        both = zip(found, made, strict=True)
        row(
            snr_db,
            share(
                np.array(
                    [sorted(r["label"] for r in own) == sorted(labels) for own, (_, labels) in both]
                )
            ),
        )


def _is_that_sweep(record: dict, truth: dict) -> bool:
    errors = [(record[key] or 0) / truth[key] - 1 for key in ("period_s", "bandwidth_hz")]
    is_named = record["continuous"] and (record["label"], record["shape"]) == (
        "LFM",
        truth["shape"],
    )
    return is_named and max(np.abs(errors)) <= 0.01


def fmcw(workdir: Path) -> None:
    """One LFM record with its shape, period and band within 1%; and that with no false report."""
    hits, alone, model = [], [], lpi.load()
    for k in range(150):
        x, truth = recordings.fmcw(_random(8, k))
        records = lpi.predict(lpi.find_pulses(x, sample_rate_hz=1.0), model)
        own = [r for r in records if r["label"] != "unknown" or r["width_s"] > FALSE_REPORT_SAMPLES]
        hits.append(len(own) == 1 and _is_that_sweep(own[0], truth))
        alone.append(hits[-1] and len(records) == 1)
    row("right", share(np.array(hits)), "and with no false report", share(np.array(alone)))


def memory(workdir: Path) -> None:
    """The command on 4 GiB of cf32, with two pulses at 5 dB in each 8 MiB."""
    with tempfile.TemporaryDirectory() as folder:
        path, rng = Path(folder, "recording.cf32"), _random(7)
        with path.open("wb") as stream:
            for k in range(512):
                x, _ = recordings.lone_pulses(rng, 2, 5, signals.NINE[k % 8 :])
                np.concatenate([x, recordings.white(rng, 2**20 - len(x))]).tofile(stream)
        done = run_command(*TRISL, "lpi", "predict", str(path), "--sample_rate=2e8", "--format=csv")
    row(f"{len(done.output.splitlines()) - 1} records of 1024 pulses", done)


if __name__ == "__main__":
    runtime.configure()
    main(lone, split, scenes, company, pairs, fmcw, memory)
