"""`deinterleave`, on tables from formulas that share no code with the scene simulator."""

import emitters
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trisl_jax import pdw
from trisl_jax.pdw.deinterleaving import scores, windows


def radar(pris, rf=9400, pw=2, aoa=30, amplitude=-50, *, start=0, stop=2e5, errors=1, seed=0):
    """Each of the values may be a cycle."""
    rng = np.random.default_rng(seed)
    toa = start + np.cumsum(np.resize(pris, int((stop - start) / np.min(pris))))
    count = np.sum(toa < stop)
    sent = {"toa_us": toa, "rf_mhz": rf, "pw_us": pw, "aoa_deg": aoa, "amplitude_db": amplitude}
    deviations = np.array([0.05, 1, 0.01 * np.mean(pw), 2, 1]) * errors
    table = pd.DataFrame({name: np.resize(values, count) for name, values in sent.items()})
    table = table + deviations * rng.normal(size=table.shape)
    return table[rng.random(count) > 0.1].assign(aoa_deg=lambda own: own.aoa_deg % 360)


def mixed(*radars, columns=slice(None)):
    table = pd.concat(own.assign(emitter=k) for k, own in enumerate(radars)).sort_values("toa_us")
    return table.iloc[:, :-1].loc[:, columns], table.emitter.to_numpy()


def assert_sorted(table, truth, least=0.97):
    found = pdw.deinterleave(table)
    assert found.max() == truth.max()
    assert scores.f1_table(truth, found).max(axis=1).min() >= least


RANDOM = np.random.default_rng(0)
HOPS = RANDOM.choice([9300, 9360, 9410, 9500], 5000)
JITTER = RANDOM.uniform(300, 500, (2, 1000))
CASES = {
    "five times the pulses": [radar(100), radar(517, 9450, 5, seed=1)],
    "agile, at one bearing": [
        radar([210, 260, 240], HOPS, np.repeat([1, 1.5, 2.2], 20)),
        radar(JITTER[0], RANDOM.uniform(9250, 9550, 999), 6, seed=1),
    ],
    "twins at two bearings": [radar(300, HOPS), radar(300, HOPS, aoa=80, start=111, seed=1)],
    "twins with two clocks": [radar([300, 410]), radar([300.003, 410.004], start=111, seed=1)],
    "twins with two powers": [radar(JITTER[0]), radar(JITTER[1], amplitude=-62, seed=1)],
    "across north": [radar(300, aoa=0), radar(437, aoa=180, seed=1)],
    "exact PRIs in simple ratios": [
        radar(pri, 9000 + pri, start=pri / 7, errors=0, seed=pri) for pri in (100, 200, 500)
    ],
    "a radar that changes every value": [
        pd.concat([radar(1000, stop=1e5), radar(250, 9100, 0.7, start=1e5, seed=2)]),
        radar(333, 3000, 9, 200, seed=1),
    ],
}


@pytest.mark.parametrize("name", CASES)
def test_each_emitter_is_one_cluster(name):
    assert_sorted(*mixed(*CASES[name]))


@pytest.mark.parametrize(
    "pris",
    [(173, [410, 470, 530], 731), (100, 200, 250), ([102.5, 77.6, 97.9, 95.1, 99.9, 83], 644)],
)
def test_arrival_times_alone(pris):
    radars = [radar(own, start=37 * k, seed=k) for k, own in enumerate(pris)]
    assert_sorted(*mixed(*radars, columns=["toa_us"]))


@given(st.tuples(*[st.integers(-6, 6)] * 3), st.integers(0, 99))
def test_units_and_the_order_of_rows_change_no_emitter(exponents, seed):
    table, truth = mixed(*CASES["agile, at one bearing"])
    scaled = table * [*(10.0 ** np.array(exponents)), 1, 1]
    rows = np.random.default_rng(seed).permutation(len(table))
    assert_sorted(
        scaled.set_axis(["TOA", "Freq", "PW", "AOA", "Amp"], axis=1).iloc[rows], truth[rows]
    )


def _coarse_bearings(table):
    return table.assign(aoa_deg=np.round(table.aoa_deg / 20) * 20)


def _placeholder_bearings(table):
    return table.assign(aoa_deg=table.aoa_deg.mask(RANDOM.random(len(table)) < 0.2, -999))


def _float32_times(table):
    return table.assign(toa_us=(table.toa_us + 8.3e6).astype(np.float32))


@pytest.mark.parametrize("fault", [_coarse_bearings, _placeholder_bearings, _float32_times])
def test_a_receivers_faults_split_no_emitter(fault):
    table, truth = mixed(radar([410.7, 520.2, 611.9]), radar(333.3, 3000, 9, 210, seed=1))
    assert_sorted(fault(table), truth)


