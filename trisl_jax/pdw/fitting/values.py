"""Every kind, held against RF or PW."""

from collections.abc import Sequence

import numpy as np

from trisl_jax._host.quantiles import quantile
from trisl_jax.pdw.fitting.cycles import fit_cycle, proposed_cycles, transitions
from trisl_jax.pdw.fitting.dwells import fit_dwells
from trisl_jax.pdw.fitting.levels import Levels, find_levels
from trisl_jax.pdw.fitting.noise import (
    INLIER,
    NUMBER_COST,
    Noise,
    Values,
    fits_pattern,
    log_sum,
    median,
    or_misfit,
    robust_variance,
)
from trisl_jax.pdw.fitting.receiver import Receiver
from trisl_jax.pdw.fitting.series import (
    DEPENDENT,
    MAX_LEVELS,
    STRUCTURE,
    Fit,
    Series,
    correlation,
    have_equal_shares,
    nearest,
)
from trisl_jax.pdw.fitting.wave_kinds import fit_waves

_HELD = 0.5
"""Levels are held if they spare this share of the switches that random ones would make."""
_TRAINED_LEVELS = 32
"""The network has seen no more levels than this, so it cannot propose more."""
_FEW_STEPS = 8
"""So few values on a coarse grid are likelier levels than a rounded wave or rounded jitter."""
_LONGEST_FLICKER = 8
"""Adjacent steps that are typically held for fewer pulses than this are a quantiser's."""


def scatter_numbers(x: Values, deviation: float, receiver: Receiver) -> tuple[str, dict]:
    """The kind and the numbers of independent scatter."""
    if receiver.is_steady(deviation):
        return "constant", {"mean": x.mean()}
    return "jitter", {"mean": x.mean(), "jitter_width": np.ptp(quantile(x, [0.01, 0.99])) / 0.98}


def _scatter(series: Series, receiver: Receiver) -> Fit:
    """`constant` or `jitter`, by how wide it is. It may be Gaussian or uniform."""
    x, centre = series.x, median(series.x)
    least = max(receiver.floor, receiver.drift / INLIER)
    for _ in range(2):
        variance = robust_variance(x - centre, least)
        near = (x - centre) ** 2 <= INLIER**2 * max(variance, least**2)
        centre = x[near].mean()
    density = Noise(variance, 0, receiver.floor**2).log_density(x - centre, 0)
    low, high = quantile(x[near], [0.02, 0.98])
    reach = max((high - low) / 1.9, 2 * receiver.floor)
    beyond = np.maximum(np.abs(x - (low + high) / 2) - reach, 0) / max(0.03 * reach, receiver.floor)
    flat = -np.log(2 * reach + 2.5 * max(0.03 * reach, receiver.floor)) - beyond**2 / 2
    evidence, near = max(
        (or_misfit(density, series.log_background).sum(), near),
        (or_misfit(flat, series.log_background).sum(), beyond < 3),
        key=lambda shape: shape[0],
    )
    kind, numbers = scatter_numbers(x[near], x[near].std(), receiver)
    objection = STRUCTURE if kind == "jitter" and correlation(x[near]) > DEPENDENT else ""
    return Fit(kind, evidence - NUMBER_COST, numbers, x[near].std(), ~near, objection)


def order_of_levels(series: Series, levels: Levels) -> tuple[str, str]:
    """`hopping` if a level says little of the next, and else `stagger`, or an objection."""
    counts = transitions(series, levels)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    information = np.sum(counts * np.log(np.maximum(counts, 1e-9) / np.maximum(expected, 1e-9)))
    # Hopping that only avoids the level before is still hopping.
    allowed = counts.sum() * np.log(len(counts) / (len(counts) - 1)) * (len(counts) > 2)
    is_free = information < 1.1 * allowed + len(counts) ** 2 + 8
    is_held = np.trace(counts - expected) > _HELD * (counts.sum() - np.trace(expected)) + 8
    if is_held or correlation(series.x) > DEPENDENT:
        return "hopping", STRUCTURE
    return "hopping" if is_free else "stagger", ""


def hopping_fit(series: Series, levels: Levels) -> Fit:
    """Levels, in whatever order they come."""
    values, counts, noise = levels
    each = noise.log_density(series.x - values[:, None], values[:, None] ** 2)
    density = log_sum(each + np.log(counts / counts.sum())[:, None])
    near = fits_pattern(density, series.log_background)
    kind, objection = order_of_levels(series, levels)
    numbers = {"mean": values[nearest(values, series.x[near])].mean(), "levels": values}
    numbers |= {"period": None} if kind == "stagger" else {}
    evidence = or_misfit(density, series.log_background).sum() - NUMBER_COST * len(values)
    return Fit(kind, evidence, numbers, noise.deviation(), ~near, objection, kind == "hopping")


