"""Pulses and receivers far more varied than the benchmark's, to train `waveforms` on.

Each public function is a source of training data. It simulates a labelled spectrum of
`BINS` bins, as `framing` would make it from a user's pulse.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, PRNGKeyArray

from lpi import channel
from lpi.features.framing import BINS
from lpi.simulation import benchmark, codes
from lpi.simulation.benchmark import SAMPLE_RATE_HZ, SAMPLES
from lpi.simulation.codes import MAX_CHIPS, MAX_HOPS
from lpi.simulation.waveforms import (
    BINARY,
    NINE,
    POLYPHASE,
    POLYTIME,
    POWER,
    S_CURVE,
    SAWTOOTH,
    SINE,
    SWEPT,
    TRIANGLE,
    Waveform,
    is_one_of,
    pulse_time,
    render,
)
from trisl_jax.draws import Draws


def _choose(draw: Draws, classes: tuple[str, ...]) -> tuple[Array, Array]:
    """A label and its kind. The paper's nine come up more often: their targets lie deeper."""
    weights = np.array([1.5 if name in NINE else 1.0 for name in classes])
    label = jnp.sum(draw.uniform() >= np.cumsum(weights / weights.sum())[:-1])
    return label, jnp.array(benchmark.kinds_of(classes))[label]


def _hop_phases(draw: Draws) -> Array:
    """A synthesiser may or may not keep its phase across a hop."""
    return 2 * jnp.pi * (draw.uniform() + draw.uniform(count=MAX_HOPS) * draw.chance(0.5))


