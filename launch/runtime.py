"""Process-wide settings, which the command may choose and the library may not."""

import contextlib
import ctypes
import math
import os
import platform
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from trisl_jax.errors import UserError

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_MOST_CPU_DEVICES = 16


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and each step then faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_TRIM_THRESHOLD, -1)


def _cache_compilations() -> None:
    """Whoever can write to the cache can run code, so it is used only if it is private."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"]:
        return
    with contextlib.suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trisl-jax")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o077):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def configure() -> None:
    keep_freed_memory()
    _cache_compilations()


def use_cores(batch_sizes: Iterable[int]) -> None:
    """Makes a CPU device of each core, as far as the batches divide. A user's own count stands."""
    import jax

    from trisl_jax._host.batching import cores

    is_chosen = jax.config.values["jax_num_cpu_devices"] > 0
    if (
        is_chosen
        or "device_count" in os.environ.get("XLA_FLAGS", "")
        or jax.distributed.is_initialized()
    ):
        return
    common = math.gcd(*batch_sizes) or 1
    count = max(n for n in range(1, min(cores(), _MOST_CPU_DEVICES) + 1) if common % n == 0)
    with contextlib.suppress(RuntimeError):  # A config file may already have started JAX.
        jax.config.update("jax_num_cpu_devices", count)


def join_hosts(flags: Any) -> None:
    """Starts `jax.distributed` if the flags ask for it. Only the first host then prints results."""
    import jax

    address, count, place = flags.coordinator_address, flags.num_processes, flags.process_id
    given = [value is not None for value in (address, count, place)]
    if not (flags.distributed or any(given)):
        return
    if not flags.distributed and not (all(given) and 0 <= place < count and ":" in address):
        raise UserError(
            "Give --coordinator_address=ADDRESS:PORT, --num_processes and a --process_id from 0 to "
            "one less than that; or, under Slurm or on a TPU pod, --distributed alone."
        )
    try:
        # Without a bind address, the coordinator would listen on every interface.
        jax.distributed.initialize(address, count, place, coordinator_bind_address=address)
    except ValueError as error:
        raise UserError(
            f"No cluster was detected ({error}). Give --coordinator_address, --num_processes "
            "and --process_id."
        ) from error
    # Gloo announces its connections on stdout, which is for results.
    results = os.dup(1)
    os.dup2(2, 1)
    is_first = jax.process_index() == 0
    sys.stdout = open(results if is_first else os.devnull, "w", errors="backslashreplace")  # noqa: SIM115
