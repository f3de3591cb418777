"""What the recognisers of a user's own classes share."""

import functools
from collections.abc import Sequence
from typing import Any

from lpi.models.waveforms import SHIPPED, Waveforms, pulse_records, unless_cut_short
from lpi.records import Pulse, PulseRecord
from trisl_jax.models import storage
from trisl_jax.models.decisions import Decisions
from trisl_jax.models.recogniser import Recogniser


@functools.cache
def shipped() -> Waveforms:
    return Waveforms.restore(storage.read(SHIPPED / "waveforms"))


class PulseRecogniser(Recogniser):
    """Names a pulse from its samples, which may be complex or real.

    Its labels are the user's words, so the shipped model finds the waveform to measure.
    """

    EXAMPLE = ("samples",)

    def recognise(self, examples: Sequence[Pulse]) -> Decisions:
        return unless_cut_short(super().recognise(examples), examples)

    def describe(
        self, examples: Sequence[Pulse], classes: Sequence[str] | None = None, **options: Any
    ) -> list[PulseRecord]:
        decisions = self.recognise(examples).among(self.classes, classes)
        return pulse_records(self, decisions, shipped().examine(examples))
