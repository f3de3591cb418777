"""A finished table, and its forms as rows of text and of numbers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from trisl_jax.evaluation.sweep import Sweep
from trisl_jax.reproduce.design import Column, Overrides, Table
from trisl_jax.reproduce.scores import Score

_IN_THE_COLUMNS = ("sweep.missing", "sweep.false", "sweep.together")


class Row(NamedTuple):
    data: str
    method: str
    scores: list[Score]
    sweep: Sweep
    """A cell for each column, with the examples of every seed."""
    config: Mapping[str, Any]
    """That of its last run."""
    protocol: str = ""
    """`strict` or `paper`, for pulse trains."""

    @property
    def test(self) -> str:
        """The data and the protocol, in words."""
        return self.data + f", {self.protocol} protocol" * bool(self.protocol)


def _text(score: Score, column: Column, seeds: int) -> str:
    if column.measure == "parameters":
        return f"{score.value:,.0f}"
    if score.low is None or score.high is None:
        return f"{score.value:.1f}"
    if seeds > 1:
        return f"{score.value:.1f} ± {score.high - score.value:.0f}"
    return f"{score.value:.1f} ({score.low:.0f}–{score.high:.0f})"


class Results(NamedTuple):
    table: Table
    scale: str
    overrides: Overrides
    seeds: range
    rows: list[Row]

    def caption(self) -> str:
        shown = {k: v for k, v in self.overrides.items() if not k.endswith(_IN_THE_COLUMNS)}
        sizes = ", ".join(f"{key} = {value}" for key, value in shown.items())
        spread = "± is the 95% t interval" if len(self.seeds) > 1 else "brackets are 95% intervals"
        seeds = ", ".join(map(str, self.seeds))
        return (
            f"Scale: {self.scale}. Unless a row or column says otherwise, {sizes}. "
            f"Seeds: {seeds}; {spread}. Accuracy is in percent. "
            f"Rows marked `the paper` are its own figures, at full size. {self.table.claim}"
        ).strip()

    def readable(self) -> list[dict[str, str]]:
        """For each method, the paper's row and then one for each set."""
        lines, names = [], [column.name for column in self.table.columns]
        for method in dict.fromkeys(row.method for row in self.rows):
            if theirs := self.table.published.get(method):
                cells = ["" if value is None else f"{value:,g}" for value in theirs]
                lines.append(
                    {"method": method, "data": "the paper", **dict(zip(names, cells, strict=True))}
                )
            for row in self.rows:
                if row.method == method:
                    pairs = zip(self.table.columns, row.scores, strict=True)
                    own = {c.name: _text(score, c, len(self.seeds)) for c, score in pairs}
                    lines.append({"method": method, "data": row.test, **own})
        return lines

    def records(self) -> list[dict[str, Any]]:
        """One for each figure. The paper's stands beside those on its own kind of data."""
        records = []
        for row in self.rows:
            theirs = self.table.theirs(row.method, row.data)
            for number, column in enumerate(self.table.columns):
                value, low, high = (v and round(v, 2) for v in row.scores[number])
                records.append(
                    {"method": row.method, "data": row.data, "column": column.name}
                    | {"ours": value, "low": low, "high": high, "paper": theirs[number]}
                    | {"scale": self.scale, "seeds": len(self.seeds)}
                    | ({"protocol": row.protocol} if row.protocol else {})
                )
        return records
