"""The recognisers that end in the self-training SVM."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lpi.models.kernel_machine import KernelMachine
from lpi.models.pulses import PulseRecogniser
from lpi.records import Pulse
from trisl_jax._host.batching import in_chunks
from trisl_jax.errors import check_choice
from trisl_jax.models import calibration, fields
from trisl_jax.models.assessment import Assessment, cross_validate
from trisl_jax.models.profiles import MOST_TAUGHT, taught_rows
from trisl_jax.models.recogniser import Outputs, training_claim
from trisl_jax.models.storage import Stored
from trisl_jax.training.examples import Examples

_MARGIN_TEMPERATURE = 0.5
"""Turns an uncalibrated SVM's margins into a confidence that only ranks its answers."""


class TrainingSet(NamedTuple):
    features: Float[np.ndarray, "n d"]
    labels: Int[np.ndarray, " n"]
    recordings: Sequence[str]
    weighed: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray] | None = None
    """Among the `taught_rows`, learns values from some, and adds their say to others' logits."""
    components: Float[np.ndarray, "n d"] | None = None
    """The features as `adaptation` gives them, if unlabelled pulses are to be guessed from it."""

    def rows(self, chosen: np.ndarray) -> "TrainingSet":
        """What an SVM needs of some of the pulses."""
        components = None if self.components is None else self.components[chosen]
        return TrainingSet(self.features[chosen], self.labels[chosen], (), None, components)


def digested(pulses: Iterable[Pulse], digest: Any) -> Iterator[Pulse]:
    """The same pulses, each added to a `hashlib` digest as it passes."""
    for pulse in pulses:
        digest.update(pulse.iq.tobytes() + repr((pulse.label, pulse.sample_rate_hz)).encode())
        yield pulse


def total_variance_gamma(x: Float[np.ndarray, "n d"]) -> float:
    """Unlike scikit-learn's "scale", this does not count the features' means as spread."""
    return 1 / (float(x.var(axis=0).sum()) or 1.0)


def _machine(
    config: Mapping[str, Any], x: np.ndarray, labels: np.ndarray, guessed: np.ndarray | None = None
) -> KernelMachine:
    """Self-training starts from any guesses that `guessed` adds, and else from neighbours'."""
    from lpi.models.ssvm import SelfTrainingSVC  # scikit-learn is slow to import.

    # The labels set the kernel's width. Unlabelled pulses of one class would make it too narrow.
    options = {"gamma": total_variance_gamma(x[labels >= 0]), **config["svm"]}
    if guessed is not None and np.any(guessed != labels):
        labels, options["neighbours"] = guessed, 0
    return SelfTrainingSVC(**options).fit(x, labels).machine_


