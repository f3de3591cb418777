"""Fits the proposed classes to a record, and more of them until one explains it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lpi.detection.extent import Samples
from lpi.fitting import formula_codes, hopping, hybrids, keying, propagation, sweeps
from lpi.fitting.preparation import searched
from lpi.fitting.propagation import Received
from lpi.fitting.residual import Residual, assess
from lpi.fitting.shapes import Guess
from lpi.fitting.spectra import Record
from lpi.simulation.waveforms import CLASSES, POLYPHASE, POLYTIME

Search = Callable[[Record], list[Guess]]

_SEARCHES: Mapping[Search, tuple[str, ...]] = {
    sweeps.steady: ("CW",),
    sweeps.linear: ("LFM",),
    sweeps.curved: ("NLFM",),
    keying.keyed: ("BPSK", "QPSK", "MPSK"),
    keying.keyed_chirp: ("BPSK/LFM",),
    hopping.hopped: ("2FSK", "4FSK", "Costas", "Stepped"),
    hybrids.hopped_chirps: ("FSK/LFM",),
    hybrids.hopped_codes: ("FSK/BPSK",),
}
_RIVALS = {
    "QPSK": ("T1", "T2"),
    "MPSK": POLYTIME,
    "NLFM": ("LFM",),
    "Stepped": ("LFM", "NLFM"),
}
"""For a class whose shapes can pass for those of narrower classes, these."""
_FEWEST_POLYTIME_CHIPS = 12
"""On one clock, no T1 or T2 of four states has fewer."""

_PROPOSED = 0.004
_MOST_PROPOSED = 5
STRANGE = 0.9
_FEWEST_SAMPLES = 4
_SURE = 0.9
_CHIRPS = ("LFM", "NLFM", "Stepped", *POLYPHASE, *POLYTIME)
_CHIRP_LIKE = 0.1
"""The network confuses what imitates a chirp. Unless it is sure, all such codes get a try."""
_EXPLAINED = 0.015
"""A fit that misses less of the signal than this ends the search."""
_ECHOED = 0.06
_STRONG = 300.0
"""In nats. In a weaker signal, a wrong fit may miss nothing that shows."""
_CLEAREST = 1200.0
"""No real transmitter follows its formula closely enough for an energy of more nats to count."""
LONG_RECORD = 1500
"""The network was trained on no longer a record, so it may overlook a weak signal in one."""
_LOST = 0.02
"""In nats a sample."""
_SAME_EDGES = 0.008


class Fit(NamedTuple):
    guess: Guess
    arrived: Received
    residual: Residual

    @property
    def cost(self) -> float:
        return self.guess.cost + self.arrived.cost

    @property
    def evidence(self) -> float:
        """The log-likelihood ratio against noise alone, less the cost of stating the fit."""
        return self.residual.signal / self.residual.density - self.cost

    @property
    def is_clean(self) -> bool:
        """Whether it explains a strong signal, and needs no echoes for that."""
        is_whole = self.residual.misfit < _EXPLAINED and self.arrived.echoed < _ECHOED
        return is_whole and self.evidence > _STRONG + self.cost


def held_against(x: Samples, on: slice, guess: Guess) -> Fit:
    """`on` is where the record's energy is."""
    arrived, own = propagation.received(x, guess.shape), guess.shape.on(len(x))
    either = slice(min(on.start, own.start), max(on.stop, own.stop))
    return Fit(guess, arrived, assess(x - np.complex64(arrived.offset), arrived.model, either))


def scores(fits: Sequence[Fit]) -> np.ndarray:
    """The log posterior of each fit, less that of the best."""
    closest = min(fits, key=lambda fit: fit.residual.energy)
    clearest = _CLEAREST + 10 * closest.guess.cost
    density = max(closest.residual.density, closest.residual.signal / clearest)
    found = np.array([-fit.residual.energy / density - fit.cost for fit in fits])
    return found - found.max()


def best_of(fits: Sequence[Fit]) -> Fit:
    return fits[int(scores(fits).argmax())]


def _guesses(record: Record, labels: set[str]) -> list[Guess]:
    if record.width < _FEWEST_SAMPLES:
        return []
    found = [g for search, own in _SEARCHES.items() if labels & set(own) for g in search(record)]
    for family in (POLYPHASE, POLYTIME):
        if names := [name for name in family if name in labels]:
            found += formula_codes.coded(record, names)
    return [
        guess
        for guess in found
        if guess.shape.on(len(record.x)).stop - max(guess.shape.start, 0) >= _FEWEST_SAMPLES
    ]


