"""The figures of docs/speed.md. Run it on an idle machine, with the `bench` extra installed.

python benchmarks/speed.py [SECTION...]
"""

import functools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from common import main, row

import lpi

TRISL = (sys.executable, "-m", "trisl_jax.launch")


def _time(work: Callable[[], object], repeats: int = 5) -> tuple[float, float]:
    """The seconds of the first call, which compiles, and the median of those after it."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        jax.block_until_ready(work())
        times.append(time.perf_counter() - started)
    return times[0], float(np.median(times[1:] or times))


def _chirps(count: int, samples: int) -> np.ndarray:
    n, rng = np.arange(samples), np.random.default_rng(0)
    phase = rng.uniform(0.05, 0.2, (count, 1)) * n + 0.1 * n**2 / samples
    return (np.cos(2 * np.pi * phase) + 0.1 * rng.normal(size=phase.shape)).astype(np.float32)


def squeeze(workdir: Path) -> None:
    """One squeeze against ssqueezepy's `ssq_stft`, and six against one; 129 rows, float32."""
    from ssqueezepy import ssq_stft

    row("signals", "ours, first and later (s)", "peer, first and later (s)", "ratio", "six / one")
    for shape in ((64, 1200), (1, 200_000)):
        x = _chirps(*shape)
        ours = functools.partial(lpi.msst, x, window_length=256, n_fft=256)
        peer = functools.partial(ssq_stft, x, lpi.window(256), n_fft=256, dtype="float32")
        one, theirs = _time(functools.partial(ours, squeezes=1)), _time(peer)
        ridges = [
            np.abs(plane[..., 128:-128]).argmax(axis=-2) for plane in (ours(squeezes=1), peer()[0])
        ]
        if np.mean(ridges[0] == ridges[1]) < 0.99:
            sys.exit("The two ridges differ, so the times cannot be compared.")
        six = _time(functools.partial(ours, squeezes=6))
        row(
            shape,
            np.round(one, 3),
            np.round(theirs, 3),
            f"{theirs[1] / one[1]:.1f}",
            f"{six[1] / one[1]:.2f}",
        )


def predict(workdir: Path) -> None:
    """Whole `predict` commands against a process that only imports JAX and Flax."""
    with tempfile.TemporaryDirectory() as scratch:

        def run(*command: str) -> Callable[[], object]:
            return lambda: subprocess.run(command, cwd=scratch, check=True, capture_output=True)

        _, bare = _time(run(sys.executable, "-c", "import jax, flax.linen"))
        row("imports alone", f"{bare:.2f}")
        for track, each, extra in (
            ("pdw", (1, 100), ["--config.data.pulses=1000"]),
            ("lpi", (1, 100), []),
        ):
            for count in each:
                name = f"{track}{count}.npz"
                run(
                    *TRISL,
                    track,
                    "simulate",
                    f"--output={name}",
                    f"--config.simulate.labelled={count}",
                    *extra,
                )()
                _, later = _time(run(*TRISL, track, "predict", name), repeats=3)
                row(name, f"{later:.2f}", f"{later / bare:.1f} times the imports")


if __name__ == "__main__":
    main(squeeze, predict)
