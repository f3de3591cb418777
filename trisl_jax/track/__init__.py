"""What both tracks do alike: predict, simulate, train, sweep, score and report."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from trisl_jax._host.files import PathLike
from trisl_jax.evaluation.sweep import Sweep
from trisl_jax.models.catalogue import Model
from trisl_jax.models.recogniser import Recogniser
from trisl_jax.track.predicting import Predicting
from trisl_jax.track.scoring import Scoring
from trisl_jax.training.examples import Example

if TYPE_CHECKING:
    from trisl_jax.evaluation.sections import Reporter


class Track[E: Example](Predicting[E], Scoring[E]):
    """All that a track does, with the report that draws on the rest."""

    def reporter(self) -> "Reporter":
        from trisl_jax.evaluation.sections import Reporter  # matplotlib is slow to import.

        return Reporter(self.plot, self.score, self._shown)

    def _shown(self, config: Mapping[str, Any], count: int) -> list[E]:
        each = max(count // len(self.test_set(config)[0]), 1)
        return list(self.simulated(config, "simulate", labelled=each, unlabelled=0, part=list))

    def report(
        self,
        path: PathLike,
        model: Model,
        examples: Sequence[E] = (),
        *,
        sweep: Sweep | None = None,
    ) -> None:
        """Writes an HTML page on a model, with its learning curves if it is given as a workdir.

        Args:
            path: The new file.
            model: As for `load`, or a loaded model.
            examples: Labelled examples to show and to score. Without them, some are simulated.
            sweep: Results to show in place of that score.

        >>> import lpi
        >>> import numpy as np
        >>> tone = lpi.Pulse(np.exp(0.5j * np.arange(1000)), sample_rate_hz=1e6, label="CW")
        >>> lpi.report("page.html", "waveforms", [tone])
        """
        from trisl_jax.evaluation.report import write_report

        workdir = None if isinstance(model, Recogniser) else model
        sections = self.reporter().of_model(
            self.load(model), examples, sweep=sweep, workdir=workdir
        )
        write_report(path, "A trisl-jax model", sections)
