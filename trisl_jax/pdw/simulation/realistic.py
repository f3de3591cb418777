"""Emitters and receivers far more varied than the benchmark's, to train `modulations` on.

The network sees only ratios, so every parameter here is of order one.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from trisl_jax.draws import Draws
from trisl_jax.pdw import impairments, views
from trisl_jax.pdw.features.recurrences import WINDOW
from trisl_jax.pdw.impairments import Received, Train
from trisl_jax.pdw.simulation import benchmark, patterns
from trisl_jax.pdw.simulation.patterns import (
    CONSTANT,
    HOPPING,
    JITTER,
    KINDS,
    MAX_LEVELS,
    PERIODIC,
    SLIDING,
    STAGGER,
    Pattern,
)

MIXED = len(KINDS)
"""The class of a train that holds several emitters."""

# For PRI, RF and PW: the largest relative deviation that is still constant, the smallest that
# is jitter, and the range of a pattern's relative half-swing.
_STEADY = (0.01, 0.001, 0.01)
_JITTERY = (0.014, 0.003, 0.014)
_SWINGS = ((0.02, 0.72), (0.001, 0.2), (0.04, 0.8))


def _levels(draw: Draws, kind: Array, count: Array, swing: Array) -> tuple[Array, Array]:
    """Levels in cycle order, on a grid or not, and the least gap between two of them."""
    place = jnp.arange(MAX_LEVELS)
    on_grid = draw.chance(0.4)
    gap = 2 * swing / (count - 1) * jnp.where(on_grid, 1, draw.uniform(0.2, 0.7))
    rising = patterns.spaced_levels(draw, count, 1 - swing, 2 * swing, gap)
    order = jnp.where(draw.chance(0.2), place, draw.order(count, MAX_LEVELS))
    # Some long staggers visit a few levels several times.
    repeats = (kind == STAGGER) & (count >= 6) & draw.chance(0.15)
    order = jnp.where(repeats, order // 2 * 2, order)
    order = jnp.where(repeats, order[draw.order(count, MAX_LEVELS)], order)
    # Four or more equal steps one way are a slide, so such a stagger is put out of order.
    steps = jnp.where(place < count, order[(place + 1) % count] - order, 0)
    one_way = jnp.maximum(jnp.sum(steps == 1), jnp.sum(steps == -1)) == count - 1
    slide = (kind == STAGGER) & (count >= 4) & one_way & (on_grid | (count > 6))
    return rising[jnp.where(slide, order.at[:2].set(order[1::-1]), order)], gap


def _parameter(
    key: PRNGKeyArray,
    kind: Int[Array, ""],
    steady: Array,
    jittery: Array,
    swings: Array,
    *,
    pulses: int,
) -> tuple[Float[Array, " pulses"], Array]:
    """One parameter's values with their errors, and a quantiser step that keeps its kind."""
    keys = jax.random.split(key, 3)
    draw = Draws(keys[0])
    swing = draw.log_uniform(*swings)
    swing = jnp.where(draw.chance(0.5), swing, jnp.sqrt(swing * swings[1]))
    count = jnp.select(
        [kind == STAGGER, kind == HOPPING],
        [draw.log_integer(2, MAX_LEVELS), draw.log_integer(3, MAX_LEVELS)],
        draw.log_integer(2, 16),
    )
    levels, gap = _levels(draw, kind, count, swing)
    dwell = draw.log_uniform(4, 128)
    uneven = draw.uniform(0.6, 1.4, MAX_LEVELS) ** draw.chance(0.3)
    period = jnp.where(kind == SLIDING, draw.log_integer(4, 160), draw.log_uniform(10, 300))
    deviation = draw.log_uniform(jittery, swings[1] / 2.2)
    amplitude = jnp.where(kind == JITTER, 0, swing * draw.sign())
    dwells = jnp.round(dwell * uneven).astype(int)
    pattern = Pattern(kind, jnp.ones(()), amplitude, period, levels, count, dwells)

    detail = jnp.select(
        [patterns.has_levels(kind), kind == SLIDING, kind == PERIODIC, kind == JITTER],
        [gap, 2 * swing / jnp.minimum(period, 12), swing / 3, deviation],
        jnp.inf,
    )
    error = jnp.minimum(steady * draw.uniform() ** 2, detail / 5) * draw.chance(0.8)
    error = jnp.where((kind == CONSTANT) & draw.chance(0.3), steady * draw.uniform(), error)
    random = jax.random.uniform(keys[2], (pulses + 1,), minval=-0.999, maxval=0.999)
    noise = jnp.where(draw.chance(0.5), 3**0.5 * random, 2**0.5 * jax.lax.erf_inv(random))
    # Errors in arrival times cancel from one interval to the next.
    noise = jnp.where(draw.chance(0.2), jnp.diff(noise) / 2**0.5, noise[1:])
    scatter = jnp.where(kind == JITTER, deviation, error) * noise
    values = jnp.maximum(patterns.render(keys[1], pattern, pulses) * (1 + scatter), 0.05)
    return values, jnp.minimum(detail * draw.uniform(0.05, 0.5), steady * draw.log_uniform(0.1, 12))


