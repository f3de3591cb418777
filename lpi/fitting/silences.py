"""Pulses that follow one another too closely for the detector to part them.

A fit takes them for the chips, hops or sweeps of one. The silence between them gives that away.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from jaxtyping import Float

from lpi.detection.boxes import Span, best_spans
from lpi.detection.extent import Samples, moment_power
from lpi.fitting import spectra
from lpi.fitting.answers import Examined
from lpi.fitting.fits import Fit, best_of
from lpi.records import MIN_SAMPLES, Pulse
from lpi.simulation.waveforms import BINARY, POLYTIME
from trisl_jax._host.quantiles import quantile

_DIP_NATS = 9.0
_SILENCE_NATS = 14.0
_MOST_NATS = 5.0
"""However strong the pulse, a sample or two at the edge of a chip are no silence."""
_MOST_SNR = 50.0
_LEAST_INDEPENDENCE = 0.1
_LEAST_SNR = 1.0
"""In a weaker pulse, only a fit shows a silence."""
_MOST_LEVEL = 0.15
"""The share of the pulse's amplitude that a silence may seem to hold."""
_SLOPES = (0.5, 0.7, 1.0, 1.4, 2.0)
"""In lengths of a dip, how long each side of a smooth one may take."""
_ABRUPT, _ABRUPT_IN_A_CODE = 3.0, 14.0
"""The nats by which silences must beat smooth dips, which a filtered code has at each reversal."""
_MOST_SILENT, _FEW_SILENCES = 0.25, 5
"""A signal that is off for a greater share of its time, and more often, is keyed on and off."""
_SMOOTHED = 32
_LOUD_OVER_QUIET = 4.0
_MOST_ECHOED = 0.03
"""Where echoes arrive, a silence may be a fade."""
_FREE_CODES, _MOST_FREE_MISFIT = ("QPSK", "MPSK"), 0.03
"""These can follow a stretch of a signal whose amplitude carries data, but not closely."""

Likelihood = Callable[[Any], Float[np.ndarray, " samples"]]
"""The log-likelihood of each sample, if the pulse had there these shares of its amplitude."""


def _abruptness(likelihood: Likelihood, dips: list[slice], samples: int) -> float:
    """The nats by which silences explain the dips better than slopes down to zero and back."""
    amplitude = np.ones(samples)
    for dip in dips:
        amplitude[dip] = 0
    middles, lengths = np.transpose([((d.start + d.stop) / 2, d.stop - d.start) for d in dips])
    knots = np.arange(0.5, samples)
    nearest = np.searchsorted((middles[1:] + middles[:-1]) / 2, knots)
    away = np.abs(knots - middles[nearest]) / lengths[nearest]
    smooth = (likelihood(np.minimum(away / slope, 1)).sum() for slope in _SLOPES)
    return float(likelihood(amplitude).sum() - max(smooth))


def _is_noise(levels: Float[np.ndarray, " samples"], snr: float) -> bool:
    """`levels` are powers, as shares of the pulse's."""
    return bool(np.median(levels) < _MOST_LEVEL**2 + (1 + 2 / len(levels) ** 0.5) / snr)


def _independence(sizes: Float[np.ndarray, " samples"]) -> float:
    """What a sample is worth beside a white one, as noise may fill only a part of the band."""
    steps, spread = (np.median(np.abs(own - np.median(own))) for own in (np.diff(sizes), sizes))
    unlike = min((steps / (spread + 1e-30)) ** 2 / 2, 1)
    return max(unlike / (2 - unlike), _LEAST_INDEPENDENCE)


def _silences(
    likelihood: Likelihood, snr: float, is_silent: Callable[[slice], bool], fit: Fit
) -> list[slice]:
    """A signal that also dips less deeply, or that dips smoothly, only fades."""
    nats = (likelihood(0.0) - likelihood(1.0)) * min(_MOST_NATS / snr, 1)
    dips = [
        slice(start, stop)
        for start, stop in best_spans(nats, _DIP_NATS)
        if start > MIN_SAMPLES and stop < len(nats) - MIN_SAMPLES
    ]
    share = sum(dip.stop - dip.start for dip in dips) / len(nats)
    is_keyed = share >= _MOST_SILENT and len(dips) > _FEW_SILENCES
    if not dips or is_keyed or not all(map(is_silent, dips)):
        return []
    label, shape = fit.guess[:2]
    is_short = min(dip.stop - dip.start for dip in dips) < shape.period / shape.size
    is_code = is_short and label in (*BINARY, *POLYTIME)
    # An echo as strong as a code cancels it abruptly, after each of its reversals.
    if (
        is_code
        and len(shape.code)
        and len(dips) > max(np.count_nonzero(np.diff(shape.code)) / 2, 1)
    ):
        return []
    least = _ABRUPT_IN_A_CODE if is_code else _ABRUPT
    is_abrupt = _abruptness(likelihood, dips, len(nats)) > least
    return [dip for dip in dips if is_abrupt and nats[dip].sum() > _SILENCE_NATS]


