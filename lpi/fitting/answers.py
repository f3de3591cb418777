"""From a pulse and the network's proposals to its class and its numbers."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lpi.fitting.choice import Choice, choose
from lpi.fitting.fits import Fit, fit_classes
from lpi.fitting.measurements import TRUSTED_MISFIT, measure
from lpi.fitting.preparation import Prepared, prepare, searched
from lpi.fitting.real_samples import is_misread
from lpi.records import Measurements, Pulse


class Examined(NamedTuple):
    pulse: Pulse
    prepared: Prepared
    on: slice
    """Where the energy of the prepared samples is."""
    fits: Sequence[Fit]
    choice: Choice
    doubt: float
    """The network's chance that it is of no class."""

    def measurements(self) -> Measurements:
        return measure(self.pulse, self.prepared, self.choice)

    def as_complex(self) -> Pulse:
        """The part of the pulse that was cut out, as complex samples."""
        pulse, (x, start, share, zero) = self.pulse, self.prepared.cut
        return pulse._replace(
            iq=x.astype(np.complex64),
            sample_rate_hz=pulse.sample_rate_hz * share,
            offset=round((pulse.offset + start) * share),
            tuned_hz=pulse.tuned_hz + zero * pulse.sample_rate_hz,
        )


def _is_spoilt(pulse: Pulse, fit: Fit | None) -> bool:
    """Beside a far stronger pulse, a poor fit is no sign of echoes, but of wrong edges."""
    is_poor = fit is None or fit.residual.misfit >= TRUSTED_MISFIT
    return pulse.is_cut_short or (pulse.is_overborne and is_poor)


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
    record = searched(prepared.x) if prepared.x.any() else None
    fits = fit_classes(prepared.x, record, wanted, doubt=doubt) if record else []
    choice = choose(own, fits, doubt=doubt, is_radar=is_radar, samples=len(prepared.x))
    if choice.known and (
        _is_spoilt(pulse, choice.fit) or is_misread(pulse.iq, prepared.cut, choice.fit)
    ):
        choice = choice.as_unknown()
    return Examined(pulse, prepared, record.on if record else slice(0, 0), fits, choice, doubt)
