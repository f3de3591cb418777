import jax
import numpy as np
import pytest
import pywt
import scipy.signal
import scipy.stats

import lpi
from lpi.features.paper import textures
from lpi.transforms.distributions import analytic

X = np.random.default_rng(0).normal(size=(2, 41, 2)) @ [1, 1j]


def at(x, n):
    return x[n] if 0 <= n < len(x) else 0


@pytest.mark.parametrize("hop", [1, 3])
def test_cwt_equals_scipys_convolution(hop):
    lags, rows = np.arange(-40, 41), (0.02, -0.1, 0.3)
    for found, x in zip(lpi.cwt(X, frequencies=rows, omega=5, hop=hop), X, strict=True):
        for row, frequency in zip(found, rows, strict=True):
            bell = scipy.stats.norm.pdf(lags, scale=5 / (2 * np.pi * abs(frequency)))
            expected = scipy.signal.convolve(
                x, bell * np.exp(2j * np.pi * frequency * lags), "same"
            )
            np.testing.assert_allclose(row, expected[::hop], atol=1e-5)


def test_cwt_has_the_magnitudes_of_pywavelets():
    x, scales = np.cos(2e-4 * np.arange(600) ** 2), np.array([30.0, 45.0])
    theirs, frequencies = pywt.cwt(x, scales, "cmor2.0-1.0")
    ours = lpi.cwt(x, frequencies=frequencies, omega=2 * np.pi)
    np.testing.assert_allclose(np.abs(ours), np.abs(theirs) / scales[:, None] ** 0.5, atol=0.015)


@pytest.mark.parametrize("hop", [1, 4])
def test_choi_williams_equals_a_float64_loop(hop):
    x, taper, offsets = X[0], lpi.window(9), np.arange(-60, 61)
    expected = np.zeros((12, 41), complex)
    for lag in range(-4, 5):
        kernel = np.exp(-2.0 * offsets**2 / (4 * lag**2)) if lag else offsets == 0
        for t in range(41):
            products = [at(x, t + u + lag) * np.conj(at(x, t + u - lag)) for u in offsets]
            smoothed = taper[4 + lag] * np.dot(kernel, products) / kernel.sum()
            expected[:, t] += smoothed * np.exp(-2j * np.pi * np.arange(12) * lag / 12) / 12
    found = lpi.choi_williams(X, window_length=9, rows=12, sigma=2.0, hop=hop)
    np.testing.assert_allclose(found[0], expected[:, ::hop], atol=1e-4)
    np.testing.assert_allclose(found.sum(axis=1), np.abs(X[:, ::hop]) ** 2, atol=1e-4)


def test_a_real_tone_lies_on_its_row():
    plane = lpi.choi_williams(np.cos(2 * np.pi * 0.125 * np.arange(256)))
    assert set(plane[:, 64:-64].argmax(axis=0).tolist()) == {32}


@pytest.mark.parametrize("samples", [40, 41])
def test_analytic_equals_scipys(samples):
    x = X.real[:, :samples]
    np.testing.assert_allclose(analytic(x), scipy.signal.hilbert(x), atol=1e-5)


def test_each_row_of_the_ambiguity_is_scipys_correlation_at_that_doppler():
    found = jax.vmap(lambda x: lpi.ambiguity(x, max_delay=7, hop=2))(X)
    for row, doppler in zip(found[1], np.fft.fftshift(np.fft.fftfreq(41)), strict=True):
        shifted = X[1] * np.exp(2j * np.pi * doppler * np.arange(41))
        np.testing.assert_allclose(row, scipy.signal.correlate(X[1], shifted)[34:47:2], atol=1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda: lpi.cwt(X, frequencies=[0]),
        lambda: lpi.choi_williams(X, window_length=200),
        lambda: lpi.ambiguity(X, hop=0),
        lambda: lpi.cwt(X[:, :0]),
    ],
)
def test_nonsense_is_refused(call):
    with pytest.raises(ValueError, match="Need"):
        call()


def test_glgcm_of_an_image_that_is_half_dark():
    image = np.tile(np.arange(8) >= 4, (8, 1)) * 1.0
    # Two grey levels, 1 and 16; a quarter of each lies on the edge, whose gradient is 16.
    small, large, grey, gradient, energy, mean, *_, grey_entropy, _, _, inertia, _ = textures.glgcm(
        image
    )
    assert (small, large) == pytest.approx((0.75 + 0.25 / 256, 0.75 + 64))
    assert (grey, gradient, energy, mean) == pytest.approx((0.5, 0.625, 0.3125, 8.5))
    assert (grey_entropy, inertia) == pytest.approx((np.log(2), 225 / 2))


@pytest.mark.parametrize("name", ["hog", "dual_channel", "glgcm"])
def test_textures_tell_stripes_apart_and_survive_a_blank_or_tiny_image(name):
    describe, stripes = getattr(textures, name), np.tile(np.arange(32) % 6 < 3, (32, 1)) * 1.0
    assert not np.allclose(
        describe(stripes), describe(stripes.T if name != "glgcm" else np.eye(32))
    )
    assert np.isfinite(describe(np.zeros((5, 3)))).all()
