"""SigMF pairs and archives, read a slice at a time."""

import bisect
import functools
import hashlib
import itertools
import json
import tarfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lpi.io.raw import Bytes, Layout, file_bytes, layout_of
from lpi.io.recordings import Recording, check_length, choose_rate
from trisl_jax._host.files import check_size, parsing
from trisl_jax.errors import UserError

META, DATA = ".sigmf-meta", ".sigmf-data"
ARCHIVES = (".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip")
MAX_CHANNELS = 64

BATCH_RECORDER = "trisl-jax batch"
"""As `core:recorder`, says that the annotations are unrelated pulses laid end to end."""
CHANNEL_KEY = "trisl:channel"


class Annotation(NamedTuple):
    start: int
    stop: int | None
    """None runs to the end of the capture."""
    label: str
    channel: int | None
    """None applies to every channel."""


class Sigmf(NamedTuple):
    """A SigMF recording. Sample indices count from the start of its data."""

    recordings: list[Recording]
    annotations: list[Annotation]
    metadata: dict[str, Any]
    data_path: Path | None
    """None inside an archive."""

    @property
    def is_batch(self) -> bool:
        return self.metadata["global"].get("core:recorder") == BATCH_RECORDER


class _Capture(NamedTuple):
    start: int
    stop: int
    first_byte: int
    tuned_hz: float


def is_sigmf(path: Path) -> bool:
    return path.name.lower().endswith((META, DATA, *ARCHIVES))


def open_sigmf(path: Path, sample_rate_hz: float | None) -> Sigmf:
    """Opens an archive, or a pair by either of its files."""
    with parsing(path, "Check it with sigmf_validate."):
        data_path = None
        if path.suffix in (META, DATA):
            metadata, data_path = _open_pair(path)
            data = file_bytes(data_path)
        else:
            metadata, data = _open_archive(path)
        info = metadata["global"]
        channels = int(info.get("core:num_channels", 1))
        if not 1 <= channels <= MAX_CHANNELS:
            raise UserError(f"{path} has {channels} channels. Save 1 to {MAX_CHANNELS} in a file.")
        layout = layout_of(info["core:datatype"], path, channels)
        rate_hz = choose_rate(path, info.get("core:sample_rate"), sample_rate_hz)
        captures = _captures(metadata, layout, data.size, path)
        annotations = _annotations(metadata, captures[-1].stop, path)
        _check_hash(data, info.get("core:sha512"), path)

    # A pulse may cross from one capture to the next, unless the receiver was retuned there.
    runs = [list(run) for _, run in itertools.groupby(captures, lambda capture: capture.tuned_hz)]
    recordings = [
        Recording(
            read=functools.partial(_read, data, layout, run, channel, path),
            length=run[-1].stop - run[0].start,
            sample_rate_hz=rate_hz,
            name=str(path),
            offset=run[0].start,
            tuned_hz=run[0].tuned_hz,
            channel=channel,
        )
        for run in runs
        for channel in range(channels)
    ]
    return Sigmf(recordings, annotations, metadata, data_path)


def _open_pair(path: Path) -> tuple[dict[str, Any], Path]:
    meta_path = path.with_suffix(META)
    if not meta_path.is_file():
        raise UserError(f"{path} has no metadata. Put {meta_path.name} beside it.")
    metadata = json.loads(meta_path.read_bytes())
    data_path = path.with_name(metadata["global"].get("core:dataset") or path.stem + DATA)
    if not data_path.is_file():
        raise UserError(f"{path} has no samples. Put {data_path.name} beside it.")
    return metadata, data_path


