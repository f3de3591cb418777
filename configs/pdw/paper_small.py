"""The published recipe, reduced: an eighth of the pulses, and fewer and smaller batches.

    trisl pdw sweep --config=paper_small --workdir=runs/paper_small

A few minutes on two cores. Its figures are in docs/results.md.
"""

from ml_collections import ConfigDict

from . import paper


def get_config() -> ConfigDict:
    config = paper.get_config()
    config.steps = 400
    config.data.pulses = 500
    config.batch = {"labelled": 24, "unlabelled": 24}
    return config
