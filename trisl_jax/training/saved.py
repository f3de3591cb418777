"""The saved-model format: JSON beside safetensors. Loading runs no code from either."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

import trisl_jax
from trisl_jax._host import hosts
from trisl_jax._host.files import PathLike, atomic_path
from trisl_jax.errors import UserError

FORMAT_VERSION = 1
HEADER = "model.json"
WEIGHTS = "weights.safetensors"


class Model(NamedTuple):
    """A trained model of either track."""

    config: Mapping[str, Any]
    """The resolved config. Its `track` and `recipe` say what runs the model."""
    classes: tuple[str, ...]
    fitted: Mapping[str, Any]
    """Small fitted values, such as the normalisation and the calibration."""
    arrays: Mapping[str, Any]
    """Nested dicts of arrays."""

    def carrying(self, name: str, other: "Model") -> "Model":
        """This model with a whole copy of another, so that it never depends on a shipped file."""
        header = {"config": other.config, "classes": other.classes, "fitted": other.fitted}
        return self._replace(
            fitted={**self.fitted, name: header}, arrays={**self.arrays, name: other.arrays}
        )

    def carried(self, name: str) -> "Model":
        return Model(**self.fitted[name], arrays=self.arrays[name])


def to_json(value: Any) -> str:
    """JSON in which a function stands as its name, and NumPy values as plain ones."""

    def plain(item: Any) -> Any:
        return getattr(item, "__qualname__", "function") if callable(item) else item.tolist()

    return json.dumps(value, indent=1, default=plain) + "\n"


def _weights(model: Model) -> bytes:
    flat = flatten_dict(dict(model.arrays), sep="/")
    return safetensors.numpy.save({k: np.array(v, order="C") for k, v in flat.items()})


def _arrays(weights: bytes) -> dict[str, Any]:
    return unflatten_dict(safetensors.numpy.load(weights), sep="/")


def digest(model: Model) -> str:
    """A fingerprint of all that decides the model's answers."""
    header = to_json([model.classes, model.fitted]).encode()
    return hashlib.sha256(header + _weights(model)).hexdigest()


def save(model: Model, folder: PathLike, *, overwrite: bool = False) -> None:
    """Writes a model into a folder. The header comes last, so half a model is never found."""
    weights = _weights(model)
    header = {
        "format_version": FORMAT_VERSION,
        "package_version": trisl_jax.__version__,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "classes": model.classes,
        "fitted": model.fitted,
        "config": model.config,
    }
    with (
        atomic_path(Path(folder, HEADER), overwrite=overwrite) as header_path,
        atomic_path(Path(folder, WEIGHTS), overwrite=overwrite) as weights_path,
    ):
        header_path.write_text(to_json(header))
        weights_path.write_bytes(weights)


def from_first_host(make: Callable[[], Model]) -> Model:
    """The first host's model, on every host, in the form that loading it would give."""

    def packed() -> list[Any]:
        model = make()
        return [to_json([model.config, model.classes, model.fitted]), _weights(model)]

    header, weights = hosts.first(packed)
    config, classes, fitted = json.loads(header)
    return Model(config, tuple(classes), fitted, _arrays(weights))


def finish(model: Model, workdir: PathLike) -> Model:
    """Saves a run's model, from the first host."""
    hosts.first(lambda: save(model, workdir, overwrite=True))
    return from_first_host(lambda: model)


def _find(name: PathLike, track: str, shipped: Path) -> Path:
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


def _check_track(name: PathLike, config: Mapping[str, Any], track: str) -> None:
    if (other := config["track"]) != track:
        raise UserError(f"{name} is a model of the {other} track. Use `trisl {other}`.")


def load(name: PathLike | Model, *, track: str, shipped: Path) -> Model:
    """Opens a folder, or the model of that name under `shipped`. A `Model` passes through."""
    if isinstance(name, Model):
        _check_track("This", name.config, track)
        return name
    folder = _find(name, track, shipped)
    try:
        header = json.loads((folder / HEADER).read_text())
        if header["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{name} has model format {header['format_version']}, and this trisl-jax reads "
                f"up to {FORMAT_VERSION}. Upgrade trisl-jax."
            )
        _check_track(name, header["config"], track)
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != header["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} does not match its checksum")
        return Model(header["config"], tuple(header["classes"]), header["fitted"], _arrays(weights))
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"The model in {name} is damaged ({error}). Copy it again, or train it again."
        ) from error
