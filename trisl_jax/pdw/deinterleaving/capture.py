"""A capture as the search sees it: arrival times, and readings in units of their errors."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

Values = Float[np.ndarray, " pulses"]
Rows = Int[np.ndarray, " pulses"]
"""Places in a capture, in order of arrival."""

_AHEAD = 24
_SAMPLED = 1500
_LEAST_SHARE = 0.03
"""A peak of differences with fewer of the pairs than this is chance."""
_LEAST_ERROR = {"aoa": 1e-3, "amplitude": 1e-2}
"""As a share of the column's range, for a receiver with no errors at all."""
_USUAL_LEAST_ERROR = 1e-6
_COARSEST_STEP = {"rf": 0.002, "pw": 0.05}
"""As a share of the value. Values further apart are levels, and not a quantiser's steps."""
_COARSEST_ANGLE = 6.0
_GOLDEN = (5**0.5 - 1) / 2
_RELATIVE = ("pw", "bandwidth")


class Capture(NamedTuple):
    times: Values
    """Rising, in any unit."""
    axes: Mapping[str, Values]
    """What an emitter repeats, such as `aoa`, `pw` and `rf`. NaN where not measured."""
    amplitude: Values | None
    turn: float
    """A full circle on the axis `aoa`."""

    def head(self, pulses: int) -> "Capture":
        amplitude = None if self.amplitude is None else self.amplitude[:pulses]
        axes = {name: x[:pulses] for name, x in self.axes.items()}
        return Capture(self.times[:pulses], axes, amplitude, self.turn)

    def around(self, angles: Any) -> Any:
        """The same angles, within half a turn of zero."""
        return angles - self.turn * np.rint(angles / self.turn)


def quantile(ordered: Values, share: float) -> float:
    """Of values that are sorted already."""
    return float(ordered[int(share * (len(ordered) - 1) + 0.5)])


def middle(values: Values) -> float:
    """The median of the values that are there, or NaN."""
    known = np.sort(values[values == values])
    return quantile(known, 0.5) if len(known) else np.nan


def _step(name: str, x: Values) -> float:
    """That of a quantiser, if most readings have another one step away."""
    gaps = np.diff(np.unique(x[np.isfinite(x)]))
    if len(gaps) < 2 or np.mean(gaps < 1.25 * gaps.min()) < 0.3:
        return 0.0
    most = _COARSEST_ANGLE if name == "aoa" else _COARSEST_STEP.get(name, np.inf) * abs(middle(x))
    return float(gaps.min()) if gaps.min() <= most else 0.0


def _continuous(name: str, x: Values) -> Values:
    """Readings spread over their quantiser's steps, on a scale where errors are about equal."""
    if name == "waveform":
        return x
    x = x + _step(name, x) * ((np.arange(len(x)) * _GOLDEN * (1 + len(name) ** 0.5)) % 1 - 0.5)
    is_positive = name in _RELATIVE and middle(x) > 0
    return np.log(np.maximum(x, 0) + 0.01 * middle(x)) if is_positive else x


def _narrowest_peak(differences: Values) -> float:
    """The deviation of one reading, from the narrowest peak of differences about zero."""
    sizes = np.sort(np.abs(differences[np.isfinite(differences)]))
    if len(sizes) < 4:
        return 0.0
    first = min(max(int(_LEAST_SHARE * len(sizes)), 12), len(sizes) // 2)
    if not sizes[first]:
        return 0.0
    densities = np.arange(first + 1, len(sizes) + 1) / sizes[first:]
    # Within two deviations of a difference, a Gaussian's mean density is 0.6 of its peak.
    has_fallen = densities < 0.6 * np.maximum.accumulate(densities)
    return float(sizes[first + (has_fallen.argmax() if has_fallen.any() else -1)]) / 8**0.5


def _errors(columns: Mapping[str, Values], pulses: int) -> dict[str, float]:
    """Each column's, from pulses close in time that agree in the other columns."""
    ahead = min(_AHEAD, pulses // 2)
    first = np.arange(0, pulses - ahead, -(-pulses // _SAMPLED))[:, None]
    apart = {name: x[first + np.arange(1, ahead + 1)] - x[first] for name, x in columns.items()}
    spans = {name: float(np.nanmax(x) - np.nanmin(x)) or 1.0 for name, x in columns.items()}
    distances = {name: np.nan_to_num(np.abs(d) / spans[name], nan=1) for name, d in apart.items()}
    total, errors = sum(distances.values()), {}
    for name, differences in apart.items():
        nearest = np.argsort(total - distances[name], axis=1, kind="stable")[:, :2]
        # Where the other columns tell no emitters apart, those two may never be the same one's.
        pairs = np.take_along_axis(differences, nearest, axis=1), differences[::4]
        error = min(_narrowest_peak(own.ravel()) for own in pairs)
        errors[name] = max(error, _LEAST_ERROR.get(name, _USUAL_LEAST_ERROR) * spans[name])
    return errors


def capture_of(
    times: Values, columns: Mapping[str, Values], least: Mapping[str, float] | None = None
) -> Capture:
    """From arrival times and any of `aoa`, `pw`, `rf`, `amplitude`, `bandwidth` and `waveform`.

    `least` has any errors that are known beforehand. Those of `pw` and `bandwidth` are relative.
    """
    columns = {name: np.where(np.isfinite(x), x, np.nan) for name, x in columns.items()}
    columns = {name: _continuous(name, x) for name, x in columns.items() if (x == x).sum() > 1}
    errors = {
        name: max(e, (least or {}).get(name, 0)) for name, e in _errors(columns, len(times)).items()
    }
    angles = columns.get("aoa", np.zeros(1))
    is_radians = np.nanmax(np.abs(angles)) < 6.3 and np.nanmax(angles) - np.nanmin(angles) > 6
    turn = (2 * np.pi if is_radians else 360) / errors.get("aoa", 1.0)
    scaled = {name: x / errors[name] for name, x in columns.items()}
    # An emitter is cut into the fewest parts along the axes that it varies least.
    order = [name for name in ("aoa", "pw", "rf", "bandwidth", "waveform") if name in scaled]
    return Capture(times, {name: scaled[name] for name in order}, scaled.get("amplitude"), turn)
