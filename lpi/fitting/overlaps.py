"""Two pulses on top of each other: fit the stronger, subtract it, and look in what is left."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lpi.detection.extent import Samples
from lpi.fitting import spectra
from lpi.fitting.answers import Examined
from lpi.fitting.fits import STRANGE, Fit, best_of, held_against
from lpi.fitting.hops import tone_beside_code
from lpi.fitting.shapes import Shape, render
from lpi.records import Pulse

_SHARES = (0.2, 0.9)
"""Of the signal's energy, what the stronger of two pulses may hold."""
_DEAREST = 110.0
"""In nats. A shape that costs more is a patchwork of both pulses."""
_IMITATORS = ("2FSK", "MPSK", "QPSK", "Costas", "Stepped")
"""Classes that can pass for the sum of two pulses even at a lower cost."""
_WEAK = 600.0
"""With less energy over the noise, a pulse is weak."""
_ROOMY = 0.3
"""A fit that leaves this share of its own energy may have taken a second pulse for noise."""
_SHORT_PULSE = 25
_SEEDS = 2
_ROUNDS = 3
_HOPELESS = 0.45
_PROGRESS = 0.8
"""Each round must leave no more than this share of a pulse's misfit."""
_LEAST_EVIDENCE = 15.0
_NOISE_DOUBT = 0.03
"""The network is hardly ever surer than this that noise is a pulse."""
_NETWORK_WEIGHT = 3.0
_FAINT = 50.0
"""A pulse with less evidence may be fitted only in part."""
_OF_BOTH, _OF_THE_WEAKER = 0.25, 0.8
"""What two pulses must gain over one with echoes, as a share of their evidence.

Either will do for two classes. An echo is of its pulse's class, so two of one need the first.
"""
_TURN_COST = 40.0
"""Two sweeps that cross are far likelier than two that turn just where they meet."""
_SETTLED = 2.0
"""A round that gains fewer nats is the last."""
_MOST_MISFIT = 0.05
_MOST_WEAK_MISFIT = 0.2
_SAME_EDGES = 0.15
_CLICK_WIDTH = 0.1
_CLICK_DB = 5.0


def _is_weak(fit: Fit) -> bool:
    return fit.residual.signal + fit.residual.missed < _WEAK * fit.residual.density


def leaves_noise(fit: Fit) -> bool:
    """Whether what a fit leaves shows little or no sign of a signal."""
    return _is_weak(fit) or fit.residual.misfit < _MOST_MISFIT / 2


def _vouched(own: Examined) -> float:
    """The nats that the network adds to a fit's evidence. Deep in noise it sees what fits miss."""
    return _NETWORK_WEIGHT * max(float(np.log(_NOISE_DOUBT / (own.doubt + 1e-6))), 0)


def _direct_energy(fit: Fit) -> float:
    return fit.residual.signal * (1 - fit.arrived.echoed)


def _has_more(x: Samples, best: Fit) -> bool:
    """Whether a fit leaves a short pulse that is not much weaker than its own."""
    rest = x - best.arrived.model - best.arrived.offset
    levels = spectra.smoothed(spectra.power(rest), _SHORT_PULSE)
    return bool(
        levels.max() > max(0.3 * spectra.power(best.arrived.model).max(), 6 * np.median(levels))
    )


