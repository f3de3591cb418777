"""One formula for every class of waveform, which JAX renders for many trials at once."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from lpi.detection.extent import Samples
from lpi.simulation import codes
from lpi.simulation.waveforms import POLYPHASE, POLYTIME
from trisl_jax._host.cpu.memory import materialised

FORMULAS = (*POLYPHASE, *POLYTIME)
TABLE = -1
"""The `formula` of a shape whose phases are those of its `code`."""
MOST_BENDS = 14
MOST_SEGMENTS = 8192

_NONE = np.zeros(0)
_SMALLEST_SIZE = 160
_RENDERED_AT_ONCE = 4
_MATCHED_SAMPLES = 2**15
"""Trials are matched in batches of about this many samples, which stay in a CPU's cache."""


class Shape(NamedTuple):
    """A waveform of unit amplitude. Any of its scalars may be an array, with one for each trial."""

    start: Any
    stop: Any
    origin: Any
    """When a period starts."""
    period: Any
    carrier: Any = 0.0
    """The frequency in the middle of a sweep."""
    repeats: Any = False
    """Whether the period comes again. If not, its formula runs on past both ends."""
    slip: Any = 0.0
    """The cycles that each period adds to the phase."""
    rate: Any = 0.0
    triangle: Any = False
    """Whether the sweep turns back half way through the period."""
    apex: Any = 0.0
    """The cycles by which the phase jumps there."""
    formula: Any = TABLE
    """A place in `FORMULAS`."""
    size: Any = 1.0
    """The chips in a period; T1's and T2's segments; or T3's and T4's time-bandwidth product."""
    states: Any = 2.0
    mirror: Any = 1.0
    hops: Any = 1.0
    bend: Float[np.ndarray, " bends"] = _NONE
    """A curved sweep's phase, in cycles, as Chebyshev coefficients from the third degree up."""
    code: Float[np.ndarray, " chips"] = _NONE
    """Each chip's phase, in cycles."""
    tones: Float[np.ndarray, " hops"] = _NONE
    jumps: Float[np.ndarray, " hops"] = _NONE
    """The phase, in cycles, that each hop's tone has at time zero."""
    restarts: Float[np.ndarray, " periods"] = _NONE
    """The phase, in cycles, that each period from the origin on has of its own."""

    @property
    def width(self) -> float:
        return self.stop - self.start

    def on(self, samples: int) -> slice:
        """The samples of a record that the pulse covers."""
        first, last = (min(max(round(edge), 0), samples) for edge in (self.start, self.stop))
        return slice(first, last)

    def stretched(self, factor: float, shift: float = 0.0) -> "Shape":
        """The same waveform in a record of `factor` times the rate that starts `shift` sooner."""
        times = {name: getattr(self, name) * factor + shift for name in ("start", "stop", "origin")}
        return self._replace(
            **times,
            period=self.period * factor,
            carrier=self.carrier / factor,
            rate=self.rate / factor**2,
            tones=self.tones / factor,
            jumps=self.jumps - self.tones / factor * shift,
        )


class Guess(NamedTuple):
    """What a family's search finds for one class."""

    label: str
    shape: Shape
    cost: float
    """The nats that it takes to state the shape, among all of its class."""
    states: int = 0
    """The phases that a chip can take, if the code was read from the samples."""
    is_code_sure: bool = False
    twin: str | None = None
    """A class that is the same signal, if the record began in the middle of the code."""


_SCALARS = Shape._fields.index("bend")


def _sweep(s: Shape, u: Array) -> Array:
    time = (u - 0.5) * s.period
    turned = s.rate * time * (s.period / 4 - jnp.abs(time) / 2) + s.apex * (time > 0)
    # Clenshaw's recurrence.
    v, later, last = 2 * u - 1, 0 * u, 0 * u
    for coefficient in (*s.bend[::-1], 0.0, 0.0):
        later, last = coefficient + 2 * v * later - last, later
    return jnp.where(s.triangle > 0, turned, s.rate * time**2 / 2) + v * later - last


def _formula_code(s: Shape, u: Array) -> Array:
    phases = [
        *codes.polyphase(jnp.floor(u * s.size), s.size),
        *codes.polytime(u, s.size, s.size, s.states),
    ]
    chosen = (jnp.where(s.formula == k, phase, 0) for k, phase in enumerate(phases))
    return s.mirror * sum(chosen) / (2 * jnp.pi)


def _tabled(s: Shape, u: Array, t: Array) -> Array:
    chip, hop = (jnp.clip(jnp.floor(u * n), 0, n - 1).astype(int) for n in (s.size, s.hops))
    return s.code[chip] + s.tones[hop] * t % 1 + s.jumps[hop]


