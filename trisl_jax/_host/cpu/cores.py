"""A device for each core, since XLA runs the loops of a training step on one."""

import functools
import math
import os
from collections.abc import Iterable
from typing import Any

import jax

from trisl_jax._host.devices import cores, on_cpu

_MOST_DEVICES = 16


def is_count_chosen() -> bool:
    """Whether the number of CPU devices is already set, by the user or by a cluster."""
    return (
        jax.config.values["jax_num_cpu_devices"] > 0
        or "device_count" in os.environ.get("XLA_FLAGS", "")
        or jax.distributed.is_initialized()
    )


def device_count(batch_sizes: Iterable[int]) -> int:
    """The most cores among which every batch divides."""
    common = math.gcd(*batch_sizes) or 1
    return max(n for n in range(1, min(cores(), _MOST_DEVICES) + 1) if common % n == 0)


@functools.cache
def _own_devices(count: int) -> list[jax.Device]:
    """Those of a second CPU client, which leaves `jax.devices()` as it is."""
    try:
        from jaxlib.xla_client import make_cpu_client

        client: Any = make_cpu_client(num_devices=count)
        return client.devices()
    except ImportError, TypeError:  # JAX does not promise to keep this function.
        return jax.devices()


def training_devices(batch_sizes: Iterable[int]) -> list[jax.Device]:
    """All of JAX's devices; or, in place of its usual single CPU device, one for each core."""
    count = device_count(batch_sizes) if on_cpu() and not is_count_chosen() else 1
    return _own_devices(count) if count > 1 else jax.devices()
