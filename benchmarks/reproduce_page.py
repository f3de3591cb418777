"""The runs behind docs/reproduce.md: writes docs/tables/ and the picture, and prints the summaries.

    python benchmarks/reproduce_page.py WORKDIR

The reduced tables take about four hours of one core, and the full-size networks about
five hours of two. It resumes. It does not write the page's verdicts: check them against the new
figures.
"""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from common import over_seeds, row

from trisl_jax import configs, pdw
from trisl_jax._host.files import write_csv, write_text
from trisl_jax.evaluation import plots
from trisl_jax.launch import runtime
from trisl_jax.nn import attention, pooling
from trisl_jax.pdw.models.protocols import PAPER, STRICT, of_model
from trisl_jax.reproduce import lpi_tables, pages, pdw_methods, reproduce, run
from trisl_jax.reproduce.results import Results, Row

DOCS = Path(__file__).parents[1] / "docs"
COMPARISON, TRISCL = "triscl-table2", pdw_methods.TRISCL.name
SEEDS = 10
"""For each table of pulse trains. With three, some intervals are wider than ±50 points."""
STRONGEST_RIVAL = "ResNet"
"""By the paper's own table."""
KINDS = ("missing", "false")
TIME_AXIS, BELOW_THE_PEAKS = 1, 0.9


def _runs(workdir: str) -> Iterator[tuple[str, Results]]:
    """Each finished table, with the name of its file."""
    tables, ours = run.TABLES["reduced"], (pdw_methods.OURS.name, pdw_methods.FOREST.name)
    compared = [method.name for method in pdw_methods.COMPARED]
    options = {"methods": compared, "sets": ["fixed"], "seeds": SEEDS}
    yield COMPARISON, reproduce([COMPARISON], workdir, **options)[0]
    (varied,) = reproduce([COMPARISON], workdir, sets=["varied"], seeds=SEEDS)
    yield f"{COMPARISON}-varied", varied
    for name, table in tables.items():
        if table.track == "lpi":
            yield name, reproduce([name], workdir)[0]
        elif name != COMPARISON:
            theirs = [method.name for method in table.methods if method.name not in ours]
            yield name, reproduce([name], workdir, methods=theirs, sets=["fixed"], seeds=SEEDS)[0]
    own = {"methods": [lpi_tables.PROPOSED.name], "sets": ["fixed"], "seeds": 1}
    for results in reproduce(["lpi-figure6", "lpi-table4"], workdir, scale="paper", **own):
        yield f"{results.table.name}-full", results
    rivals = own | {"methods": [TRISCL, STRONGEST_RIVAL]}
    yield f"{COMPARISON}-full", reproduce([COMPARISON], workdir, scale="paper", **rivals)[0]


def _by_seed(results: Results, own: Row, kind: str) -> np.ndarray:
    """Each seed's mean accuracy over the five ratios of missing, or of false, pulses."""
    pairs = zip(results.table.columns, own.sweep.cells, strict=True)
    hits = np.stack([cell.right for column, cell in pairs if column.name.startswith(kind)])
    return hits.reshape(len(hits), len(results.seeds), -1).mean(axis=(0, 2))


def _summarise(results: Results, baseline: Results | None = None) -> None:
    """With a baseline, each row less its TriSCL on the same seed, and so on the same emitters."""

    def cell(method: str, protocol: str, kind: str) -> str:
        shares = _by_seed(results, _row(results, method, protocol), kind)
        if baseline:
            shares -= _by_seed(baseline, _row(baseline, TRISCL, protocol), kind)
        return over_seeds(shares) if len(shares) > 1 else f"{100 * shares[0]:.1f}"

    tests = [(protocol, kind) for protocol in (PAPER, STRICT) for kind in KINDS]
    row(results.table.name, *(", ".join(test) for test in tests))
    for method in results.table.methods:
        row(method.name, *(cell(method.name, *test) for test in tests))


def _row(results: Results, method: str, protocol: str = "", data: str = "") -> Row:
    rows = (own for own in results.rows if (own.method, own.protocol) == (method, protocol))
    return next(own for own in rows if data in ("", own.data))


def _without_peaks(workdir: str) -> None:
    """The full-size TriSCL again, with a quantile for its channel attention's maximum over time."""

    def quantile(x: jax.Array, axis: int) -> jax.Array:
        is_over_time = axis == TIME_AXIS
        return jnp.quantile(x, BELOW_THE_PEAKS, axis) if is_over_time else pooling.peak(x, axis)

    (plan,) = run.plan([COMPARISON], scale="paper", methods=[TRISCL], sets=["fixed"])
    table = plan.table
    job = plan.job(table.methods[0], table.sets[0], table.columns[0], seed=0)
    model = pdw.load(Path(workdir, "runs", job.training()))
    trial = pdw.TRACK.trial(model, configs.override(model.config, {"sweep.per_class": 30}))
    jax.clear_caches()
    with mock.patch.object(attention, "peak", quantile):
        cells = [cell for cell in of_model(trial, model) if cell.protocol == PAPER]
    for kind in KINDS:
        shares = 100 * np.array([cell.right.mean() for cell in cells if cell.condition[kind]])
        row("Without peaks", kind, shares.round(), f"{shares.mean():.1f}")


def _picture(finished: Mapping[str, Results]) -> None:
    fixed, varied, lpi = (finished[n] for n in (COMPARISON, f"{COMPARISON}-varied", "lpi-figure6"))
    lost, default = "missing pulses (%)", pdw_methods.OURS.name
    protocols = {f"{name} protocol": _row(fixed, TRISCL, name) for name in (PAPER, STRICT)}
    modes = {name: _row(varied, name, STRICT) for name in (default, TRISCL, "RSCN")}
    names = (default, lpi_tables.PROPOSED.name, "LPI-Net")
    waveforms = {name: _row(lpi, name, data="varied") for name in names}
    panels = {
        "TriSCL on the fixed modes": (fixed, lost, protocols),
        "Varied modes, strict protocol": (varied, lost, modes),
        "Nine varied waveforms": (lpi, "SNR (dB)", waveforms),
    }
    figure, grid = plots.grid(3, columns=3, size=(3.7, 3.3))
    for axes, (title, (results, axis, rows)) in zip(grid, panels.items(), strict=True):
        for number, (name, own) in enumerate(rows.items()):
            pages.curve(axes, results, own, axis, plots.style(number, label=name))
        axes.set(title=f"{title} (reduced)", ylabel="accuracy (%)")
        axes.legend(fontsize=8, loc="best")
        axes.grid(alpha=0.3)
    plots.save_figure(figure, DOCS / "headline.png", overwrite=True)


def main(workdir: str) -> None:
    finished = dict(_runs(workdir))
    (DOCS / "tables").mkdir(exist_ok=True)
    for name, results in finished.items():
        with write_text(DOCS / "tables" / f"{name}.csv", overwrite=True) as stream:
            write_csv(stream, results.records())
        if results.table.columns == finished[COMPARISON].table.columns:
            _summarise(results, None if name.startswith(COMPARISON) else finished[COMPARISON])
    _picture(finished)
    reduced = _row(finished[COMPARISON], TRISCL, PAPER)
    first = (_by_seed(finished[COMPARISON], reduced, kind)[0] for kind in KINDS)
    row("Reduced, on the full-size run's emitters", *(f"{100 * share:.1f}" for share in first))
    _without_peaks(workdir)


if __name__ == "__main__":
    runtime.configure()
    main(sys.argv[1])
