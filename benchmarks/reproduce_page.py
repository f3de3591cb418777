"""The runs behind docs/reproduce.md: writes docs/tables/ and the picture, and prints the summaries.

    python benchmarks/reproduce_page.py WORKDIR

The reduced tables take about two and a half hours of one core, and the full-size networks about
five hours of two. It resumes. It does not write the page's verdicts: check them against the new
figures.
"""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from common import over_seeds, row

from trisl_jax._host.files import write_csv, write_text
from trisl_jax.evaluation import plots
from trisl_jax.launch import runtime
from trisl_jax.pdw.models.protocols import PAPER, STRICT
from trisl_jax.reproduce import lpi_tables, pages, pdw_methods, reproduce, run
from trisl_jax.reproduce.results import Results, Row

DOCS = Path(__file__).parents[1] / "docs"
COMPARISON, TRISCL = "triscl-table2", pdw_methods.TRISCL.name
COMPARISON_SEEDS, VARIED_SEEDS = 10, 3
STRONGEST_RIVAL = "ResNet"
"""By the paper's own table."""


def _runs(workdir: str) -> Iterator[tuple[str, Results]]:
    """Each finished table, with the name of its file."""
    tables, ours = run.TABLES["reduced"], (pdw_methods.OURS.name, pdw_methods.FOREST.name)
    compared = [method.name for method in pdw_methods.COMPARED]
    options = {"methods": compared, "sets": ["fixed"], "seeds": COMPARISON_SEEDS}
    yield COMPARISON, reproduce([COMPARISON], workdir, **options)[0]
    (varied,) = reproduce([COMPARISON], workdir, sets=["varied"], seeds=VARIED_SEEDS)
    yield f"{COMPARISON}-varied", varied
    for name, table in tables.items():
        if table.track == "lpi":
            yield name, reproduce([name], workdir)[0]
        elif name != COMPARISON:
            theirs = [method.name for method in table.methods if method.name not in ours]
            yield name, reproduce([name], workdir, methods=theirs, sets=["fixed"])[0]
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
            shares -= _by_seed(baseline, _row(baseline, TRISCL, protocol), kind)[: len(shares)]
        return over_seeds(shares) if len(shares) > 1 else f"{100 * shares[0]:.1f}"

    tests = [(protocol, kind) for protocol in (PAPER, STRICT) for kind in ("missing", "false")]
    row(results.table.name, *(", ".join(test) for test in tests))
    for method in results.table.methods:
        row(method.name, *(cell(method.name, *test) for test in tests))


def _row(results: Results, method: str, protocol: str = "", data: str = "") -> Row:
    rows = (own for own in results.rows if (own.method, own.protocol) == (method, protocol))
    return next(own for own in rows if data in ("", own.data))


def _picture(finished: Mapping[str, Results]) -> None:
    fixed, varied, lpi = (finished[n] for n in (COMPARISON, f"{COMPARISON}-varied", "lpi-figure6"))
    lost, default = "missing pulses (%)", pdw_methods.OURS.name
    protocols = {f"{name} protocol": _row(fixed, TRISCL, name) for name in (PAPER, STRICT)}
    modes = {name: _row(varied, name, STRICT) for name in (default, TRISCL, "MoCo")}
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


if __name__ == "__main__":
    runtime.configure()
    main(sys.argv[1])
