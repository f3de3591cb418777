"""Progress on stderr: a bar on a terminal, and an occasional line in a log file."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

import rich.console
import rich.progress

from trisl_jax._host import hosts

T = TypeVar("T")
LINE_EVERY_S = 20.0


def track(items: Sequence[T], title: str, *, done: int = 0) -> Iterator[T]:
    """Yields the items and shows the time left. `done` counts those of an earlier attempt."""
    if not hosts.is_first():
        yield from items
        return
    total = done + len(items)
    console = rich.console.Console(stderr=True)
    if console.is_terminal:
        yield from rich.progress.track(
            items, title, total=total, completed=done, console=console, transient=True
        )
        return
    started = shown = time.monotonic()
    for count, item in enumerate(items):
        yield item
        now = time.monotonic()
        if count == 0:  # The first item pays for compilation.
            started = now
        elif now - shown > LINE_EVERY_S:
            left_s = (now - started) / count * (len(items) - count - 1)
            print(f"{title}: {done + count + 1}/{total}, {left_s:.0f} s left", file=sys.stderr)
            shown = now
