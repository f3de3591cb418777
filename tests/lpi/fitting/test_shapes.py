import numpy as np
import pytest
import signals

from lpi.fitting import propagation, shapes
from lpi.fitting.matching import match
from lpi.fitting.polish import polish
from lpi.fitting.shapes import FORMULAS, Shape, render


@pytest.mark.parametrize("name", signals.POLYPHASE)
def test_a_code_is_rendered_as_numpy_makes_it(name):
    shape = Shape(10, 298, 10, 144, 0.123, repeats=True, formula=FORMULAS.index(name), size=36)
    expected = np.pad(np.repeat(np.tile(signals.polyphase(name, 36), 2), 4), (10, 2))
    np.testing.assert_allclose(render(shape, 300), expected * shapes.tone(0.123, 300), atol=1e-3)


def test_a_long_sweep_keeps_its_phase_in_single_precision():
    t = np.arange(100_000) + 0.5
    expected = np.exp(2j * np.pi * (0.3 * t + 2e-6 * (t - 50_000) ** 2))
    found = render(Shape(0, 100_000, 0, 100_000, 0.3, rate=4e-6), 100_000)
    assert abs(np.vdot(expected, found)) / 100_000 > 0.9999


def test_the_bank_finds_a_codes_energy_on_any_carrier():
    x = 2 * np.repeat(signals.polyphase("P4", 25), 6) * shapes.tone(0.2117, 150)
    formulas = np.array([FORMULAS.index("P4"), FORMULAS.index("T1")])
    right, wrong = match(x, Shape(0, 150, np.zeros(2), 150, formula=formulas, size=25))
    assert (right, wrong < right / 3) == (pytest.approx(600, rel=0.03), True)


def test_polishing_finds_the_edges_and_the_carrier():
    true = Shape(20, 280, 20, 260, 0.1, size=13, code=(signals.barker(13) < 0) / 2)
    rough = true._replace(start=17, origin=17, period=266, stop=283, carrier=0.1005)
    found = polish(render(true, 300), rough, reach=4)
    assert (found.start, found.stop) == pytest.approx((20, 280), abs=1)
    assert found.carrier == pytest.approx(0.1, abs=2e-5)


def test_echoes_are_found_and_equalised():
    shape = Shape(0, 250, 0, 250, rate=0.002)
    direct = render(shape, 300)
    x = direct + 0.5j * np.roll(direct, 9) - 0.3 * np.roll(direct, 21)
    arrived = propagation.received(x, shape)
    assert dict(zip(arrived.delays, arrived.gains, strict=True)) == pytest.approx(
        {0: 1, 9: 0.5j, 21: -0.3}, abs=1e-3
    )
    restored = propagation.equalised(x, arrived)
    assert abs(np.vdot(direct, restored)) ** 2 > 0.999 * 250 * np.vdot(restored, restored).real
