"""Columns of cells, as numbers and as ids."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Shaped

from trisl_jax.errors import UserError

ROWS_AT_ONCE = 2**16
"""Text is worked on in runs of so many rows, as each step makes a copy."""

_MISSING = r"(?i:|-+|[+-]?(?:nan|inf|infinity)|n/?a|<na>|null|none|#[a-z/0]+[!?]?)"
_SPACES = " \u00a0\u202f'"
_MINUS = "\u2212"
_EPOCH = 1e9
"""From here up, a time may have more digits than float64 holds."""
_EXACT_DIGITS = 15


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


def _in_runs(column: pd.Series) -> Iterator[pd.Series]:
    for start in range(0, max(len(column), 1), ROWS_AT_ONCE):
        yield column.iloc[start : start + ROWS_AT_ONCE].astype("string").fillna("")


def _filled_cells(column: pd.Series) -> Iterator[tuple[np.ndarray, pd.Series]]:
    """For each run of rows, which have a value, and the text of those."""
    for text in _in_runs(column):
        text = text.str.strip().str.replace(_MINUS, "-")
        is_filled = ~text.str.fullmatch(_MISSING).to_numpy(bool)
        yield is_filled, text[is_filled]


def _decimal_mark(columns: Sequence[pd.Series]) -> str:
    """The one mark under which most cells of the table are numbers."""
    texts = itertools.chain.from_iterable(map(_in_runs, columns))
    commas = ((text, text.str.contains(",", regex=False)) for text in texts)
    if not (example := next((_quote(text, has) for text, has in commas if has.any()), None)):
        return "."
    misfits = dict.fromkeys(_PATTERNS, 0)
    for _, text in itertools.chain.from_iterable(map(_filled_cells, columns)):
        for mark, pattern in _PATTERNS.items():
            misfits[mark] += (~text.str.fullmatch(pattern)).sum()
    if not any(misfits.values()):
        raise UserError(
            f"{example}, where the comma could mark decimals or thousands. "
            "Save the numbers with a decimal point and no thousands separator."
        )
    return min(misfits, key=misfits.__getitem__)


def _plain(text: pd.Series, mark: str) -> pd.Series:
    """The numbers with a decimal point and no thousands separator."""
    if (is_misfit := ~text.str.fullmatch(_PATTERNS[mark])).any():
        raise UserError(
            f"{_quote(text, is_misfit)}, which is not a number. Correct or empty that cell, "
            "or choose another column with --columns."
        )
    thousands = ".,".replace(mark, "") + _SPACES
    return text.str.replace(f"[{thousands}]", "", regex=True).str.replace(mark, ".")


def _parse(column: pd.Series, mark: str, *, exact: bool) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have a value, and those values."""
    filled, parts, longest = [], [], 0
    for is_filled, text in _filled_cells(column):
        filled.append(is_filled)
        parts.append((text := _plain(text, mark)).astype("float64[pyarrow]").to_numpy(np.float64))
        longest = max(longest, text.str.len().to_numpy(int).max(initial=0))
    values = np.concatenate(parts)
    if exact and np.isfinite(values).all() and np.abs(values).max(initial=0) >= _EPOCH:
        is_exact = longest <= _EXACT_DIGITS and not np.any(values % 1)
        if not is_exact:
            cells = (cell for _, text in _filled_cells(column) for cell in _plain(text, mark))
            values = np.fromiter(map(Decimal, cells), object)
    return np.concatenate(filled), values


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
    texts = {role: own for role, own in columns.items() if own.dtype.kind not in "iufmM"}
    mark, numbers = _decimal_mark(list(texts.values())), {}
    for role, column in columns.items():
        if role in texts:
            present, found = _parse(column, mark, exact=role == "toa")
        else:
            found = _stored(column[present := column.notna().to_numpy()])
        values = np.zeros(len(column), found.dtype)
        values[present] = found
        numbers[role] = values, present & np.isfinite(values.astype(np.float64, copy=False))
    return numbers


def to_floats(values: np.ndarray, valid: np.ndarray) -> Float[np.ndarray, " rows"]:
    return np.where(valid, values.astype(np.float64, copy=False), np.nan)


def _id(cell: Any) -> str:
    text = (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip()
    text = unicodedata.normalize("NFC", text)
    if text.lower() == "nan":
        return ""
    if re.fullmatch(r"-?[0-9]+\.[0-9]*([eE][+-]?[0-9]+)?", text) and float(text).is_integer():
        return str(int(float(text)))
    # Writers put an apostrophe before text that a spreadsheet would run as a formula.
    return re.sub(r"^'(?=[=+\-@])", "", text)


def to_ids(column: pd.Series) -> pd.Categorical:
    """A column of ids or labels as text: "" where empty, and "7" for 7.0."""
    codes, uniques = pd.factorize(column)
    return pd.Categorical([*map(_id, uniques), ""])[codes]
