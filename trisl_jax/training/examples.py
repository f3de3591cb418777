"""A user's labelled examples, for either track."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Protocol, Self, TypeVar

from trisl_jax._host import hosts
from trisl_jax._host.folders import Part
from trisl_jax.training.labels import UNLABELLED

SIMULATED = "config.data"
"""What messages call the examples that a config simulates."""


class Example(Protocol):
    @property
    def label(self) -> str: ...

    def excerpt(self) -> Self: ...


E = TypeVar("E", bound=Example)


def open_examples(
    data: Any,
    from_path: Callable[..., Iterable[E]],
    from_memory: Callable[..., Iterable[E]],
    part: Part = list,
    sample: "Sample[E] | None" = None,
    **options: Any,
) -> tuple[Iterable[E], str]:
    """The examples in a file, a folder or memory, and a name for them in messages."""
    if isinstance(data, str | os.PathLike):
        examples, source = from_path(data, part=part, **options), os.fspath(data)
    else:
        examples, source = from_memory(data, **options), "The data"
        if part is not list and hosts.count() > 1:
            examples = part(list(examples))
    return sample.tap(examples) if sample else examples, source


class Sample(Generic[E]):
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
