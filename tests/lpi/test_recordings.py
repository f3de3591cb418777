"""From a recording of several signals to a record for each."""

import numpy as np
import pytest
import recordings
import signals

import lpi
from lpi.detection import search
from lpi.fitting import overlaps
from trisl_jax.errors import UserError


def predict(x, **options):
    return lpi.predict(lpi.find_pulses(x, sample_rate_hz=1.0), **options)


def noise(samples, seed=0):
    return recordings.white(np.random.default_rng(seed), samples)


def tone(frequency, samples):
    return signals.from_frequency(np.full(samples, frequency))


def barker(frequency):
    return 3 * np.repeat(signals.barker(13), 60) * tone(frequency, 780)


def test_a_wideband_scene_gives_every_pulse():
    x, truths = recordings.wideband_scene(np.random.default_rng(6), 30_000)
    records = predict(x)
    found = recordings.matches(truths, records)
    assert len(truths) == len(records) > 4
    assert [records[k]["label"] for k in found] == [truth.label for truth in truths]


def test_a_pulse_that_is_cut_in_frequency_keeps_its_snr_over_the_whole_band():
    x = noise(40_000)
    x[10_000:20_000] += 2 * signals.from_frequency(np.linspace(0.2, 0.205, 10_000))
    (pulse,) = lpi.find_pulses(x, sample_rate_hz=1e6, tuned_hz=1e9)
    (record,) = lpi.predict(pulse)
    assert pulse.sample_rate_hz <= 0.5e6
    assert (record["snr_db"], record["in_band_snr_db"]) == pytest.approx((6, 29), abs=0.5)
    assert (record["start_s"], record["width_s"]) == pytest.approx((0.01, 0.01), abs=1e-5)
    assert record["center_hz"] == pytest.approx(1e9 + 202_500, abs=20)


@pytest.mark.parametrize("frequency", [0.2, -0.3], ids=["beside", "crossing"])
def test_an_fmcw_is_one_record_and_hides_no_pulse(frequency):
    x = noise(60_000) + 2 * signals.from_frequency(np.arange(60_000) / 7_000 % 1 / 5 - 0.4)
    starts = [6_000, 20_300, 41_500]
    for start in starts:
        x[start : start + 780] += barker(frequency)
    records = predict(x)
    (sweep,) = [record for record in records if record["continuous"]]
    assert (sweep["label"], sweep["shape"]) == ("LFM", "up")
    assert (sweep["period_s"], sweep["bandwidth_hz"]) == pytest.approx((7_000, 0.2), rel=0.01)
    assert sweep["snr_db"] == pytest.approx(6, abs=0.7)
    pulses = [(record["label"], record["start_s"]) for record in records if record is not sweep]
    assert pulses == [("BPSK", pytest.approx(start, abs=10)) for start in starts]


def test_a_neighbour_across_the_band_is_reported_once():
    x = noise(12_000)
    x[5_000:6_500] += 3 * signals.from_frequency(np.linspace(-0.26, -0.14, 1500))
    x[5_500:5_900] += 4 * tone(0.36, 400)
    assert [record["label"] for record in predict(x)] == ["LFM", "CW"]


@pytest.mark.parametrize("seed", range(3))
def test_short_steps_stay_one_pulse(seed):
    x, truths = recordings.lone_pulses(np.random.default_rng(seed), 40, 10, ["Stepped"])
    assert len(list(lpi.find_pulses(x, sample_rate_hz=1.0))) == len(truths)


def test_a_tone_that_switches_on_hides_no_pulse():
    x = noise(40_000) + 5 * tone(-0.2, 40_000) * (np.arange(40_000) >= 15_000)
    for start in (3_000, 25_000):
        x[start : start + 780] += barker(0.1)
    found = [(r["label"], round(r["start_s"], -1), r["continuous"]) for r in predict(x)]
    assert found == [("BPSK", 3_000, False), ("CW", 15_000, True), ("BPSK", 25_000, False)]


def test_a_chirp_of_many_blocks_is_one_record(monkeypatch):
    monkeypatch.setattr(search, "BLOCK_SAMPLES", 2**17)
    x = noise(300_000)
    x[20_000:270_000] += signals.from_frequency(np.linspace(0.3, -0.3, 250_000))
    (record,) = predict(x)
    assert (record["label"], record["shape"], record["continuous"]) == ("LFM", "down", False)
    found = [record[key] for key in ("start_s", "width_s", "bandwidth_hz")]
    assert found == pytest.approx([20_000, 250_000, 0.6], rel=0.01)


def test_a_pulse_of_eight_samples_has_its_width_and_snr():
    x = noise(10_000)
    x[5_000:5_008] += 10 * tone(0.1, 8)
    (record,) = predict(x)
    assert (record["start_s"], record["width_s"]) == (5_000, 8)
    assert record["snr_db"] == pytest.approx(20, abs=1.5)


