"""Pulses from files, folders and arrays. Every reader streams, so errors come as it is read."""

import functools
import heapq
import itertools
import logging
import numbers
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lpi.detection import search
from lpi.io.annotated import annotated_pulses
from lpi.io.batches import Batch, from_batch, is_label_file, row_count
from lpi.io.containers import Source, open_file
from lpi.io.marks import marking
from lpi.io.sigmf_files import Sigmf
from lpi.io.sigmf_storage import companions
from lpi.recordings import ARRAY_NAME, Recording, Stored, check_length, choose_rate, to_samples
from lpi.records import MAX_SAMPLES, MIN_SAMPLES, Pulse
from trisl_jax._host.files import PathLike
from trisl_jax._host.folders import Part, labelled_files
from trisl_jax._host.streams import MOST_ITEMS, Reached, told_by
from trisl_jax.errors import UserError

_LONGEST_UNDETECTED = 2**16


def read_pulses(
    path: PathLike,
    *,
    sample_rate_hz: float | None = None,
    datatype: str | None = None,
    encoding: str | None = None,
) -> Iterator[Pulse]:
    """The rows of a batch file, or the pulses detected in a recording, in time order.

    Args:
        path: Any container that docs/iq-files.md lists.
        sample_rate_hz: For a file that states none. It overrides one that does, with a warning.
        datatype: For a raw file whose extension does not say: cf32, ci16, ci8, cu8, rf32, ...
        encoding: For text that is not UTF-8: cp1252, utf-16, gbk, ...

    Returns:
        A stream of `Pulse`s.

    >>> np.savez("batch.npz", iq=np.ones((2, 64), complex), sample_rate=1e6)
    >>> [len(pulse.iq) for pulse in read_pulses("batch.npz")]
    [64, 64]
    """
    path = Path(path)
    for source in open_file(path, sample_rate_hz, datatype, encoding):
        yield from _examples(source, path) if _is_batch(source) else _search(_recordings(source))


def read_marked(
    path: PathLike,
    *,
    sample_rate_hz: float | None = None,
    datatype: str | None = None,
    encoding: str | None = None,
) -> Iterator[Pulse | Reached]:
    """`read_pulses`, with a mark of how far it is before each block, however few pulses come."""
    path = Path(path)
    for source in open_file(path, sample_rate_hz, datatype, encoding):
        if isinstance(source, list) or not _is_batch(source):
            yield from told_by(functools.partial(_search_aloud, _recordings(source)))
            continue
        count = row_count(source, path) if isinstance(source, Batch) else len(source.annotations)
        for row, pulse in enumerate(_examples(source, path)):
            if row % MOST_ITEMS == 0:
                yield Reached(min(row / count, 1))
            yield pulse


def read_channels(
    path: PathLike,
    *,
    sample_rate_hz: float | None = None,
    datatype: str | None = None,
    encoding: str | None = None,
) -> Iterator[dict[int, list[Recording]]]:
    """For each recording in a file, the runs of each channel. A batch has none."""
    for source in open_file(Path(path), sample_rate_hz, datatype, encoding):
        channels: dict[int, list[Recording]] = {}
        for run in [] if _is_batch(source) else _recordings(source):
            channels.setdefault(run.channel, []).append(run)
        yield channels


def read_labelled(
    path: PathLike,
    *,
    sample_rate_hz: float | None = None,
    datatype: str | None = None,
    encoding: str | None = None,
    part: Part = list,
) -> Iterator[Pulse]:
    """The pulses of a file or a folder, with their labels, in a fixed order.

    A class's sub-folder labels all that is in it, and `unlabelled/` nothing. Any other file
    keeps the labels it holds, if it has any. `part` chooses among the files.

    Args:
        path: A file, or a folder with a sub-folder for each class.
        sample_rate_hz, datatype, encoding: As for `read_pulses`.

    Returns:
        A stream of `Pulse`s. The label of an unlabelled one is "".

    >>> np.savez("batch.npz", iq=np.ones((2, 64), complex), sample_rate=1e6, label=["CW", ""])
    >>> [pulse.label for pulse in read_labelled("batch.npz")]
    ['CW', '']
    """
    files = labelled_files(path)
    passed = companions([file for file, _ in files]) if Path(path).is_dir() else set()
    for file, label in part(files):
        if file in passed or (file != Path(path) and is_label_file(file)):
            continue
        for source in open_file(file, sample_rate_hz, datatype, encoding):
            for pulse in _examples(source, file):
                yield pulse if label is None else pulse._replace(label=label)


