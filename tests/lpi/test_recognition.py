"""The shipped model, on pulses from NumPy formulas that share no code with the library's."""

import numpy as np
import pytest

import lpi
from lpi.features import matched_filters
from lpi.features.framing import BINS, cut_out, frame
from trisl_jax import configs

BARKER = np.array([1, 1, 1, 1, 1, -1, -1, 1, 1, -1, 1, -1, 1])


def pulse(name, samples, *, carrier=-0.2, band=0.3, snr_db=10.0, lead=0, tail=0, seed=0):
    n = np.arange(samples)
    u, chip = n / samples, n * 49 // samples
    code, frequency = {
        "CW": (1, 0 * u),
        "LFM": (1, band * u),
        "NLFM": (1, band * u**2),
        "4FSK": (1, band * np.array([0.3, 1, 0, 0.55])[n * 4 // samples]),
        "BPSK": (BARKER[n * 13 // samples], 0 * u),
        "BPSK/LFM": (BARKER[n * 13 // samples], band * u),
        "Costas": (1, band / 5 * np.array([2, 1, 5, 3, 4, 0])[n * 6 // samples]),
        "Frank": (np.exp(2j * np.pi * (chip // 7) * (chip % 7) / 7), 0 * u),
    }[name]
    x = np.pad(code * np.exp(2j * np.pi * np.cumsum(carrier + frequency)), (lead, tail))
    noise = np.random.default_rng(seed).normal(size=(len(x), 2)) @ [1, 1j] / 2**0.5
    return x + noise * 10 ** (-snr_db / 20)


def predict(x, model="waveforms"):
    (record,) = lpi.predict(x, model, sample_rate_hz=1e6)
    return record


@pytest.mark.parametrize("samples", [200, 1000, 9000])
@pytest.mark.parametrize(
    "name", ["CW", "LFM", "NLFM", "4FSK", "BPSK", "BPSK/LFM", "Costas", "Frank"]
)
def test_any_length_amplitude_and_carrier(name, samples):
    assert predict(1e-9 * pulse(name, samples))["label"] == name


def test_a_short_falling_chirp_in_a_long_record_is_found_and_measured():
    record = predict(pulse("LFM", 800, carrier=0.1, band=-0.3, snr_db=0, lead=2000, tail=900))
    assert record["label"] == "LFM"
    assert record["start_s"] == pytest.approx(2000e-6, abs=8e-6)
    assert record["width_s"] == pytest.approx(800e-6, rel=0.01)
    assert record["chirp_rate_hz_per_s"] == pytest.approx(-0.3e6 / 800e-6, rel=0.003)
    assert (record["center_hz"], record["bandwidth_hz"]) == pytest.approx((-5e4, 3e5), abs=3e3)
    assert (record["snr_db"], record["in_band_snr_db"]) == pytest.approx((0, 5.2), abs=1)


def test_real_samples_give_true_frequencies():
    record = predict(pulse("BPSK", 1301, carrier=0.11, lead=100).real)
    assert record["label"] == "BPSK"
    assert record["center_hz"] == pytest.approx(0.11e6, abs=100)
    assert record["chip_rate_hz"] == pytest.approx(13 / 1301e-6, rel=0.01)


def test_a_clean_chirp_over_nearly_the_whole_band_of_the_longest_record():
    record = predict(pulse("LFM", 65536, carrier=-0.45, band=0.9, snr_db=200))
    assert record["label"] == "LFM"
    assert record["chirp_rate_hz_per_s"] == pytest.approx(0.9e6 / 65536e-6, rel=1e-3)


def test_of_several_pulses_in_a_row_one_is_named_and_measured():
    record = predict(np.concatenate([pulse("LFM", 100, tail=70, seed=s) for s in range(4)]))
    assert (record["label"], record["width_s"]) == ("LFM", pytest.approx(100e-6, rel=0.05))


def test_noise_and_silence_are_unknown():
    noise = np.random.default_rng(0).normal(size=(20, 1200, 2)) @ [1, 1j]
    records = lpi.predict(np.concatenate([0 * noise[:1], noise]), sample_rate_hz=1.0)
    assert records[0]["label"] == "unknown"
    assert sum(record["label"] == "unknown" for record in records) >= 20
    assert all(np.isfinite(v) for r in records for v in r.values() if isinstance(v, float))


@pytest.mark.parametrize("x", [np.zeros(3000, complex), np.ones(500), np.eye(64)[9]])
def test_a_degenerate_pulse_gets_finite_numbers(x):
    assert all(np.isfinite(value) for value in predict(x).values() if isinstance(value, float))


@pytest.mark.parametrize("part", [np.real, np.asarray])
def test_zeros_that_fill_a_row_change_only_the_start(part):
    x = part(pulse("LFM", 300, carrier=0.1, snr_db=3, lead=500, tail=400))
    plain, padded = predict(x), predict(np.pad(x, (100, 900)))
    assert padded == plain | {"start_s": pytest.approx(plain["start_s"] + 100e-6)}


def test_a_spike_of_noise_is_no_edge():
    x = pulse("LFM", 8192, snr_db=-6)
    x[4000:4008] *= 3
    assert predict(x)["width_s"] == pytest.approx(8192e-6, rel=0.02)


@pytest.mark.parametrize("snr_db", [3, 10])
def test_noise_neither_breaks_a_pulse_up_nor_hides_its_edges(snr_db):
    pulses = [pulse("NLFM", 600, snr_db=snr_db, lead=60, tail=60, seed=s) for s in range(30)]
    widths = [record["width_s"] for record in lpi.predict(pulses, sample_rate_hz=1.0)]
    assert widths == pytest.approx([600] * 30, abs=12)


def test_a_fade_is_no_edge():
    gain = np.where(np.arange(1200) < 500, 1.4, 0.5)
    clean = gain * pulse("LFM", 1200, band=0.2, snr_db=200)
    noise = np.random.default_rng(0).normal(size=(40, 1200, 2)) @ [1, 1j] / 2**0.5
    assert np.mean([len(cut_out(clean + n).x) == 1200 for n in noise]) >= 0.9


def test_strong_tones_are_not_rejected_by_the_limit_meant_for_noise():
    tones = [pulse("CW", 900, snr_db=0, lead=150, tail=150, seed=seed) for seed in range(40)]
    records = lpi.predict(tones, sample_rate_hz=1.0)
    assert sum(r["label"] == "CW" and r["confidence"] > 0.9 for r in records) >= 39


def test_lengths_fall_into_few_sizes():
    sizes = {len(frame(pulse("LFM", n))) for n in np.geomspace(32, 2**17, 30).astype(int)}
    assert sizes <= {BINS << k for k in range(8)}
    assert len(frame(pulse("BPSK", 60000, snr_db=-6))) <= 2 * BINS


def test_repeating_pulses_get_matched_filters_which_a_delay_does_not_mislead(tmp_path):
    # Two sweeps 2% apart look alike to the encoder, and quite unlike to a matched filter.
    classes = {"slow": ("LFM", 0.2), "fast": ("LFM", 0.204), "coded": ("BPSK", 0)}

    def pulses(seeds, **options):
        return [
            lpi.Pulse(pulse(kind, 1200, band=band, seed=[n, s], **options), 1e6, name)
            for n, (name, (kind, band)) in enumerate(classes.items())
            for s in seeds
        ]

    model = lpi.train(configs.load("lpi"), tmp_path, pulses(range(40), snr_db=-10))
    assert lpi.score(model, pulses(range(40, 60), snr_db=-10, carrier=0.1)).cells[0].right.all()
    delayed = lpi.predict(pulses([99], snr_db=5, lead=400), model)
    assert [record["closest"] == "coded" for record in delayed] == [False, False, True]


def test_a_users_classes_from_a_folder_with_one_label_each(tmp_path):
    classes = {"rising": 0.2, "falling": -0.2}
    for name, band in classes.items():
        for seed in range(8):
            folder = tmp_path / "data" / ("unlabelled" if seed else name)
            folder.mkdir(parents=True, exist_ok=True)
            x = pulse("LFM", 700 + 40 * seed, carrier=0.02 * seed, band=band, lead=99, seed=seed)
            np.save(folder / f"{name}{seed}.npy", x)
    lpi.train(configs.load("lpi"), tmp_path / "run", tmp_path / "data", sample_rate_hz=1e6)
    for name, band in classes.items():
        record = predict(pulse("LFM", 900, band=band, snr_db=0, seed=99), tmp_path / "run")
        assert (record["label"], record["calibrated"]) == (name, False)


NAMES = ("CW", "LFM", "NLFM", "4FSK", "BPSK", "BPSK/LFM", "Costas", "Frank")


@pytest.mark.parametrize(
    ("samples", "part"), [(700, np.asarray), (2400, np.asarray), (1400, np.real)]
)
def test_the_pure_call_answers_as_predict_does_on_pulses_that_fill_their_record(samples, part):
    # At 2,400 samples, narrow and wide pulses need spectra of two sizes.
    options = {"carrier": 0.05, "band": 0.1} if part is np.real else {"carrier": -0.35, "band": 0.7}
    x = 1e-9 * part([pulse(name, samples, snr_db=0, seed=1, **options) for name in NAMES])
    model = lpi.load().replace(checks=False)
    out, records = model(x.reshape(2, 4, -1)), lpi.predict(x, model, sample_rate_hz=1.0)
    assert (out.logits.shape, out.known.all()) == ((2, 4, 23), True)
    assert [model.classes[k] for k in out.logits.argmax(-1).ravel()] == list(NAMES)
    confidences = [record["confidence"] for record in records]
    np.testing.assert_allclose(out.probabilities.max(-1).ravel(), confidences, atol=1e-3)


def test_a_strong_pulse_that_matches_no_filter_well_is_left_to_the_encoder():
    # Part of a wrong filter matches far above the noise, which made 0 dB worse than −6 dB.
    taps = np.stack([pulse("LFM", BINS, band=band, snr_db=99) for band in (0.2, 0.3)])
    filters = (taps / BINS**0.5).astype(np.complex64).view(np.float32)
    records = np.stack([pulse("LFM", BINS, band=band, snr_db=0) for band in (0.2, 0.204)]) / 2**0.5
    assert np.abs(np.fft.fft(records[1] * taps[0].conj())).max() ** 2 / BINS > 50
    assert matched_filters.answers(filters, records).tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize("copies", [3, 120])
def test_unlabelled_copies_of_one_pulse_leave_the_kernel_as_it_was(copies):
    names, config = ("CW", "LFM"), configs.load("lpi")
    taught = [lpi.Pulse(pulse(name, 1000, seed=s), 1e6, name) for name in names for s in range(2)]
    spare = [lpi.Pulse(pulse("LFM", 1000, seed=9), 1e6, None)] * copies
    alone, both = (lpi.train(config, data=data) for data in (taught, taught + spare))
    assert float(both.svm.gamma) == pytest.approx(float(alone.svm.gamma), rel=1e-4)
    assert [predict(pulse(name, 1000, seed=5), both)["closest"] for name in names] == list(names)
