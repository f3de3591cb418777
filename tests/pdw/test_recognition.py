"""The shipped models, on trains from a NumPy simulator that shares no code with the library's."""

import numpy as np
import pandas as pd
import pytest

from trisl_jax import configs, pdw
from trisl_jax.errors import UserError
from trisl_jax.pdw.models.timeline import one_edge_each

N = np.arange(3000)


def series(kind, low, high, rng):
    levels = low + (high - low) * np.array([0.1, 0.9, 0.35, 0.6])
    return {
        "constant": np.full(len(N), levels[2]),
        "stagger": levels[N % 4],
        "dwell_switch": levels[N // 20 % 4],
        "jitter": rng.uniform(low, high, len(N)),
        "periodic": low + (high - low) * (0.5 + 0.3 * np.sin(2 * np.pi * N / 50)),
        "sliding": np.linspace(levels[1], levels[0], 25)[N % 25],
        "hopping": rng.choice(levels, len(N)),
    }[kind]


def emitter(kinds, pulses=600, missing=0.0, false=0.0, seed=0):
    rng, ranges = np.random.default_rng(seed), [(20, 50), (4000, 5500), (1, 8)]
    x = np.column_stack([series(k, *r, rng) for k, r in zip(kinds, ranges, strict=True)])
    x *= 1 + rng.uniform(-1, 1, x.shape) * [0.01, 0.001, 0.01]
    x[:, 0] = np.cumsum(x[:, 0])
    x = x[rng.random(len(x)) >= missing]
    clutter = rng.uniform([0, 4000, 1], [x[-1, 0], 5500, 8], (int(false * len(x)), 3))
    x = np.concatenate([x, clutter])
    x = x[np.argsort(x[:, 0])]
    return np.column_stack([np.diff(x[:, 0], prepend=0), x[:, 1:]])[:pulses]


def kinds_of(record):
    return tuple(record[name] and record[name]["label"] for name in ("pri", "rf", "pw"))


SIX = configs.load("pdw").data.modes.to_dict()


@pytest.mark.parametrize("number", range(7))
def test_kinds_survive_loss_clutter_and_a_change_of_scale(number):
    kinds = tuple(pdw.KINDS[(number + step) % 7] for step in (0, 2, 5))
    x = emitter(kinds, missing=0.3, false=0.3, seed=number)
    plain, scaled = pdw.predict([x, x * [200, 0.5, 30]])
    assert kinds_of(plain) == kinds_of(scaled) == kinds
    assert plain["missing_ratio"] == pytest.approx(0.3, abs=0.06)


def test_the_numbers():
    first, second = pdw.predict(
        [
            emitter(("stagger", "dwell_switch", "jitter"), missing=0.3),
            emitter(("periodic", "sliding", "constant"), missing=0.3),
        ]
    )
    assert first["pri"]["levels"] == pytest.approx([23, 30.5, 38, 47], rel=0.005)
    assert (first["pri"]["period"], first["rf"]["dwell"]) == (4, 20)
    assert first["pri"]["mean"] == pytest.approx(34.6, rel=0.02)
    assert first["pw"]["jitter_width"] == pytest.approx(7, rel=0.05)
    assert (second["pri"]["period"], second["rf"]["period"]) == pytest.approx((50, 25), rel=0.05)
    assert second["pw"]["mean"] == pytest.approx(3.45, rel=0.002)


def test_a_scanning_quantised_emitter_without_units():
    rng = np.random.default_rng(0)
    toa = np.concatenate([4.0 * scan + 1.403e-4 * np.arange(60) for scan in range(10)])
    toa = np.round(toa[rng.random(600) > 0.4] / 5e-7) * 5e-7
    flicker = rng.choice(3, (2, len(toa)), p=[0.15, 0.7, 0.15])
    frame = pd.DataFrame(
        {"TOA": toa, "Freq": 5.6e9 + 4e6 * (flicker[0] > 0), "PW": 5e-7 * flicker[1]}
    )
    (record,) = pdw.predict(frame)
    assert kinds_of(record) == ("constant",) * 3
    assert (record["pri"]["unit"], record["pri"]["mean"]) == (None, pytest.approx(1.403e-4, 0.002))
    assert record["missing_ratio"] == pytest.approx(0.4, abs=0.05)
    assert kinds_of(pdw.predict(frame[["TOA"]])[0]) == ("constant", None, None)


@pytest.mark.parametrize("pulses", [1, 2, 31])
def test_a_short_train_is_unknown(pulses):
    x = emitter(SIX["MODE4"], pulses)
    assert kinds_of(pdw.predict(x)[0]) == ("unknown",) * 3
    assert pdw.predict(x, "modes")[0]["label"] == "unknown"
    assert pdw.predict(x, timeline=True)[0]["segments"][0]["label"] == "unknown"


def test_two_emitters_in_one_train_are_unknown():
    a, b = emitter(SIX["MODE4"]), emitter(("stagger", "constant", "constant")) * [1, 1, 2]
    both = np.concatenate([np.column_stack([np.cumsum(x[:, 0]), x[:, 1:]]) for x in (a, b)])
    (record,) = pdw.predict(
        pd.DataFrame(both, columns=["toa_us", "rf_mhz", "pw_us"]), columns={"emitter": ""}
    )
    assert kinds_of(record) == ("unknown",) * 3
    assert "Deinterleave" in record["note"]


def test_modes_knows_its_six_and_no_other():
    trains = [emitter(kinds, 256, missing=0.6, false=0.4) for kinds in SIX.values()]
    stranger = emitter(("constant", "hopping", "constant"))
    labels = [record["label"] for record in pdw.predict([*trains, stranger], "modes")]
    assert labels == [*SIX, "unknown"]
    with pytest.raises(UserError, match="needs PW"):
        pdw.predict(stranger * [1, 1, np.nan], "modes")


@pytest.mark.parametrize("model", ["modes", "modulations"])
def test_the_timeline_finds_each_change(model):
    parts = {"MODE5": 700, "MODE2": 250, "MODE3": 1000}
    x = np.concatenate([emitter(SIX[name], n, 0.3, 0.3) for name, n in parts.items()])
    segments = pdw.predict(x, model, timeline=True)[0]["segments"]
    assert [segment["label"] for segment in segments] == list(parts)
    assert [segment["stop"] for segment in segments] == pytest.approx([700, 950, 1950], abs=16)


def test_windows_that_straddle_a_change_make_no_segment_of_their_own():
    assert one_edge_each(np.array([264, 872, 936, 1176])) == [264, 904, 1176]
    assert one_edge_each(np.array([], int)) == []


def test_a_mode_needs_all_three_parameters():
    x = emitter(SIX["MODE6"])
    assert [r["mode"] for r in pdw.predict([x, x * [1, np.nan, np.nan]])] == ["MODE6", None]


def test_one_train_without_rf_does_not_blank_it_for_all(tmp_path):
    x = emitter(SIX["MODE6"])
    trains = [pdw.PulseTrain(x, label="a"), pdw.PulseTrain(x * [1, np.nan, 1], label="b")]
    with pytest.raises(UserError, match="--columns=rf="):
        pdw.train(configs.load("pdw"), tmp_path, trains)


def test_a_frame_splits_into_runs_as_a_file_does():
    frame = pd.DataFrame({"toa_us": 100.0 * np.arange(400), "label": np.repeat([*"abab"], 100)})
    assert [train.label for train in pdw.TRACK.read_memory(frame)] == [*"abab"]


def test_the_default_recipe_learns_a_users_classes_and_calibrates(tmp_path):
    classes = {"steady": ("constant",) * 3, "agile": ("constant", "hopping", "constant")}
    trains = [
        pdw.PulseTrain(emitter(kinds, 200 + 9 * seed, seed=seed), label=name * (seed < 20))
        for name, kinds in classes.items()
        for seed in range(30)
    ]
    overrides = {"steps": 30, "batch.labelled": 8, "batch.unlabelled": 4, "optimiser.name": "adamw"}
    model = pdw.train(configs.load("pdw", "default", overrides), tmp_path, trains)
    tests = [*classes.values(), ("sliding", "constant", "constant")]
    records = pdw.predict([emitter(kinds, missing=0.4, seed=99) for kinds in tests], model)
    assert [record["label"] for record in records] == ["steady", "agile", "unknown"]
    assert records[0]["calibrated"]


def test_score_counts_the_answers_of_predict_and_not_the_networks_proposals():
    changing = np.concatenate([emitter(SIX["MODE4"]), emitter(SIX["MODE4"]) * [2, 1, 1]])
    trains = [pdw.PulseTrain(x, label="MODE4") for x in (emitter(SIX["MODE4"]), changing)]
    (cell,) = pdw.score("modulations", trains).cells
    assert pdw.load().run(trains).known.all()
    assert cell.decisions.known.tolist() == ["note" not in r for r in pdw.predict(trains)]
    assert cell.decisions.known.tolist() == [True, False]


def test_a_timeline_becomes_a_frame_with_a_row_for_each_segment():
    x = np.concatenate([emitter(SIX[name]) for name in ("MODE4", "MODE6")]) * [1, 1, np.nan]
    frame = pdw.to_frame(pdw.predict(x, timeline=True))
    assert frame["pri_label"].tolist() == ["constant", "jitter"]
    assert frame["pulses"].tolist() == [1200, 1200]
    assert not [name for name in frame if name.startswith("pw") or name == "segments"]


def test_a_classifier_also_names_the_mode_in_a_users_table():
    kinds = ("stagger", "hopping", "constant")
    (record,) = pdw.predict(emitter(kinds), "modes", modes={"mine": kinds})
    assert (record["label"], record["mode"]) == ("unknown", "mine")
    assert "mode" not in pdw.predict(emitter(kinds), "modes")[0]
