"""SigMF recordings, read a slice at a time."""

import bisect
import functools
import hashlib
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lpi.io.raw import Bytes, Layout, layout_of
from lpi.io.sigmf_captures import Capture, index_origin, read_captures
from lpi.io.sigmf_storage import REMEDY, Pair, check_extensions, pairs_in
from lpi.recordings import Recording, choose_rate
from trisl_jax._host.files import parsing
from trisl_jax.errors import UserError

MAX_CHANNELS = 64

BATCH_RECORDER = "trisl-jax batch"
"""As `core:recorder`, says that the annotations are unrelated pulses laid end to end."""
CHANNEL_KEY = "trisl:channel"

_EDGE_KEYS = ("core:freq_lower_edge", "core:freq_upper_edge")


class Annotation(NamedTuple):
    start: int
    stop: int
    label: str
    channel: int | None
    """None applies to every channel."""
    band_hz: tuple[float, float] | None


class Sigmf(NamedTuple):
    """A SigMF recording. Its runs and annotations count time in samples, lost ones included."""

    recordings: list[Recording]
    annotations: list[Annotation]
    captures: list[Capture]
    metadata: dict[str, Any]
    data_path: Path | None
    """None inside an archive."""

    @property
    def is_batch(self) -> bool:
        return self.metadata["global"].get("core:recorder") == BATCH_RECORDER

    def stored_index(self, time: int) -> int:
        """Which of the file's samples was taken at a time."""
        later = bisect.bisect_right(self.captures, time, key=lambda c: c.start + c.lost)
        capture = self.captures[max(later - 1, 0)]
        return max(min(time - capture.lost, capture.stop), 0)


def open_sigmf(path: Path, sample_rate_hz: float | None) -> Iterator[Sigmf]:
    """Each recording in turn. Channels are numbered on from one to the next, to tell them apart."""
    first_channel = 0
    for pair in pairs_in(path):
        with parsing(pair.name, REMEDY):
            source = _interpret(pair, sample_rate_hz, first_channel)
        first_channel = source.recordings[-1].channel + 1
        yield source


def _interpret(pair: Pair, sample_rate_hz: float | None, first_channel: int) -> Sigmf:
    path, info = pair.name, pair.metadata["global"]
    check_extensions(info, path)
    channels = int(info.get("core:num_channels", 1))
    if not 1 <= channels <= MAX_CHANNELS:
        raise UserError(f"{path} has {channels} channels. Save 1 to {MAX_CHANNELS} in a file.")
    layout = layout_of(info["core:datatype"], path, channels)
    rate_hz = choose_rate(path, info.get("core:sample_rate"), sample_rate_hz)
    captures = read_captures(pair.metadata, layout, pair.data.size, rate_hz, path)
    annotations = _annotations(pair.metadata, captures, first_channel, path)
    _check_hash(pair.data, info.get("core:sha512"), path)

    # A pulse may cross from one capture to the next, unless the tuning or the time jumps there.
    runs = [list(run) for _, run in itertools.groupby(captures, lambda c: (c.tuned_hz, c.lost))]
    recordings = [
        Recording(
            read=functools.partial(_read, pair.data, layout, run, channel, path),
            length=run[-1].stop - run[0].start,
            sample_rate_hz=rate_hz,
            name=str(path),
            offset=run[0].start + run[0].lost,
            tuned_hz=run[0].tuned_hz,
            channel=first_channel + channel,
        )
        for run in runs
        for channel in range(channels)
    ]
    return Sigmf(recordings, annotations, captures, pair.metadata, pair.data_path)


def _annotations(
    metadata: dict[str, Any], captures: list[Capture], first_channel: int, path: Path
) -> list[Annotation]:
    """Cut to the samples that there are. One with no count ends with its capture."""

    def capture_at(index: int) -> Capture:
        return captures[bisect.bisect_right(captures, index, key=lambda capture: capture.stop)]

    stated, length = metadata.get("annotations") or [], captures[-1].stop
    starts = [int(fields["core:sample_start"]) for fields in stated]
    counts = [fields.get("core:sample_count") for fields in stated]
    spans = [(s, s + max(int(n or 0), 1)) for s, n in zip(starts, counts, strict=True)]
    origin = index_origin(spans, int(metadata["global"].get("core:offset", 0)), length)
    annotations, overruns = [], 0
    for fields, count, (low, high) in zip(stated, counts, spans, strict=True):
        start, stop = max(low - origin, 0), min(high - origin, length)
        overruns += stop - start < high - low
        if start >= stop:
            continue
        stop = capture_at(start).stop if count is None else stop
        channel, edges = fields.get(CHANNEL_KEY), [fields.get(key) for key in _EDGE_KEYS]
        annotations.append(
            Annotation(
                start=start + capture_at(start).lost,
                stop=stop + capture_at(stop - 1).lost,
                label=str(fields.get("core:label") or ""),
                channel=None if channel is None else first_channel + channel,
                band_hz=None if None in edges else (float(min(edges)), float(max(edges))),
            )
        )
    if overruns:
        logging.getLogger(__name__).warning(
            "%s has annotations that reach beyond its %d samples: %d cut, and %d passed over.",
            *(
                path,
                length,
                overruns - len(stated) + len(annotations),
                len(stated) - len(annotations),
            ),
        )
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
    run: list[Capture],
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
