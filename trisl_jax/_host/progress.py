"""Progress on stderr: a bar on a terminal, and an occasional line in a log file."""

import contextlib
import sys
import time
from collections.abc import Iterator, Sequence

import rich.console
import rich.progress

from trisl_jax._host import hosts
from trisl_jax.errors import printable

LINE_EVERY_S = 20.0
QUIET_S = 2.0
"""A `Meter` shows nothing of work that is over so soon."""


def track[T](items: Sequence[T], title: str, *, done: int = 0) -> Iterator[T]:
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


class Meter:
    """Progress beside results that are printed meanwhile: `clear` it before each of them."""

    def __init__(self, title: str) -> None:
        self._title, self._console = printable(title), rich.console.Console(stderr=True)
        self._first: tuple[float, float] | None = None
        self._due, self._is_drawn = 0.0, False

    def show(self, share: float, text: str) -> None:
        """`share` of the work is done, or 0 if that is not known."""
        now = time.monotonic()
        if share and not self._first:  # The first part pays for compilation, and is not timed.
            self._first, self._due = (now, share), now + QUIET_S
        if not self._first or now < self._due:
            return
        spent_s, done = now - self._first[0], share - self._first[1]
        left = f", {spent_s * (1 - share) / done:.0f} s left" if done > 0 else ""
        line = f"{self._title}: {share:.0%}, {text}{left}"
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            self._is_drawn = True
            self._write(f"\r{line[1 - self._console.width :]}\x1b[K")
        else:
            self._due = now + LINE_EVERY_S
            self._write(f"{line}\n")

    def clear(self) -> None:
        if self._is_drawn:
            self._is_drawn = False
            self._write("\r\x1b[K")

    def _write(self, text: str) -> None:
        with contextlib.suppress(BrokenPipeError):  # Results must not depend on who watches.
            print(text, end="", file=sys.stderr, flush=True)