def _signal_and_noise(x: Samples, levels: Float[np.ndarray, " samples"]) -> tuple[float, float]:
    """Their powers. The envelope's moments give them only if the signal is mostly on."""
    quiet, loud = quantile(spectra.smoothed(levels, _SMOOTHED), [_MOST_SILENT, 0.9])
    if loud > _LOUD_OVER_QUIET * quiet:
        return loud - quiet, quiet
    return (steady := moment_power(x)), levels.mean() - steady


def _by_power(x: Samples, on: slice, fit: Fit) -> list[Span]:
    pulse = x[on].astype(complex)
    levels = spectra.power(pulse)
    steady, noise = _signal_and_noise(pulse, levels)
    if not steady > _LEAST_SNR * noise:
        return []
    snr, sizes = steady / max(noise, steady / _MOST_SNR), np.sqrt(levels / steady)
    worth = _independence(sizes)

    def rice(amplitude: Any) -> Float[np.ndarray, " samples"]:
        bessel = scipy.special.i0e(2 * snr * amplitude * sizes)
        return worth * (np.log(bessel) - snr * (sizes - amplitude) ** 2)

    def is_silent(dip: slice) -> bool:
        return _is_noise(sizes[dip] ** 2, snr)

    return [
        (on.start + d.start, on.start + d.stop)
        for d in _silences(rice, worth * snr, is_silent, fit)
    ]


def _by_fit(x: Samples, fit: Fit) -> list[Span]:
    on = fit.guess.shape.on(len(x))
    follows = (x - fit.arrived.offset)[on] * fit.arrived.direct[on].conj()
    if not 0 < (snr := spectra.power(gain := follows.mean()) / fit.residual.density) < _MOST_NATS:
        return []
    follows /= gain

    def gauss(amplitude: Any) -> Float[np.ndarray, " samples"]:
        return -snr * (follows.real - amplitude) ** 2

    def is_silent(dip: slice) -> bool:
        own = follows[dip]
        is_off = abs(own.mean()) < _MOST_LEVEL + (snr * len(own)) ** -0.5
        return is_off and _is_noise(spectra.power(own), snr)

    return [(on.start + d.start, on.start + d.stop) for d in _silences(gauss, snr, is_silent, fit)]


def _between_copies(fit: Fit) -> list[Span]:
    """A fit takes a pulse that comes again for an echo of its own."""
    shape, delays = fit.guess.shape, np.sort(fit.arrived.delays)
    return [
        (round(shape.stop + earlier), round(shape.start + later))
        for earlier, later in itertools.pairwise(delays)
        if later - earlier > shape.width
    ]


def _is_plain(own: Examined) -> bool:
    if not own.choice.known or (fit := own.choice.fit) is None:
        return False
    is_loose = fit.guess.label in _FREE_CODES and fit.residual.misfit > _MOST_FREE_MISFIT
    return fit.arrived.echoed < _MOST_ECHOED and not is_loose


def _in_cut(first: Examined) -> list[Span]:
    """A short silence shows best at the record's own rate, and a weak pulse's in its own band."""
    fit, x, cut = first.choice.fit or best_of(first.fits), first.prepared.x, first.prepared.cut.x
    scale = len(cut) / len(x)
    on = slice(round(first.on.start * scale), round(first.on.stop * scale))
    if scale > 1 and (found := _by_power(cut, on, fit)):
        return found
    found = _by_power(x, first.on, fit) or _between_copies(fit) or _by_fit(x, fit)
    return [(round(start * scale), round(stop * scale)) for start, stop in found]


def in_turn(first: Examined, examine: Callable[[Pulse], Examined]) -> list[Examined]:
    """The pulses between the silences of a record, if each is known and has no echoes."""
    if not first.fits or first.pulse.whole or not (silences := _in_cut(first)):
        return [first]
    whole, found = first.as_complex(), []
    # Each pulse keeps the silence on either side of it, which shows its edges and the noise.
    starts, stops = zip(*silences, strict=True)
    for start, stop in zip([0, *starts], [*stops, len(whole.iq)], strict=True):
        part = whole._replace(iq=whole.iq[start:stop], offset=whole.offset + start)
        if len(part.iq) < MIN_SAMPLES or not _is_plain(own := examine(part)):
            return [first]
        found.append(own)
    return found
