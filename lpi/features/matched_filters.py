"""Matched filters, learnt for classes whose pulses repeat exactly.

Deep in noise nothing beats a matched filter, so their answer joins the encoder's features. Where
no filter matches, as for a delayed pulse, that answer is zero and the encoder decides alone.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, Int

from lpi.features.framing import BINS
from trisl_jax._host.batching import in_chunks

Records = Complex[np.ndarray, "n BINS"]
Filters = Float[np.ndarray, "classes 2*BINS"]
"""I and Q in turn, as saved weights are real."""
Answers = Float[np.ndarray, "n classes"]

_FOLDS = 4
_LABELS = (8, 200)
"""The fewest pulses of a class that filters are learnt from, and the most."""
_ABOVE_NOISE = 17.0
"""A match's energy, in units of the record's power. Noise passes it in one record in 500."""


def as_records(spectra: Complex[Array, "n bins"]) -> Complex[Array, "n BINS"]:
    """The middle `BINS` of each spectrum, as samples of unit power."""
    x = jnp.fft.ifft(jnp.fft.ifftshift(spectra[:, (spectra.shape[1] - BINS) // 2 :][:, :BINS], 1))
    return x * jax.lax.rsqrt(jnp.mean(jnp.abs(x) ** 2, axis=1, keepdims=True) + 1e-20)


def _filters(x: Records, labels: Int[np.ndarray, " n"], classes: int) -> Filters:
    """Each class's first principal component, which does not mind the pulses' phases."""
    members = (x[labels == k] for k in range(classes))
    found = np.stack([np.linalg.eigh(z @ z.conj().T)[1][:, -1].conj() @ z for z in members])
    found /= np.linalg.norm(found, axis=1, keepdims=True) + 1e-30
    return found.astype(np.complex64).view(np.float32)


@jax.jit
def answers(filters: Filters, x: Complex[Array, "n BINS"]) -> Float[Array, "n classes"]:
    """One for the class whose filter matches best at any carrier, if it explains the pulse."""

    def peak(taps: Array) -> Array:
        conjugate = jax.lax.complex(taps[::2], -taps[1::2])
        return jnp.abs(jnp.fft.fft(x * conjugate[None], 2 * BINS)).max(axis=1)

    energy = jax.lax.map(peak, filters).T ** 2
    # A strong pulse matches a wrong filter above the noise too, but never with most of its power.
    least_power = jnp.sqrt(jnp.maximum(2 - jnp.mean(jnp.abs(x) ** 4, axis=1) - 7 / BINS**0.5, 0))
    matched = energy.max(axis=1) > jnp.maximum(_ABOVE_NOISE, 0.7 * BINS * least_power)
    return jax.nn.one_hot(energy.argmax(axis=1), len(filters)) * matched[:, None]


def _answers(filters: Filters, x: Records) -> Answers:
    return in_chunks(functools.partial(answers, filters), x, size=32)


class Matched(NamedTuple):
    filters: Filters
    answers: Answers
    """Of every example."""
    accuracy: float
    """The share of labelled examples that filters learnt without them name rightly."""


def fit(x: Records, labels: Int[np.ndarray, " n"]) -> Matched | None:
    """None unless the filters name 90% of the examples that they have not seen."""
    classes = labels.max() + 1
    own = [np.flatnonzero(labels == k)[: _LABELS[1]] for k in range(classes)]
    if min(map(len, own)) < _LABELS[0]:
        return None
    rows = np.concatenate(own)
    known, fold, unseen = x[rows], np.arange(len(rows)) % _FOLDS, np.zeros((len(rows), classes))
    for k in range(_FOLDS):
        others = _filters(known[fold != k], labels[rows][fold != k], classes)
        unseen[fold == k] = _answers(others, known[fold == k])
        if unseen[fold == k, labels[rows][fold == k]].mean() < 0.9:
            return None
    filters = _filters(known, labels[rows], classes)
    found = _answers(filters, x)
    # An example must not be matched to itself, and the SVM must also learn to do without.
    found[rows] = unseen * (fold > 0)[:, None]
    return Matched(filters, found, float(unseen[np.arange(len(rows)), labels[rows]].mean()))
