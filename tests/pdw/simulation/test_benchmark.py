import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from trisl_jax import configs, pdw
from trisl_jax.pdw import impairments
from trisl_jax.pdw.simulation import patterns

KEY = jax.random.key(0)
LOW, HIGH = jnp.array([100.0, 10.0]), jnp.array([200.0, 20.0])


@jax.jit
def forty(kind):
    def one(key):
        first, second = jax.random.split(key)
        return patterns.render(second, patterns.draw_pattern(first, kind, 20.0, 50.0), 1100)

    return jax.vmap(one)(jax.random.split(KEY, 40))


def examples(kind):
    values = np.asarray(forty(pdw.KINDS.index(kind)))
    assert 20 - 1e-3 <= values.min() < values.max() <= 50 + 1e-3
    return values


def levels(values):
    found = np.unique(values)
    assert 3 <= len(found) <= 8
    assert np.diff(found).min() >= 30 / 32 - 1e-4
    return len(found)


def test_constant():
    assert not np.ptp(examples("constant"), axis=1).any()


def test_stagger():
    for values in examples("stagger"):
        np.testing.assert_array_equal(values[levels(values) :], values[: -levels(values)])


def test_dwell_switch():
    for values in examples("dwell_switch"):
        (dwell,) = set(np.diff(np.flatnonzero(np.diff(values))))
        cycle = dwell * levels(values)
        assert 8 <= dwell <= 64
        np.testing.assert_array_equal(values[cycle:], values[:-cycle])


def test_hopping():
    for values in examples("hopping"):
        assert np.mean(np.diff(values) == 0) == pytest.approx(1 / levels(values), abs=0.05)


def test_jitter():
    for values in examples("jitter"):
        assert 0.59 * 30 < np.ptp(values) <= 30
        assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.12


def test_periodic():
    for values in examples("periodic").astype(float):
        # A sinusoid of period p obeys x[n + k] + x[n - k] = 2 cos(2πk / p) x[n] + c.
        fit = scipy.stats.linregress(values[4:-4], values[8:] + values[:-8])
        assert fit.rvalue > 0.99999
        assert 19.9 < 8 * np.pi / np.arccos(fit.slope / 2) < 201
        assert 0.29 * 30 < np.ptp(values) <= 0.8 * 30


def test_sliding():
    steps = np.diff(examples("sliding"))
    usual = np.median(steps, axis=1)
    assert usual.min() < 0 < usual.max()
    for own, step in zip(steps, usual, strict=True):
        (period,) = set(np.diff(np.flatnonzero(np.abs(own - step) > 1e-3)))
        assert 10 <= period <= 100


@given(st.lists(st.booleans(), min_size=30, max_size=30))
def test_loss_equals_differencing_the_surviving_arrival_times(keep):
    x = np.random.default_rng(0).uniform(20, 50, (30, 3)).astype(np.float32)
    found, source = impairments.keep_pulses(jnp.array(x), jnp.array(keep))
    rows, arrivals = np.flatnonzero(keep), np.append(0, np.cumsum(x[:, 0], dtype=float))
    np.testing.assert_allclose(found[: len(rows), 0], np.diff(arrivals[[*rows, 30]]), rtol=1e-6)
    np.testing.assert_array_equal(found[: len(rows), 1:], x[rows, 1:])
    np.testing.assert_array_equal(source, [*rows] + [-1] * (30 - len(rows)))
    assert not found[len(rows) :].any()


