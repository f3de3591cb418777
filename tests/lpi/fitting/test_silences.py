import numpy as np
import pytest
import recordings
import scipy
import signals

import lpi
from trisl_jax import configs


def tone(samples, frequency=0.1):
    return np.exp(2j * np.pi * frequency * np.arange(samples))


def chirp(samples):
    return signals.from_frequency(np.linspace(0.1, 0.2, samples))


def barker(samples):
    return tone(samples) * signals.barker(13)[np.arange(samples) * 13 // samples]


def recording(parts, snr_db):
    x = signals.noise(np.random.default_rng(0), 20_000) * 10 ** (-snr_db / 20)
    for start, pulse in parts.items():
        x[start : start + len(pulse)] += pulse
    return x


def answers(x, model="waveforms"):
    records = lpi.predict(lpi.find_pulses(x, sample_rate_hz=1.0), model)
    return [(own["label"], own["start_s"], own["width_s"]) for own in records]


def near(label, start, width, tolerance=30):
    return label, pytest.approx(start, abs=tolerance), pytest.approx(width, abs=tolerance)


@pytest.mark.parametrize(
    ("label", "make", "gap", "snr_db"),
    [
        ("CW", tone, 20, 20),
        ("LFM", chirp, 20, 10),
        ("BPSK", barker, 20, 20),
        ("LFM", chirp, 300, -7),
        ("BPSK", barker, 400, -6),
    ],
)
def test_pulses_with_a_short_silence_between_them_are_two(label, make, gap, snr_db):
    x = recording({5000: make(1040), 6040 + gap: 1j * make(1040)}, snr_db)
    assert answers(x) == [near(label, 5000, 1040), near(label, 6040 + gap, 1040)]


def test_a_row_keeps_one_record_with_the_later_pulse_inside():
    x = recording({50: tone(500), 570: chirp(500)}, 15)[None, :1120].repeat(2, axis=0)
    first, _ = lpi.predict(x, sample_rate_hz=1.0)
    assert [own["label"] for own in (first, *first["overlapping"])] == ["CW", "LFM"]


@pytest.mark.parametrize("snr_db", [6, 10, 25])
def test_the_dips_of_a_filtered_code_are_no_silences(snr_db):
    code = scipy.ndimage.uniform_filter1d(np.repeat(signals.barker(13).real, 70).astype(float), 25)
    assert answers(recording({5000: code * tone(910)}, snr_db)) == [near("BPSK", 5000, 910)]


@pytest.mark.parametrize("seed", range(4))
def test_a_barker_code_through_a_filter_as_narrow_as_its_chip_rate_keeps_its_chips(seed):
    code = np.convolve(
        np.repeat(signals.barker(13).real, 40), scipy.signal.firwin(81, 1 / 20), "same"
    )
    x = np.pad(code * tone(520), 50) + 0.3 * signals.noise(np.random.default_rng(seed), 620)
    (record,) = lpi.predict(x, sample_rate_hz=1.0)
    assert (record["label"], record["chips"]) == ("BPSK", 13)


def test_an_echo_that_cancels_a_code_after_each_reversal_makes_no_silences():
    x = recording({5000: barker(1300), 5030: 0.8 * barker(1300)}, 10)
    assert answers(x) == [near("BPSK", 5000, 1300)]


def test_the_weak_symbols_of_qam_are_no_silences():
    rng = np.random.default_rng([3, 73])
    x = signals.received(rng, signals.stranger(rng, "QAM"), rng.uniform(5, 25))
    assert [own["label"] for own in lpi.predict(x, sample_rate_hz=1.0)] == ["unknown"]


def test_the_swings_of_narrow_noise_are_no_silences():
    rng = np.random.default_rng(0)
    rows = [
        chirp(1500) * tone(1500, -0.15) + 0.6 * signals.noise(rng, 1500, 0.15) for _ in range(8)
    ]
    records = lpi.predict(np.stack(rows), sample_rate_hz=1.0)
    assert [(own["closest"], "overlapping" in own) for own in records] == [("LFM", False)] * 8


def test_a_pulse_that_goes_on_under_a_far_stronger_ones_sidelobes_gets_no_wrong_answer():
    found = answers(recording({5000: barker(260), 4800: 0.1 * tone(1500, 0.13)}, 40))
    named = [own for own in found if own[0] != "unknown"]
    assert named == [near("BPSK", 5000, 260, 2)]
    assert len(found) > 1


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(104, id="a gap that a lower rate would smear"),
        pytest.param(16, id="neighbours whose bands just touch"),
        pytest.param(46, id="hops that were found as two chains"),
    ],
)
def test_pulses_in_company_are_each_reported_once(seed):
    x, truths = recordings.close_pulses(np.random.default_rng([77, 0, seed]))
    assert answers(x) == [near(*truth[:3], 5) for truth in truths]