def benchmark_pulse(
    key: PRNGKeyArray, *, classes: tuple[str, ...], fixed: float
) -> dict[str, Array]:
    """The benchmark's ranges, mostly deep in noise. The share `fixed` is of the paper's Table 2."""
    keys = jax.random.split(key, 4)
    draw = Draws(keys[0], 32)
    label, kind = _choose(draw, classes)
    use_fixed = draw.chance(fixed) & is_one_of(kind, *NINE)
    waveform = jax.tree.map(
        lambda a, b: jnp.where(use_fixed, a, b),
        benchmark.fixed_waveform(kind),
        benchmark.varied_waveform(keys[1], kind),
    )
    x = render(waveform._replace(jumps=_hop_phases(draw)), SAMPLES)
    x = jnp.where(draw.chance(0.2), channel.multipath(keys[2], x, SAMPLE_RATE_HZ), x)
    snr_db = jnp.where(draw.chance(0.75), draw.uniform(-15, -6), draw.uniform(-6, 12))
    spectrum = jnp.fft.fftshift(jnp.fft.fft(channel.add_noise(keys[3], x, snr_db)))
    return {"x": jnp.pad(spectrum, (BINS - SAMPLES) // 2), "label": label}


def _sweep(draw: Draws, w: Waveform) -> Waveform:
    least = jnp.where(is_one_of(w.kind, "LFM"), 8, 20)
    span = jnp.where(draw.chance(0.4), draw.uniform(100, 1150), draw.log_uniform(least, 400))
    curve = draw.integer(0, 3)
    nonlinear = (
        jnp.array([POWER, POWER, S_CURVE, SINE])[curve],
        jnp.stack(
            [
                2 * draw.sign(),
                draw.uniform(1.6, 3.0) * draw.sign(),
                draw.uniform(0.95, 1.45),
                jnp.where(draw.chance(0.3), 0.5, draw.uniform(0.7, 3.0)),
            ]
        )[curve],
    )
    repeats = is_one_of(w.kind, "LFM") & draw.chance(0.12) & (span > 120)
    linear = (
        jnp.where(repeats, jnp.where(draw.chance(0.5), TRIANGLE, SAWTOOTH), POWER),
        jnp.where(repeats, jnp.maximum(draw.uniform(0.3, 4), 1), 1.0),
    )
    law, shape = jnp.where(is_one_of(w.kind, "NLFM"), jnp.array(nonlinear), jnp.array(linear))
    sweep = span * draw.sign() * is_one_of(w.kind, *SWEPT)
    return w._replace(sweep=sweep, law=law.astype(int), shape=shape)


def _code(draw: Draws, w: Waveform) -> Waveform:
    barker = jnp.array([5, 7, 7, 11, 11, 13, 13])[draw.integer(0, 6)]
    long_code = draw.chance(0.25) & is_one_of(w.kind, "BPSK", "BPSK/LFM")
    bits = jnp.pad(draw.integer(0, 1, 64).at[2:5].set(jnp.array([0, 1, 0])), (0, MAX_CHIPS - 64))
    binary_chips = jnp.where(long_code, draw.log_integer(7, 64), barker)
    binary = jnp.where(long_code, jnp.pi * bits, codes.barker(barker))
    binary = jnp.where(draw.chance(0.2), jnp.roll(binary[::-1], binary_chips), binary)
    symbols = draw.log_integer(4, 48)
    polyphase_chips, polyphase = benchmark.polyphase_code(draw, w.kind, 10)
    family = [is_one_of(w.kind, *names) for names in (BINARY, ("QPSK",), POLYPHASE)]
    chips = jnp.select(family, [binary_chips, symbols, polyphase_chips], 1)
    clipped = draw.chance(0.25) * draw.uniform(0, 0.8) * (chips > 6)
    return w._replace(
        chips=chips - clipped,
        code=jnp.select(family, [binary, benchmark.qpsk_code(draw, symbols, 48), polyphase]),
        segments=draw.integer(4, 7),
        product=draw.log_uniform(8, 64),
    )


def _hops(draw: Draws, w: Waveform) -> Waveform:
    is_costas, hopped = is_one_of(w.kind, "Costas"), jnp.asarray(w.hops) > 1
    most = jnp.where(is_one_of(w.kind, "4FSK"), MAX_HOPS, 8)
    hops = jnp.where(hopped & ~is_costas & draw.chance(0.4), draw.integer(5, most), w.hops)
    levels = jnp.cumsum(jnp.where(draw.chance(0.5), 1, draw.uniform(0.4, 1.6, 4)))
    visits = jnp.concatenate([jnp.arange(4), draw.integer(0, 3, MAX_HOPS - 4)])
    tones = jnp.where(is_costas, w.tones, levels[visits[draw.order(hops, MAX_HOPS)]])
    tones = jnp.where(jnp.arange(MAX_HOPS) < hops, tones - tones[0], 0)
    # Tones lie at least a hop's own bandwidth apart.
    least = hops / w.width * jnp.where(is_costas, hops - 1, 3 * jnp.sqrt(w.chips) + 1)
    span = draw.log_uniform(least, 1000)
    rise = draw.log_uniform(3 * hops, jnp.maximum(span / 2.5, 6 * hops)) * jnp.sign(w.sweep)
    return w._replace(
        hops=hops,
        tones=tones / (jnp.ptp(tones) + 1e-6) * span * hopped,
        sweep=jnp.where(hopped, rise, w.sweep),
        jumps=_hop_phases(draw),
    )


def _occupied(w: Waveform) -> tuple[Array, Array]:
    """The centre and the width of the band that a waveform needs, around its carrier."""
    low, high = w.tones.min() + jnp.minimum(w.sweep, 0), w.tones.max() + jnp.maximum(w.sweep, 0)
    polytime = is_one_of(w.kind, *POLYTIME) * 2 * jnp.maximum(w.product, jnp.square(w.segments))
    return (low + high) / 2, high - low + (1.6 * w.chips * w.hops + polytime) / w.width


def _transmit(draw: Draws, w: Waveform) -> Complex[Array, " BINS"]:
    """The pulse with a real transmitter's slow edges, droop and phase wander."""
    u, _ = pulse_time(w, BINS)
    edge = jnp.where(draw.chance(0.4), draw.log_uniform(0.003, 0.12), 1e-6)
    envelope = jnp.minimum(jnp.minimum(u, 1 - u) / edge, 1) * jnp.exp(
        -0.4 * draw.uniform() ** 3 * u
    )
    wander = (
        draw.uniform() ** 3
        * 0.6
        * jnp.sin(2 * jnp.pi * (draw.uniform(0.5, 3) * u + draw.uniform()))
    )
    # A long sweep is never quite linear.
    bend = draw.uniform(-1, 1) ** 3 * 0.006 * jnp.abs(w.sweep) * (2 * u - 1) ** 3
    return render(w, BINS) * envelope * jnp.exp(1j * (wander + bend))


def _receive(
    draw: Draws, key: PRNGKeyArray, x: Array, *, band: Array, energy_db: Array
) -> Complex[Array, " BINS"]:
    """The spectrum through echoes, an imperfect mixer and a passband of `band` bins."""
    f, is_flawed = jnp.arange(BINS) - BINS // 2, draw.chance(0.65) & (band != SAMPLES)
    x += draw.chance(0.2) * draw.log_uniform(0.005, 0.08) * jnp.conj(x)
    spectrum = jnp.fft.fftshift(jnp.fft.fft(x))
    for level in (0.5, 0.3):
        echo = jnp.exp(2j * jnp.pi * (draw.uniform() - f * draw.log_uniform(5e-4, 0.025)))
        spectrum *= 1 + draw.chance(0.25) * level * draw.uniform() * echo
    spectrum *= 10 ** (energy_db / 20) / (jnp.linalg.norm(spectrum) + 1e-9)
    leak = is_flawed * draw.chance(0.25) * draw.log_uniform(1, 3 + 0.15 * 10 ** (energy_db / 20))
    spectrum += jax.random.normal(key, (BINS,), jnp.complex64) + leak * (f == 0)
    ripple = jnp.sin(2 * jnp.pi * (draw.uniform(0.3, 5) * f / band + draw.uniform()))
    roll_off = 1 + draw.chance(0.4) * (2 * f / (band * draw.uniform(0.8, 1))) ** 16
    response = jnp.exp(0.25 * draw.uniform() ** 2 * ripple) / jnp.sqrt(roll_off)
    return jnp.where(
        (f >= -band / 2) & (f < band / 2), spectrum * jnp.where(is_flawed, response, 1), 0
    )


def _passband(draw: Draws, needed: Array | float, *, usual: Array | float) -> Array:
    """The bins that a record fills.

    The share `usual` has the benchmark's number, or that number alone would tell the network
    that there is a pulse.
    """
    narrowest = jnp.clip(1.05 * needed, 64, BINS)
    wide = narrowest + draw.uniform(0.75, 1) * (BINS - narrowest)
    band = jnp.where(draw.chance(0.5), wide, draw.log_uniform(narrowest, BINS))
    return jnp.where(draw.chance(usual) & (narrowest < SAMPLES), SAMPLES, band)


def pulse(key: PRNGKeyArray, *, classes: tuple[str, ...]) -> dict[str, Array]:
    """Any member of a class, through any receiver."""
    keys = jax.random.split(key, 3)
    draw = Draws(keys[0], 512)
    label, kind = _choose(draw, classes)
    width = jnp.minimum(draw.uniform(jnp.where(draw.chance(0.2), 0.25, 0.6), 1.15), 1)
    w = benchmark.varied_waveform(keys[1], kind)
    w = w._replace(width=width, start=draw.uniform(0, 1 - width))
    w = _hops(draw, _code(draw, _sweep(draw, w)))
    centre, needed = _occupied(w)
    band = _passband(draw, needed, usual=0.1)
    place = draw.uniform(-0.5, 0.5) * jnp.maximum(band - needed, 0) * draw.chance(0.8)
    x = _transmit(draw, w._replace(carrier=place - centre))
    energy_db = jnp.where(draw.chance(0.75), draw.uniform(19, 35), draw.uniform(35, 70))
    return {"x": _receive(draw, keys[2], x, band=band, energy_db=energy_db), "label": label}


def _keyed(draw: Draws, key: PRNGKeyArray, band: Array) -> Complex[Array, " BINS"]:
    """Messages in on-off or pulse-position keying, each with a level and a phase of its own."""
    u = jnp.arange(BINS) / BINS
    slots = jnp.where(draw.chance(0.5), band * draw.uniform(0.8, 1), draw.log_uniform(16, band))
    bits = jax.random.uniform(key, (BINS + 1,))

    def at(time: Array) -> Array:
        slot = (time * slots).astype(int)
        return jnp.where(by_position, (bits[slot // 2] < 0.5) ^ (slot % 2 == 1), bits[slot] < duty)

    by_position, duty = draw.chance(0.65), draw.uniform(0.15, 0.6)
    # Samples that straddle two slots blur the keying until it is nearly a steady carrier.
    blur = draw.uniform(0, 0.5)
    level = (1 - blur) * at(u) + blur * at(u + 1 / slots)
    place = u * draw.log_uniform(0.7, 7) + draw.uniform(0, 0.3)
    message = place.astype(int)
    turns = (
        draw.uniform(count=8)[message] + (draw.uniform(-3, 3, 8) * draw.chance(0.5))[message] * u
    )
    on = place % 1 < draw.uniform(0.85, 1.05)
    return level * on * draw.uniform(0.6, 1, 8)[message] * jnp.exp(2j * jnp.pi * turns)


def other(key: PRNGKeyArray, *, classes: tuple[str, ...]) -> dict[str, Array]:
    """No radar pulse: noise, a burst of noise, or keyed messages. Its label follows the classes."""
    keys = jax.random.split(key, 4)
    draw, u = Draws(keys[0], 96), jnp.arange(BINS) / BINS
    is_noise = draw.chance(0.5)
    band = _passband(draw, 64.0, usual=jnp.where(is_noise, 0.45, 0.1))
    inside = jnp.abs(jnp.fft.fftfreq(BINS, 1 / BINS)) < draw.log_uniform(20, 20 + band / 2)
    burst = jnp.fft.ifft(jax.random.normal(keys[1], (BINS,), jnp.complex64) * inside)
    x = jnp.where(draw.chance(0.25), burst, _keyed(draw, keys[2], band))
    on = jnp.abs(u - 0.5) < draw.uniform(0.55, 1.1) / 2
    carrier = jnp.exp(2j * jnp.pi * 0.3 * draw.uniform(-1, 1) ** 3 * band * u)
    energy_db = jnp.where(is_noise, -60, draw.uniform(26, 60))
    spectrum = _receive(draw, keys[3], x * on * carrier, band=band, energy_db=energy_db)
    return {"x": spectrum, "label": jnp.array(len(classes))}
