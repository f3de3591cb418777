"""The `default` recipe: the self-training SVM on the features of a `waveforms` network."""

import functools
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lpi.features import matched_filters
from lpi.features.direction import sweep_direction
from lpi.models.svm import SvmRecogniser, TrainingSet
from lpi.models.waveforms import SHIPPED, Encoded, Waveforms
from lpi.records import Pulse
from trisl_jax import losses
from trisl_jax._host.batching import batched, in_chunks
from trisl_jax.errors import UserError
from trisl_jax.models import fields, storage
from trisl_jax.models.recogniser import Outputs, Recogniser
from trisl_jax.training.examples import Examples
from trisl_jax.training.labels import number_labels

_DIRECTION_WEIGHT = 0.3


@functools.partial(jax.jit, static_argnames="direction")
def _features(
    encoded: Encoded, filters: Array | None = None, *, direction: bool = True
) -> Float[Array, "n features"]:
    parts = [losses.unit(encoded.outputs.embedding)]
    if direction:
        parts.append(_DIRECTION_WEIGHT * sweep_direction(encoded.records)[:, None])
    if filters is not None:
        parts.append(matched_filters.answers(filters, encoded.records))
    return jnp.hstack(parts)


def _encoder(named: Any) -> Waveforms:
    if isinstance(named, Recogniser):
        stored = named.stored()
    else:
        stored = storage.read(storage.find(named, "lpi", SHIPPED))
    if stored.config["recipe"] != "waveforms":
        raise UserError("config.encoder is no `waveforms` model. Name one that is.")
    return named if isinstance(named, Waveforms) else Waveforms.open(stored, named)


class EncoderSvm(SvmRecogniser):
    """Learns a user's classes from few labels.

    Attributes:
        encoder: Its own copy of a `waveforms` model.
        filters: A matched filter for each class, if every class's pulses repeat exactly.
        rejects_noise: Whether it answers `unknown` where the encoder does.
        sees_direction: Whether the direction of a sweep is among its features.
    """

    encoder: Waveforms = fields.carried(Waveforms)
    filters: Array | None = fields.arrays(default=None)
    rejects_noise: bool = fields.setting(bool)
    sees_direction: bool = fields.setting(bool, False)

    def _on_encoded(self, encoded: Encoded) -> Outputs:
        known = encoded.outputs.known if self.rejects_noise else encoded.records.any(axis=1)
        return self.classify(_features(encoded, self.filters, direction=self.sees_direction), known)

    def forward(self, x: Array) -> Outputs:
        return self._on_encoded(self.encoder.encode(x))

    def run(self, examples: Sequence[Pulse]) -> Outputs:
        return in_chunks(self._on_encoded, self.encoder.encode_pulses(examples), size=32)

    @property
    def own_encoder(self) -> str | None:
        return self.encoder.own_encoder

    def encoder_digest(self) -> str:
        return storage.digest(self.encoder.stored())

    def verify(self) -> None:
        super().verify()
        self.encoder.verify()

    @classmethod
    def featurise(cls, config: Mapping[str, Any], data: Examples) -> tuple[Self, TrainingSet]:
        encoder, names, recordings, parts, radar = _encoder(config["encoder"]), [], [], [], []
        with tempfile.TemporaryFile() as spool:
            for chunk in batched(data.items, 256):
                encoded = encoder.encode_pulses(chunk)
                names += [pulse.label for pulse in chunk]
                recordings += [pulse.recording for pulse in chunk]
                parts.append(in_chunks(_features, encoded, size=256))
                radar.append(encoded.outputs.known)
                spool.write(encoded.records.tobytes())
            classes, labels = number_labels(names, data.source)
            spool.flush()
            records = np.memmap(spool, np.complex64, "r").reshape(len(names), -1)
        features, filters = np.concatenate(parts), None
        if config["matched_filters"] and (matched := matched_filters.fit(records, labels)):
            filters, features = matched[0], np.hstack([features, matched[1]])
        # A user's class may itself be noise, or no radar. Then nothing is rejected for being so.
        is_radar = np.concatenate(radar)
        rejects = all(is_radar[labels == k].mean() > 0.5 for k in range(len(classes)))
        model = cls.create(
            config,
            classes,
            svm=None,
            encoder=encoder,
            filters=filters,
            rejects_noise=rejects,
            sees_direction=True,
        )
        return model, TrainingSet(features, labels, recordings)