@pytest.mark.parametrize("ratio", [0.0, 0.25, 1.0])
def test_false_pulses_are_uniform_and_move_no_true_pulse(ratio):
    x = np.random.default_rng(0).uniform(1, 5, (2000, 3)).astype(np.float32)
    train = impairments.Received(jnp.array(x), jnp.arange(2000))
    found, source = jax.device_get(
        pdw.add_false_pulses(KEY, train, ratio=ratio, low=LOW, high=HIGH, pulses=2000)
    )
    true, times = source >= 0, np.cumsum(found[:, 0], dtype=float) - found[:, 0]
    assert true.sum() == round(2000 / (1 + ratio))
    assert found[:, 0].min() > 0
    np.testing.assert_allclose(np.diff(times[true]), x[: true.sum() - 1, 0], rtol=2e-5)
    np.testing.assert_array_equal(found[true, 1:], x[: true.sum(), 1:])
    if ratio:
        for unit in (times / times[-1], found[:, 1] / 100 - 1, found[:, 2] / 10 - 1):
            assert scipy.stats.kstest(unit[~true], "uniform").pvalue > 0.001


def test_ratios_can_be_mapped_and_lengths_count_after_both():
    def simulate(missing, false):
        return pdw.simulate_train(KEY, jnp.zeros(3, int), pulses=3000, missing=missing, false=false)

    trains = np.asarray(
        jax.jit(jax.vmap(simulate))(jnp.array([0, 0.7, 0.5]), jnp.array([0, 0, 0.5]))
    )
    assert trains.min() > 0
    mean = trains[..., 0].mean(axis=1)
    np.testing.assert_allclose(mean / mean[0], [1, 1 / 0.3, 2 / 1.5], rtol=0.05)
    errors = np.ptp(trains[0], axis=0) / [mean[0], 1, trains[0, :, 2].mean()]
    np.testing.assert_allclose(errors, [0.02, 10, 0.02], rtol=0.02)


@pytest.mark.parametrize("fixed", [True, False])
def test_a_fixed_mode_keeps_its_emitter(fixed):
    overrides = {"data.fixed": fixed, "data.pulses": 200, "simulate.labelled": 8}
    trains = pdw.simulate(configs.load("pdw", "paper", overrides))
    means = [train.pdw[:, 0].mean() for train in trains if train.label == "MODE4"]
    assert len(set(means)) == 8
    assert (np.ptp(means) < 0.2) == fixed
    if fixed:
        alone = overrides | {"data.modes": {"MODE4": ("constant", "stagger", "constant")}}
        train = pdw.simulate(configs.load("pdw", "paper", alone))[0]
        assert train.pdw[:, 0].mean() == pytest.approx(means[0], abs=0.2)


def test_a_train_is_the_same_whether_or_not_its_ratios_are_traced():
    simulate = functools.partial(pdw.simulate_train, KEY, jnp.array([1, 3, 6]), pulses=200)
    traced = jax.jit(lambda missing, false: simulate(missing=missing, false=false))
    plain = jax.jit(lambda: simulate(missing=0.3, false=0.2))
    np.testing.assert_allclose(traced(0.3, 0.2), plain(), rtol=1e-5, atol=1e-3)
    assert np.isnan(traced(0.9, 0.0)).all()


@pytest.mark.parametrize("shape", [(300, 3), (2, 2, 300, 3)])
def test_the_impairments_take_plain_and_batched_arrays_and_follow_each_other(shape):
    x = np.broadcast_to(np.random.default_rng(0).uniform(1, 5, (300, 3)), shape)
    cluttered = pdw.add_false_pulses(KEY, x, ratio=0.5, low=LOW, high=HIGH, pulses=450)
    found, source = map(np.asarray, pdw.drop_pulses(KEY, cluttered, ratio=0.4))
    assert found.shape == (*shape[:-2], 450, 3)
    sources = source.reshape(-1, 450)
    assert len(np.unique(sources, axis=0)) == len(sources)
    np.testing.assert_allclose(found[source >= 0, 1:], x.reshape(-1, 3)[source[source >= 0], 1:])
    is_false = (source < 0) & (found[..., 0] > 0)
    assert found[is_false, 1].min() >= 100
    assert is_false.sum() / len(sources) == pytest.approx(0.6 * 150, rel=0.2)
    assert pdw.drop_pulses(KEY, x, ratio=0.0).pdw == pytest.approx(x)
