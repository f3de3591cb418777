"""Training trains, spooled to disk so that there can be more of them than memory holds."""

import hashlib
import logging
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from trisl_jax.draws import key_for
from trisl_jax.errors import UserError
from trisl_jax.evaluation.sweep import simulate_chunks
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS, PulseTrain
from trisl_jax.pdw.simulator import Modes
from trisl_jax.pdw.windows import as_input, has_parameters
from trisl_jax.training.labels import balanced_names, number_labels


class Corpus(NamedTuple):
    pulses: Float[np.ndarray, "total 3"]
    """All the trains, end to end, as `as_input` leaves them."""
    starts: Int[np.ndarray, " n+1"]
    classes: tuple[str, ...]
    labels: Int[np.ndarray, " n"]
    recordings: list[str]
    parameters: Bool[np.ndarray, " 3"]
    """Which of PRI, RF and PW the trains have."""
    digest: str

    def train(self, row: int) -> Float[np.ndarray, "pulses 3"]:
        return self.pulses[self.starts[row] : self.starts[row + 1]]


def gather(trains: Iterable[PulseTrain], source: str) -> Corpus:
    """Reads the trains once. Those too short to classify are left out, with a count."""
    lengths: list[int] = []
    names, recordings, short = [], [], 0
    parameters, digest = np.ones(3, bool), hashlib.sha256()
    with tempfile.TemporaryFile() as spool:
        for train in trains:
            if len(train.pdw) < MIN_PULSES:
                short += 1
                continue
            data = as_input(train.pdw).tobytes()
            spool.write(data)
            digest.update(data + train.label.encode() + b"\0")
            if lengths and np.any(differ := parameters != has_parameters(train.pdw)):
                name = PARAMETERS[differ.argmax()]
                raise UserError(
                    f"Only some trains of {source} have {name.upper()}: {train.recording or 'one'} "
                    f"differs from those before it. Remove the odd ones, or give --columns={name}=."
                )
            parameters = has_parameters(train.pdw)
            lengths.append(len(train.pdw))
            names.append(train.label)
            recordings.append(train.recording)
        if short:
            logging.getLogger(__name__).warning(
                "%s: left out %d train(s) of under %d pulses.", source, short, MIN_PULSES
            )
        classes, labels = number_labels(names, source)
        spool.flush()
        pulses = np.memmap(spool, np.float32, "r").reshape(-1, 3)
    starts = np.cumsum([0, *lengths])
    return Corpus(pulses, starts, classes, labels, recordings, parameters, digest.hexdigest())


def simulated_trains(
    config: Mapping[str, Any], purpose: str, *, labelled: int, unlabelled: int
) -> Iterator[PulseTrain]:
    """Trains of the config's modes: so many of each with labels, then so many without."""
    data = config["data"]
    modes = Modes.from_config(data)
    truth, names = balanced_names(modes.names, labelled=labelled, unlabelled=unlabelled)
    chunks = simulate_chunks(
        modes.simulator(data["pulses"], max_missing=data["missing"]),
        key_for(config["seed"], purpose),
        truth,
        [{"missing": data["missing"], "false": data["false"]}],
    )
    trains = (pdw for chunk in chunks for pdw in chunk[0])
    return (PulseTrain(pdw, label=name) for pdw, name in zip(trains, names, strict=True))
