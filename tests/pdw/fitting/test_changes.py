"""Trains that change: where the timeline cuts them, and what plain `predict` still says."""

import numpy as np
import pytest

LEVELS = np.array([-1, -0.45, 0.2, 1])
RAMP = np.linspace(-1, 1, 20)


def sine(period):
    return np.sin(2 * np.pi * np.arange(900) / period)


MODES = {
    "order": (LEVELS[[0, 2, 1, 3]], LEVELS[[0, 3, 1, 2]]),
    "period": (sine(80), sine(50)),
    "centre": (sine(90), sine(90) + 0.8),
    "direction": (RAMP, -RAMP),
    "dwell": (np.repeat(LEVELS[1:], 50), np.repeat(LEVELS[1:], 20)),
    "stagger to dwell": (LEVELS[1:], np.repeat(LEVELS[1:], 30)),
}


@pytest.mark.parametrize("name", ["pri", "rf"])
@pytest.mark.parametrize("change", MODES)
def test_a_change_of_pattern_among_the_same_values(predict, received, change, name):
    first, second = MODES[change]
    shape = np.append(np.resize(first, 700), np.resize(second, 900))
    values = {"pri": 100} | {name: {"pri": 100 + 25 * shape, "rf": 9400 + 190 * shape}[name]}
    table = received(**values, sent=1600, loss=0.2, error=0.003, seed=1)
    starts = [segment["start"] for segment in predict(table, timeline=True)["segments"]]
    assert starts == pytest.approx([0, np.argmax(table.index >= 700)], abs=16)
    assert predict(table)[name]["label"] == "unknown"


def test_a_move_that_is_smaller_than_the_jitter(predict, received):
    pris = np.random.default_rng(0).uniform(0.6, 1.4, 2000) * np.repeat([100, 120], 1000)
    segments = predict(received(pris, sent=2000), timeline=True)["segments"]
    assert [segment["pri"]["mean"] for segment in segments] == pytest.approx([100, 120], 0.03)


def test_long_regular_dwells_are_one_mode(predict, received):
    table = received(np.repeat([75, 105, 125], 160), sent=1500, loss=0.2, error=0.003)
    (segment,) = predict(table, timeline=True)["segments"]
    assert segment["pri"]["dwell"] == pytest.approx(160, abs=2)


@pytest.mark.parametrize(("name", "values"), [("pri", [1000, 250]), ("rf", [9400, 9800])])
def test_only_what_changes_is_unknown(predict, received, name, values):
    sent = {"pri": 100, name: np.repeat(values, [400, 600])}
    record = predict(received(**sent, error=0.002))
    means = {"pri": pytest.approx(100, 1e-3), "rf": pytest.approx(9400, 1e-4)} | {name: None}
    assert {key: record[key]["mean"] for key in means} == means
    assert record["pw"]["label"] == "constant"
    assert "--timeline" in record["note"]


def test_a_segment_that_is_unknown_still_has_its_closest_mode(predict, received):
    table = received(np.random.default_rng(0).exponential(100, 1000))
    kind = predict(table)["pri"]["closest"]
    modes = {"mine": (kind, "constant", "constant")}
    (segment,) = predict(table, timeline=True, modes=modes)["segments"]
    assert (segment["label"], segment["closest"], segment["mode"]) == ("unknown", "mine", None)


def test_a_fade_at_the_end_is_no_change_of_hopping(predict, received):
    rng, levels = np.random.default_rng(2), [2987, 2996, 3000, 3017, 3029, 3036, 3049, 3061]
    table = received(rng.uniform(103, 145, 800), rng.choice(levels, 800), sent=800, error=0.006)
    record = predict(table[(table.index < 600) | (rng.random(800) < 0.45)])
    assert record["rf"]["levels"] == pytest.approx(levels, abs=1)
