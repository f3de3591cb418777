"""A workdir belongs to one run: the same run may resume in it, and no other may write there."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from flax.traverse_util import flatten_dict

from trisl_jax._host.files import atomic_path, refuse_existing
from trisl_jax.errors import UserError
from trisl_jax.training import saved, settings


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
        try:
            theirs = flatten_dict(dict(json.loads(self.record.read_text())), sep=".")
        except (ValueError, TypeError):
            theirs = {}
        ours = flatten_dict(json.loads(saved.to_json(self.identity)), sep=".")
        later = {f"config.{key}": value for key, value in settings.LATER_KEYS.items()}
        theirs, ours = later | theirs, later | ours
        # The config fixes simulated data, whose last bits differ from one device to another.
        same = (
            {"simulated", "data"}
            if theirs.get("simulated") and ours.get("simulated")
            else {"simulated"}
        )
        keys = (theirs | ours).keys() - same
        if changed := sorted(key for key in keys if theirs.get(key) != ours.get(key)):
            raise UserError(
                f"{folder} holds a different run (it differs in {', '.join(changed[:3])}). "
                "Choose another --workdir."
            )

    def make(self) -> None:
        """Checks, then writes the record."""
        self.check()
        if not self.record.exists():
            with atomic_path(self.record) as scratch:
                scratch.write_text(saved.to_json(self.identity))


def training_part(config: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that decide a model's weights."""
    others = ("sweep", "simulate", "tensorboard")
    return {name: value for name, value in config.items() if name not in others}


def training_claim(workdir: Path, config: Mapping[str, Any], **identity: Any) -> Claim:
    """The claim of a training run."""
    outputs = (saved.HEADER, saved.WEIGHTS, "metrics.jsonl", "checkpoints")
    return Claim(workdir / "run.json", {"config": training_part(config), **identity}, outputs)
