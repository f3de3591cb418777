"""Results as flat tables."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from trisl_jax.errors import UserError
from trisl_jax.evaluation.sweep import Sweep

if TYPE_CHECKING:
    import pandas as pd

Record = Mapping[str, Any]


def by_segment(records: Iterable[Record]) -> list[Record]:
    """The records, with one for each segment in place of a record that has a timeline."""
    return [
        {name: value for name, value in record.items() if name != "segments"} | segment
        for record in records
        for segment in record.get("segments", [{}])
    ]


def with_overlapping(records: Iterable[Record]) -> list[Record]:
    """The records, each followed by those of any further pulses in its row of a batch."""
    return [own for record in records for own in (record, *(record.get("overlapping") or ()))]


def _flat(record: Record, prefix: str = "") -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in record.items():
        is_table = isinstance(value, Mapping)
        row |= _flat(value, f"{prefix}{name}_") if is_table else {prefix + name: value}
    return row


def flat_rows(records: Iterable[Record]) -> list[dict[str, Any]]:
    """A row for each record or segment, in which `pri["label"]` is `pri_label`, and so on."""
    absent = ("pri", None), ("rf", None), ("pw", None)
    rows = (_flat(record).items() for record in by_segment(records))
    return [dict(item for item in row if item not in absent) for row in rows]


def to_frame(results: Sweep | Record | Iterable[Record]) -> "pd.DataFrame":
    """Results as a flat DataFrame.

    Args:
        results: What `predict`, `sweep`, `sweep_recipe` or `score` returned, or one record.

    Returns:
        A row for each record, timeline segment or condition. The columns are those of the
        command line's CSV. A list of numbers, such as `pri_levels`, stays one cell.

    >>> to_frame([{"pulses": 300, "pri": {"label": "stagger", "period": 3}, "rf": None}])
       pulses pri_label  pri_period
    0     300   stagger           3
    """
    import pandas as pd  # Slow to import.

    if isinstance(results, Sweep):
        return pd.DataFrame(results.rows())
    records = [results] if isinstance(results, Mapping) else list(results)
    if not all(isinstance(record, Mapping) for record in records):
        raise UserError(
            f"This {type(results).__name__} holds no records. Give to_frame what `predict`, "
            "`sweep` or `score` returned."
        )
    return pd.DataFrame(flat_rows(records))
