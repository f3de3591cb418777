import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import recordings
import signals

import lpi
from lpi.fitting import pooling
from trisl_jax.survey import survey


def sent(x, pulse, starts, seed=0):
    rng = np.random.default_rng(seed)
    for start in starts:
        x[start : start + len(pulse)] += pulse * np.exp(2j * np.pi * rng.random())
    return x


def noise(samples):
    return recordings.white(np.random.default_rng(0), samples)


def test_each_emitter_has_its_waveform_and_its_train(trisl):
    chirp = 3 * signals.from_frequency(np.linspace(-0.3, -0.2, 600))
    x = sent(noise(170_000), chirp, np.cumsum(np.resize([3100, 4300, 3700], 45)))
    x = sent(x, 3 * signals.from_frequency(np.full(400, 0.1)), range(700, 169_000, 4321))
    x = sent(x, 3 * signals.from_frequency(np.linspace(0.4, 0.3, 900)), [90_000])
    np.savez("band.npz", iq=x, sample_rate=1e7)
    status, out, _ = trisl("survey band.npz --format=json --report=a.html --pdw_table=a.csv")
    tone, sweep, rare = json.loads(out)
    assert (status, tone["waveform"]["label"], tone["pulses"]) == (0, "CW", 39)
    assert (tone["pri"]["mean"], tone["rf"]["mean"]) == pytest.approx((432.1, 1), rel=1e-3)
    assert (sweep["waveform"]["label"], sweep["rf"]["label"]) == ("LFM", "constant")
    assert sweep["pri"]["levels"] == pytest.approx([310, 370, 430], rel=1e-3)
    assert (sweep["rf"]["mean"], sweep["amplitude"]) == pytest.approx((-2.5, 9.5), rel=0.03)
    assert (rare["pulses"], rare["waveform"]["shape"]) == (1, "down")
    assert pd.read_csv("a.csv").emitter.value_counts().to_dict() == {1: 45, 0: 39, 2: 1}
    assert "stagger" in Path("a.html").read_text("utf-8")


def test_pulses_too_weak_to_measure_are_added_up():
    code = np.repeat(signals.barker(13), 92) * signals.from_frequency(np.full(1196, 0.13))
    x = sent(noise(150_000), 10 ** (-9.5 / 20) * code, range(2000, 148_000, 6000))
    waveform = max(survey(x, sample_rate_hz=1.0), key=lambda own: own["pulses"])["waveform"]
    assert (waveform["label"], waveform["chips"]) == ("BPSK", 13)
    assert waveform["width_s"] == pytest.approx(1196, rel=0.01)
    assert waveform["snr_db"] is None or waveform["snr_db"] == pytest.approx(-9.5, abs=1.5)


def test_pulses_that_disagree_name_no_waveform():
    pulses = [signals.from_frequency(np.linspace(0, band, 500)) for band in (0, 0.2)]
    records = lpi.predict(5 * np.stack(pulses) + noise(500), sample_rate_hz=1.0)
    assert pooling.pooled(records * 3, [], lpi.predict)["label"] == "unknown"
    assert pooling.pooled(records + 9 * records[1:], [], lpi.predict)["label"] == "LFM"


def test_a_batch_is_refused(trisl):
    np.savez("batch.npz", iq=noise(1000).reshape(2, -1) + 3, sample_rate=1.0)
    status, _, error = trisl("survey batch.npz")
    assert (status, "no arrival times" in error) == (1, True)
