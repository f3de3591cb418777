"""What training learns of a user's classes beside the SVM: their waveforms and values."""

import contextlib
import tempfile
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from lpi.models import traits
from lpi.models.pulses import shipped
from lpi.records import Pulse
from trisl_jax._host import progress
from trisl_jax.models import assessment, profiles
from trisl_jax.models.profiles import STRAYS_CHECKED, Profiles, Traits, Words, taught_rows

Rows = Int[np.ndarray, " n"]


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


def _traits(kinds: np.ndarray, pulses: PulseSpool, rows: Rows, words: Words) -> Traits:
    if not len(pulses):
        return Traits(kinds[rows], {})
    each = [
        traits.of_fits(kinds[[row]], shipped().examine([pulses[row]]), words.kinds[:-1])
        for row in progress.track(rows.tolist(), "Measuring")
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *each)


def profile(
    kinds: Float[np.ndarray, "n 1 kinds"], labels: Rows, pulses: PulseSpool, words: Words
) -> Profiled:
    """The classes' profiles. They have no values if the spool is empty."""
    labelled, unlabelled = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)
    taught = labelled[taught_rows(labels[labelled])]
    found, first = _traits(kinds, pulses, taught, words), pulses[taught[0]] if len(pulses) else None
    gauges = traits.gauges(first.sample_rate_hz * first.decimation if first else 0)

    def fit(rows: Any) -> Profiles:
        return profiles.fit(found.rows(rows), labels[taught][rows], gauges, kinds_count=False)

    def weighed(logits: np.ndarray, learnt: np.ndarray, tested: np.ndarray) -> np.ndarray:
        return fit(learnt).logits(logits, found.rows(tested))

    own, strays = fit(slice(None)), ""
    if len(unlabelled):
        some = unlabelled[taught_rows(labels[unlabelled], STRAYS_CHECKED)]
        checked = _traits(kinds, pulses, some, words)
        strays = assessment.of_strays(own.stray_reasons(checked, words), len(some))
    kept = np.flatnonzero((labels >= 0) | ~own.are_strays(kinds))
    return Profiled(own, kept, strays, weighed)
