"""Sharing work between the processes of `jax.distributed`. With one process, nothing is sent.

Every host must make the same calls in the same order.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from flax import serialization
from jax.experimental import multihost_utils

from trisl_jax.errors import UserError

_BLOCK = 2**22
_is_alone = contextvars.ContextVar("is_alone", default=False)


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """Inside, this host does all the work itself, and the others need make no call."""
    token = _is_alone.set(True)
    try:
        yield
    finally:
        _is_alone.reset(token)


def count() -> int:
    return 1 if _is_alone.get() else jax.process_count()


def is_first() -> bool:
    """Whether this host writes the files and the logs."""
    return jax.process_index() == 0


def share[T](items: Sequence[T]) -> Sequence[T]:
    """This host's part. The hosts' parts, end to end, are the whole."""
    host, hosts = jax.process_index() % count(), count()
    return items[-(-host * len(items) // hosts) : -(-(host + 1) * len(items) // hosts)]


def _exchange(message: bytes) -> list[bytes]:
    lengths = multihost_utils.process_allgather(np.int32(len(message)))
    # A power of two, so that few sizes are compiled.
    padded = message.ljust(1 << int(lengths.max()).bit_length())
    rows = multihost_utils.process_allgather(np.frombuffer(padded, np.uint8))
    return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]


def each(work: Callable[[], Any]) -> list[Any]:
    """What `work` gives on every host: lists and dicts of arrays, numbers and text.

    A user's mistake on one host is raised on all, or the others would wait for ever.
    """
    if count() == 1:
        return [work()]
    try:
        message = {"result": work()}
    except (UserError, OSError) as error:
        message = {"error": str(error)}
    sent = serialization.msgpack_serialize(message)
    messages = [serialization.msgpack_restore(received) for received in _exchange(sent)]
    if errors := [message["error"] for message in messages if "error" in message]:
        raise UserError(errors[0])
    return [message["result"] for message in messages]


def first(work: Callable[[], Any]) -> Any:
    """Runs `work` on the first host alone, and gives every host its result."""
    return each(lambda: work() if is_first() else None)[0]


def joined(work: Callable[[], list[Any]]) -> list[Any]:
    """Every host's list, end to end."""
    return [item for part in each(work) for item in part]


def blocks_of_all(own: np.ndarray) -> Iterator[np.ndarray]:
    """Every host's flat array, end to end, a bounded block at a time."""
    for host, length in enumerate(each(lambda: len(own))):
        size = min(_BLOCK, 1 << length.bit_length())
        for start in range(0, length, size):
            is_source, block = host == jax.process_index(), np.zeros(size, own.dtype)
            if is_source:
                block[: length - start] = own[start : start + size]
            yield multihost_utils.broadcast_one_to_all(block, is_source)[: length - start]
