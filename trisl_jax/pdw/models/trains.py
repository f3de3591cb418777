"""What the recognisers of this track share: a network on windows, pooled over each train."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from trisl_jax._host.batching import chunk_size, in_blocks, in_chunks
from trisl_jax.errors import UserError
from trisl_jax.models import fields
from trisl_jax.models.network import NetworkRecogniser
from trisl_jax.models.recogniser import Outputs, compiled
from trisl_jax.pdw.features.recurrences import WINDOW
from trisl_jax.pdw.features.windows import (
    BLANK,
    Pdw,
    as_input,
    has_parameters,
    padded,
    tidied,
    window_starts,
)
from trisl_jax.pdw.records import PARAMETERS, PulseTrain, TrainRecord
from trisl_jax.pdw.simulation.benchmark import kind_table

SHIPPED = Path(__file__).parents[1] / "shipped"

ModeTable = Mapping[str, Sequence[str]]
"""Names for triples of (PRI, RF, PW) kinds."""

_FIELDS = ("logits", "embedding", "is_true")
_WINDOWS_AT_ONCE = 16
_LARGEST = 1e18
"""The network takes ratios of values, and float32 holds those of up to this and its inverse."""


class Pooled(NamedTuple):
    """The mean of a network's outputs over each train's windows."""

    logits: Float[Array, "n *parts logits"]
    embedding: Float[Array, "n features"]


class Counts(NamedTuple):
    pulses: Int[Array, " n"]
    parameters: Bool[Array, "n 3"]
    """Which of PRI, RF and PW each train has."""


def within_range(train: PulseTrain) -> PulseTrain:
    """The same train, with any stray value that float32 cannot hold taken as not measured."""
    sizes = np.abs(np.asarray(train.pdw, float))
    is_wild = (sizes > _LARGEST) | ((sizes > 0) & (sizes < 1 / _LARGEST))
    if not is_wild.any():
        return train
    for name, column, wild in zip(PARAMETERS, train.pdw.T, is_wild.T, strict=True):
        if wild.mean() > 0.5:
            raise UserError(
                f"{name.upper()} has values such as {column[wild][0]:.3g}, which no receiver "
                "measures. Check which column holds it, and its unit."
            )
    measured = np.isfinite(train.pdw) if train.measured is None else train.measured
    tame = np.copysign(np.clip(sizes, 1 / _LARGEST, _LARGEST), train.pdw)
    return train._replace(pdw=np.where(is_wild, tame, train.pdw), measured=measured & ~is_wild)


class TrainRecogniser(NetworkRecogniser):
    """Names a train of PRI, RF and PW, which may end in rows of zeros.

    A parameter that is absent has a column of NaN.

    Attributes:
        temperature: The divisor of the logits.
        parameters: Which of PRI, RF and PW it reads.
    """

    temperature: Array = fields.number(1.0)
    parameters: tuple[bool, ...] = fields.setting(tuple, (True,) * 3)

    EXAMPLE = ("pulses", 3)
    MOST_PULSES: ClassVar[int | None] = WINDOW
    """The longest window that the network sees, if that does not depend on its training."""

    def window(self, pulses: int) -> int:
        """The length of the windows in which the network sees a train."""
        return WINDOW

    def inputs(self, windows: Float[Array, "n window 3"]) -> Float[Array, "n window 3"]:
        """What the module takes. A parameter that it never learnt is blank."""
        blank = BLANK[None, None] * (windows[..., :1] > 0)
        return jnp.where(np.array(self.parameters)[None, None], windows, blank)

    def input_shape(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((1, self.window(WINDOW), 3), jnp.float32)

    def consulted(self) -> list["TrainRecogniser"]:
        """The models whose outputs `conclude` gets."""
        return [self]

    def conclude(self, pooled: Sequence[Pooled], counts: Counts) -> Outputs:
        raise NotImplementedError

    def usual_modes(self) -> ModeTable:
        """The table that gives a record its `mode`, unless the user has one."""
        return {}

    def records(self, trains: Sequence[PulseTrain], modes: ModeTable) -> list[Any]:
        """The answer for each whole train."""
        raise NotImplementedError

    def timeline(self, train: PulseTrain, modes: ModeTable) -> list[Any]:
        """The answer for each segment of a train."""
        raise NotImplementedError

    @compiled
    def on_windows(self, windows: Float[Array, "n window 3"]) -> dict[str, Array]:
        found: Any = self.module.apply(self.network, self.inputs(windows))
        found["logits"] /= self.temperature
        return {name: found[name] for name in _FIELDS if name in found}

    def _pooled(self, x: Float[Array, "n pulses 3"]) -> Pooled:
        size = self.window(x.shape[1])
        rows = window_starts(x.shape[1], size)[:, None] + np.arange(size)
        windows = jnp.pad(x, ((0, 0), (0, max(size - x.shape[1], 0)), (0, 0)))[:, rows]
        flat = windows.reshape(-1, size, 3)
        found = in_blocks(self.on_windows, flat, size=chunk_size(_WINDOWS_AT_ONCE, len(flat)))
        has_pulses = windows[:, :, 0, 0] > 0  # Those of a padded train's end have none.
        weights = has_pulses / jnp.maximum(has_pulses.sum(axis=1, keepdims=True), 1)
        by_train = (found[f].reshape(*weights.shape, *found[f].shape[1:]) for f in Pooled._fields)
        return Pooled(
            *(jnp.einsum("nw,nw...->n...", weights, a, precision="highest") for a in by_train)
        )

    @compiled
    def forward(self, x: Array) -> Outputs:
        tidy = jax.vmap(tidied)(x)
        counts = Counts(jnp.sum(tidy[..., 0] > 0, axis=1), has_parameters(x))
        return self.conclude([model._pooled(tidy) for model in self.consulted()], counts)

    def by_window(self, xs: Sequence[Pdw]) -> list[dict[str, np.ndarray]]:
        """For each `tidied` train, the outputs on each of its windows, and the windows' `start`."""
        sizes, found = [self.window(len(x)) for x in xs], {}
        order = sorted(range(len(xs)), key=sizes.__getitem__)
        for size, group in itertools.groupby(order, sizes.__getitem__):
            starts = {row: window_starts(len(xs[row]), size) for row in group}
            places = np.array([(row, start) for row, own in starts.items() for start in own])

            def on_chunk(chunk: np.ndarray, size: int = size) -> dict[str, Array]:
                windows: Any = np.stack([padded(xs[r][s:], size) for r, s in chunk])
                return self.on_windows(windows)

            outputs = in_chunks(on_chunk, places, size=_WINDOWS_AT_ONCE) | {"start": places[:, 1]}
            for row, end in zip(starts, np.cumsum([len(s) for s in starts.values()]), strict=True):
                found[row] = {f: a[end - len(starts[row]) : end] for f, a in outputs.items()}
        return [found[row] for row in range(len(xs))]

    def pooled(self, xs: Sequence[Pdw]) -> Pooled:
        """For `tidied` trains of any lengths, on the host."""
        found = self.by_window(xs)
        return Pooled(*(np.stack([own[f].mean(axis=0) for own in found]) for f in Pooled._fields))  # type: ignore[arg-type]

    def counts(self, trains: Sequence[PulseTrain]) -> Counts:
        has = np.stack([self.present(train) for train in trains])
        return Counts(np.array([len(train.pdw) for train in trains]), has)  # type: ignore[arg-type]

    def checked(self, trains: Sequence[PulseTrain]) -> list[PulseTrain]:
        """The trains as the model reads them, or an error."""
        for train in trains:
            self.check_train(train)
        return [within_range(train) for train in trains]

    def run(self, examples: Sequence[PulseTrain]) -> Outputs:
        xs = [as_input(train.pdw) for train in self.checked(examples)]
        pooled = [model.pooled(xs) for model in self.consulted()]
        return in_chunks(self.conclude, pooled, self.counts(examples), size=64)

    def present(self, train: PulseTrain) -> Bool[np.ndarray, " 3"]:
        """Which parameters the train has, as this model sees it."""
        return has_parameters(train.pdw)

    def check_train(self, train: PulseTrain) -> None:
        """Raises if the model cannot read the train."""

    def describe(
        self,
        examples: Sequence[PulseTrain],
        *,
        timeline: bool = False,
        modes: ModeTable | None = None,
        **options: Any,
    ) -> list[TrainRecord]:
        examples = self.checked(examples)
        modes = modes or self.usual_modes()
        if modes:
            kind_table(modes)
        if timeline:
            answers = [{"segments": self.timeline(train, modes)} for train in examples]
        else:
            answers = self.records(examples, modes)
        return [
            {"emitter": train.emitter, "pulses": len(train.pdw)}  # type: ignore[misc]
            | ({"sensor": train.sensor} if train.sensor is not None else {})
            | answer
            | ({"left_out": train.left_out} if train.left_out else {})
            | ({"unassigned": train.unassigned} if train.unassigned else {})
            for train, answer in zip(examples, answers, strict=True)
        ]
