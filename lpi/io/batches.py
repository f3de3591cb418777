"""Files with a pulse in each row: batch files, RadChar and DeepRadar2022."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lpi.io.arrays import mat_arrays
from lpi.recordings import Stored, choose_rate, find_iq_axis, to_samples
from lpi.records import MAX_SAMPLES, MIN_SAMPLES, Pulse
from trisl_jax._host.files import PathLike
from trisl_jax.errors import UserError

RADCHAR_RATE_HZ = 3.2e6
RADCHAR_CLASSES = (
    "coherent_pulse_train",
    "barker_code",
    "polyphase_barker_code",
    "frank_code",
    "linear_frequency_modulated",
)
DEEPRADAR_RATE_HZ = 100e6
DEEPRADAR_CLASSES = (
    *("LFM", "2FSK", "4FSK", "8FSK", "Costas", "2PSK", "4PSK", "8PSK", "Barker", "Huffman"),
    *("Frank", "P1", "P2", "P3", "P4", "Px", "Zadoff-Chu", "T1", "T2", "T3", "T4", "NM", "Noise"),
)

_SAMPLES_PER_READ = 2**21


class Batch(NamedTuple):
    """Unrelated pulses of one length."""

    rows: Stored
    """(n, samples), or with a third axis for I and Q."""
    sample_rate_hz: float
    labels: np.ndarray | None = None
    snrs_db: np.ndarray | None = None
    tuned_hz: float = 0.0


def from_batch(batch: Batch, source: PathLike) -> Iterator[Pulse]:
    """A pulse for each row, read a few megabytes at a time."""
    iq_axis = _iq_axis(batch)
    count, samples = _check_shape(batch, iq_axis, source)
    labels = np.broadcast_to("" if batch.labels is None else batch.labels, count)
    step = _SAMPLES_PER_READ // samples
    row_axis = 1 if iq_axis == 0 else 0
    for first in range(0, count, step):
        index = (slice(None),) * row_axis + (slice(first, first + step),)
        for row, iq in enumerate(to_samples(batch.rows.read(index), source, iq_axis), first):
            snr_db = None if batch.snrs_db is None else float(batch.snrs_db[row])
            pulse = Pulse(iq, batch.sample_rate_hz, str(labels[row]), tuned_hz=batch.tuned_hz)
            yield pulse._replace(snr_db=snr_db, is_row=count > 1)


def row_count(batch: Batch, source: PathLike) -> int:
    """How many pulses `from_batch` gives."""
    return _check_shape(batch, _iq_axis(batch), source)[0]


def _iq_axis(batch: Batch) -> int | None:
    return find_iq_axis(batch.rows) if len(batch.rows.shape) == 3 else None


def _check_shape(batch: Batch, iq_axis: int | None, source: PathLike) -> tuple[int, int]:
    shape = [size for axis, size in enumerate(batch.rows.shape) if axis != iq_axis]
    if len(shape) != 2 or not shape[0] or not MIN_SAMPLES <= shape[1] <= MAX_SAMPLES:
        raise UserError(
            f"{source} has samples of shape {batch.rows.shape}. Save them as (pulses, samples), "
            f"with {MIN_SAMPLES} to {MAX_SAMPLES:,} samples a row. For pulse descriptors use "
            "`trisl pdw`."
        )
    if batch.labels is not None and batch.labels.shape not in ((), (shape[0],)):
        raise UserError(
            f"{source} has {shape[0]} pulses but labels of shape {batch.labels.shape}. "
            'Give one label a pulse, with "" for unlabelled.'
        )
    return shape[0], shape[1]


def public_batch(
    path: Path, arrays: Mapping[str, Stored], sample_rate_hz: float | None
) -> Batch | None:
    """The batch in a RadChar or DeepRadar2022 file, or None for any other file."""
    if {"iq", "labels"} <= arrays.keys() and "signal_type" in (arrays["labels"].dtype.names or ()):
        return _radchar(path, arrays, choose_rate(path, RADCHAR_RATE_HZ, sample_rate_hz))
    splits = [
        name.removeprefix("X_")
        for name, array in arrays.items()
        if name.startswith("X_") and 1024 in array.shape and len(array.shape) == 3
    ]
    if len(splits) == 1 and path.suffix.lower() == ".mat":
        rate_hz = choose_rate(path, DEEPRADAR_RATE_HZ, sample_rate_hz)
        return _deepradar(path, arrays, splits[0], rate_hz)
    return None


def is_label_file(path: Path) -> bool:
    """Whether a file only labels the DeepRadar2022 samples beside it."""
    match = re.fullmatch(r"(?:lbl|Y)(_\w+\.mat)", path.name)
    return match is not None and path.with_name(f"X{match[1]}").exists()


def _radchar(path: Path, arrays: Mapping[str, Stored], sample_rate_hz: float) -> Batch:
    """A row's two to six pulses stay together: alone, most are too short and weak to name."""
    fields = arrays["labels"].read(())
    labels = _class_names(path, fields["signal_type"], RADCHAR_CLASSES, first=0)
    has_snr = "signal_to_noise_ratio" in (fields.dtype.names or ())
    snrs_db = fields["signal_to_noise_ratio"] if has_snr else None
    return Batch(arrays["iq"], sample_rate_hz, labels, snrs_db)


def _deepradar(
    path: Path, arrays: Mapping[str, Stored], split: str, sample_rate_hz: float
) -> Batch:
    """`lbl_train` labels `X_train`, from the same file or from `lbl_train.mat` beside it."""
    rows, name = arrays[f"X_{split}"], f"lbl_{split}"
    if name not in arrays and (beside := path.with_name(f"{name}.mat")).exists():
        arrays = mat_arrays(beside)
    if name not in arrays:
        return Batch(rows, sample_rate_hz)
    table = arrays[name].read(())
    if table.ndim != 2 or table.shape[1] < 2 or len(table) * 2048 != math.prod(rows.shape):
        raise UserError(
            f"{path} has samples of shape {rows.shape}, but {name} has shape {table.shape}. "
            "Give it a row for each pulse: the class, then the SNR."
        )
    labels = _class_names(path, table[:, 0], DEEPRADAR_CLASSES, first=1)
    return Batch(rows, sample_rate_hz, labels, table[:, 1])


def _class_names(path: Path, codes: np.ndarray, names: tuple[str, ...], first: int) -> np.ndarray:
    unknown = np.setdiff1d(codes, first + np.arange(len(names)))
    if unknown.size:
        raise UserError(
            f"{path} has the class {unknown[0]:g}, but this data set numbers its classes from "
            f"{first} to {first + len(names) - 1}. For other classes, use a batch .npz."
        )
    return np.array(names, object)[codes.astype(int) - first]
