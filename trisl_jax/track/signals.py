"""What each track supplies: how its signals are read, simulated and drawn."""

import abc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from trisl_jax._host.files import PathLike
from trisl_jax._host.folders import Part
from trisl_jax.evaluation.sweep import (
    Condition,
    Simulator,
)
from trisl_jax.models.catalogue import Catalogue
from trisl_jax.training.examples import Example

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Signals[E: Example](Catalogue, abc.ABC):
    """A kind of signal. A subclass reads, simulates and draws it, and names its recipes."""

    reading: tuple[str, ...]
    """The keywords that its readers take."""
    shares_reading = False
    """Whether each of several hosts reads only its share of the training data."""

    @abc.abstractmethod
    def read_unlabelled(self, data: Any, **reading: Any) -> Iterable[E]:
        """The examples in a file or in memory, as `predict` sees them."""

    @abc.abstractmethod
    def read_files(self, path: PathLike, *, part: Part, **reading: Any) -> Iterable[E]:
        """The labelled examples in a file or a folder."""

    @abc.abstractmethod
    def read_memory(self, data: Any, **reading: Any) -> Iterable[E]:
        """The labelled examples in arrays, frames or records."""

    @abc.abstractmethod
    def write(self, path: PathLike, examples: Sequence[E]) -> None:
        """Writes simulated examples to a new file."""

    @abc.abstractmethod
    def simulated(
        self, config: Mapping[str, Any], purpose: str, *, labelled: int, unlabelled: int, part: Part
    ) -> Iterator[E]:
        """Examples of the config's classes: so many of each with labels, then so many without."""

    @abc.abstractmethod
    def conditions(self, plan: Mapping[str, Any]) -> list[Condition]:
        """The conditions that a config's `sweep` names."""

    @abc.abstractmethod
    def test_set(self, config: Mapping[str, Any]) -> tuple[Sequence[str], Simulator]:
        """The names of the classes that a sweep simulates, and their simulator."""

    @abc.abstractmethod
    def plot(self, examples: Sequence[E], records: Sequence[Any] | None = None) -> "Figure":
        """The first few examples, with what `predict` said of them."""

    def condition_of(self, example: E) -> Condition:
        """The condition that a labelled example states, if any."""
        return {}

    def simulate(self, config: Any) -> list[E]:
        """Simulates the classes that a config's `data` describes.

        Args:
            config: From `trisl_jax.configs.load`. Its `simulate` says how many of each class.

        Returns:
            `PulseTrain`s or `Pulse`s: first those with labels, then those without.

        >>> from trisl_jax import configs, pdw
        >>> sizes = {"simulate.labelled": 1, "data.pulses": 64}
        >>> [train.pdw.shape for train in pdw.simulate(configs.load("pdw", "paper", sizes))][:2]
        [(64, 3), (64, 3)]
        """
        config = self.resolve(config)
        return list(self.simulated(config, "simulate", **config["simulate"], part=list))
