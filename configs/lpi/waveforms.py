"""The shipped `waveforms` model: nineteen classes at any SNR, from pulses simulated on the device.

    trisl lpi train --config=waveforms --workdir=runs/waveforms

About 30 minutes on one core. Its figures are in docs/models.md.
"""

from ml_collections import ConfigDict

from . import paper

MORE = ("Costas", "Frank", "P1", "P2", "P3", "P4", "T1", "T2", "T3", "T4")


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.track, config.recipe = "lpi", "waveforms"
    config.seed = 0
    config.steps = 10_000
    config.log_every = 100
    config.checkpoint_every = 1000
    config.tensorboard = False
    config.precision = "float32"  # Or bfloat16, for an accelerator.

    shared = paper.get_config()
    config.simulate, config.sweep = shared.simulate, shared.sweep
    config.data = {"classes": paper.NINE + MORE, "fixed": False, "channel": False, "snr_db": (0.0,)}
    classes = config.data.get_ref("classes")

    config.network = {"squeezes": 0}  # Above 0, the network also sees an MSST.
    config.batch = {"benchmark": 32, "wide": 32, "other": 8}
    config.views = {
        "benchmark": {
            "fn": "lpi.wide:benchmark_pulse",
            "stream": "benchmark",
            "classes": classes,
            "fixed": 0.15,
        },
        "wide": {"fn": "lpi.wide:pulse", "stream": "wide", "classes": classes},
        "other": {"fn": "lpi.wide:other", "stream": "other", "classes": classes},
    }
    config.losses = {
        name: {"fn": "trisl_jax.training.terms:cross_entropy", "on": name, "weight": weight}
        for name, weight in {"benchmark": 0.46, "wide": 0.46, "other": 0.08}.items()
    }
    config.optimiser = {
        "name": "muon",
        "learning_rate": 3.5e-3,
        "weight_decay": 0.05,
        "warmup": 0.01,
        "decay": "linear",
        "final": 0.005,
    }
    return config
