"""A seeded sample of benchmarks/pdw_numbers.py, with shorter trains and other seeds."""

import numpy as np
import pandas as pd
import pytest

from trisl_jax.pdw.fitting import answers, segments


@pytest.mark.parametrize(("exact", "seeds", "most_wrong"), [(False, 100, 1), (True, 40, 0)])
def test_the_numbers_are_true(emitters, predict, exact, seeds, most_wrong):
    trains = {
        seed: emitters.draw_train(seed, most_pulses=2000, exact=exact) for seed in range(seeds)
    }
    judged = {
        seed: (train.truth, predict(train.table))
        for seed, train in trains.items()
        if train.shows_pattern and len(train.table) >= 256
    }
    assert len(judged) > seeds / 3
    assert [seed for seed, pair in judged.items() if emitters.is_surely_wrong(*pair)] == []
    assert sum(not emitters.is_right(*pair) for pair in judged.values()) <= most_wrong


@pytest.mark.parametrize("seed", range(4))
def test_the_timeline_parts_modes_that_differ_only_in_values(emitters, predict, seed):
    table, starts = emitters.draw_modes(seed)
    parts = predict(table, timeline=True)["segments"]
    found = [segment["start"] for segment in parts]
    assert found == pytest.approx(starts, abs=16)
    interval = np.median(np.diff(table["toa_us"]))
    assert [segment["start_time"] for segment in parts] == pytest.approx(
        table["toa_us"].to_numpy()[found], abs=interval / 1000
    )


def test_a_train_whose_head_changes_is_cut_before_it_is_described(emitters, predict, monkeypatch):
    table, starts = emitters.draw_modes(0)
    monkeypatch.setattr(segments, "_HEAD", starts[1] + 100)
    monkeypatch.setattr(segments, "_LONGEST_PART", 1024)
    described, describe = [], segments.describe
    monkeypatch.setattr(segments, "describe", lambda p: described.append(p) or describe(p))
    found = [segment["start"] for segment in predict(table, timeline=True)["segments"]]
    assert found == pytest.approx(starts, abs=16)
    assert max(len(part.times) for part in described) < len(table)


def test_a_long_steady_train_is_described_once_for_its_timeline(predict, monkeypatch):
    rng = np.random.default_rng(0)
    pri, rf = np.resize([100.0, 130.0, 170.0], 3000), rng.normal(9000, 0.1, 3000)
    x = pd.DataFrame({"pri_us": pri, "rf_mhz": rf, "pw_us": 2.0})
    whole, described, describe = predict(x), [], segments.describe
    for module in (answers, segments):
        monkeypatch.setattr(module, "describe", lambda p: described.append(p) or describe(p))
    (segment,) = predict(x, timeline=True)["segments"]
    assert len(described) == 1
    assert segment["pri"]["levels"] == pytest.approx([100, 130, 170])
    assert all(segment[name] == whole[name] for name in ("pri", "rf", "pw", "missing_ratio"))
