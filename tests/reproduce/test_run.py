import csv
import functools
from pathlib import Path

import jax
import pytest

from trisl_jax import configs
from trisl_jax.reproduce import TABLES, cells, pages, run
from trisl_jax.training import own_code

MINE = """
from trisl_jax import configs

def get_config():
    config = configs.load("lpi", "paper")
    config.image.window_length = 256
    return config
"""
FEW = (
    "--config.data.classes=CW,LFM --config.data.labelled=4 --config.data.unlabelled=2 "
    "--config.sweep.per_class=5 --sets=fixed --workdir=out"
)


def test_the_list_names_every_table_with_its_methods_and_cost(trisl):
    status, out, _ = trisl("reproduce --list")
    assert (status, out.count("min on one core")) == (0, len(TABLES["reduced"]))
    assert "AlexNet; ResNet; ConvNet; VGG; SimCLR; BYOL; MoCo; RSCN; BABN; TriSCL" in out
    assert not list(Path().iterdir())


@pytest.mark.parametrize("scale", TABLES)
def test_a_tables_rows_share_their_data_and_the_papers_figures_fit_it(scale):
    for plan in run.plan(scale=scale):
        table = plan.table
        jobs = [plan.job(method, table.sets[0], table.columns[0], 0) for method in table.methods]
        for job in jobs:
            assert job.test["sweep"] == jobs[0].test["sweep"]
            assert job.config["data"] | {"unlabelled": 0} == jobs[0].config["data"] | {
                "unlabelled": 0
            }
        for name, figures in table.published.items():
            assert name.split(": ")[0] in [method.name for method in table.methods]
            assert len(figures) == len(table.columns)


def test_a_users_row_joins_a_table_and_only_changed_cells_run_again(trisl, monkeypatch):
    figure = TABLES["reduced"]["lpi-figure8"]
    monkeypatch.setitem(
        TABLES["reduced"],
        figure.name,
        figure._replace(methods=figure.methods[:1], published={"MSST + DWT + SSVM": (None, 99)}),
    )
    Path("=<b>.py").write_text(MINE)
    command = f"reproduce lpi-figure8 --config==<b>.py {FEW}"
    status, out, err = trisl(command)
    assert (status, err.count("seed 0")) == (0, 4)
    rows = list(csv.DictReader(Path("out/lpi-figure8.csv").read_text("utf-8").splitlines()))
    assert [(row["method"], row["paper"]) for row in rows] == [
        *(("MSST + DWT + SSVM", figure) for figure in ("", "99")),
        *[("'=<b>", "")] * 2,
    ]
    assert float(rows[1]["ours"]) >= 90
    assert r"=\<b\>" in Path("out/lpi-figure8.md").read_text("utf-8")
    assert "=&lt;b&gt;" in Path("out/report.html").read_text("utf-8")
    assert Path("out/lpi-figure8.pdf").read_bytes().startswith(b"%PDF")

    _, again, err = trisl(command)
    assert (again, err.count("seed 0")) == (out, 0)
    Path("=<b>.py").write_text(MINE.replace("256", "128"))
    assert trisl(command)[2].count("seed 0") == 2


def test_many_runs_do_not_keep_all_their_compiled_code(monkeypatch, tmp_path):
    cleared = []
    monkeypatch.setattr(cells, "_RUNS_KEPT_COMPILED", 2)
    monkeypatch.setattr(jax, "clear_caches", lambda: cleared.append(True))
    only = {"methods": ["Matched-filter bank"], "sets": ["fixed"], "seeds": 2}
    for _ in range(2):  # The second time, all six are kept.
        run.reproduce(["lpi-table3"], tmp_path / "out", overrides={"sweep.per_class": 1}, **only)
    assert len(cleared) == 3


@pytest.mark.parametrize("name", ["triscl-table3", "triscl-figure10", "lpi-figure7", "lpi-table3"])
def test_every_kind_of_table_can_be_drawn(name, tmp_path):
    plain = {m.run.__name__: m for t in TABLES["paper"].values() for m in t.methods if m.run}
    (plan,) = run.plan([name], seeds=2, sets=["fixed"], overrides={"sweep.per_class": 2})
    # Any quick method serves, under the name of one that has published figures.
    quick = plain["matched_filter_bank"]
    if plan.table.track == "pdw":
        bank = run.plan(["lpi-table3"])[0]
        job = bank.job(quick, bank.table.sets[0], bank.table.columns[0], 0)
        sweep = job.run(job.config, job.test, tmp_path)
        cell = sweep.cells[0]._replace(condition={"missing": 0.3, "false": 0.0})
        quick = quick._replace(run=lambda *_: sweep._replace(cells=[cell]))
    quick = quick._replace(name=plan.table.methods[0].name)
    (results,) = run.run([plan._replace(table=plan.table._replace(methods=(quick,)))], tmp_path)
    rows = 2 if plan.table.track == "pdw" else 9 if plan.table.by_class else 1
    assert len(results.records()) == len(plan.table.columns) * rows
    if plan.table.track == "pdw":
        assert {record["protocol"] for record in results.records()} == {"strict", "paper"}
    assert all(axes.get_xlabel() for axes in pages.figure(results).axes)
    if name == "triscl-table3":
        assert [row["parameters"] for row in results.readable()] == ["18,710", "56,093", "56,093"]


