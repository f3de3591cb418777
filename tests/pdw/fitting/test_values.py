"""The kinds and numbers of RF and PW, and values that no receiver gives."""

import json

import numpy as np
import pandas as pd
import pytest

from trisl_jax.errors import UserError

LEVELS = [9000, 9200, 9100]


@pytest.mark.parametrize("period", [13.3, 26.9])
def test_a_sinusoids_period_need_not_be_whole(predict, received, period):
    sine = 9400 + 100 * np.sin(2 * np.pi * np.arange(1000) / period)
    rf = predict(received(100, sine, error=0.004))["rf"]
    assert (rf["label"], rf["period"]) == ("periodic", pytest.approx(period, abs=0.11))


@pytest.mark.parametrize(("beam", "dwell"), [((20, 985), None), ((70, 985), 25)])
def test_a_dwell_is_given_only_if_a_scan_shows_it(predict, received, beam, dwell):
    rf = predict(received(100, np.repeat(LEVELS, 25), sent=30_000, beam=beam, error=0.002))["rf"]
    assert (rf["levels"], rf["dwell"]) == (pytest.approx(sorted(LEVELS), 1e-4), dwell)


@pytest.mark.parametrize(("sentinel", "share"), [(65535, 0.05), (1, 0.1), (3.4e38, 0.05)])
def test_a_value_for_unmeasured_is_no_level(predict, received, sentinel, share):
    table = received(100, np.repeat(LEVELS, 40), sent=1200)
    table.loc[np.random.default_rng(0).random(1200) < share, "rf_mhz"] = sentinel
    rf = predict(table)["rf"]
    assert (rf["levels"], rf["dwell"]) == (pytest.approx(sorted(LEVELS)), pytest.approx(40, abs=1))
    assert rf["mean"] == pytest.approx(9100, 1e-3)


@pytest.mark.parametrize("loss", [0, 0.2])
def test_a_rare_level_that_keeps_time_is_no_stray(predict, received, loss):
    record = predict(received(100, pw=[2] * 15 + [10], loss=loss, error=loss / 100))
    assert (record["pw"]["levels"], record["pw"]["period"]) == (pytest.approx([2, 10], 1e-3), 16)
    assert record["unexplained"] == 0


@pytest.mark.parametrize("kind", ["hopping", "stagger", "dwell_switch"])
def test_sixty_four_channels(predict, received, kind):
    rng, channels = np.random.default_rng(0), 9000.0 + 10 * np.arange(64)
    sent = {
        "hopping": rng.choice(channels, 2500),
        "stagger": rng.permutation(channels),
        "dwell_switch": np.repeat(rng.permutation(channels), 12),
    }[kind]
    rf = predict(received(100, sent, sent=2500, loss=0.2, error=0.001))["rf"]
    assert (rf["label"], rf["levels"]) == (kind, pytest.approx(channels, abs=0.5))


@pytest.mark.parametrize("error", [0, 0.002])
@pytest.mark.parametrize("shape", ["ramp", "warming", "step"])
def test_a_slight_drift_is_still_constant(predict, received, shape, error):
    time = np.linspace(0, 1, 2000)
    drift = {"ramp": time, "warming": 1 - np.exp(-6 * time), "step": 1.0 * (time > 0.6)}[shape]
    record = predict(received(100, 9400 + 2 * drift, sent=2000, error=error))
    assert (record["rf"]["label"], record["rf"]["mean"]) == ("constant", pytest.approx(9401, abs=1))
    assert "note" not in record


def _table(*columns):
    return pd.DataFrame(np.column_stack(columns), columns=["pri_us", "rf_mhz", "pw_us"])


@pytest.mark.parametrize("size", [1e-300, 1e39, 1e300])
def test_a_column_of_impossible_values_is_refused_by_name(predict, size):
    with pytest.raises(UserError, match="RF has values such as"):
        predict(_table(np.ones(99), np.full(99, size), np.ones(99)))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("timeline", [False, True])
@pytest.mark.parametrize("case", ["any size", "near repeats", "endless gap"])
def test_absurd_trains_get_an_answer_with_finite_numbers(predict, case, timeline):
    rng, ones = np.random.default_rng(0), np.ones(300)
    columns = {
        "any size": 10 ** rng.uniform(-15, 15, (3, 300)),
        "near repeats": (
            np.where(rng.random(300) < 0.4, 1e-6, 1e3) * rng.uniform(1, 2, 300),
            ones,
            ones,
        ),
        "endless gap": (np.where(np.arange(300) == 150, 1e18, 1), ones, ones),
    }[case]
    json.dumps(predict(_table(*columns), timeline=timeline), allow_nan=False)


def test_evenly_spaced_channels_that_are_finely_measured_are_no_quantiser(predict, received):
    rng, levels = np.random.default_rng(0), [2993, 2996, 2999, 3002, 3005]
    table = received(500, sent=1000)
    rf = predict(table.assign(rf_mhz=rng.normal(rng.choice(levels, len(table)), 0.003)))["rf"]
    assert (rf["label"], rf.get("levels")) == ("hopping", pytest.approx(levels, abs=0.01))


@pytest.mark.parametrize(
    ("tuned", "label"), [(20, "unknown"), (140, "unknown"), (3000, "constant")]
)
def test_a_receivers_error_on_an_rf_offset_is_no_jitter(predict, received, tuned, label):
    record = predict(received(100, np.random.default_rng(0).normal(tuned, 0.6, 1000)))
    assert (record["rf"]["label"], record["rf"]["mean"]) == (label, pytest.approx(tuned, abs=0.1))
    assert ("tuned frequency" in record.get("note", "")) == (label == "unknown")


def test_a_level_that_a_short_train_hops_to_seldom_is_still_a_level(predict, received):
    levels = [9000, 9050, 9100, 9150, 9200]
    rf = np.random.default_rng(0).permutation(np.repeat(levels, [18, 17, 4, 16, 19]))
    assert predict(received(100, rf, sent=74, error=0.002))["rf"]["levels"] == pytest.approx(
        levels, abs=2
    )


@pytest.mark.parametrize(("sent", "is_sure"), [(50, False), (500, True)])
@pytest.mark.parametrize("kind", ["dwell_switch", "jitter"])
def test_a_glimpse_of_a_pattern_is_not_sure(predict, received, kind, sent, is_sure):
    jittered = np.random.default_rng(0).uniform(9000, 9400, sent)
    held = np.repeat([9000, 9300, 9100, 9400, 9200, 9500], 10)
    rf = predict(received(100, jittered if kind == "jitter" else held, sent=sent))["rf"]
    assert (rf["label"], rf["confidence"] > 0.9) == (kind, is_sure)


@pytest.mark.parametrize(("step", "bias"), [(0.2, 0), (0.2, 0.1), (0.25, 0.07)])
def test_jitter_on_any_grid_is_no_hopping(predict, received, step, bias):
    pw = np.round(np.random.default_rng(0).uniform(4, 6, 2000) / step) * step + bias
    assert predict(received(500, pw=pw, sent=2000))["pw"]["label"] == "jitter"


def test_evenly_spaced_widths_that_miss_zero_are_levels(predict, received):
    levels = 4.1 + 0.2 * np.arange(7)
    pw = predict(received(500, pw=np.random.default_rng(0).choice(levels, 1000)))["pw"]
    assert (pw["label"], pw["levels"]) == ("hopping", pytest.approx(levels))
