"""TriSCL with views that really drop and insert pulses.

    trisl pdw train --workdir=runs/modes

A few minutes on one core. Its figures are in docs/results.md. With 1,000 steps, it builds the
shipped `modes` model.
"""

from ml_collections import ConfigDict

from .. import name_or_object
from . import paper
from .paper import TERMS

PULSE_NET = "trisl_jax.pdw.models.pulse_net"


def get_config() -> ConfigDict:
    config = paper.get_config()
    del config.masks, config.batch_norm
    config.recipe = "default"
    config.steps = 300
    config.checkpoint_every = 100
    config.data.fixed = False
    config.crop = 768  # Enough for a full window of 256 after most of the loss.
    config.validation = 0.3
    config.neighbours = 10  # Labels first spread over a graph of this degree; 0 turns that off.
    config.batch = {"labelled": 16, "unlabelled": 16}
    config.network = {"encoder": name_or_object("pulse_net"), "width": 48}  # Or FILE.py:NAME.

    physical = {"fn": "trisl_jax.pdw.views:physical"}
    strong = {**physical, "missing": 0.8, "false": 0.7, "cut": 0.2, "errors": 0.04}
    config.views = {
        "labelled": {**strong, "stream": "labelled"},
        "missing": {**physical, "missing": 0.6},
        "false": {**physical, "false": 0.3},
        "strong": strong,
    }

    # False pulses are easily sieved out, so that view is nearly clean, and it teaches the others.
    guess = {"teacher": "false", "threshold": 0.9}
    tau = config.get_ref("temperature")
    pair = {"fn": f"{TERMS}:nt_xent_across_classes", "weight": 0.3, **guess}
    every_view = tuple(config.views.keys())
    config.losses = {
        "missing": {**pair, "between": ("missing", "strong"), "temperature": tau + 0},
        "false": {**pair, "between": ("false", "strong"), "temperature": tau + 0},
        "supcon": config.losses.supcon,
        "cross_entropy": config.losses.cross_entropy,
        "consistency": {
            "fn": f"{TERMS}:consistency",
            "weight": 2.0,
            "students": ("missing", "strong"),
            **guess,
        },
        "sieve": {
            "fn": f"{PULSE_NET}:sieve_loss",
            "weight": 3.0,
            "on": every_view,
        },
    }
    config.optimiser.update(
        name="muon", learning_rate=5e-3, weight_decay=0.01, warmup=0.05, decay="linear", final=0.01
    )
    config.sweep.per_class = 50
    config.sweep.together = ((0.7, 0.5),)
    return config
