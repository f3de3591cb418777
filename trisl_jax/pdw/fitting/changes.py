"""Whether one description holds for a whole train, and if not, what changes."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from trisl_jax.pdw.fitting.choice import Parameter
from trisl_jax.pdw.fitting.cycles import MAX_CYCLE
from trisl_jax.pdw.fitting.description import Description, describe
from trisl_jax.pdw.fitting.noise import Values
from trisl_jax.pdw.fitting.pulses import Pulses
from trisl_jax.pdw.fitting.receiver import RULINGS
from trisl_jax.pdw.fitting.scan import Change, strongest_change, symbols
from trisl_jax.pdw.fitting.series import CHANGES, CLUTTER, NO_CLOCK, Fit, Flags, Rows
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS

_STATIONARY = ("constant", "jitter", "hopping", "stagger")
"""The kinds whose values are spread alike in every stretch of a train."""
SLIVER = 3 * MIN_PULSES
"""A segment shorter than this must be well described, or it is only the seam between two."""
_MOSTLY_OFF = 0.3
SIDE = 2048
"""The most pulses on either side of a change that are looked at to confirm or to place it."""
_TURNS = 2
"""The cycles of a wave that must lie on either side of a change in it."""
_CLEAR = 12.0
"""In nats. Values and their steps say much the same, so chance gains more than a scan allows."""
_STEP = 5.0
"""In deviations. The halves of a steady drift lie 3.5 apart."""
_SHIFT = 0.4
"""In deviations, the least move of a jitter that is a change."""
_PULSES_A_LEVEL = 16
_SAME_WIDTH = 0.2
_FEW_LEFT_OUT = 0.03
"""The share of the sieve's pulses that a description of every mode may leave unexplained."""


class Suspicion(NamedTuple):
    change: Change
    names: Collection[str]
    """The parameters that it casts doubt on."""
    fewest: int
    """The pulses that each side needs to be described."""


def log_values(pulses: Pulses, is_own: Flags) -> dict[str, Values]:
    """Of each parameter, or NaN. A pulse's interval is that to the next of `is_own`."""
    interval = np.full(len(is_own), np.nan)
    interval[np.flatnonzero(is_own)[:-1]] = np.diff(pulses.times[is_own])
    columns = np.column_stack([interval, pulses.values])
    return dict(zip(PARAMETERS, np.log(np.where(columns > 0, columns, np.nan)).T, strict=True))


def change_of_values(
    pulses: Pulses, among: Flags, names: Collection[str], shortest: int = MIN_PULSES
) -> Change | None:
    """The strongest change in some parameters' values, or in their steps, which show order."""
    sequences = []
    for name, logs in log_values(pulses, among).items():
        if name in names:
            x, same = logs[among], 3 * RULINGS[name].finest_share
            sequences += [symbols(x, same), symbols(np.diff(x, append=np.nan), same)]
    return _strongest(sequences, among, shortest)


def _strongest(sequences: list[Rows], among: Flags, shortest: int = MIN_PULSES) -> Change | None:
    """The strongest change in the symbols of some of the pulses, in rows of them all."""
    rows = np.flatnonzero(among)
    if len(rows) < 2 * shortest or not sequences:
        return None
    change = strongest_change(sequences, shortest=shortest)
    if not change:
        return None
    start, row, stop = np.append(rows, len(among))[list(change[:3])].tolist()
    return Change(start, row, stop, change.excess)


def _has_moved(name: str, a: Parameter, b: Parameter) -> bool:
    """Whether the mean of a scatter has changed by more than an oscillator drifts."""
    means = [own.numbers()["mean"] for own in (a, b)]
    deviations = np.array([a.fit.deviation * a.scale, b.fit.deviation * b.scale])
    apart, steady = np.ptp(means), RULINGS[name].steady_share * min(means)
    error = np.hypot(*(deviations / np.sqrt([len(a.rows), len(b.rows)])))
    same = max(a.receiver.same * a.scale, b.receiver.same * b.scale)
    is_step = apart > max(_STEP * deviations.max(), a.receiver.drift * min(means))
    return apart > max(same, 5 * error, _SHIFT * deviations.min()) and (
        is_step or apart > 2 * steady
    )


