"""Each command at two sizes, ten times apart: the last table of docs/speed.md.

    python benchmarks/scaling.py [pdw] [lpi] [emitters]

The command line's time includes start-up, with a warm compilation cache. Python's is that of a
call in a process which has made the smaller call once.
"""

import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import recordings
from common import TRISL, main, row, run_command

from trisl_jax import configs
from trisl_jax.launch import runtime, tracks
from trisl_jax.pdw import deinterleave, simulate_scene
from trisl_jax.survey import survey

Sizes = Mapping[str, Callable[[int], dict[str, Any]]]
SIZES = {"warm": 1, "usual": 1, "tenfold": 10}
"""The runs of each job, with their factors. The first is not reported."""


def _measure(track: str, sizes: Sizes) -> None:
    runtime.configure()
    api = tracks.api(track)
    row("command", "command line", "ten times that", "Python", "ten times that")
    with tempfile.TemporaryDirectory() as scratch:

        def command(verb: str, factor: int, name: str) -> Any:
            flags = [f"--config.{key}={value}" for key, value in sizes[verb](factor).items()]
            flags += {
                "simulate": [f"--output={name}.npz"],
                "train": [f"--workdir={name}", "--noreport"],
                "predict": [f"{name}.npz", "--format=csv"],
            }.get(verb, [])
            return run_command(*TRISL, track, verb, *flags, cwd=scratch)

        def call(verb: str, factor: int, name: str) -> str:
            overrides, started = sizes[verb](factor), time.perf_counter()
            if verb == "sweep":
                api.sweep(config=configs.override(api.load().config, overrides))
            elif verb == "predict":
                api.predict(Path(scratch, f"{name}.npz"))
            else:
                folder = [Path(scratch, f"python-{name}")] * (verb == "train")
                getattr(api, verb)(configs.load(track, "default", overrides), *folder)
            return f"{time.perf_counter() - started:.2g} s"

        for verb in sizes:
            commands, calls = (
                [timed(verb, factor, name) for name, factor in SIZES.items()]
                for timed in (command, call)
            )
            row(verb, *commands[1:], *calls[1:])


def pdw(workdir: Path) -> None:
    """120 trains of 4,000 pulses; 420 and 20 steps to train; 343 trains in three conditions."""
    sizes = {
        "simulate": lambda n: {"simulate.labelled": 20 * n},
        "predict": lambda n: {},
        "sweep": lambda n: {"sweep.per_class": n, "sweep.missing": "0", "sweep.false": "0"},
        "train": lambda n: {"steps": 20, "data.labelled": 20 * n, "data.unlabelled": 50 * n},
    }
    _measure("pdw", sizes)


def lpi(workdir: Path) -> None:
    """180 pulses; 1,440 to train; 380 at two SNRs."""
    sizes = {
        "simulate": lambda n: {"simulate.labelled": 20 * n},
        "predict": lambda n: {},
        "sweep": lambda n: {"sweep.per_class": 20 * n, "sweep.snr_db": "-10,0"},
        "train": lambda n: {"data.labelled": 80 * n, "data.unlabelled": 80 * n},
    }
    _measure("lpi", sizes)


def emitters(workdir: Path) -> None:
    """A table of 30,000 pulses from 24 emitters, and a wideband scene of 2.5 ms."""
    runtime.configure()
    table = simulate_scene(1, 24, seconds=5).drop(columns=["emitter", "true_mode"])
    samples, _ = recordings.wideband_scene(np.random.default_rng(1), 2_500_000)
    with tempfile.TemporaryDirectory() as scratch:
        for name, factor in SIZES.items():
            table[: 30_000 * factor].to_csv(Path(scratch, f"{name}.csv"), index=False)
            samples[: 250_000 * factor].tofile(Path(scratch, f"{name}.cf32"))

        def command(line: str, name: str) -> Any:
            return run_command(*TRISL, *line.format(name).split(), cwd=scratch)

        jobs: dict[str, Callable[[Path], Any]] = {
            "pdw deinterleave {0}.csv --output=sorted-{0}.csv": lambda path: deinterleave(
                path.with_suffix(".csv")
            ),
            "survey {0}.cf32 --sample_rate=1e8": lambda path: survey(
                path.with_suffix(".cf32"), sample_rate_hz=1e8
            ),
        }
        for line, job in jobs.items():
            commands, calls = [command(line, name) for name in SIZES], []
            for name in SIZES:
                started = time.perf_counter()
                found = job(Path(scratch, name))
                calls.append(f"{time.perf_counter() - started:.2g} s")
            row(line, *commands[1:], *calls[1:], f"{len(found)} results")


if __name__ == "__main__":
    main(pdw, lpi, emitters)
