"""MATLAB's ways to store text, as arrays of strings."""

from typing import Any

import numpy as np

_LONGEST_CELL = 1024
"""A cell with more elements holds no label or id."""


def is_char(node: Any) -> bool:
    return node.attrs.get("MATLAB_class") in (b"char", "char")


def read_chars(node: Any) -> np.ndarray:
    """The rows of a version 7.3 char matrix, which is UTF-16 with its columns first."""
    if node.attrs.get("MATLAB_empty"):
        return np.array([""])
    rows = np.atleast_2d(node[()].T).astype("<u2")
    return np.array([row.tobytes().decode("utf-16-le", "replace").rstrip(" \0") for row in rows])


def _read_cell(node: Any) -> Any:
    if not 0 < getattr(node, "size", 0) <= _LONGEST_CELL:
        raise ValueError(f"the cell {node.name} holds more than one string or number")
    if node.attrs.get("MATLAB_empty"):
        return ""
    return (read_chars(node) if is_char(node) else node[()]).item()


def read_cells(node: Any) -> np.ndarray:
    """A version 7.3 cell array with one string or number in each cell."""
    file, references = node.file, node[()]
    cells = [_read_cell(file[reference]) for reference in references.ravel()]
    return np.array(cells, object).reshape(references.shape)


def tidy(array: np.ndarray) -> np.ndarray:
    """A version 5 variable, with no padding in a char matrix and "" for an empty cell."""
    if array.dtype.kind == "U":
        return np.asarray(np.char.rstrip(array))
    if array.dtype.kind != "O":
        return array
    return np.vectorize(lambda cell: cell if np.size(cell) else "", otypes=[object])(array)
