"""Per-pulse inputs that depend on no unit, scale or absolute value.

Loss changes which pulses are neighbours, but not which values, and which runs of values, come
up again. So most inputs count recurrences: for each pulse, how many others in the window match
it, alone or with the pulses that follow. Every function takes one train.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree

from trisl_jax._host.devices import for_each
from trisl_jax.pdw.impairments import Train

WINDOW = 256
"""Pulses that the network sees at once."""

GAP = 30.0
"""An interval of this many typical ones is a gap between scans, not a PRI."""

_TOLERANCES = (5e-4, 4e-3, 1.2e-2, 4e-2)
_ELEMENTS_PER_PULSE = 128
_GAINS = np.array([[1], [5], [1]], np.float32)
"""RF is measured, and modulated, in smaller ratios than PRI and PW."""

Series = Float[Array, "series pulses"]
Runs = Float[Array, "series run pulses"]
Present = Bool[Array, " pulses"]


def of_each(features: Callable[[Train], PyTree], x: Float[Array, "batch pulses 3"]) -> PyTree:
    """The features of a batch of trains."""
    return for_each(features, x, elements=_ELEMENTS_PER_PULSE * x.shape[1])


def _mean(u: Series, present: Present) -> Float[Array, "series 1"]:
    return jnp.sum(u * present[None], axis=-1, keepdims=True) / jnp.maximum(present.sum(), 1)


def _around(u: Series, lags: range, present: Present) -> Float[Array, "series lags pulses"]:
    """The values so many pulses later. The first and the last pulse stand for those beyond."""
    there = np.array(lags)[:, None] + np.arange(len(present))[None]
    return u[:, jnp.clip(there, 0, present.sum() - 1)]


def compress(difference: Array) -> Array:
    """Linear up to the measurement error, and logarithmic beyond."""
    return jnp.sign(difference) * jnp.log1p(jnp.abs(difference) / 0.005) / 3


def log_ratios(x: Train) -> Float[Array, "3 pulses"]:
    """Each parameter as the logarithm of its ratio to the train's typical value."""
    present = x[:, 0] > 0
    values = jnp.where(x.T > 0, x.T, 0.1 * jnp.maximum(x.T.max(axis=1, keepdims=True), 1e-30))
    u = jnp.log(values / values[:, :1])
    u = jnp.minimum(u, _mean(u, present) + np.log(GAP))
    return (u - _mean(u, present)) * _GAINS * present[None]


