"""What training learns of a user's classes before the network does: their kinds and values."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Bool, Int

from trisl_jax._host import progress
from trisl_jax.models import assessment, profiles
from trisl_jax.models.assessment import Assessment
from trisl_jax.models.profiles import Profiles, Traits
from trisl_jax.pdw.features.recurrences import WINDOW
from trisl_jax.pdw.features.windows import Pdw
from trisl_jax.pdw.models import traits
from trisl_jax.pdw.models.corpus import Corpus
from trisl_jax.pdw.models.modulations import Modulations

Rows = Int[np.ndarray, " n"]

_FITTED_PULSES = 4096
_AT_ONCE = 1024


def half_precision_gate() -> Modulations:
    """Half precision is ample for a model's own copy, and keeps the model under 2 MB."""
    gate = Modulations.shipped()
    halved = jax.tree.map(lambda a: np.asarray(a, np.float16), gate.network)
    return gate.replace(network=jax.device_put(halved))


class Profiler(NamedTuple):
    gate: Modulations
    corpus: Corpus
    has_values: bool
    """Simulated classes are defined by their kinds alone."""

    def _kinds(self, xs: Sequence[Pdw]) -> np.ndarray:
        return scipy.special.softmax(self.gate.pooled(xs).logits, axis=-1)

    def traits(self, rows: Rows) -> Traits:
        if not self.has_values:
            return Traits(self._kinds([self.corpus.train(row)[: 2 * WINDOW] for row in rows]), {})
        trains = [self.corpus.as_read(row).part(0, _FITTED_PULSES) for row in rows]
        proposals = self.gate.propose(trains)
        return traits.of_fits(proposals, self.gate.answers(trains, proposals), teaches=True)

    def fit(self, found: Traits, labels: Rows) -> Profiles:
        own = profiles.fit(found, labels, traits.gauges(self.corpus.units), kinds_count=True)
        is_read = self.corpus.parameters[:, None]
        usual, shares = (np.where(is_read, array, 1) for array in (own.usual, own.shares))
        return own._replace(usual=usual, shares=shares)

    def strays(self, known: Profiles, rows: Rows) -> Bool[np.ndarray, " n"]:
        """Which of these trains have the kinds of no class."""
        chunks = progress.track(
            list(itertools.batched(rows, _AT_ONCE, strict=False)),
            "Looking at the unlabelled trains",
        )
        kinds = (self._kinds([self.corpus.train(row)[:WINDOW] for row in own]) for own in chunks)
        return np.concatenate([known.are_strays(own) for own in kinds])

    def stray_remark(self, known: Profiles, rows: Rows) -> str:
        words = traits.words(self.corpus.classes, self.corpus.units)
        return assessment.of_strays(known.stray_reasons(self.traits(rows), words), len(rows))

    def cross_validated(self, found: Traits, rows: Rows) -> Assessment:
        labels, classes = self.corpus.labels[rows], self.corpus.classes

        def guess(learnt: np.ndarray, tested: np.ndarray) -> np.ndarray:
            silent = np.zeros((tested.sum(), len(classes)))
            own = self.fit(found.rows(learnt), labels[learnt])
            return own.logits(silent, found.rows(tested)).argmax(axis=-1)

        recordings = [self.corpus.recordings[row] for row in rows]
        return assessment.cross_validate(labels, recordings, classes, guess).remarking(
            "It is that of the measured kinds and values alone. The network may do better."
        )