def as_pulses(
    data: Any,
    *,
    sample_rate_hz: float | None = None,
    datatype: str | None = None,
    encoding: str | None = None,
) -> Iterator[Pulse]:
    """Pulses from a path, a `Pulse`, an array, a frame with columns I and Q, or many of these.

    An array is (samples,) for one pulse or (n, samples) for a batch, and may have a last axis
    for I and Q. It is not searched: for a recording in memory, use `lpi.find_pulses`.

    Args:
        data: Any of those.
        sample_rate_hz, datatype, encoding: As for `read_pulses`. An array or a frame needs the
            rate.

    Returns:
        A stream of `Pulse`s.

    >>> [pulse.iq.dtype.name for pulse in as_pulses(np.ones((64, 2)), sample_rate_hz=1e6)]
    ['complex64']
    """
    reading: Any = {"sample_rate_hz": sample_rate_hz, "datatype": datatype, "encoding": encoding}
    if isinstance(data, str | os.PathLike):
        yield from read_pulses(data, **reading)
    elif isinstance(data, Pulse):
        if np.ndim(data.iq) != 1:
            raise UserError(f"A Pulse has samples of shape {np.shape(data.iq)}. Give it one row.")
        (checked,) = _from_array(np.asarray(data.iq), data.sample_rate_hz)
        yield data._replace(iq=checked.iq, label="" if data.label is None else data.label)
    elif hasattr(data, "columns"):
        yield from _from_array(_frame_samples(data), sample_rate_hz)
    elif hasattr(data, "__array__") or (
        isinstance(data, list | tuple) and data and isinstance(data[0], numbers.Number)
    ):
        yield from _from_array(np.asarray(data), sample_rate_hz)
    elif isinstance(data, Iterable):
        for item in data:
            yield from as_pulses(item, **reading)
    else:
        raise UserError(f"A {type(data).__name__} holds no pulses. Give a path or an array.")


def _from_array(array: np.ndarray, sample_rate_hz: float | None) -> Iterator[Pulse]:
    rate_hz = choose_rate(ARRAY_NAME, None, sample_rate_hz)
    if array.ndim == 1 or (array.shape[1:] == (2,) and np.isrealobj(array)):
        check_length(ARRAY_NAME, len(array))
        if len(array) > MAX_SAMPLES:
            raise UserError(
                f"{ARRAY_NAME} has {len(array):,} samples, and a pulse has at most "
                f"{MAX_SAMPLES:,}. Search a recording with lpi.find_pulses."
            )
        array = array[None]
    return from_batch(Batch(Stored.of(array), rate_hz), ARRAY_NAME)


def _frame_samples(frame: Any) -> np.ndarray:
    columns = {str(name).strip().upper(): name for name in frame.columns}
    if not {"I", "Q"} <= columns.keys():
        raise UserError(
            f"The frame has the columns {list(frame.columns)}. Name the samples' columns I and Q."
        )
    i, q = (to_samples(np.asarray(frame[columns[part]]), "The frame") for part in "IQ")
    return i + 1j * q


def _is_batch(source: Source) -> bool:
    return isinstance(source, Batch) or (isinstance(source, Sigmf) and source.is_batch)


def _recordings(source: Source) -> list[Recording]:
    assert not isinstance(source, Batch)
    return source.recordings if isinstance(source, Sigmf) else source


def _search(runs: list[Recording]) -> Iterator[Pulse]:
    for _, channels in itertools.groupby(runs, lambda run: run.offset):
        yield from heapq.merge(*map(search.scan, channels), key=_start_s)


def _search_aloud(runs: list[Recording], tell: Callable[[Pulse | Reached], None]) -> None:
    for pulse in _search(marking(runs, tell)):
        tell(pulse)


def _start_s(pulse: Pulse) -> float:
    return pulse.offset / pulse.sample_rate_hz


def _examples(source: Source, path: Path) -> Iterator[Pulse]:
    if isinstance(source, Batch):
        yield from from_batch(source, path)
    elif isinstance(source, Sigmf) and (
        source.is_batch or any(annotation.label for annotation in source.annotations)
    ):
        yield from annotated_pulses(source)
    else:
        for recording in _recordings(source):
            yield from _detected_or_whole(recording)


def _detected_or_whole(recording: Recording) -> Iterator[Pulse]:
    """A short file is an example even if its pulse is too weak to detect."""
    pulses = search.scan(recording)
    if first := next(pulses, None):
        yield first
        yield from pulses
    elif MIN_SAMPLES <= recording.length <= _LONGEST_UNDETECTED:
        yield recording.pulse(recording.read(0, recording.length), 0)
    else:
        logging.getLogger(__name__).warning("No pulse was found in %s.", recording.name)
