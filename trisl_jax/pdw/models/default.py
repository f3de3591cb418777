"""The `default` recipe: a sieve for false pulses, then a network that sees only ratios."""

import functools
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from trisl_jax._host.batching import in_chunks
from trisl_jax.pdw.features import recurrences
from trisl_jax.pdw.features.recurrences import WINDOW
from trisl_jax.pdw.features.windows import padded
from trisl_jax.pdw.models.classifier import TrainClassifier
from trisl_jax.pdw.models.corpus import Corpus
from trisl_jax.pdw.models.pulse_net import OwnPulseNet, PulseNet

_summarise = jax.jit(functools.partial(recurrences.of_each, recurrences.summary))


class SievedClassifier(TrainClassifier):
    """Its network sees only each parameter's ratios to its typical value, and never the value."""

    ENCODERS = ("pulse_net",)
    WEIGHS_TRAITS = True

    @classmethod
    def build(cls, classes: int, encoder: Any, **options: Any) -> nn.Module:
        if isinstance(encoder, nn.Module):
            return OwnPulseNet(encoder, classes)
        return PulseNet(classes, **options)

    def training_inputs(
        self, config: Mapping[str, Any], corpus: Corpus, rng: np.random.Generator, rows: np.ndarray
    ) -> np.ndarray:
        pulses = config["crop"]
        return np.stack([padded(x, pulses) for x in corpus.crops(rng, rows, pulses, WINDOW)])

    @classmethod
    def training_labels(
        cls, config: Mapping[str, Any], corpus: Corpus, rows: np.ndarray
    ) -> np.ndarray:
        """The labels, and for unlabelled trains those that their neighbours suggest."""
        from trisl_jax.training.neighbours import spread_labels  # scikit-learn is slow to import.

        def on_chunk(chunk: np.ndarray) -> jax.Array:
            return _summarise(np.stack([padded(corpus.train(row), WINDOW) for row in chunk]))

        labels = corpus.labels.copy()
        if config["neighbours"] and np.any(labels[rows] < 0):
            summaries = in_chunks(on_chunk, rows, size=64)
            labels[rows] = spread_labels(summaries, labels[rows], neighbours=config["neighbours"])
        return labels
