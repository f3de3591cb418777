import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from lpi.detection import boxes, search
from lpi.records import MIN_SAMPLES

BARKER = np.array([1, 1, 1, 1, 1, -1, -1, 1, 1, -1, 1, -1, 1])


def noise(samples, seed=0):
    return np.random.default_rng(seed).normal(size=2 * samples).view(complex) / np.sqrt(2)


def sweep(frequencies, snr_db):
    return 10 ** (snr_db / 20) * np.exp(2j * np.pi * np.cumsum(frequencies))


def tone(samples, snr_db, frequency=0.1234):
    return sweep(np.full(samples, frequency), snr_db)


def chirp(samples, snr_db):
    return sweep(np.linspace(0.05, 0.3, samples), snr_db)


def hops(samples, snr_db):
    return sweep(np.repeat([0.2, -0.3, 0.05, 0.4], samples // 4), snr_db)


def barker(samples, snr_db):
    return tone(samples, snr_db) * BARKER[np.arange(samples) * 13 // samples]


def place(background, pulse, starts):
    iq = background.astype(complex)
    for start in starts:
        iq[start : start + len(pulse)] += pulse
    return iq


def find(iq):
    return list(search.find_pulses(iq, sample_rate_hz=1e6))


def spans(iq):
    return np.array([p.decimation * (p.offset + np.array([0, len(p.iq)])) for p in find(iq)])


def with_margins(starts, samples):
    return np.add.outer(starts, [-(margin := max(0.1 * samples, 28)), samples + margin])


@pytest.mark.parametrize("waveform", [tone, chirp, hops, barker])
@pytest.mark.parametrize(("snr_db", "tolerance"), [(-7, 300), (0, 100), (40, 12)])
def test_each_pulse_is_found_once_with_a_margin(waveform, snr_db, tolerance):
    starts = [3_000, 9_000, 20_011]
    found = spans(place(noise(30_000), waveform(1_200, snr_db), starts))
    np.testing.assert_allclose(found, with_margins(starts, 1_200), atol=tolerance)


@pytest.mark.parametrize("samples", [8, 128, 30_000])
def test_the_shortest_and_longest_pulses(samples):
    found = spans(place(noise(120_000), chirp(samples, 15), [20_000]))
    np.testing.assert_allclose(found, with_margins([20_000], samples), atol=12)


def test_strong_pulses_close_together_stay_apart():
    starts = np.arange(500, 19_000, 200)
    found = spans(place(noise(20_000), tone(100, 20), starts))
    np.testing.assert_allclose(found, with_margins(starts, 100), atol=8)


def test_a_weak_carrier_is_no_sidelobe_of_a_strong_one():
    found = find(noise(30_000) + tone(30_000, 30) + tone(30_000, 5, frequency=-0.3))
    assert sorted(pulse.tuned_hz for pulse in found) == pytest.approx([-3e5, 123_400], abs=100)


def test_the_lines_of_a_dense_train_are_no_carrier():
    starts = np.arange(100, 59_000, 400)
    assert len(find(place(noise(60_000), chirp(200, 20), starts))) == len(starts)


@pytest.mark.parametrize("snr_db", [20, 40])
def test_a_tapered_pulse_is_one_pulse(snr_db):
    assert len(find(place(noise(20_000), chirp(3_000, snr_db) * np.hamming(3_000), [9_000]))) == 1


def test_a_pulse_comes_with_its_own_samples_and_tuning():
    iq = place(noise(10_000), chirp(1_000, 10), [4_000]).astype(np.complex64)
    (pulse,) = search.find_pulses(iq, sample_rate_hz=2e6, tuned_hz=9e9)
    np.testing.assert_array_equal(pulse.iq, iq[pulse.offset :][: len(pulse.iq)])
    assert (pulse.sample_rate_hz, pulse.tuned_hz) == (2e6, 9e9)


def test_real_recordings_stay_real():
    (pulse,) = find(place(noise(20_000), chirp(1_200, 3), [5_000]).real + 4)
    assert pulse.iq.dtype == np.float32
    assert pulse.offset == pytest.approx(4_880, abs=60)
    assert pulse.iq.mean() == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda x: x, id="white"),
        pytest.param(lambda x: x * 10 ** (np.sin(np.arange(len(x)) / 2e4) / 2), id="drift"),
        pytest.param(lambda x: x * np.where(np.arange(len(x)) < 70_000, 1, 5), id="step"),
        pytest.param(lambda x: signal.lfilter([1], [1, -0.9], x), id="coloured"),
        pytest.param(lambda x: signal.lfilter([1], [1, -0.9], x.real), id="real"),
        pytest.param(lambda x: signal.lfilter(*signal.butter(8, 0.3), x), id="filtered"),
        pytest.param(lambda x: np.sign(x.real) + 1j * np.sign(x.imag), id="one-bit"),
        pytest.param(np.real, id="real and white"),
        pytest.param(lambda x: x + 10, id="dc"),
        pytest.param(lambda x: x * 0, id="zeros"),
    ],
)
def test_noise_gives_nothing(spoil):
    assert find(spoil(noise(150_000))) == []


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_units_do_not_matter(scale):
    iq = place(noise(10_000), chirp(1_000, 5), [4_000])
    np.testing.assert_array_equal(spans(iq * scale), spans(iq))


