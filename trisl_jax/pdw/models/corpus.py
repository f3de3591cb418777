"""Training trains, spooled to disk so that there can be more of them than memory holds."""

import hashlib
import logging
import tempfile
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from trisl_jax._host import hosts
from trisl_jax.errors import UserError
from trisl_jax.pdw.features.windows import Pdw, as_input, has_parameters
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS, PulseTrain
from trisl_jax.training.labels import number_labels

STATE_UNITS = "State the units, as in --units=toa=us,rf=MHz,pw=us."


class Corpus(NamedTuple):
    pulses: Float[np.ndarray, "total 3"]
    """The trains end to end, as `as_input` leaves them."""
    starts: Int[np.ndarray, " n"]
    lengths: Int[np.ndarray, " n"]
    names: list[str]
    classes: tuple[str, ...]
    labels: Int[np.ndarray, " n"]
    recordings: list[str]
    parameters: Bool[np.ndarray, " 3"]
    """Which of PRI, RF and PW the trains have."""
    units: tuple[str | None, ...]

    def train(self, row: int) -> Pdw:
        return self.pulses[self.starts[row] :][: self.lengths[row]]

    def as_read(self, row: int) -> PulseTrain:
        return PulseTrain(np.where(self.parameters, self.train(row), np.nan), self.units)

    def crops(self, rng: np.random.Generator, rows: np.ndarray, most: int, least: int) -> list[Pdw]:
        """Up to `most` pulses of each row, from a random start that leaves at least `least`."""
        starts = [rng.integers(max(length - least, 0) + 1) for length in self.lengths[rows]]
        return [self.train(row)[start:][:most] for row, start in zip(rows, starts, strict=True)]

    def digest(self) -> str:
        """A fingerprint, which is the same however many hosts read the trains."""
        digest = hashlib.sha256()
        for row, name in enumerate(self.names):
            digest.update(self.train(row).tobytes() + name.encode() + b"\0")
        return digest.hexdigest()


def _mapped(spool: IO[bytes]) -> np.ndarray:
    spool.flush()
    return np.asarray(np.memmap(spool, np.float32, "r") if spool.tell() else [], np.float32)


def _of_all_hosts(own: np.ndarray) -> np.ndarray:
    """The hosts exchange their pulses once, so that no step of training has to."""
    with tempfile.TemporaryFile() as spool:
        spool.writelines(block.tobytes() for block in hosts.blocks_of_all(own))
        return _mapped(spool)


def _spool(trains: Iterable[PulseTrain], spool: IO[bytes], source: str) -> list[list[Any]]:
    """Writes the pulses, and gives each train's length, label, recording, parameters and units."""
    rows, short = [], 0
    for train in trains:
        if len(train.pdw) < MIN_PULSES:
            short += 1
            continue
        spool.write(as_input(train.pdw).tobytes())
        has = has_parameters(train.pdw).tolist()
        units = [unit if own else None for unit, own in zip(train.units, has, strict=True)]
        rows.append([len(train.pdw), str(train.label), str(train.recording), has, units])
    if short:
        logging.getLogger(__name__).warning(
            "%s: left out %d train(s) of under %d pulses.", source, short, MIN_PULSES
        )
    return rows


def gather(trains: Iterable[PulseTrain], source: str) -> Corpus:
    """Reads this host's trains once. Those too short to classify are left out, with a count."""
    with tempfile.TemporaryFile() as spool:
        parts = hosts.each(lambda: _spool(trains, spool, source))
        pulses = _mapped(spool)
    columns = ([row[k] for part in parts for row in part] for k in range(5))
    lengths, names, recordings, has, units = columns
    for own, own_units, recording in zip(has, units, recordings, strict=True):
        odd = f"{recording or 'one'} differs from those before it"
        if own != has[0]:
            name = PARAMETERS[np.argmax(np.not_equal(own, has[0]))]
            raise UserError(
                f"Only some trains of {source} have {name.upper()}: {odd}. Remove the odd ones, or "
                f"give --columns={name}=."
            )
        if own_units != units[0]:
            name = PARAMETERS[np.argmax(np.not_equal(own_units, units[0]))]
            raise UserError(
                f"Only some trains of {source} state the unit of {name.upper()}: {odd}. Their "
                f"values cannot be compared. {STATE_UNITS}"
            )
    classes, labels = number_labels(names, source)
    pulses = (_of_all_hosts(pulses) if hosts.count() > 1 else pulses).reshape(-1, 3)
    starts, parameters = np.cumsum([0, *lengths[:-1]]), np.array(has[0])
    return Corpus(
        pulses,
        starts,
        np.array(lengths),
        names,
        classes,
        labels,
        recordings,
        parameters,
        (*units[0],),
    )
