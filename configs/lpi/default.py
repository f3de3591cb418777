"""A self-training SVM on the features of the shipped encoder: your own classes from few labels.

    trisl lpi train --data=recordings/ --workdir=runs/mine

Under a minute on two cores. Its figures are in docs/results.md.
"""

from ml_collections import ConfigDict

from .. import name_or_object
from . import paper


def get_config() -> ConfigDict:
    config = paper.get_config()
    del config.features, config.image, config.standardise, config.components
    config.recipe = "default"
    config.data.fixed = False
    config.encoder = name_or_object("waveforms")  # Or the workdir of a `waveforms` run.
    config.matched_filters = True  # Used only if every class's pulses repeat exactly.
    config.validation = 0.3
    config.svm = {"kernel": "rbf", "C": 10.0, "max_rounds": 10, "neighbours": 10}
    return config
