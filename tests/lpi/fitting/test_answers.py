"""Fits alone, on the signals of benchmarks/signals.py. The network's proposals are made up."""

import numpy as np
import pytest
import signals
from hypothesis import given
from hypothesis import strategies as st

import lpi
from lpi.fitting.answers import examine
from lpi.records import Pulse
from lpi.simulation.waveforms import CLASSES


def answer(x, proposed, *, sure=0.95, among=CLASSES):
    proposals = dict.fromkeys(CLASSES, (1 - sure) / len(CLASSES)) | {proposed: sure}
    found = examine(Pulse(x.astype(np.complex64), 1.0), proposals, is_radar=True, among=among)
    chances, known, _ = found.choice
    return {"label": max(chances, key=chances.get) if known else "unknown", **found.measurements()}


def noisy(x, snr_db=10.0, seed=0, **options):
    return signals.received(
        np.random.default_rng(seed),
        signals.Sent(x, (), {}),
        snr_db,
        **{"samples": len(x)} | options,
    )


def tone(frequency, samples):
    return signals.from_frequency(np.full(samples, frequency))


def chirp(samples=1000):
    return signals.from_frequency(np.linspace(-0.1, 0.2, samples))


@pytest.mark.parametrize("name", signals.EVERY)
def test_every_class_gives_its_numbers(name):
    rng = np.random.default_rng(CLASSES.index(name))
    sent = signals.varied(rng, name)
    record = answer(signals.received(rng, sent, 10, samples=1200), name)
    assert record["label"] == name
    assert {key: record[key] for key in sent.numbers} == pytest.approx(sent.numbers, rel=0.02)
    assert record["width_s"] == pytest.approx(len(sent.x), rel=0.01)
    assert (record["snr_db"], record["fit"]) == (
        pytest.approx(10, abs=0.6),
        pytest.approx(1, abs=0.02),
    )


@pytest.mark.parametrize(
    ("name", "chips", "times", "mirrored"),
    [("Frank", 64, 4, False), ("Frank", 256, 1, False), ("P4", 64, 1, True), ("P3", 37, 3, False)],
)
def test_a_fit_overrules_a_network_that_takes_a_code_for_a_chirp(name, chips, times, mirrored):
    code = signals.polyphase(name, chips)
    x = np.repeat(np.tile(code.conj() if mirrored else code, times), 4)
    record = answer(noisy(x * tone(0.1, len(x))), "LFM", sure=0.999)
    assert (record["label"], record["chips"], record["mirrored"]) == (name, chips, mirrored)
    assert record["period_s"] == pytest.approx(4 * chips, rel=0.002)


@pytest.mark.parametrize(
    ("shape", "periods"), [("up", 6.2), ("down", 2), ("triangle", 1), ("triangle", 3.4)]
)
def test_a_repeated_sweep_gives_the_numbers_of_one(shape, periods):
    period = 1200 / periods
    u = np.arange(1200) / period % 1
    law = {"up": u, "down": 1 - u, "triangle": 1 - abs(2 * u - 1)}[shape]
    record = answer(noisy(signals.from_frequency(0.3 * law - 0.05)), "LFM")
    assert (record["label"], record["shape"]) == ("LFM", shape)
    found = [record[key] for key in ("bandwidth_hz", "center_hz", "period_s")]
    assert found == pytest.approx([0.3, 0.1, period], rel=0.02)


def test_a_binary_code_is_read_once_however_often_it_is_sent():
    x = np.repeat(np.tile(signals.barker(13), 3), 9) * tone(-0.2, 351)
    record = answer(noisy(x), "QPSK")
    assert (record["label"], record["code"]) == ("BPSK", [0, 0, 0, 0, 0, 1, 1, 0, 0, 1, 0, 1, 0])


@pytest.mark.parametrize("name", ["Frank", "P4", "BPSK"])
def test_a_code_whose_carrier_starts_anew_in_each_period(name):
    code = signals.barker(13) if name == "BPSK" else signals.polyphase(name, 36)
    record = answer(noisy(np.tile(np.repeat(code, 7) * tone(0.137, 7 * len(code)), 5)), name)
    assert (record["label"], record["chips"]) == (name, len(code))
    assert record["center_hz"] == pytest.approx(0.137, abs=3e-4)


def test_a_binary_code_whose_phase_turns_slowly():
    phases = np.convolve(np.repeat(signals.barker(13) < 0, 40), np.ones(10) / 10, "same")
    record = answer(noisy(np.exp(1j * np.pi * phases) * tone(0.09, 520), 30), "BPSK")
    assert (record["label"], record["chips"]) == ("BPSK", 13)


def test_a_long_costas_code_that_the_record_meets_in_its_middle():
    tones = np.tile(0.04 * np.array([4, 7, 1, 6, 5, 2, 3]), 10)
    record = answer(
        noisy(signals.from_frequency(np.repeat(tones, 500))[1116:][:20_000], 15), "4FSK"
    )
    assert (record["label"], record["period_s"]) == ("Costas", pytest.approx(3500, rel=0.002))


def test_tones_come_in_the_order_sent():
    tones = 0.05 + 0.02 * np.array([2, 1, 5, 3, 4, 0])
    record = answer(noisy(signals.from_frequency(np.repeat(tones, 150))), "4FSK")
    assert (record["label"], record["tones_hz"]) == ("Costas", pytest.approx(tones, abs=3e-4))


