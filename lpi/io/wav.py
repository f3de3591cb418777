"""WAV files as receivers write them. This finds the chunks, and SciPy decodes the samples.

SciPy alone keeps one `data` chunk of many, and passes over the tuning.
"""

import array
import io
import logging
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import scipy

from lpi.recordings import Recording, check_length, choose_rate, to_samples
from trisl_jax._host.files import parsing
from trisl_jax.errors import UserError

_BYTE_ORDERS = {b"RIFF": "<", b"RF64": "<", b"RIFX": ">"}
_RIFF_BYTES, _HEAD_BYTES = 12, 8
_CHUNK_NAME = re.compile(rb"[\w ]{4}")
_SIZE_RANGE = 2**32
_OPEN_ENDED_SIZES = (_SIZE_RANGE - 1, _SIZE_RANGE // 2 - 1)
"""What a recorder that cannot seek gives as the size of its samples."""
_OVERRUN_BYTES = 256
"""Some recorders count the header in the size of the samples. A file that lacks more is cut."""
_MOST_METADATA_BYTES = 2**16
_BLOCK_ALIGN_AT = 12
_AUXI_TUNING_AT = 32
"""The centre frequency follows a start and a stop time of 16 bytes each."""

_log = logging.getLogger(__name__)


def wav_recording(path: Path, sample_rate_hz: float | None) -> Recording:
    """One channel is a real signal; two are I and Q."""
    metadata: dict[bytes, bytes] = {}
    positions, sizes = array.array("q"), array.array("q")
    with parsing(path), path.open("rb") as stream:
        riff = stream.read(_RIFF_BYTES)
        if riff[:4] not in _BYTE_ORDERS or riff[-4:] != b"WAVE":
            raise ValueError("it does not start as a WAV file does")
        order = _BYTE_ORDERS[riff[:4]]
        for name, position, size in _chunks(stream, order, path):
            if name == b"data":
                positions.append(position)
                sizes.append(size)
            elif name in (b"fmt ", b"auxi"):
                stream.seek(position)
                metadata[name] = stream.read(min(size, _MOST_METADATA_BYTES))
        form = metadata[b"fmt "]
        (stride,) = struct.unpack_from(order + "H", form, _BLOCK_ALIGN_AT)
        stated_hz, first = _decode(form, bytes(stride), order)
        edges = np.r_[0, np.cumsum(sizes, dtype=np.int64)]
        length = int(edges[-1]) // stride
    if first.size > 2:
        raise UserError(f"{path} has {first.size} channels. Save one, or two as I and Q.")
    check_length(path, length)

    def read(start: int, stop: int) -> np.ndarray:
        low, high, parts = start * stride, min(stop, length) * stride, []
        with parsing(path), path.open("rb") as stream:
            for chunk in range(edges.searchsorted(low, "right") - 1, edges.searchsorted(high)):
                skipped = max(low - edges[chunk], 0)
                stream.seek(positions[chunk] + skipped)
                parts.append(stream.read(min(high - edges[chunk], sizes[chunk]) - skipped))
            _, values = _decode(form, b"".join(parts), order)
        return to_samples(values, path, 1 if values.ndim == 2 else None)

    rate_hz = choose_rate(path, stated_hz, sample_rate_hz)
    tuned_hz = _tuning_hz(metadata[b"auxi"], path) if b"auxi" in metadata else 0.0
    return Recording(read, length, rate_hz, str(path), tuned_hz=tuned_hz)


def _chunks(stream: BinaryIO, order: str, path: Path) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's name, position and size, up to the file's end: the RIFF size is often wrong."""
    end, position = stream.seek(0, io.SEEK_END), _RIFF_BYTES
    long_size, has_samples = None, False
    while head := _head(stream, position, order):
        (name, size), position = head, position + _HEAD_BYTES
        left = end - position
        if name == b"ds64":
            _, long_size = struct.unpack("<QQ", stream.read(16))
        if name == b"data" and not has_samples:
            size = size if long_size is None else long_size
            if size in _OPEN_ENDED_SIZES or not (size or _is_chunk(stream, position, order, end)):
                size = left
            elif size > left + _OVERRUN_BYTES:
                raise ValueError(f"it has {left:,} of its {size:,} bytes of samples")
            elif left - size >= _SIZE_RANGE and not _is_chunk(stream, position + size, order, end):
                size += (left - size) // _SIZE_RANGE * _SIZE_RANGE  # The 32-bit size wrapped.
        if size > left:
            if name != b"data":
                position -= _HEAD_BYTES
                break
            _log.warning("%s ends %d bytes early; reading what is there.", path, size - left)
        has_samples |= name == b"data"
        yield name, position, min(size, left)
        position += size + size % 2
    if has_samples and end - position >= _HEAD_BYTES:
        _log.warning(
            "%s has %d bytes at its end that its header does not account for. They are not read.",
            path,
            end - position,
        )


def _head(stream: BinaryIO, position: int, order: str) -> tuple[bytes, int] | None:
    stream.seek(position)
    head = stream.read(_HEAD_BYTES)
    is_head = len(head) == _HEAD_BYTES and _CHUNK_NAME.match(head)
    return struct.unpack(order + "4sI", head) if is_head else None


def _is_chunk(stream: BinaryIO, position: int, order: str, end: int) -> bool:
    head = _head(stream, position, order)
    return head is not None and position + _HEAD_BYTES + head[1] <= end


def _decode(form: bytes, data: bytes, order: str) -> tuple[int, np.ndarray]:
    """The rate and the samples, from a plain WAV file of these bytes alone."""

    def chunk(name: bytes, body: bytes) -> bytes:
        return struct.pack(order + "4sI", name, len(body)) + body + bytes(len(body) % 2)

    body = b"WAVE" + chunk(b"fmt ", form) + chunk(b"data", data)
    return scipy.io.wavfile.read(io.BytesIO(chunk(b"RIFF" if order == "<" else b"RIFX", body)))


def _tuning_hz(auxi: bytes, path: Path) -> float:
    """The chunk is a binary record or, from SDR Console, XML in which every other byte is zero."""
    text = auxi.replace(b"\0", b"")
    if b"<?xml" in text or b"<SDR-XML" in text:
        if match := re.search(rb'RadioCenterFreq="(\d+(?:\.\d*)?)"', text):
            return float(match[1])
    elif len(auxi) >= _AUXI_TUNING_AT + 4:
        return float(struct.unpack_from("<I", auxi, _AUXI_TUNING_AT)[0])
    _log.warning("%s has an auxi chunk with no tuning, so frequencies count from 0 Hz.", path)
    return 0.0
