"""The features of `paper` and `lpi_net` for a user's pulses, which must first be made alike.

They compare pictures pixel by pixel, so every pulse is brought to one sample rate and length.
"""

import functools
import pkgutil
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Array, Complex, Float

from lpi.features.paper.pipelines import Pipeline
from lpi.records import Pulse
from lpi.transforms.synchrosqueezing import Band
from trisl_jax._host.batching import in_chunks
from trisl_jax._host.devices import for_each
from trisl_jax.errors import UserError

UPPER_HALF, WHOLE = (0.0, 0.5), (-0.5, 0.5)
_MAX_COLUMNS = 128
_LONGEST = 1.5
"""A pulse that is more than this many times the layout's length is refused, not cropped."""
_ELEMENTS_PER_SAMPLE = 256
"""About the size of the largest plane that a pipeline makes."""


class Layout(NamedTuple):
    sample_rate_hz: float
    samples: int
    hop: int
    band: Band


def _check_length(samples: int, layout: Layout) -> None:
    if not 1 <= samples <= _LONGEST * layout.samples:
        raise UserError(
            f"A pulse lasts {samples / layout.sample_rate_hz:.3g} s, and this model reads "
            f"{layout.samples / layout.sample_rate_hz:.3g} s. Check the sample rate, or use the "
            "`default` recipe."
        )


def centred(x: Any, layout: Layout) -> Any:
    """Samples of NumPy or JAX at the layout's rate, padded or cropped to its length."""
    _check_length(x.shape[-1], layout)
    if (spare := layout.samples - x.shape[-1]) <= 0:
        return x[..., -spare // 2 :][..., : layout.samples]
    widths = [(0, 0)] * (x.ndim - 1) + [(spare // 2, spare - spare // 2)]
    return x.__array_namespace__().pad(x, widths)


def _as_recorded(pulse: Pulse) -> Pulse:
    """A pulse that was cut out in frequency, back in its place in the recording's band."""
    if pulse.decimation == 1 and not pulse.shift_hz:
        return pulse
    x, rate_hz = (
        scipy.signal.resample(pulse.iq, round(len(pulse.iq) * pulse.decimation)),
        pulse.sample_rate_hz * pulse.decimation,
    )
    return Pulse(x * np.exp(2j * np.pi * pulse.shift_hz / rate_hz * np.arange(len(x))), rate_hz)


def _conform(pulse: Pulse, layout: Layout) -> Complex[np.ndarray, " samples"]:
    pulse = _as_recorded(pulse)
    x, length = pulse.iq, round(len(pulse.iq) * layout.sample_rate_hz / pulse.sample_rate_hz)
    _check_length(length, layout)
    x = x if length == len(x) else scipy.signal.resample(x, length)
    return centred(x, layout).astype(np.complex64)


def fit_layout(pulses: Sequence[Pulse], least_hop: int) -> Layout:
    """The rate, length and hop that hold every pulse, and the half or whole band that they use."""
    pulses = [_as_recorded(pulse) for pulse in pulses]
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
    hop = max(least_hop, -(-samples // _MAX_COLUMNS))
    return Layout(float(rate_hz), samples, hop, UPPER_HALF if is_upper else WHOLE)


class Painter(NamedTuple):
    """A pipeline with its options."""

    pipeline: Pipeline
    options: tuple[tuple[str, int], ...]

    @functools.partial(jax.jit, static_argnums=(0, 1))
    def paint(self, layout: Layout, x: Complex[Array, "n samples"]) -> Float[Array, "n ..."]:
        """The part of the pipeline that is JAX, for samples that already fit the layout."""
        options = dict(self.options, hop=layout.hop, band=layout.band)
        image = functools.partial(self.pipeline.image, **options)
        return for_each(image, x, elements=_ELEMENTS_PER_SAMPLE * layout.samples)

    def features(self, layout: Layout, pulses: Sequence[Pulse]) -> Float[np.ndarray, "n ..."]:
        """The whole pipeline, for pulses of any rates and lengths."""

        def on_chunk(rows: np.ndarray) -> np.ndarray | Array:
            images = self.paint(layout, np.stack([_conform(pulses[row], layout) for row in rows]))
            if not self.pipeline.texture:
                return images
            # scikit-image is slow to import.
            describe = pkgutil.resolve_name(f"{__package__}.textures:{self.pipeline.texture}")
            return np.array([describe(image) for image in np.array(images)], np.float32)

        return in_chunks(on_chunk, np.arange(len(pulses)), size=32)
