"""The features of `paper` and `lpi_net` for a user's pulses, which must first be made alike.

They compare pictures pixel by pixel, so every pulse is brought to one sample rate and length.
"""

import functools
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Complex, Float

from lpi.chains import FEATURES, IMAGES, Chain
from lpi.records import Pulse
from lpi.transforms import Band
from trisl_jax._host.batching import for_each, in_chunks
from trisl_jax.errors import UserError

UPPER_HALF, WHOLE = (0.0, 0.5), (-0.5, 0.5)
MAX_PULSES = 12_000
"""The most that `paper` trains on: its PCA needs every picture in memory at once."""
_MAX_COLUMNS = 128


def _conform(pulse: Pulse, sample_rate_hz: float, samples: int) -> Complex[np.ndarray, " samples"]:
    x, length = pulse.iq, round(len(pulse.iq) * sample_rate_hz / pulse.sample_rate_hz)
    if not 1 <= length <= 1.5 * samples:
        raise UserError(
            f"A pulse lasts {len(x) / pulse.sample_rate_hz:.3g} s, and this model reads "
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
        "hop": max(image.get("hop", 1), -(-samples // _MAX_COLUMNS)),
        "band": UPPER_HALF if is_upper else WHOLE,
    }


@functools.cache
def _painter(chain: Chain, band: Band, **image: Any) -> Callable[[np.ndarray], jax.Array]:
    picture = functools.partial(chain.picture, band=band, **image)
    return jax.jit(functools.partial(for_each, picture))


def features(
    pulses: Sequence[Pulse], layout: Mapping[str, Any], config: Mapping[str, Any]
) -> Float[np.ndarray, "n ..."]:
    """The result of the config's chain for each pulse."""
    chain = (FEATURES | IMAGES)[config.get("features", "msst_dwt")]
    image = {**config.get("image", {}), "hop": layout["hop"]}
    paint = _painter(chain, tuple(layout["band"]), **image)

    def on_chunk(rows: np.ndarray) -> np.ndarray | jax.Array:
        rate_hz, samples = layout["sample_rate_hz"], layout["samples"]
        images = paint(np.stack([_conform(pulses[row], rate_hz, samples) for row in rows]))
        if not chain.texture:
            return images
        describe = pkgutil.resolve_name(f"lpi.textures:{chain.texture}")  # Slow to import.
        return np.array([describe(image) for image in np.array(images)], np.float32)

    return in_chunks(on_chunk, np.arange(len(pulses)), size=32)
