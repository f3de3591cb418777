import jax
import jax.numpy as jnp
import numpy as np
import pytest

from trisl_jax import pdw
from trisl_jax.pdw import views
from trisl_jax.pdw.features import recurrences
from trisl_jax.pdw.features.windows import padded
from trisl_jax.pdw.models.pulse_net import remove_false

KEY = jax.random.key(0)
TRAIN = np.random.default_rng(0).uniform(1, 2, (768, 3)).astype(np.float32)


@pytest.mark.parametrize(("ratio", "masked"), [(0.0, 0), (0.29, 29), (0.305, 30), (1.0, 100)])
def test_tail_mask(ratio, masked):
    expected = np.ones((2, 100, 3))
    expected[:, 100 - masked :] = 0
    np.testing.assert_array_equal(pdw.tail_mask(jnp.ones((2, 100, 3)), ratio=ratio), expected)


def test_timestamp_mask_zeroes_whole_pulses_independently():
    x = np.asarray(pdw.timestamp_mask(KEY, jnp.ones((2, 5000, 3)), probability=0.2))
    assert set(x.sum(axis=-1).ravel()) == {0, 3}
    assert x.mean() == pytest.approx(0.8, abs=0.02)
    assert np.mean(x[0] * x[1]) == pytest.approx(0.64, abs=0.02)


def test_removing_false_pulses_restores_the_train_in_either_convention():
    def round_trip(key):
        seen = views.physical(key, jnp.array(TRAIN), false=0.6)
        return remove_false(seen["x"], seen["source"] >= 0).pdw, jnp.sum(seen["source"] < 0)

    trains, inserted = jax.jit(jax.vmap(round_trip))(jax.random.split(KEY, 30))
    assert np.sum(inserted > 20) > 10
    for train in np.asarray(trains)[inserted > 20]:
        np.testing.assert_allclose(train[:150], TRAIN[:150], rtol=1e-4)


def test_inputs_ignore_units_and_scale():
    x = jnp.array(padded(TRAIN[:200], 256))
    summary = jax.jit(recurrences.summary)
    np.testing.assert_allclose(summary(x * jnp.array([1e-6, 1e9, 7.0])), summary(x), atol=0.01)


@pytest.mark.parametrize("spread", [0.0, 0.1])
def test_packed_counts_equal_a_plain_count(spread):
    u = (spread * np.random.default_rng(0).random((1, 2, 256))).astype(np.float32)
    apart = np.abs(u[0, :, :, None] - u[0, :, None]).max(axis=0)
    counts = np.array([np.sum(apart < t, axis=0) - 1 for t in recurrences._TOLERANCES])
    found = recurrences._matches(jnp.array(u), jnp.array(u), jnp.ones(256, bool))[0]
    np.testing.assert_allclose(found, np.log1p(counts) / 2 - 1, atol=1e-5)
