"""From a description to a record: the kinds and numbers that hold, or the reason why none do."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from trisl_jax.models.decisions import decision
from trisl_jax.pdw.fitting.changes import changed_parameters
from trisl_jax.pdw.fitting.choice import Parameter
from trisl_jax.pdw.fitting.description import Description, describe
from trisl_jax.pdw.fitting.pri import is_close
from trisl_jax.pdw.fitting.pulses import Proposal, Pulses, pulses_of
from trisl_jax.pdw.fitting.series import CLUTTER, NO_CLOCK, Order
from trisl_jax.pdw.records import MIN_PULSES, PARAMETERS, PulseTrain
from trisl_jax.pdw.simulation.patterns import KINDS

TOO_SHORT = f"Fewer than {MIN_PULSES} pulses: too few to tell."
_MIXED = (
    "This looks like several emitters. Deinterleave it, or if that has failed, give more pulses or "
    "columns, or name its emitter column."
)
_CHANGES = "The train changes part of the way through. Ask for its timeline (--timeline)."
_NO_CLOCK = "The arrival times lie on no clock."
_CLUTTER = "Too many false pulses look like the emitter's own to find its clock."
_NO_KIND = "No kind fits {}."
_UNMEASURED = "{} is measured too seldom to tell."
_OFFSET = (
    "RF is so low that it may be an offset or an IF, and then its scatter may be the receiver's. "
    "Add the tuned frequency to it."
)

_RF_ERROR_MHZ = 1.0
"""A receiver's RF may have this deviation, which passes for jitter only below 500 MHz."""
_FEW_STRAYS = 0.25
"""Up to this share of the pulses may be another emitter's, and the largest is still described."""
_MOST_STRAYS = 0.6
_WIDEST_JITTER = 1.4
"""Peak to peak, over the mean. Two emitters that are taken for one have about 1.6."""
_CLOCKED = 0.75
"""Random arrivals have intervals whose deviation equals their mean. A clock's is under this."""


class Answer(NamedTuple):
    """What the fit says of one train."""

    chances: Float[np.ndarray, "3 kinds"]
    known: Bool[np.ndarray, " 3"]
    record: dict[str, Any]
    orders: Mapping[str, Order]
    """For each parameter whose levels come in a fixed cycle, each level with its successor."""


def _has_strict_clock(description: Description) -> bool:
    """Whether one clock foretells the arrivals too closely for them to be a mixture's.

    Random PRIs fit any mixture. So does a cycle or a wave with wide errors, where emitters beat.
    """
    pri = description.parameters.get("pri")
    if not pri or pri.fit.kind in ("jitter", "hopping") or description.objections:
        return False
    return is_close(pri.fit, pri.receiver)


def _is_mixture(pulses: Pulses, description: Description) -> bool:
    pri = description.parameters.get("pri")
    numbers = pri.fit.numbers if pri and not pri.fit.objection else {}
    if numbers.get("jitter_width", 0) > _WIDEST_JITTER * numbers.get("mean", 1):
        return True
    is_stray = description.unexplained()
    if is_stray.mean() <= _FEW_STRAYS:
        return pulses.looks_mixed and not _has_strict_clock(description)
    apart = np.diff(pulses.times[is_stray])
    is_clocked = apart.std() < (_CLOCKED - 2 / np.sqrt(len(apart))) * apart.mean()
    return pulses.looks_mixed or is_clocked or is_stray.mean() > _MOST_STRAYS


def _refusals(pulses: Pulses, description: Description, *, is_segment: bool) -> dict[str, str]:
    """For the parameters of which the description says nothing true, the reason."""
    is_mixture = _is_mixture(pulses, description)
    # Another mode's pulses also pass for strays, so without the network's word a change goes first.
    may_change = not (is_segment or (is_mixture and pulses.looks_mixed))
    if may_change and (changed := changed_parameters(pulses, description)):
        return dict.fromkeys(PARAMETERS if is_mixture else changed, _CHANGES)
    return dict.fromkeys(PARAMETERS, _MIXED) if is_mixture else {}


def _figure(value: Any) -> Any:
    """Plain numbers, without the digits that only rounding made."""
    if isinstance(value, np.ndarray):
        return [_figure(each) for each in value]
    return float(f"{value:.7g}") if isinstance(value, float) else value


