"""Columns of cells, as numbers and as ids."""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Shaped

from trisl_jax.errors import UserError

_MISSING = r"(?i:|-+|[+-]?(?:nan|inf|infinity)|n/?a|<na>|null|none|#[a-z/0]+[!?]?)"
_SPACES = " \u00a0\u202f'"
_MINUS = "\u2212"
_EPOCH = 1e9
"""From here up, a time may have more digits than float64 holds."""


def _number(decimal: str, thousands: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACES}][0-9]{{3}})+)"
    return f"[+-]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"


_PATTERNS = {".": _number(".", ","), ",": _number(",", ".")}


def is_number(cell: str) -> bool:
    return any(re.fullmatch(pattern, cell) for pattern in _PATTERNS.values())


def _quote(column: pd.Series, marked: pd.Series) -> str:
    """The first marked cell, and where the user will find it."""
    row = int(np.argmax(marked))
    place = f"{column.index.name or 'row'} {column.index[row]}"
    return f"{place} has {column.iloc[row][:40]!r} in column {column.name!r}"


def _decimal_mark(texts: list[pd.Series]) -> str:
    """The one mark under which every cell of the table is a number."""
    has_comma = [text.str.contains(",", regex=False) for text in texts]
    marks = ".," if any(marked.any() for marked in has_comma) else "."
    misfits = {mark: [~text.str.fullmatch(_PATTERNS[mark]) for text in texts] for mark in marks}
    counts = {mark: sum(marked.sum() for marked in misfits[mark]) for mark in marks}
    best = min(marks, key=lambda mark: counts[mark])
    for text, marked in zip(texts, misfits[best], strict=True):
        if marked.any():
            raise UserError(
                f"{_quote(text, marked)}, which is not a number. Correct or empty that cell, "
                "or choose another column with --columns."
            )
    if counts == {".": 0, ",": 0}:
        example = next(_quote(t, c) for t, c in zip(texts, has_comma, strict=True) if c.any())
        raise UserError(
            f"{example}, where the comma could mark decimals or thousands. "
            "Save the numbers with a decimal point and no thousands separator."
        )
    return best


def _parse(text: pd.Series, mark: str, *, exact: bool) -> np.ndarray:
    thousands = ".,".replace(mark, "") + _SPACES
    text = text.str.replace(f"[{thousands}]", "", regex=True).str.replace(mark, ".")
    values = text.astype("float64[pyarrow]").to_numpy(np.float64)
    if exact and np.isfinite(values).all() and np.abs(values).max(initial=0) >= _EPOCH:
        return np.array([Decimal(cell) for cell in text.tolist()], object)
    return values


def is_clock(column: pd.Series) -> bool:
    """Whether a column holds dates or durations, which `to_numbers` gives in nanoseconds."""
    return column.dtype.kind in "mM"


def _stored(column: pd.Series) -> np.ndarray:
    if is_clock(column):
        return column.dt.as_unit("ns").astype("int64").to_numpy()
    return column.to_numpy(np.float64 if column.dtype.kind == "f" else np.int64)


def to_numbers(
    columns: Mapping[str, pd.Series],
) -> dict[str, tuple[Shaped[np.ndarray, " rows"], Bool[np.ndarray, " rows"]]]:
    """For each role, its values, and which rows have a finite one.

    Arrival times stay in a type that holds them exactly (int64, or Decimal for long text), so that
    their differences lose nothing.
    """
    present = {role: column.notna().to_numpy(copy=True) for role, column in columns.items()}
    texts = {}
    for role, column in columns.items():
        if column.dtype.kind not in "iufmM":
            text = column.astype("string").fillna("").str.strip().str.replace(_MINUS, "-")
            present[role] = ~text.str.fullmatch(_MISSING).to_numpy(bool)
            texts[role] = text[present[role]]
    mark = _decimal_mark(list(texts.values()))

    numbers = {}
    for role, column in columns.items():
        if role in texts:
            found = _parse(texts[role], mark, exact=role == "toa")
        else:
            found = _stored(column[present[role]])
        values = np.zeros(len(column), found.dtype)
        values[present[role]] = found
        numbers[role] = values, present[role] & np.isfinite(values.astype(np.float64))
    return numbers


def to_floats(values: np.ndarray, valid: np.ndarray) -> Float[np.ndarray, " rows"]:
    return np.where(valid, values.astype(np.float64), np.nan)


def _id(cell: Any) -> str:
    text = (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip()
    text = unicodedata.normalize("NFC", text)
    if text.lower() == "nan":
        return ""
    if re.fullmatch(r"-?[0-9]+\.[0-9]*([eE][+-]?[0-9]+)?", text) and float(text).is_integer():
        return str(int(float(text)))
    # Writers put an apostrophe before text that a spreadsheet would run as a formula.
    return re.sub(r"^'(?=[=+\-@])", "", text)


def to_ids(column: pd.Series) -> Shaped[np.ndarray, " rows"]:
    """A column of ids or labels as text: "" where empty, and "7" for 7.0."""
    codes, uniques = pd.factorize(column)
    return np.array([*map(_id, uniques), ""], object)[codes]