@pytest.mark.parametrize(
    "envelope",
    [np.hamming(1000), 1 + 0.3 * np.sin(np.arange(1000) / 20), np.exp(-np.arange(1000) / 1500)],
    ids=["taper", "ripple", "droop"],
)
def test_a_chirp_with_an_envelope_stays_a_chirp(envelope):
    record = answer(noisy(chirp() * envelope, 30, samples=1200), "LFM")
    assert (record["label"], record["bandwidth_hz"]) == ("LFM", pytest.approx(0.3, rel=0.03))


@pytest.mark.parametrize("snr_db", [-3, 20])
@pytest.mark.parametrize("band", [0.5, 1.0])
def test_the_snr_counts_the_noise_that_is_there(snr_db, band):
    record = answer(noisy(chirp(), snr_db, noise_band=band), "LFM")
    assert record["snr_db"] == pytest.approx(snr_db, abs=0.6)


def test_an_echo_and_an_offset_change_no_number():
    x = np.pad(chirp(), (60, 140))
    record = answer(noisy(x + 0.6j * np.roll(x, 70), 20) + 0.5, "LFM")
    assert (record["label"], record["start_s"]) == ("LFM", pytest.approx(60, abs=3))
    assert record["bandwidth_hz"] == pytest.approx(0.3, rel=0.01)


def test_a_number_that_the_snr_cannot_support_is_none():
    record = answer(noisy(chirp(), -11, samples=1200), "LFM")
    assert (record["bandwidth_hz"], record["period_s"]) == (None, None)
    assert record["chirp_rate_hz_per_s"] == pytest.approx(0.3 / 1000, rel=0.01)


@pytest.mark.parametrize(
    ("x", "proposed"),
    [
        (signals.from_frequency(0.08 * np.sin(np.arange(1200) / 30)), "LFM"),
        (tone(0.1, 1200) * (1 + 0.7 * np.sin(np.arange(1200) / 9)), "CW"),
        (signals.from_frequency(np.repeat(np.cos(2.0 ** np.arange(12)) / 4, 100)), "Costas"),
        (
            np.repeat(np.random.default_rng(0).choice([-3, -1, 1, 3], (60, 2)) @ [1, 1j], 20) / 3,
            "QPSK",
        ),
    ],
    ids=["FM", "AM", "uneven hops", "QAM"],
)
def test_a_signal_of_no_class_is_unknown_whatever_the_network_says(x, proposed):
    assert answer(noisy(x, 15), proposed, sure=0.8)["label"] == "unknown"


def test_candidates_settle_a_close_call_but_do_not_name_another_signal():
    p4 = np.repeat(signals.polyphase("P4", 36), 20)
    assert answer(noisy(p4, -3), "P1", among=("LFM", "P4"))["label"] == "P4"
    barker = np.repeat(signals.barker(13), 60) * tone(0.1, 780)
    assert answer(noisy(barker), "BPSK", among=("LFM", "P4"))["label"] == "unknown"


@given(st.integers(32, 150), st.integers(0, 2**32), st.sampled_from(CLASSES), st.floats(0, 1))
def test_any_samples_give_finite_numbers(samples, seed, proposed, share):
    rng = np.random.default_rng(seed)
    x = (rng.integers(-2, 3, (samples, 2)) @ [1, 1j]) * (rng.random(samples) < share)
    numbers = [v for v in answer(x, proposed).values() if isinstance(v, float)]
    assert np.isfinite(numbers).all()


def test_a_pulse_too_weak_to_fit_still_has_its_closest_class():
    rngs = [np.random.default_rng([7, seed]) for seed in range(6)]
    pulses = [signals.received(rng, signals.varied(rng, "T4"), -11, samples=1200) for rng in rngs]
    records = lpi.predict(np.stack(pulses), sample_rate_hz=1.0)
    assert "CW" not in [record["closest"] for record in records]
    assert sum(record["closest"] == "T4" for record in records) >= 4


@pytest.mark.parametrize("width", [1, 2, 4, 7])
def test_every_class_can_be_tried_on_a_few_samples(width):
    x = np.random.default_rng(width).normal(size=(200, 2)) @ [1, 1j]
    x[90 : 90 + width] += 300
    for label in ("NLFM", "MPSK", "FSK/LFM", "FSK/BPSK", "P1", "T3"):
        (record,) = lpi.predict(x, sample_rate_hz=1.0, classes=[label])
        assert record["width_s"] == pytest.approx(width, abs=1)


def test_a_fit_with_slight_evidence_leaves_no_certainty():
    proposals = dict.fromkeys(CLASSES, 1e-9) | {"LFM": 1.0}
    pulse = Pulse(noisy(chirp(), -17.0).astype(np.complex64), 1.0)
    assert examine(pulse, proposals, is_radar=True, among=CLASSES).choice.chances["LFM"] < 0.9


@pytest.mark.parametrize("code", [[0, 0, 1], [0, 1, 1]])
def test_barker_3_that_fills_its_record_has_three_chips(code):
    for seed in range(8):
        x = np.repeat(1 - 2 * np.array(code), 33) * tone(0.07 * seed - 0.25, 99)
        record = answer(noisy(x, 5, seed), "BPSK")
        assert (record["code"], record["period_s"]) == (code, pytest.approx(99, rel=0.02))
