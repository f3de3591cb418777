"""From a time-frequency plane to features: sections 2.2 and 2.3 of the paper.

Images are (..., rows, columns), and every function batches over the leading axes.
"""

import functools

import jax.numpy as jnp
import numpy as np
import pywt
from jaxtyping import Array, Complex, Float

from lpi.transforms.synchrosqueezing import Band
from trisl_jax._host.cpu.memory import materialised

Image = Float[Array, "... rows columns"]


def grey(plane: Complex[Array, "... rows columns"]) -> Image:
    """Magnitudes from 0 to 1."""
    magnitude = jnp.abs(plane)
    return magnitude / jnp.maximum(magnitude.max(axis=(-2, -1), keepdims=True), 1e-37)


def crop(image: Image, band: Band, rows: int) -> Image:
    """The band of a two-sided image, with its rows averaged down to `rows` or a few more."""
    first, stop = (round((edge + 0.5) * image.shape[-2]) for edge in band)
    merged = max((stop - first) // rows, 1)
    image = image[..., first : stop - (stop - first) % merged, :]
    return image.reshape(*image.shape[:-2], -1, merged, image.shape[-1]).mean(axis=-2)


def _neighbours(image: Image, mode: str) -> list[Image]:
    rows, columns = image.shape[-2:]
    padded = materialised(
        jnp.pad(materialised(image), [(0, 0)] * (image.ndim - 2) + [(1, 1)] * 2, mode)
    )
    return [padded[..., i : i + rows, j : j + columns] for i in range(3) for j in range(3)]


def wiener(image: Image) -> Image:
    """The adaptive 3 × 3 Wiener filter, which takes the mean local variance for the noise."""
    around = _neighbours(image, "constant")
    mean = functools.reduce(jnp.add, around) / 9
    variance = functools.reduce(jnp.add, [(pixel - mean) ** 2 for pixel in around]) / 9
    noise = variance.mean(axis=(-2, -1), keepdims=True)
    # Flat patches have no variance, and a divisor of one keeps their gradient finite.
    divisor = jnp.where(variance > noise, variance, 1)
    return mean + jnp.maximum(variance - noise, 0) / divisor * (image - mean)


def morphological_gradient(image: Image) -> Image:
    """Dilation less erosion, over 3 × 3 pixels."""
    around = _neighbours(image, "edge")
    # Plain comparisons are several times quicker on a CPU than a maximum that heeds NaN.
    most = functools.reduce(lambda a, b: jnp.where(a > b, a, b), around)
    return most - functools.reduce(lambda a, b: jnp.where(a < b, a, b), around)


def outline(image: Image) -> Image:
    """The filters of section 2.2."""
    return morphological_gradient(wiener(image))


def _filter_bank(length: int, wavelet: str) -> Float[np.ndarray, "2 coefficients length"]:
    """Low-pass and high-pass filtering, then halving, as matrices. The ends are mirrored."""
    taps = np.array(pywt.Wavelet(wavelet).filter_bank[:2])
    reach = taps.shape[1] - 1
    samples = np.pad(np.eye(length), ((reach, reach), (0, 0)), "symmetric")
    places = np.arange(1, length + reach, 2)[:, None] + reach - np.arange(reach + 1)
    return np.einsum("ft,ctl->fcl", taps, samples[places]).astype(np.float32)


def wavelet_features(
    image: Image, *, wavelet: str = "db4", levels: int = 2
) -> Float[Array, "... n"]:
    """Equation 5: the last approximation, then the details from coarse to fine, flattened."""
    details: list[Image] = []
    for _ in range(levels):
        down, across = (_filter_bank(length, wavelet) for length in image.shape[-2:])
        bands = jnp.einsum("air,...rc,bjc->ab...ij", down, image, across, precision="highest")
        image, details = bands[0, 0], [bands[1, 0], bands[0, 1], bands[1, 1], *details]
    return jnp.concatenate([part.reshape(*part.shape[:-2], -1) for part in (image, *details)], -1)
