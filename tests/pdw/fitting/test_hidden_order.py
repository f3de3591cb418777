"""Close levels and long cycles are found, and not imagined."""

import numpy as np
import pytest

from trisl_jax.pdw.fitting.close_levels import with_close_levels
from trisl_jax.pdw.fitting.long_cycles import with_long_cycle
from trisl_jax.pdw.fitting.receiver import receiver_of
from trisl_jax.pdw.fitting.series import Fit, Series

LEVELS = np.array([0.8, 0.93, 1.02, 1.21])


@pytest.mark.parametrize("count", [3, 5, 8])
def test_close_pri_levels_are_no_jitter(predict, received, count):
    levels = 100 * (1 + 3.5 * 0.008 * (np.arange(count) - (count - 1) / 2))
    rng = np.random.default_rng(count)
    pris = rng.choice(levels, 4000) + 0.8 * rng.normal(size=4000)
    pri = predict(received(pris, sent=4000, loss=0.3))["pri"]
    assert pri["label"] == "hopping"
    assert pri["levels"] == pytest.approx(levels, 0.003)


@pytest.mark.parametrize("period", [100, 500])
@pytest.mark.parametrize(("name", "centre"), [("pri", 100), ("rf", 9400)])
def test_a_long_cycle_is_a_stagger_with_its_period(predict, received, name, centre, period):
    cycle = centre * np.random.default_rng(period).choice(LEVELS, period)
    found = predict(received(**{"pri": 100, name: cycle}, sent=3000, loss=0.1, error=0.002))[name]
    assert (found["label"], found["period"]) == ("stagger", period)
    assert found["levels"] == pytest.approx(centre * LEVELS, 0.002)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("period", "sent"), [(300, 1000), (1000, 3000)])
def test_a_long_cycle_shows_with_over_half_the_pulses_lost(predict, received, period, sent, seed):
    cycle = 100 * np.random.default_rng(seed).choice([0.8, 1.13], period)
    pri = predict(received(cycle, sent=sent, loss=0.55).assign(emitter=0))["pri"]
    assert (pri["label"], pri["period"]) == ("stagger", period)


def test_a_period_is_not_doubled_if_loss_hides_every_other_round():
    level = np.resize(np.random.default_rng(0).integers(4, size=300), 3600)
    place = np.arange(3600)
    place = place[(place // 300 % 2 == 0) | (place % 30 == 0)]
    none = np.zeros(len(place), int)
    fit = Fit("hopping", 0, {"mean": 1, "levels": LEVELS}, 0, none > 0)
    series = Series(LEVELS[level[place]], 1.0 * place, 1.0 * none, none)
    assert with_long_cycle(fit, series, np.arange(len(place))).numbers["period"] == 300


@pytest.mark.parametrize("seed", range(3))
def test_close_levels_are_not_halved_in_a_long_train(predict, received, seed):
    rng = np.random.default_rng(seed)
    rf = rng.choice([8970, 9030], 20_000) + rng.normal(0, 15, 20_000)
    record = predict(received(500, rf, sent=20_000).assign(emitter=0))
    assert record["rf"]["levels"] == pytest.approx([8970, 9030], abs=2)
    assert record["unexplained"] < 20


def test_blocks_that_are_nearly_alike_are_one_cycle(predict, received):
    order = np.tile(np.random.default_rng(0).integers(4, size=100), 4)
    order[::57] = (order[::57] + 1) % 4
    assert predict(received(100 * LEVELS[order], sent=4000))["pri"]["period"] == 400


@pytest.mark.parametrize("way", [1, -1])
def test_a_long_cycle_claims_no_hops_beside_it(predict, received, way):
    rng = np.random.default_rng(0)
    modes = np.resize(rng.choice(LEVELS, 127), 2000), rng.choice(LEVELS, 2000)
    table = received(100 * np.concatenate(modes[::way]), sent=4000, error=0.002)
    assert predict(table)["pri"]["label"] == "unknown"
    first, second = predict(table, timeline=True)["segments"]
    assert (first["pri"]["label"], second["pri"]["label"]) == ("stagger", "hopping")[::way]
    assert second["start"] == pytest.approx(2000, abs=8)


RANDOM = {
    "uniform": ("jitter", lambda rng, n: rng.uniform(0.7, 1.3, n)),
    "gaussian": ("jitter", lambda rng, n: rng.normal(1, 0.1, n)),
    "rounded": ("jitter", lambda rng, n: np.round(rng.uniform(0.7, 1.3, n) * 20) / 20),
    "arcsine": ("jitter", lambda rng, n: 1 + 0.3 * np.sin(rng.uniform(0, 2 * np.pi, n))),
    "independent": ("hopping", lambda rng, n: rng.choice(LEVELS, n)),
    "never twice": ("hopping", lambda rng, n: LEVELS[np.cumsum(rng.integers(1, 4, n)) % 4]),
    "shuffled": ("hopping", lambda rng, n: rng.permuted(np.tile(LEVELS, (n // 4, 1)), axis=1)),
}


@pytest.mark.parametrize("law", RANDOM)
@pytest.mark.parametrize("count", [200, 1000, 8000])
def test_random_values_keep_their_kind(law, count):
    kind, draw = RANDOM[law]
    for seed in range(10):
        x = draw(np.random.default_rng(seed), count).ravel()
        series = Series(x, np.arange(count, dtype=float), np.zeros(count), np.zeros(count, int))
        fit = Fit(kind, 0, {"mean": 1, "levels": LEVELS}, 0, np.zeros(count, bool))
        if kind == "jitter":
            found = with_close_levels(fit, x, receiver_of("pw", x, None))
        else:
            found = with_long_cycle(fit, series, np.arange(count))
        assert (found.kind, found.objection) == (kind, "")
