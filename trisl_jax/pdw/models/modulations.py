"""The `modulations` recipe: a network proposes the kind of each parameter, and a fit checks it."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from trisl_jax._host.workers import share_work
from trisl_jax.draws import key_for
from trisl_jax.models import storage
from trisl_jax.models.calibration import fit_temperature
from trisl_jax.models.decisions import UNKNOWN, Decisions, as_ruled
from trisl_jax.models.network import Task
from trisl_jax.models.recogniser import Outputs, compiled
from trisl_jax.models.storage import Stored
from trisl_jax.pdw.features.windows import as_input
from trisl_jax.pdw.fitting.answers import Answer, answer, answer_described
from trisl_jax.pdw.fitting.pulses import Proposal, pulses_of
from trisl_jax.pdw.fitting.segments import find_timeline
from trisl_jax.pdw.models import timeline
from trisl_jax.pdw.models.pulse_net import PulseNet
from trisl_jax.pdw.models.trains import (
    SHIPPED,
    Counts,
    ModeTable,
    Pooled,
    TrainRecogniser,
    within_range,
)
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS, PulseTrain
from trisl_jax.pdw.simulation.benchmark import kind_table
from trisl_jax.pdw.simulation.patterns import KINDS
from trisl_jax.training.examples import Examples
from trisl_jax.training.labels import class_numbers
from trisl_jax.training.method import Source

TRIPLES = {"/".join(kinds): kinds for kinds in itertools.product(KINDS, repeat=3)}
"""Every combination of kinds, as a table of modes."""

CALIBRATION_TRAINS = 2048


def _as_decision(record: dict[str, Any], modes: ModeTable) -> dict[str, Any]:
    """Three kinds as one answer: the mode's name if the table has it, else the triple."""
    parts = [record[name] for name in PARAMETERS]
    kinds = [part["closest"] if part else "none" for part in parts]
    closest = next((name for name, own in modes.items() if list(own) == kinds), "/".join(kinds))
    confidence = round(float(np.prod([part["confidence"] for part in parts if part])), 4)
    label = UNKNOWN if "note" in record else closest
    return {"label": label, "closest": closest, "confidence": confidence, **record}


class Modulations(TrainRecogniser):
    """Its logits are (..., 3, kinds + 1), for PRI, RF and PW. The last stands for a mixture.

    The pure call gives the network's proposal. `predict` and `score` also fit it to the pulses.
    """

    SIMULATES = True
    EXTRA_CLASSES = 1
    ENCODERS = ("pulse_net",)

    @classmethod
    def shipped(cls) -> Self:
        return cls.restore(storage.read(SHIPPED / "modulations"))

    @classmethod
    def build(cls, classes: int, encoder: Any, **options: Any) -> nn.Module:
        return PulseNet(classes + 1, per_parameter=True, **options)

    @compiled
    def conclude(self, pooled: Sequence[Pooled], counts: Counts) -> Outputs:
        ((logits, embedding),) = pooled
        mixed = jnp.mean(jax.nn.softmax(logits)[..., -1], axis=1, where=counts.parameters)
        familiarity = jnp.where(counts.pulses >= MIN_PULSES, 1 - mixed, 0)
        return Outputs(logits, embedding, jax.nn.softmax(logits[..., :-1]), familiarity)

    def propose(self, trains: Sequence[PulseTrain]) -> list[Proposal]:
        """What the network makes of each train, for the fit to check."""
        found = self.by_window([as_input(train.pdw) for train in trains])
        return [Proposal(own["start"], own["logits"], own["is_true"]) for own in found]

    def answers(
        self,
        trains: Sequence[PulseTrain],
        proposals: Sequence[Proposal] = (),
        modes: ModeTable | None = None,
        **options: Any,
    ) -> list[Answer]:
        """What the fit says of each train. Proposals that are at hand spare the network."""
        fit = functools.partial(answer, modes=modes or {}, **options)
        return share_work(fit, trains, proposals or self.propose(trains))

    def recognise(self, examples: Sequence[PulseTrain]) -> Decisions:
        answers = self.answers([within_range(train) for train in examples])
        chances, known = np.stack([own.chances for own in answers]), [own.known for own in answers]
        return Decisions(chances, as_ruled(chances.max(axis=-1).prod(axis=-1), np.all(known, 1)))

    def usual_modes(self) -> ModeTable:
        return self.config["data"]["modes"]

    def records(self, trains: Sequence[PulseTrain], modes: ModeTable) -> list[Any]:
        return [own.record for own in self.answers(trains, modes=modes)]

    def timeline(self, train: PulseTrain, modes: ModeTable) -> list[Any]:
        pulses = pulses_of(train, *self.propose([train]))
        spans, described = find_timeline(pulses)
        others = [span for span in spans if span not in described]
        parts = [train.part(*span) for span in others]
        answers = dict(zip(others, self.answers(parts, modes=modes, is_segment=True), strict=True))
        for span, description in described.items():
            answers[span] = answer_described(
                train.part(*span), pulses.part(*span), description, modes, is_segment=True
            )
        return [
            place | _as_decision(answers[span].record, modes)
            for span, place in zip(spans, timeline.placed(train, pulses, spans), strict=True)
        ]

    def tested(self, config: dict[str, Any]) -> dict[str, Any]:
        return config | {"data": {**config["data"], "modes": TRIPLES}}

    def truth(self, labels: Sequence[str]) -> np.ndarray:
        table = {**self.config["data"]["modes"], **TRIPLES}
        rows = class_numbers(labels, list(table))
        return np.where(rows[:, None] < 0, -1, kind_table(table)[rows])

    @classmethod
    def prepare(cls, config: dict[str, Any], data: Examples, start: Stored | None) -> Task:
        model = cls.untrained(config, KINDS)
        task = model.task(config, lambda step: {}, start, data="", simulated=False)
        source = task.trainer.method.sources["wide"]
        return task._replace(
            calibrate=functools.partial(cls._calibrated, source=source, seed=config["seed"])
        )

    def _calibrated(self, source: Source, seed: int) -> Self:
        fresh = source.draw(key_for(seed, "calibration"), CALIBRATION_TRAINS)
        logits, present = self.pooled(list(fresh["x"])).logits, fresh["label"] >= 0
        temperature = fit_temperature(np.asarray(logits[present]), fresh["label"][present])
        return self.replace(temperature=temperature, calibrated=True)
