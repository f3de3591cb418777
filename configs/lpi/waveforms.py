"""The shipped `waveforms` model: 22 classes at any SNR, from pulses simulated on the device.

    trisl lpi train --config=waveforms --workdir=runs/waveforms

About five hours on one core. Its figures are in docs/models.md.
"""

from ml_collections import ConfigDict

from .. import UNCHANGED, name_or_object
from . import paper

MORE = ("Costas", "Frank", "P1", "P2", "P3", "P4", "T1", "T2", "T3", "T4")
WIDER = ("2FSK", "Stepped", "MPSK")


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.track, config.recipe = "lpi", "waveforms"
    config.seed = 0
    config.steps = 45_000
    config.log_every = 100
    config.checkpoint_every = 1000
    config.tensorboard = False
    config.precision = "float32"  # Or bfloat16, for an accelerator.
    config.init = name_or_object("")  # A model whose weights to start from.

    shared = paper.get_config()
    config.simulate, config.sweep = shared.simulate, shared.sweep
    names = paper.NINE + MORE + WIDER
    config.data = {"classes": names, "fixed": False, "channel": False, "snr_db": (0.0,)}
    classes = config.data.get_ref("classes")

    config.network = {"encoder": name_or_object("waveform_net")}  # Or FILE.py:NAME.
    config.network.whole_band = True
    config.batch = {"benchmark": 36, "wide": 36, "other": 8}
    simulators = "lpi.simulation.realistic"
    config.sources = {
        "benchmark": {"fn": f"{simulators}:benchmark_pulse", "classes": classes},
        "wide": {"fn": f"{simulators}:pulse", "classes": classes},
        "other": {"fn": f"{simulators}:other", "classes": classes},
    }
    config.views = {name: {"fn": UNCHANGED, "stream": name} for name in config.sources}
    config.losses = {
        name: {"fn": "trisl_jax.training.terms:cross_entropy", "on": name, "weight": weight}
        for name, weight in {"benchmark": 0.46, "wide": 0.46, "other": 0.08}.items()
    }
    config.optimiser = {
        "name": "muon",
        "learning_rate": 2.8e-3,
        "weight_decay": 0.05,
        "warmup": 0.01,
        "decay": "linear",
        "final": 0.005,
    }
    return config
