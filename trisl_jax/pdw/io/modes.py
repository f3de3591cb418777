"""A user's table of work modes."""

import csv
import io

from trisl_jax._host.files import PathLike
from trisl_jax.errors import UserError
from trisl_jax.pdw.io.decoding import check_encoding, read_decoded
from trisl_jax.pdw.records import PARAMETERS

_HEADER = ("name", *PARAMETERS)


def read_modes(path: PathLike, *, encoding: str | None = None) -> dict[str, tuple[str, ...]]:
    """Names for triples of kinds, from a CSV table with the columns name, pri, rf and pw.

    Args:
        path: The table.
        encoding: As for `read_trains`.

    Returns:
        What `predict` takes as `modes`.

    >>> from pathlib import Path
    >>> _ = Path("modes.csv").write_text("name,pri,rf,pw\\nsearch,stagger,hopping,constant")
    >>> read_modes("modes.csv")
    {'search': ('stagger', 'hopping', 'constant')}
    """
    import pandas as pd  # Slow to import.

    remedy = f"Give it the header {','.join(_HEADER)} and one line for each mode."
    text = io.StringIO(read_decoded(path, check_encoding(encoding)))
    try:
        table = pd.read_csv(text, sep=None, engine="python", dtype=str, na_filter=False)
    except (ValueError, csv.Error) as error:
        raise UserError(f"{path} is not a readable table ({error}). {remedy}") from error
    table.columns = table.columns.str.strip().str.lower()
    if missing := [name for name in _HEADER if name not in table]:
        raise UserError(f"{path} has no column `{missing[0]}` in its first line. {remedy}")
    rows = [[cell.strip() for cell in row] for row in table[list(_HEADER)].fillna("").to_numpy()]
    modes = [
        (name, tuple(kind.lower() for kind in kinds)) for name, *kinds in rows if name or any(kinds)
    ]
    if not modes or len(dict(modes)) < len(modes) or "" in dict(modes):
        raise UserError(f"{path} has no modes, or names that are empty or repeated. {remedy}")
    return dict(modes)
