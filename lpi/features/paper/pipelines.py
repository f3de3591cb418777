"""From samples to features: the paper's pipeline, and those of its baselines and ablations.

A pipeline is a JAX function of one pulse, then perhaps a function of `textures`. The numbers in
the baselines' pipelines were chosen on validation pulses, as docs/reproduce.md describes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex

from lpi.features.paper.images import Image, crop, grey, outline, wavelet_features
from lpi.transforms import distributions
from lpi.transforms.synchrosqueezing import Band, msst

Samples = Complex[Array, " samples"]

_OMEGA = 72.0
"""The wavelet has a dozen times the usual cycles: deep in noise, resolution in frequency wins."""


class Pipeline(NamedTuple):
    image: Callable[..., Array]
    """`image(x, band=..., **config.image)`."""
    texture: str = ""


def _resized(image: Image, side: int) -> Image:
    return grey(jax.image.resize(image, (side, side), "linear"))


def _hop_for(x: Samples, columns: int) -> int:
    return max(len(x) // columns, 1)


def msst_image(x: Samples, *, band: Band, rows: int, **transform: Any) -> Image:
    """Sections 2.1 and 2.2, up to the filters. `transform` holds the options of `msst`."""
    return crop(grey(msst(x + 0j, **transform)), band, rows)


def msst_outline(x: Samples, **options: Any) -> Image:
    return outline(msst_image(x, **options))


def msst_dwt(x: Samples, **options: Any) -> Array:
    """The paper's whole pipeline, up to PCA."""
    return wavelet_features(msst_outline(x, **options))


def _scalogram(x: Samples, band: Band, rows: int, hop: int) -> Image:
    edges = np.linspace(*band, rows + 1)
    centres = (edges[1:] + edges[:-1]) / 2
    plane = distributions.cwt(x, frequencies=centres, omega=_OMEGA, hop=hop)
    # Scaled to equal energy, so that noise is as bright in every row.
    return grey(plane / np.sqrt(np.abs(centres))[:, None])


def cwt_dwt(x: Samples, *, band: Band, rows: int, hop: int, **_: int) -> Array:
    """Ablation (a): the paper's pipeline on a wavelet transform."""
    return wavelet_features(outline(_scalogram(x, band, rows, hop)))


def cwt_image(x: Samples, *, band: Band, **_: int) -> Image:
    return _resized(_scalogram(x, band, 128, _hop_for(x, 128)), 48)


def _in_band(x: Samples, band: Band) -> Samples:
    """Leaves out the noise of negative frequencies if no pulse uses them, as the crop does."""
    return distributions.analytic(x) if band[0] >= 0 else x


def cwd_image(x: Samples, *, band: Band, side: int = 50, **_: int) -> Image:
    plane = distributions.choi_williams(_in_band(x, band), hop=_hop_for(x, 2 * side))
    return _resized(jnp.abs(plane), side)


def cwd_and_ambiguity(x: Samples, *, band: Band, side: int = 64, **_: int) -> Array:
    hop = _hop_for(x, 4 * side)
    plane = distributions.ambiguity(_in_band(x, band), max_delay=hop * side // 2, hop=hop)
    # The energy at zero delay would leave the rest of the picture black.
    plane = jnp.abs(plane).at[:, plane.shape[1] // 2].set(0)
    middle = plane[len(x) // 2 - len(x) // 8 : len(x) // 2 + len(x) // 8 + 1]
    return jnp.stack([cwd_image(x, band=band, side=side), _resized(middle, side)])


def iq_columns(x: Samples, **_: Any) -> Array:
    """No image, but the samples themselves at unit power, for a user's own encoder."""
    x = x / jnp.maximum(jnp.abs(x).max(), 1e-37)
    return jnp.stack([x.real, x.imag], axis=-1) * jax.lax.rsqrt(jnp.mean(jnp.abs(x) ** 2) + 1e-12)


FEATURES = {
    "msst_dwt": Pipeline(msst_dwt),
    "msst_hog": Pipeline(msst_outline, "hog"),
    "msst_dual": Pipeline(msst_image, "dual_channel"),
    "cwt_dwt": Pipeline(cwt_dwt),
    "glgcm": Pipeline(cwd_and_ambiguity, "fused_glgcm"),
}
"""The choices of `config.features` for an SVM."""

IMAGES = {
    "cwd": Pipeline(lambda x, **options: cwd_image(x, **options)[..., None]),
    "cwt": Pipeline(lambda x, **options: cwt_image(x, **options)[..., None]),
    "iq": Pipeline(iq_columns),
}
"""The choices for a network. Channels are on the last axis."""
