"""Convolution over time as one matrix product.

Inside a loop on a CPU, the gradient of XLA's own convolution is twenty times slower than this.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Features = Float[Array, "batch time channels"]
Kernel = Float[Array, "size inputs outputs"]
Padding = tuple[int, int]


def _taps(x: Features, size: int, padding: Padding, stride: int) -> Features:
    """For each position of the kernel, the steps under it side by side."""
    padded = jnp.pad(x, ((0, 0), padding, (0, 0)))
    span = padded.shape[1] - size + 1
    return jnp.concatenate([padded[:, at : at + span : stride] for at in range(size)], axis=-1)


def _product(x: Features, kernel: Kernel, padding: Padding, stride: int) -> Features:
    taps, matrix = _taps(x, len(kernel), padding, stride), kernel.reshape(-1, kernel.shape[-1])
    return (taps.reshape(-1, len(matrix)) @ matrix).reshape(*taps.shape[:2], -1)


def _backward(
    padding: Padding, stride: int, saved: tuple[Features, Kernel], gradient: Features
) -> tuple[Features, Kernel]:
    """Whichever of the input and the output's gradient has fewer channels is unfolded."""
    x, kernel = saved
    size, inputs, outputs = kernel.shape
    if outputs > inputs or stride > 1 or sum(padding) != size - 1:
        return jax.vjp(lambda x, w: _product(x, w, padding, stride), x, kernel)[1](gradient)
    taps = _taps(gradient, size, padding[::-1], 1).reshape(-1, size * outputs)
    to_x = taps @ kernel[::-1].transpose(0, 2, 1).reshape(-1, inputs)
    to_kernel = (x.reshape(-1, inputs).T @ taps).reshape(inputs, size, outputs)
    return to_x.reshape(x.shape), to_kernel.transpose(1, 0, 2)[::-1]


convolve = jax.custom_vjp(_product, nondiff_argnums=(2, 3))
convolve.defvjp(lambda x, w, *options: (_product(x, w, *options), (x, w)), _backward)
