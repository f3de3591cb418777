"""Pulses and results as new files. A write is atomic and never replaces a file."""

import functools
import hashlib
import itertools
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Inexact

import trisl_jax
from lpi.io.batches import Batch
from lpi.io.containers import open_file, raw_datatype
from lpi.io.sigmf_files import BATCH_RECORDER, CHANNEL_KEY, Sigmf
from lpi.io.sigmf_storage import DATA, DATASET_KEY, EXTENSION, META, declared_extensions
from lpi.recordings import Recording
from trisl_jax._host.files import (
    PathLike,
    atomic_path,
    refuse_existing,
    write_csv,
    write_npz,
    write_text,
)
from trisl_jax.errors import UserError
from trisl_jax.evaluation.frames import with_overlapping

Record = Mapping[str, Any]
"""What `predict` says of one pulse."""

_PARTIAL_KEY = "trisl:partial"
_EXTRA_FIELDS = (
    *("closest", "confidence", "fit", "snr_db", "in_band_snr_db", "center_hz", "continuous"),
    *("chirp_rate_hz_per_s", "shape", "period_s", "chip_rate_hz", "chips", "code", "mirrored"),
    "tones_hz",
)


def write_pulses(
    path: PathLike,
    iq: Inexact[np.ndarray, "n samples"],
    sample_rate_hz: float,
    labels: Sequence[str] | np.ndarray,
) -> None:
    """Writes a batch `.npz`, or a SigMF pair with the rows end to end and each one annotated.

    Args:
        path: The new file, ending in `.npz` or `.sigmf-meta`.
        iq: A pulse in each row.
        sample_rate_hz: Their rate.
        labels: A class for each row, or "".

    >>> write_pulses("tones.sigmf-meta", np.ones((2, 64), complex), 1e6, ["CW", "CW"])
    >>> Path("tones.sigmf-data").stat().st_size
    1024
    """
    path, iq, labels = Path(path), np.asarray(iq), np.asarray(labels, str)
    if iq.ndim != 2 or labels.shape != iq.shape[:1]:
        raise UserError(
            f"{path} cannot hold samples of shape {iq.shape} with labels of shape {labels.shape}. "
            "Give (n, samples) and n labels."
        )
    iq = np.ascontiguousarray(iq, "<c8" if np.iscomplexobj(iq) else "<f4")
    if path.suffix == ".npz":
        write_npz(path, {"iq": iq, "sample_rate": float(sample_rate_hz), "label": labels})
    elif path.suffix in (META, DATA):
        _write_pair(path, iq, float(sample_rate_hz), labels.tolist())
    else:
        raise UserError(f"{path} is not a format for pulses. End its name in .npz or {META}.")


