"""The `paper` recipe's features for a user's pulses, which must first be made alike.

Its SVM compares pictures pixel by pixel, so every pulse is brought to one sample rate and length.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Complex, Float

from lpi.imaging import Band, paper_features
from lpi.records import Pulse
from trisl_jax.batching import for_each, in_chunks
from trisl_jax.errors import UserError

UPPER_HALF, WHOLE = (0.0, 0.5), (-0.5, 0.5)
MAX_PULSES = 12_000
"""The most that `paper` trains on: its PCA needs every picture in memory at once."""
_MAX_COLUMNS = 128


def _conform(pulse: Pulse, sample_rate_hz: float, samples: int) -> Complex[np.ndarray, " samples"]:
    x, length = pulse.iq, round(len(pulse.iq) * sample_rate_hz / pulse.sample_rate_hz)
    if not 1 <= length <= 1.5 * samples:
        raise UserError(
            f"A pulse lasts {len(x) / pulse.sample_rate_hz:.3g} s, and this `paper` model reads "
            f"{samples / sample_rate_hz:.3g} s. Check the sample rate, or use the `default` recipe."
        )
    if length != len(x):
        from scipy.signal import resample  # Slow to import, and seldom needed.

        x = resample(x, length)
    spare = samples - length
    x = np.pad(x, (spare // 2, spare - spare // 2)) if spare > 0 else x[-spare // 2 :][:samples]
    return x.astype(np.complex64)


def fit_layout(pulses: Sequence[Pulse], image: Mapping[str, int]) -> dict[str, Any]:
    """The rate, length and hop that hold every pulse, and the half or whole band that they use."""
    rate_hz = max(pulse.sample_rate_hz for pulse in pulses)
    samples = max(round(len(p.iq) * rate_hz / p.sample_rate_hz) for p in pulses)
    spectrum = np.zeros(32)
    for pulse in pulses:
        power = np.abs(np.fft.fft(pulse.iq.astype(complex))) ** 2
        bands = np.arange(len(power)) * 32 // len(power)
        if np.iscomplexobj(pulse.iq) and power.any():
            spectrum += np.bincount(bands, power) / np.bincount(bands) / power.mean()
    # Noise scatters the quieter bands, so only what rises well above them counts.
    low, middle = np.quantile(spectrum, [0.1, 0.35])
    excess = np.maximum(spectrum - middle - 2 * (middle - low), 0)
    is_upper = not spectrum.any() or excess[16:].sum() < 0.03 * excess.sum()
    return {
        "sample_rate_hz": rate_hz,
        "samples": samples,
        "hop": max(image["hop"], -(-samples // _MAX_COLUMNS)),
        "band": UPPER_HALF if is_upper else WHOLE,
    }


@functools.cache
def _extractor(band: Band, **image: Any) -> Callable[[np.ndarray], jax.Array]:
    return jax.jit(
        functools.partial(for_each, functools.partial(paper_features, band=band, **image))
    )


def features(
    pulses: Sequence[Pulse], layout: Mapping[str, Any], image: Mapping[str, int]
) -> Float[np.ndarray, "n features"]:
    extract = _extractor(tuple(layout["band"]), **{**image, "hop": layout["hop"]})

    def on_chunk(rows: np.ndarray) -> jax.Array:
        rate_hz, samples = layout["sample_rate_hz"], layout["samples"]
        return extract(np.stack([_conform(pulses[row], rate_hz, samples) for row in rows]))

    return in_chunks(on_chunk, np.arange(len(pulses)), size=32)