def _emit(key: PRNGKeyArray, kinds: Int[Array, " 3"], pulses: int) -> tuple[Train, Array]:
    values, steps = jax.vmap(lambda *a: _parameter(*a, pulses=pulses))(
        jax.random.split(key, 3), kinds, jnp.array(_STEADY), jnp.array(_JITTERY), jnp.array(_SWINGS)
    )
    return values.T, steps


def _flicker(key: PRNGKeyArray, x: Train, kinds: Array) -> Train:
    """Constant RF and PW as a coarse quantiser reports them: on two or three adjacent steps."""
    draw_key, noise_key = jax.random.split(key)
    draw = Draws(draw_key, 8)
    columns = [x[:, 0]]
    noise = jax.random.normal(noise_key, (2, len(x)))
    for column, steps in ((1, (1e-4, 5e-3)), (2, (0.01, 1.0))):
        step = draw.log_uniform(*steps)
        true = jnp.round(1 / step) + draw.uniform(-0.5, 0.5)
        reading = jnp.round(true + draw.uniform(0.1, 0.5) * noise[column - 1]) * step
        flickers = (kinds[column] == CONSTANT) & draw.chance(0.25)
        columns.append(jnp.where(flickers, jnp.maximum(reading, 0), x[:, column]))
    return jnp.where(x[:, :1] > 0, jnp.stack(columns, axis=-1), 0)


def _survivors(draw: Draws, key: PRNGKeyArray, pulses: int, missing: Array) -> Array:
    """Which pulses arrive: some are lost singly, some in bursts, some between scans."""
    row = jnp.arange(pulses)
    single, burst, edge = jax.random.uniform(key, (3, pulses))
    stretch = jnp.cumsum(edge < 1 / draw.uniform(2, 12))
    chance = jnp.where(draw.chance(0.2), burst[stretch], single)
    seen, unseen = draw.integer(16, 120), draw.integer(20, 120)
    in_beam = (row % (seen + unseen) < seen) | draw.chance(0.85)
    return (chance >= missing) & in_beam


def _quantise(x: Train, steps: Float[Array, " 3"]) -> Train:
    ticks = jnp.diff(jnp.round(jnp.cumsum(x[:, 0] / steps[0])), prepend=0)
    counts = jnp.column_stack([jnp.maximum(ticks, 0.1), jnp.round(x[:, 1:] / steps[None, 1:])])
    return jnp.where(x[:, :1] > 0, counts * steps[None], 0)


def _withhold(draw: Draws, x: Train, label: Array) -> tuple[Train, Array]:
    """Leaves out the parameters that a receiver does not report."""
    absent = (draw.uniform(count=3) < jnp.array([0.02, 0.08, 0.1])) | (
        draw.chance(0.08) & jnp.array([False, True, True])
    )
    blank = jnp.array([1.0, 0.0, 0.0])[None] * (x[:, :1] > 0)
    return jnp.where(absent[None], blank, x), jnp.where(absent, -1, label)


