"""Placing the edge between two modes: each pulse goes to the side that it is more like.

Two things speak: how well each side's fitted pattern foretells the pulse, and how many pulses on
each side resemble it. The second needs no pattern, so it also serves for dwells and random kinds.
"""

from collections.abc import Collection

import numpy as np
from jaxtyping import Float

from trisl_jax.pdw.fitting.changes import log_values
from trisl_jax.pdw.fitting.description import describe
from trisl_jax.pdw.fitting.noise import Values
from trisl_jax.pdw.fitting.pulses import Pulses
from trisl_jax.pdw.fitting.receiver import RULINGS
from trisl_jax.pdw.fitting.series import Rows
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS

_SEAM = 160
"""How far an edge may move in one round."""
_ROUNDS = 4
_EXAMPLES = 768
"""The pulses on each side that show what it is like."""
_RADII = (0.01, 0.03, 0.1)
"""In shares of a parameter's spread, the distances within which two values are alike."""
_RUN = 3
"""Values are compared alone and in runs of up to so many, which show their order."""
_UNSEEN = 1e-3
"""The share that is granted to something that a side has never shown."""
_MARGIN = 24
"""The pulses next to an edge, which neither side's pattern is fitted to."""
_OUT_OF_STEP = 0.03
"""The share of its swing by which a pattern may be off, when it is carried on."""
_MOST_NATS = 4.0
"""The most that one parameter of one pulse can say."""
_BESIDE = 6
_PLAINLY = 2.0
"""In nats, what each of so many pulses on either side of an abrupt edge says for its own."""


def _by_examples(x: Values, rows: Rows, edge: int, finest: float) -> Values:
    """For some rows, the log-ratio of how common their like is before the edge and after it."""
    others = np.arange(max(edge - _EXAMPLES, 0), min(edge + _EXAMPLES, len(x)))
    spread = np.ptp(np.nanquantile(x[others], [0.05, 0.95]))
    padded = np.append(x, np.full(_RUN, np.nan)).astype(np.float32)
    sides = np.column_stack([others < edge, others >= edge]).astype(np.float32)
    apart: Float[np.ndarray, "rows others"] = np.zeros((len(rows), len(others)), np.float32)
    apart[np.arange(len(rows)), rows - others[0]] = np.inf
    total = np.zeros(len(rows))
    for lag in range(_RUN):
        apart = np.maximum(apart, np.abs(padded[rows + lag, None] - padded[others + lag]))
        for radius in _RADII:
            shares = (apart < float(max(radius * spread, finest))) @ sides / sides.sum(axis=0)
            total -= np.diff(np.log(shares + _UNSEEN))[:, 0]
    return total / (_RUN * len(_RADII))


def _foretold(pulses: Pulses, side: slice, names: Collection[str]) -> dict[str, Values]:
    """The likelihood of every pulse, if the patterns of one side went on through the other."""
    description = describe(pulses.part(side.start, side.stop))
    if not description.clock or description.objections:
        return {}
    is_own, pri = pulses.sieve > 0, description.parameters["pri"]
    is_own[side] = description.is_own
    times = (pulses.times[is_own] - pulses.times[side.start]) / pri.scale
    links = description.clock.links(times[:-1], times[1:])
    place = links.series(times).place
    place -= place[is_own[: side.start].sum()]
    found = {}
    for name in description.parameters.keys() & names:
        fit, _, scale, receiver, _ = description.parameters[name]
        if name == "pri" and fit.kind != "dwell_switch":  # That knows of no further switches.
            scores = np.append(links.log_likelihood - np.log(scale), 0)
        elif fit.expected:
            expected = fit.expected(place)
            residual = pulses.values[is_own, PARAMETERS.index(name) - 1] / scale - expected
            deviation = max(fit.deviation, receiver.floor, _OUT_OF_STEP * np.ptp(expected))
            scores = np.fmax(-0.5 * (residual / deviation) ** 2, -_MOST_NATS)
        else:
            continue
        found[name] = np.full(len(is_own), np.nan)
        found[name][is_own] = scores
    return found


def _by_patterns(pulses: Pulses, edge: int, names: Collection[str]) -> Values:
    """For each pulse, how much better the side before the edge foretells it than that after."""
    rows = len(pulses.times)
    margin = min(_MARGIN, edge // 4, (rows - edge) // 4)
    spans = (max(edge - _EXAMPLES, 0), edge - margin), (edge + margin, min(edge + _EXAMPLES, rows))
    total = np.zeros(rows)
    if min(stop - start for start, stop in spans) >= MIN_PULSES:
        before, after = (_foretold(pulses, slice(*span), names) for span in spans)
        for name in before.keys() & after:
            total += np.clip(np.nan_to_num(before[name] - after[name]), -_MOST_NATS, _MOST_NATS)
    return total


def _turn(leaning: Values) -> int:
    """How many of the pulses are best given to the side before the edge."""
    return int(np.argmax(np.cumulative_sum(leaning, include_initial=True)))


def _is_abrupt(leaning: Values) -> bool:
    """Whether each pulse near the edge is plainly of its own side, so that no fit could move it."""
    before, after = np.split(leaning, [_turn(leaning)])
    # The runs of the last few before the edge reach across it.
    sides = before[-_RUN - _BESIDE : -_RUN], -after[:_BESIDE]
    return all(len(side) == _BESIDE and side.min() > _PLAINLY for side in sides)


def placed(pulses: Pulses, edge: int, names: Collection[str]) -> int:
    """The row near an edge that best parts the pulses, by the parameters that change there."""
    own = np.flatnonzero(pulses.sieve > 0)
    logs = {n: x[own] for n, x in log_values(pulses, pulses.sieve > 0).items() if n in names}
    if not 2 <= (cut := int(np.searchsorted(own, edge))) <= len(own) - 2:
        return edge
    low, high = max(cut // 4, 1), len(own) - max((len(own) - cut) // 4, 1)
    for _ in range(_ROUNDS):
        rows = np.arange(max(cut - _SEAM, low), min(cut + _SEAM, high))
        leaning = np.zeros(len(rows))
        for name, x in logs.items():
            if np.isfinite(x[rows]).any():
                leaning += _by_examples(x, rows, cut, 3 * RULINGS[name].finest_share)
        if not _is_abrupt(leaning):
            leaning += _by_patterns(pulses, own[cut], names)[own[rows]]
        before, cut = cut, int(rows[0] + _turn(leaning))
        if abs(cut - before) <= _MARGIN / 2:
            break
    return int(own[cut])
