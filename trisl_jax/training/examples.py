"""A user's labelled examples, for either track."""

import collections
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol, Self

from trisl_jax.training.labels import UNLABELLED

SIMULATED = "config.data"
"""What messages call the examples that a config simulates."""


class Example(Protocol):
    @property
    def label(self) -> str: ...

    def excerpt(self) -> Self: ...


class Examples[E: Example](NamedTuple):
    """A stream of examples, which can be read once."""

    items: Iterable[E]
    source: str
    """What messages call them."""

    @property
    def is_simulated(self) -> bool:
        return self.source == SIMULATED


class Sample[E: Example]:
    """Keeps the first few labelled examples of each class as they stream past, for a report."""

    def __init__(self, most: int = 256) -> None:
        self._most = most
        self._by_label: dict[str, list[E]] = {}
        self._counts: collections.Counter[str] = collections.Counter()

    def tap(self, examples: Iterable[E]) -> Iterator[E]:
        for example in examples:
            self._counts["unlabelled" if example.label in UNLABELLED else example.label] += 1
            if example.label not in UNLABELLED:
                own = self._by_label.setdefault(example.label, [])
                allowance = max(self._most // len(self._by_label), 1)
                if not own:
                    for others in self._by_label.values():
                        del others[allowance:]
                if len(own) < allowance:
                    own.append(example.excerpt())
            yield example

    def summary(self) -> str:
        """How many of each class went past."""
        return ", ".join(f"{name}: {count:,}" for name, count in sorted(self._counts.items()))

    def examples(self) -> list[E]:
        return [example for own in self._by_label.values() for example in own]