def test_an_emitter_with_far_greater_errors_stays_whole():
    assert_sorted(*mixed(radar(200, errors=0.1), radar(1100, 3000, 5, 200, errors=3, seed=1)))


def test_noise_has_no_emitter():
    noise = RANDOM.uniform([0, 2e3, 0.1, 0], [1e6, 18e3, 9, 360], (3000, 4))
    assert pdw.deinterleave(noise, columns={"toa": 0, "rf": 1, "pw": 2, "aoa": 3}).max() == -1


def test_many_brief_emitters_are_not_described_as_one():
    brief = [
        radar(1000, 3e3 + 700 * k, aoa=40 * k, start=2e4 * k, stop=2e4 * k + 15e3, seed=k)
        for k in range(8)
    ]
    records = pdw.predict(mixed(*brief)[0])
    assert [record["pri"]["label"] for record in records] == ["unknown"] * 8


def test_two_jittered_trains_are_not_one_of_wide_jitter():
    radars = [radar(RANDOM.uniform(0.85, 1.15, 2000) * pri, seed=pri) for pri in (200, 330)]
    (record,) = pdw.predict(mixed(*radars, columns=["toa_us", "rf_mhz"])[0])
    assert record["pri"]["label"] == "unknown"


def test_gaps_copies_and_false_pulses():
    table, truth = mixed(*CASES["five times the pulses"])
    rng = np.random.default_rng(0)
    table.iloc[:, 1:] = table.iloc[:, 1:].mask(rng.random((len(table), 4)) < 0.05)
    false = pd.DataFrame(rng.uniform([0, 8e3, 0.5, 0, -80], [2e5, 1e4, 9, 360, -40], (400, 5)))
    empty = pd.DataFrame(np.full((1, 5), np.nan))
    twice = table.iloc[np.arange(len(table)).repeat(2)]
    parts = [twice, *(own.set_axis(table.columns, axis=1) for own in (false, empty))]
    found = pdw.deinterleave(pd.concat(parts))
    assert np.mean(found[: len(twice) : 2] == truth) > 0.98
    assert np.array_equal(found[: len(twice) : 2], found[1 : len(twice) : 2])
    assert np.mean(found[-401:] == -1) > 0.98


def test_numbers_last_through_windows_and_silences(monkeypatch):
    monkeypatch.setattr(windows, "WINDOW", 1024)
    seldom = radar(300, 9000, 5, 100, stop=1e6, seed=1)
    assert_sorted(*mixed(radar(170, HOPS, stop=1e6), seldom[seldom.toa_us % 4.5e5 < 4e4]))


@pytest.mark.parametrize("seed", range(12))
def test_a_lone_emitter_stays_one(seed):
    table = emitters.draw_train(seed, most_pulses=3000).table.reset_index(drop=True)
    crowded = pdw.simulate_scene(seed, 1, missing=0.5, false=0.5, scanning=0)
    for own in (table, crowded):
        assert np.sum(np.bincount(pdw.deinterleave(own) + 1)[1:] >= 32) <= 1


@pytest.mark.parametrize("pulses", [1, 2, 5, 40])
@pytest.mark.parametrize("step", [0, 1])
def test_a_degenerate_table_gets_a_number_for_each_row(pulses, step):
    table = pd.DataFrame({"toa": step * np.arange(pulses), "rf": 1.0, "pw": np.nan, "aoa": 0})
    assert pdw.deinterleave(table).tolist() == [0 if step and pulses > 2 else -1] * pulses


def test_sensors_are_sorted_apart():
    table = pd.concat([radar(300).assign(sensor="a"), radar(300, start=9).assign(sensor="b")])
    assert pd.crosstab(table.sensor.to_numpy(), pdw.deinterleave(table)).gt(0).sum().tolist() == [
        1,
        1,
    ]


def test_the_scores_of_a_known_mistake():
    truth, found = np.repeat([0, 1, 2, -1], 40), np.repeat([0, 1, 1, -1], 40)
    assert [own.tolist() for own in scores.matches(truth, found)] == [[1, 0, 0], [0, 1]]
    ((v_measure, _, worst),) = scores.by_window(truth, found)
    assert (v_measure, worst) == pytest.approx((2 * 1.5 / (2 + 1.5), 2 / 3))


