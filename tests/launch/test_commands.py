import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import lpi
from trisl_jax import configs, pdw

OWN_FILE = """
import jax
import jax.numpy as jnp
from trisl_jax import configs

POWER = 2

def reverse(key, x, *, gain):
    return gain * x[::-1]

def agreement(branches, *, offset):
    apart = branches["reversed"]["embedding"] - branches["strong"]["embedding"]
    return offset + jnp.mean(apart**POWER)

def get_config():
    config = configs.load("pdw", "paper_small")
    config.steps, config.batch.labelled, config.batch.unlabelled = 62, 8, 8
    config.network.widths = (8, 16)
    config.optimiser.update(learning_rate=0.02, final=0.5)
    config.views.reversed = {"fn": "mine.py:reverse", "gain": 1.0}
    config.losses.agreement = {"fn": agreement, "weight": 0.5, "offset": 100.0}
    return config
"""


def test_help_is_everywhere_and_imports_no_jax():
    script = (
        "import sys; from trisl_jax.launch.main import run\n"
        "for verb in ('simulate', 'train', 'sweep', 'predict'): run(['lpi', verb, '--help'])\n"
        "run(['--help']); run(['demo', '-h']); run(['reproduce', '-h'])\n"
        "assert 'jax' not in sys.modules"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.count("Example: trisl") == 7


def test_a_researchers_own_view_and_loss_from_training_to_prediction(trisl):
    Path("mine.py").write_text(OWN_FILE)
    modes = {"a": ["constant", "jitter", "constant"], "=b": ["jitter", "constant", "jitter"]}
    two = f"--config.data.modes={modes}".replace(" ", "")
    assert trisl(f"pdw simulate --output=x.npz --config.data.pulses=64 {two}")[0] == 0
    assert trisl("pdw train --config=mine.py --data=x.npz --workdir=run")[0] == 0
    lines = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
    assert lines[-1]["step"] == 62
    assert 100 < lines[-1]["agreement"] < 101
    assert 50 < lines[-1]["loss"] < lines[0]["loss"]

    Path("mine.py").write_text(OWN_FILE.replace("POWER = 2", "POWER = 4"))
    assert "different run" in trisl("pdw train --config=mine.py --data=x.npz --workdir=run")[2]

    Path("mine.py").write_text("raise SystemExit('loading a model must run no code')")
    status, out, _ = trisl("pdw predict x.npz --model=run --format=json")
    records = json.loads(out)
    assert status == 0
    assert np.mean([r["label"] for r in records] == np.load("x.npz")["label"]) >= 0.9
    assert not records[0]["calibrated"]
    rows = csv.DictReader(io.StringIO(trisl("pdw predict x.npz --model=run --format=csv")[1]))
    assert {row["label"] for row in rows} == {"a", "'=b"}
    assert trisl("pdw sweep --model=run --data=x.npz --workdir=run")[0] == 0
    assert (
        float(next(csv.DictReader(Path("run/sweep.csv").read_text().splitlines()))["accuracy"])
        >= 0.9
    )

    Path("bare.csv").write_text("TOA,Freq,PW\n" + "".join(f"{30 * n},5000,2\n" for n in range(50)))
    assert "--units" in trisl("pdw predict bare.csv --model=run")[2]
    assert "pdw track" in trisl("lpi predict x.npz --model=run")[2]


def test_the_lpi_paper_recipe_from_simulation_to_prediction(trisl):
    small = "--config=paper --config.data.classes=CW,LFM,4FSK"
    assert trisl(f"lpi simulate {small} --config.simulate.unlabelled=5 --output=x.npz")[0] == 0
    assert trisl("lpi train --config=paper --data=x.npz --workdir=run")[0] == 0
    assert trisl(f"lpi simulate {small} --config.seed=1 --output=y.sigmf-meta")[0] == 0
    status, out, _ = trisl("lpi predict y.sigmf-meta --model=run --format=json --plot=y.png")
    assert (status, [r["label"] for r in json.loads(out)]) == (0, ["CW", "LFM", "4FSK"] * 20)
    assert Path("y.png").read_bytes().startswith(b"\x89PNG")

    sizes = "--config.data.labelled=6 --config.data.unlabelled=3 --config.sweep.per_class=20"
    assert trisl(f"lpi sweep {small} {sizes} --config.sweep.snr_db=-40,0 --workdir=sweep")[0] == 0
    deep, clear = csv.DictReader(Path("sweep/sweep.csv").read_text().splitlines())
    assert float(deep["accuracy"]) < 0.6
    assert float(clear["accuracy"]) == float(clear["accuracy LFM"]) == 1
    assert "different run" in trisl("lpi sweep --model=run --workdir=sweep")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pdw fly", "no command"),
        ("pdw train", "--workdir"),
        ("pdw train --workdir=w --speed=3", "speed"),
        ("pdw train --workdir=w --config=papre", "paper_small"),
        ("pdw train --workdir=w --config.stepz=3", "Did you mean steps"),
        ("pdw train --workdir=w --config.data.fixed False", "=VALUE"),
        ("pdw train --workdir=w --data=nan.npz", "nan.npz"),
        ("pdw train --workdir=w --data=flat.npz", "shape"),
        ("pdw train --workdir=w --data=good.npz", "0 class"),
        ("pdw train --workdir=w --data=good.npz --config.data.pulses=9", "no effect"),
        ("pdw simulate --output=good.npz", "already exists"),
        ("pdw sweep --model=modes --config.steps=3", "no effect"),
        ("pdw sweep --model=modes --config=paper", "not both"),
        ("pdw sweep --config.data.modes={'a':['jitter','jitter','jitter']}", "no effect"),
        ("lpi sweep --config=paper --config.data.snr_db=0", "sweep.snr_db"),
        ("lpi train --workdir=w --config=waveforms --config.data.channel=True", "no effect"),
        ("pdw predict", "Give a file"),
        ("pdw predict good.npz --format=xml", "table|json|csv"),
        ("pdw predict good.npz --model=nowhere", "modulations"),
        ("pdw predict good.npz --plot=good.npz", "already exists"),
        ("lpi train --workdir=w --data=good.npz", "good.npz"),
        ("lpi train --workdir=w --config=paper --config.data.classes=CW,AM", "Cannot simulate AM"),
        ("lpi train --workdir=w --config.svm.kernel=poly", "rbf, linear"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(trisl, tmp_path, line, message):
    np.savez("good.npz", pdw=np.ones((2, 40, 3)))
    np.savez("nan.npz", pdw=np.full((2, 40, 3), np.nan))
    np.savez("flat.npz", pdw=np.ones((2, 40)))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, err = trisl(line)
    assert (status, out) == (1, "")
    assert message in err
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_good_files_get_results_beside_a_bad_one(trisl):
    train = np.column_stack([np.resize([410, 470, 530], 300), np.full(300, 9200), np.full(300, 3)])
    pdw.write_trains("good.csv", train[None], ["[red]"])
    Path("empty.csv").touch()
    Path("modes.csv").write_text("Name;PRI;RF;PW\n[b]search;stagger;constant;constant\n")
    status, out, err = trisl("pdw predict empty.csv good.csv --modes=modes.csv --plot=p.pdf")
    assert status == 1
    assert "empty.csv is empty" in err
    assert "410, 470, 530 µs" in out
    assert "[b]search" in out
    assert Path("p.pdf").read_bytes().startswith(b"%PDF")


def test_from_the_iq_of_a_staggered_emitter_to_its_waveform_and_pri_kind(trisl):
    starts = np.cumsum(np.resize([4100, 5300, 4700], 60))
    iq = np.random.default_rng(0).normal(size=(starts[-1] + 4000, 2)) @ [1, 1j] / 2**0.5
    t = np.arange(600)
    iq[starts[:, None] + t] += 3 * np.exp(2j * np.pi * (0.05 * t + 0.2 * t**2 / 1200))
    iq.astype(np.complex64).tofile("capture.cf32")
    assert "--sample_rate" in trisl("lpi predict capture.cf32")[2]
    outputs = "--pdw_table=pulses.csv --annotations=found.sigmf-meta --format=json"
    status, out, _ = trisl(f"lpi predict capture.cf32 --sample_rate=10e6 {outputs}")
    pulses = json.loads(out)
    assert (status, [pulse["label"] for pulse in pulses]) == (0, ["LFM"] * 60)
    np.testing.assert_allclose([pulse["start_s"] * 10e6 for pulse in pulses], starts, atol=6)
    assert len(json.loads(Path("found.sigmf-meta").read_text())["annotations"]) == 60

    (emitter,) = json.loads(trisl("pdw predict pulses.csv --format=json")[1])
    assert (emitter["pri"]["label"], emitter["pw"]["label"]) == ("stagger", "constant")
    assert emitter["pri"]["levels"] == pytest.approx([410, 470, 530], rel=0.002)


def test_control_characters_in_a_users_text_never_reach_the_terminal(trisl, monkeypatch):
    names = ["\x1b]0;title\x07", "\x9b2J\r\u202e"]
    config = configs.load("lpi", "paper", {"data.classes": "CW,LFM", "simulate.labelled": 4})
    lpi.write_pulses("x.npz", np.stack([p.iq for p in lpi.simulate(config)]), 2e8, names * 4)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    for line in (
        "train --config=paper --data=x.npz --workdir=run --noreport",
        *(f"predict x.npz --model=run --format={style}" for style in ("table", "csv", "json")),
        "sweep --model=run --data=x.npz",
        "sweep --data=x.npz",
    ):
        monkeypatch.setenv("COLUMNS", "300")
        shown = re.sub(r"\x1b\[[0-9;]*m", "", "".join(trisl(f"lpi {line}")[1:]))  # Our own bold.
        assert "0;title" in shown
        assert not set(shown) & set("\x1b\x07\x9b\r\u202e")


@pytest.mark.parametrize("zeros", [np.zeros, jnp.zeros])
def test_running_out_of_memory_gets_a_message(trisl, monkeypatch, zeros):
    monkeypatch.setattr(pdw, "simulate", lambda config: zeros((2**30, 2**28), "uint8") + 1)
    status, _, err = trisl("pdw simulate --output=x.npz")
    assert (status, err.startswith("trisl: out of memory")) == (1, True)
