import numpy as np
import pytest

import lpi
from lpi.fitting.real_samples import has_harmonics

BARKER = np.array([1.0, 1, 1, 1, 1, -1, -1, 1, 1, -1, 1, -1, 1])
N = np.arange(1000)
PHASE = 2 * np.pi * (0.13 * N - 2.5e-5 * N**2)
NOISE = np.random.default_rng(0).normal(size=1000)


@pytest.mark.parametrize(("second", "label"), [(0, "LFM"), (0.03, "LFM"), (0.6, "unknown")])
def test_a_chirp_with_strong_harmonics_is_unknown(second, label):
    x = np.cos(PHASE) + second * (np.cos(2 * PHASE + 1) + np.cos(3 * PHASE)) + 0.1 * NOISE
    assert has_harmonics(x) == (label == "unknown")
    assert lpi.predict(x, sample_rate_hz=1e6)[0]["label"] == label


@pytest.mark.parametrize("delay", [3, 40, 110])
def test_echoes_and_noise_are_no_harmonics(delay):
    assert not has_harmonics(np.cos(PHASE) + 0.8 * np.roll(np.cos(PHASE), delay) + NOISE)
    assert not has_harmonics(NOISE[: 32 + delay])


@pytest.mark.parametrize("chip", [20, 33, 46])
def test_a_weak_code_with_no_carrier_is_no_chirp(chip):
    x = np.pad(np.repeat(BARKER, chip), 40)
    assert lpi.predict(x + NOISE[: len(x)], sample_rate_hz=1e6)[0]["label"] in ("unknown", "BPSK")
