"""An example that holds several pulses, and the numbers that they have as one."""

import math
from typing import Any, NamedTuple, Self

from lpi.fitting.answers import Examined
from lpi.records import Measurements, Pulse

_AGREEMENT = 0.02
_QUALITIES = ("snr_db", "in_band_snr_db", "fit")
"""Of these, several pulses have the least."""


def _shared(name: str, values: list[Any]) -> Any:
    if None in values:
        return None
    if name in _QUALITIES:
        return min(values)
    if not isinstance(first := values[0], float):
        return first if all(own == first for own in values) else None
    agree = math.isclose(min(values), max(values), rel_tol=_AGREEMENT)
    return sum(values) / len(values) if agree else None


class Parted(NamedTuple):
    """An example as it is, and the pulses that lie in it: itself, unless the fits find several."""

    whole: Examined
    pulses: list[Examined]

    @classmethod
    def alone(cls, pulse: Examined) -> Self:
        return cls(pulse, [pulse])

    @property
    def pulse(self) -> Pulse:
        return self.whole.pulse

    @property
    def is_compound(self) -> bool:
        return len(self.pulses) > 1

    def measurements(self) -> Measurements:
        """A compound has its span, and what its pulses agree on. One fit to all would mislead."""
        if not self.is_compound:
            return self.whole.measurements()
        each: list[Any] = [own.measurements() for own in self.pulses]
        shared: Any = {name: _shared(name, [own[name] for own in each]) for name in each[0]}
        start_s = min(own["start_s"] for own in each)
        stop_s = max(own["start_s"] + own["width_s"] for own in each)
        return shared | {"start_s": start_s, "width_s": stop_s - start_s}