@pytest.mark.parametrize(
    ("frequencies", "snr_db"),
    [
        pytest.param(np.zeros(60_000), 20, id="dc"),
        pytest.param(np.full(60_000, 0.17), 30, id="tone"),
        pytest.param(-0.2 + 0.002 * np.sin(np.arange(60_000) / 500), 20, id="fm"),
    ],
)
def test_an_interferer_is_reported_once_and_taken_out_of_the_pulses(frequencies, snr_db):
    starts = [10_000, 30_000, 45_000]
    clean = place(noise(60_000), chirp(1_200, 0), starts)
    found = find(clean + sweep(frequencies, snr_db))
    pulses = [pulse for pulse in found if not pulse.whole]
    assert len(found) - len(pulses) == frequencies.any()  # A DC offset is no signal.
    assert [pulse.offset for pulse in pulses] == pytest.approx(np.subtract(starts, 120), abs=100)
    for pulse in pulses:
        assert np.mean(np.abs(pulse.iq) ** 2) < 2.1


def test_a_pulse_at_0_hz_outlives_a_dc_offset():
    (pulse,) = find(place(noise(30_000), np.full(1_000, 30), [9_000]) + 3j)
    assert pulse.iq[200:-200].mean() == pytest.approx(30, abs=0.2)


@pytest.mark.parametrize("waveform", [tone, chirp, hops, barker])
@pytest.mark.parametrize(("samples", "margin"), [(1_200, 0), (3_000, 40), (20_000, 300)])
def test_a_file_that_is_nearly_all_one_pulse(waveform, samples, margin):
    iq = place(noise(samples + 2 * margin), waveform(samples, 25), [margin])
    np.testing.assert_allclose(spans(iq), [[0, len(iq)]], atol=32)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(search, "BLOCK_SAMPLES", 2**17 + 2**15)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("bandwidth", [0, 0.02, 0.4])
def test_a_continuous_signal_is_one_report_over_many_blocks(bandwidth):
    iq = noise(400_000) + sweep(0.03 + bandwidth * (np.arange(400_000) % 5_000) / 5_000, 10)
    (pulse,) = find(iq)
    assert pulse.whole[:3] == (pytest.approx(0, abs=1e-4), pytest.approx(0.4, abs=2e-4), True)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("shift", [-1_200, -600, 0])
def test_pulses_across_block_boundaries_are_found_once(shift):
    blocks = list(search._blocks(300_000))
    edges = {edge for a, b in blocks for edge in (a, b, a + search.BLOCK_SAMPLES)}
    starts = np.array(sorted(edges - {0, 300_000})) + shift
    found = spans(place(noise(300_000), chirp(1_200, 10), starts))
    assert len(blocks) >= 3
    np.testing.assert_allclose(found, with_margins(starts, 1_200), atol=24)


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=9), st.sampled_from([0.5, 2.5, 7.5]))
def test_best_spans_match_a_search_of_every_choice(scores, cost):
    def total(is_on):
        return np.dot(is_on, scores) - cost * np.sum(np.diff(is_on, prepend=0) == 1)

    chosen = np.zeros(len(scores), int)
    for start, stop in boxes.best_spans(np.array(scores, float), cost):
        chosen[start:stop] = 1
    assert total(chosen) == max(map(total, itertools.product((0, 1), repeat=len(scores))))


