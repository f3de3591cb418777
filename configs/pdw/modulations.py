"""The shipped `modulations` model: the kinds of PRI, RF and PW, from simulated trains.

    trisl pdw train --config=modulations --workdir=runs/modulations

About 20 minutes on one core. Its figures are in docs/models.md.
"""

from ml_collections import ConfigDict

from .. import UNCHANGED
from . import default
from .paper import TERMS


def get_config() -> ConfigDict:
    config = default.get_config()
    # Its `data` names modes and sets the ranges of a sweep. Training draws from `sources`.
    del config.crop, config.validation, config.neighbours
    del config.data.labelled, config.data.unlabelled
    config.recipe = "modulations"
    config.steps = 6000
    config.log_every = 100
    config.checkpoint_every = 1000
    config.network = {"width": 64}

    config.batch = {"benchmark": 16, "wide": 48, "mixtures": 8}
    simulators = {"benchmark": "benchmark_emitter", "wide": "emitter", "mixtures": "mixture"}
    module = "trisl_jax.pdw.simulation.realistic"
    config.sources = {name: {"fn": f"{module}:{fn}"} for name, fn in simulators.items()}
    config.views = {name: {"fn": UNCHANGED, "stream": name} for name in simulators}
    config.losses = {
        "kinds": {"fn": f"{TERMS}:cross_entropy", "weight": 3.0, "on": tuple(simulators)},
        "sieve": {"fn": f"{default.PULSE_NET}:sieve_loss", "weight": 3.0, "on": tuple(simulators)},
        "spans": {
            "fn": f"{default.PULSE_NET}:span_loss",
            "weight": 1.0,
            "on": ("benchmark", "wide"),
        },
    }
    del config.temperature
    config.optimiser.update(learning_rate=4e-3, weight_decay=0.05, warmup=0.01)

    config.data.pulses = 256
    config.sweep.per_class = 3  # Of each of the 343 triples.
    config.sweep.together = ((0.3, 0.3), (0.5, 0.5))
    return config
