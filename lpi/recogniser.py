"""From a saved model and pulses to class probabilities."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from lpi import encoder, pictures, templates
from lpi.kernel_machine import KernelMachine
from lpi.pca import PCA
from lpi.records import Pulse
from trisl_jax.evaluation.calibration import softmax
from trisl_jax.evaluation.decisions import Decisions
from trisl_jax.files import PathLike
from trisl_jax.training import saved
from trisl_jax.training.saved import Model

SHIPPED = Path(__file__).parent / "shipped"

_MARGIN_TEMPERATURE = 0.5
"""Turns an uncalibrated SVM's margins into a confidence that only ranks its answers."""


def load(model: PathLike | Model = "waveforms") -> Model:
    """A `train` workdir, or the shipped model `waveforms`."""
    return saved.load(model, track="lpi", shipped=SHIPPED)


def margins(model: Model, features: Float[np.ndarray, "n features"]) -> np.ndarray:
    """The class margins of a model that ends in an SVM."""
    if "pca" in model.arrays:
        features = PCA(**model.arrays["pca"]).project(features)
    return KernelMachine(**model.arrays["svm"]).margins(features)


def decide(model: Model, features: Float[np.ndarray, "n features"]) -> Decisions:
    temperature = model.fitted.get("temperature", _MARGIN_TEMPERATURE)
    return Decisions(softmax(margins(model, features), temperature), np.ones(len(features), bool))


def recognise(model: Model, pulses: Sequence[Pulse]) -> Decisions:
    """The class probabilities of each pulse, and whether the model knows it."""
    if model.config["recipe"] == "paper":
        decisions = decide(model, pictures.features(pulses, model.fitted, model.config["image"]))
    elif model.config["recipe"] == "waveforms":
        outputs = encoder.run(model, pulses)
        probabilities = softmax(outputs["logits"], model.fitted["temperature"])[:, :-1]
        decisions = Decisions(probabilities, encoder.is_radar(model, outputs))
    else:
        outputs = encoder.run(inner := model.carried("encoder"), pulses)
        features = encoder.features(outputs)
        if "filters" in model.arrays:
            filters = model.arrays["filters"].view(np.complex64)
            features = np.hstack([features, templates.answers(filters, outputs["records"])])
        decisions = decide(model, features)
        if model.fitted["rejects_noise"]:
            decisions = decisions._replace(known=encoder.is_radar(inner, outputs))
    is_silent = np.array([not pulse.iq.any() for pulse in pulses])
    return decisions._replace(known=decisions.known & ~is_silent)
