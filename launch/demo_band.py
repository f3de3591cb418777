"""The recording that the demo surveys: four radars and an FMCW in 50 MHz, from their formulas."""

from typing import Any

import numpy as np
from jaxtyping import Complex, Float

RATE_HZ = 50e6

_BARKER = np.array([1, 1, 1, 1, 1, -1, -1, 1, 1, -1, 1, -1, 1])
_COSTAS = np.array([2, 1, 5, 3, 4, 0])


def _from_frequency(mhz: Float[np.ndarray, " samples"]) -> Complex[np.ndarray, " samples"]:
    return np.exp(2j * np.pi * np.cumsum(mhz * 1e6 / RATE_HZ))


def band(seconds: float) -> Complex[np.ndarray, " samples"]:
    rng, samples = np.random.default_rng(0), round(seconds * RATE_HZ)
    x = rng.normal(size=(samples, 2)) @ [1, 1j] / 2**0.5
    x += 0.7 * _from_frequency(-21 + 4 * (np.arange(samples) / 37_000 % 1))
    radars: list[tuple[np.ndarray, Any]] = [  # A pulse, and its PRIs in µs.
        (3 * _from_frequency(np.linspace(-13, -7, 1500)), [110, 150, 130]),
        (2 * np.repeat(_BARKER, 75) * _from_frequency(np.full(975, 0.5)), [142]),
        (2 * _from_frequency(7 + np.repeat(_COSTAS, 250)), rng.uniform(110, 170, 100)),
        (4 * _from_frequency(np.full(400, 19.0)), np.repeat([80, 120], 16)),
    ]
    for pulse, pris_us in radars:
        times_us = np.cumsum(np.resize(pris_us, round(seconds * 1e6 / min(pris_us))))
        starts = np.rint((times_us - rng.uniform(0, 60)) * RATE_HZ / 1e6).astype(int)
        for start in starts[starts < samples - 2 * len(pulse)]:
            x[start : start + len(pulse)] += pulse * np.exp(2j * np.pi * rng.random())
    return x.astype(np.complex64)
