"""What a table's headers mean: which column plays which role, and in what unit."""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from trisl_jax.errors import UserError
from trisl_jax.pdw.io.decoding import check_encoding

# For each role, the names that settle it, then those that serve when none of the first is there.
_NAMES = {
    "toa": (
        "toa timeofarrival arrivaltime pulsestarttime pulsetoa",
        "time timestamp t starttime start pulsetime arrival",
    ),
    "pri": ("pri dtoa deltatoa pulserepetitioninterval", "interval"),
    "rf": (
        "rf cf freq frequency radiofrequency rffreq rffrequency pulsefrequency carrierfreq "
        "carrierfrequency centerfreq centerfrequency centrefreq centrefrequency",
        "fc f carrier center centre",
    ),
    "pw": ("pw pulsewidth pulseduration pulselength", "width duration pd"),
    "emitter": (
        "emitter emitterid radarid trackid truthid",
        "radar track truth sourceid cluster clusterid sequenceid",
    ),
    "sensor": ("sensor sensorid receiver receiverid", ""),
    "label": ("label labels class classname classlabel", "mode workmode"),
    "aoa": (
        "aoa doa bearing azimuth angleofarrival directionofarrival arrivalangle azimuthangle",
        "angle az azi direction lob",
    ),
    "amplitude": (
        "amp ampl amplitude pa power pulseamplitude pulseamp pulsepower peakpower",
        "pwr level magnitude mag rssi",
    ),
}
EXTRA_ROLES = ("aoa", "amplitude")
"""These only help to tell emitters apart. Unless the user names one, it never causes a refusal."""
_MEANINGS = {
    name: (role, rank)
    for role, tiers in _NAMES.items()
    for rank, names in enumerate(tiers)
    for name in names.split()
}

# Powers of ten that lead to microseconds and to megahertz.
_TIME_UNITS = {
    prefix + second: exponent
    for exponent, short, long in [
        (6, "", ""),
        (3, "m", "milli"),
        (0, "u", "micro"),
        (-3, "n", "nano"),
        (-6, "p", "pico"),
    ]
    for prefix in (short, long)
    for second in ("s", "sec", "secs", "second", "seconds")
}
_FREQUENCY_UNITS = {"hz": -6, "khz": -3, "mhz": 0, "ghz": 3}
_UNITS = {"toa": _TIME_UNITS, "pri": _TIME_UNITS, "rf": _FREQUENCY_UNITS, "pw": _TIME_UNITS}
_DEGREES_PER_UNIT = {
    **dict.fromkeys(("deg", "degs", "degree", "degrees"), 1.0),
    **dict.fromkeys(("rad", "rads", "radian", "radians"), math.degrees(1)),
    "mrad": math.degrees(1e-3),
}
_OTHER_UNITS = ("samples", "ticks", "counts", "bins", "db", "dbm", "dbw", "dbfs", "dbuv", "mv")
_ANY_UNIT = "|".join([*_TIME_UNITS, *_FREQUENCY_UNITS, *_DEGREES_PER_UNIT, *_OTHER_UNITS])
_USUAL_UNITS = {"rf": "Hz, kHz, MHz or GHz", "aoa": "deg or rad"}


class Options(NamedTuple):
    """What the user said of a table, by role. It overrides the headers."""

    columns: Mapping[str, str]
    """A header, a 0-based index, or "" for no column."""
    units: Mapping[str, str]
    encoding: str
    """Of a text file. Other containers state their own."""


class Column(NamedTuple):
    position: int
    exponent: int | None
    """The power of ten that leads to us or MHz, or None where no unit is stated."""


def _check_roles(flag: str, given: Collection[str], roles: Collection[str]) -> None:
    if unknown := [role for role in given if role not in roles]:
        raise UserError(f"{flag} has no role {unknown[0]!r}. Use {', '.join(roles)}.")


def check_options(
    columns: Mapping[str, str] | None, units: Mapping[str, str] | None, encoding: str | None = None
) -> Options:
    """The options, once their roles, units and encoding are known to exist."""
    names = {role: str(name) for role, name in (columns or {}).items()}
    options = Options(names, units or {}, check_encoding(encoding))
    _check_roles("--columns", options.columns, _NAMES)
    known_units: dict[str, Collection[str]] = {**_UNITS, "aoa": _DEGREES_PER_UNIT}
    _check_roles("--units", options.units, known_units)
    for role, unit in options.units.items():
        if _plain(unit) not in known_units[role]:
            choices = _USUAL_UNITS.get(role, "s, ms, us, ns or ps")
            raise UserError(f"--units={role}={unit} is not a unit of {role}. Use {choices}.")
    return options


def _plain(text: str) -> str:
    """Lower-case words and digits with single spaces between."""
    text = unicodedata.normalize("NFKC", text).lower().replace("μ", "u")
    return " ".join(re.findall(r"[^\W_]+", text))


