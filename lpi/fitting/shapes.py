"""One formula for every class of waveform, rendered for one trial or for many at once."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Complex, Float
from numpy.polynomial import chebyshev

from lpi.detection.extent import Samples
from lpi.simulation import codes
from lpi.simulation.waveforms import POLYPHASE, POLYTIME

FORMULAS = (*POLYPHASE, *POLYTIME)
TABLE = -1
"""The `formula` of a shape whose phases are those of its `code`."""
MOST_BENDS = 14
MOST_SEGMENTS = 8192

_NONE = np.zeros(0)
_SMALLEST_SIZE = 160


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


def times_in_period(s: Shape, t: Any) -> tuple[Any, Any]:
    """The whole periods that have passed by the times `t`, and the share of the next."""
    elapsed = (t - s.origin) / s.period
    count = t.__array_namespace__().floor(elapsed) if s.repeats else 0
    return count, elapsed - count


def _sweep(s: Shape, u: np.ndarray) -> np.ndarray:
    time = (u - 0.5) * s.period
    if s.triangle:
        cycles = s.rate * time * (s.period / 4 - np.abs(time) / 2) + s.apex * (time > 0)
    else:
        cycles = s.rate / 2 * time**2
    if bends := s.bend.shape[-1]:
        cycles = cycles + np.matvec(chebyshev.chebvander(2 * u - 1, bends + 2)[..., 3:], s.bend)
    return cycles


def _formula_code(s: Shape, u: np.ndarray) -> np.ndarray:
    if (place := int(s.formula)) < len(POLYPHASE):
        phase = codes.polyphase(np.floor(u * s.size), s.size)[place]
    else:
        phase = codes.polytime(u, s.size, s.size, s.states)[place - len(POLYPHASE)]
    return s.mirror / (2 * np.pi) * phase


def _cycles(s: Shape, t: Float[np.ndarray, " samples"]) -> np.ndarray:
    """The phase, as the sum of only those terms that the shape has."""
    count, u = times_in_period(s, t)

    def in_turn(table: np.ndarray) -> np.ndarray:
        return table.take((u * len(table)).astype(int), mode="clip")

    cycles = s.carrier * t + s.slip * count
    if np.count_nonzero(s.rate) or s.bend.size:
        cycles = cycles + _sweep(s, u)
    if s.formula != TABLE:
        cycles = cycles + _formula_code(s, u)
    if len(s.code):
        cycles = cycles + in_turn(s.code)
    if len(s.tones):
        cycles = cycles + in_turn(s.tones) * t + in_turn(s.jumps)
    if len(s.restarts):
        restarts = np.concatenate([s.restarts, np.zeros(1)])
        cycles = cycles + restarts.take(np.int64(count), mode="clip")
    return cycles


def peak_between(before: Any, at: Any, after: Any) -> Any:
    """The height of the parabola through a maximum and its neighbours."""
    return at + (before - after) ** 2 / (8 * (2 * at - before - after) + 1e-30)


def padded_size(samples: float) -> int:
    """Records are padded to a few sizes, as each is compiled apart."""
    return _SMALLEST_SIZE << max(math.ceil(math.log2(samples / _SMALLEST_SIZE)), 0)


def phasor(cycles: Float[np.ndarray, "..."]) -> Samples:
    """exp(2πi·cycles). Single precision is many times faster, once whole cycles are out."""
    angle = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
    z = np.empty(angle.shape, np.complex64)
    z.real, z.imag = np.cos(angle), np.sin(angle)
    return z


def tone(frequency: float, samples: int) -> Samples:
    return phasor(frequency * (np.arange(samples) + 0.5))


def render(shape: Shape, samples: int) -> Complex[np.ndarray, "*trials samples"]:
    """The samples of a shape, with a row for each trial if it has several."""
    scalars = (v[:, None] if getattr(v, "ndim", 0) else v for v in shape[:_SCALARS])
    s, t = Shape._make([*scalars, *shape[_SCALARS:]]), np.arange(0.5, samples)
    return phasor(_cycles(s, t)) * ((t >= s.start) & (t < s.stop))
