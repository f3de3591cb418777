"""The recognisers that end in the self-training SVM."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from trisl_jax.models.recogniser import Outputs, training_claim
from trisl_jax.models.storage import Stored
from trisl_jax.training.examples import Examples

_MARGIN_TEMPERATURE = 0.5
"""Turns an uncalibrated SVM's margins into a confidence that only ranks its answers."""


class TrainingSet(NamedTuple):
    features: Float[np.ndarray, "n d"]
    labels: Int[np.ndarray, " n"]
    recordings: Sequence[str]


def digested(pulses: Iterable[Pulse], digest: Any) -> Iterator[Pulse]:
    """The same pulses, each added to a `hashlib` digest as it passes."""
    for pulse in pulses:
        digest.update(pulse.iq.tobytes() + repr((pulse.label, pulse.sample_rate_hz)).encode())
        yield pulse


def total_variance_gamma(x: Float[np.ndarray, "n d"]) -> float:
    """Unlike scikit-learn's "scale", this does not count the features' means as spread."""
    return 1 / (float(x.var(axis=0).sum()) or 1.0)


@jax.jit
def _classify(svm: KernelMachine, temperature: Array, z: Array, known: Array) -> Outputs:
    # A GPU's usual products are too coarse for differences of large sums.
    with jax.default_matmul_precision("highest"):
        logits = svm.margins(z) / temperature
    return Outputs(logits, z, jax.nn.softmax(logits), known)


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

    def _with_svm(
        self, config: Mapping[str, Any], features: np.ndarray, labels: np.ndarray
    ) -> Self:
        from lpi.models.ssvm import SelfTrainingSVC  # scikit-learn is slow to import.

        model, x = self.reduced(config, features)
        svc = SelfTrainingSVC(**{"gamma": total_variance_gamma(x), **config["svm"]}).fit(x, labels)
        return jax.device_put(model.replace(svm=svc.machine_))

    def fitted(self, config: Mapping[str, Any], training: TrainingSet) -> Self:
        """The model with its SVM, and with a calibration if labels can be spared."""
        (features, labels, recordings), model = training, self
        held = calibration.hold_out(labels, recordings, config["validation"], config["seed"])
        if np.any(scored := held & (labels >= 0)):
            trial = self._with_svm(config, features[~held], labels[~held]).replace(temperature=1.0)
            margins = in_chunks(trial.classify, features[scored], scored[scored], size=256).logits
            temperature = calibration.fit_temperature(margins, labels[scored])
            model = self.replace(temperature=temperature, calibrated=True)
        return model._with_svm(config, features, labels)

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
