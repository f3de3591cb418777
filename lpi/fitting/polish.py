"""From a shape that is nearly right to the best one, by Gauss–Newton steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lpi.detection.extent import Samples
from lpi.fitting import spectra
from lpi.fitting.shapes import FORMULAS, MOST_SEGMENTS, TABLE, Shape, phasor, render

Direction = dict[str, Any]
"""A small change to some of a shape's fields."""

_NUDGE = 0.05
"""In cycles. A change of phase this small is nearly linear."""
_LONGEST_STEP = 3.0
"""In units of each direction's own size."""
_SETTLED = 5e-5
_SLIP_GAIN = 1.02
RESTART_COST = 2.0
"""In nats."""


def explained(x: Samples, template: Samples) -> float:
    """The energy that a multiple of the template takes out of the samples."""
    return abs(np.vdot(template, x)) ** 2 / max(spectra.energy(template), 1)


def _stretch(shape: Shape, first: float, last: float) -> Direction:
    """Moves the pulse's two ends by so much, and all between in proportion."""
    growth = (last - first) / shape.width
    origin = first + growth * (shape.origin - shape.start)
    return {"start": first, "stop": last, "origin": origin, "period": growth * shape.period}


def _sweep_directions(shape: Shape, samples: float, reach: float) -> list[Direction]:
    length = min(shape.period, samples) / (2 if shape.triangle else 1)
    bends = [{"bend": _NUDGE * unit} for unit in np.eye(len(shape.bend))]
    found: list[Direction] = [{"rate": 8 * _NUDGE / length**2}, *bends]
    if not shape.repeats:
        return found
    delay = min(_NUDGE / abs(shape.rate * length), length / 16)
    found += [
        {"period": delay * shape.period / samples},
        {"carrier": 2 * _NUDGE / shape.period, "slip": -2 * _NUDGE},
    ]
    if shape.triangle:
        return [*found, {"origin": delay}, {"apex": _NUDGE}]
    # A later reset on a higher carrier changes nothing but the samples at the reset.
    rise = shape.rate * reach
    return [*found, {"origin": reach, "carrier": rise, "slip": -rise * shape.period}]


def _directions(shape: Shape, samples: int, reach: float) -> list[Direction]:
    on = shape.on(samples)
    length = max(on.stop - on.start, 1)
    found: list[Direction] = [{"carrier": 2 * _NUDGE / length}]
    is_segmented = shape.formula != TABLE or max(shape.size, shape.hops) > 1
    if is_segmented:
        moves = [_stretch(shape, reach, 0), _stretch(shape, 0, reach)]
        # A sweep under the segments stays where it is.
        found += [m | {"carrier": shape.rate * (m["origin"] + m["period"] / 2)} for m in moves]
    if shape.formula >= FORMULAS.index("T3"):
        found.append({"size": 2 * _NUDGE})
    if shape.rate:
        found += _sweep_directions(shape, length, reach)
    if shape.slip and not shape.rate:
        found.append({"carrier": 2 * _NUDGE / shape.period, "slip": -2 * _NUDGE})
    return found


def _moved(shape: Shape, directions: Sequence[Direction], amounts: np.ndarray) -> Shape:
    """`amounts` has one for each direction on its last axis, and may have trials on the first."""
    fields = shape._asdict()
    for direction, amount in zip(directions, amounts.T, strict=True):
        for name, change in direction.items():
            fields[name] = fields[name] + np.multiply.outer(amount, change)
    return Shape(**fields)


def _step(x: Samples, shape: Shape, reach: float) -> tuple[Shape, float]:
    """The shape after one step, and the energy that it explained before.

    The slopes are secants, as a chip's edge has no derivative.
    """
    directions = _directions(shape, len(x), reach)
    unit = np.eye(len(directions))
    rows = render(_moved(shape, directions, np.vstack([0 * unit[:1], unit, -unit])), len(x))
    base = rows[0]
    rows = rows[1:] * phasor(-spectra.turn(rows[1:] @ base.conj()))[:, None]
    length = max(spectra.energy(base), 1)
    gain = np.vdot(base, x) / length
    slopes = np.vstack([(rows[: len(unit)] - rows[len(unit) :]) / 2, 1j * base]).view(np.float32)
    misfit = (x / (gain or 1) - base).astype(np.complex64).view(np.float32)
    normal = (slopes @ slopes.T).astype(float)
    normal += np.diag(1e-5 * normal.diagonal() + 1e-6)
    amounts = np.linalg.solve(normal, slopes @ misfit)[:-1]
    amounts /= max(np.abs(amounts).max() / _LONGEST_STEP, 1)
    return _moved(shape, directions, amounts), abs(gain) ** 2 * length


