"""The accelerator's code path, run on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lpi
from trisl_jax import configs, pdw
from trisl_jax._host import devices


@pytest.fixture
def as_accelerator(monkeypatch):
    """Call it to switch. Programs that were traced for one path must not serve the other."""

    def switch():
        jax.clear_caches()
        monkeypatch.setattr(jax, "default_backend", lambda: "gpu")

    yield switch
    jax.clear_caches()


@given(st.lists(st.integers(0, 11), min_size=12, max_size=12))
def test_sums_without_colliding_writes_equal_numpys(slots):
    values = np.random.default_rng(0).normal(size=(12, 2)) @ [1, 1j]
    np.add.at(expected := np.zeros(12, complex), slots, values)
    found = jax.jit(devices._sorted_sums)(values, np.array(slots))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def scratch_bytes(fn, *shape):
    program = jax.jit(fn).lower(jax.ShapeDtypeStruct(shape, jnp.complex64))
    assert "stablehlo.add %arg" not in program.as_text().partition("stablehlo.scatter")[2][:700]
    return program.compile().memory_analysis().temp_size_in_bytes


@pytest.mark.thorough
def test_the_path_gives_the_same_answers_in_bounded_memory(as_accelerator):
    x = np.random.default_rng(0).normal(size=(3, 400, 2)) @ [1, 1j]
    few = {"data.classes": "CW,LFM", "data.labelled": 4, "data.unlabelled": 0}
    svm = lpi.train(configs.load("lpi", "paper", few | {"sweep.per_class": 3, "sweep.snr_db": 0}))
    trains = np.random.default_rng(0).uniform(1, 2, (2, 64, 3))

    def answers():
        lost = jax.jit(lambda x: pdw.drop_pulses(jax.random.key(0), x, ratio=0.5).pdw)(trains)
        swept = lpi.sweep(svm).cells[0].decisions.probabilities
        return lpi.msst(x, hop=8), lost, swept, pdw.load()(trains).logits, lpi.load()(x).logits

    expected = answers()
    as_accelerator()
    for found, value in zip(answers(), expected, strict=True):
        assert np.mean(np.abs(found - value) < 2e-3) > 0.995

    def banded(x):
        return lpi.msst(x, band=(0.2, 0.21))

    for shape in [(1800, 1200), (18_000, 1200), (8, 2_000_000)]:
        assert scratch_bytes(banded, *shape) < 2 * 2**30
    assert scratch_bytes(lambda x: lpi.load()(x).logits, 20_000, 1200) < 2 * 2**30
