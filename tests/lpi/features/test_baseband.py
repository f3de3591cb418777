import numpy as np
import pytest

import lpi
from lpi.features.baseband import is_code_at_zero

BARKER = np.array([1.0, 1, 1, 1, 1, -1, -1, 1, 1, -1, 1, -1, 1])
N = np.arange(1000)
NOISE = np.random.default_rng(0).normal(size=1000)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_real_barker_code_with_no_carrier_is_read(noise):
    x = np.pad(np.repeat(BARKER, 60), 110) + noise * NOISE
    (record,) = lpi.predict(x, sample_rate_hz=1e6)
    assert (record["label"], record["code"]) == ("BPSK", (BARKER < 0).astype(int).tolist())
    assert record["center_hz"] == pytest.approx(0, abs=100)


@pytest.mark.parametrize("offset", [0, 0.5, 5])
@pytest.mark.parametrize(
    "x",
    [
        np.cos(2e-4 * np.pi * N**2),
        np.cos(0.02 * N),
        np.cos(np.pi / 2 * N + np.pi / 4),
        np.sign(np.cos(0.3 * N)),
        np.sign(np.cos(0.3 * N)) * BARKER[N * 13 // 1000],
        NOISE,
        0.0 * N,
    ],
    ids=["chirp from zero", "slow", "two-valued", "clipped", "clipped code", "noise", "steady"],
)
def test_a_carrier_is_no_such_code(x, offset):
    assert not is_code_at_zero(x + offset)
