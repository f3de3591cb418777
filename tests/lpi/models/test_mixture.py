import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC

from lpi.models import adaptation, mixture
from lpi.models.kernel_machine import class_margins


def few(truth, each=5):
    return np.where(np.arange(len(truth)) < each * (truth.max() + 1), truth, -1)


def svm_margins(x):
    def margins(labels, rows):
        svm = SVC(C=10).fit(x[labels >= 0], labels[labels >= 0])
        return class_margins(-svm.decision_function(x[rows])[:, None])

    return margins


@pytest.mark.parametrize("seed", range(3))
def test_five_labels_give_nearly_the_boundary_that_all_the_labels_do(seed):
    rng, truth = np.random.default_rng(seed), np.arange(900) % 3
    x = rng.normal(size=(900, 8)) + 4 * np.eye(8)[truth]
    x -= x.mean(axis=0)
    expected = LinearDiscriminantAnalysis().fit(x, truth).predict(x)
    assert np.mean(mixture.posteriors(x, few(truth)).argmax(axis=1) == expected) > 0.99


def test_guesses_are_added_and_no_label_changes():
    rng, truth = np.random.default_rng(0), np.arange(400) % 2
    x = rng.normal(size=(400, 4)) + 8 * (truth[:, None] - 0.5)
    assert np.array_equal(mixture.with_guesses(x, few(truth), svm_margins(x)), truth)


def test_it_guesses_nothing_for_classes_of_several_clusters():
    rng, corner = np.random.default_rng(0), np.arange(400) % 4
    x = np.array([[4, 4], [4, -4], [-4, -4], [-4, 4]])[corner] + rng.normal(size=(400, 2))
    labels = few(corner % 2, each=10)
    assert np.array_equal(mixture.with_guesses(x, labels, svm_margins(x)), labels)


def test_the_first_component_is_the_one_that_views_leave_alone():
    rng, side = np.random.default_rng(0), np.arange(500) % 2 - 0.5
    nuisance = np.pad([30.0], (0, 99))
    features = rng.normal(size=(500, 100)) * (nuisance + 0.1) + 10 * side[:, None] * np.eye(100)[1]
    components = adaptation.adapted(features, rng.normal(size=(500, 100)) * (nuisance + 0.1))
    assert abs(np.corrcoef(components[:, 0], side)[0, 1]) > 0.9


def test_a_view_is_its_record_on_a_nearby_carrier_with_a_quarter_as_much_noise():
    views = adaptation.views(np.random.default_rng(0), np.ones((20, 1000), np.complex64))
    spectra = np.abs(np.fft.fft(views, 16_000)) / 1000
    carriers = np.fft.fftfreq(16_000)[spectra.argmax(axis=1)]
    assert 0.02 < np.abs(carriers).max() <= 0.05
    assert spectra.max(axis=1) == pytest.approx(1, abs=0.05)
    assert np.mean(np.abs(views) ** 2) == pytest.approx(1.25, abs=0.02)


def test_a_rare_class_is_not_filled_up_from_its_neighbour():
    rng, truth = np.random.default_rng(0), np.r_[np.arange(10) % 2, np.zeros(400, int)]
    x = rng.normal(size=(410, 3)) + 5 * truth[:, None] * np.eye(3)[0]
    assert mixture.posteriors(x - x.mean(axis=0), few(truth))[10:].argmax(axis=1).sum() <= 2
