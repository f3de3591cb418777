"""How well each of many trials of a formula code matches a record, on its best carrier."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from lpi.detection.extent import Samples
from lpi.fitting.shapes import Shape, padded_size, peak_between, times_in_period
from lpi.simulation import codes
from trisl_jax._host.batching import padded_rows
from trisl_jax._host.cpu.memory import materialised

_FIELDS = ("start", "stop", "origin", "period", "formula", "size", "states", "mirror")
_MATCHED_SAMPLES = 2**15
"""Trials are matched in batches of about this many samples, which stay in a CPU's cache."""
_FEWEST_AT_ONCE = 4


def _template(fields: Float[Array, " fields"], size: int) -> Complex[Array, " size"]:
    s, t = Shape(**dict(zip(_FIELDS, fields, strict=True)), repeats=True), jnp.arange(size) + 0.5
    _, u = times_in_period(s, t)
    phases = [
        *codes.polyphase(jnp.floor(u * s.size), s.size),
        *codes.polytime(u, s.size, s.size, s.states),
    ]
    chosen = sum(jnp.where(s.formula == k, phase, 0) for k, phase in enumerate(phases))
    cycles = s.mirror * chosen / (2 * jnp.pi)
    angle, on = 2 * jnp.pi * (cycles - jnp.round(cycles)), (t >= s.start) & (t < s.stop)
    return jax.lax.complex(jnp.cos(angle) * on, jnp.sin(angle) * on)


@jax.jit
def _matched(rows: Array, x: Complex[Array, " size"], samples: Array) -> Float[Array, " rows"]:
    templates = materialised(jax.vmap(_template, (0, None))(rows, len(x)))
    spectra = jnp.fft.fft(x[None] * templates.conj(), 2 * len(x))
    inside = jnp.minimum(rows[:, 1], samples) - jnp.maximum(rows[:, 0], 0)
    levels = spectra.real**2 + spectra.imag**2
    around = (levels.argmax(axis=1)[:, None] + jnp.arange(-1, 2)[None]) % levels.shape[1]
    height = peak_between(*jnp.sqrt(jnp.take_along_axis(levels, around, axis=1)).T)
    return height**2 / jnp.maximum(inside, 1)


def match(x: Samples, trials: Shape) -> Float[np.ndarray, " trials"]:
    """The energy that each trial explains. All of them repeat."""
    size, count = padded_size(len(x)), len(trials.origin)
    at_once = max(_MATCHED_SAMPLES // size, _FEWEST_AT_ONCE)
    rows = np.stack(
        np.broadcast_arrays(*(getattr(trials, name) for name in _FIELDS)), axis=1, dtype=np.float32
    )
    padded = np.pad(x, (0, size - len(x))).astype(np.complex64)
    batches = (rows[padded_rows(start, at_once, count)] for start in range(0, count, at_once))
    return np.concatenate([_matched(batch, padded, len(x)) for batch in batches])[:count]
