"""Opens any file of samples as a batch or as recordings."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lpi.io import arrays
from lpi.io.batches import Batch, public_batch
from lpi.io.labels import read_labels
from lpi.io.raw import named_datatype, raw_recording, sigmf_datatype
from lpi.io.sigmf_files import Sigmf, open_sigmf
from lpi.io.sigmf_storage import is_sigmf
from lpi.io.text import text_recordings
from lpi.io.wav import wav_recording
from lpi.recordings import (
    Recording,
    Stored,
    choose_rate,
    is_one_run,
    stored_recording,
    to_samples,
)
from lpi.records import MAX_SAMPLES, MIN_SAMPLES
from trisl_jax._host.files import check_file
from trisl_jax.errors import UserError

Source = Batch | Sigmf | list[Recording]
"""A list holds the channels of one recording."""

_ARRAY_READERS = {
    ".npz": arrays.npz_arrays,
    ".npy": arrays.npy_arrays,
    ".mat": arrays.mat_arrays,
    **dict.fromkeys((".h5", ".hdf5"), arrays.hdf5_arrays),
}
_WAV, _TEXT = ".wav", (".txt", ".asc", ".csv", ".tsv")
_RATE_NAMES = ("sample_rate", "sample_rate_hz", "samp_rate", "fs")
_TUNING_NAMES = ("center_frequency", "centre_frequency", "center_freq", "tuned_hz")
_PDW_NAMES = ("pdw", "toa", "toa_us", "pri", "pri_us")


def open_file(
    path: Path, sample_rate_hz: float | None, datatype: str | None, encoding: str | None = None
) -> Iterator[Source]:
    """What a file holds, by its extension: one source, or several in SigMF.

    `datatype` applies to raw files alone, and `encoding` to text.
    """
    check_file(path)
    suffix = path.suffix.lower()
    if is_sigmf(path):
        yield from open_sigmf(path, sample_rate_hz)
    elif suffix == _WAV:
        yield [wav_recording(path, sample_rate_hz)]
    elif suffix in _TEXT:
        yield text_recordings(path, sample_rate_hz, encoding)
    elif reader := _ARRAY_READERS.get(suffix):
        named = reader(path)
        yield public_batch(path, named, sample_rate_hz) or _interpret(path, named, sample_rate_hz)
    elif datatype := datatype or named_datatype(path):
        yield [raw_recording(path, datatype, sample_rate_hz)]
    else:
        raise UserError(
            f"{path} is not a known kind of IQ file. For raw samples give --datatype (cf32, ci16, "
            "ci8 or cu8); for a table of pulse descriptors use `trisl pdw`."
        )


def raw_datatype(path: Path, datatype: str | None) -> str | None:
    """The SigMF datatype of a raw file, or None for a file of any other kind."""
    if is_sigmf(path) or path.suffix.lower() in (*_ARRAY_READERS, _WAV, *_TEXT):
        return None
    return sigmf_datatype(datatype) if datatype else named_datatype(path)


def _interpret(path: Path, named: Mapping[str, Stored], sample_rate_hz: float | None) -> Source:
    named = {name.lower(): array for name, array in named.items()}
    samples = _find_samples(path, named)
    rate_hz = choose_rate(path, _scalar(path, named, _RATE_NAMES), sample_rate_hz)
    # In a batch file, one row is one pulse and two real rows are two pulses, not I and Q.
    is_batch_file = (
        path.suffix.lower() == ".npz"
        and "iq" in named
        and len(samples.shape) == 2
        and MIN_SAMPLES <= samples.shape[1] <= MAX_SAMPLES
    )
    if is_one_run(samples) and not is_batch_file:
        tuned_hz = float(_scalar(path, named, _TUNING_NAMES) or 0)
        return [stored_recording(samples, rate_hz, str(path))._replace(tuned_hz=tuned_hz)]
    # A frequency for each row is more likely each pulse's own carrier than a tuning.
    lone = {name: array for name, array in named.items() if math.prod(array.shape) == 1}
    tuned_hz = float(_scalar(path, lone, _TUNING_NAMES) or 0)
    return Batch(samples, rate_hz, read_labels(path, named), tuned_hz=tuned_hz)


def _find_samples(path: Path, named: Mapping[str, Stored]) -> Stored:
    """`iq`, or `I` and `Q`, or the only long array, or the only long complex one."""
    if "iq" in named:
        return named["iq"]
    if "i" in named and "q" in named and named["i"].shape == named["q"].shape:
        i, q = named["i"], named["q"]
        return Stored(
            i.shape,
            np.dtype(np.complex64),
            lambda index: to_samples(i.read(index), path) + 1j * to_samples(q.read(index), path),
        )
    if named.keys() & _PDW_NAMES:
        raise UserError(f"{path} holds pulse descriptors, not IQ samples. Use `trisl pdw`.")
    if "samples" in named:
        return named["samples"]
    for kinds in ("c", "iuf"):
        found = [
            array
            for name, array in named.items()
            if array.dtype.kind in kinds and math.prod(array.shape) >= MIN_SAMPLES
            if name != "label"
        ]
        if len(found) == 1:
            return found[0]
        if found:
            break
    raise UserError(
        f"{path} holds {', '.join(named) or 'no arrays'}, and it is not clear which are the "
        "samples. Save them under the name `iq`. For pulse descriptors use `trisl pdw`."
    )


def _scalar(path: Path, named: Mapping[str, Stored], names: tuple[str, ...]) -> Any:
    for name in names:
        if name in named:
            if math.prod(named[name].shape) != 1 or named[name].dtype.kind not in "iuf":
                raise UserError(f"{path} has a `{name}` that is not one number. Save it in Hz.")
            return np.asarray(named[name].read(())).item()
    return None
