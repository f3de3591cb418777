"""Random keys and scalars for the simulators."""

import zlib

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray


class Draws:
    """Hands out independent draws from one key, in order.

    It lives inside one pure function. All the scalars come from a single call to the
    generator, which compiles many times faster than a split key for each.
    """

    def __init__(self, key: PRNGKeyArray, capacity: int = 256) -> None:
        self._pool = jax.random.uniform(key, (capacity,))
        self._used = 0

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, count: int = 0) -> Array:
        """A scalar from [low, high), or a vector of `count` of them."""
        start, self._used = self._used, self._used + max(count, 1)
        if self._used > len(self._pool):
            raise IndexError(f"More than {len(self._pool)} draws: raise the capacity.")
        unit = self._pool[start : self._used] if count else self._pool[start]
        return jnp.add(low, (jnp.asarray(high) - low) * unit)

    def log_uniform(self, low: ArrayLike, high: ArrayLike) -> Array:
        return jnp.exp(self.uniform(jnp.log(low), jnp.log(high)))

    def integer(self, low: ArrayLike, high: ArrayLike, count: int = 0) -> Array:
        """Both ends included."""
        span = jnp.asarray(high) - low
        return jnp.add(low, jnp.minimum(self.uniform(0, span + 1, count).astype(int), span))

    def log_integer(self, low: int, high: int) -> Array:
        return jnp.clip(self.log_uniform(low, high + 1).astype(int), low, high)

    def chance(self, probability: ArrayLike) -> Array:
        return self.uniform() < probability

    def sign(self) -> Array:
        return jnp.where(self.chance(0.5), 1.0, -1.0)

    def order(self, count: ArrayLike, capacity: int) -> Array:
        """A random permutation of the first `count` of `capacity` places; the rest stay."""
        places = jnp.arange(capacity)
        return jnp.argsort(jnp.where(places < count, self.uniform(count=capacity), 1 + places))


def key_for(seed: int, purpose: str) -> PRNGKeyArray:
    """A key for one use of a seed. It is shared with no other use, and with no training step."""
    return jax.random.fold_in(jax.random.key(seed), np.uint32(2**31 | zlib.crc32(purpose.encode())))