def test_predict_describes_each_emitter_and_counts_every_row():
    table, truth = mixed(*CASES["five times the pulses"])
    stray = table[:9].assign(toa_us=np.arange(9) ** 5 + 0.5, rf_mhz=8000 + 99 * np.arange(9))
    table = pd.concat([table, stray, table[:3]])
    records = pdw.predict(table)
    assert [record["pri"]["mean"] for record in records] == pytest.approx([100, 517], rel=1e-4)
    assert [record["pulses"] for record in records] == np.bincount(truth).tolist()
    assert (records[0]["unassigned"], sum(r.get("left_out", 0) for r in records)) == (9, 3)
    (whole,) = pdw.predict(table, columns={"emitter": ""})
    assert whole["pulses"] == len(table) - 3


def test_the_two_places_of_a_stagger_are_one_emitter_though_their_widths_differ():
    table = emitters.draw_train(417, most_pulses=3000).table.reset_index(drop=True)
    assert pdw.deinterleave(table).max() == 0


@pytest.mark.parametrize("columns", [slice(None), slice("aoa_deg")], ids=["power", "no power"])
@pytest.mark.parametrize(
    ("pris", "rf", "kind"),
    [(400, 9400, "constant"), ([310, 470, 390], HOPS, "stagger"), (JITTER[0], 9400, "jitter")],
    ids=["constant", "stagger", "jitter"],
)
def test_an_echo_is_no_emitter_and_spoils_none(pris, rf, kind, columns):
    echo = radar(pris, rf, aoa=75, amplitude=-62, start=13, seed=1)
    table, truth = mixed(radar(pris, rf), echo, columns=columns)
    assert np.mean(pdw.deinterleave(table) == -truth) > 0.98
    (record,) = pdw.predict(table)
    assert record["pri"]["label"] == kind
    assert record["pri"]["mean"] == pytest.approx(np.mean(pris), rel=0.02)
    assert record["unassigned"] == pytest.approx(len(echo), abs=10)


@pytest.mark.parametrize(
    "other",
    [
        {"pris": 400.004},
        {"pris": 400, "rf": 9450},
        {"pris": 400, "amplitude": -50},
        {"pris": 400, "pw": 10},
    ],
    ids=["its own clock", "its own carrier", "as strong", "its own width"],
)
def test_a_radar_that_follows_another_closely_is_no_echo(other):
    follower = radar(**{"aoa": 75, "amplitude": -62, "start": 13, "seed": 1} | other)
    assert_sorted(*mixed(radar(400), follower))


def test_a_long_train_of_slow_slides_is_one_emitter_and_two_radars_in_step_are_two():
    slides = np.linspace(9000, 9800, 211), np.linspace(1, 4, 347)
    assert_sorted(*mixed(radar(100, *slides, stop=1e6, errors=0.1), columns=slice("pw_us")))
    in_step = radar(100, stop=5e5), radar(100, 9600, 5, start=41, stop=5e5, seed=1)
    assert_sorted(*mixed(*in_step, columns=slice("pw_us")))


@pytest.mark.parametrize(
    ("pris", "delays", "stop", "kind"),
    [
        (1000, (12, 47), 3e5, "constant"),
        (np.repeat([800, 1000, 1300], 20), (12,), 4e5, "dwell_switch"),
        (1000, (12,), 27e3, "unknown"),
    ],
    ids=["two of one power", "dwells", "too few pulses"],
)
def test_echoes_from_the_radars_own_bearing_make_no_stagger(pris, delays, stop, kind):
    echoes = [radar(pris, amplitude=-60, start=late, stop=stop, seed=late) for late in delays]
    table, truth = mixed(radar(pris, stop=stop), *echoes)
    (record,) = pdw.predict(table)
    assert record["pri"]["label"] == kind
    assert record["pulses"] == pytest.approx(np.sum(truth == 0), abs=3)


def test_a_lone_radar_is_parted_from_its_echoes_where_the_search_finds_nothing(monkeypatch):
    monkeypatch.setattr(windows, "search", lambda capture: [])
    echoes = [radar(1000, amplitude=-60, start=late, seed=late) for late in (12, 47)]
    table, truth = mixed(radar(1000), *echoes)
    assert np.mean((pdw.deinterleave(table) == 0) == (truth == 0)) > 0.98


@pytest.mark.parametrize("pulses", [45, 60, 80, 110])
def test_echoes_make_no_stagger_in_a_short_table(pulses):
    stop = 1000 * pulses
    echoes = [radar(1000, amplitude=-60, start=late, stop=stop, seed=late) for late in (12, 47)]
    records = pdw.predict(mixed(radar(1000, stop=stop), *echoes)[0])
    assert [record["pri"]["label"] for record in records] == ["constant"]
