"""The `paper` recipe: image features, PCA and the self-training SVM."""

from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lpi.features.paper.layout import fit_layout
from lpi.features.paper.pca import PCA
from lpi.features.paper.pipelines import FEATURES
from lpi.models.images import ImageRecogniser, all_pulses
from lpi.models.svm import SvmRecogniser, TrainingSet
from trisl_jax.errors import UserError
from trisl_jax.models import fields
from trisl_jax.training.examples import Examples
from trisl_jax.training.labels import number_labels


@jax.jit
def _project(pca: PCA, features: Array) -> Array:
    """The components go first. As a second factor, a CPU would copy them all in every call."""
    columns = jax.lax.optimization_barrier((features - pca.mean[None]).T)
    projected = jnp.matmul(pca.components, columns, precision="highest")
    return jax.lax.optimization_barrier(projected).T


class ImageSvm(ImageRecogniser, SvmRecogniser):
    """The LPI paper's method, and those of its baselines that are SVMs.

    Attributes:
        pca: The principal components of the training pulses' features.
    """

    pca: PCA = fields.arrays(PCA)

    PIPELINES = FEATURES

    classify = SvmRecogniser.classify

    def project(self, features: Array) -> Array:
        return _project(self.pca, features)

    def verify(self) -> None:
        super().verify()
        if not self.painter.pipeline.texture:
            jax.eval_shape(
                self.forward, jax.ShapeDtypeStruct((1, self.layout.samples), jnp.complex64)
            )

    @classmethod
    def check(cls, config: Mapping[str, Any]) -> None:
        super().check(config)
        if config["image"]["window_length"] > config["image"]["n_fft"]:
            raise UserError("config.image.window_length exceeds n_fft. Raise config.image.n_fft.")

    @classmethod
    def featurise(cls, config: Mapping[str, Any], data: Examples) -> tuple[Self, TrainingSet]:
        pulses = all_pulses(data)
        classes, labels = number_labels([pulse.label for pulse in pulses], data.source)
        layout = fit_layout(pulses, config["image"]["hop"])
        model = cls.create(config, classes, layout=layout, pca=None, svm=None)
        features = model.painter.features(layout, pulses)
        return model, TrainingSet(features, labels, [pulse.recording for pulse in pulses])

    def reduced(self, config: Mapping[str, Any], features: np.ndarray) -> tuple[Self, np.ndarray]:
        pca, x = PCA.fit(features, config["components"], standardise=config["standardise"])
        return self.replace(pca=pca), x
