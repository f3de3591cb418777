"""What the recognisers of this track share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lpi.fitting.measurements import measure
from lpi.records import Pulse, PulseRecord
from trisl_jax.models.decisions import decision
from trisl_jax.models.recogniser import Recogniser

SHIPPED = Path(__file__).parents[1] / "shipped"


class PulseRecogniser(Recogniser):
    """Names a pulse from its samples, which may be complex or real."""

    EXAMPLE = ("samples",)

    def describe(self, examples: Sequence[Pulse], **options: Any) -> list[PulseRecord]:
        records: list[PulseRecord] = []
        for pulse, chances, known in zip(examples, *self.recognise(examples), strict=True):
            answer = decision(self.classes, chances, known)
            numbers = measure(pulse, answer["label"])
            records.append(
                {**answer, "calibrated": self.calibrated, **numbers, "channel": pulse.channel}
            )
        return records
