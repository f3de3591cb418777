import jax
import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

import lpi


def noise(shape, is_complex, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return real + 1j * imaginary if is_complex else real


@pytest.mark.parametrize("is_complex", [True, False])
@pytest.mark.parametrize(("length", "n_fft", "hop"), [(32, 32, 1), (31, 64, 3), (20, 33, 7)])
def test_stft_and_its_axes_equal_scipys(is_complex, length, n_fft, hop):
    x = noise((2, 100), is_complex)
    mode = "centered" if is_complex else "onesided"
    theirs = scipy.signal.ShortTimeFFT(lpi.window(length), hop, 50.0, fft_mode=mode, mfft=n_fft)
    columns = {"p0": 0, "p1": -(-100 // hop)}
    ours = lpi.stft(x, window_length=length, n_fft=n_fft, hop=hop)
    np.testing.assert_allclose(ours * n_fft, theirs.stft(x, **columns), atol=1e-4)
    frequency_hz, time_s = lpi.axes(x, 50.0, n_fft=n_fft, hop=hop)
    np.testing.assert_allclose(frequency_hz, theirs.f)
    np.testing.assert_allclose(time_s, theirs.t(100, **columns))


def msst_loop(x, n, squeezes):
    """Equations 2 to 4, one coefficient and one squeeze at a time."""
    bins = np.arange(-n // 2, n // 2) if np.iscomplexobj(x) else np.arange(n // 2 + 1)
    u, g, x = np.arange(n) - n // 2, lpi.window(n), np.pad(x, n // 2)
    basis, columns = np.exp(-2j * np.pi * np.outer(bins, u) / n) / n, []
    for t in range(len(x) - n):
        column = basis @ (x[t : t + n] * g)
        slope = basis @ (x[t : t + n] * g * -u / (n / 8) ** 2)
        goal = np.arange(len(bins)) - np.round(np.imag(slope / column) * n / (2 * np.pi))
        goal = goal % n if np.iscomplexobj(x) else np.clip(goal, 0, n // 2)
        for _ in range(squeezes):
            moved = np.zeros_like(column)
            for row, value in zip(goal.astype(int), column, strict=True):
                moved[row] += value
            column = moved
        columns.append(column)
    return np.array(columns).T


@pytest.mark.parametrize("is_complex", [True, False])
@pytest.mark.parametrize("squeezes", [1, 3])
def test_msst_equals_a_float64_loop(is_complex, squeezes):
    x = noise((60,), is_complex)
    ours = lpi.msst(x, window_length=32, n_fft=32, squeezes=squeezes)
    np.testing.assert_allclose(ours, msst_loop(x, 32, squeezes), atol=1e-5)


@given(st.integers(-32, 31), st.sampled_from([1e-25, 1.0, 1e25]))
def test_a_tone_lands_in_its_exact_bin_at_any_amplitude(k, amplitude):
    x = amplitude * np.exp(2j * np.pi * k * np.arange(200) / 64)
    plane = np.abs(lpi.msst(x, window_length=64, n_fft=64)[:, 32:-32] / amplitude)
    np.testing.assert_allclose(plane[k + 32], 1, atol=2e-3)
    assert np.delete(plane, k + 32, axis=0).max() < 2e-3


@given(st.integers(0, 1000))
def test_the_sum_over_frequency_is_the_sample(seed):
    x = noise((2, 3, 50), True, seed)
    np.testing.assert_allclose(lpi.msst(x, hop=2).sum(axis=-2), x[..., ::2], atol=1e-4)


def test_vmap_equals_batching_and_silence_stays_silent():
    x = noise((3, 50), False) * [[1], [0], [1]]
    mapped = jax.jit(jax.vmap(lpi.msst))(x)
    np.testing.assert_allclose(mapped, lpi.msst(x), atol=1e-5)
    assert mapped.shape == (3, 129, 50)
    assert not mapped[1].any()


@pytest.mark.parametrize("is_complex", [True, False])
def test_tiles_and_a_band_change_nothing(monkeypatch, is_complex):
    x, options = noise((2, 301), is_complex), {"window_length": 32, "n_fft": 32, "hop": 2}
    whole = np.stack([msst_loop(row, 32, 2)[:, ::2] for row in x])
    monkeypatch.setattr("lpi.transforms.synchrosqueezing.CACHE_ELEMENTS", 32 * 40)
    inside = np.isin(*(lpi.axes(x, 1.0, n_fft=32, band=band)[0] for band in (None, (0.1, 0.25))))
    assert inside.sum() == 5

    def banded(x):
        return lpi.msst(x, squeezes=2, band=(0.1, 0.25), **options)

    # Eagerly, traced, and traced with the signal as a constant.
    for plane in (banded(x), jax.jit(banded)(x), jax.jit(lambda: banded(x))()):
        assert np.mean(np.abs(plane - whole[:, inside]) < 1e-5) > 0.995
    with pytest.raises(ValueError, match="cycles per sample"):
        lpi.msst(x, band=(1e6, 2e6))


def test_many_lengths_compile_a_few_times():
    before = lpi.transforms.synchrosqueezing._tile._cache_size()
    for samples in range(300, 9000, 290):
        assert lpi.msst(np.ones(samples), window_length=7, n_fft=128).shape == (65, samples)
    assert lpi.transforms.synchrosqueezing._tile._cache_size() - before == 4


def test_the_gradient_is_finite_on_silence_and_right_for_the_sum():
    x = noise((50,), True) * (np.arange(50) > 40)
    gradient = jax.grad(lambda x: lpi.msst(x, window_length=8, n_fft=8).sum().real)(x)
    np.testing.assert_allclose(gradient, 1, atol=1e-4)


def test_the_window_length_can_be_mapped():
    x, lengths = noise((50,), True), np.array([9, 32, 33])
    mapped = jax.vmap(lambda length: lpi.stft(x, window_length=length, n_fft=32))(lengths)
    for plane, length in zip(mapped, lengths[:2], strict=False):
        np.testing.assert_allclose(plane, lpi.stft(x, window_length=length, n_fft=32), atol=1e-6)
    assert np.isnan(mapped[2]).all()


def test_axes_follow_a_long_window_as_the_transform_does():
    x, options = noise((50,), True), {"window_length": 300, "hop": 9}
    assert tuple(map(len, lpi.axes(x, 1.0, **options))) == lpi.stft(x, **options).shape


def test_a_window_longer_than_the_fft_is_refused():
    with pytest.raises(ValueError, match="window_length=65"):
        lpi.stft(np.ones(99), window_length=65, n_fft=64)
