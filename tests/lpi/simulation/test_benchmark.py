import jax
import jax.numpy as jnp
import numpy as np
import pytest
import signals

import lpi
from lpi import channel
from lpi.simulation import benchmark, codes
from lpi.simulation.waveforms import render

KEY = jax.random.key(0)
T = (np.arange(1200) + 0.5) / 200  # In µs, so that frequencies are in MHz.
U, HOP = T / 6, (T // 1.5).astype(int)
BARKER = np.array([1, 1, 1, -1, -1, 1, -1])
TONES = np.array([15, 80, 30, 50])[HOP]
TABLE_2 = {  # Instantaneous frequency and code.
    "CW": (20 + 0 * U, 1),
    "LFM": (20 + 40 * U, 1),
    "NLFM": (20 + 40 * U**2, 1),
    "4FSK": (TONES, 1),
    "BPSK": (20 + 0 * U, BARKER[(7 * U).astype(int)]),
    "QPSK": (20 + 0 * U, np.array([1j, 1, -1, -1j])[HOP]),
    "BPSK/LFM": (20 + 40 * U, BARKER[(7 * U).astype(int)]),
    "FSK/LFM": (TONES + 5 * (4 * U % 1), 1),
    "FSK/BPSK": (TONES, BARKER[(28 * U % 7).astype(int)]),
}


@pytest.mark.parametrize("name", lpi.NINE)
def test_the_fixed_nine_are_table_2(name):
    frequency, code = TABLE_2[name]
    expected = code * np.exp(2j * np.pi * np.cumsum(frequency) / 200)
    x = render(benchmark.fixed_waveform(jnp.array(lpi.NINE.index(name))), 1200)
    assert abs(np.vdot(expected, x)) / 1200 > 0.995


@pytest.mark.parametrize("through_channel", [False, True])
def test_snr_holds_under_vmap(through_channel):
    def power(key, snr_db):
        x = lpi.simulate_pulse(key, 1, snr_db, fixed=True, channel=through_channel)
        return jnp.mean(jnp.abs(x) ** 2)

    sweep = jax.jit(jax.vmap(jax.vmap(power, (0, None)), (None, 0)))
    powers = sweep(jax.random.split(KEY, 50), jnp.array([-10.0, 0, 10]))
    np.testing.assert_allclose(powers.mean(axis=1), [11, 2, 1.1], rtol=0.02)


def test_varied_pulses_fill_their_ranges():
    keys, kinds = jax.random.split(KEY, 19 * 200), jnp.arange(19 * 200) % 19
    w = jax.device_get(jax.jit(jax.vmap(benchmark.varied_waveform))(keys, kinds))

    def of(name, values):
        return values[lpi.NINETEEN.index(name) :: 19]

    for values, (low, high) in [
        (w.width, (0.7, 1)),
        (w.carrier / benchmark.MHZ, (10, 40)),
        (of("LFM", w.sweep) / benchmark.MHZ, (20, 50)),
        (of("4FSK", w.tones)[:, :4].max(axis=1) / 3 / benchmark.MHZ, (6, 15)),
    ]:
        assert [values.min(), values.max()] == pytest.approx([low, high], abs=0.03 * (high - low))
    assert np.max(w.start + w.width) <= 1
    assert set(of("BPSK", w.chips)) == {7, 11, 13}
    assert set(of("P2", w.chips)) == {16, 36, 64}
    assert set(of("Costas", w.hops)) == set(range(5, 11))
    for code, chips in zip(of("QPSK", w.code), of("QPSK", w.chips), strict=True):
        assert np.sum(np.round(np.diff(code[: int(chips)]) / (np.pi / 2)) % 2) >= 2


@pytest.mark.parametrize("chips", [3, 4, 5, 7, 11, 13])
def test_barker_sidelobes_are_at_most_one(chips):
    code = np.cos(codes.barker(jnp.array(chips))[:chips])
    assert np.abs(np.correlate(code, code, "full")[chips:]).max() == pytest.approx(1)


def test_polyphase_codes_have_perfect_periodic_autocorrelation():
    frank, p1, _, p3, p4 = np.asarray(codes.polyphase(jnp.arange(36.0), 36))
    for phases in (frank, p1, p3, p4):
        np.testing.assert_allclose(np.abs(np.fft.fft(np.exp(1j * phases))), 6, atol=1e-3)


@pytest.mark.parametrize("states", [2, 3, 4])
def test_polytime_codes_follow_an_independent_formula(states):
    found = codes.polytime(jnp.arange(997) / 997, 5, 23.3, states)
    for name, size, phases in zip(signals.POLYTIME, (5, 5, 23.3, 23.3), found, strict=True):
        expected = signals.polytime(name, 997, size, states)
        assert np.mean(np.abs(np.exp(1j * phases) - expected) < 1e-3) > 0.99


def test_every_costas_array_is_found():
    assert [len(codes.costas_arrays(n)) for n in range(5, 11)] == [40, 116, 200, 444, 760, 2160]
    row = np.asarray(codes.costas(jnp.array(10), jnp.array(0.999)))[:10]
    assert all(len(set(row[lag:] - row[:-lag])) == 10 - lag for lag in range(1, 10))


def test_quantisation_noise_is_a_twelfth_of_a_step_squared():
    x = jax.random.normal(KEY, (20000,), jnp.complex64)
    assert np.var(channel.quantise(x) - x) == pytest.approx(2 * (4 / 128) ** 2 / 12, rel=0.05)