def _with_kin(labels: set[str]) -> set[str]:
    """One search serves several classes."""
    return labels.union(*(own for own in _SEARCHES.values() if labels & set(own)))


def _without_echoes(x: Samples, record: Record, fit: Fit) -> list[Fit]:
    """Echoes mislead a search. So it runs again without them, for as long as that helps."""
    found = [fit]
    for _ in range(3):
        if (last := found[-1]).arrived.echoed < _ECHOED:
            break
        again = _guesses(searched(propagation.equalised(x, last.arrived)), {last.guess.label})
        best = best_of([last, *(held_against(x, record.on, guess) for guess in again)])
        if best is last:
            break
        found.append(best)
        if best.residual.signal < 1.02 * last.residual.signal:
            break
    return found[1:]


def _fits(x: Samples, record: Record, labels: set[str], earlier: Sequence[Fit] = ()) -> list[Fit]:
    guesses = _guesses(record, labels)
    if "CW" in labels and record.x is not x:  # What looked like an offset may be the signal.
        guesses += sweeps.steady(record._replace(x=x))
    found = [held_against(x, record.on, guess) for guess in guesses]
    if not found or best_of([*found, *earlier]).is_clean:
        return found
    order = np.argsort(-scores(found))
    return [*found, *(fit for k in order[:2] for fit in _without_echoes(x, record, found[k]))]


def _rivals(fit: Fit, record: Record) -> set[str]:
    label, chips = fit.guess.label, fit.guess.shape.size
    is_plain = label == "QPSK" and fit.is_clean and chips < _FEWEST_POLYTIME_CHIPS
    may_follow_a_formula = record.period and label in ("QPSK", "MPSK")
    return {
        *(() if is_plain else _RIVALS.get(label, ())),
        *(POLYPHASE if may_follow_a_formula else ()),
    }


def fit_classes(
    x: Samples, record: Record, proposals: Mapping[str, float], *, doubt: float = 0.0
) -> list[Fit]:
    """Fits of the likeliest classes; if none will do, of all; and of the best one's rivals.

    `doubt` is the network's chance of a stranger. It errs on long records, and seldom on others.
    """
    likely = sorted(proposals, key=lambda label: -proposals[label])
    tried = _with_kin({likely[0]})
    if doubt > STRANGE and len(x) <= LONG_RECORD:
        guesses = _guesses(record, _with_kin({*likely[:2], "LFM"}))
        return [held_against(x, record.on, guess) for guess in guesses]
    fits = _fits(x, record, tried)
    if not (fits and best_of(fits).is_clean and proposals[likely[0]] > _SURE):
        more = {label for label in likely[:_MOST_PROPOSED] if proposals[label] > _PROPOSED}
        if proposals[likely[0]] < _SURE and sum(proposals.get(k, 0) for k in _CHIRPS) > _CHIRP_LIKE:
            more |= {"LFM", *POLYPHASE}
        fits += _fits(x, record, _with_kin(more) - tried, fits)
        tried |= _with_kin(more)
    best = best_of(fits) if fits else None
    is_lost = len(x) > LONG_RECORD and (best is None or best.evidence < _LOST * len(x))
    if best is None or is_lost or best.residual.misfit > _EXPLAINED:
        fits += _fits(x, record, set(CLASSES) - tried, fits)
        tried = set(CLASSES)
    if not fits:
        return fits
    guess = best_of(fits).guess
    rivals = _rivals(best_of(fits), record)
    own = guess.shape.on(len(x))
    moved = abs(own.start - record.on.start) + abs(own.stop - record.on.stop)
    if guess.label != likely[0] and record.slack / 2 > _SAME_EDGES * len(x) < moved < 0.4 * len(x):
        # Even the wrong class finds the edges better than the energy does.
        fits += _fits(x, record._replace(on=own, slack=2 * _SAME_EDGES * len(x)), {likely[0]}, fits)
    fits += _fits(x, record, _with_kin(rivals) - tried, fits)
    if guess.label in ("QPSK", "MPSK"):  # Its phases may follow a formula.
        fits += [held_against(x, record.on, g) for g in formula_codes.on_clock(record, guess.shape)]
    return fits
