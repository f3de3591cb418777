"""`deinterleave`, and `simulate` and `sweep` on scenes of several emitters."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trisl_jax._host.files import refuse_existing, write_csv, write_text
from trisl_jax.errors import UserError, printable
from trisl_jax.pdw import emitters
from trisl_jax.pdw.io.writers import check_table_path, with_emitters, write_table
from trisl_jax.training.workdir import Claim

from . import tracks
from .arguments import Call
from .tables import print_table

_SWEEP_FILES = ("sweep.csv", "accuracy.png")
_SHARES = ("missing", "found", "ghosts")
_TITLES = {"v_measure": "V-measure", "ami": "AMI", "worst_f1": "worst F1"}


def deinterleave(call: Call) -> None:
    (file, *others), path = call.files, call.flags.output
    if others:
        raise UserError("--output holds one table. Give one file at a time.")
    refuse_existing(path)
    check_table_path(path)
    table, *_ = emitters.sort_tables(file, **tracks.reading_options(call))
    if not isinstance(table, emitters.Sorted):
        raise UserError(
            f"{file} is a batch, in which each row is one train. Give a table of pulses."
        )
    write_table(path, with_emitters(table.table, table.found))
    strays, *counts = np.bincount(table.found + 1)
    print_table([{"emitter": str(k), "pulses": f"{n:,}"} for k, n in enumerate(counts)])
    print(f"Rows with no emitter, which are marked -1: {strays:,} of {len(table.found):,}")
    print(printable(f"Next: trisl pdw predict {path}"), file=sys.stderr)


def simulate(config: Any, path: str) -> None:
    check_table_path(path)
    write_table(path, scene := emitters.scene_of(config))
    print(printable(f"Wrote {len(scene):,} pulses to {path}"), file=sys.stderr)


def _readable(row: Mapping[str, Any]) -> dict[str, str]:
    def text(name: str, value: Any) -> str:
        style = ".1%" if name in _SHARES else ".3f" if name in _TITLES else ","
        return "" if value is None else format(value, style)

    return {_TITLES.get(name, name.replace("_", " ")): text(name, v) for name, v in row.items()}


def _save(rows: Sequence[Mapping[str, Any]], config: Any, workdir: Path) -> list[str]:
    with write_text(workdir / _SWEEP_FILES[0], overwrite=True) as stream:
        write_csv(stream, rows)
    if config is None:
        return [_SWEEP_FILES[0]]
    from trisl_jax.evaluation.plots import save_figure  # matplotlib is slow to import.
    from trisl_jax.pdw.plots import plot_scene_sweep

    save_figure(plot_scene_sweep(rows, config["data"]), workdir / _SWEEP_FILES[1], overwrite=True)
    return list(_SWEEP_FILES)


def sweep(call: Call, config: dict[str, Any] | None, identity: dict[str, Any]) -> None:
    """Of the config's scenes, or of `--data` if there is no config."""
    workdir = call.flags.workdir and Path(call.flags.workdir)
    if workdir:
        (claim := Claim(workdir / "sweep.json", identity, _SWEEP_FILES)).check()
    if config:
        rows = emitters.sweep_scenes(config)
    else:
        rows = [emitters.score_emitters(call.flags.data, **tracks.reading_options(call))]
    print_table([_readable(row) for row in rows])
    if workdir:
        with claim.held():
            print(f"Wrote {', '.join(_save(rows, config, workdir))} to {workdir}", file=sys.stderr)
