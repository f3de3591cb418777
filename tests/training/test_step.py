import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from trisl_jax import configs
from trisl_jax.errors import UserError
from trisl_jax.nn import STARSN, Classifier
from trisl_jax.training.method import build_method, unchanged
from trisl_jax.training.optimiser import schedule
from trisl_jax.training.step import Trainer, build_trainer, initial_state, make_step


@pytest.mark.parametrize("sizes", [(8, 8), (7, 3)], ids=["dividing", "not dividing"])
def test_stages_on_four_devices_give_the_same_loss_gradients_and_statistics(monkeypatch, sizes):
    monkeypatch.setattr("trisl_jax._host.cpu.stages._STEPS_IN_CACHE", 64)
    config, rng = configs.load("pdw", "paper").to_dict(), np.random.default_rng(0)
    # With a learning rate of one, a step subtracts exactly the gradient.
    plain = Trainer(Classifier(STARSN((4, 8)), 3), build_method(config), optax.sgd(1), 1, 0)
    plain = plain._replace(batch_norm="each_view")
    labels = {"labelled": np.arange(sizes[0]) % 3, "unlabelled": np.full(sizes[1], -1)}
    batch = {
        stream: {"x": rng.normal(size=(len(label), 32, 3)).astype(np.float32), "label": label}
        for stream, label in labels.items()
    }
    start = initial_state(plain, batch)
    # The reference is the plain network on one device.
    (one, one_metrics), (four, four_metrics) = (
        jax.device_get(make_step(own, jax.devices()[:n])(start, batch))
        for own, n in ((plain, 1), (plain._replace(staged=True), 4))
    )
    assert one_metrics["gradient_norm"] > 0.1
    for name, value in one_metrics.items():
        np.testing.assert_allclose(four_metrics[name], value, rtol=1e-4)
    for a, b in zip(jax.tree.leaves(one), jax.tree.leaves(four), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5)
    terms = [one_metrics[name] for name in ("tail", "timestamp", "supcon", "cross_entropy")]
    assert one_metrics["loss"] == pytest.approx(np.dot(terms, [0.3, 0.3, 1, 1]), rel=1e-5)


def test_in_place_of_the_usual_cpu_device_a_step_takes_one_for_each_core(monkeypatch):
    monkeypatch.setattr("trisl_jax._host.cpu.cores.is_count_chosen", lambda: False)
    monkeypatch.setattr("trisl_jax._host.cpu.cores.cores", lambda: 3)
    trainer = build_trainer(Classifier(STARSN((4, 8)), 3), configs.load("pdw", "paper"))
    x = np.random.default_rng(0).normal(size=(4, 32, 3)).astype(np.float32)
    batch = {name: {"x": x, "label": np.arange(4) % 3} for name in ("labelled", "unlabelled")}
    start, before = initial_state(trainer, batch), jax.devices()
    _, alone = make_step(trainer, before[:1])(start, batch)
    _, shared = make_step(trainer)(start, jax.device_put(batch, before[0]))
    assert len(shared["loss"].devices() - set(before)) == 2
    assert jax.devices() == before
    assert float(shared["loss"]) == pytest.approx(float(alone["loss"]), rel=1e-5)


def test_bfloat16_multiplies_in_that_type_and_keeps_float32_weights():
    config, rng = configs.load("pdw", "paper").to_dict(), np.random.default_rng(0)
    views, terms = {"labelled": config["views"]["labelled"]}, config["losses"]["cross_entropy"]
    method = build_method({"views": views, "losses": {"fit": terms}})
    trainer = Trainer(Classifier(STARSN((4, 8)), 3), method, optax.sgd(1), 1, 0, staged=True)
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


class Own(nn.Module):
    """Its batch norm knows of no device."""

    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(momentum=0.5)(nn.Dense(4)(x), not train)
        return nn.BatchNorm(use_running_average=not train)(jnp.tanh(x).mean(axis=1))


def draw(key):
    return {"x": jax.random.normal(key, (5, 3)) + 1, "label": jax.random.randint(key, (), 0, 2)}


