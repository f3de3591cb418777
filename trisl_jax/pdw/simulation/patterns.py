"""The seven kinds of pulse-to-pulse modulation, for one parameter of one emitter."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Scalar

from trisl_jax.draws import Draws

KINDS = ("constant", "stagger", "dwell_switch", "jitter", "periodic", "sliding", "hopping")
CONSTANT, STAGGER, DWELL_SWITCH, JITTER, PERIODIC, SLIDING, HOPPING = range(len(KINDS))
MAX_LEVELS = 32


class Pattern(NamedTuple):
    """All that stays the same from one sequence of an emitter to the next."""

    kind: Int[Array, ""]
    centre: Scalar
    amplitude: Scalar
    """Half the swing of `jitter`, `periodic` and `sliding`; negative for a downward slide."""
    period: Scalar
    """In pulses, of `periodic` and `sliding`."""
    levels: Float[Array, " MAX_LEVELS"]
    used: Int[Array, ""]
    """How many of the levels are in use."""
    dwells: Int[Array, " MAX_LEVELS"]
    """For how many pulses `dwell_switch` holds each level."""


def has_levels(kind: Int[Array, ""]) -> Bool[Array, ""]:
    return (kind == STAGGER) | (kind == DWELL_SWITCH) | (kind == HOPPING)


def spaced_levels(
    draw: Draws, count: Array, low: ArrayLike, width: ArrayLike, gap: ArrayLike
) -> Float[Array, " MAX_LEVELS"]:
    """Rising levels, uniform over [low, low + width] but at least `gap` apart."""
    place = jnp.arange(MAX_LEVELS)
    slack = jnp.sort(jnp.where(place < count, draw.uniform(count=MAX_LEVELS), 1))
    return low + slack * (width - (count - 1) * gap) + place * gap


def draw_pattern(key: PRNGKeyArray, kind: Array, low: ArrayLike, high: ArrayLike) -> Pattern:
    """A random pattern of the benchmark that stays within [low, high]."""
    draw, width = Draws(key), jnp.asarray(high) - low
    amplitude = width * jnp.select(
        [kind == CONSTANT, kind == JITTER], [0.0, draw.uniform(0.3, 0.5)], draw.uniform(0.15, 0.4)
    )
    count = draw.integer(3, 8)
    levels = spaced_levels(draw, count, low, width, width / 32)
    return Pattern(
        kind=kind,
        centre=draw.uniform(low + amplitude, high - amplitude),
        amplitude=amplitude * draw.sign(),
        period=jnp.where(kind == SLIDING, draw.integer(10, 100), draw.uniform(20, 200)),
        levels=levels[draw.order(count, MAX_LEVELS)],
        used=count,
        dwells=jnp.full(MAX_LEVELS, draw.integer(8, 64)),
    )


def render(key: PRNGKeyArray, pattern: Pattern, pulses: int) -> Float[Array, " pulses"]:
    """The pattern's exact values, from a random phase."""
    kind, period = pattern.kind, pattern.period
    random = jax.random.uniform(key, (pulses + 1,))
    phase, random, pulse = random[0], random[1:], jnp.arange(pulses)

    dwells = jnp.where(kind == DWELL_SWITCH, pattern.dwells, 1)
    ends = jnp.cumsum(jnp.where(jnp.arange(MAX_LEVELS) < pattern.used, dwells, 0))
    in_cycle = (pulse + jnp.floor(phase * ends[-1])) % ends[-1]
    turn = jnp.searchsorted(ends, in_cycle, side="right", method="compare_all")
    turn = jnp.where(kind == HOPPING, (random * pattern.used).astype(int), turn)
    level = pattern.levels[turn]

    sine = jnp.sin(2 * jnp.pi * (pulse / period + phase))
    ramp = 2 * ((pulse + jnp.floor(phase * period)) % period) / (period - 1) - 1
    swing = jnp.select(
        [kind == JITTER, kind == PERIODIC, kind == SLIDING], [2 * random - 1, sine, ramp]
    )
    return jnp.where(has_levels(kind), level, pattern.centre + pattern.amplitude * swing)
