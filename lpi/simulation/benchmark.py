"""Seeded pulses of the benchmark: the paper's fixed nine, and varied members of every class."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Complex, Int, PRNGKeyArray

from lpi import channel as channels
from lpi.simulation import codes
from lpi.simulation.codes import MAX_CHIPS, MAX_HOPS
from lpi.simulation.waveforms import (
    BINARY,
    CLASSES,
    HOPPED,
    NINE,
    POLYPHASE,
    POWER,
    SWEPT,
    Waveform,
    is_one_of,
    render,
)
from trisl_jax.draws import Draws
from trisl_jax.errors import UserError

SAMPLES = 1200
SAMPLE_RATE_HZ = 200e6
MHZ = 1e6 * SAMPLES / SAMPLE_RATE_HZ
"""One megahertz, in cycles per record."""
_HOPS = 16
"""Room for the hops of any of the benchmark's pulses."""


def _assemble(
    kind: Array, sweep: ArrayLike, tones: Array, hops: ArrayLike, **fields: Any
) -> Waveform:
    """Switches off the parts that a kind does not have."""
    hopped = is_one_of(kind, *HOPPED)
    coded = is_one_of(kind, *BINARY, "QPSK", "MPSK", *POLYPHASE)
    return Waveform(
        kind=kind,
        sweep=sweep * is_one_of(kind, *SWEPT) / jnp.where(hopped, 8, 1),
        law=POWER,
        shape=jnp.where(is_one_of(kind, "NLFM"), 2.0, 1.0),
        hops=jnp.where(hopped, hops, 1),
        tones=jnp.pad(tones, (0, MAX_HOPS - len(tones))) * hopped,
        jumps=jnp.zeros(MAX_HOPS),
        **fields | {"code": fields["code"] * coded},
    )


def fixed_waveform(kind: Int[Array, ""]) -> Waveform:
    """The paper's Table 2."""
    is_qpsk = is_one_of(kind, "QPSK")
    quarter_turns = jnp.pad(jnp.array([1, 0, 2, 3]), (0, MAX_CHIPS - 4))
    return _assemble(
        kind,
        start=0.0,
        width=1.0,
        carrier=20 * MHZ,
        sweep=40 * MHZ,
        hops=4,
        tones=(jnp.array([15, 80, 30, 50]) - 20) * MHZ,
        chips=jnp.where(is_qpsk, 4.0, 7.0),
        code=jnp.where(is_qpsk, quarter_turns * jnp.pi / 2, codes.barker(jnp.array(7))),
        segments=4,
        product=10.0,
    )


def psk_code(draw: Draws, chips: Array, most: int, states: ArrayLike) -> Array:
    """Random symbols with at least two odd steps, so that half as many states would not do.

    It is the first good one of six tries.
    """
    steps = draw.integer(0, jnp.asarray(states) - 1, 6 * most).reshape(6, most)
    inside = (jnp.arange(most) > 0) & (jnp.arange(most) < chips)
    steps = steps.at[-1, 1:3].set(steps[-1, 1:3] | 1)
    good = jnp.sum((steps % 2 == 1) & inside[None], axis=1) >= 2
    symbols = jnp.cumsum(steps[jnp.argmax(good)]) % states
    return jnp.pad(2 * jnp.pi * symbols / states, (0, MAX_CHIPS - most))


def polyphase_code(kind: Array, *, order: Array, length: Array) -> tuple[Array, Array]:
    """The chips and the phases of Frank, P1 or P2 of that order, or of P3 or P4 of that length."""
    chips = jnp.where(is_one_of(kind, "P3", "P4"), length, order**2)
    phases = codes.polyphase(jnp.arange(MAX_CHIPS, dtype=float), chips)
    return chips, jnp.select([is_one_of(kind, name) for name in POLYPHASE], phases)


