"""Running a `waveforms` network over pulses of any length."""

import itertools
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Bool, Float

from lpi.framing import BINS, frame
from lpi.network import WaveformNet
from lpi.records import Pulse
from trisl_jax.batching import compiled, in_chunks
from trisl_jax.evaluation.calibration import softmax
from trisl_jax.training.saved import Model


def run_spectra(model: Model, spectra: Sequence[np.ndarray] | np.ndarray) -> dict[str, np.ndarray]:
    """The network's outputs. It compiles once for each of the few sizes of spectrum."""
    network = WaveformNet(len(model.classes), **model.config["network"])
    apply = compiled(network, ("logits", "pooled"))
    variables = jax.device_put(model.arrays["network"])
    order, parts = np.argsort([len(spectrum) for spectrum in spectra]), []
    for bins, rows in itertools.groupby(order, lambda row: len(spectra[row])):
        batch = np.stack([spectra[row] for row in rows])
        parts.append(
            in_chunks(lambda x: apply(variables, x), batch, size=max(16 * BINS // bins, 1))
        )
    return jax.tree.map(lambda *each: np.concatenate(each)[np.argsort(order)], *parts)


def run(model: Model, pulses: Sequence[Pulse]) -> dict[str, np.ndarray]:
    return run_spectra(model, [frame(pulse.iq) for pulse in pulses])


def is_radar(model: Model, logits: Float[np.ndarray, "n classes+1"]) -> Bool[np.ndarray, " n"]:
    """Whether each pulse is more than noise or some other kind of signal."""
    return softmax(logits, model.fitted["temperature"])[:, -1] < model.fitted["most_doubt"]


def features(outputs: dict[str, np.ndarray]) -> Float[np.ndarray, "n features"]:
    """What an SVM learns a user's classes from."""
    z = outputs["pooled"]
    return z / np.linalg.norm(z, axis=1, keepdims=True)
