"""From a file or an array to its records, chunk by chunk."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from trisl_jax._host.streams import MOST_ITEMS, Reached
from trisl_jax.evaluation.frames import Record
from trisl_jax.models.catalogue import Model
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.track.signals import Signals
from trisl_jax.training.examples import Example

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass
class Findings[E: Example]:
    """What `predict` has made of some files, as far as a picture of it needs."""

    files: dict[str, Reached | None] = dataclasses.field(default_factory=dict)
    """Each file with results, and how far they reach if it was not read to its end."""
    records: list[Record] = dataclasses.field(default_factory=list)
    """Each names its `file`."""
    examples: list[E] = dataclasses.field(default_factory=list)
    """The first few of `count`."""
    answers: list[list[Record]] = dataclasses.field(default_factory=list)
    """The records of each of those examples."""
    count: int = 0


class Predicting[E: Example](Signals[E]):
    def plot_findings(self, found: Findings[E], **reading: Any) -> "Figure | None":
        """The picture of `predict --plot`, if there is anything to show."""
        return self.plot(found.examples, found.records) if found.examples else None

    def chunks(self, data: Any, **reading: Any) -> Iterable[Sequence[E] | Reached]:
        """The examples that `predict` answers together, with any marks of how far it is."""
        return itertools.batched(self.read_unlabelled(data, **reading), MOST_ITEMS, strict=False)

    def match(self, examples: Sequence[E], records: Sequence[Record]) -> list[list[Record]]:
        """For each example of a chunk, the records that were made of it."""
        return [[record] for record in records]

    def answer(
        self, data: Any, model: Recogniser, reading: Mapping[str, Any], **options: Any
    ) -> Iterator[tuple[Sequence[E], list[Any]] | Reached]:
        """Each chunk of examples with its records, and the marks between the chunks."""
        for chunk in self.chunks(data, **reading):
            yield chunk if isinstance(chunk, Reached) else (chunk, model.describe(chunk, **options))

    def stream(
        self, data: Any, model: Model, reading: Mapping[str, Any], **options: Any
    ) -> Iterator[Any]:
        """The records, as they are found. Each track's own `predict` documents the options."""
        for step in self.answer(data, self.load(model), reading, **options):
            if not isinstance(step, Reached):
                yield from step[1]

    def predict(
        self, data: Any, model: Model, reading: Mapping[str, Any], **options: Any
    ) -> list[Any]:
        return list(self.stream(data, model, reading, **options))
