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


def test_a_window_longer_than_the_fft_is_refused():
    with pytest.raises(ValueError, match="window_length=65"):
        lpi.stft(np.ones(99), window_length=65, n_fft=64)