def _render(scalars: Array, tables: Array | None, size: int) -> Complex[Array, " size"]:
    """With no tables, only the codes that have a formula."""
    fields: list[Any] = [
        *scalars[:_SCALARS],
        scalars[_SCALARS:],
        *(() if tables is None else tables),
    ]
    s = Shape(*fields)
    t = jnp.arange(size) + 0.5
    elapsed = (t - s.origin) / s.period
    count = jnp.floor(elapsed) * s.repeats
    u = elapsed - count
    cycles = _formula_code(s, u)
    if tables is not None:
        restart = s.restarts[jnp.clip(count, 0, MOST_SEGMENTS - 1).astype(int)]
        cycles += _sweep(s, u) % 1 + _tabled(s, u, t) + s.slip * count + restart + s.carrier * t
    angle, on = 2 * jnp.pi * (cycles - jnp.round(cycles)), (t >= s.start) & (t < s.stop)
    return jax.lax.complex(jnp.cos(angle) * on, jnp.sin(angle) * on)


@functools.partial(jax.jit, static_argnums=2)
def _rendered(rows: Array, tables: Array, size: int) -> Complex[Array, "rows size"]:
    return jax.vmap(_render, (0, None, None))(rows, tables, size)


def peak_between(before: Any, at: Any, after: Any) -> Any:
    """The height of the parabola through a maximum and its neighbours."""
    return at + (before - after) ** 2 / (8 * (2 * at - before - after) + 1e-30)


@jax.jit
def _matched(rows: Array, x: Complex[Array, " size"], samples: Array) -> Float[Array, " rows"]:
    templates = materialised(jax.vmap(_render, (0, None, None))(rows, None, len(x)))
    spectra = jnp.fft.fft(x[None] * templates.conj(), 2 * len(x))
    inside = jnp.minimum(rows[:, 1], samples) - jnp.maximum(rows[:, 0], 0)
    levels = spectra.real**2 + spectra.imag**2
    around = (levels.argmax(axis=1)[:, None] + jnp.arange(-1, 2)[None]) % levels.shape[1]
    height = peak_between(*jnp.sqrt(jnp.take_along_axis(levels, around, axis=1)).T)
    return height**2 / jnp.maximum(inside, 1)


def padded_size(samples: float) -> int:
    """Records are padded to a few sizes, as each is compiled apart."""
    return _SMALLEST_SIZE << max(math.ceil(math.log2(samples / _SMALLEST_SIZE)), 0)


def _rows(shape: Shape, multiple: int) -> Float[np.ndarray, "rows scalars"]:
    """A row for each trial, and copies of the last up to a multiple."""
    fields = [*shape[:_SCALARS], *shape.bend.T]
    count = max(getattr(field, "size", 1) for field in fields)
    rows = np.zeros((-(-count // multiple) * multiple, _SCALARS + MOST_BENDS), np.float32)
    for column, field in enumerate(fields):
        rows[:count, column] = field
    rows[count:] = rows[count - 1]
    return rows


def phasor(cycles: Float[np.ndarray, "..."]) -> Samples:
    """exp(2πi·cycles). Single precision is many times faster, once whole cycles are out."""
    angle = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
    z = np.empty(angle.shape, np.complex64)
    z.real, z.imag = np.cos(angle), np.sin(angle)
    return z


def tone(frequency: float, samples: int) -> Samples:
    return phasor(frequency * (np.arange(samples) + 0.5))


def render_all(trials: Shape, samples: int) -> Complex[np.ndarray, "trials samples"]:
    """The samples of trials whose carriers lie close together."""
    shared = float(np.ravel(trials.carrier)[0])  # Single precision would blur it in a long record.
    rows = _rows(trials._replace(carrier=trials.carrier - shared), 1)
    tables = np.zeros((4, MOST_SEGMENTS), np.float32)
    for table, values in zip(
        tables, (trials.code, trials.tones, trials.jumps % 1, trials.restarts), strict=True
    ):
        table[: len(values)] = values
    padded = np.resize(rows, (-(-len(rows) // _RENDERED_AT_ONCE), _RENDERED_AT_ONCE, rows.shape[1]))
    parts = [_rendered(part, tables, padded_size(samples)) for part in padded]
    return np.concatenate(parts)[: len(rows), :samples] * tone(shared, samples)


def render(shape: Shape, samples: int) -> Samples:
    return render_all(shape, samples)[0]


def match(x: Samples, trials: Shape) -> Float[np.ndarray, " trials"]:
    """The energy that each trial of a formula code explains, on the carrier that suits it best."""
    size, count = padded_size(len(x)), len(trials.origin)
    at_once = max(_MATCHED_SAMPLES // size, _RENDERED_AT_ONCE)
    rows, padded = _rows(trials, at_once), jnp.asarray(np.pad(x, (0, size - len(x))), jnp.complex64)
    batches = rows.reshape(-1, at_once, rows.shape[1])
    return np.concatenate([_matched(batch, padded, len(x)) for batch in batches])[:count]
