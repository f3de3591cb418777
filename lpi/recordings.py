"""Samples that stay on disk until they are asked for, whatever file holds them."""

import logging
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Inexact

from lpi.records import MIN_SAMPLES, Pulse
from trisl_jax._host.files import PathLike
from trisl_jax.errors import UserError

ARRAY_NAME = "The array"
"""What messages call samples that come from no file."""


class Stored(NamedTuple):
    """An array that is read a slice at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Any], np.ndarray]
    """Takes a NumPy index."""

    @classmethod
    def of(cls, array: np.ndarray) -> "Stored":
        return cls(array.shape, array.dtype, array.__getitem__)


class Recording(NamedTuple):
    """One channel's unbroken run of samples at one tuning."""

    read: Callable[[int, int], Inexact[np.ndarray, " samples"]]
    """Takes a start and a stop; returns finite float32 or complex64 samples."""
    length: int
    sample_rate_hz: float
    name: str = ""
    offset: int = 0
    """When the run starts, in samples from the start of its file, lost ones included."""
    tuned_hz: float = 0.0
    channel: int = 0

    def pulse(self, iq: np.ndarray, start: int, label: str = "") -> Pulse:
        """The record of samples that were read from `start`."""
        place = (self.offset + start, self.tuned_hz, self.channel, self.name)
        return Pulse(iq, self.sample_rate_hz, label, *place)


def to_samples(values: np.ndarray, source: PathLike, iq_axis: int | None = None) -> np.ndarray:
    """A finite float32 or complex64 copy. Integers of up to 32 bits are scaled to ±1."""
    if values.dtype.kind not in "iufc":
        raise UserError(f"{source} holds {values.dtype} values. Save the samples as numbers.")
    with np.errstate(over="ignore", invalid="ignore"):
        samples = np.array(values, np.complex64 if values.dtype.kind == "c" else np.float32)
    if not np.isfinite(samples).all():
        raise UserError(
            f"{source} holds NaN or infinite samples. Remove them or, for a raw file, "
            "check --datatype."
        )
    if values.dtype.kind in "iu" and values.itemsize <= 4:
        full_scale = 2.0 ** (8 * values.itemsize - 1)
        samples = (samples - (full_scale - 0.5 if values.dtype.kind == "u" else 0)) / full_scale
    if iq_axis is None:
        return samples
    return np.ascontiguousarray(np.moveaxis(samples, iq_axis, -1)).view(np.complex64)[..., 0]


def find_iq_axis(array: Stored) -> int | None:
    """The last axis of size 2 in a real array, which holds I and Q."""
    axes = [axis for axis, size in enumerate(array.shape) if size == 2]
    return axes[-1] if axes and array.dtype.kind != "c" and len(array.shape) > 1 else None


def choose_rate(source: PathLike, stated_hz: Any, given_hz: float | None) -> float:
    """The sample rate that the user gave, or else the one that the file states."""
    rate_hz = stated_hz if given_hz is None else given_hz
    if rate_hz is None:
        raise UserError(
            f"{source} does not state its sample rate. Give it in Hz with --sample_rate "
            "(sample_rate_hz in Python)."
        )
    if isinstance(rate_hz, str) or not 0 < rate_hz < math.inf:
        raise UserError(
            f"{source} has a sample rate of {rate_hz!r}. Give a positive one with --sample_rate."
        )
    if isinstance(stated_hz, int | float) and not math.isclose(stated_hz, rate_hz, rel_tol=1e-6):
        logging.getLogger(__name__).warning(
            "%s states a sample rate of %g Hz; using the given %g Hz.", source, stated_hz, rate_hz
        )
    return float(rate_hz)


def check_length(source: PathLike, length: int) -> None:
    """Refuses a recording that is too short to hold a pulse."""
    if length < MIN_SAMPLES:
        raise UserError(
            f"{source} holds {length} samples, and a pulse needs at least {MIN_SAMPLES}. "
            "Check that it is complete."
        )


def stored_recording(array: Stored, sample_rate_hz: float, name: str) -> Recording:
    """The recording along an array's one long axis. Other axes have size 1, or hold I and Q."""
    time_axis, iq_axis = int(np.argmax(array.shape)), find_iq_axis(array)
    check_length(name, array.shape[time_axis] if all(array.shape) else 0)

    def read(start: int, stop: int) -> np.ndarray:
        index = (slice(None),) * time_axis + (slice(start, stop),)
        return to_samples(array.read(index), name, iq_axis).reshape(-1)

    return Recording(read, array.shape[time_axis], sample_rate_hz, name)


def is_one_run(array: Stored) -> bool:
    """Whether the array is one run of samples, and not a row for each pulse."""
    per_sample = 1 if find_iq_axis(array) is None else 2
    return bool(array.shape) and math.prod(array.shape) == per_sample * max(array.shape)


def array_recording(iq: Any, sample_rate_hz: float | None) -> Recording:
    """A recording that is already in memory."""
    array = Stored.of(np.asarray(iq))
    if not is_one_run(array):
        raise UserError(f"{ARRAY_NAME} has shape {array.shape}. Give one run of samples.")
    rate_hz = choose_rate(ARRAY_NAME, None, sample_rate_hz)
    return stored_recording(array, rate_hz, ARRAY_NAME)._replace(name="")
