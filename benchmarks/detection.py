"""Measures the pulse detector: pulses found, false reports and peak memory.

    python benchmarks/detection.py [--seed=0] [--megabytes=4096]

Pulses are the varied nine, 840 to 1,200 samples long, with the SNR taken over the whole band.
One counts as found if exactly one report overlaps it, and that report covers half of it or more.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import scipy
from common import run_command

from lpi.detection.search import find_pulses
from lpi.simulation.benchmark import SAMPLE_RATE_HZ, simulate_pulse

PULSES = 900
SPACING = 10_000
NOISE_SAMPLES = 10_000_000
NOISE_RECORDINGS = 5
SNRS_DB = (0, -8, -10)

COUNT_PULSES = """
import sys
from lpi.io.readers import read_pulses
print(sum(1 for _ in read_pulses(sys.argv[1], sample_rate_hz=2e8)))
"""


def drifting(x: np.ndarray) -> np.ndarray:
    """A gain that swings by ±6 dB every million samples. Pulses keep their local SNR."""
    return x * 10 ** (6 / 20 * np.sin(2e-6 * np.pi * np.arange(len(x), dtype=np.float32)))


def coloured(x: np.ndarray) -> np.ndarray:
    """A receiver whose gain falls by 15 dB from the middle of the band to its edges."""
    return scipy.signal.lfilter([1], [1, -0.7], x)


def with_tone(x: np.ndarray) -> np.ndarray:
    """A tone 20 dB over the noise at 25 MHz, in the middle of the pulses' carriers."""
    return x + 10 * np.exp(2j * np.pi * 25.01e6 / SAMPLE_RATE_HZ * np.arange(len(x)))


RECEIVERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "white": lambda x: x,
    "drifting and coloured": lambda x: drifting(coloured(x)),
    "white, with a tone": with_tone,
}


def noise(rng: np.random.Generator, samples: int) -> np.ndarray:
    return rng.standard_normal(2 * samples, np.float32).view(np.complex64) * 0.5**0.5


def clean_pulses(seed: int) -> list[np.ndarray]:
    """Pulses of unit power, without the silence around them."""
    keys = jax.random.split(jax.random.key(seed), PULSES)
    simulate = jax.jit(jax.vmap(lambda key, kind: simulate_pulse(key, kind, 120.0)))
    rows = np.asarray(simulate(keys, np.arange(PULSES) % 9))
    pulses = [row[np.abs(row) > np.abs(row).max() / 2] for row in rows]
    return [pulse / np.abs(pulse).mean() for pulse in pulses]


def add_pulses(
    rng: np.random.Generator, x: np.ndarray, pulses: list[np.ndarray], snr_db: float
) -> np.ndarray:
    """Adds the pulses to `x` at even spacings with jitter, and returns their spans."""
    slot = len(x) // len(pulses)
    starts = np.arange(len(pulses)) * slot + rng.integers(0, SPACING // 2, len(pulses))
    for start, pulse in zip(starts, pulses, strict=True):
        x[start : start + len(pulse)] += 10 ** (snr_db / 20) * pulse
    return np.stack([starts, starts + [len(pulse) for pulse in pulses]], axis=1)


def score(x: np.ndarray, truth: np.ndarray) -> tuple[int, int]:
    """How many pulses are found, and how many reports touch none."""
    reports = [(p.offset, p.offset + len(p.iq)) for p in find_pulses(x, sample_rate_hz=1)]
    starts, stops = np.reshape(reports, (-1, 2)).T
    overlap = np.minimum(truth[:, 1:], stops) - np.maximum(truth[:, :1], starts)
    # A report longer than half the spacing has not told one pulse from the next.
    covers = (2 * overlap >= np.diff(truth)) & (stops - starts < SPACING / 2)
    is_found = ((overlap > 0).sum(axis=1) == 1) & covers.any(axis=1)
    return int(is_found.sum()), int((overlap <= 0).all(axis=0).sum())


def found_cell(found: int) -> str:
    low, high = scipy.stats.binomtest(found, PULSES).proportion_ci(method="wilson")
    return f"{found / PULSES:.1%} ({low:.1%} to {high:.1%})"


def receiver_row(rng: np.random.Generator, name: str, pulses: list[np.ndarray]) -> list[str]:
    cells, false = [name], 0
    for snr_db in SNRS_DB:
        x = noise(rng, PULSES * SPACING)
        truth = add_pulses(rng, x, pulses, snr_db)
        cells.append(found_cell(score(RECEIVERS[name](x), truth)[0]))
    for _ in range(NOISE_RECORDINGS):
        x = noise(rng, NOISE_SAMPLES)
        # With no pulse at all beside it, a tone would rightly be reported as the signal.
        truth = add_pulses(rng, x, pulses[:1], 0)
        false += score(RECEIVERS[name](x), truth)[1]
    return [*cells, f"{false} in {NOISE_RECORDINGS * NOISE_SAMPLES / 1e6:.0f} million"]


def memory_row(rng: np.random.Generator, megabytes: int, pulses: list[np.ndarray]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "recording.cf32")
        with path.open("wb") as stream:
            for _ in range(megabytes // 8):
                x = noise(rng, 2**20)
                add_pulses(rng, x, pulses[:10], 0)
                x.tofile(stream)
        done = run_command(sys.executable, "-c", COUNT_PULSES, str(path))
    found = f"{done.output} of {megabytes // 8 * 10}"
    return [f"{megabytes} MiB", found, f"{done.peak_mib:.0f} MiB"]


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--megabytes", type=int, default=512, help="size of the larger recording")
    options = parser.parse_args()
    rng, pulses = np.random.default_rng(options.seed), clean_pulses(options.seed)
    print_table(
        ["Noise", *(f"Found at {snr_db} dB" for snr_db in SNRS_DB), "False reports"],
        [
            ["target", "99%", "90%", "", "1 in 10 million"],
            *(receiver_row(rng, name, pulses) for name in RECEIVERS),
        ],
    )
    print_table(
        ["Recording", "Pulses", "Peak resident memory"],
        [memory_row(rng, megabytes, pulses) for megabytes in (64, options.megabytes)],
    )


if __name__ == "__main__":
    main()
