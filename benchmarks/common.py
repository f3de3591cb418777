"""What the benchmarks share: seeds, printing, running commands, and choosing sections by name.

Importing it does not import the library, so that a contender may choose which release it gets.
"""

import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SEEDS = (0, 1, 2)
TRISL = (sys.executable, "-m", "trisl_jax.launch")

Section = Callable[[Path], None]


def share(hits: np.ndarray) -> str:
    """A percentage with its Wilson interval."""
    from trisl_jax.evaluation.metrics import wilson_interval

    low, high = wilson_interval(hits.sum(), hits.size)
    return f"{100 * hits.mean():.1f} ({100 * low:.1f}–{100 * high:.1f})"


def over_seeds(shares: Sequence[float]) -> str:
    """The mean percentage, with the half-width of its t interval."""
    from trisl_jax.evaluation.metrics import mean_interval

    low, high = mean_interval(shares)
    return f"{50 * (high + low):.1f} ± {50 * (high - low):.1f}"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


class Finished(NamedTuple):
    seconds: float
    peak_mib: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.peak_mib:,.0f} MiB"


# A child's peak memory starts from its parent's, so a small process stands between. It also looks,
# ten times a second, at what the command and its workers hold together.
_MEASURED = """
import contextlib, pathlib, resource, subprocess, sys, threading, time
def kib(process):
    own = pathlib.Path("/proc", process)
    children = " ".join(path.read_text() for path in own.glob("task/*/children")).split()
    return 4 * int((own / "statm").read_text().split()[1]) + sum(map(kib, children))
def watch():
    while True:
        with contextlib.suppress(OSError):
            peaks.append(kib(str(command.pid)))
        time.sleep(0.1)
started, command, peaks = time.perf_counter(), subprocess.Popen(sys.argv[1:]), []
threading.Thread(target=watch, daemon=True).start()
if command.wait():
    sys.exit(1)
peaks.append(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
print(time.perf_counter() - started, max(peaks) / 1024)
"""


def run_command(*command: str, **options: Any) -> Finished:
    """Runs a command, which must succeed, and measures it."""
    wrapped = [sys.executable, "-c", _MEASURED, *command]
    done = subprocess.run(wrapped, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(done.stderr)
    output, _, measured = done.stdout.rstrip().rpartition("\n")
    seconds, peak_mib = map(float, measured.split())
    return Finished(seconds, peak_mib, output)


def main(*sections: Section, on_request: Sequence[Section] = ()) -> None:
    """Runs the sections that the command line names, or all. Runs are kept, and resume."""
    by_name = {section.__name__: section for section in (*sections, *on_request)}
    if set(sys.argv[1:]) - set(by_name):
        sys.exit(f"Choose from: {', '.join(by_name)}")
    for section in [by_name[name] for name in sys.argv[1:]] or sections:
        print(f"\n## {section.__name__}: {section.__doc__}\n", flush=True)
        section(Path("runs", Path(sys.argv[0]).stem, section.__name__))
