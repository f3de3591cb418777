import jax
import jax.numpy as jnp
import numpy as np
import pytest
import pywt

from trisl_jax.nn import STARSN, Classifier, Shrinkage, soft_threshold
from trisl_jax.nn.pooling import peak
from trisl_jax.nn.size import network_size

KEY = jax.random.key(0)


def test_soft_threshold_equals_pywavelets_with_slopes_of_zero_or_one():
    x = np.linspace(-2, 2, 40, dtype=np.float32)
    np.testing.assert_allclose(soft_threshold(x, 0.7), pywt.threshold(x, 0.7, "soft"), atol=1e-6)
    slopes = jax.vmap(jax.grad(soft_threshold), (0, None))(x, 0.7)
    np.testing.assert_array_equal(slopes, np.abs(x) > 0.7)


def test_shrinkage_ignores_padding():
    x = jax.random.normal(KEY, (2, 8, 4))
    plain, variables = Shrinkage().init_with_output(KEY, x[:, :5])
    mask = jnp.broadcast_to(jnp.arange(8)[None, :, None] < 5, (2, 8, 1))
    np.testing.assert_allclose(Shrinkage().apply(variables, x, mask)[:, :5], plain, atol=1e-6)


@pytest.mark.parametrize("pulses", [33, 4000])
def test_the_embedding_is_128_wide(pulses):
    z, _ = jax.eval_shape(lambda: STARSN().init_with_output(KEY, jnp.ones((2, pulses, 3))))
    assert z.shape == (2, 128)


def test_size_is_within_15_percent_of_the_papers():
    parameters, multiply_adds = network_size(Classifier(STARSN(), 6), (4000, 3))
    assert parameters == pytest.approx(58_189, rel=0.15)
    assert multiply_adds == pytest.approx(52.6e6, rel=0.15)


def test_peak_has_the_gradient_of_a_maximum_and_shares_it_between_near_ties():
    x = jnp.array(
        [[1.0, 3.0, 2.0], [0.0, 0.0, -1.0], [-2.0, np.nextafter(np.float32(-2), 0), -5.0]]
    )
    gradient = jax.grad(lambda x: peak(x, 1).sum())(x)
    np.testing.assert_array_equal(gradient, [[0, 1, 0], [0.5, 0.5, 0], [0.5, 0.5, 0]])
