"""Levels that are seldom sent are found, and a receiver's faults are not taken for them."""

import numpy as np
import pandas as pd
import pytest

SENT = 2000


def drawn(levels, shares):
    return np.random.default_rng(0).choice(levels, SENT, p=shares)


@pytest.mark.parametrize("loss", [0, 0.3, 0.5])
@pytest.mark.parametrize(
    ("levels", "shares"),
    [
        ([500, 650], [0.9, 0.1]),
        ([380, 500], [0.05, 0.95]),
        ([500, 750], [0.95, 0.05]),
        ([500, 565], [0.97, 0.03]),
        ([400, 470, 610], [0.49, 0.46, 0.05]),
    ],
)
def test_a_rare_pri_is_a_level_and_loss_makes_none(predict, received, levels, shares, loss):
    pris = drawn(levels, shares)
    record = predict(received(pris, sent=SENT, loss=loss, error=0.001))
    assert record["pri"]["label"] == "hopping"
    assert record["pri"]["levels"] == pytest.approx(levels, 0.002)
    assert record["pri"]["mean"] == pytest.approx(pris.mean(), 0.01)
    assert record["missing_ratio"] == pytest.approx(loss, abs=0.02)


def test_a_level_at_twice_another_is_told_from_loss(predict, received):
    levels = [400, 520, 800]
    record = predict(received(drawn(levels, [0.6, 0.2, 0.2]), sent=SENT, loss=0.3, error=0.001))
    assert record["pri"]["levels"] == pytest.approx(levels, 0.002)
    assert record["missing_ratio"] == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize(("name", "levels"), [("rf", [9000, 9150]), ("pw", [2, 20])])
def test_a_rare_value_is_a_level(predict, received, name, levels):
    table = received(500, **{name: drawn(levels, [0.94, 0.06])}, sent=SENT, loss=0.2, error=0.004)
    record = predict(table)
    assert record[name]["label"] == "hopping"
    assert record[name]["levels"] == pytest.approx(levels, 0.002)


def test_a_glitch_is_no_level(predict, received):
    rf = drawn([9000, 9150], [0.985, 0.015])
    record = predict(received(500, rf, sent=SENT))
    assert (record["rf"]["label"], record["unexplained"]) == ("constant", np.sum(rf > 9000))


def test_the_tails_of_errors_are_no_levels(predict, received):
    rf = 9000 + np.random.default_rng(0).standard_cauchy(SENT)
    assert predict(received(500, rf, sent=SENT))["rf"]["label"] == "constant"


def test_echoes_are_no_levels(predict, received):
    table = received(500, sent=SENT, loss=0.2)
    echoes = table.sample(frac=0.05, random_state=0).assign(toa_us=lambda own: own.toa_us + 30)
    record = predict(pd.concat([table, echoes]).sort_values("toa_us").assign(emitter=0))
    assert (record["pri"]["label"], record["unexplained"]) == ("constant", len(echoes))


@pytest.mark.parametrize("loss", [0, 0.25])
def test_pauses_between_bursts_are_no_level_and_no_loss(predict, received, loss):
    record = predict(received([1700] + [500] * 39, sent=SENT, loss=loss))
    assert record["pri"]["label"] == "constant"
    assert record["missing_ratio"] == pytest.approx(loss, abs=0.02)
    assert record["unexplained"] == pytest.approx(SENT / 40, abs=1)