def varied_waveform(key: PRNGKeyArray, kind: Int[Array, ""]) -> Waveform:
    """A random member of a class, within the benchmark's ranges."""
    draw = Draws(key, 128)
    width = draw.uniform(0.7, 1.0)
    hops = draw.integer(5, 10)
    barker, symbols = jnp.array([7, 11, 13])[draw.integer(0, 2)], draw.integer(6, 13)
    even, order, length = 2 * draw.integer(2, 4), draw.integer(4, 8), draw.integer(16, 64)
    order = jnp.where(is_one_of(kind, "P2"), even, order)
    polyphase_chips, polyphase = polyphase_code(kind, order=order, length=length)
    start, carrier = draw.uniform(0, 1 - width), draw.uniform(10, 40) * MHZ
    sweep = draw.uniform(20, 50) * MHZ
    costas, close = codes.costas(hops, draw.uniform())[:_HOPS], draw.uniform(2, 6) * MHZ
    shuffled, apart = draw.order(4, _HOPS), draw.uniform(6, 15) * MHZ
    psk = psk_code(draw, symbols, 13, jnp.where(is_one_of(kind, "MPSK"), 8, 4))
    hopping = [is_one_of(kind, name) for name in ("Costas", "Stepped", "2FSK")]
    coding = [is_one_of(kind, "QPSK", "MPSK"), is_one_of(kind, *POLYPHASE)]
    return _assemble(
        kind,
        start=start,
        width=width,
        carrier=carrier,
        sweep=sweep,
        hops=jnp.select(hopping, [hops, hops + 1, 4], 4),
        tones=jnp.select(
            hopping,
            [costas * close, jnp.arange(_HOPS) * close, shuffled % 2 * apart],
            shuffled * apart,
        ),
        chips=jnp.select(coding, [symbols, polyphase_chips], barker).astype(float),
        code=jnp.select(coding, [psk, polyphase], codes.barker(barker)),
        segments=draw.integer(4, 6),
        product=draw.uniform(10, 40),
    )


def simulate_pulse(
    key: PRNGKeyArray,
    kind: Int[ArrayLike, ""] | str,
    snr_db: ArrayLike,
    *,
    fixed: bool = False,
    channel: bool = False,
) -> Complex[Array, " 1200"]:
    """Simulates one noisy record of 1,200 samples at 200 MHz.

    Args:
        key: Draws the pulse's parameters, its phase and the noise.
        kind: The class: its name, or its place in `CLASSES`, which may be traced.
        snr_db: The pulse's power while it is on, over the whole band's noise. It may be traced.
        fixed: Whether the pulse is exactly that of the paper's Table 2, which has only `NINE`.
        channel: Whether it also passes `lpi.channel.through_channel`.

    Returns:
        The complex samples.

    >>> simulate_pulse(jax.random.key(0), "LFM", snr_db=-6.0).shape
    (1200,)
    """
    kind = kinds_of((kind,), NINE if fixed else CLASSES)[0] if isinstance(kind, str) else kind
    keys, kind = jax.random.split(key, 3), jnp.asarray(kind)
    waveform = fixed_waveform(kind) if fixed else varied_waveform(keys[0], kind)
    x = render(waveform, SAMPLES) * jnp.exp(2j * jnp.pi * jax.random.uniform(keys[1]))
    if channel:
        return channels.through_channel(keys[2], x, snr_db, SAMPLE_RATE_HZ)
    return channels.add_noise(keys[2], x, snr_db)


def kinds_of(names: tuple[str, ...], among: tuple[str, ...] = CLASSES) -> list[int]:
    """The index of each name in `CLASSES`."""
    if unknown := [name for name in names if name not in among]:
        raise UserError(f"Cannot simulate {', '.join(unknown)}. Choose from: {', '.join(among)}.")
    return [CLASSES.index(name) for name in names]


@dataclasses.dataclass(frozen=True)
class Classes:
    """A set of waveform classes: what a config's `data` describes."""

    names: tuple[str, ...] = NINE
    fixed: bool = False
    channel: bool = False

    @classmethod
    def from_config(cls, data: Mapping[str, Any]) -> "Classes":
        if not data["classes"] or len(set(data["classes"])) < len(data["classes"]):
            raise UserError(f"config.data.classes is {data['classes']}. Name each class once.")
        return cls(tuple(data["classes"]), data["fixed"], data["channel"])

    def __call__(self, key: PRNGKeyArray, label: Int[Array, ""], snr_db: ArrayLike) -> Array:
        """One record of class number `label`. Equal sets of classes share a compilation."""
        kind = jnp.array(kinds_of(self.names, NINE if self.fixed else CLASSES))[label]
        return simulate_pulse(key, kind, snr_db, fixed=self.fixed, channel=self.channel)

    simulate = __call__
