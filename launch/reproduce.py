"""`trisl reproduce`: the papers' tables."""

import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from trisl_jax.reproduce import run
from trisl_jax.reproduce.run import Plan

from . import runtime
from .arguments import Call
from .tables import print_table


def _names(text: str | None) -> list[str]:
    return [name.strip() for name in text.split(";")] if text else []


def _list(plans: Sequence[Plan]) -> None:
    for plan in plans:
        table, usual = plan.table, run.TABLES["reduced"][plan.table.name]
        trainings = len({str(column.overrides) for column in table.columns}) * len(plan.seeds)
        trainings *= sum(len(table.rows_of(data)) for data in table.sets)
        cost = f"{trainings} runs"
        if table == usual and plan.is_usual():
            cost += f", about {table.minutes} min on one core"
        print(f"{table.name}: {table.title} ({cost})")
        names = "; ".join(method.name for method in table.methods)
        print(textwrap.fill(names, 96, initial_indent="    ", subsequent_indent="    "))
    print("\nTables share runs, so several together cost less than their sum.")


def reproduce(call: Call) -> None:
    flags = call.flags
    stems = [Path(name).stem for name in flags.config]
    names = stems if len(set(stems)) == len(stems) else flags.config
    plans = run.plan(
        call.files,
        scale=flags.scale or "reduced",
        rows=dict(zip(names, flags.config, strict=True)),
        overrides=call.overrides,
        seeds=flags.seeds,
        methods=_names(flags.methods),
        sets=_names(flags.sets),
    )
    if flags.list:
        _list(plans)
        return
    bases = [plan.base(method) for plan in plans for method in plan.table.methods]
    runtime.use_cores(size for base in bases for size in base.get("batch", {}).values())
    workdir = flags.workdir or "trisl-reproduce"
    for results in run.run(plans, workdir):
        print_table(results.readable(), f"{results.table.name}: {results.table.title}")
        print(f"\n{textwrap.fill(results.caption(), 96)}", flush=True)
    print(f"Wrote each table, and report.html, to {workdir}", file=sys.stderr)
