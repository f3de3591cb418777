"""Training a pulse-train model with the shared trainer, then calibrating it."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from trisl_jax._host import hosts
from trisl_jax._host.batching import for_each, in_chunks
from trisl_jax._host.files import PathLike
from trisl_jax._host.folders import Part
from trisl_jax.draws import key_for
from trisl_jax.errors import UserError
from trisl_jax.evaluation import calibration
from trisl_jax.pdw import features, recogniser, views
from trisl_jax.pdw.corpus import Corpus, gather, simulated_trains
from trisl_jax.pdw.features import WINDOW
from trisl_jax.pdw.io import readers
from trisl_jax.pdw.patterns import KINDS
from trisl_jax.pdw.records import PulseTrain
from trisl_jax.pdw.windows import padded
from trisl_jax.training import loop, saved, settings
from trisl_jax.training.examples import SIMULATED, open_examples
from trisl_jax.training.labels import Sampler
from trisl_jax.training.saved import Model
from trisl_jax.training.step import Batch

CALIBRATION_VIEWS = 1024


def _crops(
    corpus: Corpus, rng: np.random.Generator, rows: np.ndarray, pulses: int, least: int
) -> list[np.ndarray]:
    """Up to `pulses` pulses of each row, from a random start that leaves at least `least`."""
    starts = [rng.integers(max(length - least, 0) + 1) for length in corpus.lengths[rows]]
    return corpus.crops(rows, starts, pulses)


def _normalisation(corpus: Corpus, rows: np.ndarray) -> dict[str, Any]:
    """The mean and deviation of equation 22, from training data alone."""
    count = corpus.lengths[rows].sum()
    mean = sum(x.sum(axis=0, dtype=float) for x in corpus.trains(rows)) / count
    variance = sum(np.square(x - mean).sum(axis=0) for x in corpus.trains(rows)) / count
    return {"mean": mean, "deviation": np.where(variance > 0, np.sqrt(variance), 1)}


_summarise = jax.jit(functools.partial(for_each, features.summary))


def _with_guesses(corpus: Corpus, rows: np.ndarray, neighbours: int) -> np.ndarray:
    """The labels, and for unlabelled trains those that their neighbours suggest."""
    from trisl_jax.training.neighbours import spread_labels  # scikit-learn is slow to import.

    labels = corpus.labels.copy()
    if neighbours and np.any(labels[rows] < 0):
        own = np.array([row for row in rows if row in corpus.spans])

        def on_chunk(chunk: np.ndarray) -> jax.Array:
            xs = [corpus.pulses[slice(*corpus.spans[row])] for row in chunk]
            return _summarise(np.stack([padded(x, WINDOW) for x in xs]))

        parts = hosts.joined(lambda: [in_chunks(on_chunk, own, size=64)] if len(own) else [])
        summaries = np.concatenate(parts)
        labels[rows] = spread_labels(summaries, labels[rows], neighbours=neighbours)
    return labels


def _batches(
    config: Mapping[str, Any], corpus: Corpus, rows: np.ndarray, fitted: Mapping[str, Any]
) -> Callable[[int], Batch]:
    sampler = Sampler(corpus.labels, rows)
    labels = _with_guesses(corpus, rows, config.get("neighbours", 0))

    def inputs(rng: np.random.Generator, rows: np.ndarray) -> np.ndarray:
        if config["recipe"] != "paper":
            pulses = config["crop"]
            return np.stack([padded(x, pulses) for x in _crops(corpus, rng, rows, pulses, WINDOW)])
        # STARSN has no mask for padding, so a short train repeats.
        xs = _crops(corpus, rng, rows, pulses := fitted["pulses"], pulses)
        return recogniser.standardise(np.stack([np.resize(x, (pulses, 3)) for x in xs]), fitted)

    def batch(step: int) -> Batch:
        rng = np.random.default_rng([config["seed"], step])
        return {
            stream: {"x": inputs(rng, drawn), "label": labels[drawn]}
            for stream, drawn in sampler.draw(rng, config["batch"]).items()
        }

    return batch


def _impaired(corpus: Corpus, rows: np.ndarray, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Views of the held-out trains from clean to heavily impaired, and their labels."""
    rng, key = np.random.default_rng([seed, 0, 1]), key_for(seed, "calibration")
    rows = np.resize(rng.permutation(rows), CALIBRATION_VIEWS)
    crops = np.stack([padded(x, 3 * WINDOW) for x in _crops(corpus, rng, rows, 3 * WINDOW, WINDOW)])
    view = functools.partial(views.physical, missing=0.7, false=0.6, cut=0.1)
    draw = jax.jit(jax.vmap(lambda row, x: view(jax.random.fold_in(key, row), x)["x"]))
    seen = in_chunks(draw, np.arange(len(rows)), crops, size=64)
    usable = seen[:, 0, 0] > 0
    return [x[x[:, 0] > 0] for x in seen[usable]], corpus.labels[rows[usable]]


