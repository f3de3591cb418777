"""An echo repeats a radar's pulses, weaker and a fixed moment later. It is no emitter."""

import numpy as np

from trisl_jax.pdw.deinterleaving.capture import Capture, Rows, Values, middle

ECHO = -2
"""The number of a pulse that is another's echo."""

_LONGEST_DELAY = 0.1
"""As a share of the usual PRI. At any later phase, a twin on the same clock is as likely."""
_SAMPLED = 128
_FEWEST_FOLLOWING = 12
_FOLLOWING = 0.6
"""The share of an echo's pulses whose direct pulse was received too."""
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


def _took_a_detour(capture: Capture, direct: Rows, late: Rows) -> bool:
    """Whether the late pulses have the same values, but less power, or else another bearing."""
    apart = {name: x[late] - x[direct] for name, x in capture.axes.items()}
    sent = apart.get("rf", apart.get("pw"))
    if sent is None or not middle(np.abs(sent)) < _SAME_READING:
        return False
    if capture.amplitude is not None:
        return middle(capture.amplitude[direct] - capture.amplitude[late]) > _OTHER_READING
    return "aoa" in apart and middle(np.abs(capture.around(apart["aoa"]))) > _OTHER_READING


def echoes_among(capture: Capture, groups: list[Rows]) -> set[int]:
    """The places of the groups that are another's echo."""
    samples, found = [rows[:: len(rows) // _SAMPLED + 1] for rows in groups], set()
    for source in groups:
        times = capture.times[source]
        pri = middle(np.diff(times))
        for place, late in enumerate(samples):
            direct = source[np.maximum(source.searchsorted(late, "right") - 1, 0)]
            delays = capture.times[late] - capture.times[direct]
            follows = (delays > 0) & (delays < _LONGEST_DELAY * pri)
            if (
                np.count_nonzero(follows) >= max(_FOLLOWING * len(late), _FEWEST_FOLLOWING)
                and _is_fixed(delays[follows], pri)
                and _took_a_detour(capture, direct[follows], late[follows])
            ):
                found.add(place)
    return found
