"""The recognisers that give a whole train one of a user's classes."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Array, Float

from trisl_jax._host.batching import in_chunks
from trisl_jax.draws import key_for
from trisl_jax.errors import UserError
from trisl_jax.models import calibration, fields
from trisl_jax.models.decisions import decision
from trisl_jax.models.network import Task
from trisl_jax.models.recogniser import Outputs, compiled
from trisl_jax.models.storage import Stored
from trisl_jax.pdw import views
from trisl_jax.pdw.features.recurrences import WINDOW
from trisl_jax.pdw.features.windows import Pdw, has_parameters, padded
from trisl_jax.pdw.fitting.answers import TOO_SHORT
from trisl_jax.pdw.models import timeline
from trisl_jax.pdw.models.corpus import Corpus, gather
from trisl_jax.pdw.models.modulations import Modulations
from trisl_jax.pdw.models.trains import Counts, ModeTable, Pooled, TrainRecogniser
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS, PulseTrain
from trisl_jax.training.examples import Examples
from trisl_jax.training.labels import Sampler
from trisl_jax.training.step import Batch

CALIBRATION_VIEWS = 1024

_STRANGE = "Its modulation is unlike that of any class the model learnt."
_USUAL_SHARE = 0.1
"""A kind counts in full once a class shows it this often."""
_OWN_REJECTED = 0.03
"""The share of impaired trains of its own classes that a model may answer `unknown`."""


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


class TrainClassifier(TrainRecogniser):
    """A classifier never learns the differences that its own classes do not need.

    So one that is calibrated also asks `modulations` whether a train is like its closest class.

    Attributes:
        gate: Its own copy of `modulations`.
        usual_kinds: For each class and parameter, how usual each kind is, from 0 to 1.
        least_familiarity: Below this, the answer is `unknown`.
        reads_zeros: Whether a parameter that is 0 throughout counts as present.
    """

    gate: Modulations | None = fields.carried(Modulations, None)
    usual_kinds: Float[Array, "classes 3 kinds+1"] | None = fields.arrays(default=None)
    least_familiarity: Array | None = fields.number(None)
    reads_zeros: bool = fields.setting(bool, False)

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

    def _familiarity(self, logits: Array, gate_logits: Array) -> Float[Array, " n"]:
        """The chance that the least usual parameter is of a kind that the closest class showed."""
        usual = jnp.asarray(self.usual_kinds)[logits.argmax(axis=-1)]
        chances = jnp.sum(jax.nn.softmax(gate_logits) * usual, axis=-1)
        return chances[:, np.flatnonzero(self.parameters)].min(axis=-1)

    @compiled
    def conclude(self, pooled: Sequence[Pooled], counts: Counts) -> Outputs:
        (logits, embedding), known = pooled[0], counts.pulses >= MIN_PULSES
        known &= jnp.all(counts.parameters[:, np.flatnonzero(self.parameters)], axis=1)
        if self.least_familiarity is not None:
            known &= self._familiarity(logits, pooled[1].logits) >= self.least_familiarity
        return Outputs(logits, embedding, jax.nn.softmax(logits), known)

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

    def records(self, trains: Sequence[PulseTrain], modes: ModeTable) -> list[Any]:
        records = []
        for train, chances, known in zip(trains, *self.recognise(trains), strict=True):
            note = {} if known else {"note": TOO_SHORT if len(train.pdw) < MIN_PULSES else _STRANGE}
            records.append(
                {**decision(self.classes, chances, known), "calibrated": self.calibrated, **note}
            )
        return records

    def timeline(self, train: PulseTrain, modes: ModeTable) -> list[Any]:
        (proposal,) = Modulations.shipped().propose([train])
        spans = timeline.segments(train, proposal, functools.partial(timeline.class_edges, self))
        answers = self.records([train.part(span["start"], span["stop"]) for span in spans], modes)
        return [span | answer for span, answer in zip(spans, answers, strict=True)]

    def verify(self) -> None:
        super().verify()
        if len(self.parameters) != len(PARAMETERS):
            raise ValueError("`parameters` does not name three")
        if self.gate:
            self.gate.verify()
            if self.least_familiarity is None or self.usual_kinds is None:
                raise ValueError("the gate is incomplete")

    @classmethod
    def prepare(cls, config: dict[str, Any], data: Examples, start: Stored | None) -> Task:
        corpus, seed = gather(cls.readable(data.items), data.source), config["seed"]
        held = calibration.hold_out(corpus.labels, corpus.recordings, config["validation"], seed)
        rows, parameters = np.flatnonzero(~held), tuple(corpus.parameters.tolist())
        fitted = cls.fit_inputs(config, corpus, rows, start)
        model = cls.untrained(config, corpus.classes, parameters=parameters, **fitted)
        sampler, labels = Sampler(corpus.labels, rows), cls.training_labels(config, corpus, rows)

        def batch(step: int) -> Batch:
            rng = np.random.default_rng([seed, step])
            return {
                stream: {"x": model.training_inputs(config, corpus, rng, own), "label": labels[own]}
                for stream, own in sampler.draw(rng, config["batch"]).items()
            }

        task = model.task(config, batch, start, data=corpus.digest(), simulated=data.is_simulated)
        calibrate = functools.partial(cls._calibrated, corpus=corpus, held=held, seed=seed)
        return task._replace(calibrate=calibrate) if held.any() else task

    def _with_gate(self, corpus: Corpus, rows: np.ndarray) -> Self:
        """Adds `modulations`, and the kinds that it finds in each class's labelled trains."""
        gate, shares = Modulations.shipped(), []
        # Half precision is ample for a gate, and keeps a model under 2 MB.
        halved = jax.tree.map(lambda a: np.asarray(a, np.float16), gate.network)
        gate = gate.replace(network=jax.device_put(halved))
        for label in range(len(self.classes)):
            own = [
                corpus.train(row)[: 2 * WINDOW] for row in rows[corpus.labels[rows] == label][:64]
            ]
            shares.append(scipy.special.softmax(gate.pooled(own).logits, axis=-1).mean(axis=0))
        usual = np.minimum(np.stack(shares) / _USUAL_SHARE, 1).astype(np.float32) ** 2
        return self.replace(gate=gate, usual_kinds=usual)

    def _calibrated(self, corpus: Corpus, held: np.ndarray, seed: int) -> Self:
        xs, labels = _impaired(corpus, np.flatnonzero(held & (corpus.labels >= 0)), seed)
        model = self._with_gate(corpus, np.flatnonzero(~held))
        logits, gate_logits = (own.pooled(xs).logits for own in model.consulted())
        least = np.quantile(model._familiarity(logits, gate_logits), _OWN_REJECTED)
        return model.replace(
            calibrated=True,
            temperature=calibration.fit_temperature(np.asarray(logits), labels),
            least_familiarity=min(float(least), 0.5),
        )