def _matches(runs: Runs, among: Runs, present: Present) -> Float[Array, "series 4 pulses"]:
    """For each pulse's run and tolerance, the log of the share of other runs that match it."""

    # Counts share a word as far as they fit, so one pass over the pairs makes several of them.
    bits = next(size for size in (8, 16, 32) if len(present) <= 2**size)
    words = np.reshape(_TOLERANCES, (-1, 32 // bits)).tolist()

    def hits(other: Array) -> list[Array]:
        apart = jnp.abs(runs[:, 0] - other[:, 0])
        for place in range(1, runs.shape[1]):
            apart = jnp.maximum(apart, jnp.abs(runs[:, place] - other[:, place]))
        each = [
            [(apart < t).astype(jnp.uint32) << bits * k for k, t in enumerate(w)] for w in words
        ]
        return [sum(own[1:], own[0]) for own in each]

    among = jnp.where(present[None, None], among, jnp.inf)
    # A loop over the other pulses never stores the matrix of pairs: nine times faster on a CPU.
    totals, _ = jax.lax.scan(
        lambda total, other: (jax.tree.map(jnp.add, total, hits(other[..., None])), None),
        [-itself for itself in hits(among)],
        jnp.moveaxis(among, -1, 0),
        unroll=8,
    )
    shifts, mask = np.arange(0, 32, bits, dtype=np.uint32)[None, :, None], np.uint32(2**bits - 1)
    counts = jnp.concatenate([total[:, None] >> shifts & mask for total in totals], axis=1)
    return jnp.log1p(counts * (WINDOW / jnp.maximum(present.sum(), 1))) / 2 - 1


def _local(u: Series, present: Present) -> Float[Array, "series 9 pulses"]:
    """The value, and how it differs from the four before it."""
    spread = jnp.sqrt(_mean(u**2, present) + 1e-30) + 1e-4
    steps = u[:, None] - _around(u, range(-1, -5, -1), present)
    own = [
        compress(u),
        jnp.clip(u / spread, -4, 4),
        jnp.tanh(4 * steps[:, 0] / spread),
        jnp.broadcast_to(jnp.log(spread) / 3 + 1, u.shape),
        compress(steps[:, 0]),
    ]
    return jnp.concatenate([jnp.stack(own, axis=1), compress(jnp.abs(steps))], axis=1)


def _recurrences(u: Series, present: Present) -> Float[Array, "series 16 pulses"]:
    """Matches of the value, of it with the next, of that pair reversed, and of three in a row."""
    ahead = _around(u, range(3), present)
    runs = ahead[:, np.array([[0, 0, 0], [0, 1, 1], [0, 1, 1], [0, 1, 2]])]
    among = ahead[:, np.array([[0, 0, 0], [0, 1, 1], [1, 0, 0], [0, 1, 2]])]
    counts = _matches(jnp.concatenate(runs), jnp.concatenate(among), present)
    return counts.reshape(len(u), -1, len(present))


def _with_next(u: Series, present: Present) -> Series:
    """The log of the sum of two intervals in a row."""
    return jnp.logaddexp(u, _around(u, range(1, 2), present)[:, 0])


def _by_pulse(features: list[Array], present: Present) -> Float[Array, "pulses features"]:
    rows = jnp.concatenate([feature.reshape(-1, len(present)) for feature in features])
    return jnp.where(present[None], rows, 0).T


def sieve_features(x: Train) -> Float[Array, "pulses features"]:
    """What tells a false pulse from a true one: whether its values fit those of others."""
    present, u = x[:, 0] > 0, log_ratios(x)
    series = jnp.concatenate([u, _with_next(u[:1], present)])
    runs = series[np.array([[0, 0], [1, 1], [2, 2], [1, 2], [0, 0]])]
    among = series[np.array([[0, 0], [1, 1], [2, 2], [1, 2], [3, 3]])]
    near = jnp.stack([jnp.abs(u - jnp.roll(u, lag, axis=1)) for lag in range(-4, 5) if lag])
    features = [_local(u, present), compress(near.min(axis=0)), _matches(runs, among, present)]
    return _by_pulse(features, present)


def _spectral_lines(interval: Array, present: Present, bins: int = 4096) -> Float[Array, " 6"]:
    """By octave, the strongest line in the spectrum of arrival times. Loss leaves lines intact."""
    times, count = jnp.cumsum(interval * present), jnp.maximum(present.sum(), 1)
    place = jnp.round(times / (times[-1] + 1e-9) * 0.75 * bins).astype(int)
    arrivals = jnp.zeros(bins, int).at[place].add(present.astype(int))
    power = jnp.abs(jnp.fft.rfft(arrivals)) ** 2 / count
    cycles_per_pulse = 0.75 * jnp.arange(len(power))[None] / count
    low = 2.0 ** (np.arange(-2, 4)[:, None] - 0.5)
    inside = (cycles_per_pulse >= low) & (cycles_per_pulse < 2 * low)
    return jnp.log1p(jnp.where(inside, power[None], 0).max(axis=1)) - 2


def _timing(u: Float[Array, "1 pulses"], present: Present) -> list[Array]:
    """Which intervals are multiples of others, and the PRI left when those are divided out."""
    sums = jnp.stack([u + np.log(2), _with_next(u, present)])
    near = _around(u, range(-5, 6), present)[0]
    excess = u - jnp.stack([near[3:8].min(axis=0), near.min(axis=0)])
    turn = 2 * jnp.pi * jnp.exp(excess)
    folded = u - jnp.log(jnp.round(jnp.exp(excess[1:])))
    lines = _spectral_lines(jnp.exp(u[0]), present)
    return [
        _matches(jnp.stack([u, u]), sums, present),
        jnp.stack([excess, jnp.cos(turn), jnp.sin(turn)]),
        _local(folded - _mean(folded, present), present),
        jnp.broadcast_to(lines[:, None], (len(lines), len(present))),
    ]


def stream_features(x: Train) -> tuple[Float[Array, "pulses features"], ...]:
    """The inputs of the PRI, RF and PW streams."""
    present, u = x[:, 0] > 0, log_ratios(x)
    own = jnp.concatenate([_local(u, present), _recurrences(u, present)], axis=1)
    # The interval shows the RF and PW streams where pulses were lost.
    rf, pw = ([own[i], u[0], jnp.full_like(u[0], 2 * i - 3)] for i in (1, 2))
    return tuple(_by_pulse(f, present) for f in ([own[0], *_timing(u[:1], present)], rf, pw))


def summary(x: Train) -> Float[Array, " features"]:
    """The mean and the deviation of every stream's inputs: trains of one kind lie close here."""
    present, rows = x[:, 0] > 0, jnp.concatenate(stream_features(x), axis=1).T
    mean = _mean(rows, present)
    return jnp.concatenate([mean, jnp.sqrt(_mean((rows - mean) ** 2, present))])[:, 0]
