"""Long streams of examples, in chunks that are answered soon after they are read."""

import contextvars
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

MOST_ITEMS = 256
MOST_VALUES = 2**22
"""In one chunk: 32 MiB of complex samples."""
PATIENCE_S = 1.0
"""About how long a chunk may take to gather, and then to work on."""
_SHARE_OF_THE_WAIT, _MOST_PATIENCE_S = 0.25, 10.0
"""Later chunks may take longer, since workers stand idle at the end of each."""


class Reached(NamedTuple):
    """A mark between a stream's examples: how far into a file all before it goes."""

    share: float
    time_s: float | None = None
    """None in a batch, which has no timeline."""
    channel: int = 0
    """The first channel of the recording that is being read, as a file may hold several."""


def prompt_chunks[T](
    items: Iterable[T | Reached], size_of: Callable[[T], int]
) -> Iterator[list[T] | Reached]:
    """Lists that start with one item, and grow while their consumer keeps up.

    No item waits behind a mark, which is passed on, or is lost to an error in the stream.
    """
    chunk: list[T] = []
    wanted, values = 1, 0
    first = began = time.monotonic()
    try:
        for item in items:
            if isinstance(item, Reached):
                yield from [chunk] if chunk else []
                yield item
            else:
                chunk.append(item)
                values, full = values + size_of(item), time.monotonic()
                if len(chunk) < wanted and values < MOST_VALUES and full - began < PATIENCE_S:
                    continue
                yield chunk
                patience = min(
                    max(_SHARE_OF_THE_WAIT * (full - first), PATIENCE_S), _MOST_PATIENCE_S
                )
                affordable = len(chunk) * patience / max(time.monotonic() - full, 1e-6)
                wanted = max(int(min(2 * wanted, affordable, MOST_ITEMS)), 1)
            chunk, values, began = [], 0, time.monotonic()
    except Exception:
        yield from [chunk] if chunk else []
        raise
    yield from [chunk] if chunk else []


def told_by[T](work: Callable[[Callable[[T], None]], None]) -> Iterator[T]:
    """What `work` hands to its callback, from however deep in its calls, as a stream.

    It has a thread for its stack alone: it runs only while its next item is waited for.
    """
    wanted: queue.SimpleQueue[bool] = queue.SimpleQueue()
    told: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def tell(item: T) -> None:
        told.put((item,))
        if not wanted.get():
            raise GeneratorExit

    def run() -> None:
        try:
            work(tell)
            told.put(None)
        except BaseException as error:
            told.put(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
    try:
        thread.start()
        while (message := told.get()) is not None:
            if isinstance(message, BaseException):
                raise message
            yield message[0]
            wanted.put(True)
    finally:
        wanted.put(False)
        if not sys.is_finalizing() and thread.is_alive():
            thread.join()
