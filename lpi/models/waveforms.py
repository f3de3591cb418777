"""The `waveforms` recipe: one network for all SNRs, trained on pulses simulated on the device."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex

from lpi.features import framing, matched_filters
from lpi.fitting.answers import Examined, examine
from lpi.fitting.compounds import Parted
from lpi.fitting.fits import best_of
from lpi.fitting.overlaps import leaves_noise, separated
from lpi.fitting.silences import in_turn
from lpi.models.migrate import RETIRED_NETWORKS
from lpi.models.waveform_net import OwnWaveformNet, WaveformNet
from lpi.records import Pulse, PulseRecord
from lpi.simulation.benchmark import SAMPLE_RATE_HZ, SAMPLES, kinds_of
from lpi.simulation.waveforms import CLASSES
from trisl_jax._host.workers import share_work
from trisl_jax.draws import key_for
from trisl_jax.models import fields
from trisl_jax.models.calibration import fit_temperature
from trisl_jax.models.decisions import FAMILIAR, Decisions, as_ruled, decision, within
from trisl_jax.models.network import NetworkRecogniser, Task
from trisl_jax.models.recogniser import Outputs, Recogniser, compiled
from trisl_jax.models.storage import Stored
from trisl_jax.training.examples import Examples
from trisl_jax.training.method import Source

SHIPPED = Path(__file__).parents[1] / "shipped"
CALIBRATION_PULSES = 4096

_LIKELY_PART = 0.5
"""What is left of a record is fitted only if the network gives its classes this chance.

Where that may be mere noise, the network must also take it for a pulse.
"""
_NOISE_ANSWERED = 0.003
"""The share of pure noise records that calibration lets pass for a pulse."""
_MOST_DOUBT_WITH_A_LINE = 0.85
_LINE_OVER_MEAN = 25
"""A bin of noise is this far above the mean power once in 10¹¹."""


class Encoded(NamedTuple):
    outputs: Outputs
    records: Complex[Array, "n BINS"]
    """The framed samples, on which matched filters work."""


def unless_cut_short(decisions: Decisions, pulses: Sequence[Pulse]) -> Decisions:
    """With `unknown` for each pulse that a far stronger one may hide in part."""
    is_whole = np.array([not pulse.is_cut_short for pulse in pulses])
    return decisions._replace(familiarity=decisions.familiarity * is_whole)


def pulse_records(
    model: Recogniser, decisions: Decisions, examined: Sequence[Examined | Parted]
) -> list[PulseRecord]:
    return [
        {
            **decision(model.classes, chances, familiarity),
            "calibrated": model.calibrated,
            **own.measurements(),
            "channel": own.pulse.channel,
        }
        for chances, familiarity, own in zip(*decisions, examined, strict=True)
    ]


def arranged(example: Pulse, records: Sequence[PulseRecord]) -> list[PulseRecord]:
    """Those of one example's pulses, in time order. A row of a batch keeps to its first."""
    if not example.is_row:
        return sorted(records, key=lambda record: record["start_s"])
    first, *others = records
    return [{**first, "overlapping": others} if others else first]


def _examined(
    classes: Sequence[str],
    among: Sequence[str],
    pulse: Pulse,
    chances: np.ndarray,
    familiarity: float,
) -> Examined:
    proposals = dict(zip(classes, chances.tolist(), strict=True))
    return examine(pulse, proposals, is_radar=familiarity >= FAMILIAR, among=among)


