"""LPI-Net on Choi–Williams images: a supervised baseline of the paper.

    trisl lpi sweep --config=lpi_net --config.sweep.snr_db=-10
    trisl lpi sweep --config=lpi_net --config.features=cwt --config.network.encoder=cnn

The second is the baseline CWT + CNN. Their figures are in docs/reproduce.md.
"""

from ml_collections import ConfigDict

from .. import UNCHANGED, name_or_object
from . import paper


def get_config() -> ConfigDict:
    config = paper.get_config()
    del config.image, config.components, config.standardise, config.svm, config.validation
    config.recipe = "lpi_net"
    config.features = "cwd"  # Or cwt; or iq, for an encoder of your own.
    config.data.unlabelled = 0
    config.steps = 1700  # 30 epochs.
    config.log_every = 10
    config.checkpoint_every = 500
    config.tensorboard = False
    config.precision = "float32"  # Or bfloat16, for an accelerator.
    config.init = name_or_object("")  # A model whose weights to start from.
    config.batch = {"labelled": 32}
    config.network = {"encoder": name_or_object("lpi_net")}  # Or cnn, or FILE.py:NAME.
    config.views = {"labelled": {"fn": UNCHANGED, "stream": "labelled"}}
    config.losses = {"fit": {"fn": "trisl_jax.training.terms:cross_entropy", "on": "labelled"}}
    config.optimiser = {
        "name": "adamw",
        "learning_rate": 3e-3,
        "weight_decay": 1e-2,
        "warmup": 0.1,
        "decay": "linear",
        "final": 0.01,
    }
    return config
