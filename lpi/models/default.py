"""The `default` recipe: the self-training SVM on the features of a `waveforms` network."""

import functools
import itertools
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lpi.features import framing, matched_filters
from lpi.features.direction import sweep_direction
from lpi.fitting.compounds import Parted
from lpi.models import adaptation, traits
from lpi.models.profiling import PulseSpool, profile
from lpi.models.pulses import shipped
from lpi.models.svm import SvmRecogniser, TrainingSet, cross_validated
from lpi.models.waveforms import (
    SHIPPED,
    Encoded,
    Waveforms,
    arranged,
    pulse_records,
    unless_cut_short,
)
from lpi.records import Pulse, PulseRecord
from trisl_jax import losses
from trisl_jax._host.batching import in_chunks
from trisl_jax.errors import UserError
from trisl_jax.models import fields, storage
from trisl_jax.models.assessment import Assessment
from trisl_jax.models.decisions import UNKNOWN, Decisions
from trisl_jax.models.profiles import Profiles
from trisl_jax.models.recogniser import Outputs, Recogniser
from trisl_jax.training.examples import Examples
from trisl_jax.training.labels import number_labels

_DIRECTION_WEIGHT = 0.3
_FEWEST_UNLABELLED = 5
"""For each class. Fewer show no clusters, and only add wrong guesses."""
_CUT_SHORT = "A far stronger pulse may hide a part of it."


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


@jax.jit
def _familiarity(profiles: Profiles, outputs: Outputs, encoded: Outputs) -> Float[Array, " n"]:
    return outputs.familiarity * profiles.on_kinds(outputs.logits, traits.kinds(encoded))[1]


def _encoder(named: Any) -> Waveforms:
    if isinstance(named, Recogniser):
        stored = named.stored()
    else:
        stored = storage.read(storage.find(named, "lpi", SHIPPED))
    if stored.config["recipe"] != "waveforms":
        raise UserError("config.encoder is no `waveforms` model. Name one that is.")
    return named if isinstance(named, Waveforms) else Waveforms.open(stored, named)


def _view_differences(encoder: Waveforms, records: np.ndarray, seed: int) -> np.ndarray:
    """How far the features of some of the records are from those of a view of each."""
    rng = np.random.default_rng(seed)
    some = records[np.resize(rng.permutation(len(records)), adaptation.VIEWED)]
    spectra = np.fft.fftshift(np.fft.fft([*some, *adaptation.views(rng, some)]), axes=1)
    encoded = framing.on_spectra(encoder.on_spectra, list(spectra.astype(np.complex64)))
    return np.subtract(*np.split(in_chunks(_features, encoded, size=256), 2))


