"""Where SigMF keeps a recording's metadata and samples: in pairs, collections and archives."""

import json
import logging
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from lpi.io.raw import Bytes, file_bytes
from trisl_jax._host.files import check_size, parsing
from trisl_jax.errors import UserError

META, DATA, COLLECTION = ".sigmf-meta", ".sigmf-data", ".sigmf-collection"
ARCHIVES = (".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip")
REMEDY = "Check it with sigmf_validate."

EXTENSION = {"name": "trisl", "version": "1.0.0", "optional": True}
DATASET_KEY = "trisl:dataset"
"""Leads from our results to another recording's `.sigmf-data`, which `core:dataset` may not."""

_log = logging.getLogger(__name__)


class Pair(NamedTuple):
    """One recording's metadata and bytes."""

    name: Path
    """For messages. Among several in an archive, it goes on from the archive's path."""
    metadata: dict[str, Any]
    data: Bytes
    data_path: Path | None
    """None inside an archive."""


def is_sigmf(path: Path) -> bool:
    return path.name.lower().endswith((META, DATA, COLLECTION, *ARCHIVES))


def pairs_in(path: Path) -> Iterator[Pair]:
    """Each recording of a collection or an archive, or that of a pair, by either of its files."""
    with parsing(path, REMEDY):
        if path.suffix in (META, DATA):
            yield _open_pair(path)
        elif path.suffix == COLLECTION:
            yield from map(_open_pair, _members(path))
        else:
            yield from _open_archive(path)


def companions(files: Sequence[Path]) -> set[Path]:
    """Those of a folder's files to pass over, so that each recording is read once."""
    datasets, passed = {}, set()
    for path in files:
        with parsing(path, REMEDY):
            if path.suffix == COLLECTION and set(_members(path)) <= set(files):
                passed.add(path)
            elif path.suffix == META:
                info = json.loads(path.read_bytes())["global"]
                data_path = _data_path(path, info)
                if info.get("core:metadata_only") and not data_path.is_file():
                    _log.warning("%s holds metadata alone, and is passed over.", path)
                    passed.add(path)
                else:
                    datasets[path] = data_path
    readers: dict[Path, Path] = {}
    for path in sorted(datasets, key=lambda path: path.stem != datasets[path].stem):
        if (reader := readers.setdefault(datasets[path], path)) != path:
            _log.warning("%s describes the samples of %s, and is passed over.", path, reader.name)
            passed.add(path)
    return passed | readers.keys()


def check_extensions(info: dict[str, Any], path: Path) -> None:
    """Refuses metadata that says it cannot be understood without an extension."""
    needed = [
        str(extension.get("name"))
        for extension in declared_extensions(info)
        if extension.get("optional") is False and extension.get("name") != EXTENSION["name"]
    ]
    if needed:
        raise UserError(
            f"{path} needs the SigMF extension {', '.join(needed)}, which is not supported. If "
            'the samples mean the same without it, set its "optional" to true in core:extensions.'
        )


def declared_extensions(info: dict[str, Any]) -> list[dict[str, Any]]:
    """Drafts of SigMF listed bare names instead, which are left out."""
    return [entry for entry in info.get("core:extensions") or [] if isinstance(entry, dict)]


def _data_path(meta_path: Path, info: dict[str, Any]) -> Path:
    own = meta_path.with_suffix(DATA)
    name = info.get("core:dataset") or (None if own.is_file() else info.get(DATASET_KEY))
    return meta_path.with_name(name) if name else own


def _open_pair(path: Path) -> Pair:
    meta_path = path.with_suffix(META)
    if not meta_path.is_file():
        raise UserError(f"{path} has no metadata. Put {meta_path.name} beside it.")
    with parsing(path, REMEDY):
        metadata = json.loads(meta_path.read_bytes())
        data_path = _data_path(meta_path, metadata["global"])
    if not data_path.is_file():
        raise UserError(f"{path} has no samples. Put {data_path.name} beside it.")
    return Pair(path, metadata, file_bytes(data_path), data_path)


def _members(path: Path) -> list[Path]:
    """The metadata files that a collection lists, as objects or as [name, hash]."""
    from sigmf.sigmffile import get_sigmf_filenames

    collection = json.loads(path.read_bytes())["collection"]
    check_extensions(collection, path)
    streams = collection.get("core:streams", [])
    names = [stream["name"] if isinstance(stream, dict) else stream[0] for stream in streams]
    if not names:
        raise UserError(f"{path} lists no recordings. Name them in core:streams.")
    members = [path.parent / get_sigmf_filenames(name)["meta_fn"] for name in names]
    if missing := [member.name for member in members if not member.is_file()]:
        raise UserError(f"{path} lists {missing[0]}, which is missing. Put it beside it.")
    return members


def _open_archive(path: Path) -> Iterator[Pair]:
    """A plain archive is read in place; a compressed one is unpacked a recording at a time."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            check_size(path, sum(member.file_size for member in zipped.infolist()))
            yield from _paired(path, zipped.namelist(), lambda name: _held(zipped.read(name)))
        return
    is_plain = path.suffix.lower() == ".sigmf"
    with tarfile.open(path, "r:" if is_plain else "r:*") as archive:
        members = {}
        for member in archive:
            check_size(path, 0 if is_plain else member.offset_data + member.size)
            members[member.name] = member

        def unpack(name: str) -> Bytes:
            if is_plain:
                return file_bytes(path, members[name].offset_data, members[name].size)
            stream = archive.extractfile(members[name])
            return _held(stream.read() if stream else b"")

        yield from _paired(path, [name for name in members if members[name].isfile()], unpack)


def _held(data: bytes) -> Bytes:
    return Bytes(lambda position, count: data[position : position + count], len(data))


def _paired(path: Path, names: list[str], unpack: Callable[[str], Bytes]) -> Iterator[Pair]:
    # macOS packs a file's attributes as a twin whose name starts with "._".
    stored = {PurePosixPath(name): name for name in names if not Path(name).name.startswith("._")}
    found = []
    for member in sorted(member for member in stored if member.suffix == META):
        text = unpack(stored[member])
        metadata = json.loads(text.read(0, text.size))
        dataset = member.with_name(metadata["global"].get("core:dataset") or member.stem + DATA)
        if dataset in stored:
            found.append((member, metadata, dataset))
        elif metadata["global"].get("core:metadata_only"):
            _log.warning("%s in %s holds metadata alone, and is passed over.", member, path)
        else:
            raise UserError(f"{path} holds {member} but not {dataset.name}. Pack it again.")
    described = {dataset for _, _, dataset in found}
    if bare := [member for member in stored if member.suffix == DATA and member not in described]:
        raise UserError(f"{path} holds {bare[0]} but not its metadata. Pack it again.")
    if not found:
        raise UserError(f"{path} holds no recording. Pack a {META} with its {DATA}.")
    for member, metadata, dataset in found:
        name = path if len(found) == 1 else Path(f"{path}/{member}")
        yield Pair(name, metadata, unpack(stored[dataset]), None)