def _seeds(first: Examined) -> list[Fit]:
    """Simple fits that explain a good part of the signal, but not all of it."""
    best = best_of(first.fits)
    total, density = best.residual.signal + best.residual.missed, best.residual.density
    simple = sorted(
        (fit for fit in first.fits if fit.guess.cost < _DEAREST and fit.evidence > _LEAST_EVIDENCE),
        key=lambda fit: fit.guess.cost * 2 - _direct_energy(fit) / density,
    )
    is_echoed = (
        first.choice.known and best.guess.cost < _DEAREST and best.arrived.echoed > _MOST_MISFIT
    )
    is_whole = best.residual.misfit < _MOST_MISFIT / 2 and (
        not simple or _direct_energy(simple[0]) > _SHARES[1] * total or is_echoed
    )
    # What an echoed pulse leaves of its direct path is its echoes, which take long to rule out.
    has_room = _is_weak(best) or (
        best.residual.energy > _ROOMY * best.residual.signal and not is_echoed
    )
    if is_whole and not has_room and not _has_more(first.prepared.x, best):
        return []
    simple = [fit for fit in simple if _direct_energy(fit) > _SHARES[0] * total]
    by_label = {fit.guess.label: fit for fit in simple[::-1]}
    seeds = [fit for fit in simple if by_label.get(fit.guess.label) is fit]
    # Where the chosen fit leaves nothing that shows, a rival's remainder would only be that pulse.
    is_settled = is_whole and best.arrived.echoed < _MOST_MISFIT and first.choice.fit is best
    if is_settled and best.guess.cost < _DEAREST and best.guess.label not in _IMITATORS:
        return [best] if best.evidence > _LEAST_EVIDENCE else []
    # Two sweeps that cross can also be followed as two that turn where they meet.
    lines = [fit for fit in simple if fit.guess.label == "LFM" and not fit.guess.shape.repeats]
    return seeds[:_SEEDS] + [fit for fit in lines[:1] if all(fit is not f for f in seeds[:_SEEDS])]


def _in_record(own: Examined, fit: Fit) -> Shape:
    return own.prepared.in_cut(fit.guess.shape).stretched(1, own.prepared.cut.start)


def _parts(x: Samples, templates: list[Samples]) -> list[Samples]:
    gains = np.linalg.lstsq(np.transpose(templates), x, rcond=None)[0]
    return [gain * template for gain, template in zip(gains, templates, strict=True)]


class _Pair(NamedTuple):
    pulses: list[Examined]
    fits: list[Fit]
    left: float
    """The energy that the two do not explain."""

    def length(self, samples: int) -> float:
        """The nats that it takes to state the record as these two and noise."""
        costs = (fit.guess.cost + _TURN_COST * bool(fit.guess.shape.triangle) for fit in self.fits)
        return samples * float(np.log(self.left + 1e-30)) + sum(costs)

    def gain(self, energy: float, cost: float, samples: int) -> float:
        """Its lead in nats over a single fit that leaves that energy, at that cost."""
        return (energy / self.left - 1) * samples + cost - sum(fit.cost for fit in self.fits)


def _are_echoes(x: Samples, pair: _Pair) -> bool:
    """Whether either of the two, with echoes of its own, explains nearly as much as both do."""
    alone = (
        held_against(x, slice(0, len(x)), fit.guess._replace(shape=_in_record(own, fit)))
        for own, fit in zip(pair.pulses, pair.fits, strict=True)
    )
    lead = min(pair.gain(fit.residual.energy, fit.cost, len(x)) for fit in alone)
    evidences = [fit.evidence for fit in pair.fits]
    is_one_class = len({fit.guess.label for fit in pair.fits}) == 1
    return lead < _OF_BOTH * sum(evidences) and (
        is_one_class or lead < _OF_THE_WEAKER * min(evidences)
    )


def _flaw(fit: Fit) -> float:
    return fit.residual.misfit + fit.arrived.echoed / 3


def _pair(
    whole: Pulse, template: Samples, examine: Callable[[Pulse], Examined | None]
) -> _Pair | None:
    """Fits each in turn to what the other leaves, for as long as the two get better."""
    x, templates, found, fits = whole.iq, [template], list[Examined](), list[Fit]()
    best: _Pair | None = None
    for _ in range(2 * _ROUNDS):
        own = examine(whole._replace(iq=x - _parts(x, templates)[-1]))
        if own is None or not own.fits:
            break
        fit = own.choice.fit or best_of(own.fits)
        if fit.evidence + _vouched(own) < _LEAST_EVIDENCE or fit.guess.cost > 2 * _DEAREST:
            break
        templates = [templates[-1], render(_in_record(own, fit), len(x))]
        found, fits = [*found[-1:], own], [*fits, fit]
        if len(found) == 2 and all(map(_is_explained, found)):
            pair = _Pair(found, fits[-2:], spectra.energy(x - sum(_parts(x, templates))))
            if best and pair.length(len(x)) > best.length(len(x)) - _SETTLED:
                break
            best = pair
        elif best or fit.residual.misfit > _HOPELESS or _is_stuck(fits):
            break
    return best


