"""A process that calls functions for this one, over its standard input and output.

The pools of `multiprocessing` run the user's script again. Those of loky run any `signal.py` in the
current folder, and outlive a killed parent. This one ends as soon as its input does.
"""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle
import jax

from trisl_jax._host.cpu.memory import release_freed_memory

_IDLE_S = 120
"""After so long without a call, it ends and gives back its memory."""
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_CACHE_SETTINGS = ("jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs")


def _environment() -> dict[str, str]:
    library = str(Path(__file__).parents[2])
    path = os.pathsep.join(str(entry) or library for entry in sys.path)  # "" is the current folder.
    settings = {name.upper(): jax.config.values[name] for name in _CACHE_SETTINGS}
    cache = {name: str(value) for name, value in settings.items() if value is not None}
    return os.environ | _ONE_THREAD | cache | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": path}


class Worker:
    """It starts with its first call, and again after it has ended. Hold `turn` to call it."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self._process: Any = None
        self._parent = os.getpid()
        atexit.register(self.stop)

    def call[T](self, fn: Callable[..., T], *arguments: Any) -> T:
        """Any error ends the process, and shows here as one of the pipe."""
        request = cloudpickle.dumps((fn, arguments))
        if self._process is None or self._process.poll() is not None:
            self.stop()
            release_freed_memory()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=_environment(),
            )
        try:
            self._process.stdin.write(request)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        process, self._process = self._process, None
        if process and os.getpid() == self._parent:  # A fork inherits the call at exit.
            with contextlib.suppress(OSError), process:
                process.kill()


def _serve() -> None:
    with open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # So that nothing printed spoils an answer.
        while True:
            idle = threading.Timer(_IDLE_S, os._exit, [0])
            idle.daemon = True
            idle.start()
            fn, arguments = pickle.load(sys.stdin.buffer)
            idle.cancel()
            cloudpickle.dump(fn(*arguments), answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
