"""Seeded pulse trains of the benchmark's emitters."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from trisl_jax.draws import key_for
from trisl_jax.errors import UserError
from trisl_jax.pdw import impairments
from trisl_jax.pdw.impairments import Train
from trisl_jax.pdw.simulation import patterns


class Scene(NamedTuple):
    """The emitters' ranges, and the receiver's greatest errors. Those of PRI and PW are shares."""

    pri_us: tuple[float, float] = (20.0, 50.0)
    rf_mhz: tuple[float, float] = (4000.0, 5500.0)
    pw_us: tuple[float, float] = (1.0, 8.0)
    pri_error: float = 0.01
    rf_error_mhz: float = 5.0
    pw_error: float = 0.01

    @property
    def bounds(self) -> np.ndarray:
        """The lowest and the highest (PRI, RF, PW)."""
        return np.array([self.pri_us, self.rf_mhz, self.pw_us], np.float32).T


BENCHMARK = Scene()


def kind_table(modes: Mapping[str, Sequence[str]]) -> Int[np.ndarray, "modes 3"]:
    """A table of named (PRI, RF, PW) kinds, as indices into `KINDS`."""
    for name, kinds in modes.items():
        if len(kinds) != 3 or not set(kinds) <= set(patterns.KINDS):
            raise UserError(
                f"Mode {name} is {kinds}. Give three kinds, for PRI, RF and PW, from: "
                f"{', '.join(patterns.KINDS)}."
            )
    return np.array([[patterns.KINDS.index(kind) for kind in kinds] for kinds in modes.values()])


def emit(
    key: PRNGKeyArray,
    kinds: Int[Array, " 3"],
    pulses: int,
    *,
    scene: Scene = BENCHMARK,
    emitter_key: PRNGKeyArray | None = None,
) -> Train:
    """A complete train with measurement error. An `emitter_key` fixes all but phase and error."""
    own_key, render_key, error_key = jax.random.split(key, 3)
    keys = jax.random.split(own_key if emitter_key is None else emitter_key, 3)
    emitter = jax.vmap(patterns.draw_pattern)(keys, jnp.asarray(kinds), *scene.bounds)
    pri, rf, pw = jax.vmap(lambda k, p: patterns.render(k, p, pulses))(
        jax.random.split(render_key, 3), emitter
    )
    error = jax.random.uniform(error_key, (3, pulses), minval=-1)
    pri, pw = pri * (1 + scene.pri_error * error[0]), pw * (1 + scene.pw_error * error[2])
    return jnp.stack([pri, rf + scene.rf_error_mhz * error[1], pw], axis=-1)


def simulate_train(
    key: PRNGKeyArray,
    kinds: Int[Array, " 3"],
    *,
    pulses: int,
    missing: ArrayLike = 0.0,
    false: ArrayLike = 0.0,
    max_missing: float = 0.8,
    scene: Scene = BENCHMARK,
    emitter_key: PRNGKeyArray | None = None,
    only_splits: bool = False,
) -> Train:
    """Simulates one train of a random emitter.

    Args:
        key: Draws the emitter, its errors, and which pulses are lost or false.
        kinds: For PRI, RF and PW, a place in `KINDS`.
        pulses: The length, counted after loss and false pulses.
        missing: The probability that a pulse is lost.
        false: The false pulses for each true one.
        max_missing: Sets how many pulses are emitted, so that enough survive. A traced `missing`
            above it gives NaN.
        scene: The emitters' ranges and the receiver's errors.
        emitter_key: If given, this draws the emitter, so that many trains can share one.
        only_splits: Whether a false pulse repeats the RF and PW before it, and has no random ones.

    Returns:
        PRI (µs), RF (MHz) and PW (µs). `kinds`, `missing` and `false` may be traced, and the train
        is the same whether they are or not.

    >>> kinds = jnp.array([patterns.KINDS.index(k) for k in ("stagger", "hopping", "constant")])
    >>> simulate_train(jax.random.key(0), kinds, pulses=100, missing=0.3).shape
    (100, 3)
    """
    if not isinstance(missing, jax.core.Tracer):
        max_missing = max(max_missing, float(np.asarray(missing)))
    missing, false = jnp.asarray(missing, jnp.float32), jnp.asarray(false, jnp.float32)
    spare = 8 * math.sqrt(pulses * max_missing) + 16
    keys = jax.random.split(key, 3)
    emitted = math.ceil((pulses + spare) / (1 - max_missing))
    pdw = emit(keys[0], kinds, emitted, scene=scene, emitter_key=emitter_key)
    train = impairments.drop_pulses(keys[1], pdw, ratio=missing)
    low, high = jnp.asarray(scene.bounds[:, 1:])
    train = impairments.add_false_pulses(
        keys[2], train, ratio=false, low=low, high=high, pulses=pulses
    )
    train = impairments.only_splitting(train) if only_splits else train
    return jnp.where(missing <= np.float32(max_missing), train.pdw, jnp.nan)


class Modes(NamedTuple):
    """A set of work modes: what a config's `data` describes."""

    names: tuple[str, ...]
    kinds: Int[np.ndarray, "modes 3"]
    scene: Scene = BENCHMARK
    emitter_seed: int | None = None
    """If given, each mode has one fixed emitter; if not, every sequence draws its own."""

    @classmethod
    def from_config(cls, data: Mapping[str, Any]) -> "Modes":
        for name, bounds in data["scene"].items():
            if name in ("pri_us", "rf_mhz", "pw_us") and (
                len(bounds) != 2 or bounds[0] >= bounds[1]
            ):
                raise UserError(f"data.scene.{name} is {bounds}. Give a low and a high value.")
        seed = data["emitter_seed"] if data["fixed"] else None
        return cls(tuple(data["modes"]), kind_table(data["modes"]), Scene(**data["scene"]), seed)

    def simulate(self, key: PRNGKeyArray, label: Int[Array, ""], **options: Any) -> Train:
        """One train of mode number `label`. The options are those of `simulate_train`."""
        if self.emitter_seed is not None:
            # By name, so that a mode keeps its emitter when the table changes around it.
            keys = jnp.stack([key_for(self.emitter_seed, name) for name in self.names])
            options["emitter_key"] = keys[label]
        return simulate_train(key, jnp.asarray(self.kinds)[label], scene=self.scene, **options)

    def simulator(
        self, pulses: int, *, max_missing: float, only_splits: bool = False
    ) -> Callable[..., Train]:
        """`simulate` with its static options set, ready for a sweep."""
        description = repr([self.names, self.kinds.tolist(), self.scene, self.emitter_seed])
        return _Simulator(description, self, pulses, max_missing, only_splits)


@dataclasses.dataclass(frozen=True)
class _Simulator:
    """Unlike a closure, it equals another with the same settings, and is not compiled again."""

    description: str
    modes: Modes = dataclasses.field(compare=False)
    pulses: int
    max_missing: float
    only_splits: bool

    def __call__(self, key: PRNGKeyArray, label: Int[Array, ""], **condition: Any) -> Train:
        static = {name: getattr(self, name) for name in ("pulses", "max_missing", "only_splits")}
        return self.modes.simulate(key, label, **static, **condition)
