import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from trisl_jax import losses

seeds = st.integers(0, 2**31)


def supcon_loop(z, labels, temperature):
    z = z / np.linalg.norm(z, axis=1, keepdims=True)
    terms = []
    for i in range(len(z)):
        others = [j for j in range(len(z)) if j != i]
        total = sum(np.exp(z[i] @ z[j] / temperature) for j in others)
        positives = [j for j in others if labels[j] == labels[i]]
        if positives:
            logs = [np.log(np.exp(z[i] @ z[j] / temperature) / total) for j in positives]
            terms.append(-np.mean(logs))
    return np.mean(terms) if terms else 0.0


@given(seeds, st.floats(0.05, 2))
def test_supcon_equals_a_float64_loop(seed, temperature):
    rng = np.random.default_rng(seed)
    z, labels = rng.normal(size=(9, 5)), rng.integers(0, 6, 9)
    found = losses.supcon(z, labels, temperature=temperature)
    assert found == pytest.approx(supcon_loop(z, labels, temperature), rel=1e-4, abs=1e-5)


@given(seeds)
def test_nt_xent_equals_a_loop_and_ignores_scale_and_order(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 6, 5))
    expected = supcon_loop(np.concatenate([a, b]), [*range(6)] * 2, 0.6)
    assert losses.nt_xent(a, b, temperature=0.6) == pytest.approx(expected, rel=1e-4)
    assert losses.nt_xent(1e3 * b, 1e-3 * a, temperature=0.6) == pytest.approx(expected, rel=1e-4)


def test_supcon_leaves_unlabelled_rows_out():
    z, labels = np.random.default_rng(0).normal(size=(7, 5)), np.array([0, 0, 1, 1, 1, -1, -1])
    expected = supcon_loop(z[:5], labels[:5], 0.5)
    assert losses.supcon(z, labels, temperature=0.5) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("z", [jnp.eye(3), jnp.zeros((3, 3)), jnp.ones((1, 3))])
def test_without_a_positive_the_loss_and_its_gradient_are_zero(z):
    value, gradient = jax.value_and_grad(losses.supcon)(z, jnp.arange(len(z)), temperature=0.1)
    assert value == 0
    np.testing.assert_array_equal(gradient, 0)


def test_cross_entropy_averages_over_the_labelled():
    logits = np.random.default_rng(0).normal(size=(3, 4))
    expected = -(log_softmax(logits[0])[2] + log_softmax(logits[2])[0]) / 2
    found = losses.cross_entropy(jnp.array(logits), jnp.array([2, -1, 0]))
    assert found == pytest.approx(expected, rel=1e-5)


def cosines(a, b):
    return [[x @ y / np.linalg.norm(x) / np.linalg.norm(y) for y in b] for x in a]


def test_the_printed_equations_equal_a_loop():
    a, b = np.random.default_rng(0).normal(size=(2, 6, 4))
    odds = np.exp(np.array(cosines(a, b)) / 0.6)
    expected = np.mean([-np.log(row[i] / np.delete(row, i).sum()) for i, row in enumerate(odds)])
    assert losses.printed_nt_xent(a, b, temperature=0.6) == pytest.approx(expected, rel=1e-5)

    # The fifth has no classmate, and the sixth no label.
    odds, labels = np.exp(np.array(cosines(a, a)) / 0.6), np.array([0, 0, 1, 1, 2, -1])
    each = [-np.log(odds[i, i ^ 1] / odds[i, :5][labels[:5] != labels[i]].sum()) for i in range(4)]
    assert losses.printed_supcon(a, labels, temperature=0.6) == pytest.approx(np.mean(each), 1e-5)


def test_byol_and_moco_equal_a_loop_and_pass_no_gradient_to_their_targets():
    a, b, queue = np.random.default_rng(0).normal(size=(3, 6, 4))
    own = np.diag(cosines(a, b))
    assert losses.byol(a, b) == pytest.approx(np.mean(2 - 2 * own), rel=1e-5)
    queue[4:] = 0
    below = np.exp(own / 0.2) + np.exp(np.array(cosines(a, queue[:4])) / 0.2).sum(axis=1)
    expected = np.mean(np.log(below) - own / 0.2)
    assert losses.moco(a, b, queue, temperature=0.2) == pytest.approx(expected, rel=1e-5)
    for loss in (losses.byol, lambda a, b: losses.moco(a, b, queue, temperature=0.2)):
        online, target = jax.grad(loss, (0, 1))(a, b)
        assert (online.any(), target.any()) == (True, False)