def benchmark_emitter(key: PRNGKeyArray, *, pulses: int = WINDOW) -> dict[str, Array]:
    """A source that simulates any triple of kinds in the benchmark's ranges."""
    keys = jax.random.split(key, 4)
    draw = Draws(keys[0], 16)
    kinds = draw.integer(0, len(KINDS) - 1, 3)
    missing, false = jnp.maximum(draw.uniform(-0.1, 0.7, count=2), 0)
    x = benchmark.emit(keys[1], kinds, 3 * pulses)
    train = impairments.drop_pulses(keys[2], x, ratio=missing)
    low, high = jnp.asarray(benchmark.BENCHMARK.bounds[:, 1:])
    train = impairments.add_false_pulses(
        keys[3], train, ratio=false, low=low, high=high, pulses=pulses
    )
    return views.as_recorded(draw, train, cut=0.2) | {"label": kinds}


def emitter(key: PRNGKeyArray, *, pulses: int = WINDOW) -> dict[str, Array]:
    """A source that simulates any emitter through any receiver."""
    keys = jax.random.split(key, 5)
    draw = Draws(keys[0], 64)
    kinds = jnp.where(draw.uniform(count=3) < 0.08, CONSTANT, draw.integer(0, len(KINDS) - 1, 3))
    x, steps = _emit(keys[1], kinds, 3 * pulses)
    missing, false = jnp.maximum(draw.uniform(-1, 1, 2) * jnp.array([0.4, 0.5]) + 0.15, 0)
    false *= draw.chance(0.7)
    train = impairments.keep_pulses(x, _survivors(draw, keys[2], len(x), missing))
    train = train._replace(pdw=_flicker(keys[3], train.pdw, kinds))
    low, high = views.false_range(draw, train.pdw)
    x, source = impairments.add_false_pulses(
        keys[4], train, ratio=false, low=low, high=high, pulses=pulses
    )
    x = jnp.where(draw.uniform(count=3)[None] < 0.25, _quantise(x, steps), x)
    x, label = _withhold(draw, x, kinds)
    return views.as_recorded(draw, Received(x, source), cut=0.2) | {"label": label}


def mixture(key: PRNGKeyArray, *, pulses: int = WINDOW) -> dict[str, Array]:
    """A source that interleaves two to four emitters of comparable rates."""
    keys = jax.random.split(key, 4)
    draw = Draws(keys[0], 96)
    kinds = draw.integer(0, len(KINDS) - 1, 12).reshape(4, 3)
    kinds = jnp.where(draw.uniform(count=12).reshape(4, 3) < 0.2, CONSTANT, kinds)
    own_keys, emitted = jax.random.split(keys[1], 4), pulses * 5 // 4
    spread = jnp.array([0.5, draw.log_uniform(0.02, 0.6), 1.0])
    scales = jnp.exp(spread[None] * draw.uniform(-1, 1, 12).reshape(4, 3))
    parts = jnp.where(
        draw.chance(0.5),
        jax.vmap(lambda k, c: benchmark.emit(k, c, emitted))(own_keys, kinds),
        jax.vmap(lambda k, c: _emit(k, c, emitted)[0])(own_keys, kinds) * scales[:, None],
    )
    times = jnp.cumsum(parts[..., 0], axis=1) - draw.uniform(count=4)[:, None] * parts[:, :1, 0]
    times = jnp.where(jnp.arange(4)[:, None] < draw.integer(2, 4), times, jnp.inf).ravel()
    order = jnp.argsort(times)[: 2 * pulses + 1]
    pri = jnp.maximum(jnp.diff(times[order]), 1e-5 * parts[0, 0, 0])
    x = jnp.column_stack([pri, parts.reshape(-1, 3)[order[:-1], 1:]])
    seen = views.physical(keys[2], x, pulses=pulses, missing=0.4, false=0.3 * draw.chance(0.5))
    x, label = _withhold(draw, seen["x"], jnp.full(3, MIXED))
    return {"x": x, "source": seen["source"], "label": label}
