"""Arrays of PRI, RF and PW, in memory or in a batch file: checking them and making trains."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from trisl_jax.errors import UserError
from trisl_jax.pdw.io.columns import convert, stated_exponent
from trisl_jax.pdw.io.unmeasured import mend_zeros
from trisl_jax.pdw.records import PARAMETERS, PER_PULSE, PulseTrain

Sorter = Callable[[np.ndarray, Mapping[str, np.ndarray]], np.ndarray]
"""Numbers each pulse's emitter, from rising times and from the other columns by their roles."""


class NoPulsesError(UserError):
    """A file is sound but empty, so that a folder can be read without it."""


def check_pdw(pdw: Any, *, allow_absent: bool) -> Float[np.ndarray, "n pulses 3"]:
    """A batch as float64. With `allow_absent`, a train's column may be all NaN."""
    pdw = np.asarray(pdw)
    if pdw.ndim != 3 or pdw.shape[2] != len(PARAMETERS) or pdw.size == 0:
        raise UserError(
            f"pdw has shape {pdw.shape}. Give it the shape (trains, pulses, 3), with PRI, RF and "
            "PW on the last axis and at least one pulse."
        )
    if pdw.dtype.kind == "b" or not np.can_cast(pdw.dtype, np.float64, "same_kind"):
        raise UserError(f"pdw holds {pdw.dtype} values. Give it real numbers.")
    pdw = pdw.astype(np.float64, copy=False)
    invalid = ~np.isfinite(pdw)
    invalid[..., 0] |= pdw[..., 0] <= 0
    if allow_absent:
        invalid &= ~np.isnan(pdw).all(axis=1, keepdims=True)
    if invalid.any():
        train, pulse, column = np.unravel_index(invalid.argmax(), pdw.shape)
        raise UserError(
            f"pulse {pulse} of train {train} has {PARAMETERS[column].upper()} "
            f"{pdw[train, pulse, column]:g}. Every value must be finite and every PRI positive: "
            "correct or remove that pulse."
        )
    return pdw


def check_labels(labels: Any, count: int) -> list[str]:
    """A label for each of `count` trains, as text."""
    labels = np.asarray(labels)
    if labels.shape in ((count, 1), (1, count), ()) and labels.size == count:
        labels = labels.ravel()
    if labels.dtype.kind == "f" and np.isfinite(labels).all() and (labels % 1 == 0).all():
        labels = labels.astype(int)  # MATLAB numbers its classes with doubles.
    if labels.shape != (count,) or labels.dtype.kind not in "USOiu":
        raise UserError(
            f"label holds {labels.dtype} values in shape {labels.shape}. Give it a string for "
            f'each of the {count} trains, "" where unlabelled.'
        )
    return [
        label.decode(errors="replace") if isinstance(label, bytes) else str(label)
        for label in labels.tolist()
    ]


def from_batch(arrays: Mapping[str, np.ndarray]) -> list[PulseTrain]:
    """The trains in the arrays of a batch file."""
    pdw = check_pdw(arrays["pdw"], allow_absent=False)
    labels = check_labels(arrays.get("label", [""] * len(pdw)), len(pdw))
    return [
        mend_zeros(PulseTrain(row, label=label)) for row, label in zip(pdw, labels, strict=True)
    ]


def from_train(train: PulseTrain) -> PulseTrain:
    """A user's train, checked, less any per-pulse field that no longer fits `pdw`."""
    pdw = check_pdw(np.asarray(train.pdw)[None], allow_absent=True)[0]
    fitting: dict[str, Any] = {}
    label = "" if train.label is None else train.label
    for name in PER_PULSE:
        shape, dtype = (pdw.shape, bool) if name == "measured" else (pdw.shape[:1], float)
        field = getattr(train, name)
        fitting[name] = np.asarray(field, dtype) if np.shape(field) == shape else None
    return mend_zeros(train._replace(pdw=pdw, label=label, **fitting))


def from_array(array: np.ndarray, units: Mapping[str, str]) -> list[PulseTrain]:
    """The trains in a (pulses, 3) or (n, pulses, 3) array, in us and MHz unless `units` differ."""
    is_single = array.ndim == 2 and array.shape[1] == len(PARAMETERS)
    pdw = check_pdw(array[None] if is_single else array, allow_absent=True)
    if (empty := np.isnan(pdw).all(axis=(1, 2))).any():
        raise UserError(f"train {empty.argmax()} is all NaN. Give it at least one parameter.")
    if units:
        exponents = [stated_exponent(role, units) for role in PARAMETERS]
        pdw = np.stack(list(map(convert, np.moveaxis(pdw, -1, 0), exponents, strict=True)), axis=-1)
    return [mend_zeros(PulseTrain(row)) for row in pdw]
