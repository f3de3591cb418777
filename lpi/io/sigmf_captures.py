"""Where each of a SigMF recording's captures lies: in the bytes, in the samples and in time."""

import itertools
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lpi.io.raw import Layout
from lpi.recordings import check_length
from trisl_jax.errors import UserError

_NS_PER_S = 10**9

_log = logging.getLogger(__name__)


class Capture(NamedTuple):
    """`start` and `stop` count the samples that the file holds, from its first."""

    start: int
    stop: int
    first_byte: int
    tuned_hz: float
    lost: int
    """How many samples the receiver had lost, in all, before this capture."""


def index_origin(spans: Sequence[tuple[int, int]], offset: int, length: int) -> int:
    """The index that these spans give to the first sample: `core:offset`, or 0 if more fit so.

    The specification says both that all indices are absolute and that captures count from the
    start of the file, and writers follow either.
    """

    def fitting(origin: int) -> int:
        return sum(start < origin + length and stop > origin for start, stop in spans)

    return max((offset, 0), key=fitting)


def read_captures(
    metadata: dict[str, Any], layout: Layout, size: int, rate_hz: float, path: Path
) -> list[Capture]:
    """The captures that hold samples. The first also holds any that come before its start."""
    info, fields = metadata["global"], metadata.get("captures") or [{}]
    size -= int(info.get("core:trailing_bytes", 0))
    stated = [int(capture.get("core:sample_start", 0)) for capture in fields]
    spans = [(start, start + 1) for start in stated]
    origin = index_origin(spans, int(info.get("core:offset", 0)), size // layout.stride)
    starts = [max(start - origin, 0) for start in stated]
    if starts != sorted(starts):
        raise UserError(f"{path} has captures out of order. Sort them by core:sample_start.")
    headers = list(itertools.accumulate(int(c.get("core:header_bytes", 0)) for c in fields))
    edges = [0, *starts[1:]]
    first_bytes = [
        sum(pair) for pair in zip(headers, (e * layout.stride for e in edges), strict=True)
    ]
    count = max(sum(first_byte <= size for first_byte in first_bytes), 1)
    length = layout.length(size - headers[count - 1], path)
    check_length(path, length)
    if count < len(fields):
        _log.warning(
            "%s has %d captures beyond its %d samples, which are passed over. "
            "Check that the data is complete.",
            *(path, len(fields) - count, length),
        )
    lost = _lost_samples(fields[:count], starts[:count], rate_hz, length, path)
    tunings = [float(capture.get("core:frequency") or 0) for capture in fields]
    captures = map(
        Capture, edges, [*edges[1:count], length], first_bytes, tunings, lost, strict=False
    )
    return [capture for capture in captures if capture.stop > capture.start]


def _lost_samples(
    fields: list[dict[str, Any]], starts: list[int], rate_hz: float, length: int, path: Path
) -> list[int]:
    """By `core:global_index`, which is exact, and by `core:datetime` where a capture has none."""
    first_index = int(fields[0].get("core:global_index", fields[0].get("core:sample_start", 0)))
    times_ns, tick_ns = _clock(fields, path)
    # Rounding explains a jump of under a tick, unless the recording is too short to meet a tick.
    slack = max(min(tick_ns * rate_hz / _NS_PER_S, length), 1)
    lost: list[int] = []
    anchor, steps_back = None, 0
    for capture, start, time_ns in zip(fields, starts, times_ns, strict=True):
        so_far, jump = lost[-1] if lost else 0, 0
        if "core:global_index" in capture:
            jump = int(capture["core:global_index"]) - first_index - (start - starts[0]) - so_far
        elif anchor is not None and time_ns is not None:
            jump = round((time_ns - anchor[0]) * rate_hz / _NS_PER_S) + anchor[1] - start - so_far
            jump = jump if abs(jump) >= slack and abs(jump) > 1 else 0
        steps_back += jump < 0
        lost.append(so_far + max(jump, 0))
        if anchor is None and time_ns is not None:
            anchor = (time_ns, start + lost[-1])
    if lost[-1]:
        _log.warning("%s lacks %d samples between its captures. Times count them.", path, lost[-1])
    if steps_back:
        _log.warning(
            "%s has %d captures whose index or time lies before the end of the one before. "
            "Each is taken to follow it at once.",
            *(path, steps_back),
        )
    return lost


def _clock(fields: list[dict[str, Any]], path: Path) -> tuple[list[int | None], float]:
    """Each capture's time, and the value of the last digit written, in nanoseconds."""
    stamps = [capture.get("core:datetime") for capture in fields]
    if sum(map(bool, stamps)) < 2:
        return [None] * len(fields), 0
    import pandas as pd  # sigmf-python's own parser stops at microseconds.

    times = pd.to_datetime(stamps, format="ISO8601", utc=True, errors="coerce")
    times_ns = [None if pd.isna(time) else time.value for time in times]
    if bad := [s for s, ns in zip(stamps, times_ns, strict=True) if s and ns is None]:
        _log.warning("%s has the core:datetime %r, which is no time and is not used.", path, bad[0])
    digits = max(map(len, re.findall(r"\.(\d+)", " ".join(map(str, stamps)))), default=0)
    return times_ns, _NS_PER_S / 10**digits