def _bearing_and_power(train: PulseTrain, is_own: np.ndarray) -> dict[str, float]:
    """The mean direction and the median amplitude of the emitter's pulses, where measured."""
    found: dict[str, float] = {}
    for name in ("aoa", "amplitude"):
        column = getattr(train, name)
        if column is None or not len(x := column[is_own & np.isfinite(column)]):
            continue
        if name == "amplitude":
            found[name] = _figure(float(np.median(x)))
        else:
            mean = float(np.angle(np.exp(1j * np.radians(x)).sum(), deg=True))
            found[name] = round(mean if x.min() < 0 else mean % 360, 3)
    return found


def _may_be_offset(rf: Parameter) -> bool:
    return rf.fit.kind == "jitter" and rf.fit.deviation * rf.scale < _RF_ERROR_MHZ


def _remark(name: str, description: Description, unit: str | None) -> str:
    """Why a parameter has no kind; "" if it has one."""
    if name not in description.parameters:
        return _NO_CLOCK if name == "pri" else _UNMEASURED.format(name.upper())
    objection = description.parameters[name].fit.objection
    if name == "rf" and unit and not objection and _may_be_offset(description.parameters[name]):
        return _OFFSET
    return {"": "", NO_CLOCK: _NO_CLOCK, CLUTTER: _CLUTTER}.get(
        objection, _NO_KIND.format(name.upper())
    )


def answer(
    train: PulseTrain,
    proposal: Proposal,
    modes: Mapping[str, Sequence[str]],
    *,
    is_segment: bool = False,
) -> Answer:
    """Holds the proposal against the train.

    Args:
        modes: Names for triples of (PRI, RF, PW) kinds.
        is_segment: Whether a timeline has already found that the train is one mode.
    """
    pulses = pulses_of(train, proposal)
    if len(train.pdw) >= MIN_PULSES:
        return answer_described(train, pulses, describe(pulses), modes, is_segment=is_segment)
    nothing = Description({}, np.ones(len(train.pdw), bool), None)
    return _answer(train, pulses, nothing, modes, dict.fromkeys(PARAMETERS, TOO_SHORT))


def answer_described(
    train: PulseTrain,
    pulses: Pulses,
    description: Description,
    modes: Mapping[str, Sequence[str]],
    *,
    is_segment: bool,
) -> Answer:
    """As `answer`, for a train whose pulses have been described already."""
    refusals = _refusals(pulses, description, is_segment=is_segment)
    return _answer(train, pulses, description, modes, refusals)


def _answer(
    train: PulseTrain,
    pulses: Pulses,
    description: Description,
    modes: Mapping[str, Sequence[str]],
    refusals: Mapping[str, str],
) -> Answer:
    present = ~np.isnan(train.pdw).all(axis=0)
    chances, known, notes = pulses.prior, np.zeros(len(PARAMETERS), bool), []
    record: dict[str, Any] = {"missing_ratio": None, "unexplained": None} | dict.fromkeys(
        PARAMETERS
    )
    for number in np.flatnonzero(present):
        name, numbers = PARAMETERS[number], {"mean": None}
        notes.append(refusals.get(name) or _remark(name, description, train.units[number]))
        if notes[-1] in ("", _OFFSET):  # An offset's numbers hold, whatever its kind.
            parameter, known[number] = description.parameters[name], not notes[-1]
            chances[number], numbers = parameter.chances, parameter.numbers()
        record[name] = decision(KINDS, chances[number], known[number])
        record[name] |= {"unit": train.units[number], "mean": None}
        record[name] |= {key: _figure(value) for key, value in numbers.items()}
    if known[0] and description.missing_ratio is not None:
        record["missing_ratio"] = round(description.missing_ratio, 3)
    if known.any():
        record["unexplained"] = description.count_unexplained()
        record |= _bearing_and_power(train, ~description.unexplained())
    orders = {name: own.fit.order for name, own in description.parameters.items() if own.fit.order}
    labels = [record[name] and record[name]["label"] for name in PARAMETERS]
    record["mode"] = next((name for name, kinds in modes.items() if list(kinds) == labels), None)
    if note := " ".join(dict.fromkeys(filter(None, notes))):
        record["note"] = note
    return Answer(chances, known | ~present, record, orders)
