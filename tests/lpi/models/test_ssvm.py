import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from lpi import SelfTrainingSVC


@parametrize_with_checks(
    [SelfTrainingSVC()],
    expected_failed_checks=lambda _: {"check_classifiers_classes": "It uses −1 as a class."},
)
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("classes", [2, 4])
def test_with_every_label_it_is_scikit_learns_svc(kernel, classes):
    x, y = make_blobs(120, centers=classes, cluster_std=3, random_state=0)
    ours = SelfTrainingSVC(kernel=kernel, gamma=0.1).fit(x, y)
    theirs = SVC(kernel=kernel, gamma=0.1, decision_function_shape="ovo").fit(x, y)
    margins = theirs.decision_function(x)
    # The first three pairs are class 0 against each of the others.
    expected = margins if classes == 2 else margins[:, :3].min(axis=1)
    found = ours.decision_function(x)
    np.testing.assert_allclose(found if classes == 2 else found[:, 0], expected, atol=0.02)
    assert ours.n_iter_ == 1


def test_self_training_equals_the_papers_steps():
    x, truth = make_blobs(150, centers=2, cluster_std=3, random_state=1)
    kept = y = np.where(np.arange(150) < 8, truth, -1)
    svc = SVC(C=0.5, gamma=0.02)
    first, rounds = svc.fit(x[:8], y[:8]).predict(x), 0
    while np.any(kept < 0):
        second = svc.fit(x, np.where(kept < 0, first, kept)).predict(x)
        kept, first, rounds = (
            np.where((kept < 0) & (first == second), first, kept),
            second,
            rounds + 1,
        )
    ours = SelfTrainingSVC(C=0.5, gamma=0.02).fit(x, y)
    assert ours.labeled_iter_.max() == rounds > 1
    np.testing.assert_array_equal(ours.transduction_, kept)
    assert SelfTrainingSVC(C=0.5, gamma=0.02, max_rounds=1).fit(x, y).transduction_.min() == -1


@pytest.mark.parametrize("dtype", [object, str])
def test_neighbours_help_from_one_label_a_class_with_unequal_named_classes(dtype):
    x, truth = make_moons((300, 100), noise=0.05, random_state=0)
    names, y = np.array(["top", "low"])[truth], np.full(400, -1, object)
    rows = [np.argmin(truth), np.argmax(truth)]
    y[rows] = names[rows]
    alone, helped = (SelfTrainingSVC(C=10, neighbours=10, max_rounds=r) for r in (0, 10))
    y = y.astype(dtype)
    assert alone.fit(x, y).score(x, names) < 0.9 < 0.95 < helped.fit(x, y).score(x, names)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_approximation_agrees_with_the_exact_kernel(kernel, classes):
    x, y = make_blobs(700, 4, centers=classes, cluster_std=2, random_state=0)
    exact, rough = (SelfTrainingSVC(kernel=kernel, max_exact=n).fit(x, y) for n in (700, 699))
    assert len(rough.machine_.support) == 512
    assert np.mean(exact.predict(x) == rough.predict(x)) > 0.98


@pytest.mark.parametrize("container", [pd.Series, np.array, list, lambda y: np.array(y, object)])
def test_the_text_minus_one_is_no_class_in_any_container(container):
    x, truth = make_blobs(40, centers=[[0, 0], [9, 9]], random_state=0)
    names = np.array(["near", "far"])[truth]
    svc = SelfTrainingSVC().fit(x, container([*names[:10].tolist(), *["-1"] * 30]))
    assert svc.classes_.tolist() == ["far", "near"]
    assert svc.transduction_.tolist() == names.tolist()


def test_the_transduction_holds_labels_as_scikit_learns_does():
    x, truth = make_blobs(40, centers=[[0, 0], [9, 9]], random_state=0)
    y = np.where(np.arange(40) < 10, 5 + 2 * truth, -1)
    theirs = SelfTrainingClassifier(LogisticRegression()).fit(x, y)
    np.testing.assert_array_equal(SelfTrainingSVC().fit(x, y).transduction_, theirs.transduction_)


@pytest.mark.parametrize("gamma", ["scale", "auto"])
def test_a_named_gamma_is_scikit_learns(gamma):
    x, y = make_blobs(80, centers=[[0, 30], [2, 31]], random_state=0)
    ours, theirs = (kind(gamma=gamma).fit(x, y) for kind in (SelfTrainingSVC, SVC))
    np.testing.assert_allclose(ours.decision_function(x), theirs.decision_function(x), atol=5e-3)
