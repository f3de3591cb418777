"""RF and PW that were not measured: finding them, and filling them in."""

import numpy as np
from jaxtyping import Bool, Float

from trisl_jax.pdw.records import MIN_PULSES, PulseTrain

_STEP_TOLERANCE = 0.01
"""A quantiser's steps are equal to within this share, once they have been printed."""

_Values = Float[np.ndarray, " pulses"]
_Measures = Float[np.ndarray, "pulses 2"]


def _zero_is_a_step(values: _Values) -> bool:
    """Whether 0 is a quantiser's lowest reading, as among 0, 0.5 and 1."""
    levels = np.unique(values[values > 0])
    if len(levels) < 2:
        return False
    steps = np.diff(levels)
    return np.allclose([steps[0], steps.min()], levels[0], rtol=_STEP_TOLERANCE, atol=0)


def _without_zeros(values: _Values) -> _Values:
    is_zero = values == 0
    if not is_zero.any() or _zero_is_a_step(values):
        return values
    return np.where(is_zero, np.nan, values)


def blank_unmeasured(measures: _Measures, *, signed_rf: bool) -> _Measures:
    """One train's RF and PW, with NaN for a negative PW and for a 0 that stands for no reading.

    With `signed_rf`, RF is an offset from the tuning, and 0 is as good a reading as any.
    """
    rf, pw = measures.T
    pw = _without_zeros(np.where(pw >= 0, pw, np.nan))
    return np.column_stack([rf if signed_rf else _without_zeros(rf), pw])


def zeroed(measures: _Measures) -> tuple[bool, ...]:
    """The `zeroed` of a train with this RF and PW, before they are blanked."""
    is_zero = measures == 0
    return False, *(is_zero.any(axis=0) & (is_zero | np.isnan(measures)).all(axis=0)).tolist()


def _fill(values: _Values) -> _Values:
    valid = np.flatnonzero(~np.isnan(values))
    if len(valid) < min(len(values) / 2, MIN_PULSES):
        return np.full_like(values, np.nan)
    before = np.searchsorted(valid, np.arange(len(values)), side="right") - 1
    return values[valid[np.maximum(before, 0)]]


def mend(train: PulseTrain, timed: Bool[np.ndarray, " pulses"]) -> PulseTrain:
    """Fills each NaN of RF and PW from the pulse before: dropping the pulse would falsify a PRI.

    A parameter with too few values to recognise becomes absent. `timed` says which PRIs are
    measured. The pulses that lacked a value are added to `left_out`.
    """
    pri, rf, pw = train.pdw.T
    pdw = np.column_stack([pri, _fill(rf), _fill(pw)])
    empty = np.isnan(train.pdw[:, 1:])
    mended = empty[:, ~empty.all(axis=0)].any(axis=1)
    return train._replace(
        pdw=pdw,
        measured=np.column_stack([timed, ~empty]) & ~np.isnan(pdw),
        left_out=train.left_out + int(mended.sum()),
    )


def mend_zeros(train: PulseTrain) -> PulseTrain:
    """A train made from an array, in which 0 is the only way to say that a value is missing."""
    measures = train.pdw[:, 1:]
    if train.measured is not None or not (measures <= 0).any():
        return train
    blanked = blank_unmeasured(measures, signed_rf=bool((measures[:, 0] < 0).any()))
    pdw = np.column_stack([train.pdw[:, 0], blanked])
    return mend(train._replace(pdw=pdw, zeroed=zeroed(measures)), np.ones(len(pdw), bool))
