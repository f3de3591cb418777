"""TriSCL as published, at full size, on the fixed modes.

    trisl pdw sweep --config=paper --workdir=runs/paper

It takes hours on two cores; `paper_small` is the same recipe at a scale for them.
"""

from ml_collections import ConfigDict

from .. import name_or_object

MODES = {  # Table 1: the kinds of PRI, RF and PW.
    "MODE1": ("dwell_switch", "dwell_switch", "constant"),
    "MODE2": ("dwell_switch", "stagger", "stagger"),
    "MODE3": ("constant", "dwell_switch", "dwell_switch"),
    "MODE4": ("constant", "stagger", "constant"),
    "MODE5": ("periodic", "dwell_switch", "stagger"),
    "MODE6": ("jitter", "stagger", "dwell_switch"),
}
TERMS = "trisl_jax.training.terms"


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.track, config.recipe = "pdw", "paper"
    config.seed = 0
    config.steps = 3800  # 100 epochs of 3,816 unlabelled sequences.
    config.log_every = 10
    config.checkpoint_every = 100
    config.tensorboard = False
    config.precision = "float32"  # Or bfloat16, for an accelerator.
    config.init = name_or_object("")  # A model whose weights to start from.

    config.data = {
        "modes": MODES,
        "fixed": True,
        "emitter_seed": 0,
        "scene": {
            "pri_us": (20.0, 50.0),
            "rf_mhz": (4000.0, 5500.0),
            "pw_us": (1.0, 8.0),
            "pri_error": 0.01,
            "rf_error_mhz": 5.0,
            "pw_error": 0.01,
        },
        "pulses": 4000,
        "missing": 0.0,
        "false": 0.0,
        "labelled": 64,  # For each mode: 700 training sequences, one label to ten unlabelled.
        "unlabelled": 636,
    }
    config.crop = config.data.get_ref("pulses") + 0  # Of a longer sequence, a step sees this many.
    config.validation = 0.0  # The share of labels kept back for calibration.
    config.batch = {"labelled": 100, "unlabelled": 100}
    config.batch_norm = "each_view"  # Or all_views, in which they share their statistics.
    config.network = {
        "encoder": name_or_object("starsn"),  # Or a baseline, or FILE.py:NAME.
        "widths": (16, 32, 128),
        "shrinkage": True,
        "attention": True,
        "projection": 0,
        "momentum": 0.0,  # Above 0, a moving average of the network gives targets.
        "predictor": True,  # With momentum, a head predicts those targets.
    }

    mask = "trisl_jax.pdw.views:masked"
    config.masks = {"ratio": 0.3, "probability": 0.2}
    ratio, probability = config.masks.get_ref("ratio"), config.masks.get_ref("probability")
    config.views = {
        "labelled": {"fn": mask, "stream": "labelled"},
        "tail": {"fn": mask, "ratio": ratio + 0},
        "timestamp": {"fn": mask, "probability": probability + 0},
        "strong": {"fn": mask, "ratio": ratio + 0, "probability": probability + 0},
    }

    # Adding 0 lets each use follow the shared value, yet be overridden alone.
    config.temperature = 0.6
    tau = config.get_ref("temperature")
    pair = {"fn": f"{TERMS}:nt_xent", "weight": 0.3}
    config.losses = {
        "tail": {**pair, "between": ("tail", "strong"), "temperature": tau + 0},
        "timestamp": {**pair, "between": ("timestamp", "strong"), "temperature": tau + 0},
        "supcon": {
            "fn": f"{TERMS}:supcon",
            "weight": 1.0,
            "on": "labelled",
            "temperature": tau + 0,
        },
        "cross_entropy": {"fn": f"{TERMS}:cross_entropy", "weight": 1.0, "on": "labelled"},
    }
    config.optimiser = {
        "name": "adamw",
        "learning_rate": 1e-3,
        "weight_decay": 1e-5,
        "warmup": 0.15,
        "decay": "exponential",
        "final": 0.95**85,  # 0.95 for each epoch after the warm-up.
        "cycles": 1,
    }

    ratios = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
    config.simulate = {"labelled": 20, "unlabelled": 0}
    config.sweep = {
        "pulses": config.data.get_ref("pulses") + 0,
        "per_class": 100,
        "missing": ratios,
        "false": ratios,
        "together": ((0.5, 0.5),),  # Pairs of missing and false.
    }
    return config
