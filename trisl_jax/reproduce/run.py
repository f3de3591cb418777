"""Running tables: every method gets the same data, steps, batch and tests."""

import copy
import functools
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from trisl_jax import configs  # type: ignore[attr-defined]
from trisl_jax._host.files import PathLike
from trisl_jax.errors import UserError, check_choice
from trisl_jax.evaluation.sweep import Sweep
from trisl_jax.pdw.models.protocols import PROTOCOLS
from trisl_jax.reproduce import cells, lpi_tables, pdw_tables, scores
from trisl_jax.reproduce.cells import TRACKS, Job
from trisl_jax.reproduce.design import NONE, Column, DataSet, Method, Overrides, Table
from trisl_jax.reproduce.results import Results, Row
from trisl_jax.training import settings
from trisl_jax.training.method import build_method
from trisl_jax.training.workdir import Claim

SCALES = {"pdw": pdw_tables.SCALES, "lpi": lpi_tables.SCALES}
TABLES = {
    scale: {table.name: table for table in (*pdw_tables.TABLES, *lpi_tables.tables(scale))}
    for scale in ("reduced", "paper")
}
"""By scale, then by name."""

_SET_BY_TABLES = (
    *("data.fixed", "data.snr_db"),
    *("sweep.snr_db", "sweep.missing", "sweep.false", "sweep.together"),
)


class Plan(NamedTuple):
    """A table, and what all its rows share."""

    table: Table
    scale: str
    overrides: Overrides
    seeds: range

    def is_usual(self) -> bool:
        """Whether it has the reduced scale and its seeds, which `Table.minutes` is for."""
        return (self.overrides, len(self.seeds)) == SCALES[self.table.track]["reduced"]

    def base(self, method: Method) -> ConfigDict:
        """The method's recipe on the table's data, at its scale."""
        track = self.table.track
        is_name = isinstance(method.recipe, str)
        config = configs.load(track, method.recipe) if is_name else copy.deepcopy(method.recipe)
        data = configs.load(track, "paper").data.to_dict()
        shared = {f"data.{key}": value for key, value in data.items()} | dict(self.overrides)
        known = set(configs.keys(config))
        return configs.override(config, {k: v for k, v in shared.items() if k in known})

    def job(self, method: Method, data: DataSet, column: Column, seed: int) -> Job:
        config = self.base(method)
        method.change(config)
        configs.override(config, {**data.overrides, **column.overrides, "seed": seed})
        column.change(config)
        if "emitter_seed" in config.data and "data.emitter_seed" not in self.overrides:
            config.data.emitter_seed = seed  # So that the intervals include that draw.
        resolve = TRACKS[self.table.track].resolve
        usual = cells.on_training_set if column.measure == "training" else cells.train_and_sweep
        trained = resolve(config)
        return Job(trained, resolve(configs.override(config, data.in_test)), method.run or usual)


def _choose(wanted: Sequence[str], known: Sequence[str], what: str) -> None:
    for name in wanted:
        check_choice(what, name, known)


def _own_rows(name: str, config: Any, tracks: Sequence[str]) -> dict[str, Method]:
    """A user's config as a row, for each of the tracks that it fits."""
    rows, errors = {}, []
    for track in tracks:
        try:
            is_name = isinstance(config, str | Path)
            own = configs.load(track, str(config)) if is_name else ConfigDict(config)
            if TRACKS[track].recipe(settings.resolve(own, track)).SIMULATES:
                raise UserError(f"{name} simulates its own data. Start it from another recipe.")
            rows[track] = Method(name, own)
        except UserError as error:
            errors.append(error)
    if not rows:
        # That it does not fit the other track is no news.
        raise min(errors, key=lambda error: " is not a " in str(error))
    return rows


def plan(
    tables: Sequence[str] = (),
    *,
    scale: str = "reduced",
    rows: Mapping[str, Any] = NONE,
    overrides: Overrides = NONE,
    seeds: int | None = None,
    methods: Sequence[str] = (),
    sets: Sequence[str] = (),
) -> list[Plan]:
    """Checks a request before anything runs. The arguments are those of `reproduce`."""
    _choose([scale], list(TABLES), "--scale")
    _choose(tables, list(TABLES[scale]), "A table")
    chosen = [TABLES[scale][name] for name in dict.fromkeys(tables or TABLES[scale])]
    _choose(
        methods, sorted({m.name for table in chosen for m in table.methods}), "One of --methods"
    )
    _choose(sets, sorted({data.name for table in chosen for data in table.sets}), "One of --sets")
    if seeds is not None and seeds < 1:
        raise UserError(f"--seeds is {seeds}. Make it a whole number from 1 up.")
    if fixed := [key for key in overrides if key in (*_SET_BY_TABLES, "data", "sweep")]:
        raise UserError(f"Each table sets config.{fixed[0]} itself. Leave it out.")
    tracks = sorted({table.track for table in chosen})
    own = [_own_rows(name, config, tracks) for name, config in rows.items()]

    plans, used = [], set[str]()
    for table in chosen:
        kept = [method for method in table.methods if not methods or method.name in methods]
        kept += [row[table.track] for row in own if table.track in row]
        if len({method.name for method in kept}) < len(kept):
            raise UserError(f"Two rows of {table.name} have one name. Rename your config.")
        data = tuple(data for data in table.sets if not sets or data.name in sets)
        sizes = SCALES[table.track][scale]
        table = table._replace(methods=tuple(kept), sets=data)
        draft = Plan(table, scale, {**sizes.overrides, **overrides}, range(0))
        if kept and data:
            bases = [draft.base(method) for method in kept]
            used.update(key for base in bases for key in configs.keys(base))
            first = int(bases[0].seed) if "seed" in overrides else 0
            plans.append(draft._replace(seeds=range(first, first + (seeds or sizes.seeds))))
            for method in kept:
                job = draft.job(method, data[0], table.columns[0], first)
                job.training()
                if "views" in job.config:
                    build_method(job.config)
    if not plans:
        raise UserError("No table has both those methods and those sets. Leave one flag out.")
    if unused := [key for key in overrides if key not in used]:
        _choose(unused, sorted(used), "A key of --config")
    return plans


