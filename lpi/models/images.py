"""What the recognisers on the LPI paper's images share."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from lpi.features.paper import layout
from lpi.features.paper.layout import Layout, Painter
from lpi.features.paper.pipelines import Pipeline
from lpi.models.pulses import PulseRecogniser
from lpi.records import Pulse
from lpi.simulation.benchmark import SAMPLE_RATE_HZ
from trisl_jax._host.batching import in_chunks
from trisl_jax.errors import UserError, check_choice
from trisl_jax.models import fields
from trisl_jax.models.decisions import Decisions
from trisl_jax.models.recogniser import Outputs
from trisl_jax.training.examples import Examples

MAX_PULSES = 12_000
"""The most that these recipes train on: they need every image in memory at once."""


def all_pulses(data: Examples) -> list[Pulse]:
    pulses = list(itertools.islice(data.items, MAX_PULSES + 1))
    if len(pulses) > MAX_PULSES:
        raise UserError(
            f"{data.source} has over {MAX_PULSES:,} pulses, the limit of this "
            "recipe. Give it fewer, or use --config=default, which streams."
        )
    return pulses


class ImageRecogniser(PulseRecogniser):
    """Compares images pixel by pixel. The pure call takes samples at `layout.sample_rate_hz`.

    Attributes:
        layout: The sample rate, length and band that every pulse is brought to.
        painter: What makes the features of such a pulse.
    """

    layout: Layout = fields.setting(Layout)
    painter: Painter = fields.derived()

    PER_CONDITION = True
    PIPELINES: ClassVar[Mapping[str, Pipeline]]
    """The choices of `config.features`."""

    def classify(self, features: Array, known: Bool[Array, " n"]) -> Outputs:
        raise NotImplementedError

    @classmethod
    def derive(cls, config: Mapping[str, Any], classes: int, encoder: Any) -> dict[str, Any]:
        options = tuple(sorted(config.get("image", {}).items()))
        painter = Painter(cls.PIPELINES[config["features"]], options)
        return super().derive(config, classes, encoder) | {"painter": painter}

    @classmethod
    def check(cls, config: Mapping[str, Any]) -> None:
        super().check(config)
        check_choice("config.features", config["features"], cls.PIPELINES)

    def forward(self, x: Array) -> Outputs:
        if self.painter.pipeline.texture:
            raise UserError(
                "This model's features come from scikit-image, so it is no JAX function. "
                "Use `predict`."
            )
        samples = layout.centred(x, self.layout).astype(jnp.complex64)
        return self.classify(self.painter.paint(self.layout, samples), x.any(axis=1))

    def run(self, examples: Sequence[Pulse]) -> Outputs:
        known = np.array([pulse.iq.any() for pulse in examples])
        return in_chunks(
            self.classify, self.painter.features(self.layout, examples), known, size=32
        )

    def recognise_simulated(self, x: Array) -> Decisions:
        if self.painter.pipeline.texture or self.layout.sample_rate_hz != SAMPLE_RATE_HZ:
            return self.recognise([Pulse(iq, SAMPLE_RATE_HZ) for iq in np.asarray(x)])
        return super().recognise_simulated(x)
