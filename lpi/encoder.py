"""Running a `waveforms` network over pulses of any length."""

import itertools
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Bool, Float

from lpi.framing import BINS, frame
from lpi.network import WaveformNet
from lpi.records import Pulse
from lpi.templates import as_records
from trisl_jax._host.batching import compiled, in_chunks
from trisl_jax.evaluation.calibration import softmax
from trisl_jax.training.saved import Model

_MOST_DOUBT_WITH_A_LINE = 0.85


def _has_line(spectrum: np.ndarray) -> bool:
    """Whether some bin stands higher than noise ever does."""
    power = np.abs(spectrum) ** 2
    return power.max() * np.count_nonzero(power) > 25 * power.sum()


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
    outputs = jax.tree.map(lambda *each: np.concatenate(each)[np.argsort(order)], *parts)
    return outputs | {"has_line": np.array([_has_line(spectrum) for spectrum in spectra])}


def run(model: Model, pulses: Sequence[Pulse]) -> dict[str, np.ndarray]:
    """The network's outputs, and the framed `records` that matched filters work on."""
    spectra = [frame(pulse.iq) for pulse in pulses]
    return run_spectra(model, spectra) | {"records": as_records(spectra)}


def is_radar(model: Model, outputs: dict[str, np.ndarray]) -> Bool[np.ndarray, " n"]:
    """Whether each pulse is more than noise or some other kind of signal.

    The fitted limit is strict, to keep noise out. A record that cannot be noise needs less.
    """
    strict = model.fitted["most_doubt"]
    limit = np.where(outputs["has_line"], max(strict, _MOST_DOUBT_WITH_A_LINE), strict)
    return softmax(outputs["logits"], model.fitted["temperature"])[:, -1] < limit


def features(outputs: dict[str, np.ndarray]) -> Float[np.ndarray, "n features"]:
    """What an SVM learns a user's classes from."""
    z = outputs["pooled"]
    return z / np.linalg.norm(z, axis=1, keepdims=True)
