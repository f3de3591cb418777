"""Process-wide settings, which the command may choose and the library may not."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from trisl_jax.errors import UserError

_DETECTION_TIMEOUT_S = 300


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
    """Keeps freed memory and caches compiled programs, as the command does."""
    from trisl_jax._host.cpu.memory import keep_freed_memory

    keep_freed_memory()
    # With an allocator of its own, Arrow could not use what NumPy has freed.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    _cache_compilations()


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds a Ctrl-C back until the block has ended. A second one is not held."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(
        signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.default_int_handler)
    )
    try:
        yield
    finally:
        if signal.signal(signal.SIGINT, signal.default_int_handler) is signal.default_int_handler:
            raise KeyboardInterrupt


def abandon_output() -> None:
    """Once a pipe has closed, any later write to it would fail too, as would the flush at exit."""
    with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:
        is_shared = os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
        for stream in (sys.stdout, sys.stderr) if is_shared else (sys.stdout,):
            os.dup2(nowhere.fileno(), stream.fileno())


def use_cores(batch_sizes: Iterable[int]) -> None:
    """Makes a CPU device of each core, as far as the batches divide. A user's own count stands."""
    import jax

    from trisl_jax._host.cpu import cores

    if not cores.is_count_chosen():
        with contextlib.suppress(RuntimeError):  # A config file may already have started JAX.
            jax.config.update("jax_num_cpu_devices", cores.device_count(batch_sizes))


def _detect_cluster(*given: Any) -> tuple[Any, ...]:
    """The coordinator's address, the number of processes and this one's place, where not given."""
    from jax._src.clusters import ClusterEnv  # `initialize` does not tell what it detects.

    address, count, place = given
    address = address or os.environ.get("JAX_COORDINATOR_ADDRESS")
    found = ClusterEnv.auto_detect_unset_distributed_params(
        address, count, place, None, None, _DETECTION_TIMEOUT_S
    )[:3]
    if None in found:
        raise UserError(
            "No cluster was detected. Give --coordinator_address, --num_processes and --process_id."
        )
    return found


def _own_gpus() -> list[int] | None:
    """One GPU for each of several processes on a host; None, which means all, for a lone one."""
    variables = os.environ
    if variables.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    # What a batch script starts without `srun` inherits the script's own Slurm variables.
    if neighbours := variables.get("OMPI_COMM_WORLD_LOCAL_SIZE"):
        is_shared, place = int(neighbours) > 1, variables.get("OMPI_COMM_WORLD_LOCAL_RANK")
    elif hosts := variables.get("SLURM_STEP_NUM_NODES"):
        is_shared = int(variables.get("SLURM_NTASKS", 1)) > int(hosts)
        place = variables.get("SLURM_LOCALID")
    else:
        return None
    return [int(place)] if is_shared and place else None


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
    if flags.distributed:
        address, count, place = _detect_cluster(address, count, place)
    jax.distributed.initialize(
        address,
        count,
        place,
        _own_gpus(),
        # JAX's own detection would give a lone process one GPU, and listen on every interface.
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    # Gloo announces its connections on stdout, which is for results.
    results = os.dup(1)
    os.dup2(2, 1)
    is_first = jax.process_index() == 0
    sys.stdout = open(results if is_first else os.devnull, "w", errors="backslashreplace")  # noqa: SIM115
