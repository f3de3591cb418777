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
from lpi.simulation import benchmark, codes, receivers, strangers
from lpi.simulation.benchmark import SAMPLE_RATE_HZ, SAMPLES
from lpi.simulation.codes import MAX_CHIPS, MAX_HOPS
from lpi.simulation.waveforms import (
    BINARY,
    NINE,
    POLYPHASE,
    POLYTIME,
    POWER,
    S_CURVE,
    SINE,
    SWEPT,
    TRIANGLE,
    Waveform,
    is_one_of,
    pulse_time,
    render,
)
from trisl_jax.draws import Draws

_WIDEST = 1150
"""The most bins that a sweep or a set of tones covers."""
_MOST_CHIPS = 640
"""In a whole record, so that each has two samples."""


def _choose(draw: Draws, classes: tuple[str, ...], *, nine: float) -> tuple[Array, Array]:
    """A label and its kind. Each of the paper's nine comes up `nine` times as often as another."""
    weights = np.array([nine if name in NINE else 1.0 for name in classes])
    label = jnp.sum(draw.uniform() >= np.cumsum(weights / weights.sum())[:-1])
    return label, jnp.array(benchmark.kinds_of(classes))[label]


def _hop_phases(draw: Draws) -> Array:
    """A synthesiser may or may not keep its phase across a hop."""
    return 2 * jnp.pi * (draw.uniform() + draw.uniform(count=MAX_HOPS) * draw.chance(0.5))