def _is_stuck(fits: list[Fit]) -> bool:
    return len(fits) > 2 and _flaw(fits[-1]) > max(_PROGRESS * _flaw(fits[-3]), _MOST_MISFIT)


def _is_explained(own: Examined) -> bool:
    if not own.choice.known or (fit := own.choice.fit) is None:
        return False
    return _flaw(fit) < (_MOST_WEAK_MISFIT if _is_weak(fit) else _MOST_MISFIT)


def _are_apart(pair: list[Examined]) -> bool:
    """Two of one class with the same edges are rather an echo, a harmonic or a modulation."""
    one, other = (own.measurements() for own in pair)
    shift = abs(one["start_s"] - other["start_s"]) + abs(one["width_s"] - other["width_s"])
    labels = {own.choice.fit.guess.label for own in pair if own.choice.fit}
    return len(labels) == 2 or shift > _SAME_EDGES * max(one["width_s"], other["width_s"])


def _has_click(pair: list[Examined]) -> bool:
    """A far shorter and weaker part is what an edge or a notch leaves, and no pulse."""
    short, long = sorted((own.measurements() for own in pair), key=lambda own: own["width_s"])
    is_weaker = (short["snr_db"] or 0) < (long["snr_db"] or 0) - _CLICK_DB
    return is_weaker and short["width_s"] < _CLICK_WIDTH * long["width_s"]


def _is_flawed(own: Examined) -> bool:
    return own.choice.fit is None or own.choice.fit.residual.misfit > _MOST_MISFIT


def _is_final(pair: _Pair) -> bool:
    """Whether both are well explained, in bands too far apart for another start to help."""
    if not all(fit.is_clean and fit.guess.cost < _DEAREST for fit in pair.fits):
        return False
    found = [own.measurements() for own in pair.pulses]
    centres, bands = np.array([[own["center_hz"], own["bandwidth_hz"]] for own in found], float).T
    return bool(np.ptp(centres) > bands.sum())


def separated(first: Examined, examine: Callable[[Pulse], Examined | None]) -> list[Examined]:
    """The two pulses of a record, the stronger first, if two explain it far better than one."""
    if not first.fits or first.pulse.whole or first.doubt > STRANGE:
        return [first]
    tone = first.choice.fit and tone_beside_code(first.choice.fit.guess.shape)
    if not (seeds := [*filter(None, [tone]), *(fit.guess.shape for fit in _seeds(first))]):
        return [first]
    whole, best = first.as_complex(), best_of(first.fits)
    samples, beyond = len(whole.iq), spectra.energy(whole.iq) - spectra.energy(first.prepared.x)

    def is_better(pair: _Pair) -> bool:
        gain = pair.gain(best.residual.energy + beyond, best.cost, samples)
        is_faint = min(fit.evidence for fit in pair.fits) < _FAINT
        if gain + is_faint * min(map(_vouched, pair.pulses)) <= _LEAST_EVIDENCE:
            return False
        return best.arrived.echoed <= _MOST_MISFIT or not _are_echoes(whole.iq, pair)

    pairs = []
    for seed in seeds:
        pair = _pair(whole, render(first.prepared.in_cut(seed), samples), examine)
        if pair and not _has_click(pair.pulses) and is_better(pair):
            pairs.append(pair)
            if _is_final(pair):
                break
    if not pairs:
        return [first]
    pulses, fits, _ = min(pairs, key=lambda pair: pair.length(samples))
    if not _are_apart(pulses):
        return [first._replace(choice=first.choice.as_unknown())] if _is_flawed(first) else [first]
    levels = [
        fit.residual.signal / spectra.energy(own.prepared.x)
        for fit, own in zip(fits, pulses, strict=True)
    ]
    return pulses if levels[0] >= levels[1] else pulses[::-1]
