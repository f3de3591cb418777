"""A workdir belongs to one run: the same run may resume in it, and no other may write there."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock
from flax.traverse_util import flatten_dict

from trisl_jax import migrate
from trisl_jax._host.files import refuse_existing, to_json, write_text
from trisl_jax.errors import UserError

_NO_EFFECT = ("log_every", "checkpoint_every", "tensorboard")
"""Keys of a config that change no result."""


def _compared(identity: Mapping[str, Any]) -> dict[str, Any]:
    flat = flatten_dict(dict(identity), sep=".")
    return {key: value for key, value in flat.items() if key.partition(".")[2] not in _NO_EFFECT}


class Claim(NamedTuple):
    record: Path
    """The file that holds the identity."""
    identity: Mapping[str, Any]
    outputs: Sequence[str]
    """What the run writes beside its record."""

    def check(self) -> None:
        """Raises if the folder holds another run, or files that this one would overwrite."""
        folder = self.record.parent
        if folder.is_file():
            raise UserError(f"{folder} is a file. Give a folder as --workdir.")
        if not self.record.exists():
            for name in self.outputs:
                refuse_existing(folder / name)
            return
        identity = json.loads(to_json(self.identity))
        try:
            theirs = _compared(migrate.run(json.loads(self.record.read_text()), identity))
        except ValueError, TypeError, KeyError, AttributeError:
            theirs = {}
        ours = _compared(identity)
        keys = (theirs | ours).keys() - {"simulated"}
        if theirs.get("simulated") and ours.get("simulated"):
            # The config fixes simulated data, whose last bits differ from one device to another.
            keys -= {"data"}
        if changed := sorted(key for key in keys if theirs.get(key) != ours.get(key)):
            raise UserError(
                f"{folder} holds a different run (it differs in {', '.join(changed[:3])}). "
                "Choose another --workdir."
            )

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Checks, writes the record, and keeps out a second copy of this run until the end."""
        self.check()
        lock = filelock.FileLock(self.record.with_name(f".{self.record.stem}.lock"))
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"Another run is using {self.record.parent} now. Wait for it to end, or choose "
                "another --workdir."
            ) from None
        try:
            self.check()
            recorded = {"format_version": migrate.FORMAT_VERSION, **self.identity}
            with write_text(self.record, overwrite=True) as stream:
                stream.write(to_json(recorded))
            yield
        finally:
            lock.release()


def training_part(config: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that decide a model's weights."""
    others = ("sweep", "simulate", *_NO_EFFECT)
    return {name: value for name, value in config.items() if name not in others}
