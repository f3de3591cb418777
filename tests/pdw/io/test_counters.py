import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from trisl_jax.pdw.io.readers import as_trains


def emitter(levels=(410, 470, 530), *, pulses=900, rf=9000, jitter=0.0, loss=0.0, seed=0):
    random = np.random.default_rng(seed)
    pri = np.resize(levels, pulses) * random.uniform(1 - jitter, 1 + jitter, pulses)
    table = pd.DataFrame(
        {
            "toa_us": (np.cumsum(pri) + random.normal(0, 0.02, pulses)).round(3),
            "rf": rf + random.normal(0, 0.3, pulses),
        }
    )
    return table[random.random(pulses) >= loss].reset_index(drop=True)


def wrapped(table, modulus, start=40_000):
    return table.assign(toa_us=(table.toa_us + start) % modulus)


def assert_same(table, clean):
    found, expected = as_trains(table), as_trains(clean)
    assert len(found) == len(expected)
    for train, twin in zip(found, expected, strict=True):
        assert_allclose(train.pdw, twin.pdw, rtol=0, atol=1e-4)
        assert_array_equal(train.measured, twin.measured)


CLEAN = emitter()
PAIR = pd.concat([CLEAN.assign(emitter=1), emitter([700], pulses=600, rf=3000).assign(emitter=2)])


@pytest.mark.parametrize("modulus", [2**12, 2**16, 2**24 * 0.01, 2**24 * 0.00625, 1e5, 2**18])
@pytest.mark.parametrize("impairment", [{}, {"loss": 0.2}, {"jitter": 0.2}])
def test_a_round_modulus_gives_every_interval(modulus, impairment, caplog):
    clean = emitter(**impairment)
    assert_same(wrapped(clean, modulus), clean)
    assert not caplog.text


@pytest.mark.parametrize("seconds", [1, 60, 86400])
def test_a_clock_that_passes_the_second_minute_or_day(seconds):
    assert_same(wrapped(CLEAN, seconds * 1e6, start=seconds * 1e6 - 1e5), CLEAN)


def test_a_tick_that_is_no_decimal():
    ticks = (CLEAN.toa_us * 61.44).round()
    assert_same(CLEAN.assign(toa_us=ticks % 2**23 / 61.44), CLEAN.assign(toa_us=ticks / 61.44))


@pytest.mark.parametrize("dtype", [np.uint32, np.int32, str])
def test_a_32_bit_counter(dtype):
    ticks = (4_200_000_000 + 5_000_001 * np.arange(1500)) % 2**32
    (train,) = as_trains(pd.DataFrame({"toa": ticks.astype(dtype)}))
    assert_array_equal(train.pdw[:, 0], [5_000_001] * 1500)


def test_laps_that_are_equal_for_want_of_noise_are_not_copies():
    (train,) = as_trains(pd.DataFrame({"toa_us": np.arange(1000) * 1000 % 100_000, "rf": 9000}))
    assert_array_equal(train.pdw[:, 0], [1000] * 1000)


def test_an_unknown_modulus_leaves_a_break(caplog):
    table = wrapped(CLEAN, 123_457)
    (train,), (twin,) = as_trains(table), as_trains(CLEAN)
    known = np.append(np.diff(table.toa_us) > 0, False)
    assert_array_equal(train.measured[:, 0], known)
    assert_allclose(train.pdw[known], twin.pdw[known])
    assert_allclose(train.pdw[~known, 0][:-1], 470, atol=0.1)
    assert "interval across each jump is unknown" in caplog.text


def swapped(table, *rows):
    order = np.arange(len(table))
    for row in rows:
        order[[row, row + 1]] = row + 1, row
    return table.iloc[order]


WRAPPED = wrapped(CLEAN, 1e5)
FIRST_WRAP = int(np.argmin(np.diff(WRAPPED.toa_us) > 0))
SCANNING = emitter(pulses=9000).query("index % 150 < 30")
TWINS = {
    "wraps, rows swapped": (swapped(WRAPPED, 50, FIRST_WRAP, 600), CLEAN),
    "wraps, descending": (WRAPPED[::-1], CLEAN),
    "wraps, each row twice": (WRAPPED.loc[WRAPPED.index.repeat(2)], CLEAN),
    "wraps, written twice": (pd.concat([WRAPPED, WRAPPED]), CLEAN),
    "wraps, a block twice": (pd.concat([WRAPPED[:500], WRAPPED[250:]]), CLEAN),
    "wraps, a corrupt time": (
        WRAPPED.assign(toa_us=WRAPPED.toa_us.mask(WRAPPED.index == 300, 1e12)),
        CLEAN.drop(300),
    ),
    "wraps in gaps of over half a lap": (wrapped(SCANNING, 1e5), SCANNING),
    "wraps, interleaved": (wrapped(PAIR.sort_values("toa_us"), 2**14), PAIR),
    "wraps, grouped": (wrapped(PAIR, 2**16), PAIR),
    "shuffled": (CLEAN.sample(frac=1, random_state=0), CLEAN),
    "descending": (CLEAN[::-1], CLEAN),
    "a few rows late": (pd.concat([CLEAN.drop([0, 9, 400]), CLEAN.loc[[0, 9, 400]]]), CLEAN),
    "parts out of order": (pd.concat([CLEAN[600:], CLEAN[:300], CLEAN[300:600]]), CLEAN),
    "written twice": (pd.concat([CLEAN, CLEAN]), CLEAN),
    "a block twice": (pd.concat([CLEAN, CLEAN[20:28]]), CLEAN),
    "closed by rows of zeros": (pd.concat([CLEAN, CLEAN[:50] * 0]), CLEAN),
    **{
        f"grouped by {role}": (table, table.sort_values("toa_us"))
        for role in ("emitter", "sensor", "label")
        for table in [pd.concat([emitter(seed=i).assign(**{role: i}) for i in range(3)])]
    },
}


@pytest.mark.parametrize("name", TWINS)
def test_a_table_gives_the_same_as_its_clean_twin(name):
    assert_same(*TWINS[name])


def test_tables_of_two_emitters_pasted_together_are_sorted(caplog):
    pasted = PAIR.drop(columns="emitter")
    assert_same(pasted, pasted.sort_values("toa_us", kind="stable"))
    assert "add an emitter column" in caplog.text


def test_a_label_that_changes_along_a_counter_gives_its_runs_in_order():
    labels = np.repeat(["search", "track", "search"], 300)
    runs = as_trains(WRAPPED.assign(label=labels), runs=True)
    assert [(run.label, len(run.pdw)) for run in runs] == [(name, 300) for name in labels[::300]]
    assert_allclose([run.start_time for run in runs], CLEAN.toa_us[::300] + 40_000)