def write_annotations(
    path: PathLike,
    source_path: PathLike,
    records: Iterable[Record],
    *,
    sample_rate_hz: float | None = None,
    datatype: str | None = None,
    encoding: str | None = None,
    partial: str = "",
) -> None:
    """Writes results as a new `.sigmf-meta` file that describes the recording at `source_path`.

    SigMF can only point at a raw file in the same folder. For any other source, the new file
    is marked `core:metadata_only`. Viewers pair files by name, so a note says which link to make.

    Args:
        path: The new file.
        source_path: The recording that was given to `predict`.
        records: What `predict` returned.
        sample_rate_hz, datatype, encoding: As for `read_pulses`.
        partial: If the records cover only a part of the recording, a note that says which.

    >>> np.ones(64, np.complex64).tofile("capture.cf32")
    >>> record = {"label": "CW", "start_s": 1e-5, "width_s": 2e-5, "center_hz": 9.4e9}
    >>> write_annotations("found.sigmf-meta", "capture.cf32", [record], sample_rate_hz=1e6)
    >>> '"core:sample_start": 10' in Path("found.sigmf-meta").read_text()
    True
    """
    path, source_path = Path(path), Path(source_path)
    if path.suffix != META:
        raise UserError(f"{path} is not a name for SigMF annotations. End it in {META}.")
    refuse_existing(path)
    sources = open_file(source_path, sample_rate_hz, datatype, encoding)
    source, *others = itertools.islice(sources, 2)
    if others:
        raise UserError(
            f"{source_path} holds several recordings, and a {META} file describes one. "
            f"Give each one's own {META} file in turn, unpacking an archive first."
        )
    if isinstance(source, Batch):
        raise UserError(
            f"{source_path} is a batch of separate pulses, with no timeline to annotate. "
            "Use --format=csv or --format=json."
        )
    info, captures, data_path = _describe(source, source_path, datatype)
    is_bare = not info.get("core:trailing_bytes") and not any(
        capture.get("core:header_bytes") for capture in captures
    )
    link = path.with_suffix(DATA)
    if link.exists() and not (is_bare and data_path and link.samefile(data_path)):
        raise UserError(f"{path} would be paired with the samples in {link}. Choose another name.")
    if not link.exists():
        info, captures = _pointing(info, captures, data_path, path.parent, is_bare)
    declared = [entry for entry in declared_extensions(info) if entry != EXTENSION]
    info |= {"core:extensions": [*declared, EXTENSION], "trisl:source": source_path.name}
    info |= {_PARTIAL_KEY: partial} if partial else {}
    index = functools.partial(_sample_index, source, info)
    annotations = [_annotation(record, index) for record in with_overlapping(records)]
    annotations.sort(key=lambda annotation: annotation["core:sample_start"])
    _write_metadata(path, info, captures, annotations)
    if data_path and is_bare and not link.exists():
        logging.getLogger(__name__).warning(
            "To open %s in inspectrum or IQEngine, link or copy %s to %s.", path, data_path, link
        )


def write_pdw_table(path: PathLike, records: Iterable[Record]) -> None:
    """Writes results as a CSV table of pulse descriptors, which `trisl pdw predict` reads.

    A continuous signal is no pulse, and gets no row. RF is empty where a pulse has no centre, and
    is left out if any centre is not positive, as at baseband.
    Several channels are told apart by a `sensor` column.

    Args:
        path: The new file.
        records: What `predict` returned.

    >>> record = {"label": "CW", "start_s": 1e-5, "width_s": 2e-5, "center_hz": 9.4e9}
    >>> write_pdw_table("pulses.csv", [record])
    >>> Path("pulses.csv").read_text().split()
    ['toa_us,rf_mhz,pw_us,waveform', '10.0,9400.0,20.0,CW']
    """
    pulses = (record for record in with_overlapping(records) if not record.get("continuous"))
    records = sorted(pulses, key=lambda record: record["start_s"])
    if not records:
        raise UserError(f"There are no pulses to write to {path}. Check the recording.")
    centres_hz = [record["center_hz"] for record in records if record["center_hz"] is not None]
    has_rf = min(centres_hz, default=0) > 0
    has_channels = len({record.get("channel", 0) for record in records}) > 1
    rows = [
        {
            "toa_us": round(record["start_s"] * 1e6, 6),
            **(
                {"rf_mhz": record["center_hz"] and round(record["center_hz"] / 1e6, 9)}
                if has_rf
                else {}
            ),
            "pw_us": round(record["width_s"] * 1e6, 6),
            "waveform": record["label"],
            **({"emitter": record["emitter"] or -1} if "emitter" in record else {}),
            **({"sensor": record["channel"]} if has_channels else {}),
        }
        for record in records
    ]
    with write_text(path) as stream:
        write_csv(stream, rows)


def _write_pair(path: Path, iq: np.ndarray, sample_rate_hz: float, labels: list[str]) -> None:
    info = {
        "core:datatype": "cf32_le" if np.iscomplexobj(iq) else "rf32_le",
        "core:sample_rate": sample_rate_hz,
        "core:recorder": BATCH_RECORDER,
        "core:sha512": hashlib.sha512(iq.data).hexdigest(),
    }
    annotations = [
        {"core:sample_start": row * iq.shape[1], "core:sample_count": iq.shape[1]}
        | ({"core:label": label} if label else {})
        for row, label in enumerate(labels)
    ]
    refuse_existing(path.with_suffix(META))
    with atomic_path(path.with_suffix(DATA)) as scratch:
        iq.tofile(scratch)
        _write_metadata(path.with_suffix(META), info, [{"core:sample_start": 0}], annotations)