def _open_archive(path: Path) -> tuple[dict[str, Any], Bytes]:
    """A plain archive is read in place; a compressed one is unpacked in memory."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            check_size(path, sum(member.file_size for member in zipped.infolist()))
            meta, data = (zipped.read(name) for name in _pair_in(zipped.namelist(), path))
        return json.loads(meta), _memory_bytes(data)
    is_plain = path.suffix.lower() == ".sigmf"
    with tarfile.open(path, "r:" if is_plain else "r:*") as archive:
        for member in archive:
            check_size(path, 0 if is_plain else member.offset_data + member.size)
        meta_member, data_member = map(archive.getmember, _pair_in(archive.getnames(), path))

        def unpack(member: tarfile.TarInfo) -> bytes:
            stream = archive.extractfile(member)
            return stream.read() if stream else b""

        metadata = json.loads(unpack(meta_member))
        if is_plain:
            return metadata, file_bytes(path, data_member.offset_data, data_member.size)
        return metadata, _memory_bytes(unpack(data_member))


def _memory_bytes(data: bytes) -> Bytes:
    return Bytes(lambda position, count: data[position : position + count], len(data))


def _pair_in(names: Iterable[str], path: Path) -> list[str]:
    pair = [name for end in (META, DATA) for name in names if name.endswith(end)]
    if [Path(name).suffix for name in pair] != [META, DATA]:
        raise UserError(f"{path} does not hold exactly one recording. Unpack it and pass a pair.")
    return pair


def _captures(metadata: dict[str, Any], layout: Layout, size: int, path: Path) -> list[_Capture]:
    info, captures = metadata["global"], metadata.get("captures") or [{}]
    headers = list(itertools.accumulate(int(c.get("core:header_bytes", 0)) for c in captures))
    length = layout.length(size - headers[-1] - int(info.get("core:trailing_bytes", 0)), path)
    check_length(path, length)
    later = [int(c["core:sample_start"]) - info.get("core:offset", 0) for c in captures[1:]]
    edges = [0, *later, length]
    if edges != sorted(edges):
        raise UserError(
            f"{path} has captures out of order, or beyond its {length:,} samples. "
            "If the data is cut short, copy it again; if not, correct the metadata."
        )
    return [
        _Capture(start, stop, header + start * layout.stride, float(c.get("core:frequency", 0)))
        for c, header, (start, stop) in zip(
            captures, headers, itertools.pairwise(edges), strict=True
        )
    ]


def _annotations(metadata: dict[str, Any], length: int, path: Path) -> list[Annotation]:
    annotations = []
    for fields in metadata.get("annotations", []):
        start = int(fields["core:sample_start"]) - metadata["global"].get("core:offset", 0)
        stop = start + int(fields["core:sample_count"]) if "core:sample_count" in fields else None
        if not 0 <= start < length or (stop or 0) > length:
            raise UserError(
                f"{path} has an annotation, from sample {start:,}, outside its {length:,} samples. "
                "If the data is cut short, copy it again; if not, correct the metadata."
            )
        label = str(fields.get("core:label", ""))
        annotations.append(Annotation(start, stop, label, fields.get(CHANNEL_KEY)))
    return sorted(annotations, key=lambda annotation: annotation.start)


def _check_hash(data: Bytes, expected: str | None, path: Path, step: int = 2**24) -> None:
    if expected is None:
        return
    digest = hashlib.sha512()
    for position in range(0, data.size, step):
        digest.update(data.read(position, min(step, data.size - position)))
    if digest.hexdigest() != expected.lower():
        raise UserError(
            f"{path} does not match its checksum, so the data is cut short or changed. "
            "Copy it again, or delete core:sha512 if the change was meant."
        )


def _read(
    data: Bytes,
    layout: Layout,
    run: list[_Capture],
    channel: int,
    path: Path,
    start: int,
    stop: int,
) -> np.ndarray:
    """Samples of a run of captures, stepping over the header bytes between them."""
    start, stop = run[0].start + start, run[0].start + stop
    first = bisect.bisect_right(run, start, key=lambda capture: capture.stop)
    last = bisect.bisect_left(run, stop, key=lambda capture: capture.start)
    parts = []
    for capture in run[first:last]:
        low, high = max(start, capture.start), min(stop, capture.stop)
        position = capture.first_byte + (low - capture.start) * layout.stride
        parts.append(data.read(position, (high - low) * layout.stride))
    return layout.decode(b"".join(parts), channel, path)
