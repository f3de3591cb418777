"""An echo repeats a radar's pulses, weaker and a fixed moment later. It is no emitter."""

import itertools

import numpy as np
import scipy  # Its submodules load on first use.
from jaxtyping import Float

from trisl_jax.pdw.deinterleaving.capture import Capture, Rows, Values, middle, quantile

ECHO = -2
"""The number of a pulse that is another's echo."""

_LONGEST_DELAY = 0.1
"""As a share of the usual PRI. At any later phase, a twin on the same clock is as likely."""
_SAMPLED = 128
_FEWEST_FOLLOWING = 12
_FOLLOWING = 0.6
"""The share of an echo's pulses whose direct pulse was received too."""
_TRAILING = 0.25
"""The share of a group that must trail its other pulses, and of those, by one delay."""
_NEIGHBOURS = 9
_STEADY = 2.0
"""A fixed delay's whole scatter is within this many times that from one pulse to the next."""
_SHARPEST, _BLUNTEST = 1e-6, 2e-3
"""As shares of the PRI: a scatter that rounding alone makes, and more than a receiver does."""
_SAME_READING = 3.0
_OTHER_READING = 2.5
"""In errors, as a median over the pairs of pulses."""


def _is_fixed(delays: Values, pri: float) -> bool:
    """A twin's clock drifts, and a part of a train of random PRIs scatters widely."""
    scatter = middle(np.abs(delays - middle(delays)))
    noise = max(middle(np.abs(np.diff(delays))) / 2**0.5, _SHARPEST * pri)
    return scatter <= min(_STEADY * noise, _BLUNTEST * pri)


def _is_repeated(x: Values, direct: Rows, late: Rows) -> bool:
    """A short table understates its errors, so the direct pulses' own scatter counts too."""
    scatter = middle(np.abs(np.diff(x[np.unique(direct)])))
    return middle(np.abs(x[late] - x[direct])) < max(_SAME_READING, 2 * scatter)


def _took_a_detour(capture: Capture, direct: Rows, late: Rows) -> bool:
    """Whether the late pulses have the same values, but less power, or else another bearing."""
    sent = [x for name, x in capture.axes.items() if name in ("rf", "pw")]
    if not sent or not all(_is_repeated(x, direct, late) for x in sent):
        return False
    power = capture.amplitude
    if power is not None and (loss := power[direct] - power[late]).any():
        return middle(loss) > _OTHER_READING
    if (angles := capture.axes.get("aoa")) is None:
        return False
    return middle(np.abs(capture.around(angles[late] - angles[direct]))) > _OTHER_READING


def _echoes_within(capture: Capture, rows: Rows) -> Rows:
    """Those that came from the radar's own bearing, and so were sorted into its group."""
    intervals, power = np.diff(capture.times[rows]), capture.amplitude
    if power is None or len(intervals) < 2 * _FEWEST_FOLLOWING:
        return rows[:0]
    pri = middle(intervals[intervals >= quantile(np.sort(intervals), 0.9) / 4])
    trails = np.append(False, intervals < _LONGEST_DELAY * pri)
    if trails.mean() < _TRAILING:
        return rows[:0]
    firsts, late = rows[~trails], rows[trails]
    direct = firsts[firsts.searchsorted(late) - 1]
    delays, loss = np.sort(capture.times[late] - capture.times[direct]), power[direct] - power[late]
    alike = delays.searchsorted(delays + _BLUNTEST * pri) - np.arange(len(delays))
    is_fixed = alike.max() >= max(_TRAILING * len(delays), _FEWEST_FOLLOWING)
    if not (is_fixed and middle(loss) > _OTHER_READING and _took_a_detour(capture, direct, late)):
        return rows[:0]
    # Where the direct pulse was lost, an echo comes first.
    usual = scipy.ndimage.percentile_filter(power[firsts], 70, _NEIGHBOURS, mode="mirror")
    return np.union1d(late, firsts[power[firsts] < usual - middle(loss) / 2])


def _echoed_share(capture: Capture, source: Rows, pri: float, other: Rows) -> float:
    """The share of another group's pulses that are echoes of those of the source."""
    late = other[:: len(other) // _SAMPLED + 1]
    direct = source[np.maximum(source.searchsorted(late, "right") - 1, 0)]
    delays = capture.times[late] - capture.times[direct]
    follows = (delays > 0) & (delays < _LONGEST_DELAY * pri)
    is_echo = (
        np.count_nonzero(follows) >= max(_TRAILING * len(late), _FEWEST_FOLLOWING)
        and _is_fixed(delays[follows], pri)
        and _took_a_detour(capture, direct[follows], late[follows])
    )
    return float(follows.mean()) if is_echo else 0.0


def _echoed_shares(capture: Capture, groups: list[Rows]) -> Float[np.ndarray, "source other"]:
    pris = [middle(np.diff(capture.times[rows])) for rows in groups]
    shares = np.zeros((len(groups), len(groups)))
    for one, other in itertools.permutations(range(len(groups)), 2):
        shares[one, other] = _echoed_share(capture, groups[one], pris[one], groups[other])
    return shares


def without_echoes(capture: Capture, groups: list[Rows]) -> tuple[list[Rows], Rows]:
    """The groups' direct pulses, and all the echoes."""
    # Echoes crowd a lone radar, and in a short table may keep it from being found at all.
    if not groups and len(_echoes_within(capture, everyone := np.arange(len(capture.times)))):
        groups = [everyone]
    within = [_echoes_within(capture, rows) for rows in groups]
    groups = [np.setdiff1d(*pair, assume_unique=True) for pair in zip(groups, within, strict=True)]
    shares = _echoed_shares(capture, groups)
    # Parted by timing, each of two groups may hold the radar at one PRI and its echo at another.
    for one, other in np.argwhere(np.triu(shares * shares.T)):
        both = np.union1d(groups[one], groups[other])
        if len(echoes := _echoes_within(capture, both)):
            groups[one], groups[other] = np.setdiff1d(both, echoes), both[:0]
            shares[other, one] = shares[one, other] = 0
            within.append(echoes)
    is_echo = shares.max(axis=0, initial=0) >= _FOLLOWING
    direct = [rows for rows in itertools.compress(groups, ~is_echo) if len(rows)]
    return direct, np.concatenate([np.zeros(0, int), *within, *itertools.compress(groups, is_echo)])