def _self_trained(config: Mapping[str, Any], training: TrainingSet) -> KernelMachine:
    """The SVM, with the mixture's guesses if the pulses have components for it."""
    x, labels = training.features, training.labels
    if training.components is None:
        return _machine(config, x, labels)
    from lpi.models import mixture  # SciPy is slow to import.

    def margins(given: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return _machine(config, x[given >= 0], given[given >= 0]).margins(x[rows])

    return _machine(config, x, labels, mixture.with_guesses(training.components, labels, margins))


def cross_validated(
    config: Mapping[str, Any], training: TrainingSet, classes: Sequence[str], temperature: float = 1
) -> Assessment:
    """How an SVM on these features answers labelled pulses that it has not learnt from."""
    rows = np.flatnonzero(training.labels >= 0)
    rows = rows[taught_rows(training.labels[rows])]
    x, labels = training.features[rows], training.labels[rows]

    def guess(learnt: np.ndarray, tested: np.ndarray) -> np.ndarray:
        logits = _machine(config, x[learnt], labels[learnt]).margins(x[tested]) / temperature
        if training.weighed:
            logits = training.weighed(logits, learnt, tested)
        return logits.argmax(axis=1)

    found = cross_validate(labels, [training.recordings[row] for row in rows], classes, guess)
    is_part = len(rows) < len(training.labels)
    return found.remarking(
        f"That check leaves out unlabelled pulses, and labels beyond {MOST_TAUGHT} a class. The "
        "model learns from all." * is_part
    )


@jax.jit
def _classify(svm: KernelMachine, temperature: Array, z: Array, known: Array) -> Outputs:
    # A GPU's usual products are too coarse for differences of large sums.
    with jax.default_matmul_precision("highest"):
        logits = svm.margins(z) / temperature
    return Outputs(logits, z, jax.nn.softmax(logits), known.astype(float))


class SvmRecogniser(PulseRecogniser):
    """Its logits are each class's margin over its strongest rival.

    Attributes:
        svm: The support vectors and their weights.
        temperature: The divisor of the margins.
    """

    svm: KernelMachine = fields.arrays(KernelMachine)
    temperature: Array = fields.number(_MARGIN_TEMPERATURE)

    PER_CONDITION = True
    ON_ONE_HOST = True

    @classmethod
    def featurise(cls, config: Mapping[str, Any], data: Examples) -> tuple[Self, TrainingSet]:
        """A model that lacks only what `reduced` and the SVM fit, and the features to fit."""
        raise NotImplementedError

    def reduced(self, config: Mapping[str, Any], features: np.ndarray) -> tuple[Self, np.ndarray]:
        """The model with its reduction fitted to these features, and what the SVM then sees."""
        return self, features

    def project(self, features: Array) -> Array:
        """What the SVM sees of the features."""
        return features

    def classify(self, features: Float[Array, "n d"], known: Bool[Array, " n"]) -> Outputs:
        return _classify(self.svm, self.temperature, self.project(features), known)

    def verify(self) -> None:
        count = len(self.classes)
        if len(self.svm.intercepts) != count * (count - 1) // 2:
            raise ValueError(f"the SVM is not one of {count} classes")

    @classmethod
    def check(cls, config: Mapping[str, Any]) -> None:
        check_choice("config.svm.kernel", config["svm"]["kernel"], ("rbf", "linear"))

    def _with_svm(self, config: Mapping[str, Any], training: TrainingSet) -> Self:
        return jax.device_put(self.replace(svm=_self_trained(config, training)))

    def _temperature(self, config: Mapping[str, Any], training: TrainingSet) -> float | None:
        """That of an SVM without some of the recordings, on those; None if none can be spared."""
        features, labels, recordings, *_ = training
        held = calibration.hold_out(labels, recordings, config["validation"], config["seed"])
        if not np.any(scored := held & (labels >= 0)):
            return None
        trial, x = self.reduced(config, features[~held])
        trial = trial._with_svm(config, training.rows(~held)._replace(features=x))
        trial = trial.replace(temperature=1.0)
        margins = in_chunks(trial.classify, features[scored], scored[scored], size=256).logits
        return calibration.fit_temperature(margins, labels[scored])

    def _assessed(self, config: Mapping[str, Any], training: TrainingSet) -> Assessment:
        found = cross_validated(config, training, self.classes, float(self.temperature))
        return found._replace(strays=self.assessment.strays if self.assessment else "")

    def fitted(self, config: Mapping[str, Any], training: TrainingSet) -> Self:
        """The model with its SVM and its assessment, and a calibration if labels can be spared."""
        model, x = self.reduced(config, training.features)
        if temperature := self._temperature(config, training):
            model = model.replace(temperature=temperature, calibrated=True)
        reduced = training._replace(features=x)
        return model.replace(assessment=model._assessed(config, reduced))._with_svm(config, reduced)

    @classmethod
    def fit(
        cls, config: dict[str, Any], data: Examples, workdir: Path | None, start: Stored | None
    ) -> Self:
        digest = hashlib.sha256()
        model, training = cls.featurise(config, data._replace(items=digested(data.items, digest)))
        if not workdir:
            return model.fitted(config, training)
        identity = {"data": digest.hexdigest(), "simulated": data.is_simulated}
        with training_claim(workdir, config, **identity, encoder=model.encoder_digest()).held():
            return model.fitted(config, training)

    def encoder_digest(self) -> str:
        """A fingerprint of any weights on which the features depend."""
        return ""
