"""Sharing work that holds Python's lock, such as the fits, with processes on the other cores."""

import atexit
import collections
import contextlib
import functools
import importlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from typing import Any

import jax
import threadpoolctl

from trisl_jax._host.batching import current_settings, under_settings
from trisl_jax._host.devices import cores
from trisl_jax.errors import UserError

WORKERS = "TRISL_WORKERS"
"""The environment variable with which users choose how many there are."""

_MOST_WORKERS = 7
_WORTH_STARTING_S = 5.0
"""A worker takes seconds to start, so there is none for less work than this, done or in sight."""
_IDLE_S = 120
"""After so long without work, a worker ends and gives back its memory."""
_TURNS_TIMED = 3
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_CACHE_SETTINGS = ("jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs")

Task = tuple[tuple, Future]
"""A function's arguments, and its result. That is cancelled if a worker fails."""

_worked_s = 0.0
_blas_limit = threading.Lock()


def _wanted() -> int:
    import loky

    if chosen := os.environ.get(WORKERS):
        if not chosen.isdecimal():
            raise UserError(f"{WORKERS} is {chosen!r}. Give a number of processes, or 0 for none.")
        return int(chosen)
    if multiprocessing.parent_process():  # In a user's own pool, the other cores are taken.
        return 0
    return min(cores() - 1, loky.cpu_count() - 1, _MOST_WORKERS)  # loky knows a container's quota.


def _begin(cache_settings: dict[str, Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A Ctrl-C is for the process that it serves.
    for name, value in cache_settings.items():
        jax.config.update(name, value)


@functools.cache
def _worker(number: int, parent: int) -> Executor:
    """Unlike those of `multiprocessing`, loky's processes do not run the user's script again."""
    import loky

    return loky.ProcessPoolExecutor(
        1,
        timeout=_IDLE_S,
        initializer=_begin,
        initargs=({name: jax.config.values[name] for name in _CACHE_SETTINGS},),
        env=_ONE_THREAD | {"JAX_PLATFORMS": "cpu", WORKERS: "0"},
    )


atexit.register(_worker.cache_clear)  # Collected any later, an executor prints a traceback.


def _load(module: str) -> None:
    importlib.import_module(module)


def _call(fn: Callable[..., Any], arguments: tuple, settings: dict[str, Any]) -> Any:
    with under_settings(settings):
        return fn(*arguments)


def _claimed(waiting: collections.deque[Task]) -> Iterator[Task]:
    with contextlib.suppress(IndexError):
        while True:
            yield waiting.popleft()


def _get_help(fn: Callable[..., Any], waiting: collections.deque[Task]) -> None:
    """A thread for each worker hands it tasks, once it is ready for them."""
    settings, module = current_settings(), getattr(fn, "func", fn).__module__

    def feed(number: int) -> None:
        with contextlib.suppress(Exception):
            worker = _worker(number, os.getpid())
            worker.submit(_load, module).result()
            for arguments, result in _claimed(waiting):
                try:
                    result.set_result(worker.submit(_call, fn, arguments, settings).result())
                finally:
                    result.cancel()

    for number in range(min(_wanted(), len(waiting))):
        threading.Thread(target=feed, args=(number,), daemon=True).start()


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
    turns_s, has_help = collections.deque([0.0], _TURNS_TIMED), False
    for arguments, result in _claimed(waiting):
        if not has_help and _worked_s + min(turns_s) * len(waiting) >= _WORTH_STARTING_S:
            _get_help(fn, waiting)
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