@pytest.mark.parametrize("count", [8, 5, 2])
def test_any_batch_norm_and_any_source_act_on_four_devices_as_in_plain_flax(count):
    config = {
        "batch": {"own": count},
        "sources": {"own": {"fn": draw}},
        "views": {"own": {"fn": unchanged, "stream": "own"}},
        "losses": {"fit": {"fn": "trisl_jax.training.terms:cross_entropy", "on": "own"}},
    }
    trainer = Trainer(Classifier(Own(), 2), build_method(config), optax.sgd(1), 1, seed=3)
    start = initial_state(trainer, {})
    state, metrics = make_step(trainer)(start, {})

    key = jax.random.fold_in(jax.random.fold_in(jax.random.key(3), 0), 0)
    batch = jax.vmap(lambda place: draw(jax.random.fold_in(key, place)))(jnp.arange(count))

    def loss(params):
        variables = start.variables() | {"params": params}
        out, updates = trainer.network.apply(variables, batch["x"], True, mutable="batch_stats")
        each = optax.softmax_cross_entropy_with_integer_labels(out["logits"], batch["label"])
        return each.mean(), updates

    (value, updates), grads = jax.jit(jax.value_and_grad(loss, has_aux=True))(start.params)
    expected = {"params": jax.tree.map(np.subtract, start.params, grads), **updates}
    assert metrics["loss"] == pytest.approx(float(value), rel=1e-4)
    chex.assert_trees_all_close(jax.device_get(state.variables()), expected, atol=2e-3)


def test_each_view_is_normalised_as_if_it_went_through_the_network_alone():
    rng, terms = np.random.default_rng(0), "trisl_jax.training.terms:cross_entropy"
    batch = {
        name: {
            "x": rng.normal(shift, size=(count, 5, 3)).astype("f4"),
            "label": np.arange(count) % 2,
        }
        for name, count, shift in (("few", 3, -2), ("many", 8, 1))
    }
    views = {name: {"fn": unchanged, "stream": name} for name in batch}
    method = build_method({"views": views, "losses": {n: {"fn": terms, "on": n} for n in batch}})
    trainer = Trainer(Classifier(Own(), 2), method, optax.sgd(1), 1, 0, batch_norm="each_view")
    start = initial_state(trainer, batch)
    state, _ = make_step(trainer)(start, batch)

    def loss(params, x, label):
        variables = start.variables() | {"params": params}
        out, updates = trainer.network.apply(variables, x, True, mutable="batch_stats")
        return optax.softmax_cross_entropy_with_integer_labels(out["logits"], label).mean(), updates

    gradient = jax.jit(jax.grad(loss, has_aux=True))
    grads, updates = zip(*(gradient(start.params, **own) for own in batch.values()), strict=True)
    expected = {
        "params": jax.tree.map(lambda p, a, b: p - a - b, start.params, *grads),
        **jax.tree.map(lambda a, b: (a + b) / 2, *updates),
    }
    chex.assert_trees_all_close(jax.device_get(state.variables()), expected, atol=2e-3)


def test_the_first_weights_come_from_the_generator_that_every_platform_shares():
    config = configs.load("pdw", "paper", {"seed": 5})
    trainer = build_trainer(Classifier(Own(), 2), config)
    examples = {"x": np.ones((2, 8, 3), "f4"), "label": np.arange(2)}
    state = initial_state(trainer, {"labelled": examples, "unlabelled": examples})
    expected = trainer.network.init(jax.random.key(5, impl="threefry2x32"), examples["x"])
    chex.assert_trees_all_close(state.variables(), expected, atol=1e-6)


def test_the_papers_schedule_warms_up_for_15_epochs_then_falls_5_percent_in_each():
    options = configs.load("pdw", "paper").optimiser.to_dict()
    rate = schedule(3800, **{k: options[k] for k in ("learning_rate", "warmup", "decay", "final")})
    assert 0 < rate(0) < rate(38) < rate(15 * 38) == pytest.approx(1e-3)
    assert rate(41 * 38) / rate(40 * 38) == pytest.approx(0.95)
