"""At the edge of what a fit resolves, the numbers are right or the answer is `unknown`."""

import numpy as np
import pytest


@pytest.mark.parametrize("error", [0, 3e-5])
@pytest.mark.parametrize("levels", [(2000, 2010, 2025, 2005), (1000, 1003, 1007)])
def test_a_staggers_close_levels_are_each_given(predict, received, levels, error):
    pri = predict(received(levels, sent=2000, loss=0.1, error=error))["pri"]
    assert pri["levels"] == pytest.approx(sorted(levels), abs=0.05)


def test_a_level_that_comes_twice_in_a_stagger_is_one(predict, received):
    pri = predict(received([400, 530, 400, 610, 470], sent=2000, error=3e-4))["pri"]
    assert pri["levels"] == pytest.approx([400, 470, 530, 610], abs=0.05)


@pytest.mark.parametrize("loss", [0, 0.1])
def test_a_stagger_of_too_many_levels_is_unknown(predict, received, loss):
    levels = np.random.default_rng(0).permutation(np.linspace(300, 700, 72))
    assert predict(received(levels, sent=4000, loss=loss, error=1e-4))["pri"]["label"] == "unknown"


@pytest.mark.parametrize(("count", "label"), [(32, "hopping"), (36, "unknown"), (40, "unknown")])
def test_hopping_pris_are_named_only_if_all_can_be_told_from_their_sums(
    predict, received, count, label
):
    pris = np.random.default_rng(1).choice(np.linspace(300, 700, count), 4000)
    assert predict(received(pris, sent=4000, loss=0.1, error=1e-4))["pri"]["label"] == label


def test_a_hundred_channels_are_no_jitter(predict, received):
    channels = np.random.default_rng(0).choice(9000 + 10 * np.arange(100), 4000)
    assert predict(received(400, channels, sent=4000, error=1.5e-3))["rf"]["label"] == "unknown"


@pytest.mark.parametrize("lengths", [(2000, 500, 5000), (900, 2500, 600, 4000, 1500, 700)])
def test_modes_that_return_after_any_time_have_no_dwell(predict, received, lengths):
    pris = np.repeat(np.resize([400, 150], len(lengths)), lengths)
    table = received(pris, sent=len(pris), error=1e-4)
    record = predict(table)
    assert record["pri"]["label"] == "unknown"
    assert "--timeline" in record["note"]
    stops = [segment["stop"] for segment in predict(table, timeline=True)["segments"]]
    assert stops == pytest.approx(np.cumsum(lengths), abs=2)
