"""The PRI's kind and numbers, where a careless fit finds another clock or one that is not there."""

import numpy as np
import pandas as pd
import pytest

IMPAIRED = {"loss": 0.25, "error": 0.002}


@pytest.mark.parametrize("receiver", [{}, {"loss": 0.1}, IMPAIRED])
@pytest.mark.parametrize(("pri", "beam"), [(130, (1, 1)), (1000, (40, 900))])
def test_a_steady_clock_keeps_its_pri_under_loss_and_scans(predict, received, pri, beam, receiver):
    record = predict(received(pri, sent=max(20 * beam[1], 800), beam=beam, **receiver))
    assert (record["pri"]["label"], record["pri"]["mean"]) == ("constant", pytest.approx(pri, 1e-3))
    assert record["missing_ratio"] == pytest.approx(
        receiver.get("loss", 0), abs=0.04 * bool(receiver)
    )
    assert record["unexplained"] == 0


@pytest.mark.parametrize("receiver", [{}, IMPAIRED])
@pytest.mark.parametrize(
    "cycle",
    [
        [100, 200],
        [100, 200, 300],
        [250, 250, 500],
        [50, 950],
        [20, 500, 700],
        [300, 300, 300, 300, 450],
        [1000, 1010, 1020],
        [100] * 15 + [137],
    ],
    ids=str,
)
def test_a_stagger_is_not_a_faster_clock_with_loss(predict, received, cycle, receiver):
    table = received(cycle, sent=800, **receiver)
    record = predict(table)
    assert (record["pri"]["label"], record["pri"]["period"]) == ("stagger", len(cycle))
    assert record["pri"]["levels"] == pytest.approx(sorted(set(cycle)), 0.003)
    assert record["missing_ratio"] == pytest.approx(1 - len(table) / 800, abs=0.01)


def test_the_gap_of_a_regular_scan_is_no_level(predict, received):
    pri = predict(received([30, 48, 24, 36], sent=3000, beam=(36, 92)))["pri"]
    assert (pri["levels"], pri["period"]) == (pytest.approx([24, 30, 36, 48]), 4)


@pytest.mark.parametrize("law", ["poisson", "dead time", "long dead time", "lognormal"])
def test_arrivals_with_no_clock_are_unknown(predict, received, law):
    rng = np.random.default_rng(0)
    intervals = {
        "poisson": rng.exponential(100, 1000),
        "dead time": 30 + rng.exponential(100, 1000),
        "long dead time": 200 + rng.exponential(100, 1000),
        "lognormal": rng.lognormal(5, 0.7, 1000),
    }[law]
    record = predict(received(intervals))
    assert (record["pri"]["label"], record["missing_ratio"]) == ("unknown", None)
    assert "no clock" in record["note"]
    assert record["rf"]["mean"] == pytest.approx(9400)


@pytest.mark.parametrize("steps", [20, 41, 64])
@pytest.mark.parametrize("way", [1, -1])
def test_a_wide_slide_gains_no_steps_from_loss(predict, received, steps, way):
    pri = predict(received(np.linspace(100, 500, steps)[::way], **IMPAIRED))["pri"]
    assert (pri["label"], pri["period"]) == ("sliding", steps)
    assert pri["range"] == pytest.approx([100, 500], 0.005)


@pytest.mark.parametrize(("steps", "longest"), [(150, 900), (400, 900), (1000, 400)])
@pytest.mark.parametrize("way", [1, -1])
def test_a_long_slide_keeps_its_ends_under_loss(predict, received, steps, longest, way):
    pris = np.linspace(100, longest, steps)[::way]
    record = predict(received(pris, sent=6000, loss=0.4, error=0.002))
    assert record["pri"]["period"] == pytest.approx(steps, rel=0.002)
    assert record["pri"]["range"] == pytest.approx([100, longest], 0.005)
    assert record["missing_ratio"] == pytest.approx(0.4, abs=0.02)


def test_a_clean_slides_flyback_is_no_loss(predict, received):
    record = predict(received(np.roll(np.linspace(1000, 100, 300), -183), sent=3600))
    assert (record["pri"]["period"], record["missing_ratio"]) == (300, 0)


@pytest.mark.parametrize(("steps", "beam"), [(200, (40, 330)), (1000, (60, 200)), (300, (60, 200))])
def test_a_scanned_slide_has_its_own_period_or_none(predict, received, steps, beam):
    pris = np.roll(np.linspace(300, 700, steps), 14)
    pri = predict(received(pris, sent=2000, beam=beam, error=0.0003))["pri"]
    assert pri.get("period") in (steps, None)
    assert pri["label"] == "unknown" or 298 < pri["range"][0] < pri["range"][1] < 702