class Waveforms(NetworkRecogniser):
    """Its last logit stands for noise, and for signals that are no radar pulse.

    Attributes:
        temperature: The divisor of the logits.
        most_doubt: The probability of that last class from which the answer is `unknown`.
        checks: Whether `predict` and `score` let fits to the samples settle the network's answer.
    """

    temperature: Array = fields.number(1.0)
    most_doubt: Array = fields.number(0.5)
    checks: bool = fields.setting(bool, False)

    EXAMPLE = ("samples",)
    SIMULATES = True
    EXTRA_CLASSES = 1
    ENCODERS = ("waveform_net",)
    RETIRED = tuple(RETIRED_NETWORKS)

    @classmethod
    def build(cls, classes: int, encoder: Any, **options: Any) -> nn.Module:
        if isinstance(encoder, nn.Module):
            return OwnWaveformNet(encoder, classes)
        return RETIRED_NETWORKS.get(encoder, WaveformNet)(classes, **options)

    def input_shape(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((1, framing.BINS), jnp.complex64)

    @compiled
    def on_spectra(self, spectra: Complex[Array, "n bins"]) -> Encoded:
        found: Any = self.module.apply(self.network, spectra)
        logits, power = found["logits"] / self.temperature, jnp.abs(spectra) ** 2
        chances = jax.nn.softmax(logits)
        # The fitted limit is strict, to keep noise out. A record that cannot be noise needs less.
        has_line = power.max(-1) * jnp.count_nonzero(power, -1) > _LINE_OVER_MEAN * power.sum(-1)
        limit = jnp.maximum(self.most_doubt, has_line * _MOST_DOUBT_WITH_A_LINE)
        familiarity = within(chances[:, -1], limit) * power.any(axis=-1)
        outputs = Outputs(logits, found["pooled"], chances[:, :-1], familiarity)
        return Encoded(outputs, matched_filters.as_records(spectra))

    @compiled
    def encode(self, x: Array) -> Encoded:
        return framing.on_whole_records(self.on_spectra, x)

    def encode_pulses(self, pulses: Sequence[Pulse]) -> Encoded:
        return framing.on_cut_pulses(self.on_spectra, [pulse.iq for pulse in pulses])

    def forward(self, x: Array) -> Outputs:
        return self.encode(x).outputs

    def run(self, examples: Sequence[Pulse]) -> Outputs:
        return self.encode_pulses(examples).outputs

    def examine(self, examples: Sequence[Pulse], among: Sequence[str] = CLASSES) -> list[Examined]:
        """Each pulse with the fits of the classes that the network proposes for it."""
        examined = functools.partial(_examined, self.classes, among)
        return share_work(examined, examples, *self.run(examples).decisions())

    def _settled(self, examined: Sequence[Examined]) -> Decisions:
        choices = [own.choice for own in examined]
        chances = np.array(
            [[own.chances.get(name, 0.0) for name in self.classes] for own in choices]
        )
        known = np.array([own.known for own in choices])
        return Decisions(chances, as_ruled(chances.sum(axis=1), known))

    def _parted(
        self, among: Sequence[str], example: Pulse, chances: np.ndarray, familiarity: float
    ) -> Parted:
        examined = functools.partial(_examined, self.classes, among)
        whole = examined(example, chances, familiarity)
        may_be_noise = bool(whole.fits) and leaves_noise(best_of(whole.fits))

        def proposed(pulse: Pulse) -> tuple[np.ndarray, float]:
            (chances,), (familiarity,) = self.run([pulse]).decisions()
            return chances, familiarity

        def if_likely(rest: Pulse) -> Examined | None:
            chances, familiarity = proposed(rest)
            is_pulse = familiarity >= FAMILIAR or not may_be_noise
            is_likely = chances.sum() > _LIKELY_PART and is_pulse
            return examined(rest, chances, familiarity) if is_likely else None

        pulses = in_turn(whole, lambda part: examined(part, *proposed(part)))
        return Parted(whole, pulses if len(pulses) > 1 else separated(whole, if_likely))

    def part(self, examples: Sequence[Pulse]) -> list[Parted]:
        """As `examine`, and with any pulses that overlap in an example or follow one another."""
        parted = functools.partial(self._parted, CLASSES)
        return share_work(parted, examples, *self.run(examples).decisions())

    def _records(
        self, among: Sequence[str], example: Pulse, chances: np.ndarray, familiarity: float
    ) -> list[PulseRecord]:
        pulses = self._parted(among, example, chances, familiarity).pulses
        return arranged(example, pulse_records(self, self._settled(pulses), pulses))

    def recognise(self, examples: Sequence[Pulse]) -> Decisions:
        if self.checks:
            return self._settled(self.examine(examples, self.classes))
        return unless_cut_short(super().recognise(examples), examples)

    def describe(
        self, examples: Sequence[Pulse], classes: Sequence[str] | None = None, **options: Any
    ) -> list[PulseRecord]:
        if self.checks:
            records = functools.partial(self._records, classes or self.classes)
            each = map if self.own_encoder else share_work  # A worker lacks the user's module.
            return list(itertools.chain(*each(records, examples, *self.run(examples).decisions())))
        decisions = self.recognise(examples).among(self.classes, classes)
        return pulse_records(self, decisions, self.examine(examples))

    @classmethod
    def check(cls, config: Mapping[str, Any]) -> None:
        super().check(config)
        kinds_of(tuple(config["data"]["classes"]))

    @classmethod
    def prepare(cls, config: dict[str, Any], data: Examples, start: Stored | None) -> Task:
        model = cls.untrained(config, tuple(config["data"]["classes"]), checks=True)
        task = model.task(config, lambda step: {}, start, data="", simulated=False)
        source = task.trainer.method.sources["benchmark"]
        return task._replace(
            calibrate=functools.partial(cls._calibrated, source=source, seed=config["seed"])
        )

    def _calibrated(self, source: Source, seed: int) -> Self:
        pulses = source.draw(key_for(seed, "calibration"), CALIBRATION_PULSES)
        logits = framing.on_spectra(self.on_spectra, list(pulses["x"])).outputs.logits
        model = self.replace(temperature=fit_temperature(logits, pulses["label"]), calibrated=True)
        noise = np.random.default_rng([seed, 0, 1]).normal(size=(CALIBRATION_PULSES, SAMPLES, 2))
        found = model.run([Pulse(x, SAMPLE_RATE_HZ) for x in noise @ [1, 1j]])
        doubt = 1 - np.sum(found.probabilities, axis=1, dtype=float)
        return model.replace(most_doubt=min(float(np.quantile(doubt, _NOISE_ANSWERED)), 0.5))
