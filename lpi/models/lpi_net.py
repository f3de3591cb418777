"""The `lpi_net` recipe: a network that learns from labelled pulses, as images or as samples."""

import functools
import hashlib
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from lpi.features.paper.layout import Layout, fit_layout
from lpi.features.paper.pipelines import IMAGES
from lpi.models.image_networks import LPINet, PlainCNN
from lpi.models.images import ImageRecogniser, all_pulses
from lpi.models.svm import digested
from trisl_jax.errors import UserError
from trisl_jax.models.network import NetworkRecogniser, Task
from trisl_jax.models.recogniser import Outputs, compiled
from trisl_jax.models.storage import Stored
from trisl_jax.nn import Classifier
from trisl_jax.training.examples import Examples
from trisl_jax.training.labels import Sampler, number_labels
from trisl_jax.training.step import Batch

_NETWORKS = {"lpi_net": LPINet, "cnn": PlainCNN}


class ImageNetwork(ImageRecogniser, NetworkRecogniser):
    """The LPI paper's two baselines that are networks, or a user's own network in their place."""

    PIPELINES = IMAGES
    ENCODERS = tuple(_NETWORKS)

    @classmethod
    def build(cls, classes: int, encoder: Any, **options: Any) -> nn.Module:
        own = encoder if isinstance(encoder, nn.Module) else _NETWORKS[encoder]()
        return Classifier(own, classes)

    @classmethod
    def check(cls, config: Any) -> None:
        super().check(config)
        if config["features"] == "iq" and config["network"]["encoder"] in cls.ENCODERS:
            raise UserError(
                f"{config['network']['encoder']} takes images. Give config.features=iq to an "
                "encoder of your own, or choose cwd or cwt."
            )

    def input_shape(self) -> jax.ShapeDtypeStruct:
        x = jax.ShapeDtypeStruct((1, self.layout.samples), jnp.complex64)
        return jax.eval_shape(functools.partial(self.painter.paint, self.layout), x)

    @compiled
    def classify(self, features: Array, known: Bool[Array, " n"]) -> Outputs:
        found: Any = self.module.apply(self.network, features)
        logits = found["logits"]
        return Outputs(logits, found["embedding"], jax.nn.softmax(logits), known.astype(float))

    @classmethod
    def prepare(cls, config: dict[str, Any], data: Examples, start: Stored | None) -> Task:
        digest = hashlib.sha256()
        pulses = all_pulses(data._replace(items=digested(data.items, digest)))
        classes, labels = number_labels([pulse.label for pulse in pulses], data.source)
        # Weights that go on learning need the images that they know.
        kept = start and start.fitted.get("layout")
        layout = Layout(**kept | {"band": tuple(kept["band"])}) if kept else fit_layout(pulses, 1)
        model = cls.untrained(config, classes, layout=layout)
        images, sampler = (
            model.painter.features(layout, pulses),
            Sampler(labels, np.arange(len(labels))),
        )

        def batch(step: int) -> Batch:
            drawn = sampler.draw(np.random.default_rng([config["seed"], step]), config["batch"])
            return {
                name: {"x": images[rows], "label": labels[rows]} for name, rows in drawn.items()
            }

        return model.task(
            config, batch, start, data=digest.hexdigest(), simulated=data.is_simulated
        )