def test_a_wide_jitter_keeps_its_width_under_loss(predict, received):
    pris = np.random.default_rng(1).uniform(55, 145, 1500)
    pri = predict(received(pris, sent=1500, loss=0.4))["pri"]
    assert (pri["mean"], pri["jitter_width"]) == (pytest.approx(100, 0.02), pytest.approx(90, 0.06))


@pytest.mark.parametrize("loss", [0, 0.3])
@pytest.mark.parametrize(("pri", "tick"), [(2.3, 0.5), (1.93, 0.5), (4.1, 1), (130.5, 1)])
def test_the_ticks_of_a_coarse_counter_are_no_stagger(predict, received, pri, tick, loss):
    found = predict(received(pri, pw=0.3, tick=tick, loss=loss))["pri"]
    assert (found["label"], found["mean"]) == ("constant", pytest.approx(pri, 0.002))


def test_dwells_far_longer_than_the_networks_window(predict, received):
    pri = predict(received(np.repeat([600, 1030, 670], 700), sent=5000, **IMPAIRED))["pri"]
    assert (pri["levels"], pri["dwell"]) == (
        pytest.approx([600, 670, 1030], 1e-3),
        pytest.approx(700, 0.01),
    )


@pytest.mark.parametrize("seed", [21, 26])  # In these draws, no valley parts some neighbours.
def test_close_hopping_levels_are_not_jitter(predict, received, seed):
    rng, levels = np.random.default_rng(seed), [32.7, 34, 41.2, 46.9, 48.4, 49.8]
    pris = rng.choice(levels, 300) * rng.uniform(0.99, 1.01, 300)
    pri = predict(received(pris, sent=300))["pri"]
    assert (pri["label"], pri.get("levels")) == ("hopping", pytest.approx(levels, 0.01))


@pytest.mark.parametrize("seed", [4, 12, 27])  # In these draws, a cycle or a wave fits loosely.
def test_emitters_that_beat_are_not_one_loose_cycle(predict, received, seed):
    rng = np.random.default_rng(seed)
    emitters = [(39.1, 4200, 2), (39.3, 4700, 6.5), (39.7, 5300, 4)]
    tables = [received(*own, sent=86, error=0.005, seed=rng) for own in emitters]
    table = pd.concat(own.assign(toa_us=own.toa_us + rng.uniform(0, 39)) for own in tables)
    assert "several emitters" in predict(table.sort_values("toa_us"), columns={"emitter": ""}).get(
        "note", ""
    )


def test_two_pris_in_turn_that_a_quantiser_could_make_leave_a_doubt(predict, received):
    assert predict(received([500, 505]))["pri"]["confidence"] < 0.8
    assert predict(received(501.3, tick=5))["pri"]["confidence"] > 0.9


@pytest.mark.parametrize("levels", [[370, 455, 560], [370, 455, 740]])
def test_loss_adds_no_dwell_at_twice_a_level_and_takes_none_away(predict, received, levels):
    pris = np.repeat(levels, 24)
    whole = received(pris, sent=2000, error=0.002)
    is_kept = np.random.default_rng(0).random(2000) > 0.45
    for start in (24, 744):
        is_kept[start : start + 24] = np.arange(24) % 2 == 0
    assert predict(whole[is_kept])["pri"]["levels"] == pytest.approx(levels, 0.003)


def test_a_slide_in_step_with_the_scan_has_no_period(predict, received):
    pris = np.roll(np.linspace(300, 700, 200), -133)
    pri = predict(received(pris, sent=800, error=0.0003, beam=(60, 200)))["pri"]
    assert (pri["label"], pri["period"]) == ("sliding", None)
    assert pri["range"] == pytest.approx([pris[0], pris[59]], 0.01)


def test_glimpses_of_a_slide_are_no_sinusoid(predict, received):
    pris = np.roll(np.linspace(400, 600, 1000), -62)
    pri = predict(received(pris, sent=4000, error=0.0003, beam=(40, 330)))["pri"]
    assert pri["label"] in ("sliding", "unknown")


def test_a_scan_gives_a_slide_no_false_period(predict, received):
    table = received(np.linspace(750, 1250, 200), sent=12_000, loss=0.2)
    pri = predict(table[table.toa_us % 310e3 < 30e3].assign(emitter=0))["pri"]
    assert pri.get("period") in (200, None)
