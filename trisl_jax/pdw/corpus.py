"""Training trains, spooled to disk so that there can be more of them than memory holds."""

import hashlib
import itertools
import logging
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from trisl_jax._host import hosts
from trisl_jax._host.batching import batched
from trisl_jax._host.folders import Part
from trisl_jax.draws import key_for
from trisl_jax.errors import UserError
from trisl_jax.evaluation.sweep import simulate_chunks
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS, PulseTrain
from trisl_jax.pdw.simulator import Modes
from trisl_jax.pdw.windows import Pdw, as_input, has_parameters
from trisl_jax.training.labels import balanced_names, number_labels


class Corpus(NamedTuple):
    """Each host keeps the pulses of its own trains, and the labels and lengths of all."""

    pulses: Float[np.ndarray, "total 3"]
    """This host's trains, end to end, as `as_input` leaves them."""
    spans: Mapping[int, tuple[int, int]]
    """Where each of this host's rows starts and stops in `pulses`."""
    lengths: Int[np.ndarray, " n"]
    names: list[str]
    classes: tuple[str, ...]
    labels: Int[np.ndarray, " n"]
    recordings: list[str]
    parameters: Bool[np.ndarray, " 3"]
    """Which of PRI, RF and PW the trains have."""

    def crops(self, rows: ArrayLike, starts: ArrayLike = 0, most: int | None = None) -> list[Pdw]:
        """Up to `most` pulses of each row from its start, fetched from the host that has it."""
        wanted = enumerate(zip(*np.broadcast_arrays(rows, starts), strict=True))
        own = [
            [place, self.pulses[slice(*self.spans[row])][start:][:most]]
            for place, (row, start) in wanted
            if row in self.spans
        ]
        return [x for _, x in sorted(hosts.joined(lambda: own), key=lambda pair: pair[0])]

    def trains(self, rows: Iterable[int], most: int | None = None) -> Iterator[Pdw]:
        return (x for chunk in batched(rows, 64) for x in self.crops(chunk, most=most))

    def digest(self) -> str:
        """A fingerprint, which is the same however many hosts share the trains."""
        digest = hashlib.sha256()
        for x, name in zip(self.trains(range(len(self.names))), self.names, strict=True):
            digest.update(x.tobytes() + name.encode() + b"\0")
        return digest.hexdigest()


def _spool(trains: Iterable[PulseTrain], spool: IO[bytes], source: str) -> list[list[Any]]:
    """Writes the pulses, and gives each train's length, label, recording and parameters."""
    rows, short = [], 0
    for train in trains:
        if len(train.pdw) < MIN_PULSES:
            short += 1
            continue
        spool.write(as_input(train.pdw).tobytes())
        has = has_parameters(train.pdw).tolist()
        rows.append([len(train.pdw), str(train.label), str(train.recording), has])
    if short:
        logging.getLogger(__name__).warning(
            "%s: left out %d train(s) of under %d pulses.", source, short, MIN_PULSES
        )
    spool.flush()
    return rows


def gather(trains: Iterable[PulseTrain], source: str) -> Corpus:
    """Reads this host's trains once. Those too short to classify are left out, with a count."""
    with tempfile.TemporaryFile() as spool:
        parts = hosts.each(lambda: _spool(trains, spool, source))
        pulses = np.asarray(np.memmap(spool, np.float32, "r") if spool.tell() else [])
    lengths, names, recordings, has = ([r[k] for part in parts for r in part] for k in range(4))
    for own, recording in zip(has, recordings, strict=True):
        if own != has[0]:
            name = PARAMETERS[np.argmax(np.not_equal(own, has[0]))]
            raise UserError(
                f"Only some trains of {source} have {name.upper()}: {recording or 'one'} "
                f"differs from those before it. Remove the odd ones, or give --columns={name}=."
            )
    classes, labels = number_labels(names, source)
    host = jax.process_index()
    edges = itertools.pairwise(np.cumsum([0, *(row[0] for row in parts[host])]).tolist())
    spans = dict(enumerate(edges, start=sum(map(len, parts[:host]))))
    pulses, parameters = pulses.reshape(-1, 3), np.array(has[0])
    return Corpus(pulses, spans, np.array(lengths), names, classes, labels, recordings, parameters)


def simulated_trains(
    config: Mapping[str, Any], purpose: str, *, labelled: int, unlabelled: int, part: Part = list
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
        part=part,
    )
    trains = (pdw for chunk in chunks for pdw in chunk[0])
    return (PulseTrain(pdw, label=name) for pdw, name in zip(trains, part(names), strict=True))
