"""Each command at two sizes, ten times apart: the second table of docs/speed.md.

    python benchmarks/scaling.py [pdw] [lpi]

The command line's time includes start-up, with a warm compilation cache. Python's is that of a
call in a process which has made the smaller call once.
"""

import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from common import TRISL, main, row, run_command

from trisl_jax import configs
from trisl_jax.launch import runtime, tracks

Sizes = Mapping[str, Callable[[int], dict[str, Any]]]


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
            cells = []
            for timed in (command, call):
                timed(verb, 1, "warm")
                cells += [timed(verb, factor, str(factor)) for factor in (1, 10)]
            row(verb, *cells)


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


if __name__ == "__main__":
    main(pdw, lpi)