def _rows(plan: Plan, data: DataSet, method: Method, workdir: Path) -> Iterator[Row]:
    table, runs = plan.table, list[list[cells.Result]]()
    for column in table.columns:
        runs.append(results := [])
        for seed in plan.seeds:
            job = plan.job(method, data, column, seed)
            where = f", {column.name}" if column.overrides else ""
            line = f"{table.name}: {method.name}, {data.name}{where}, seed {seed}"
            results.append(job.result(workdir, functools.partial(print, line, file=sys.stderr)))

    def score(column: Column, results: list[cells.Result], name: str | None) -> scores.Score:
        if column.measure in ("parameters", "multiply-adds"):
            return scores.size(job.config, column.measure)
        if column.measure == "seconds":
            return scores.seconds(results)
        return scores.accuracy(results, column, name)

    def under(protocol: str, result: cells.Result) -> cells.Result:
        """A score on the training set has no protocol, and stands under both."""
        return result._replace(sweep=result.sweep.by_protocol().get(protocol, result.sweep))

    classes = runs[0][0].sweep.classes
    for protocol in PROTOCOLS if table.track == "pdw" else [""]:
        each = ([under(protocol, result) for result in own] for own in runs)
        pairs = list(zip(table.columns, each, strict=True))
        sweep = Sweep(classes, [scores.pooled([r.sweep for r in own], c) for c, own in pairs])
        for name in classes if table.by_class else [None]:
            title = f"{method.name}: {name}" if name else method.name
            found = [score(column, own, name) for column, own in pairs]
            yield Row(data.name, title, found, sweep, job.config, protocol)


def run(plans: Sequence[Plan], workdir: PathLike) -> Iterator[Results]:
    """Yields each table as it is finished and written. The report comes after the last."""
    from trisl_jax.reproduce import pages  # matplotlib is slow to import.

    workdir, finished = Path(workdir), []
    names = [f"{name}{suffix}" for name in TABLES["paper"] for suffix in pages.SUFFIXES]
    outputs = ["cells", "runs", pages.REPORT, *names]
    with Claim(workdir / "reproduce.json", {"format": 1}, outputs).held():
        for own in plans:
            pairs = [
                (data, method) for data in own.table.sets for method in own.table.rows_of(data)
            ]
            # A user's rows run first, as a mistake is most likely there.
            order = sorted(range(len(pairs)), key=lambda n: isinstance(pairs[n][1].recipe, str))
            found = {n: list(_rows(own, *pairs[n], workdir)) for n in order}
            rows = [row for n in range(len(pairs)) for row in found[n]]
            if rows:
                finished.append(Results(own.table, own.scale, own.overrides, own.seeds, rows))
                pages.write_table(finished[-1], workdir)
                yield finished[-1]
        pages.write_report(finished, workdir)


def reproduce(
    tables: Sequence[str] = (), workdir: PathLike = "trisl-reproduce", **options: Any
) -> list[Results]:
    """Runs the named tables, or all, and writes each beside the paper's into `workdir`.

    Finished runs are kept there, so the same call goes on where it stopped.

    Args:
        tables: Names from `TABLES["reduced"]`.
        workdir: The folder for the results.
        scale: "reduced", for two cores, or "paper".
        rows: Your own configs or config files, by name. Each joins the tables of its track.
        overrides: Dotted keys to set in every method that has them, such as `steps`.
        seeds: How many; by default, the scale's own number.
        methods, sets: If given, only these rows and these sets of data.

    Returns:
        The results of each table. `to_frame(results.records())` makes a DataFrame of one.

    >>> only = {"methods": ["Matched-filter bank"], "sets": ["fixed"]}
    >>> (table,) = reproduce(["lpi-table3"], "tables", overrides={"sweep.per_class": 1}, **only)
    >>> len(table.records())
    3
    """
    return list(run(plan(tables, **options), workdir))
