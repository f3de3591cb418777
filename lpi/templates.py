"""Matched filters, learnt for classes whose pulses repeat exactly.

Deep in noise nothing beats a matched filter, so their answer joins the encoder's features. Where
no filter matches, as for a delayed pulse, that answer is zero and the encoder decides alone.
"""

import numpy as np
from jaxtyping import Complex, Float, Int

from lpi.framing import BINS

Records = Complex[np.ndarray, "n BINS"]
Answers = Float[np.ndarray, "n classes"]

_FOLDS = 4
_LABELS = (8, 200)
"""The fewest pulses of a class that filters are learnt from, and the most."""
_ABOVE_NOISE = 17.0
"""A match's energy, in units of the record's power. Noise passes it in one record in 500."""


def as_records(spectra: list[np.ndarray]) -> Records:
    """The middle `BINS` of each spectrum, as samples of unit power."""
    middles = np.stack([s[(len(s) - BINS) // 2 :][:BINS] for s in spectra])
    x = np.fft.ifft(np.fft.ifftshift(middles, axes=1))
    return (x / np.sqrt(np.mean(np.abs(x) ** 2, axis=1, keepdims=True) + 1e-30)).astype("c8")


def _filters(x: Records, labels: Int[np.ndarray, " n"], classes: int) -> Records:
    """Each class's first principal component, which does not mind the pulses' phases."""
    members = (x[labels == k] for k in range(classes))
    found = np.stack([np.linalg.eigh(z @ z.conj().T)[1][:, -1].conj() @ z for z in members])
    return found / (np.linalg.norm(found, axis=1, keepdims=True) + 1e-30)


def answers(filters: Records, x: Records) -> Answers:
    """One for the class whose filter matches best at any carrier, if it explains the pulse."""
    peaks = [np.abs(np.fft.fft(x * f.conj(), 2 * BINS)).max(axis=1) for f in filters]
    energy = np.stack(peaks, axis=1) ** 2
    # A strong pulse matches a wrong filter above the noise too, but never with most of its power.
    least_power = np.sqrt(np.maximum(2 - np.mean(np.abs(x) ** 4, axis=1) - 7 / BINS**0.5, 0))
    matched = energy.max(axis=1) > np.maximum(_ABOVE_NOISE, 0.7 * BINS * least_power)
    return np.eye(len(filters), dtype=np.float32)[energy.argmax(axis=1)] * matched[:, None]


def fit(x: Records, labels: Int[np.ndarray, " n"]) -> tuple[Records, Answers] | None:
    """The filters and every example's answer; None unless they name 90% of unseen examples."""
    classes = labels.max() + 1
    own = [np.flatnonzero(labels == k)[: _LABELS[1]] for k in range(classes)]
    if min(map(len, own)) < _LABELS[0]:
        return None
    rows = np.concatenate(own)
    known, fold, unseen = x[rows], np.arange(len(rows)) % _FOLDS, np.zeros((len(rows), classes))
    for k in range(_FOLDS):
        others = _filters(known[fold != k], labels[rows][fold != k], classes)
        unseen[fold == k] = answers(others, known[fold == k])
        if unseen[fold == k, labels[rows][fold == k]].mean() < 0.9:
            return None
    filters = _filters(known, labels[rows], classes)
    found = np.concatenate([answers(filters, x[at : at + 256]) for at in range(0, len(x), 256)])
    # An example must not be matched to itself, and the SVM must also learn to do without.
    found[rows] = unseen * (fold > 0)[:, None]
    return filters, found