def _is_part_of(part: Parameter, whole: Parameter, same: float) -> bool:
    """Whether some dwells are those of another fit, seen for too short a time to show them all."""
    if not part.fit.kind == whole.fit.kind == "dwell_switch":
        return False
    own, other = part.numbers(), whole.numbers()
    apart = np.abs(own["levels"][:, None] - other["levels"]).min(axis=1)
    is_brief = len(part.rows) < len(own["levels"]) * (other["dwell"] or 0)
    is_among = apart.max() <= max(same, whole.fit.deviation * whole.scale)
    return is_brief and is_among and len(own["levels"]) < len(other["levels"])


def _is_glimpse_of(part: Parameter, whole: Parameter, same: float) -> bool:
    """Whether a few pulses, too few to show every level, may be those of another fit's hopping."""
    own, levels = part.numbers(), whole.numbers().get("levels", ())
    if whole.fit.kind != "hopping" or len(part.rows) >= _PULSES_A_LEVEL * len(levels):
        return False
    error = np.std(levels) / np.sqrt(len(part.rows))
    if part.fit.kind == "jitter":
        is_within = abs(own["jitter_width"] / np.ptp(levels) - 1) < _SAME_WIDTH
    elif is_within := part.fit.kind == "hopping":
        is_within = np.abs(own["levels"][:, None] - levels).min(axis=1).max() <= same
    return is_within and abs(own["mean"] - whole.numbers()["mean"]) < 3 * error


def _is_blur_of(part: Parameter, whole: Parameter) -> bool:
    """Whether a jitter may be another fit's close levels, with too few values to show valleys."""
    if (part.fit.kind, whole.fit.kind) != ("jitter", "hopping"):
        return False
    own, levels = part.numbers(), whole.numbers()["levels"]
    error = whole.fit.deviation * whole.scale
    spread = np.hypot(levels.std(), error)
    is_as_wide = abs(part.fit.deviation * part.scale / spread - 1) < _SAME_WIDTH
    is_close = np.diff(levels).max() < _STEP * error
    return is_close and is_as_wide and abs(own["mean"] - levels.mean()) < _SHIFT * spread


def _is_within_cycle(part: Parameter, whole: Parameter, same: float) -> bool:
    """Whether some hops may be a part of another fit's long cycle, too short to repeat."""
    own, other = part.numbers(), whole.numbers()
    if "levels" not in own or own.get("period") or "dwell" in own or whole.fit.kind != "stagger":
        return False
    period = other["period"] or SIDE
    is_among = np.abs(own["levels"][:, None] - other["levels"]).min(axis=1).max() <= same
    return is_among and period > MAX_CYCLE and len(part.rows) < _TURNS * period


def _values_differ(name: str, a: Parameter, b: Parameter) -> bool:
    first, second = a.numbers(), b.numbers()
    deviations = np.array([a.fit.deviation * a.scale, b.fit.deviation * b.scale])
    same = max(a.receiver.same * a.scale, b.receiver.same * b.scale)
    if {a.fit.kind, b.fit.kind} <= {"constant", "jitter"}:
        is_wider = deviations.max() > 1.4 * deviations.min()
        return (is_wider and "jitter" in (a.fit.kind, b.fit.kind)) or _has_moved(name, a, b)
    for part, whole in ((a, b), (b, a)):
        near = same + deviations.min()
        is_glimpse = _is_glimpse_of(part, whole, near) or _is_within_cycle(part, whole, near)
        if is_glimpse or _is_part_of(part, whole, same) or _is_blur_of(part, whole):
            return False
    if a.fit.kind == b.fit.kind == "hopping" and len(first["levels"]) != len(second["levels"]):
        # Levels that lie within the noise of each other may be counted as one.
        apart = np.abs(first["levels"][:, None] - second["levels"])
        return max(apart.min(axis=0).max(), apart.min(axis=1).max()) > same + 2 * deviations.max()
    if a.fit.kind != b.fit.kind or len(first.get("levels", ())) != len(second.get("levels", ())):
        return True
    if a.fit.order and b.fit.order and a.fit.order != b.fit.order:
        return True
    extent = "levels" if "levels" in first else "range"
    allowance = 0.1 * np.ptp(first["range"]) if extent == "range" else 0
    lengths = [(first[n], second[n]) for n in ("dwell", "period") if first.get(n) and second.get(n)]
    return np.abs(first[extent] - second[extent]).max() > max(
        same + deviations.max(), allowance
    ) or any(max(pair) > 1.15 * min(pair) + 0.5 for pair in lengths)