def fingerprint(source, **options):
    exec(source, names := {"__name__": "<run_path>"})
    config = configs.load("pdw", "paper")
    config.losses.mine = {"fn": functools.partial(names["loss"], **options)}
    (plan,) = run.plan(["triscl-table5"], rows={"mine": config})
    table = plan.table
    return plan.job(table.methods[-1], table.sets[0], table.columns[0], 0).training()


def test_a_change_to_anything_that_a_users_loss_reads_is_another_cell():
    source = (
        "import jax.numpy as jnp\nGAIN = 2\ndef helper(z): return jnp.mean(z ** 2)\n"
        "def loss(branches, shift=0): return GAIN * helper(branches['tail']['logits']) + shift"
    )
    edits = [("GAIN = 2", "GAIN = 3"), ("** 2", "** 4"), ("mean", "sum"), ("shift=0", "shift=1")]
    changed = [fingerprint(source.replace(*edit)) for edit in edits] + [
        fingerprint(source, shift=5)
    ]
    assert fingerprint(source) == fingerprint(source)
    assert len({fingerprint(source), *changed}) == 6


@pytest.mark.parametrize(
    "source",
    [
        "W = {'a': 1.5, 'b': 2.5, 'c': N}\ndef loss(b): return W['c']",
        "W = [2, 3, N]\ndef loss(b): return W[2]",
        "class S:\n    m = N\ndef loss(b): return S.m",
        "class L:\n    def __init__(s): s.m = N\n    def __call__(s, b): return s.m\nloss = L()",
        "def lpi_noise(): return N\ndef loss(b): return lpi_noise()",
        "import jax\n@jax.jit\ndef inner(x): return x * N\ndef loss(b): return inner(1)",
        "import sys, time\ndef loss(b): return N * (sys.maxsize > time.time())",
        "import jax.numpy as jnp\nW = jnp.zeros(N)\ndef loss(b): return W.size",
        "import flax.linen as nn\nclass M(nn.Module):\n    w: int = N\ndef loss(b): return M().w",
    ],
)
def test_however_it_is_written_equal_code_is_one_cell_and_edited_code_another(source):
    first, again, edited = (fingerprint(source.replace("N", n)) for n in "223")
    assert first == again != edited


def test_a_function_given_as_an_option_counts_too():
    def print_of(term):
        config = configs.load("pdw", "paper")
        config.losses.mine = {"fn": "trisl_jax.training.terms:during", "span": (0, 1), "term": term}
        (plan,) = run.plan(["triscl-table5"], rows={"mine": config})
        return plan.job(plan.table.methods[-1], plan.table.sets[0], plan.table.columns[0], 0)

    def constant(value):
        return lambda branches: value

    one, two = constant(1), constant(2)
    assert print_of(one).training() != print_of(two).training()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("triscl-table22", "Did you mean triscl-table2"),
        ("--methods=Moco", "Did you mean MoCo"),
        ("--scale=huge", "reduced, paper"),
        ("--seeds=0", "from 1 up"),
        ("triscl-table5 --config.stepz=3", "Did you mean steps"),
        ("triscl-table5 --config.steps=0", "from 1 up"),
        ("triscl-table5 --config.data.fixed=False", "sets config.data.fixed itself"),
        ("triscl-table5 --config=lpi_net", "no pdw config"),
        ("lpi-table4 --config=waveforms", "simulates its own data"),
        ("lpi-table4 --workdir=.", "already exists"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(trisl, line, message):
    Path("report.html").write_text("mine")
    status, out, err = trisl(f"reproduce {line}")
    assert (status, out, [path.name for path in Path().iterdir()]) == (1, "", ["report.html"])
    assert message in err


def test_a_changed_library_runs_a_cell_again_and_a_changed_log_does_not(monkeypatch):
    def print_of(**overrides):
        (plan,) = run.plan(["triscl-table5"], overrides=overrides)
        table = plan.table
        return plan.job(table.methods[-1], table.sets[0], table.columns[0], 0).training()

    before = print_of()
    assert print_of(log_every=7) == before
    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda p: read(p) + b"#" * (p.name == "losses.py"))
    monkeypatch.setattr(own_code, "library_fingerprint", own_code.library_fingerprint.__wrapped__)
    assert print_of() != before
