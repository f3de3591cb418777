import numpy as np
import pytest
import pywt
import scipy.ndimage
import scipy.signal
import sklearn.decomposition

from lpi.features.paper import images, layout
from lpi.features.paper.pca import PCA
from lpi.records import Pulse

IMAGES = np.random.default_rng(0).random((2, 41, 30)) ** 4


def test_wiener_equals_scipys():
    expected = [scipy.signal.wiener(image) for image in IMAGES]
    np.testing.assert_allclose(images.wiener(IMAGES), expected, atol=1e-5)


def test_the_gradient_equals_scipys():
    expected = scipy.ndimage.morphological_gradient(IMAGES, (1, 3, 3))
    np.testing.assert_allclose(images.morphological_gradient(IMAGES), expected, atol=1e-6)


def test_wavelet_features_equal_pywavelets():
    approximation, *levels = pywt.wavedec2(IMAGES, "db4", level=2)
    parts = [approximation, *(band for level in levels for band in level)]
    expected = np.concatenate([part.reshape(2, -1) for part in parts], axis=1)
    np.testing.assert_allclose(images.wavelet_features(IMAGES), expected, atol=1e-5)


def test_grey_and_crop():
    plane = 5j * np.arange(8.0)[:, None] * np.ones((2, 1, 3))
    np.testing.assert_allclose(
        images.crop(images.grey(plane), (0, 0.5), 2)[1, :, 0], [4.5 / 7, 6.5 / 7], 1e-6
    )


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_pca_equals_scikit_learns_up_to_sign(shape):
    def project(pca, x):
        return (x - pca.mean) @ pca.components.T

    x, fresh = np.random.default_rng(0).normal(size=(2, *shape))
    expected = sklearn.decomposition.PCA(5, svd_solver="full").fit(x).transform(fresh)
    pca, projected = PCA.fit(x, 5)
    np.testing.assert_allclose(np.abs(project(pca, fresh)), np.abs(expected), atol=1e-8)
    np.testing.assert_allclose(projected, project(pca, x), atol=1e-8)
    uneven = x * np.arange(1, shape[1] + 1)
    scaled, projected = PCA.fit(uneven, 5, standardise=True)
    expected = sklearn.decomposition.PCA(5, svd_solver="full").fit_transform(x / x.std(axis=0))
    np.testing.assert_allclose(np.abs(projected), np.abs(expected), atol=1e-8)
    np.testing.assert_allclose(project(scaled, uneven), projected, atol=1e-8)
    assert len(PCA.fit(x, 1800)[0].components) == min(shape[0] - 1, shape[1])


@pytest.mark.parametrize(("lowest", "band"), [(0.1, layout.UPPER_HALF), (-0.2, layout.WHOLE)])
def test_negative_frequencies_are_cropped_only_if_no_class_uses_them(lowest, band):
    noise = np.random.default_rng(0).normal(size=(60, 1200, 2)) @ [1, 1j]
    tones = np.exp(2j * np.pi * np.outer([lowest, 0.3] * 30, np.arange(1200)))
    pulses = [Pulse(x, 1.0) for x in noise + 0.4 * tones]
    assert layout.fit_layout(pulses, 32).band == band
