"""The published recipe: MSST, db4, PCA and a self-training SVM, on the fixed nine.

    trisl lpi train --config=paper --workdir=runs/paper    # one model, at data.snr_db
    trisl lpi sweep --config=paper                         # a model for each SNR

The paper leaves the window, squeezes, image size, kernel and C open. docs/papers.md says how
they were chosen, and docs/results.md has the figures.
"""

from ml_collections import ConfigDict

NINE = ("CW", "LFM", "NLFM", "4FSK", "BPSK", "QPSK", "BPSK/LFM", "FSK/LFM", "FSK/BPSK")


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.track, config.recipe = "lpi", "paper"
    config.seed = 0

    config.data = {
        "classes": NINE,
        "fixed": True,
        "channel": False,
        "snr_db": (-10.0,),  # Several make a mix.
        "labelled": 200,  # For each class.
        "unlabelled": 200,
    }
    config.features = "msst_dwt"  # Or a baseline's: see docs/configs.md.
    config.image = {"window_length": 512, "n_fft": 512, "squeezes": 4, "hop": 32, "rows": 256}
    config.standardise = False  # Whether each feature is scaled to unit variance before PCA.
    config.components = 1800
    config.validation = 0.0  # The share of labels kept back for calibration.
    config.svm = {"kernel": "linear", "C": 1.0, "max_rounds": 10}

    config.simulate = {"labelled": 20, "unlabelled": 0}
    config.sweep = {"snr_db": tuple(float(snr) for snr in range(-14, 11, 2)), "per_class": 200}
    return config