def _with_gate(model: Model, corpus: Corpus, rows: np.ndarray) -> Model:
    """Adds `modulations`, and the kinds that it finds in each class's labelled trains."""
    gate = recogniser.load(recogniser.SHIPPED / "modulations")
    # Half precision is ample for a gate, and keeps a model under 2 MB.
    gate = gate._replace(arrays=jax.tree.map(lambda a: a.astype(np.float16), gate.arrays))
    shares = []
    for label in range(len(corpus.classes)):
        own = rows[corpus.labels[rows] == label][:64]
        xs = corpus.crops(own, most=2 * WINDOW)
        shares.append(recogniser.kind_probabilities(gate, xs).mean(axis=0))
    # A kind counts in full once a class shows it one time in ten.
    usual = np.minimum(np.stack(shares) / 0.1, 1).astype(np.float32) ** 2
    return model._replace(arrays={**model.arrays, "usual_kinds": usual}).carrying("gate", gate)


def _calibrate(model: Model, corpus: Corpus, held: np.ndarray) -> Model:
    xs, labels = _impaired(
        corpus, np.flatnonzero(held & (corpus.labels >= 0)), model.config["seed"]
    )
    logits = recogniser.pooled_logits(recogniser.outputs(model, xs))
    model = _with_gate(model, corpus, np.flatnonzero(~held))
    familiar = recogniser.familiarity(model, xs, logits.argmax(axis=-1))
    fitted = {
        "calibrated": True,
        "temperature": calibration.fit_temperature(logits, labels),
        "least_familiarity": min(float(np.quantile(familiar, 0.03)), 0.5),
    }
    return model._replace(fitted={**model.fitted, **fitted})


def _with_units(trains: Iterable[PulseTrain]) -> Iterator[PulseTrain]:
    for train in trains:
        recogniser.check_train(train, [False] * 3, needs_units=True)
        yield train


def _train_classifier(
    config: Mapping[str, Any], workdir: Path, trains: Iterable[PulseTrain], source: str
) -> Model:
    is_paper = config["recipe"] == "paper"
    corpus = gather(_with_units(trains) if is_paper else trains, source)
    held = calibration.hold_out(
        corpus.labels, corpus.recordings, config["validation"], config["seed"]
    )
    rows = np.flatnonzero(~held)
    fitted = {"parameters": corpus.parameters.tolist(), "calibrated": False}
    if is_paper:
        pulses = min(config["crop"], int(corpus.lengths.max()))
        fitted |= {"pulses": pulses, **_normalisation(corpus, rows)}
    network = recogniser.build_network(config, len(corpus.classes))
    batches = _batches(config, corpus, rows, fitted)
    identity: dict[str, Any] = {"data": corpus.digest(), "simulated": source == SIMULATED}
    variables = loop.train_network(network, batches, config, workdir, **identity)
    model = Model(config, corpus.classes, fitted, {"network": variables})
    return _calibrate(model, corpus, held) if held.any() else model


def _train_modulations(config: Mapping[str, Any], workdir: Path) -> Model:
    network = recogniser.build_network(config, len(KINDS))
    variables = loop.train_network(network, loop.blank_batches(config["batch"]), config, workdir)
    model = Model(config, KINDS, {}, {"network": variables})
    key = key_for(config["seed"], "calibration")
    fresh = loop.simulated_examples(config, "wide", key, 2 * CALIBRATION_VIEWS)
    logits = recogniser.pooled_logits(recogniser.outputs(model, list(fresh["x"])))
    present = fresh["label"] >= 0
    temperature = calibration.fit_temperature(logits[present], fresh["label"][present])
    return model._replace(fitted={"calibrated": True, "temperature": temperature})


def open_data(data: Any, part: Part = list, **options: Any) -> tuple[Iterable[PulseTrain], str]:
    """A user's labelled trains, and a name for them in messages."""
    from_memory = functools.partial(readers.as_trains, runs=True)
    return open_examples(data, readers.read_labelled, from_memory, part, **options)


def train(config: Any, workdir: PathLike, data: Any = None, **options: Any) -> Model:
    """Trains a model and saves it in `workdir`. The same call resumes an interrupted run.

    Args:
        config: From `trisl_jax.configs.load("pdw", ...)`.
        data: A labelled file or folder, a DataFrame with a label column, or `PulseTrain`s.
            Without it, the config's modes are simulated.
        options: `columns` and `units`, as for `read_trains`.
    """
    config, workdir = settings.resolve(config, "pdw"), Path(workdir)
    if config["recipe"] == "modulations":
        if data is not None:
            raise UserError("`modulations` simulates its own data. Use --config=default for yours.")
        return saved.finish(_train_modulations(config, workdir), workdir)
    recogniser.build_network(config, 2)  # A mistake shows before any data is read.
    trains: Iterable[PulseTrain]
    if data is None:
        sizes = {name: config["data"][name] for name in ("labelled", "unlabelled")}
        trains, source = simulated_trains(config, "train", **sizes, part=hosts.share), SIMULATED
    else:
        trains, source = open_data(data, hosts.share, **options)
    return saved.finish(_train_classifier(config, workdir, trains, source), workdir)
