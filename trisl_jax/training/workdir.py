"""A workdir belongs to one run: the same run may resume in it, and no other may write there."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict

from trisl_jax.errors import UserError
from trisl_jax.files import atomic_path, refuse_existing
from trisl_jax.training import saved


def check_claim(record: Path, identity: Mapping[str, Any], outputs: Iterable[str]) -> None:
    """Raises if the `record` of a run, or the `outputs` beside it, are another run's."""
    if record.parent.is_file():
        raise UserError(f"{record.parent} is a file. Give a folder as --workdir.")
    if not record.exists():
        for name in outputs:
            refuse_existing(record.parent / name)
        return
    try:
        theirs = flatten_dict(dict(json.loads(record.read_text())), sep=".")
    except (ValueError, TypeError):
        theirs = {}
    ours = flatten_dict(json.loads(saved.to_json(identity)), sep=".")
    if changed := sorted(key for key in theirs | ours if theirs.get(key) != ours.get(key)):
        raise UserError(
            f"{record.parent} holds a different run (it differs in {', '.join(changed[:3])}). "
            "Choose another --workdir."
        )


def claim(record: Path, identity: Mapping[str, Any], outputs: Iterable[str]) -> None:
    """Checks the claim, then writes `identity` to `record`."""
    check_claim(record, identity, outputs)
    if not record.exists():
        with atomic_path(record) as scratch:
            scratch.write_text(saved.to_json(identity))


def claim_training(workdir: Path, config: Mapping[str, Any], **identity: Any) -> None:
    """Claims a workdir for training. What other commands read is no part of the run."""
    recipe = {name: value for name, value in config.items() if name not in ("sweep", "simulate")}
    outputs = (saved.HEADER, saved.WEIGHTS, "metrics.jsonl", "checkpoints")
    claim(workdir / "run.json", {"config": recipe, **identity}, outputs)