class EncoderSvm(SvmRecogniser):
    """Learns a user's classes from few labels.

    Attributes:
        encoder: Its own copy of a `waveforms` model.
        filters: A matched filter for each class, if every class's pulses repeat exactly.
        profiles: The waveforms and the values of each class.
        sees_direction: Whether the direction of a sweep is among its features.
        are_single: For each class, whether its examples were one pulse each, if that is known.
    """

    encoder: Waveforms = fields.carried(Waveforms)
    filters: Array | None = fields.arrays(default=None)
    profiles: Profiles = fields.arrays(Profiles)
    sees_direction: bool = fields.setting(bool, False)
    are_single: tuple[bool, ...] = fields.setting(tuple, ())

    def _by_shape(self, encoded: Encoded) -> Outputs:
        features = _features(encoded, self.filters, direction=self.sees_direction)
        return self.classify(features, encoded.records.any(axis=1))

    def _on_encoded(self, encoded: Encoded) -> Outputs:
        outputs = self._by_shape(encoded)
        return outputs._replace(familiarity=_familiarity(self.profiles, outputs, encoded.outputs))

    def forward(self, x: Array) -> Outputs:
        return self._on_encoded(self.encoder.encode(x))

    def run(self, examples: Sequence[Pulse]) -> Outputs:
        return in_chunks(self._on_encoded, self.encoder.encode_pulses(examples), size=32)

    def _answers(self, parted: Sequence[Parted]) -> tuple[Decisions, list[str]]:
        pulses = [own.pulse for own in parted]
        encoded = self.encoder.encode_pulses(pulses)
        outputs = in_chunks(self._by_shape, encoded, size=32)
        found = traits.of_fits(traits.kinds(encoded.outputs), parted, self.encoder.classes)
        words = traits.words(self.classes, self.encoder.classes)
        (chances, familiarity), reasons = self.profiles.decide(outputs.logits, found, words)
        decisions = Decisions(chances, familiarity * outputs.familiarity)
        return unless_cut_short(decisions, pulses), reasons

    def recognise(self, examples: Sequence[Pulse]) -> Decisions:
        if self.profiles.values:
            return self._answers(shipped().part(examples))[0]
        # Without values, a fit can only make a pulse more familiar. So only strangers need one.
        chances, familiarity = decisions = super().recognise(examples)
        if strangers := list(itertools.compress(examples, ~decisions.known)):
            again = self._answers(shipped().part(strangers))[0]
            familiarity[~decisions.known] = again.familiarity
        return Decisions(chances, familiarity)

    def _records(
        self, parted: Sequence[Parted], classes: Sequence[str] | None
    ) -> list[PulseRecord]:
        decisions, reasons = self._answers(parted)
        records = pulse_records(self, decisions.among(self.classes, classes), parted)
        return [
            {**record, "note": _CUT_SHORT if own.pulse.is_cut_short else reason or None}
            for record, own, reason in zip(records, parted, reasons, strict=True)
        ]

    def describe(
        self, examples: Sequence[Pulse], classes: Sequence[str] | None = None, **options: Any
    ) -> list[PulseRecord]:
        """Several pulses in one example get a record each, unless a class was taught as such."""
        parted, records = shipped().part(examples), []
        single = {UNKNOWN, *itertools.compress(self.classes, self.are_single)}
        for own, whole in zip(parted, self._records(parted, classes), strict=True):
            if own.is_compound and whole["label"] in single:
                each = self._records([Parted.alone(pulse) for pulse in own.pulses], classes)
                records += arranged(own.pulse, each)
            else:
                records.append(whole)
        return records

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
        encoder, names, recordings, parts, kinds = _encoder(config["encoder"]), [], [], [], []
        with tempfile.TemporaryFile() as spool, PulseSpool() as pulses:
            for chunk in itertools.batched(data.items, 256, strict=False):
                encoded = encoder.encode_pulses(chunk)
                names += [pulse.label for pulse in chunk]
                recordings += [pulse.recording for pulse in chunk]
                parts.append(in_chunks(_features, encoded, size=256))
                kinds.append(traits.kinds(encoded.outputs))
                spool.write(encoded.records.tobytes())
                if not data.is_simulated:  # Simulated classes are defined by their shapes alone.
                    pulses.extend(chunk)
            classes, labels = number_labels(names, data.source)
            spool.flush()
            records = np.memmap(spool, np.complex64, "r").reshape(len(names), -1)
            words = traits.words(classes, encoder.classes)
            profiled = profile(np.concatenate(kinds), labels, pulses, words)
        features, filters, rows, components = np.concatenate(parts), None, profiled.kept, None
        if np.sum(labels[rows] < 0) < _FEWEST_UNLABELLED * len(classes):
            rows = rows[labels[rows] >= 0]
        if config["svm"]["max_rounds"] and np.mean(labels[rows] < 0) > 0.5:
            differences = _view_differences(encoder, records, config["seed"])
            components = adaptation.adapted(features[rows], differences)
        if config["matched_filters"] and (matched := matched_filters.fit(records, labels)):
            # The SVM comes to lean on them, so they must not miss what the encoder alone names.
            alone = cross_validated(config, TrainingSet(features, labels, recordings), classes)
            if matched.accuracy > np.mean(np.equal(alone.truth, alone.guesses)):
                filters, features = matched.filters, np.hstack([features, matched.answers])
        model = cls.create(
            config,
            classes,
            svm=None,
            encoder=encoder,
            filters=filters,
            profiles=profiled.profiles,
            assessment=Assessment(strays=profiled.strays),
            sees_direction=True,
            are_single=profiled.are_single,
        )
        recordings = [recordings[row] for row in rows]
        training = TrainingSet(features[rows], labels[rows], recordings, profiled.weighed)
        return model, training._replace(components=components)