def _describe(
    source: list[Recording] | Sigmf, path: Path, datatype: str | None
) -> tuple[dict[str, Any], list[Any], Path | None]:
    """A recording's global fields and captures, and the file of its bare samples if it has one."""
    if isinstance(source, Sigmf):
        dropped = ["core:dataset", "core:metadata_only", "core:collection", DATASET_KEY]
        dropped += [_PARTIAL_KEY, "core:recorder"] if source.is_batch else [_PARTIAL_KEY]
        info = {k: v for k, v in source.metadata["global"].items() if k not in dropped}
        info["core:sample_rate"] = source.recordings[0].sample_rate_hz
        return info, source.metadata.get("captures", []), source.data_path
    stored = raw_datatype(path, datatype)
    first = source[0]
    decoded = "cf32_le" if np.iscomplexobj(first.read(0, 1)) else "rf32_le"
    info = {
        "core:datatype": stored or decoded,
        "core:sample_rate": first.sample_rate_hz,
        "core:num_channels": len(source),
    }
    tuning = {"core:frequency": first.tuned_hz} if first.tuned_hz else {}
    return info, [{"core:sample_start": 0, **tuning}], path if stored else None


def _pointing(
    info: dict[str, Any], captures: list[Any], data_path: Path | None, folder: Path, is_bare: bool
) -> tuple[dict[str, Any], list[Any]]:
    """Metadata that names its samples where SigMF allows it, and otherwise says it has none."""
    if data_path is not None and data_path.parent.resolve() == folder.resolve():
        if data_path.suffix != DATA:
            return info | {"core:dataset": data_path.name}, captures
        info = info | ({DATASET_KEY: data_path.name} if is_bare else {})
    of_bytes = {"core:header_bytes", "core:trailing_bytes"} | (
        set() if is_bare else {"core:sha512"}
    )
    info, *captures = (
        {key: value for key, value in fields.items() if key not in of_bytes}
        for fields in (info, *captures)
    )
    return info | {"core:metadata_only": True}, captures


def _sample_index(source: list[Recording] | Sigmf, info: Mapping[str, Any], time_s: float) -> int:
    """SigMF counts from `core:offset`, and counts no lost sample."""
    time = round(time_s * info["core:sample_rate"])
    stored = source.stored_index(time) if isinstance(source, Sigmf) else max(time, 0)
    return info.get("core:offset", 0) + stored


def _annotation(record: Record, index: Callable[[float], int]) -> dict[str, Any]:
    start, stop = index(record["start_s"]), index(record["start_s"] + record["width_s"])
    annotation = {
        "core:sample_start": start,
        "core:sample_count": stop - start,
        "core:label": record["label"],
        "core:generator": f"trisl-jax {trisl_jax.__version__}",
        CHANNEL_KEY: int(record.get("channel", 0)),
        **{f"trisl:{key}": record[key] for key in _EXTRA_FIELDS if record.get(key) is not None},
    }
    if record.get("center_hz") is not None and record.get("bandwidth_hz") is not None:
        annotation["core:freq_lower_edge"] = record["center_hz"] - record["bandwidth_hz"] / 2
        annotation["core:freq_upper_edge"] = record["center_hz"] + record["bandwidth_hz"] / 2
    return annotation


def _write_metadata(
    path: Path, info: dict[str, Any], captures: list[Any], annotations: list[Any]
) -> None:
    import jsonschema
    import sigmf

    metadata = sigmf.SigMFFile({"global": info, "captures": captures, "annotations": annotations})
    try:
        metadata.validate()
    except jsonschema.ValidationError as error:
        raise UserError(
            f"{path} would not be valid SigMF ({error.message[:100]}). "
            "Check the recording's own metadata with sigmf_validate."
        ) from error
    with write_text(path) as stream:
        stream.write(metadata.dumps() + "\n")
