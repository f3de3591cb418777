"""Pulse trains to files that the readers read back."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import ArrayLike, Float

from trisl_jax._host.files import PathLike, as_text, atomic_path, write_npz, write_text
from trisl_jax.errors import UserError
from trisl_jax.pdw.io.batches import check_labels, check_pdw
from trisl_jax.pdw.io.columns import role_of

if TYPE_CHECKING:
    import pandas as pd


def write_trains(
    path: PathLike, pdw: Float[ArrayLike, "n pulses 3"], labels: Sequence[str] | np.ndarray
) -> None:
    """Writes PRI (us), RF (MHz) and PW (us) to a new batch `.npz` or `.csv` table.

    A table holds arrival times, so it cannot keep the interval after a train's last pulse.

    Args:
        path: The new file.
        pdw: Trains of one length.
        labels: A class for each, or "".

    >>> write_trains("trains.csv", np.full((1, 2, 3), 5.0), ["search"])
    >>> Path("trains.csv").read_text().split()
    ['emitter,label,toa_us,rf_mhz,pw_us', '0,search,0.0,5.0,5.0', '0,search,5.0,5.0,5.0']
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".npz", ".csv"):
        raise UserError(f"{path} names no format for pulse trains. End it with .npz or .csv.")
    checked = check_pdw(pdw, allow_absent=False)
    names = check_labels(labels, len(checked))
    if suffix == ".npz":
        write_npz(path, {"pdw": np.asarray(pdw), "label": np.array(names)})
    else:
        _write_trains(path, checked, names)


def check_table_path(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".csv", ".parquet"):
        raise UserError(f"{path} names no format for a table. End it with .csv or .parquet.")


def with_emitters(table: "pd.DataFrame", numbers: np.ndarray) -> "pd.DataFrame":
    """The table with an emitter column last. Any that it had stays, under another name."""
    names = [f"given_{name}" if role_of(str(name)) == "emitter" else name for name in table.columns]
    return table.set_axis(names, axis=1).assign(emitter=numbers)


def _safe(cell: Any) -> Any:
    """A negative number is no formula."""
    from trisl_jax.pdw.io.cells import is_number

    return (
        cell
        if not isinstance(cell, str) or cell == (text := as_text(cell)) or is_number(cell)
        else text
    )


def write_table(path: PathLike, table: "pd.DataFrame") -> None:
    """Writes a new `.csv` or `.parquet` file. Cells that were read as text keep every digit."""
    import pandas as pd

    check_table_path(path)
    columns = [table.iloc[:, place] for place in range(table.shape[1])]
    columns = [own.astype(str) if own.dtype.kind == "U" else own for own in columns]  # From Arrow.
    if Path(path).suffix.lower() == ".parquet":
        names = [str(name) or str(place) for place, name in enumerate(table.columns)]
        with atomic_path(path) as scratch:
            pd.concat(map(_numeric, columns), axis=1, keys=names).to_parquet(scratch, index=False)
        return
    # In full, a float32's digits still show the reader that it was one.
    kinds = {"O": lambda column: column.map(_safe), "f": lambda column: column.astype(float)}
    cells = pd.concat(
        [kinds.get(own.dtype.kind, lambda same: same)(own) for own in columns], axis=1
    )
    with write_text(path) as stream:
        header = [as_text(name) for name in table.columns]
        cells.to_csv(stream, header=header, index=False, lineterminator="\n")


def _numeric(column: "pd.Series") -> "pd.Series":
    import pandas as pd

    try:
        return pd.to_numeric(column) if column.dtype.kind == "O" else column
    except ValueError, TypeError:
        return column


def _write_trains(path: PathLike, pdw: Float[np.ndarray, "n pulses 3"], labels: list[str]) -> None:
    with write_text(path) as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["emitter", "label", "toa_us", "rf_mhz", "pw_us"])
        for emitter, (train, label) in enumerate(zip(pdw, map(as_text, labels), strict=True)):
            toa_us = np.cumulative_sum(train[:-1, 0], include_initial=True)
            pulses = np.column_stack([toa_us, train[:, 1:]]).tolist()
            writer.writerows([emitter, label, *pulse] for pulse in pulses)
