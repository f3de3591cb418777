"""Sharing work that holds Python's lock, such as the fits, with processes on the other cores."""

import collections
import contextlib
import functools
import importlib
import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from typing import Any

import threadpoolctl

from trisl_jax._host.batching import current_settings, under_settings
from trisl_jax._host.worker import Worker
from trisl_jax.errors import UserError

WORKERS = "TRISL_WORKERS"
"""The environment variable with which users choose how many there are."""

_MOST_WORKERS = 7
_WORTH_STARTING_S = 5.0
"""A worker takes seconds to start, so there is none for less work than this, done or in sight."""
_TURNS_TIMED = 3

Task = tuple[tuple, Future]
"""A function's arguments, and its result. That is cancelled if a worker fails."""

_worked_s = 0.0
_blas_limit = threading.Lock()


def _chosen() -> int | None:
    if (chosen := os.environ.get(WORKERS)) and not chosen.isdecimal():
        raise UserError(f"{WORKERS} is {chosen!r}. Give a number of processes, or 0 for none.")
    return int(chosen) if chosen else None


@functools.cache
def _spare_cores(process: int) -> int:
    import joblib  # It is slow to import, and knows a container's quota.

    is_in_pool = multiprocessing.parent_process() is not None
    return 0 if is_in_pool else min(joblib.cpu_count() - 1, _MOST_WORKERS)


@functools.cache
def _worker(number: int, process: int) -> Worker:
    """A fork of this process gets workers of its own."""
    return Worker()


def _load(module: str) -> None:
    importlib.import_module(module)


def _call(fn: Callable[..., Any], arguments: tuple, settings: dict[str, Any]) -> Any:
    with under_settings(settings):
        return fn(*arguments)


def _claimed(waiting: collections.deque[Task]) -> Iterator[Task]:
    with contextlib.suppress(IndexError):
        while True:
            yield waiting.popleft()


def _get_help(fn: Callable[..., Any], waiting: collections.deque[Task], chosen: int | None) -> None:
    """A thread for each worker hands it tasks, once it is ready for them."""
    settings, module = current_settings(), getattr(fn, "func", fn).__module__

    def feed(worker: Worker) -> None:
        with worker.turn, contextlib.suppress(Exception):
            if waiting:
                worker.call(_load, module)
            for arguments, result in _claimed(waiting):
                try:
                    result.set_result(worker.call(_call, fn, arguments, settings))
                finally:
                    result.cancel()

    count = _spare_cores(os.getpid()) if chosen is None else chosen
    for number in range(min(count, len(waiting))):
        threading.Thread(target=feed, args=[_worker(number, os.getpid())], daemon=True).start()


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    """On small matrices, the others only spin on the workers' cores. One caller sets the limit."""
    with contextlib.ExitStack() as stack:
        if _blas_limit.acquire(blocking=False):
            stack.callback(_blas_limit.release)
            stack.enter_context(threadpoolctl.threadpool_limits(1, "blas"))
        yield


def _take_turns(fn: Callable[..., Any], waiting: collections.deque[Task]) -> None:
    global _worked_s
    turns_s, has_help, chosen = collections.deque([0.0], _TURNS_TIMED), False, _chosen()
    for arguments, result in _claimed(waiting):
        if not has_help and _worked_s + min(turns_s) * len(waiting) >= _WORTH_STARTING_S:
            _get_help(fn, waiting, chosen)
            has_help = True
        began = time.monotonic()
        result.set_result(fn(*arguments))
        turns_s.append(time.monotonic() - began)
        _worked_s += turns_s[-1]


def share_work[T](fn: Callable[..., T], *columns: Iterable[Any]) -> list[T]:
    """`list(map(fn, *columns))` for a pure function of a module, with help from the other cores.

    This process takes its turns too, and so never waits for a worker to start. It also does again
    what fails in a worker, so that an error is raised here, and a worker's death loses nothing.
    """

    def settled(arguments: tuple, result: Future[T]) -> T:
        with contextlib.suppress(CancelledError):
            return result.result()
        return fn(*arguments)

    tasks = [(arguments, Future[T]()) for arguments in zip(*columns, strict=True)]
    waiting = collections.deque(tasks)
    with _one_blas_thread():
        try:
            _take_turns(fn, waiting)
        finally:
            waiting.clear()
        return [settled(*task) for task in tasks]
