"""A column of sample times: its header, its evenness and the rate that it gives."""

import re

import numpy as np
from jaxtyping import Float

Times = Float[np.ndarray, " samples"]

_NAME = re.compile(r"(?:t|x|x-axis|time(?:stamp)?)(?:[\s(\[_/].*)?")
_PREFIXES = {
    "": 1.0,
    **dict.fromkeys(("m", "milli"), 1e-3),
    **dict.fromkeys(("u", "µ", "μ", "micro"), 1e-6),
    **dict.fromkeys(("n", "nano"), 1e-9),
    **dict.fromkeys(("p", "pico"), 1e-12),
}
_UNIT = re.compile(rf"(?:^|^time|[\s(\[_/])({'|'.join(_PREFIXES)})s(?:ec(?:ond)?s?)?[)\]]*$")
_SLACK_STEPS = 0.25
"""One missing row puts some time at least half a step from the line through them all."""
_SLACK_DIGITS = 0.75
"""Rounding moves a time by up to half of its last digit, and tilts that line a little."""
_MOST_DIGITS = 12


def is_time(header: str) -> bool:
    """Whether a lower-case header names the times."""
    return _NAME.fullmatch(header) is not None


def unit_s(header: str) -> float | None:
    """The unit of time that a header ends in, in seconds."""
    match = _UNIT.search(header.lower())
    return _PREFIXES[match[1]] if match else None


def rate_hz(times: Times, unit_s: float) -> float:
    """From all the times, since each is rounded. Nine digits leave out the error of arithmetic."""
    return float(f"{1 / (_step(times) * unit_s):.9g}")


def first_jump(times: Times) -> int | None:
    """The row after which the times jump, or None if they rise as evenly as their digits allow."""
    if not np.isfinite(times).all():
        return int(np.argmin(np.isfinite(times)))
    step = _step(times)
    if step > 0:
        errors = times - times.mean() - step * _centred_rows(times)
        digit = _last_digit(times)
        # Times that count up in their last digit are exact, so a double step is a missing row.
        rounding = 0 if np.isclose(digit, step, rtol=0.01, atol=0) else _SLACK_DIGITS * digit
        if np.abs(errors).max() <= max(_SLACK_STEPS * step, rounding) < np.ptp(times) / 10:
            return None
    steps = np.diff(times)
    return int(np.argmax(np.abs(steps - np.median(steps))))


def _centred_rows(times: Times) -> Times:
    return np.arange(len(times)) - (len(times) - 1) / 2


def _step(times: Times) -> float:
    rows = _centred_rows(times)
    return float(rows @ (times - times[0]) / (rows @ rows))


def _last_digit(times: Times) -> float:
    """The value of the last digit to which the largest times were written."""
    decade = 10 ** np.floor(np.log10(np.abs(times).max() * (1 - 10.0**-_MOST_DIGITS)))
    largest = times[np.abs(times) >= decade] / decade
    for digits in range(_MOST_DIGITS):
        if np.allclose(largest, largest.round(digits), rtol=0, atol=10.0**-_MOST_DIGITS):
            return float(decade / 10**digits)
    return 0.0
