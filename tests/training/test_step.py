import jax
import numpy as np
import optax
import pytest

from trisl_jax import configs
from trisl_jax.errors import UserError
from trisl_jax.nn import STARSN, Classifier
from trisl_jax.training.method import build_method
from trisl_jax.training.optimiser import schedule
from trisl_jax.training.step import DEVICES, Trainer, initial_state, make_step, share_out


def test_stages_on_four_devices_give_the_same_loss_gradients_and_statistics(monkeypatch):
    monkeypatch.setattr("trisl_jax.nn.stages._STEPS_IN_CACHE", 64)
    config, rng = configs.load("pdw", "paper").to_dict(), np.random.default_rng(0)
    network = Classifier(STARSN((4, 8), axis_name=DEVICES), 3, staged=True)
    # With a learning rate of one, a step subtracts exactly the gradient.
    trainer = Trainer(network, build_method(config["views"], config["losses"]), optax.sgd(1), 1, 0)
    batch = {
        stream: {"x": rng.normal(size=(8, 32, 3)).astype(np.float32), "label": label}
        for stream, label in {"labelled": np.arange(8) % 3, "unlabelled": np.full(8, -1)}.items()
    }
    start = jax.device_get(initial_state(trainer, batch))
    # The reference is the plain network on one device.
    plain = trainer._replace(network=network.clone(staged=False))
    (one, one_metrics), (four, four_metrics) = (
        jax.device_get(make_step(own, jax.devices()[:n])(start, batch))
        for own, n in ((plain, 1), (trainer, 4))
    )
    assert one_metrics["gradient_norm"] > 0.1
    for name, value in one_metrics.items():
        np.testing.assert_allclose(four_metrics[name], value, rtol=1e-4)
    for a, b in zip(jax.tree.leaves(one), jax.tree.leaves(four), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5)
    terms = [one_metrics[name] for name in ("tail", "timestamp", "supcon", "cross_entropy")]
    assert one_metrics["loss"] == pytest.approx(np.dot(terms, [0.3, 0.3, 1, 1]), rel=1e-5)


def test_bfloat16_multiplies_in_that_type_and_keeps_float32_weights():
    config, rng = configs.load("pdw", "paper").to_dict(), np.random.default_rng(0)
    network = Classifier(STARSN((4, 8), axis_name=DEVICES), 3, staged=True)
    method = build_method(
        {"labelled": config["views"]["labelled"]}, {"fit": config["losses"]["cross_entropy"]}
    )
    trainer = Trainer(network, method, optax.sgd(1), 1, 0)
    batch = {"labelled": {"x": rng.normal(size=(8, 32, 3)).astype("f4"), "label": np.arange(8) % 3}}
    start = initial_state(trainer, batch)
    (_, exact), (state, mixed) = (
        make_step(trainer._replace(precision=name), jax.devices()[:2])(start, batch)
        for name in ("float32", "bfloat16")
    )
    assert 1e-6 < abs(mixed["loss"] / exact["loss"] - 1) < 0.02
    assert mixed["gradient_norm"] == pytest.approx(float(exact["gradient_norm"]), rel=0.1)
    assert {str(leaf.dtype) for leaf in jax.tree.leaves(state.variables())} == {"float32"}
    with pytest.raises(UserError, match="float32, bfloat16"):
        make_step(trainer._replace(precision="half"), jax.devices()[:1])(start, batch)


def test_a_batch_that_does_not_divide_is_refused():
    with pytest.raises(UserError, match=r"batch\.labelled to a multiple of 4"):
        share_out({"labelled": {"label": np.zeros(6)}}, 4)


def test_the_papers_schedule_warms_up_for_15_epochs_then_falls_5_percent_in_each():
    options = configs.load("pdw", "paper").optimiser.to_dict()
    rate = schedule(3800, **{k: options[k] for k in ("learning_rate", "warmup", "decay", "final")})
    assert 0 < rate(0) < rate(38) < rate(15 * 38) == pytest.approx(1e-3)
    assert rate(41 * 38) / rate(40 * 38) == pytest.approx(0.95)
