"""Seeded pulses of the benchmark: the paper's fixed nine, and the varied nine and nineteen."""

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
    HOPPED,
    NINE,
    NINETEEN,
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


def _assemble(
    kind: Array, sweep: ArrayLike, tones: Array, hops: ArrayLike, **fields: Any
) -> Waveform:
    """Switches off the parts that a kind does not have."""
    hopped = is_one_of(kind, *HOPPED)
    coded = is_one_of(kind, *BINARY, "QPSK", *POLYPHASE)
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


def qpsk_code(draw: Draws, chips: Array, most: int) -> Array:
    """Random symbols with at least two odd quarter-turn steps: the first good one of six tries."""
    steps = draw.integer(0, 3, 6 * most).reshape(6, most)
    inside = (jnp.arange(most) > 0) & (jnp.arange(most) < chips)
    steps = steps.at[-1, 1:3].set(steps[-1, 1:3] | 1)
    good = jnp.sum((steps % 2 == 1) & inside[None], axis=1) >= 2
    return jnp.pad(jnp.cumsum(steps[jnp.argmax(good)]) % 4 * jnp.pi / 2, (0, MAX_CHIPS - most))


def polyphase_code(draw: Draws, kind: Array, top_order: int) -> tuple[Array, Array]:
    """The length and the phases of a polyphase code of 16 to `top_order`² chips."""
    even = 2 * draw.integer(2, top_order // 2)
    order = jnp.where(is_one_of(kind, "P2"), even, draw.integer(4, top_order))
    chips = jnp.where(is_one_of(kind, "P3", "P4"), draw.integer(16, top_order**2), order**2)
    return chips, codes.polyphase(order, chips)[jnp.clip(kind - NINETEEN.index("Frank"), 0, 4)]


def varied_waveform(key: PRNGKeyArray, kind: Int[Array, ""]) -> Waveform:
    """A random member of a class, within the benchmark's ranges."""
    draw = Draws(key, 128)
    width = draw.uniform(0.7, 1.0)
    is_costas, costas_order = is_one_of(kind, "Costas"), draw.integer(5, 10)
    barker, symbols = jnp.array([7, 11, 13])[draw.integer(0, 2)], draw.integer(6, 13)
    polyphase_chips, polyphase = polyphase_code(draw, kind, 8)
    family = [is_one_of(kind, "QPSK"), is_one_of(kind, *POLYPHASE)]
    return _assemble(
        kind,
        start=draw.uniform(0, 1 - width),
        width=width,
        carrier=draw.uniform(10, 40) * MHZ,
        sweep=draw.uniform(20, 50) * MHZ,
        hops=jnp.where(is_costas, costas_order, 4),
        tones=jnp.where(
            is_costas,
            codes.costas(costas_order, draw.uniform()) * draw.uniform(2, 6) * MHZ,
            draw.order(4, MAX_HOPS) * draw.uniform(6, 15) * MHZ,
        ),
        chips=jnp.select(family, [symbols, polyphase_chips], barker).astype(float),
        code=jnp.select(family, [qpsk_code(draw, symbols, 13), polyphase], codes.barker(barker)),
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
        kind: The class: its name, or its place in `NINETEEN`, which may be traced.
        snr_db: The pulse's power while it is on, over the whole band's noise. It may be traced.
        fixed: Whether the pulse is exactly that of the paper's Table 2, which has only `NINE`.
        channel: Whether it also passes `lpi.channel.through_channel`.

    Returns:
        The complex samples.

    >>> simulate_pulse(jax.random.key(0), "LFM", snr_db=-6.0).shape
    (1200,)
    """
    kind = kinds_of((kind,), NINE if fixed else NINETEEN)[0] if isinstance(kind, str) else kind
    keys, kind = jax.random.split(key, 3), jnp.asarray(kind)
    waveform = fixed_waveform(kind) if fixed else varied_waveform(keys[0], kind)
    x = render(waveform, SAMPLES) * jnp.exp(2j * jnp.pi * jax.random.uniform(keys[1]))
    if channel:
        return channels.through_channel(keys[2], x, snr_db, SAMPLE_RATE_HZ)
    return channels.add_noise(keys[2], x, snr_db)


def kinds_of(names: tuple[str, ...], among: tuple[str, ...] = NINETEEN) -> list[int]:
    """The index of each name in `NINETEEN`."""
    if unknown := [name for name in names if name not in among]:
        raise UserError(f"Cannot simulate {', '.join(unknown)}. Choose from: {', '.join(among)}.")
    return [NINETEEN.index(name) for name in names]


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
        kind = jnp.array(kinds_of(self.names, NINE if self.fixed else NINETEEN))[label]
        return simulate_pulse(key, kind, snr_db, fixed=self.fixed, channel=self.channel)

    simulate = __call__