def polish(x: Samples, shape: Shape, reach: float = 0.5) -> Shape:
    """The best shape nearby. `reach` is how many samples its edges may be from the true ones."""
    best, most, total = shape, -1.0, spectra.energy(x)
    for _ in range(8):
        moved, before = _step(x, shape, reach)
        is_last = reach <= 0.5 and before - most < max((total - before) / len(x), _SETTLED * before)
        if before > most:
            best, most, shape = shape, before, moved
        else:
            shape = best
        if is_last or not shape.period > 1 or not shape.width > 1:
            break
        reach = max(reach / 3, 0.5)
    return best


def retuned(x: Samples, shape: Shape) -> Shape:
    """The shape on the carrier that suits it best."""
    offset, _ = spectra.strongest_line(x * render(shape, len(x)).conj())
    return shape._replace(carrier=spectra.wrapped(shape.carrier + offset))


def _by_period(x: Samples, shape: Shape) -> Samples:
    """How the samples follow the shape in each period that the record reaches into."""
    period = np.floor((np.arange(len(x)) + 0.5 - shape.origin) / shape.period).astype(int)
    starts = np.flatnonzero(np.diff(period, prepend=period[0] - 1))
    return np.add.reduceat(x * render(shape, len(x)).conj(), starts)


def with_slip(x: Samples, shape: Shape) -> Shape:
    """The shape with the turn of phase from each period to the next, where that explains more."""
    sums = np.pad(_by_period(x, shape), (0, 8))
    slip, best = spectra.strongest_line(sums)
    is_better = best * len(sums) > _SLIP_GAIN * abs(sums.sum()) ** 2
    return shape._replace(slip=shape.slip + slip) if is_better else shape


def sent_again(x: Samples, shape: Shape) -> Shape:
    """A code over all of a record, on one carrier or with that started anew in each period."""
    shape = shape._replace(start=0.0, stop=float(len(x)), repeats=True)
    follows, length = x * render(shape, len(x)).conj(), int(shape.period)
    starts = np.rint(
        np.arange(shape.origin % shape.period, len(x) - length + 0.5, shape.period)
    ).astype(int)
    tried = [retuned(x, shape)]
    if len(starts) > 1 and length > 4:
        lines = spectra.power(
            spectra.spectrum(follows[starts[:, None] + np.arange(length)], 4)
        ).sum(axis=0)
        offset = spectra.wrapped(spectra.summit(lines, lines.argmax()) / len(lines))
        tried.append(with_slip(x, shape._replace(carrier=shape.carrier + offset)))
    held = [explained(x, render(own, len(x))) for own in tried]
    return with_edges(x, tried[-1] if held[-1] > _SLIP_GAIN * held[0] else tried[0])


def with_restarts(x: Samples, shape: Shape) -> Shape:
    """The shape with a phase of its own for each period, where that explains more."""
    earlier = np.floor((0.5 - shape.origin) / shape.period)
    free = shape._replace(origin=shape.origin + earlier * shape.period, restarts=np.zeros(0))
    sums = _by_period(x, free)[:MOST_SEGMENTS]
    gain = np.abs(sums).sum() ** 2 / max(shape.width, 1) - explained(x, render(shape, len(x)))
    noise = spectra.energy(x) / len(x)
    is_better = gain > RESTART_COST * len(sums) * noise
    return free._replace(restarts=spectra.turn(sums)) if is_better else shape


def with_edges(x: Samples, shape: Shape) -> Shape:
    """The shape over the stretch in which the samples follow it.

    An edge is where the amplitude falls to half of that just inside, so a taper is followed out.
    """
    follows = x * render(shape._replace(start=0, stop=len(x)), len(x)).conj()
    on = shape.on(len(x))
    gain = follows[on].mean() if on.stop > on.start else 0
    if not gain:
        return shape
    level = (follows * np.conj(gain) / abs(gain) ** 2).real
    on = spectra.best_run(level - 0.5)
    on = spectra.best_run(level - level[on].mean() / 2) if on.stop > on.start else on
    if on.stop - on.start < 4:
        return shape
    start, stop, scatter = on.start, on.stop, float(np.std(np.diff(level[on]))) / 2**0.5
    rim = max((stop - start) // 10, 2)
    least = 2.5 * scatter / rim**0.5
    for _ in range(4):
        head, tail = (
            max(part.mean() / 2, least) for part in (level[start:][:rim], level[:stop][-rim:])
        )
        start -= int(np.argmax(np.cumulative_sum(level[:start][::-1] - head, include_initial=True)))
        stop += int(np.argmax(np.cumulative_sum(level[stop:] - tail, include_initial=True)))
    return shape._replace(start=float(start), stop=float(stop))


def in_whole_periods(shape: Shape, chip: float) -> Shape:
    """An edge within a few chips of a period's start lies on it."""
    edges = np.array([shape.start, shape.stop])
    whole = shape.origin + np.rint((edges - shape.origin) / shape.period) * shape.period
    start, stop = np.where(np.abs(whole - edges) < max(1.5 * chip, shape.period / 10), whole, edges)
    return shape._replace(start=start, stop=stop) if stop > start else shape
