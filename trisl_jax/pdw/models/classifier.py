"""The recognisers that give a whole train one of a user's classes."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from trisl_jax._host.batching import in_chunks
from trisl_jax.draws import key_for
from trisl_jax.errors import UserError
from trisl_jax.models import calibration, fields
from trisl_jax.models.assessment import Assessment
from trisl_jax.models.decisions import Decisions, decision
from trisl_jax.models.network import Task
from trisl_jax.models.profiles import STRAYS_CHECKED, Profiles, taught_rows
from trisl_jax.models.recogniser import Outputs, compiled
from trisl_jax.models.storage import Stored
from trisl_jax.pdw import views
from trisl_jax.pdw.features.recurrences import WINDOW
from trisl_jax.pdw.features.windows import Pdw, as_input, has_parameters, padded
from trisl_jax.pdw.fitting.answers import TOO_SHORT
from trisl_jax.pdw.fitting.pulses import pulses_of
from trisl_jax.pdw.fitting.segments import find_timeline
from trisl_jax.pdw.models import profiling, timeline, traits
from trisl_jax.pdw.models.corpus import STATE_UNITS, Corpus, gather
from trisl_jax.pdw.models.modulations import Modulations
from trisl_jax.pdw.models.profiling import Profiler
from trisl_jax.pdw.models.trains import Counts, ModeTable, Pooled, TrainRecogniser
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS, UNITS, PulseTrain
from trisl_jax.training.examples import Examples
from trisl_jax.training.labels import Sampler
from trisl_jax.training.step import Batch

CALIBRATION_VIEWS = 1024

_TRAIN_WITH_UNITS = "Train it again with --units=toa=us,rf=MHz,pw=us, or whichever they are."
_HELD_OUT = "The accuracy is measured on recordings that were held out."


class _Answers(NamedTuple):
    decisions: Decisions
    reasons: list[str]
    measured: Sequence[dict[str, Any]]
    """What `modulations` says of each train."""


def _impaired(corpus: Corpus, rows: np.ndarray, seed: int) -> tuple[list[Pdw], np.ndarray]:
    """Views of the held-out trains from clean to heavily impaired, and their labels."""
    rng, key = np.random.default_rng([seed, 0, 1]), key_for(seed, "calibration")
    rows = np.resize(rng.permutation(rows), CALIBRATION_VIEWS)
    crops = np.stack([padded(x, 3 * WINDOW) for x in corpus.crops(rng, rows, 3 * WINDOW, WINDOW)])
    view = functools.partial(views.physical, missing=0.7, false=0.6, cut=0.1)
    draw = jax.jit(jax.vmap(lambda row, x: view(jax.random.fold_in(key, row), x)["x"]))
    seen = in_chunks(draw, np.arange(len(rows)), crops, size=64)
    usable = seen[:, 0, 0] > 0
    return [x[x[:, 0] > 0] for x in seen[usable]], corpus.labels[rows[usable]]


def _shared_among_twins(rng: np.random.Generator, labels: np.ndarray, groups: np.ndarray) -> Any:
    """Any class of each label's group. A network could part twins only by the receiver's noise."""
    if len(set(groups)) == len(groups):
        return labels
    is_twin = groups[labels, None] == groups
    return np.where(labels < 0, labels, np.argmax(is_twin * rng.random(is_twin.shape), axis=1))


class TrainClassifier(TrainRecogniser):
    """A network never learns the differences that its own classes do not need.

    So `modulations` finds each train's kinds and values, to hold against its class's profile.

    Attributes:
        gate: Its own copy of `modulations`.
        profiles: The kinds and the values of each class.
        units: Those of the trains that it learnt from.
        reads_zeros: Whether a parameter that is 0 throughout counts as present.
    """

    gate: Modulations | None = fields.carried(Modulations, None)
    profiles: Profiles | None = fields.arrays(Profiles, None)
    units: tuple[str | None, ...] = fields.setting(tuple, UNITS)
    reads_zeros: bool = fields.setting(bool, False)

    WEIGHS_TRAITS: ClassVar[bool] = False
    """Whether the profiles help to choose the class. If not, only a calibrated model has any."""

    @classmethod
    def readable(cls, trains: Iterable[PulseTrain]) -> Iterable[PulseTrain]:
        """The training trains, with an error for one that the recipe cannot use."""
        return trains

    @classmethod
    def fit_inputs(
        cls, config: Mapping[str, Any], corpus: Corpus, rows: np.ndarray, start: Stored | None
    ) -> dict[str, Any]:
        """The class's fields that are fitted before the network is."""
        return {}

    def training_inputs(
        self, config: Mapping[str, Any], corpus: Corpus, rng: np.random.Generator, rows: np.ndarray
    ) -> np.ndarray:
        """What the views get of those trains."""
        raise NotImplementedError

    @classmethod
    def training_labels(
        cls, config: Mapping[str, Any], corpus: Corpus, rows: np.ndarray
    ) -> np.ndarray:
        return corpus.labels

    def consulted(self) -> list[TrainRecogniser]:
        return [self, self.gate] if self.gate else [self]

    def _is_readable(self, counts: Counts) -> Any:
        has_all = counts.parameters[:, np.flatnonzero(self.parameters)].all(axis=1)
        return has_all & (counts.pulses >= MIN_PULSES)

    @compiled
    def conclude(self, pooled: Sequence[Pooled], counts: Counts) -> Outputs:
        (logits, embedding), familiarity = pooled[0], jnp.ones(len(counts.pulses))
        if self.profiles:
            logits, familiarity = self.profiles.on_kinds(logits, jax.nn.softmax(pooled[1].logits))
        familiarity = jnp.where(self._is_readable(counts), familiarity, 0)
        return Outputs(logits, embedding, jax.nn.softmax(logits), familiarity)

    def present(self, train: PulseTrain) -> np.ndarray:
        return has_parameters(train.pdw) | (np.array(train.zeroed) & self.reads_zeros)

    def check_train(self, train: PulseTrain) -> None:
        lacks = np.array(self.parameters) & ~self.present(train)
        if lacks.any() and len(train.pdw) > 1:
            where, name = train.recording and f"{train.recording}: ", PARAMETERS[lacks.argmax()]
            raise UserError(
                f"{where}the model needs {name.upper()}, and the data has none. Name its column "
                "with --columns, or use --model=modulations, which takes what there is."
            )
        self._check_units(train)

    def _check_units(self, train: PulseTrain) -> None:
        for name, own, learnt in zip(PARAMETERS, train.units, self.units, strict=True):
            if own != learnt and self.profiles and name.upper() in self.profiles.values:
                where = train.recording and f"{train.recording}: "
                remedy = f"has none. {STATE_UNITS}" if learnt else f"has one. {_TRAIN_WITH_UNITS}"
                how = f"in {learnt}" if learnt else "with no unit"
                raise UserError(
                    f"{where}the model knows its classes by their {name.upper()}, which it learnt "
                    f"{how}, and this {name.upper()} {remedy}"
                )

    def _answers(self, trains: Sequence[PulseTrain], modes: ModeTable, **options: bool) -> _Answers:
        gate = self.gate or Modulations.shipped()
        proposals = gate.propose(trains)
        fitted = gate.answers(trains, proposals, modes, **options)
        measured = [own.record for own in fitted]
        if not self.profiles:
            return _Answers(self.run(trains).decisions(), [""] * len(trains), measured)
        (chances, familiarity), reasons = self.profiles.decide(
            np.asarray(self.pooled([as_input(train.pdw) for train in trains]).logits),
            # Profiles without values were made from the network's kinds alone.
            traits.of_fits(proposals, fitted if self.profiles.values else ()),
            traits.words(self.classes, self.units),
        )
        familiarity *= self._is_readable(self.counts(trains))
        return _Answers(Decisions(chances, familiarity), reasons, measured)

    def recognise(self, examples: Sequence[PulseTrain]) -> Decisions:
        if not (self.profiles and self.profiles.values):
            return super().recognise(examples)
        return self._answers(self.checked(examples), {}).decisions

    def records(self, trains: Sequence[PulseTrain], modes: ModeTable, **options: bool) -> list[Any]:
        (decisions, reasons, measured), records = self._answers(trains, modes, **options), []
        left_out = ("note",) if modes else ("note", "mode")
        for chances, familiarity, reason, own in zip(*decisions, reasons, measured, strict=True):
            record = {**decision(self.classes, chances, familiarity), "calibrated": self.calibrated}
            record |= {name: value for name, value in own.items() if name not in left_out}
            remark = own.get("note", "")
            note = remark if remark == TOO_SHORT else f"{reason} {remark}".strip()
            records.append(record | ({"note": note} if note else {}))
        return records

    def timeline(self, train: PulseTrain, modes: ModeTable) -> list[Any]:
        pulses = pulses_of(train, *Modulations.shipped().propose([train]))
        spans = timeline.by_class(self, train, find_timeline(pulses).spans)
        answers = self.records([train.part(*span) for span in spans], modes, is_segment=True)
        places = timeline.placed(train, pulses, spans)
        return [place | answer for place, answer in zip(places, answers, strict=True)]

    def verify(self) -> None:
        super().verify()
        if len(self.parameters) != len(PARAMETERS):
            raise ValueError("`parameters` does not name three")
        if self.gate:
            self.gate.verify()
        if bool(self.gate) != bool(self.profiles):
            raise ValueError("the gate is incomplete")

    @classmethod
    def prepare(cls, config: dict[str, Any], data: Examples, start: Stored | None) -> Task:
        corpus, seed = gather(cls.readable(data.items), data.source), config["seed"]
        held = calibration.hold_out(corpus.labels, corpus.recordings, config["validation"], seed)
        rows, parameters = np.flatnonzero(~held), tuple(corpus.parameters.tolist())
        fitted = cls.fit_inputs(config, corpus, rows, start)
        model = cls.untrained(config, corpus.classes, parameters=parameters, **fitted)
        groups = np.arange(len(corpus.classes))
        if cls.WEIGHS_TRAITS or held.any():
            profiler = Profiler(profiling.half_precision_gate(), corpus, not data.is_simulated)
            model, rows, groups = model._profiled(profiler, rows)
        # Twins spread as one class.
        first_twin = np.append(np.argmax(groups[:, None] == groups, axis=1), -1)
        labels = cls.training_labels(
            config, corpus._replace(labels=first_twin[corpus.labels]), rows
        )
        sampler = Sampler(corpus.labels, rows)

        def batch(step: int) -> Batch:
            rng = np.random.default_rng([seed, step])
            return {
                stream: {
                    "x": model.training_inputs(config, corpus, rng, own),
                    "label": _shared_among_twins(rng, labels[own], groups),
                }
                for stream, own in sampler.draw(rng, config["batch"]).items()
            }

        task = model.task(config, batch, start, data=corpus.digest(), simulated=data.is_simulated)
        calibrate = functools.partial(cls._calibrated, corpus=corpus, held=held, seed=seed)
        return task._replace(calibrate=calibrate) if held.any() else task

    def _profiled(
        self, profiler: Profiler, rows: np.ndarray
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        """The model with its profiles, the rows that are of its classes, and its twins."""
        corpus, labels = profiler.corpus, profiler.corpus.labels
        labelled, unlabelled = rows[labels[rows] >= 0], rows[labels[rows] < 0]
        taught = labelled[taught_rows(labels[labelled])]
        found = profiler.traits(taught)
        profiles = profiler.fit(found, labels[taught])
        model = self.replace(gate=profiler.gate, units=corpus.units)
        if not self.WEIGHS_TRAITS:
            only = jax.device_put(profiles.only_rejecting())
            return model.replace(profiles=only), rows, np.arange(len(self.classes))
        assessment = profiler.cross_validated(found, taught)
        if len(unlabelled):
            some = unlabelled[taught_rows(labels[unlabelled], STRAYS_CHECKED)]
            assessment = assessment._replace(strays=profiler.stray_remark(profiles, some))
            rows = np.setdiff1d(rows, unlabelled[profiler.strays(profiles, unlabelled)])
        model = model.replace(profiles=jax.device_put(profiles), assessment=assessment)
        return model, rows, profiles.twins(found, labels[taught])

    def _calibrated(self, corpus: Corpus, held: np.ndarray, seed: int) -> Self:
        rows = np.flatnonzero(held & (corpus.labels >= 0))
        xs, labels = _impaired(corpus, rows, seed)
        temperature = calibration.fit_temperature(np.asarray(self.pooled(xs).logits), labels)
        model = self.replace(calibrated=True, temperature=temperature)
        rows = rows[taught_rows(corpus.labels[rows])]
        guesses = model.recognise([corpus.as_read(row).excerpt() for row in rows]).probabilities
        truth, closest = (
            tuple(own.tolist()) for own in (corpus.labels[rows], guesses.argmax(axis=-1))
        )
        strays = self.assessment.strays if self.assessment else ""
        return model.replace(assessment=Assessment(truth, closest, (_HELD_OUT,), strays))
