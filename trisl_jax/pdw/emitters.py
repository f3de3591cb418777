"""From a table of pulses to its emitters, and how well that goes on tables whose truth is known."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from trisl_jax._host import progress
from trisl_jax._host.files import PathLike
from trisl_jax._host.folders import labelled_files
from trisl_jax.errors import UserError, check_choice
from trisl_jax.pdw.deinterleaving import scores
from trisl_jax.pdw.deinterleaving.capture import Rows
from trisl_jax.pdw.deinterleaving.claims import NOBODY
from trisl_jax.pdw.deinterleaving.windows import sort_pulses
from trisl_jax.pdw.io import readers
from trisl_jax.pdw.io.columns import Options, check_options
from trisl_jax.pdw.io.readers import ByRole
from trisl_jax.pdw.records import PulseTrain
from trisl_jax.pdw.simulation.scenes import simulate_scene
from trisl_jax.training import settings
from trisl_jax.training.settings import SCENES

if TYPE_CHECKING:
    import pandas as pd

_OPTIONAL = ("rf", "pw", "aoa", "amplitude")


class Sorted(NamedTuple):
    """A table, with the emitter that was found for each row and the one that it states."""

    table: "pd.DataFrame"
    found: Rows
    stated: Rows | None
    order: Rows
    """The rows that are pulses, in order of arrival."""


def _of_table(frame: "pd.DataFrame", options: Options, source: str) -> list[Sorted]:
    from trisl_jax.pdw.io import tables  # pandas is slow to import.

    pulses = tables.parse(frame, options)
    found, order = tables.sort_rows(pulses, sort_pulses), tables.arrivals(pulses)[0]
    found = np.maximum(found, NOBODY)
    return [Sorted(tables.with_index(frame), found, tables.stated_emitters(pulses), order)]


def _of_train(train: PulseTrain) -> Rows:
    pdw = train.pdw if train.measured is None else np.where(train.measured, train.pdw, np.nan)
    if np.isnan(train.pdw[:, 0]).any():
        raise UserError("These pulses have no PRIs. Give their arrival times, or their PRIs.")
    columns = dict(zip(_OPTIONAL, (*pdw[:, 1:].T, train.aoa, train.amplitude), strict=True))
    times = np.cumsum(train.pdw[:, 0]) - train.pdw[:, 0]
    found = sort_pulses(times, {name: x for name, x in columns.items() if x is not None})
    return np.maximum(found, NOBODY)


def sort_tables(data: Any, **reading: Any) -> list[Sorted | PulseTrain]:
    """Each table in the data with its emitters. What is no table stays a train."""
    options = check_options(*(reading.get(name) for name in ("columns", "units", "encoding")))
    return readers.convert(data, options, _of_table)


def deinterleave(
    data: Any, *, columns: ByRole = None, units: ByRole = None, encoding: str | None = None
) -> Rows:
    """Sorts interleaved pulses by emitter. It needs no count of emitters, and has no settings.

    Args:
        data: What `predict` takes: most often a file or a DataFrame with arrival times and any of
            RF, PW, angle and amplitude, in any units. An emitter column is ignored.
        columns, units, encoding: As for `read_trains`.

    Returns:
        An emitter number for each row, in the input's order, and −1 for a row that has none.
        Numbers count from 0 in order of first arrival. Several tables or trains, and the sensors
        of one table, are sorted apart and share no number.

    >>> scene = simulate_scene(0, emitters=3)
    >>> found = deinterleave(scene.drop(columns="emitter"))
    >>> found.shape == (len(scene),), sorted(set(found.tolist()))
    (True, [-1, 0, 1, 2])
    """
    parts, count = [], 0
    for item in sort_tables(data, columns=columns, units=units, encoding=encoding):
        own = item.found if isinstance(item, Sorted) else _of_train(item)
        parts.append(np.where(own < 0, own, own + count))
        count += own.max() + 1
    return np.concatenate(parts)


def _summary(pairs: Iterable[tuple[Rows, Rows]]) -> dict[str, Any]:
    each = [(*scores.matches(*pair), scores.by_window(*pair)) for pair in pairs]
    is_found, is_ghost, windows = map(np.concatenate, zip(*each, strict=True))
    shares = {"found": is_found, "ghosts": is_ghost}
    return (
        {"tables": len(each), "true_emitters": len(is_found)}
        | {name: float(flags.mean()) if len(flags) else None for name, flags in shares.items()}
        | dict(zip(("v_measure", "ami", "worst_f1"), np.median(windows, 0).tolist(), strict=True))
    )


def _in_order(item: Any, name: str) -> tuple[Rows, Rows]:
    if not isinstance(item, Sorted) or item.stated is None:
        raise UserError(
            f"{name} has no emitter column to score against. Name it with --columns=emitter=NAME."
        )
    return item.stated[item.order], item.found[item.order]


def _files(data: Any) -> list[Any]:
    is_path = isinstance(data, str | os.PathLike)
    return [file for file, _ in labelled_files(data)] if is_path else [data]


def score_emitters(
    data: Any, *, columns: ByRole = None, units: ByRole = None, encoding: str | None = None
) -> dict[str, Any]:
    """Scores `deinterleave` on tables that state each pulse's emitter, such as the Turing files.

    Args:
        data: A file, a folder of files, a DataFrame or a list. Emitter −1 is a false pulse.
        columns, units, encoding: As for `read_trains`.

    Returns:
        The share of emitters that are `found`, the share of reported ones that are `ghosts`, and
        the medians over windows of 1,024 pulses of `v_measure`, `ami` and `worst_f1`.
        docs/emitters.md defines them.

    >>> score_emitters(simulate_scene(0, emitters=3))["found"]
    1.0
    """
    files = _files(data)

    def pairs() -> Iterator[tuple[Rows, Rows]]:
        for file in progress.track(files, "Scoring"):
            with readers.passing_over_empty(file) if files[1:] else contextlib.nullcontext():
                for item in sort_tables(file, columns=columns, units=units, encoding=encoding):
                    yield _in_order(item, str(file) if isinstance(file, os.PathLike) else "data")

    if not (scored := list(pairs())):
        raise UserError("No table has any pulses. Check the folder.")
    return _summary(scored)


def scene_of(config: Any, number: int = 0, **changes: Any) -> "pd.DataFrame":
    """One of the scenes that a `scenes` config describes."""
    config = settings.resolve(config, "pdw")
    check_choice("config.recipe", config["recipe"], [SCENES])
    data = {**config["data"], **changes}
    for name in (kept := data.pop("columns")):
        check_choice("Each of config.data.columns", name, _OPTIONAL)
    scene = simulate_scene((config["seed"], data["emitters"], number), **data)
    return scene.drop(columns=[c for c in scene if c.split("_")[0] in set(_OPTIONAL) - set(kept)])


def sweep_scenes(config: Any) -> list[dict[str, Any]]:
    """Scores `deinterleave` on simulated scenes, over the number of emitters and over loss.

    Args:
        config: From `trisl_jax.configs.load("pdw", "scenes")`. Each value in its `sweep` in turn
            takes the place of that in its `data`.

    Returns:
        For each condition, `emitters`, `missing` and the figures of `score_emitters`.

    >>> from trisl_jax import configs
    >>> plan = {"sweep.emitters": (2, 4), "sweep.missing": (), "sweep.scenes": 1}
    >>> [row["found"] for row in sweep_scenes(configs.load("pdw", "scenes", plan))]
    [1.0, 1.0]
    """
    plain = settings.resolve(config, "pdw")
    check_choice("config.recipe", plain["recipe"], [SCENES])
    plan, usual = plain["sweep"], {name: plain["data"][name] for name in ("emitters", "missing")}
    varied = [usual | {name: value} for name in usual for value in plan[name]]
    if not (conditions := list({tuple(own.values()): own for own in varied}.values())):
        raise UserError("The sweep has no conditions. Set --config.sweep.emitters=2,8 or so.")

    def pairs(condition: dict[str, Any]) -> Iterator[tuple[Rows, Rows]]:
        for number in range(plan["scenes"]):
            if len(scene := scene_of(plain, number, **condition)):
                yield scene["emitter"].to_numpy(), deinterleave(scene)

    return [own | _summary(pairs(own)) for own in progress.track(conditions, "Sweeping")]


def states_only_emitters(data: PathLike, **reading: Any) -> bool:
    """Whether the first table with pulses names their emitters, and gives them no labels."""
    for file in _files(data):
        with readers.passing_over_empty(file, quietly=True):
            trains = list(readers.read_labelled(file, **reading))
            is_filed = file != Path(data) and file.parent != Path(data)
            return not is_filed and all(own.emitter and not own.label for own in trains)
    return False
