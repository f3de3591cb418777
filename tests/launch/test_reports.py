import base64
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np

import lpi
from trisl_jax import configs, pdw

NASTY = ["<script>alert(1)</script>", '_$x^"&雷达', "{{ 7 * 7 }}"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], {}
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        if data.strip():
            self.texts.setdefault(self.tags[-1], []).append(data.strip())

    def check(self, *headings):
        assert self.texts["h2"] == list(headings)
        assert "script" not in self.tags
        assert all(link.startswith(("#", "data:")) for link in self.links)
        files = [
            base64.b64decode(link.partition(",")[2]) for link in self.links if "base64" in link
        ]
        assert [file[:4] for file in files] == [b"\x89PNG", b"%PDF"] * self.tags.count("figure")
        assert files


SCORES = ("Accuracy", "Confusion", "Calibration", "Embedding map", "Config")


def test_train_sweep_and_predict_leave_pages_on_which_labels_stay_text(trisl):
    config = configs.load("lpi", "paper", {"data.classes": "CW,LFM,4FSK", "simulate.labelled": 6})
    lpi.write_pulses("x.npz", np.stack([p.iq for p in lpi.simulate(config)]), 2e8, NASTY * 6)
    assert trisl("lpi train --config=paper --data=x.npz --workdir=run")[0] == 0
    assert trisl("lpi sweep --model=run --data=x.npz --workdir=run")[0] == 0
    for name, own in (("report", ["Labels that were left out"]), ("sweep", [])):
        page = Page(f"run/{name}.html")
        page.check("Signals", *own, *SCORES)
        assert set(NASTY) <= set(page.texts["th"])
    assert "training examples" in Path("run/report.html").read_text("utf-8")

    assert trisl("lpi predict x.npz --model=run --report=p.html")[0] == 0
    Page("p.html").check("Answers", "Signals", "Embedding map", "Config")
    answers = {re.sub(r" \(\d+%\)", "", text) for text in Page("p.html").texts["td"]}
    assert set(NASTY) <= answers
    assert "Confidence is uncalibrated" in Page("p.html").texts["p"][0]
    assert "already exists" in trisl("lpi predict x.npz --report=p.html")[2]

    Path("run/report.html").write_text("my notes")
    status, _, err = trisl("lpi train --config=paper --data=x.npz --workdir=run")
    assert (status, Path("run/report.html").read_text()) == (0, "my notes")
    assert "stays" in err


def test_a_report_from_python_has_the_runs_learning_curves(tmp_path):
    sizes = {"steps": 20, "data.pulses": 64, "data.labelled": 4, "data.unlabelled": 0}
    pdw.train(configs.load("pdw", "paper_small", sizes | {"network.widths": (4, 8)}), tmp_path)
    pdw.report(tmp_path / "page.html", tmp_path)
    Page(tmp_path / "page.html").check("Signals", "Learning curves", *SCORES)
