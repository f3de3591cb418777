import numpy as np
import pytest
from sklearn.datasets import make_moons

from trisl_jax.errors import UserError
from trisl_jax.training.labels import Sampler, number_labels
from trisl_jax.training.neighbours import spread_labels


@pytest.mark.parametrize("names", [[], ["", ""], ["a", "a"], ["a", "unknown"]])
def test_unusable_labels_are_refused(names):
    with pytest.raises(UserError, match=r"mine\.npz"):
        number_labels(names, "mine.npz")


def test_minus_one_and_nan_are_no_classes():
    classes, labels = number_labels(["1", "-1", "0", "nan", ""], "")
    assert (classes, labels.tolist()) == (("0", "1"), [1, -1, 0, -1, -1])


def test_a_large_set_spreads_over_a_sample(monkeypatch):
    monkeypatch.setattr("trisl_jax.training.neighbours.MAX_NODES", 300)
    x, truth = make_moons(900, noise=0.05, random_state=0)
    spread = spread_labels(x, np.where(np.arange(900) < 10, truth, -1))
    assert 280 < np.sum(spread == truth) == np.sum(spread >= 0) <= 300


def test_batches_have_equal_classes_and_no_held_out_rows():
    labels = np.array([0] * 30 + [1] * 2 + [-1] * 20)
    drawn = Sampler(labels, np.arange(10, 45)).draw(
        np.random.default_rng(0), {"labelled": 8, "unlabelled": 13}
    )
    assert np.bincount(labels[drawn["labelled"]]).tolist() == [4, 4]
    assert drawn["labelled"].min() >= 10
    assert sorted(drawn["unlabelled"]) == list(range(32, 45))


def test_one_label_each_spreads_along_two_moons():
    x, truth = make_moons(400, noise=0.05, random_state=0)
    labels = np.full(400, -1)
    labels[[np.argmin(truth), np.argmax(truth)]] = 0, 1
    np.testing.assert_array_equal(spread_labels(x, labels), truth)


def test_nothing_spreads_when_the_classes_do_not_follow_the_clusters():
    x, _ = make_moons(400, noise=0.05, random_state=0)
    labels = np.where(np.arange(400) < 30, np.arange(400) % 2, -1)
    np.testing.assert_array_equal(spread_labels(x, labels), labels)