def crossing():
    return (
        noise(1200)
        + np.pad(barker(0.1), (100, 320))
        + 2.5 * signals.from_frequency(np.linspace(0, 0.25, 1200))
    )


def test_two_pulses_on_top_of_each_other_are_both_named():
    found = [(r["label"], r["width_s"]) for r in lpi.predict(crossing(), sample_rate_hz=1.0)]
    assert found == [("LFM", pytest.approx(1200, abs=5)), ("BPSK", pytest.approx(780, abs=5))]


def test_a_batch_keeps_one_record_for_each_row():
    pair, lone = lpi.predict(
        np.stack([crossing(), noise(1200) + 2 * tone(0.1, 1200)]), sample_rate_hz=1.0
    )
    assert {pair["label"], pair["overlapping"][0]["label"]} == {"LFM", "BPSK"}
    assert (lone["label"], "overlapping" in lone) == ("CW", False)


def test_classes_name_the_candidates(trisl):
    np.savez(
        "two.npz",
        iq=noise(1560).reshape(2, 780) + np.stack([barker(0.1), tone(0.2, 780)]),
        sample_rate=1.0,
    )
    status, out, _ = trisl("lpi predict two.npz --classes=CW,LFM --format=csv")
    assert (status, [row.split(",")[1] for row in out.split()]) == (0, ["label", "unknown", "CW"])
    with pytest.raises(UserError, match="LFM"):
        lpi.predict("two.npz", classes=["chirp"])


def test_two_sweeps_that_cross_are_not_two_that_turn():
    up, x = np.exp(2j * np.pi * np.cumsum(np.linspace(-0.06, 0.06, 2000))), np.zeros(3000, complex)
    x[150:2150] += 3 * up
    x[850:2850] += 3 * up.conj()
    x += np.random.default_rng(0).normal(size=(3000, 2)) @ [1, 1j] / 2**0.5
    records = lpi.predict(x, sample_rate_hz=1.0)
    assert [record["shape"] for record in records] == ["up", "down"]
    assert [record["bandwidth_hz"] for record in records] == pytest.approx([0.12] * 2, rel=0.02)


def test_a_pulse_that_its_echoes_explain_is_not_searched_for_another(monkeypatch):
    monkeypatch.setattr(overlaps, "_pair", lambda *_: pytest.fail("It took seconds."))
    rng = np.random.default_rng([7, 1, 1])
    x = signals.received(rng, signals.varied(rng, "LFM"), 0, samples=1200, echoes=True)
    assert [record["label"] for record in lpi.predict(x, sample_rate_hz=1.0)] == ["LFM"]


def test_a_pulse_and_its_echoes_are_one_record():
    rng = np.random.default_rng([79, 170, 40])
    x = signals.received(rng, signals.varied(rng, "NLFM"), 0, samples=1200, echoes=True)
    assert [record["label"] for record in lpi.predict(x, sample_rate_hz=1.0)] == ["NLFM"]


def test_a_tone_and_a_sweep_that_meet_end_to_end_are_two():
    x = np.random.default_rng(0).normal(size=(1214, 2)) @ [1, 1j] / 2**0.5
    x[100:500] += 3 * signals.from_frequency(np.full(400, 0.1))
    x[512:1112] += 3 * signals.from_frequency(np.linspace(-0.3, -0.2, 600))
    assert [record["label"] for record in lpi.predict(x, sample_rate_hz=1.0)] == ["CW", "LFM"]


def test_a_wide_pulse_does_not_pass_for_the_noise_under_another():
    x, labels = recordings.pair(np.random.default_rng([77, 5, 0, 113]), 0)
    assert sorted(r["label"] for r in lpi.predict(x, sample_rate_hz=1.0)) == sorted(labels)


def test_a_carrier_that_is_keyed_on_and_off_is_one_unknown_with_its_sidebands():
    rng = np.random.default_rng(0)
    x, bits = recordings.white(rng, 20_000), rng.integers(2, size=(3, 600))
    for start, own in zip((2000, 8000, 14_000), bits, strict=True):
        manchester = np.column_stack([own, 1 - own]).ravel()
        x[start : start + 1200] += 6 * manchester * signals.from_frequency(np.full(1200, -0.03))
    records = lpi.predict(lpi.find_pulses(x, sample_rate_hz=1.0))
    assert [record["label"] for record in records] == ["unknown"] * 3


def test_three_tones_that_are_on_together_at_equal_steps_stay_three():
    x = recordings.white(np.random.default_rng(0), 20_000)
    for frequency in (-0.2, 0.0, 0.2):
        x[9000:11_000] += 3 * signals.from_frequency(np.full(2000, frequency))
    assert len(list(lpi.find_pulses(x, sample_rate_hz=1.0))) == 3
