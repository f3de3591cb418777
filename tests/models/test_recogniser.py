"""A model is a pytree with a pure call."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import lpi
from trisl_jax import configs, pdw
from trisl_jax.errors import UserError

FEW = {"data.classes": "CW,LFM,4FSK", "data.labelled": 12, "data.unlabelled": 0, "data.snr_db": 0}
TRAINS = {"data.pulses": 300, "data.missing": 0.4, "data.false": 0.3, "simulate.labelled": 1}


def pulses():
    return lpi.simulate(configs.load("lpi", "paper", FEW | {"simulate.labelled": 2, "seed": 1}))


def trains():
    return pdw.simulate(configs.load("pdw", "default", TRAINS))


def svm(recipe):
    return lpi.train(configs.load("lpi", recipe, FEW | {"data.fixed": True}))


MODELS = {
    "waveforms": (lpi.load, pulses),
    "lpi default": (lambda: svm("default"), pulses),
    "lpi paper": (lambda: svm("paper"), pulses),
    "modulations": (pdw.load, trains),
    "modes": (lambda: pdw.load("modes"), trains),
}


@pytest.mark.parametrize("name", MODELS)
def test_under_jit_and_vmap_a_model_gives_what_the_host_gives_for_ragged_examples(name):
    model, examples = (make() for make in MODELS[name])
    x = np.stack([example[0] for example in examples])
    out, expected = jax.jit(jax.vmap(lambda m, x: m(x), (None, 0)))(model, x), model.run(examples)
    for field, value in zip(out, expected, strict=True):
        np.testing.assert_allclose(field, value, atol=5e-3, rtol=1e-3)
    assert (out.logits.argmax(-1) == model.truth([example.label for example in examples])).all()
    assert len(repr(model)) < 300
    assert all(hasattr(leaf, "shape") for leaf in jax.tree.leaves(model))


@pytest.mark.parametrize("name", ["lpi default", "lpi paper", "modulations"])
@pytest.mark.thorough
def test_the_gradient_is_finite_and_predicts_the_effect_of_a_small_step(name):
    model, examples = (make() for make in MODELS[name])
    x = jnp.asarray(examples[1][0])
    if name == "modulations":  # An absent parameter and an exactly constant one have no spread.
        x = x[:64].at[:, 1].set(jnp.nan).at[:, 2].set(3.0)
    objective = jax.jit(jax.value_and_grad(lambda m, x: m(x).logits.ravel()[0], (0, 1)))
    value, (to_model, to_x) = objective(model, x)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((to_model, to_x)))
    assert np.abs(to_x).max() > 0
    power = sum(np.sum(leaf**2) for leaf in jax.tree.leaves(to_model))
    moved = jax.tree.map(lambda a, slope: a + 0.01 / power * slope, model, to_model)
    assert objective(moved, x)[0] - value == pytest.approx(0.01, rel=0.1)
    assert not objective(model, jnp.zeros_like(x))[1][1].any()


def test_rows_of_zeros_after_a_train_change_nothing_and_a_short_one_is_unknown():
    x, model = np.stack([train.pdw for train in trains()]), pdw.load()
    padded = np.pad(x[:, :256], ((0, 0), (0, 256), (0, 0)))
    padded[0, 20:] = 0
    out = model(padded)
    expected = model.run([pdw.PulseTrain(own[own[:, 0] > 0]) for own in padded])
    np.testing.assert_allclose(out.logits, expected.logits, atol=5e-3)
    assert out.known.tolist() == [False] + [True] * 5


@pytest.mark.parametrize("absent", range(3))
def test_an_absent_parameter_stays_absent_before_rows_of_zeros(absent):
    x, model = np.stack([train.pdw[:200] for train in trains()]), pdw.load()
    x[..., absent] = np.nan
    out = model(np.pad(x, ((0, 0), (0, 312), (0, 0))))
    expected = model.run([pdw.PulseTrain(own) for own in x])
    np.testing.assert_allclose(out.logits, expected.logits, atol=5e-3, equal_nan=False)


def test_false_pulses_have_no_value_for_an_absent_parameter():
    x = pdw.add_false_pulses(jax.random.key(0), np.ones((50, 3)) * [1, np.nan, 1], ratio=0.5).pdw
    assert np.isnan(x).mean(axis=0).tolist() == [0, 1, 0]


def test_a_large_batch_goes_in_blocks_to_the_same_answers(monkeypatch):
    model, x = svm("paper"), np.stack([pulse.iq for pulse in pulses()])[:5]
    whole = model(x)
    monkeypatch.setattr("trisl_jax.models.recogniser._BLOCK_ELEMENTS", 2 * 1200)
    np.testing.assert_allclose(model(x).logits, whole.logits, atol=1e-4)


@pytest.mark.parametrize("shape", [(), (3,), (40, 2), (0, 3)])
def test_a_wrong_shape_is_named(shape):
    with pytest.raises(UserError, match=r"Give the model \(\.\.\., pulses, 3\)"):
        pdw.load()(np.ones(shape))


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: lpi.load()(lpi.Pulse(np.ones(99), 1e6)), "go to `predict`"),
        (lambda: lpi.load()([np.ones(99), np.ones(98)]), "go to `predict`"),
        (lambda: lpi.load()("capture.npy"), "go to `predict`"),
        (lambda: lpi.train("default"), r"configs\.load\('lpi'"),
        (lambda: lpi.train(configs.load("lpi"), [lpi.Pulse(np.ones(99), 1e6)]), "data="),
        (lambda: lpi.sweep(configs.load("lpi")), "sweep_recipe"),
        (lambda: lpi.to_frame(np.ones((2, 3))), "what `predict`"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_explained(call, remedy):
    with pytest.raises(UserError, match=remedy):
        call()


def test_one_record_makes_one_row():
    assert pdw.to_frame({"pri": {"label": "jitter"}}).to_dict("list") == {"pri_label": ["jitter"]}


def test_a_model_cannot_be_changed_through_its_config():
    model = pdw.load()
    model.config["data"]["modes"].clear()
    assert len(model.config["data"]["modes"]) == 6
