"""From a pulse and the network's proposals to its class and its numbers."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from lpi.fitting.choice import Choice, choose
from lpi.fitting.fits import Fit, fit_classes
from lpi.fitting.measurements import measure
from lpi.fitting.preparation import Prepared, prepare
from lpi.fitting.real_samples import is_misread
from lpi.records import Measurements, Pulse


class Examined(NamedTuple):
    pulse: Pulse
    prepared: Prepared
    fits: Sequence[Fit]
    choice: Choice
    doubt: float
    """The network's chance that it is of no class."""

    def measurements(self) -> Measurements:
        return measure(self.pulse, self.prepared, self.choice)


def examine(
    pulse: Pulse, proposals: Mapping[str, float], *, is_radar: bool, among: Collection[str]
) -> Examined:
    """`proposals` are the network's probabilities, and `among` the possible answers."""
    prepared, own = prepare(pulse.iq), {label: proposals.get(label, 0.0) + 1e-30 for label in among}
    total = sum(own.values())
    wanted = {
        **proposals,
        **{label: chance / total for label, chance in own.items() if total < 0.999},
    }
    doubt = max(1 - sum(proposals.values()), 0)
    fits = fit_classes(prepared.x, wanted, doubt=doubt) if prepared.x.any() else []
    choice = choose(own, fits, doubt=doubt, is_radar=is_radar, samples=len(prepared.x))
    if choice.known and is_misread(pulse.iq, prepared.cut, choice.fit):
        choice = choice.as_unknown()
    return Examined(pulse, prepared, fits, choice, doubt)
