import csv
import io
import json
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import lpi
from lpi.detection import search
from lpi.models.waveforms import Waveforms
from lpi.records import PulseRecord
from trisl_jax._host import progress
from trisl_jax.errors import UserError

BLOCK = 1000
PREDICT = "lpi predict a.cf32 --sample_rate=1e6"
CODE = {"chips": 64, "period_s": 3.84e-6, "mirrored": True, "fit": 0.98, "code": [0, 1]}


@pytest.fixture
def scene(trisl, monkeypatch):
    """Twenty blocks of three pulses each. It gives a table of what to call before a block."""
    np.ones(20 * BLOCK, np.complex64).tofile("a.cf32")
    before = {}

    def scan(recording):
        for first in range(0, recording.length, BLOCK):
            iq = recording.read(first, first + BLOCK)
            before.get(first // BLOCK, lambda: None)()
            yield from (recording.pulse(iq[:100], first + start) for start in (100, 400, 700))

    def describe(self, pulses, **options):
        empty = dict.fromkeys(PulseRecord.__annotations__) | {"confidence": 0.9, "channel": 0}
        return [
            empty
            | {"start_s": pulse.offset / 1e6, "width_s": 1e-4}
            | dict.fromkeys(("label", "closest"), "P4" if pulse.offset % BLOCK == 400 else "CW")
            | (CODE if pulse.offset % BLOCK == 400 else {})
            for pulse in pulses
        ]

    monkeypatch.setattr(search, "scan", scan)
    monkeypatch.setattr(Waveforms, "describe", describe)
    return before


def interrupt():
    raise KeyboardInterrupt


def test_a_table_is_printed_as_it_goes_and_ends_with_a_count(trisl, scene, capsys, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_S", 0)
    monkeypatch.setattr(progress, "LINE_EVERY_S", 0)
    early = []
    scene[2] = lambda: early.extend(capsys.readouterr())
    status, out, _ = trisl(PREDICT)
    scene.clear()
    header, _, *rows = early[0].splitlines()
    assert len(rows) == 6
    assert "a.cf32: 10%, 6 found" in early[1].splitlines()[-1]
    assert rows[1].index("400 µs") == rows[3].index("1.1 ms") == header.index("start")
    assert rows[1][header.index("details") :] == "64 chips, code 01, period 3.84 µs, mirrored"
    assert (status, out.splitlines()[-1]) == (0, "60 signals: 40 CW, 20 P4")

    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "120")
    lines = trisl(PREDICT)[1].splitlines()
    assert (max(map(len, lines)), lines[4].strip()) == (120, "period 3.84 µs, mirrored")


def test_progress_on_a_terminal_is_wiped_before_each_row(trisl, scene, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_S", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setattr(sys, "stderr", sys.stdout)
    out = trisl(f"{PREDICT} --format=json")[1]
    assert "\ra.cf32: 50%, 30 found" in out
    shown = "".join(line.rpartition("\r\x1b[K")[2] for line in out.split("\n"))
    assert len(json.loads(shown)) == 60


def test_an_interrupt_keeps_what_is_done(trisl, scene):
    scene[5] = interrupt
    files = "--annotations=b.sigmf-meta --pdw_table=b.csv --plot=b.svg"
    status, out, err = trisl(f"{PREDICT} --format=json {files}")
    starts = [block * BLOCK + start for block in range(5) for start in (100, 400, 700)]
    assert (status, [round(r["start_s"] * 1e6) for r in json.loads(out)]) == (130, starts)
    note = "The results are partial: 15 from the first 5 ms of a.cf32."
    assert note in err
    assert note in Path("b.svg").read_text()
    meta = json.loads(Path("b.sigmf-meta").read_text())
    assert [own["core:sample_start"] for own in meta["annotations"]] == starts
    assert meta["global"]["trisl:partial"] == note
    assert len(Path("b.csv").read_text().split()) == 1 + 15

    rows = list(csv.DictReader(io.StringIO(trisl(f"{PREDICT} --format=csv")[1])))
    assert [(row["label"], row["code"]) for row in rows] == [
        ("CW", ""),
        ("P4", "0 1"),
        ("CW", ""),
    ] * 5
    scene[0] = interrupt
    assert trisl(f"{PREDICT} --format=json")[:2] == (130, "[]\n")


def test_an_interrupt_never_cuts_a_row(trisl, scene, monkeypatch):
    class Interrupted(io.StringIO):
        def write(self, text):
            if '"start_s": 0.0004' in text:
                signal.raise_signal(signal.SIGINT)
            return super().write(text)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(sys, "stdout", out := Interrupted())
    assert trisl(f"{PREDICT} --format=json")[0] == 130
    signal.signal(signal.SIGINT, handler)
    assert [record["label"] for record in json.loads(out.getvalue())][:2] == ["CW", "P4"]


def test_a_closed_pipe_still_leaves_the_files(trisl, scene, monkeypatch):
    class Head(io.StringIO):
        def flush(self):
            if "1.7 ms" in self.getvalue():
                raise BrokenPipeError

    monkeypatch.setattr(sys, "stdout", Head())
    status, _, err = trisl(f"{PREDICT} --pdw_table=b.csv")
    assert (status, len(Path("b.csv").read_text().split())) == (1, 1 + 6)
    assert "partial: 6 from the first 1.7 ms of a.cf32" in err


def test_damage_in_a_file_comes_after_the_records_before_it(trisl, scene):
    np.append(np.ones(3 * BLOCK), [np.nan] * BLOCK).astype(np.complex64).tofile("a.cf32")
    status, out, err = trisl(f"{PREDICT} --format=json")
    assert (status, len(json.loads(out))) == (1, 9)
    assert "NaN" in err
    assert "partial: 9 from the first 3 ms" in err
    records = lpi.stream("a.cf32", sample_rate_hz=1e6)
    assert [next(records)["label"] for _ in range(9)] == ["CW", "P4", "CW"] * 3
    with pytest.raises(UserError, match="NaN"):
        next(records)


def test_further_pulses_in_a_row_get_lines_of_their_own_but_no_csv_row(trisl, scene, monkeypatch):
    lone = Waveforms.describe

    def describe(self, pulses, **options):
        return [own | {"overlapping": [own | CODE]} for own in lone(self, pulses)]

    monkeypatch.setattr(Waveforms, "describe", describe)
    lpi.write_pulses("x.npz", np.ones((2, 100), complex), 1e6, ["", ""])
    assert trisl("lpi predict x.npz")[1].count("in the row above, 64 chips") == 2
    rows = csv.DictReader(io.StringIO(trisl("lpi predict x.npz --format=csv")[1]))
    assert [json.loads(row["overlapping"])[0]["chips"] for row in rows] == [64, 64]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_text_is_read_in_the_encoding_that_is_named(trisl, scene, encoding):
    rows = "".join(f"{n / 2},{n % 7 / 10}\n" for n in range(BLOCK))
    Path("scope.csv").write_text(f"Time (µs),CH1 (V)\n{rows}", encoding)
    assert "--encoding=" in trisl("lpi predict scope.csv")[2]
    assert "not a known text encoding" in trisl("lpi predict scope.csv --encoding=morse")[2]
    assert trisl(f"lpi predict scope.csv --encoding={encoding} --annotations=b.sigmf-meta")[0] == 0
    assert next(lpi.read_pulses("scope.csv", encoding=encoding)).sample_rate_hz == 2e6
    assert len(lpi.predict("scope.csv", encoding=encoding)) == 3
