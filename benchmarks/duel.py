"""Timing several contenders on the same work: each in its own process, and turn by turn.

A contender is a function that prepares its input and returns the work. The work returns a small
result, on which the contenders must agree before any time counts. Taking turns spreads a noisy
machine's slow moments over all of them.
"""

import contextlib
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

Work = Callable[[], Any]
Contender = Callable[[], tuple[Work, Callable[[Any], Any]]]
"""Gives the work, and a function that makes its result small."""

Agreement = Callable[[Any, Any], Any]

_prepared: list[Any] = []


class Timing(NamedTuple):
    first_s: float
    """With compilation. No compilation cache is used."""
    later_s: float
    """The median of the later turns."""
    peak_mib: float
    result: Any

    def __str__(self) -> str:
        return f"{self.later_s:.3g} s (first {self.first_s:.3g} s, {self.peak_mib:,.0f} MiB)"


def _turn(contender: Contender, summarise: bool) -> tuple[float, Any, float]:
    if not _prepared:
        os.environ["TRISL_WORKERS"] = str(len(os.sched_getaffinity(0)) - 1)  # As outside a pool.
        _prepared.extend(contender())
    time.sleep(0.2)  # The threads of the last contender spin for a while before they sleep.
    started = time.perf_counter()
    result = _prepared[0]()
    seconds = time.perf_counter() - started
    peak_kib = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return seconds, _prepared[1](result) if summarise else None, int(peak_kib) / 1024


def duel(contenders: Mapping[str, Contender], agree: Agreement, *, turns: int) -> dict[str, Timing]:
    """Prints and returns the timings. Every contender must `agree` with the first."""
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in contenders}

        def turn(summarise: bool) -> dict[str, tuple[float, Any, float]]:
            return {n: pools[n].submit(_turn, c, summarise).result() for n, c in contenders.items()}

        first = turn(True)
        ours, *others = (result for _, result, _ in first.values())
        if not all(agree(ours, theirs) for theirs in others):
            sys.exit(f"The results differ, so the times cannot be compared: {ours}, {others}")
        later = [turn(False) for _ in range(turns)] or [first]
    timings = {}
    for name, (seconds, result, _) in first.items():
        median = statistics.median(own[name][0] for own in later)
        timings[name] = Timing(seconds, median, later[-1][name][2], result)
        print(f"  {name}: {timings[name]}", flush=True)
    return timings
