"""Scenes of several emitters, for `simulate` and for a `sweep` of the deinterleaver.

    trisl pdw simulate --config=scenes --config.data.emitters=12 --output=scene.csv
    trisl pdw sweep --config=scenes --workdir=runs/scenes

The sweep takes about a minute. There is nothing to train. docs/emitters.md has the figures.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.track, config.recipe = "pdw", "scenes"
    config.seed = 0
    config.data = {
        "emitters": 8,
        "seconds": 0.25,
        "missing": 0.1,
        "false": 0.05,
        "errors": 1.0,  # As a multiple of 0.05 µs, 1 MHz, 1% + 5 ns, 2° and 1 dB.
        "twins": 0.15,
        "scanning": 0.6,
        "pri_kinds": ("constant", "stagger", "dwell_switch", "jitter", "sliding", "periodic"),
        "columns": ("rf", "pw", "aoa", "amplitude"),  # What the receiver gives beside the time.
    }
    config.sweep = {"emitters": (2, 4, 8, 16, 30), "missing": (0.0, 0.3, 0.5, 0.7), "scenes": 10}
    return config