def _every_kind(series: Series, receiver: Receiver, proposed: str) -> list[Fit]:
    """Tries ever more kinds, until the one that was proposed leaves nothing to explain."""
    fits = [_scatter(series, receiver)]
    if fits[0].deviation <= receiver.finest and fits[0].misfit.mean() < 0.01:
        return fits
    levels = find_levels(series.x, receiver)
    cycles = [fit_cycle(series, x, receiver) for x in proposed_cycles(series, levels, receiver)]
    fits += filter(None, [*cycles, levels and hopping_fit(series, levels)])
    for search in (lambda: [fit_dwells(series, receiver)], lambda: fit_waves(series, receiver)):
        best = likeliest(fits)
        is_clean = not best.objection and best.misfit.mean() < 0.02
        is_whole_period = best.kind == "periodic"  # A wave's period may be any fraction.
        if best is not fits[0] and best.kind == proposed and is_clean and not is_whole_period:
            break
        fits += filter(None, search())
    return fits


def likeliest(fits: Sequence[Fit]) -> Fit:
    return max(fits, key=lambda fit: fit.evidence)


def is_exact_pattern(fit: Fit, rounded: Fit, receiver: Receiver, x: Values, proposed: str) -> bool:
    """Whether values on a grid are an emitter's round numbers, and not a quantiser's steps.

    Args:
        fit, rounded: The best fits without the quantiser, and with it.
        x: The values.
        proposed: The network's kind, which settles what the values cannot.
    """
    levels = fit.numbers.get("levels", ())
    if (
        fit.objection == STRUCTURE
        or fit.deviation > 2 * receiver.finest
        or fit.misfit.mean() > 0.02
    ):
        return False
    if fit.kind == "hopping":
        is_few, is_proposed = len(levels) <= _FEW_STEPS, proposed == "hopping"
        if receiver.is_step_usual:
            is_likely = is_few and is_proposed and x.min() > 0 and x.std() > receiver.steady
        else:
            is_proposed |= len(levels) > _TRAINED_LEVELS
            is_likely = is_few or (is_proposed and len(levels) <= receiver.most_round_levels)
        if rounded.kind == "hopping":
            is_likely &= not have_equal_shares(np.bincount(nearest(rounded.numbers["levels"], x)))
        return len(levels) >= 3 and is_likely and have_equal_shares(np.bincount(nearest(levels, x)))
    if rounded.kind in ("sliding", "periodic") and rounded.deviation < 1.2 * receiver.floor:
        is_likely = fit.kind == "dwell_switch" or not receiver.is_step_usual
        return is_likely and 0 < len(levels) <= _FEW_STEPS
    if fit.kind == "stagger":
        # Rounding a steady value gives two adjacent steps at most, if in any rhythm.
        is_flicker = np.ptp(levels) <= receiver.same
        if fit.numbers["period"] == len(levels):
            return not (is_flicker and receiver.is_step_usual)
        is_scatter = rounded.kind in ("constant", "jitter")
        return is_scatter and not is_flicker and fit.numbers["period"] is not None
    if fit.kind == rounded.kind == "dwell_switch":
        is_held = (fit.numbers["dwell"] or _LONGEST_FLICKER) >= _LONGEST_FLICKER
        return is_held and fit.deviation < receiver.finest / 10 and not fit.misfit.any()
    return fit.kind in ("dwell_switch", "sliding")


def fit_values(series: Series, receiver: Receiver, proposed: str) -> list[Fit]:
    """A fit of each kind that can be made to RF or PW, given the kind proposed."""
    fits = _every_kind(series, receiver, proposed)
    if receiver.step > 3 * receiver.finest and len(np.unique(series.x)) <= 2 * MAX_LEVELS:
        exact = _every_kind(series, receiver._replace(step=0.0), proposed)
        best, rounded = likeliest(exact), likeliest(fits)
        if is_exact_pattern(best, rounded, receiver, series.x, proposed):
            is_open = best.kind == "hopping" and len(best.numbers["levels"]) > _FEW_STEPS
            return (
                [best._replace(rival=rounded.kind)]
                if is_open and rounded.kind == "jitter"
                else exact
            )
    return fits
