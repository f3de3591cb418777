"""What training learns of a user's classes beside the SVM: their waveforms and values."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from lpi.models import traits
from lpi.models.pulses import shipped
from lpi.records import Pulse
from trisl_jax._host import progress
from trisl_jax.models import assessment, profiles
from trisl_jax.models.profiles import STRAYS_CHECKED, Profiles, Traits, Words, taught_rows

Rows = Int[np.ndarray, " n"]

_MEASURED_AT_ONCE = 16
_FIRST_LOOK = 8
"""If so many pulses of each class show no value that matters, no more are measured."""
_OFTEN = 0.25
"""A class is compound if this share of those examples hold several pulses each."""


class PulseSpool(contextlib.AbstractContextManager):
    """Keeps pulses on disk until it is known which of them are to be measured."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._kept: list[tuple[Pulse, int]] = []

    def __exit__(self, *error: Any) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._kept)

    def extend(self, pulses: Iterable[Pulse]) -> None:
        for pulse in pulses:
            self._kept.append((pulse._replace(iq=np.zeros(0)), self._file.tell()))
            np.save(self._file, pulse.iq)

    def __getitem__(self, row: int) -> Pulse:
        pulse, place = self._kept[row]
        self._file.seek(place)
        return pulse._replace(iq=np.load(self._file))


class Profiled(NamedTuple):
    profiles: Profiles
    kept: Rows
    """The labelled pulses, and the unlabelled ones that have the waveform of some class."""
    strays: str
    weighed: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    """As in a `TrainingSet`."""
    are_single: tuple[bool, ...]
    """For each class, whether its examples are one pulse each."""


class _Measurer:
    """Fits are slow, so it makes none twice, and without values only those that change a kind."""

    def __init__(self, kinds: np.ndarray, pulses: PulseSpool, waveforms: Sequence[str]) -> None:
        self._kinds, self._pulses, self._waveforms = kinds, pulses, waveforms
        self._found: dict[int, Traits] = {}
        self._compounds: set[int] = set()

    def with_values(self, rows: Rows) -> Traits:
        new = [row for row in rows.tolist() if row not in self._found]
        chunks = list(itertools.batched(new, _MEASURED_AT_ONCE, strict=False))
        for chunk in progress.track(chunks, "Measuring"):
            parted = shipped().part([self._pulses[row] for row in chunk])
            for row, own in zip(chunk, parted, strict=True):
                self._found[row] = traits.of_fits(self._kinds[[row]], [own], self._waveforms)
                if own.is_compound:
                    self._compounds.add(row)
        return jax.tree.map(lambda *each: np.concatenate(each), *map(self._found.get, rows))

    def are_compound(self, rows: Rows) -> Bool[np.ndarray, " n"]:
        """Which of the rows have been measured, and hold several pulses."""
        return np.isin(rows, list(self._compounds))

    def kinds_alone(self, rows: Rows, is_odd: np.ndarray) -> Traits:
        kinds = self._kinds[rows]
        if len(self._pulses) and is_odd.any():
            kinds[is_odd] = self.with_values(rows[is_odd]).kinds
        return Traits(kinds, {})


def profile(
    kinds: Float[np.ndarray, "n 1 kinds"], labels: Rows, pulses: PulseSpool, words: Words
) -> Profiled:
    """The classes' profiles. They have no values if the spool is empty."""
    labelled, unlabelled = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)
    taught = labelled[taught_rows(labels[labelled])]
    few, measurer = (
        taught[taught_rows(labels[taught], _FIRST_LOOK)],
        _Measurer(kinds, pulses, words.kinds[:-1]),
    )
    first = pulses[taught[0]] if len(pulses) else None
    gauges = traits.gauges(first.sample_rate_hz * first.decimation if first else 0)

    def fit(found: Traits, rows: Rows) -> Profiles:
        return profiles.fit(found, labels[rows], gauges, kinds_count=False)

    def weighed(logits: np.ndarray, learnt: np.ndarray, tested: np.ndarray) -> np.ndarray:
        return fit(found.rows(learnt), taught[learnt]).logits(logits, found.rows(tested))

    if first and fit(measurer.with_values(few), few).values:
        found = measurer.with_values(taught)
    else:
        found = measurer.kinds_alone(taught, kinds[taught, 0, -1] > 0)
    own, strays = fit(found, taught), ""
    is_stray = own.are_strays(kinds)
    if len(unlabelled):
        some = unlabelled[taught_rows(labels[unlabelled], STRAYS_CHECKED)]
        checked = (
            measurer.with_values(some) if own.values else measurer.kinds_alone(some, is_stray[some])
        )
        strays = assessment.of_strays(own.stray_reasons(checked, words), len(some))
    compounds = np.bincount(labels[few], measurer.are_compound(few))
    are_single = compounds < _OFTEN * np.bincount(labels[few])
    kept = np.flatnonzero((labels >= 0) | ~is_stray)
    return Profiled(own, kept, strays, weighed, tuple(are_single.tolist()))