def benchmark_pulse(key: PRNGKeyArray, *, classes: tuple[str, ...]) -> dict[str, Array]:
    """The benchmark's varied pulses, mostly deep in noise. None is exactly one of Table 2."""
    keys = jax.random.split(key, 4)
    draw = Draws(keys[0], 8 + MAX_HOPS)
    label, kind = _choose(draw, classes, nine=2.0)
    w = benchmark.varied_waveform(keys[1], kind)
    x = render(w._replace(jumps=_hop_phases(draw)), SAMPLES)
    path = draw.uniform()
    is_strong, is_mild = path < 0.13, path > 0.92
    strong = channel.strong_multipath(keys[2], x, w.width * SAMPLES / 10)
    x = jnp.select([is_strong, is_mild], [strong, channel.multipath(keys[2], x, SAMPLE_RATE_HZ)], x)
    is_deep = draw.chance(jnp.where(is_strong, 0.15, 0.85))
    snr_db = jnp.where(is_deep, draw.uniform(-15, -7), draw.uniform(-7, 10))
    spectrum = jnp.fft.fftshift(jnp.fft.fft(channel.add_noise(keys[3], x, snr_db)))
    return {"x": jnp.pad(spectrum, (BINS - SAMPLES) // 2), "label": label}


def _sweep(draw: Draws, w: Waveform) -> Waveform:
    least = jnp.where(is_one_of(w.kind, "LFM"), 8, 20)
    span = jnp.where(draw.chance(0.4), draw.uniform(100, _WIDEST), draw.log_uniform(least, 400))
    curve = draw.integer(0, 3)
    shapes = [
        2 * draw.sign(),
        draw.uniform(1.6, 3.0) * draw.sign(),
        draw.uniform(0.95, 1.45),
        jnp.where(draw.chance(0.6), 0.5, draw.uniform(0.5, 1.0)),
    ]
    is_curved = is_one_of(w.kind, "NLFM")
    is_triangle = is_one_of(w.kind, "LFM") & draw.chance(0.25) & (span > 40)
    laws = [jnp.array([POWER, POWER, S_CURVE, SINE])[curve], jnp.array(TRIANGLE)]
    return w._replace(
        sweep=span * draw.sign() * is_one_of(w.kind, *SWEPT),
        law=jnp.select([is_curved, is_triangle], laws, POWER),
        shape=jnp.where(is_curved, jnp.stack(shapes)[curve], 1.0),
    )


def _keyed_code(draw: Draws, kind: Array) -> tuple[Array, Array]:
    """The chips and the phases of a Barker code, or of random symbols."""
    barker = jnp.array([3, 4, 5, 5, 7, 7, 7, 11, 11, 13, 13, 13])[draw.integer(0, 11)]
    barker = jnp.where(is_one_of(kind, "BPSK"), barker, jnp.maximum(barker, 5))
    known = codes.barker(barker)
    known = jnp.where(draw.chance(0.2), jnp.roll(known[::-1], barker), known)
    many = jnp.array([3, 6, 8, 8, 8, 16, 64])[draw.integer(0, 6)]
    states = jnp.select([is_one_of(kind, "QPSK"), is_one_of(kind, "MPSK")], [4, many], 2)
    is_long = draw.chance(0.25) & is_one_of(kind, "BPSK", "QPSK", "MPSK")
    fewest = jnp.where(is_one_of(kind, "QPSK"), 4, 7)
    chips = jnp.where(is_long, draw.log_integer(48, MAX_CHIPS), draw.log_uniform(fewest, 64) // 1)
    # Two odd steps in the first four chips show that no fewer states would do.
    steps = draw.integer(0, states - 1, MAX_CHIPS)
    odd = draw.integer(1, 2) + jnp.arange(2)
    random = 2 * jnp.pi * (jnp.cumsum(steps.at[odd].set(steps[odd] | 1)) % states) / states
    is_barker = is_one_of(kind, "FSK/BPSK") | (is_one_of(kind, *BINARY) & draw.chance(0.55))
    return jnp.where(is_barker, barker, chips), jnp.where(is_barker, known, random)


def _code(draw: Draws, w: Waveform) -> Waveform:
    order = jnp.where(draw.chance(0.7), draw.integer(3, 10), draw.log_integer(3, 20))
    length = jnp.where(draw.chance(0.4), order**2, draw.log_integer(9, 400))
    family = [is_one_of(w.kind, *BINARY, "QPSK", "MPSK"), is_one_of(w.kind, *POLYPHASE)]
    keyed = _keyed_code(draw, w.kind)
    polyphase = benchmark.polyphase_code(w.kind, order=order, length=length)
    return w._replace(
        chips=jnp.select(family, [keyed[0], polyphase[0]], 1.0),
        code=jnp.select(family, [keyed[1], polyphase[1]]),
        segments=draw.integer(4, 8),
        product=draw.log_uniform(8, 110),
        states=jnp.where(draw.chance(0.5), 2, draw.integer(3, 4)),
        mirror=jnp.where(draw.chance(0.25), -1.0, 1.0),
    )


def _hops(draw: Draws, w: Waveform) -> Waveform:
    hopped, place = jnp.asarray(w.hops) > 1, jnp.arange(MAX_HOPS)
    is_costas, is_stepped, is_binary = (is_one_of(w.kind, k) for k in ("Costas", "Stepped", "2FSK"))
    most = jnp.where(is_one_of(w.kind, "4FSK", "2FSK"), MAX_HOPS, 8)
    longer = jnp.where(draw.chance(0.4 + 0.4 * is_binary), draw.log_uniform(5, most) // 1, 4)
    hops = jnp.select([~hopped | is_costas, is_stepped], [w.hops, draw.log_integer(6, 32)], longer)
    levels = jnp.cumsum(jnp.where(draw.chance(0.5), 1, draw.uniform(0.4, 1.6, 4)))
    visits = jnp.concatenate([jnp.arange(4), draw.integer(0, 3, MAX_HOPS - 4)])
    visits = visits[draw.order(hops, MAX_HOPS)]
    cases = [w.tones, place * draw.sign(), visits % 2]
    tones = jnp.select([is_costas, is_stepped, is_binary], cases, levels[visits])
    tones = jnp.where(place < hops, tones - tones[0], 0)
    # Close tones lie one hop's bandwidth apart, or a little less.
    gaps = jnp.select([is_costas | is_stepped, is_binary], [hops - 1, 1], 3 * jnp.sqrt(w.chips))
    orthogonal = jnp.minimum(hops / w.width * gaps, _WIDEST)
    span = draw.log_uniform(0.7 * orthogonal, _WIDEST)
    span = jnp.where(draw.chance(0.15) & ~is_one_of(w.kind, "FSK/LFM"), orthogonal, span)
    rise = draw.log_uniform(3 * hops, jnp.maximum(span / 2.5, 6 * hops)) * jnp.sign(w.sweep)
    return w._replace(
        hops=hops,
        tones=tones / (jnp.ptp(tones) + 1e-6) * span * hopped,
        sweep=jnp.where(hopped, rise, w.sweep),
        jumps=_hop_phases(draw),
    )


def _chip_count(w: Waveform) -> Array:
    """The chips of one period, or as many as would need a polytime code's band."""
    polytime = jnp.where(is_one_of(w.kind, "T1", "T2"), jnp.square(w.segments), w.product)
    return jnp.where(is_one_of(w.kind, *POLYTIME), 1.3 * polytime, w.chips * w.hops)


def _repeats(draw: Draws, w: Waveform) -> Waveform:
    """Sends the waveform several times. A record that it fills may start and end anywhere."""
    most = jnp.select(
        [is_one_of(w.kind, "LFM"), is_one_of(w.kind, "Costas", "Stepped")],
        [
            jnp.minimum(jnp.abs(w.sweep) * w.width / (8 + 12 * (w.law == TRIANGLE)), 100),
            jnp.minimum(jnp.ptp(w.tones) * w.width / jnp.square(w.hops), 4),
        ],
        jnp.minimum(_MOST_CHIPS * w.width / _chip_count(w), 8),
    )
    may_repeat = is_one_of(w.kind, "LFM", "Costas", "Stepped", "BPSK", *POLYPHASE, *POLYTIME)
    is_repeated = may_repeat & (most >= 2) & draw.chance(0.4)
    periods = jnp.where(is_repeated, draw.log_uniform(2, jnp.maximum(most, 2) + 1) // 1, 1)
    fills = jnp.asarray(w.width) == 1
    is_clipped = fills & may_repeat & (_chip_count(w) != 3) & draw.chance(0.45)
    is_running = is_clipped & is_repeated & draw.chance(0.5)
    return w._replace(
        periods=periods - is_clipped * draw.uniform(0, jnp.where(is_repeated, 0.9, 0.2)),
        offset=is_running * draw.uniform(),
        slip=draw.chance(0.5) * is_one_of(w.kind, "LFM") * draw.uniform(0, 2 * jnp.pi),
    )


def _occupied(w: Waveform) -> tuple[Array, Array]:
    """The centre and the width of the band that a waveform needs, around its carrier."""
    low, high = w.tones.min() + jnp.minimum(w.sweep, 0), w.tones.max() + jnp.maximum(w.sweep, 0)
    return (low + high) / 2, high - low + 1.6 * _chip_count(w) * w.periods / w.width


def _transmit(draw: Draws, w: Waveform) -> Complex[Array, " BINS"]:
    """The pulse with a real transmitter's slow edges, droop, taper, ripple and phase wander."""
    u, _ = pulse_time(w, BINS)
    edge = jnp.where(draw.chance(0.4), draw.log_uniform(0.003, 0.12), 1e-6)
    edges = jnp.minimum(jnp.minimum(u, 1 - u) / edge, 1)
    droop = jnp.exp(-0.4 * draw.uniform() ** 3 * u)
    is_chirp = is_one_of(w.kind, "LFM", "NLFM")
    taper = draw.chance(0.03 + 0.12 * is_chirp) * draw.uniform(0.3, 1) * jnp.cos(jnp.pi * u) ** 2
    ripple = draw.chance(0.15 * is_chirp) * draw.uniform(0, 0.4)
    ripple *= jnp.sin(2 * jnp.pi * (draw.log_uniform(1, 12) * u + draw.uniform()))
    wander = jnp.sin(2 * jnp.pi * (draw.uniform(0.5, 3) * u + draw.uniform()))
    # A long sweep is never quite linear.
    bend = draw.uniform(-1, 1) ** 3 * 0.006 * jnp.abs(w.sweep) * (2 * u - 1) ** 3
    phase = 0.4 * draw.uniform() ** 4 * wander + bend
    return render(w, BINS) * edges * droop * (1 - taper) * (1 + ripple) * jnp.exp(1j * phase)


def pulse(key: PRNGKeyArray, *, classes: tuple[str, ...]) -> dict[str, Array]:
    """Any member of a class, through any receiver."""
    keys = jax.random.split(key, 4)
    draw = Draws(keys[0], MAX_CHIPS + 3 * MAX_HOPS + 128)
    label, kind = _choose(draw, classes, nine=1.1)
    width = jnp.minimum(draw.uniform(jnp.where(draw.chance(0.15), 0.25, 0.6), 1.3), 1)
    w = benchmark.varied_waveform(keys[1], kind)
    w = w._replace(width=width, start=draw.uniform(0, 1 - width))
    w = _repeats(draw, _hops(draw, _code(draw, _sweep(draw, w))))
    centre, needed = _occupied(w)
    band = receivers.passband(draw, needed, usual=0.1)
    place = draw.uniform(-0.5, 0.5) * jnp.maximum(band - needed, 0) * draw.chance(0.8)
    x = _transmit(draw, w._replace(carrier=place - centre))
    has_echoes = draw.chance(0.15)
    echoed = channel.strong_multipath(keys[3], x, width * BINS * draw.uniform(0.02, 0.11))
    # A record that is weak is mostly short as well: a long one would not have been noticed.
    weakest = jnp.where(has_echoes, 22, jnp.where(band < BINS / 2, 15, 18))
    energy_db = jnp.where(draw.chance(0.7), draw.uniform(weakest, 35), draw.uniform(35, 65))
    x = jnp.where(has_echoes, echoed, x)
    return {
        "x": receivers.receive(draw, keys[2], x, band=band, energy_db=energy_db),
        "label": label,
    }


def other(key: PRNGKeyArray, *, classes: tuple[str, ...]) -> dict[str, Array]:
    """No radar pulse: noise, or a signal of no class. Its label follows the classes."""
    keys = jax.random.split(key, 3)
    draw, u = Draws(keys[0], 64), jnp.arange(BINS) / BINS
    is_noise = draw.chance(0.35)
    band = receivers.passband(draw, 64.0, usual=jnp.where(is_noise, 0.45, 0.1))
    on = jnp.abs(u - 0.5) < draw.uniform(0.55, 1.4) / 2
    carrier = jnp.exp(2j * jnp.pi * 0.35 * draw.uniform(-1, 1) ** 3 * band * u)
    x = strangers.stranger(keys[1], band) * on * carrier
    energy_db = jnp.where(is_noise, -60, draw.uniform(28, 58))
    spectrum = receivers.receive(draw, keys[2], x, band=band, energy_db=energy_db)
    return {"x": spectrum, "label": jnp.array(len(classes))}
