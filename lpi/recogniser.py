"""From a saved model and pulses to class probabilities."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from lpi import encoder, image_networks, pictures, templates
from lpi.kernel_machine import KernelMachine
from lpi.pca import PCA
from lpi.records import Pulse
from trisl_jax._host.batching import compiled, in_chunks
from trisl_jax._host.files import PathLike
from trisl_jax.evaluation.calibration import softmax
from trisl_jax.evaluation.decisions import Decisions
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
    return KernelMachine(**model.arrays["svm"]).margins(_projected(model, features))


def _projected(model: Model, features: np.ndarray) -> np.ndarray:
    return PCA(**model.arrays["pca"]).project(features) if "pca" in model.arrays else features


def _run(model: Model, pulses: Sequence[Pulse]) -> tuple[Decisions, Float[np.ndarray, "n d"]]:
    """The decisions, and the embedding that they rest on."""
    recipe, known = model.config["recipe"], np.array([pulse.iq.any() for pulse in pulses])
    if recipe == "waveforms":
        outputs = encoder.run(model, pulses)
        probabilities = softmax(outputs["logits"], model.fitted["temperature"])[:, :-1]
        return Decisions(probabilities, known & encoder.is_radar(model, outputs)), outputs["pooled"]
    if recipe == "lpi_net":
        network = image_networks.build_network(model.config, len(model.classes))
        apply = functools.partial(
            compiled(network, ("logits", "embedding")), model.arrays["network"]
        )
        outputs = in_chunks(apply, pictures.features(pulses, model.fitted, model.config), size=16)
        return Decisions(softmax(outputs["logits"]), known), outputs["embedding"]
    if recipe == "paper":
        features = _projected(model, pictures.features(pulses, model.fitted, model.config))
    else:
        outputs = encoder.run(inner := model.carried("encoder"), pulses)
        features = encoder.features(outputs)
        if "filters" in model.arrays:
            filters = model.arrays["filters"].view(np.complex64)
            features = np.hstack([features, templates.answers(filters, outputs["records"])])
        if model.fitted["rejects_noise"]:
            known &= encoder.is_radar(inner, outputs)
    scores = KernelMachine(**model.arrays["svm"]).margins(features)
    temperature = model.fitted.get("temperature", _MARGIN_TEMPERATURE)
    return Decisions(softmax(scores, temperature), known), features


def recognise(model: Model, pulses: Sequence[Pulse]) -> Decisions:
    """The class probabilities of each pulse, and whether the model knows it."""
    return _run(model, pulses)[0]


def embed(model: Model, pulses: Sequence[Pulse]) -> Float[np.ndarray, "n features"]:
    """Where the model puts each pulse, before it classifies."""
    return _run(model, pulses)[1]
