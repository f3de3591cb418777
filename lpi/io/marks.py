"""How far a search of a recording has come, as told by what it reads."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from lpi.recordings import Recording
from trisl_jax._host.streams import Reached


def marking(runs: Sequence[Recording], tell: Callable[[Reached], None]) -> list[Recording]:
    """The same runs, which call `tell` before they read further than they have yet.

    A search has given the pulses of one stretch before it reads the next.
    """
    lengths = np.array([run.length for run in runs])
    first_channel = min((run.channel for run in runs), default=0)
    together: dict[int, list[int]] = {}
    for number, run in enumerate(runs):
        together.setdefault(run.offset, []).append(number)
    starts, stops = np.zeros((2, len(runs)), int)

    def read(number: int, start: int, stop: int) -> np.ndarray:
        run = runs[number]
        if stop > stops[number]:
            starts[number] = start
            time_s = (run.offset + starts[together[run.offset]].min()) / run.sample_rate_hz
            done = np.where(stops == lengths, stops, starts).sum()
            tell(Reached(float(done / lengths.sum()), float(time_s), first_channel))
            stops[number] = stop
        return run.read(start, stop)

    return [run._replace(read=functools.partial(read, n)) for n, run in enumerate(runs)]