def test_a_strong_pulses_sidelobes_do_not_lengthen_a_weak_one():
    x, truths = recordings.beside_a_strong_pulse(np.random.default_rng([77, 1, 212]))
    expected = [near(*truth[:3], 5) for truth in truths]
    named = [own for own in answers(x) if own[0] != "unknown"]
    assert named in (expected[:1], expected)


@pytest.mark.parametrize("overlap", [0, 10, 40])
def test_a_tone_and_a_code_beside_it_are_no_2fsk(overlap):
    parts = {5000: 1.4 * tone(250, -0.02), 5250 - overlap: barker(325) * tone(325, -0.34)}
    expected = [near("CW", 5000, 250, 3), near("BPSK", 5250 - overlap, 325, 3)]
    assert answers(recording(parts, 12)) == expected


def test_the_ringing_of_a_cut_is_no_noise():
    x = recording({5000: 10 ** (-30 / 20) * chirp(1500), 5500: tone(400, -0.2)}, 40)
    records = lpi.predict(lpi.find_pulses(x, sample_rate_hz=1.0))
    assert max(record["snr_db"] or 0 for record in records) == pytest.approx(40, abs=1)


def framed(pulse, seed):
    x = np.pad(pulse, 50)
    return x + 0.15 * signals.noise(np.random.default_rng(seed), len(x))


def pair(make):
    return np.concatenate([make(500), np.zeros(40), 1j * make(500)])


@pytest.fixture(scope="module")
def own_model(tmp_path_factory):
    sent = {"beep": tone(500), "sweep": chirp(500), "doublet": pair(barker)}
    pulses = [lpi.Pulse(framed(x, k), 1.0, name) for name, x in sent.items() for k in range(4)]
    folder = tmp_path_factory.mktemp("own")
    lpi.train(configs.load("lpi"), folder, pulses)
    return lpi.load(folder)


def test_a_model_of_ones_own_classes_names_each_of_two_close_pulses(own_model):
    x = recording({5000: tone(500), 5520: chirp(500)}, 17)
    assert answers(x, own_model) == [near("beep", 5000, 500), near("sweep", 5520, 500)]


def test_a_class_that_was_taught_as_two_pulses_stays_whole_with_the_numbers_of_both(own_model):
    x = framed(pair(barker), 9)
    assert len(lpi.predict(x, sample_rate_hz=1.0)) == 2
    (record,) = lpi.predict(x, own_model, sample_rate_hz=1.0)
    assert (record["label"], record["start_s"], record["width_s"]) == near("doublet", 50, 1040)
    assert (record["chips"], record["center_hz"]) == (13, pytest.approx(0.1, rel=0.01))


def test_two_pulses_of_other_widths_than_a_taught_pair_are_not_that_pair(own_model):
    x = framed(np.concatenate([barker(300), np.zeros(40), barker(700)]), 9)
    assert {own["label"] for own in lpi.predict(x, own_model, sample_rate_hz=1.0)} == {"unknown"}


def test_the_reason_for_a_tone_of_another_width_is_its_width(own_model):
    (record,) = lpi.predict(framed(tone(600), 9), own_model, sample_rate_hz=1.0)
    assert record["note"].startswith("Its width is 6")


def test_a_model_of_ones_own_classes_does_not_name_a_pulse_that_is_cut_short(own_model):
    pulse = lpi.Pulse(framed(tone(500), 9), 1.0)
    whole, cut = lpi.predict([pulse, pulse._replace(is_cut_short=True)], own_model)
    assert (whole["label"], cut["label"], cut["closest"]) == ("beep", "unknown", "beep")
    assert "stronger" in cut["note"]


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_a_score_counts_a_pulse_that_is_cut_short_as_predict_answers_it(own_model, is_cut_short):
    pulse = lpi.Pulse(framed(tone(500), 9), 1.0, is_cut_short=is_cut_short)
    for model, label in [(own_model, "beep"), (lpi.load().replace(checks=False), "CW")]:
        (cell,) = lpi.score(model, [pulse._replace(label=label)]).cells
        assert cell.decisions.known.tolist() == [not is_cut_short]


@pytest.mark.parametrize("gap", [200, 600])
def test_a_long_silence_in_an_array_is_no_hop(gap):
    x = framed(np.concatenate([tone(250), np.zeros(gap), tone(120)]), 0)
    found = [
        (own["label"], own["start_s"], own["width_s"]) for own in lpi.predict(x, sample_rate_hz=1.0)
    ]
    assert found == [near("CW", 50, 250, 3), near("CW", 300 + gap, 120, 3)]