def is_unit(text: str) -> bool:
    return re.fullmatch(_ANY_UNIT, _plain(text)) is not None


def split_header(header: str) -> tuple[str, str]:
    """The name and the unit in a header.

    >>> split_header("Pulse Start Time (s)"), split_header("freqMHz"), split_header("PRIs")
    (('pulsestarttime', 's'), ('freq', 'mhz'), ('pris', ''))
    """
    name, *bracket = re.split(r"[(\[]", unicodedata.normalize("NFKC", header), maxsplit=1)
    # A bare "s" needs a break before it, or every plural would be in seconds.
    parts = re.fullmatch(rf"(.*?)(?:(?: in)?(?: |(?!s$))({_ANY_UNIT}))?", _plain(name))
    assert parts is not None
    return parts[1].replace(" ", ""), _plain("".join(bracket)) or parts[2] or ""


def _meaning(header: str) -> tuple[str, int] | None:
    name, _ = split_header(header)
    return _MEANINGS.get(name) or _MEANINGS.get(name.removesuffix("s"))


def role_of(header: str) -> str | None:
    meaning = _meaning(header)
    return meaning[0] if meaning else None


def is_wanted(header: str, options: Options) -> bool:
    """Whether a header has a role other than an extra, or is a name that the user gave."""
    names = {_plain(name) for name in options.columns.values() if not name.isdecimal()} - {""}
    return role_of(header) not in (None, *EXTRA_ROLES) or _plain(header) in names


def _listing(headers: Sequence[str]) -> str:
    return ", ".join(header[:40] for header in headers[:12]) + (", ..." if headers[12:] else "")


def _locate(headers: Sequence[str], role: str, name: str) -> int:
    """The position of the column that the user named."""
    for form in (str, _plain, lambda text: split_header(text)[0]):
        matches = [i for i, header in enumerate(headers) if form(header) == form(name)]
        if len(matches) == 1:
            return matches[0]
    if name.isdecimal() and int(name) < len(headers):
        return int(name)
    raise UserError(
        f"--columns={role}={name} names no single column. Give an index from 0 to "
        f"{len(headers) - 1}" + (f", or one of: {_listing(headers)}." if any(headers) else ".")
    )


def _positions(headers: Sequence[str], columns: Mapping[str, str]) -> dict[str, int]:
    chosen = {role: _locate(headers, role, name) for role, name in columns.items() if name}
    found: dict[str, dict[int, list[int]]] = {}
    for position, header in enumerate(headers):
        if position not in chosen.values() and (meaning := _meaning(header)):
            role, rank = meaning
            if role not in columns:
                found.setdefault(role, {}).setdefault(rank, []).append(position)

    # One column gives the timing. Arrival times are best, but a mere "Time" is often a wall clock.
    ranks = {role: min(tiers) for role, tiers in found.items()} | dict.fromkeys(chosen, -1)
    spare = max(("pri", "toa"), key=lambda role: ranks.get(role, 2))
    for role in found.keys() - {spare}:
        best = found[role][ranks[role]]
        if len(best) == 1:
            chosen[role] = best[0]
        elif role not in EXTRA_ROLES:
            raise UserError(
                f"{' and '.join(repr(headers[i]) for i in best)} could each be the {role} column. "
                f"Choose one, as in --columns={role}={best[0]}."
            )
    return {role: position for role, position in chosen.items() if role != spare}


def stated_exponent(role: str, units: Mapping[str, str], header: str = "") -> int | None:
    """The power of ten that leads to us or MHz, by the user's word or else the header's."""
    twin = {"toa": "pri", "pri": "toa"}.get(role, role)
    unit = units.get(role) or units.get(twin) or split_header(header)[1]
    return _UNITS.get(role, {}).get(_plain(unit))


def degrees_per_unit(units: Mapping[str, str], header: str) -> float:
    """The factor that leads to degrees. An angle with no unit is taken to be in degrees."""
    return _DEGREES_PER_UNIT.get(_plain(units.get("aoa") or split_header(header)[1]), 1.0)


def find_columns(headers: Sequence[str], options: Options) -> dict[str, Column]:
    """The column of each role that the table has. Exactly one of toa and pri is among them."""
    positions = _positions(headers, options.columns)
    if not positions.keys() & {"toa", "pri"}:
        raise UserError(
            f"there is no column of arrival times or PRIs among: {_listing(headers)}. "
            "Name it by header or 0-based index, as in --columns=toa=Time,rf=2."
        )
    return {
        role: Column(position, stated_exponent(role, options.units, headers[position]))
        for role, position in positions.items()
    }


def convert(values: Float[np.ndarray, "*s"], exponent: int | None) -> Float[np.ndarray, "*s"]:
    """Values times a power of ten. Dividing keeps exact what a factor of 0.001 would round."""
    exponent = exponent or 0
    return values * 10**exponent if exponent >= 0 else values / 10**-exponent