@given(
    length=st.integers(MIN_SAMPLES, 9_000),
    bursts=st.lists(st.tuples(st.floats(0, 1), st.integers(1, 3_000)), max_size=4),
    noise_level=st.sampled_from([0, 1]),
)
def test_any_recording_gives_ordered_pulses_inside_it(length, bursts, noise_level):
    iq = noise_level * noise(length)
    for position, samples in bursts:
        part = iq[int(position * length) :][:samples]
        part += chirp(len(part), 20)
    pulses = find(iq)
    starts = [pulse.offset * pulse.decimation for pulse in pulses]
    assert starts == sorted(starts)
    for start, pulse in zip(starts, pulses, strict=True):
        assert MIN_SAMPLES <= len(pulse.iq) <= (length - start) / pulse.decimation
        assert np.isfinite(pulse.iq).all()


def test_a_slow_sweep_that_lingers_in_a_band_is_one_report():
    law = 1 - abs(2 * (np.arange(820_000) / 257_000 % 1) - 1)
    x = noise(len(law)) + sweep(0.148 + 0.115 * law, 0)
    (pulse,) = search.find_pulses(x, sample_rate_hz=1.0)
    assert (pulse.whole.sweep.period, pulse.whole.sweep.band) == pytest.approx((257e3, 0.115), 0.01)


def test_the_excerpt_of_a_slow_triangle_holds_no_turn():
    law = 1 - abs(2 * ((np.arange(315_000) / 124_000 + 0.27) % 1) - 1)
    (pulse,) = search.find_pulses(noise(len(law)) + sweep(0.075 * law, 0), sample_rate_hz=1.0)
    held = law[round(pulse.offset * pulse.decimation) :][: round(len(pulse.iq) * pulse.decimation)]
    assert len(set(np.sign(np.diff(held)))) == 1


def quantised(iq):
    return np.round(iq.real) + 1j * np.round(iq.imag)


@pytest.mark.parametrize("offset", [0, 0.5 + 0.5j])
@pytest.mark.parametrize("deviation", [0.18, 0.22, 0.3])
def test_noise_under_a_step_of_the_quantiser_is_no_pulse(deviation, offset):
    iq = quantised(place(deviation * noise(100_000), chirp(1500, 26), [30_000])) + offset
    assert spans(iq) == pytest.approx(with_margins([30_000], 1500), abs=20)


@pytest.mark.parametrize("part", [np.asarray, np.real])
def test_a_pulse_is_cut_out_without_the_dither(part):
    iq = part(quantised(place(0.25 * noise(100_000), chirp(1500, 26), [30_000])))
    (pulse,) = find(iq)
    assert pulse.iq == pytest.approx(iq[pulse.offset :][: len(pulse.iq)], abs=1e-3)


@pytest.mark.parametrize(
    ("steady", "signals"),
    [(np.full(100_000, 0.5 + 0.5j), 0), (tone(100_000, 0), 1), (tone(100_000, 0).real, 1)],
    ids=["offset", "tone", "real tone"],
)
def test_a_steady_signal_without_noise_leaves_nothing_behind(steady, signals):
    assert len(find(steady)) == signals


@pytest.mark.parametrize("seed", range(4))
def test_a_short_last_hop_stays_with_its_pulse(seed):
    costas = sweep(np.repeat([0.094, 0.082, 0.13, 0.106, 0.118, 0.07], 139), 25)
    assert len(find(place(noise(20_000, seed), costas, [6000]))) == 1


def test_two_close_polyphase_pulses_are_two_boxes():
    chips = np.arange(512) // 8
    p4 = tone(512, 20, 0.2) * np.exp(1j * np.pi * (chips**2 / 64 - chips))
    assert len(find(place(noise(20_000), p4, [6000, 6612]))) == 2


@pytest.mark.parametrize("seed", range(4))
def test_a_real_recording_has_no_signal_below_zero(seed):
    iq = place(noise(20_000, seed), barker(1300, 20), [6000]).real
    assert [pulse.whole for pulse in find(iq)] == [None]


def test_in_a_dense_recording_each_pulse_is_compared_only_with_its_neighbours(monkeypatch):
    compared, overlap = itertools.count(), boxes.Box.overlap
    monkeypatch.setattr(boxes.Box, "overlap", lambda *pair: (next(compared), overlap(*pair))[1])
    x = place(noise(100_000), tone(100, 20), range(200, 100_000, 500))
    assert len(list(search.find_pulses(x, sample_rate_hz=1.0))) == 200
    assert next(compared) < 200 * 20
