"""How a table is described: methods down, conditions across, once for each set of data."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from trisl_jax.evaluation.sweep import Condition, Sweep

Overrides = Mapping[str, Any]
Runner = Callable[[dict[str, Any], dict[str, Any], Path], Sweep]
"""`run(config, test_config, folder)` trains on the first and scores on the second."""

NONE: Mapping[str, Any] = MappingProxyType({})


def unchanged(config: ConfigDict) -> None:
    """The change that leaves a recipe as it stands."""


class Method(NamedTuple):
    """One row."""

    name: str
    recipe: str | ConfigDict = "paper"
    change: Callable[[ConfigDict], None] = unchanged
    """What the method does to the recipe, once that has the table's scale."""
    run: Runner | None = None
    """For a baseline that is no recipe of the library."""
    fixed_only: bool = False


class DataSet(NamedTuple):
    name: str
    overrides: Overrides
    in_test: Overrides = NONE
    """Changes to the test data alone."""
    is_papers: bool = False
    """Whether the paper's figures are for such data."""


class Column(NamedTuple):
    name: str
    overrides: Overrides = NONE
    condition: Condition | None = None
    """The cell of the sweep that it shows. None pools them all."""
    measure: str = "accuracy"
    """Or `training` (accuracy on the training set), `seconds`, `parameters` or `multiply-adds`."""
    axis: tuple[str, float] | None = None
    """Where it lies on a curve: the name of the axis, and the value."""
    change: Callable[[ConfigDict], None] = unchanged
    """What it does to each row's config, after its `overrides`."""


class Table(NamedTuple):
    name: str
    title: str
    track: str
    methods: tuple[Method, ...]
    columns: tuple[Column, ...]
    sets: tuple[DataSet, ...]
    minutes: int
    """About how long its runs take at the reduced scale, on one core."""
    published: Mapping[str, tuple[float | None, ...]] = NONE
    """The paper's figures, by row and column."""
    claim: str = ""
    """What the paper's text says, above all where its result is only a picture."""
    by_class: bool = False
    confusions: bool = False

    def theirs(self, method: str, data: str) -> tuple[float | None, ...]:
        """The paper's figure for each column of one of our rows, where it has one."""
        is_papers = any(own.is_papers for own in self.sets if own.name == data)
        return (is_papers and self.published.get(method)) or (None,) * len(self.columns)

    def rows_of(self, data: DataSet) -> list[Method]:
        return [m for m in self.methods if data.overrides["data.fixed"] or not m.fixed_only]


class Scale(NamedTuple):
    overrides: Overrides
    """Applied to every method that has the key."""
    seeds: int


FIXED = DataSet("fixed", {"data.fixed": True}, is_papers=True)
VARIED = DataSet("varied", {"data.fixed": False})
