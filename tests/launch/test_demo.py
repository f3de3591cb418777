import json
from pathlib import Path

import pytest

from trisl_jax.launch import demo

TINY_PDW = {"steps": 2, "data.labelled": 3, "data.unlabelled": 0, "sweep.per_class": 2}
TINY_PDW |= {"batch.labelled": 4, "batch.unlabelled": 4, "optimiser.name": "adamw"}
TINY_PDW |= {"sweep.missing": (0.0,), "sweep.false": ()}
TINY_LPI = {"data.labelled": 2, "data.unlabelled": 0, "sweep.per_class": 2}
TINY_LPI |= {"data.snr_db": (2.0,), "sweep.snr_db": (2.0,)}


@pytest.mark.slow
def test_the_demo_leaves_its_report_and_models_that_work(trisl, monkeypatch):
    monkeypatch.setattr(demo, "_PDW", demo._PDW | TINY_PDW)
    monkeypatch.setattr(demo, "_LPI", demo._LPI | TINY_LPI)
    monkeypatch.setattr(demo, "MOST_EXAMPLES", 2)
    monkeypatch.setattr(demo, "_BAND_SECONDS", 0.0008)
    status, out, _ = trisl("demo")
    assert all(f" {name} (" in out for name in ("LFM", "BPSK", "Costas", "CW"))
    assert (status, out.count("reduced run")) == (0, 2)
    page = Path("trisl-demo/report.html").read_text("utf-8")
    assert all(f"{track}: Accuracy" in page for track in ("pdw", "lpi"))
    assert all(Path("trisl-demo", name).stat().st_size > 1000 for name in demo._PICTURES)

    trisl("lpi simulate --config.data.classes=CW --config.data.snr_db=2 --output=x.npz")
    records = json.loads(trisl("lpi predict x.npz --model=trisl-demo/lpi --format=json")[1])
    assert {record["closest"] for record in records} == {"CW"}
