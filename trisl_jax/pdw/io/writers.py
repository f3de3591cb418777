"""Pulse trains to files that the readers read back."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import ArrayLike, Float

from trisl_jax._host.files import PathLike, as_text, write_npz, write_text
from trisl_jax.errors import UserError
from trisl_jax.pdw.io.batches import check_labels, check_pdw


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
        _write_table(path, checked, names)


def _write_table(path: PathLike, pdw: Float[np.ndarray, "n pulses 3"], labels: list[str]) -> None:
    with write_text(path) as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["emitter", "label", "toa_us", "rf_mhz", "pw_us"])
        for emitter, (train, label) in enumerate(zip(pdw, map(as_text, labels), strict=True)):
            toa_us = np.append(0.0, np.cumsum(train[:-1, 0]))
            pulses = np.column_stack([toa_us, train[:, 1:]]).tolist()
            writer.writerows([emitter, label, *pulse] for pulse in pulses)
