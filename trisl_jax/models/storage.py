"""The saved-model format: JSON beside safetensors. Reading runs no code from either."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

import trisl_jax
from trisl_jax import migrate
from trisl_jax._host import hosts
from trisl_jax._host.files import PathLike, atomic_path, to_json
from trisl_jax.errors import UserError

HEADER = "model.json"
WEIGHTS = "weights.safetensors"


class Stored(NamedTuple):
    """A model as plain data."""

    classes: tuple[str, ...]
    fitted: Mapping[str, Any]
    """Small fitted values, such as the normalisation and the calibration."""
    config: Mapping[str, Any]
    """The resolved config. Its `track` and `recipe` say which class runs the model."""
    arrays: Mapping[str, Any]
    """Nested dicts of arrays."""
    is_sealed: bool = False
    """Whether a checksum shows that all this is as it was saved."""

    def header(self) -> dict[str, Any]:
        return {"classes": self.classes, "fitted": self.fitted, "config": self.config}

    @classmethod
    def of(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> "Stored":
        return cls(tuple(header["classes"]), header["fitted"], header["config"], arrays)


def _weights(stored: Stored) -> bytes:
    flat = flatten_dict(dict(stored.arrays), sep="/")
    return safetensors.numpy.save({k: np.array(v, order="C") for k, v in flat.items()})


def _arrays(weights: bytes) -> dict[str, Any]:
    return unflatten_dict(safetensors.numpy.load(weights), sep="/")


def _seal(stored: Stored) -> str:
    return hashlib.sha256(to_json(stored.header()).encode()).hexdigest()


def digest(stored: Stored) -> str:
    """A fingerprint of all that decides a model's answers."""
    header = to_json([stored.classes, stored.fitted]).encode()
    return hashlib.sha256(header + _weights(stored)).hexdigest()


def write(stored: Stored, folder: PathLike, *, overwrite: bool = False) -> None:
    """Writes a model into a folder. The header comes last, so half a model is never found."""
    weights = _weights(stored)
    header = {
        "format_version": migrate.FORMAT_VERSION,
        "package_version": trisl_jax.__version__,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "header_sha256": _seal(stored),
        **stored.header(),
    }
    with (
        atomic_path(Path(folder, HEADER), overwrite=overwrite) as header_path,
        atomic_path(Path(folder, WEIGHTS), overwrite=overwrite) as weights_path,
    ):
        header_path.write_text(to_json(header))
        weights_path.write_bytes(weights)


@contextlib.contextmanager
def opening(folder: PathLike) -> Iterator[None]:
    """Turns any failure to make sense of a saved model into a short message."""
    try:
        yield
    except UserError, MemoryError:
        raise
    except Exception as error:  # An edited header can upset whatever reads it.
        cause = f"no {error}" if isinstance(error, KeyError) else str(error).split("\n")[0]
        raise UserError(
            f"The model in {folder} is damaged, or was edited ({cause[:200]}). "
            "Copy it again, or train it again."
        ) from error


def read(folder: Path) -> Stored:
    """The model in a folder, in today's format."""
    with opening(folder):
        header = json.loads((folder / HEADER).read_text())
        if header["format_version"] > migrate.FORMAT_VERSION:
            raise UserError(
                f"{folder} has model format {header['format_version']}, and this trisl-jax reads "
                f"up to {migrate.FORMAT_VERSION}. Upgrade trisl-jax."
            )
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != header["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} does not match its checksum")
        header, arrays = migrate.model(header, _arrays(weights))
        stored, seal = Stored.of(header, arrays), header["header_sha256"]
        if seal and seal != _seal(stored):
            raise ValueError(f"{HEADER} does not match its checksum")
        return stored._replace(is_sealed=bool(seal))


def from_first_host(make: Callable[[], Stored]) -> Stored:
    """The first host's model, on every host, in the form that reading it would give."""

    def packed() -> list[Any]:
        stored = make()
        return [to_json(stored.header()), _weights(stored), stored.is_sealed]

    header, weights, is_sealed = hosts.first(packed)
    return Stored.of(json.loads(header), _arrays(weights))._replace(is_sealed=is_sealed)


def find(name: PathLike, track: str, shipped: Path) -> Path:
    """The folder of that name, or of the model of that name under `shipped`."""
    names = sorted(header.parent.name for header in shipped.glob(f"*/{HEADER}"))
    if name in names:
        if Path(name, HEADER).exists():
            raise UserError(
                f"{name} is both a shipped model and a folder here. Write ./{name} for the "
                f"folder, or {shipped / name} for the shipped model."
            )
        return shipped / name
    if not Path(name, HEADER).is_file():
        raise UserError(
            f"{name} holds no model. Give the workdir of a finished `trisl {track} train`, "
            f"or a shipped model: {', '.join(names)}."
        )
    return Path(name)
