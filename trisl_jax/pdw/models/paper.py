"""The `paper` recipe: TriSCL's network, or another, on standardised values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from trisl_jax.errors import UserError
from trisl_jax.models import fields
from trisl_jax.models.network import Task
from trisl_jax.models.storage import Stored
from trisl_jax.nn import STARSN, Classifier, MomentumPair
from trisl_jax.nn.baselines import BASELINES
from trisl_jax.pdw.features.windows import has_parameters
from trisl_jax.pdw.models.classifier import TrainClassifier
from trisl_jax.pdw.models.corpus import STATE_UNITS, Corpus
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS, PulseTrain
from trisl_jax.training.examples import Examples


def standardise(x: Any, mean: Any, deviation: Any) -> Any:
    """Equation 22, for a batch of trains."""
    # Repeated for each pulse, since NumPy is several times slower along an axis of three.
    xp, times = x.__array_namespace__(), (1, x.shape[1], 1)
    mean, deviation = (xp.tile(xp.asarray(own, np.float32), times) for own in (mean, deviation))
    return (x - mean) / deviation


def _with_units(train: PulseTrain) -> PulseTrain:
    for name, has, unit in zip(PARAMETERS, has_parameters(train.pdw), train.units, strict=True):
        if has and unit is None:
            where = train.recording and f"{train.recording}: "
            raise UserError(
                f"{where}the `paper` recipe reads absolute values, and {name.upper()} has no "
                f"unit. {STATE_UNITS}"
            )
    return train


def _network(
    classes: int,
    encoder: Any,
    *,
    widths: Sequence[int],
    projection: int,
    shrinkage: bool = True,
    attention: bool = True,
    momentum: float = 0.0,
    predictor: bool = True,
) -> nn.Module:
    trunk: nn.Module = STARSN(tuple(widths), shrinkage=shrinkage, attention=attention)
    if encoder != "starsn":
        if trunk != STARSN():
            raise UserError(
                "Only starsn has network.widths, shrinkage and attention. Leave them alone."
            )
        trunk = encoder if isinstance(encoder, nn.Module) else BASELINES[encoder]()
    network = Classifier(trunk, classes, projection)
    return MomentumPair(network, momentum, predictor) if momentum else network


class PaperClassifier(TrainClassifier):
    """Reads PRI and PW in µs, and RF in MHz.

    Attributes:
        pulses: The length of the trains that it was trained on.
        mean, deviation: Of each parameter, over the training data.
    """

    pulses: int = fields.setting(int)
    mean: Float[Array, " 3"] = fields.number()
    deviation: Float[Array, " 3"] = fields.number()

    ENCODERS = ("starsn", *BASELINES)
    MOST_PULSES = None

    @classmethod
    def build(cls, classes: int, encoder: Any, **options: Any) -> nn.Module:
        return _network(classes, encoder, **options)

    def window(self, pulses: int) -> int:
        """The trained length, or else a power of two: STARSN has no mask for padding."""
        pulses = max(pulses, MIN_PULSES)
        return self.pulses if pulses >= self.pulses else 1 << pulses.bit_length() - 1

    def input_shape(self) -> Any:
        return super().input_shape().update(shape=(1, self.pulses, 3))

    def inputs(self, windows: Array) -> Array:
        x = standardise(super().inputs(windows), self.mean, self.deviation)
        return jnp.where(windows[..., :1] > 0, x, 0)

    def check_train(self, train: PulseTrain) -> None:
        super().check_train(_with_units(train))

    def verify(self) -> None:
        super().verify()
        if not np.shape(self.mean) == np.shape(self.deviation) == (len(PARAMETERS),):
            raise ValueError("the normalisation is not one of three parameters")

    @classmethod
    def readable(cls, trains: Iterable[PulseTrain]) -> Iterator[PulseTrain]:
        return map(_with_units, trains)

    @classmethod
    def fit_inputs(
        cls, config: Mapping[str, Any], corpus: Corpus, rows: np.ndarray, start: Stored | None
    ) -> dict[str, Any]:
        pulses = {"pulses": min(config["crop"], int(corpus.lengths.max()))}
        if start and "mean" in start.fitted:  # Weights that go on learning keep their scale.
            return pulses | {name: np.array(start.fitted[name]) for name in ("mean", "deviation")}
        count = corpus.lengths[rows].sum()
        mean = sum(corpus.train(row).sum(axis=0, dtype=float) for row in rows) / count
        variance = sum(np.square(corpus.train(row) - mean).sum(axis=0) for row in rows) / count
        return pulses | {"mean": mean, "deviation": np.where(variance > 0, np.sqrt(variance), 1)}

    def training_inputs(
        self, config: Mapping[str, Any], corpus: Corpus, rng: np.random.Generator, rows: np.ndarray
    ) -> np.ndarray:
        # STARSN has no mask for padding, so a short train repeats.
        crops = corpus.crops(rng, rows, self.pulses, self.pulses)
        xs = [x if len(x) == self.pulses else np.resize(x, (self.pulses, 3)) for x in crops]
        return standardise(np.stack(xs), self.mean, self.deviation)

    @classmethod
    def prepare(cls, config: dict[str, Any], data: Examples, start: Stored | None) -> Task:
        task = super().prepare(config, data, start)
        # Only of the library's own encoders is it known that examples meet in batch norms alone.
        return task._replace(trainer=task.trainer._replace(staged=not task.model.own_encoder))
