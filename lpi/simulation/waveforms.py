"""The waveforms: one record that describes any of them, and its samples.

Times are shares of the record, and frequencies are cycles per record, so a description holds
at any sample rate.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Complex, Float, Int

from lpi.simulation import codes

NINE = ("CW", "LFM", "NLFM", "4FSK", "BPSK", "QPSK", "BPSK/LFM", "FSK/LFM", "FSK/BPSK")
POLYPHASE = ("Frank", "P1", "P2", "P3", "P4")
POLYTIME = ("T1", "T2", "T3", "T4")
NINETEEN = (*NINE, "Costas", *POLYPHASE, *POLYTIME)
CLASSES = (*NINETEEN, "2FSK", "Stepped", "MPSK")

SWEPT = ("LFM", "NLFM", "BPSK/LFM", "FSK/LFM")
HOPPED = ("2FSK", "4FSK", "FSK/LFM", "FSK/BPSK", "Costas", "Stepped")
BINARY = ("BPSK", "BPSK/LFM", "FSK/BPSK")

POWER, S_CURVE, SINE, TRIANGLE = range(4)
"""The laws by which a sweep's frequency moves."""


class Waveform(NamedTuple):
    kind: Int[Array, ""]
    """An index into `CLASSES`."""
    start: ArrayLike
    width: ArrayLike
    carrier: ArrayLike
    sweep: ArrayLike
    """The rise in frequency over each hop."""
    law: ArrayLike
    shape: ArrayLike
    """The law's exponent, steepness or number of cycles."""
    hops: ArrayLike
    tones: Float[Array, " MAX_HOPS"]
    """Each hop's distance from the carrier."""
    jumps: Float[Array, " MAX_HOPS"]
    """Each hop's phase. With zeros, the phase is continuous."""
    chips: ArrayLike
    """In each hop. A fraction clips the last chip."""
    code: Float[Array, " MAX_CHIPS"]
    segments: ArrayLike
    """Of T1 and T2."""
    product: ArrayLike
    """The time-bandwidth product of T3 and T4."""
    states: ArrayLike = 2
    """The phases that T1 to T4 take."""
    periods: ArrayLike = 1.0
    """How often the sweep, the hops and the code are sent. A fraction clips the last time."""
    offset: ArrayLike = 0.0
    """The share of the first period that had passed when the pulse began."""
    slip: ArrayLike = 0.0
    """The phase that each period adds."""
    mirror: ArrayLike = 1.0
    """−1 negates the code's phases, as swapping I and Q does."""


def is_one_of(kind: Int[Array, ""], *names: str) -> Bool[Array, ""]:
    return jnp.array([name in names for name in CLASSES])[kind]


def _law(v: Float[Array, " n"], law: ArrayLike, shape: ArrayLike) -> Float[Array, " n"]:
    """Frequency from 0 to 1, against time from 0 to 1. A negative power runs from the end."""
    steep = jnp.minimum(jnp.abs(shape), 1.5)
    laws = [
        jnp.where(jnp.asarray(shape) > 0, v ** jnp.abs(shape), 1 - (1 - v) ** jnp.abs(shape)),
        0.5 + 0.5 * jnp.tan(steep * (2 * v - 1)) / jnp.tan(steep),
        0.5 - 0.5 * jnp.cos(2 * jnp.pi * v * shape),
        1 - jnp.abs(2 * v - 1),
    ]
    return jnp.stack(laws)[law]


def pulse_time(waveform: Waveform, samples: int) -> tuple[Array, Array]:
    """Each sample's time from 0 to 1 through the pulse, and whether the pulse is on."""
    u = ((jnp.arange(samples) + 0.5) / samples - waveform.start) / waveform.width
    return jnp.clip(u, 0, 1 - 1e-6), (u >= 0) & (u < 1)


def render(waveform: Waveform, samples: int) -> Complex[Array, " samples"]:
    """The record, of unit amplitude while the pulse is on and zero elsewhere."""
    w = waveform
    u, on = pulse_time(w, samples)
    period, u = jnp.divmod(u * w.periods + w.offset, 1)
    hop = (u * w.hops).astype(int)
    v = u * w.hops - hop
    tone, jump, chip = w.tones[hop], w.jumps[hop], w.code[(v * w.chips).astype(int)]
    cycles = jnp.cumsum((w.carrier + tone + w.sweep * _law(v, w.law, w.shape)) / samples)
    polytime = codes.polytime(u, w.segments, w.product, w.states)
    code = jnp.select([is_one_of(w.kind, name) for name in POLYTIME], polytime, chip)
    return on * jnp.exp(1j * (2 * jnp.pi * (cycles % 1) + jump + period * w.slip + w.mirror * code))