def differences(a: Description, b: Description) -> set[str]:
    """The parameters in which two descriptions are of different modes. Loss is no difference."""

    def differs(name: str) -> bool:
        first, second = a.parameters[name], b.parameters[name]
        if first.fit.objection or second.fit.objection:
            return not (first.fit.objection and second.fit.objection)
        return _values_differ(name, first, second)

    return set(filter(differs, a.parameters.keys() & b.parameters))


def _is_clutter(description: Description) -> bool:
    """No clock and no steady value, as between the scans of an antenna."""
    pri, *values = (description.parameters.get(name) for name in PARAMETERS)
    is_steady = any(v and v.fit.kind != "jitter" and not v.fit.objection for v in values)
    return (not pri or pri.fit.objection in (NO_CLOCK, CLUTTER)) and not is_steady


def _cycle_pulses(fit: Fit) -> float:
    """The pulses within which the values of a fit come round, or are spread alike."""
    if fit.kind in _STATIONARY or fit.objection:
        return 1
    if fit.kind == "dwell_switch":
        return np.inf  # Its own fit looks for a new rule.
    return fit.numbers["period"] or np.inf


def suspicions(
    pulses: Pulses, description: Description, names: Collection[str] = PARAMETERS
) -> Iterator[Suspicion]:
    """Changes in what should stay alike."""
    sieved = (pulses.sieve > 0) | description.is_own
    fits = {name: own.fit for name, own in description.parameters.items() if name in names}
    cycles = {name: _cycle_pulses(fit) for name, fit in fits.items()}
    steady = [name for name in fits if cycles[name] == 1]
    if change := change_of_values(pulses, sieved, steady):
        yield Suspicion(change, steady, SLIVER)
    for name in (name for name in fits if 1 < cycles[name] <= SIDE / _TURNS):
        shortest = max(round(_TURNS * cycles[name]), MIN_PULSES)
        if change := change_of_values(pulses, sieved, [name], shortest):
            yield Suspicion(change, [name], max(shortest, SLIVER))
    is_off = description.unexplained()
    if "pri" in fits:
        is_off[description.parameters["pri"].rows[:-1]] |= fits["pri"].misfit
    is_often = is_off[sieved].sum() >= MIN_PULSES / 2
    if is_often and (change := _strongest([is_off[sieved] * 1], sieved)):
        sides = np.split(is_off[change.start : change.stop], [change.row - change.start])
        if max(side.mean() for side in sides) > _MOSTLY_OFF:
            yield Suspicion(change, names, SLIVER)


def has_changes(
    pulses: Pulses, description: Description, names: Collection[str] = PARAMETERS
) -> bool:
    """Whether, in some of these parameters, a part of the train is unlike the rest."""

    def is_objected(own: Description, among: Collection[str]) -> bool:
        return any(
            own.parameters[n].fit.objection == CHANGES for n in own.parameters.keys() & among
        )

    if is_objected(description, names):
        return True
    for (start, row, stop, excess), doubted, fewest in suspicions(pulses, description, names):
        # Short sides may differ by chance, so a faint change must show between long ones.
        if excess < _CLEAR:
            if min(row, len(pulses.times) - row) < 2 * SLIVER:
                continue
            fewest = max(fewest, 4 * SLIVER)
        before, after = (min(max(length, fewest), SIDE) for length in (row - start, stop - row))
        spans = ((max(row - before, 0), row), (row, row + after))
        sides = [describe(pulses.part(*span)) for span in spans]
        if not any(map(_is_clutter, sides)) and (
            any(is_objected(side, doubted) for side in sides) or differences(*sides) & set(doubted)
        ):
            return True
    return False


def changed_parameters(pulses: Pulses, description: Description) -> set[str]:
    """Those that no one description fits throughout."""
    if not has_changes(pulses, description):
        return set()
    # If the fit has taken a mode for strays, it says nothing of that mode's other parameters.
    if np.mean(description.unexplained()[pulses.sieve > 0]) > _FEW_LEFT_OUT:
        return set(PARAMETERS)
    changed = {
        name
        for name, own in description.parameters.items()
        if own.fit.objection or has_changes(pulses, description, [name])
    }
    # The other patterns are counted out in PRIs, so they fall with the clock.
    uncounted = {n for n, own in description.parameters.items() if own.fit.kind != "constant"}
    return (changed | uncounted if "pri" in changed else changed) or set(PARAMETERS)
