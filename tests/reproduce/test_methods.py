"""Every method trains for a few steps, and shows what is particular to it."""

import jax
import numpy as np
import optax
import pytest

import lpi
from trisl_jax.pdw.models.paper import PaperClassifier
from trisl_jax.reproduce import run, scores
from trisl_jax.training.journal import read_metrics
from trisl_jax.training.method import build_method
from trisl_jax.training.step import MEMORY, Trainer, initial_state, make_step

pytestmark = pytest.mark.thorough

SIZES = {"steps": 2, "batch.labelled": 4, "batch.unlabelled": 4}
X = np.random.default_rng(0).normal(size=(2, 4, 32, 3)).astype(np.float32)
BATCH = {
    "labelled": {"x": X[0], "label": np.arange(4) % 2},
    "unlabelled": {"x": X[1], "label": np.full(4, -1)},
}


def job(table, name, overrides, column=0):
    (plan,) = run.plan([table], methods=[name], overrides=overrides)
    return plan.job(plan.table.methods[0], plan.table.sets[0], plan.table.columns[column], 0)


def train(table, name, devices=1, **overrides):
    """The states before and after each of three steps, and each step's metrics."""
    config = job(f"triscl-{table}", name, SIZES | overrides).config
    method = build_method(config)
    network = PaperClassifier.derive(config, 2, None)["module"]
    trainer = Trainer(network, method, optax.sgd(0.05), config["steps"], 0, staged=True)
    step, states, lines = make_step(trainer, jax.devices()[:devices]), [], []
    states.append(initial_state(trainer, BATCH))
    for _ in range(3):
        state, metrics = jax.device_get(step(states[-1], BATCH))
        states.append(state)
        lines.append({name: float(value) for name, value in metrics.items()})
    assert np.isfinite([line["loss"] for line in lines]).all()
    assert lines[0]["gradient_norm"] > 0
    return trainer, states, lines


def terms(lines):
    return set(lines[0]) - {"loss", "gradient_norm"}


def layers(state):
    return str(jax.tree.structure(state.params))


SMALL = {"network.widths": (4, 8)}


@pytest.mark.parametrize("name", ["AlexNet", "ConvNet", "VGG", "ResNet", "RSCN"])
def test_supervised_methods_see_no_unlabelled_train_and_learn(name):
    trainer, states, lines = train("table2", name)
    assert {view.stream for view in trainer.method.views.values()} == {"labelled"}
    assert terms(lines) == {"cross_entropy"}
    assert name == "RSCN" or lines[-1]["loss"] < lines[0]["loss"]
    assert ("'Shrinkage_0'" in layers(states[0])) == (name == "RSCN")


def test_simclr_contrasts_scaled_and_jittered_views_through_a_projection():
    trainer, states, lines = train("table2", "SimCLR")
    ones, key = np.ones((4000, 3), np.float32), jax.random.key(0)
    weak, strong = (trainer.method.views[name].fn(key, ones) for name in ("weak", "strong"))
    assert np.ptp(weak, axis=0).max() == 0
    assert np.std(strong - weak) == pytest.approx(0.8, rel=0.05)
    assert lines[0]["contrast"] == pytest.approx(np.log(7), rel=0.3)
    assert not np.allclose(*(state.params["Dense_1"]["kernel"] for state in states[:2]))


def test_byols_target_is_a_moving_average_that_gets_no_gradient():
    trainer, states, _ = train("table2", "BYOL")
    old, new = (state.statistics["average"]["params"] for state in states[1:3])
    expected = jax.tree.map(lambda a, b: (a + b) / 2, old, states[1].params["online"])
    assert trainer.network.momentum == 0.5
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), new, expected)

    def target(params):
        variables = states[1]._replace(params=params).variables()
        return trainer.network.apply(variables, X[0], True, mutable=True)[0]["target"].sum()

    assert optax.tree.norm(jax.jit(jax.grad(target))(states[1].params)) == 0


def test_mocos_queue_takes_the_keys_of_every_device_first_in_first_out():
    _, states, lines = train("table2", "MoCo", devices=2)
    queues = [state.statistics[MEMORY]["contrast"] for state in states]
    assert [int(queue.any(axis=1).sum()) for queue in queues] == [0, 4, 8, 12]
    np.testing.assert_array_equal(queues[3][4:12], queues[2][:8])
    assert (queues[0].shape, lines[0]["contrast"]) == ((40, 128), 0)
    assert lines[1]["contrast"] > 0.5
    assert MEMORY not in states[-1].variables()


def test_babns_attention_is_random_in_training_alone_and_its_kl_term_rises():
    trainer, states, lines = train("table2", "BABN")
    assert lines[0]["kl"] == 0 < lines[1]["kl"]
    encoder = trainer.network.encoder
    variables = {name: tree["encoder"] for name, tree in states[1].variables().items()}

    def embed(seed, train):
        keys = jax.random.split(jax.random.key(seed), 4)
        return encoder.apply(variables, X[0], train, keys, mutable=True)[0]["embedding"]

    embed = jax.jit(embed, static_argnums=1)
    assert not np.allclose(embed(0, True), embed(1, True), atol=1e-3)
    np.testing.assert_array_equal(embed(0, False), embed(1, False))


@pytest.mark.parametrize(
    ("name", "has"),
    [("shrinkage", (False, True)), ("attention", (True, False)), ("both", (False, False))],
)
def test_figure_9_leaves_out_what_it_says(name, has):
    _, states, _ = train("figure9", f"Without {name}", **SMALL)
    assert ("'Shrinkage_0'" in layers(states[0]), "Attention" in layers(states[0])) == has


@pytest.mark.parametrize(("name", "kept"), [("TriSCL-LU1", "tail"), ("TriSCL-LU2", "timestamp")])
def test_two_branches(name, kept):
    trainer, _, lines = train("table6", name, **SMALL)
    assert set(trainer.method.views) == {"labelled", "strong", kept}
    assert terms(lines) == {"supcon", "cross_entropy", kept}


def test_two_stages_use_no_label_in_the_first():
    _, states, lines = train("table7", "TriSCL-TS", **SMALL)
    active = [{name for name in terms(lines) if line[name]} for line in lines]
    assert active == [{"tail", "timestamp"}] * 2 + [{"supcon", "cross_entropy"}]
    heads = [state.params["Dense_0"]["kernel"] for state in states]
    assert (np.array_equal(heads[0], heads[2]), np.array_equal(heads[0], heads[3])) == (True, False)


def test_the_printed_equations_have_fewer_negatives():
    _, _, lines = train("equations", "Equations 17 to 19 as printed", **SMALL)
    assert lines[0]["tail"] < np.log(3) + 0.1  # NT-Xent would start near log 7.


def test_table_5_masks_nothing_and_table_4_sets_every_temperature():
    trainer, _, _ = train("table5", "scale + jitter", **SMALL)
    for view in trainer.method.views.values():
        assert view.fn(jax.random.key(0), X[0, 0]).all()
    losses = job("triscl-table4", "τ = 0.1", SIZES).config["losses"]
    assert [term["temperature"] for term in losses.values() if "temperature" in term] == [0.1] * 3


def test_our_supervised_baseline_has_our_views_and_no_unlabelled_train():
    ours, alone = (
        job("triscl-table2", n, SIZES).config for n in ("Ours: default", "Supervised, our views")
    )
    assert (alone["views"], alone["data"]["unlabelled"]) == (ours["views"], 0)
    assert set(build_method(alone).terms) == {"cross_entropy", "sieve"}


def test_the_forest_survives_heavy_loss(tmp_path, monkeypatch):
    monkeypatch.setattr("trisl_jax.reproduce.plain._FOREST_EXAMPLES", 512)
    own = job("triscl-table2", "Statistics + forest", {"data.labelled": 4, "sweep.per_class": 5})
    strict = own.run(own.config, own.test, tmp_path).by_protocol()["strict"]
    assert min(cell.right.mean() for cell in strict.cells) > 0.9


FEW = {
    "data.classes": "CW,LFM,4FSK",
    "data.labelled": 6,
    "data.unlabelled": 2,
    "sweep.per_class": 8,
}


@pytest.mark.parametrize(
    ("table", "name", "features"),
    [
        ("figure6", "MSST + HOG + SVM", 7 * 8 * 36),
        ("figure6", "MSST + Dual Channel + SVM", 60 + 59),
        ("figure6", "GLGCM + SVM", 2 * 15),
        ("figure9", "CWT + DWT + SSVM", 12_510),
        ("figure9", "MSST + HOG + SSVM", 15 * 3 * 36),
        ("figure9", "MSST + DWT + SVM", 12_510),
    ],
)
def test_each_svm_has_its_own_features_and_tells_clear_pulses_apart(
    tmp_path, table, name, features
):
    own = job(f"lpi-{table}", name, FEW, column=-1)
    model = lpi.train(own.config, tmp_path)
    components, width = model.pca.components.shape
    assert width == features
    assert (components > 17) == name.endswith("SSVM")
    assert lpi.sweep(model, own.test).cells[0].right.mean() > 0.9


@pytest.mark.parametrize(("name", "steps"), [("CWT + CNN", 40), ("LPI-Net", 4)])
def test_the_image_networks_learn_and_predict_without_dropout(tmp_path, name, steps):
    own = job("lpi-figure6", name, FEW | {"steps": steps, "log_every": 1, "batch.labelled": 12}, -1)
    model = lpi.train(own.config, tmp_path)
    first, *_, last = read_metrics(tmp_path)
    assert last["loss"] < first["loss"]
    (pulse, *_) = lpi.simulate(own.config)
    once, again = lpi.predict([pulse, pulse], model)
    assert once == again


def test_the_matched_filter_bank_is_right_deep_in_noise(tmp_path):
    own = job("lpi-figure6", "Matched-filter bank", {"sweep.per_class": 8})
    (cell,) = own.run(own.config, own.test, tmp_path).cells
    assert (cell.condition, cell.right.mean()) == ({"snr_db": -14}, 1)


def test_each_seed_draws_the_emitters_unless_they_are_named():
    def emitter_seed(overrides):
        (plan,) = run.plan(["triscl-table5"], overrides=overrides)
        own = plan.job(plan.table.methods[0], plan.table.sets[0], plan.table.columns[0], 2)
        return own.config["data"]["emitter_seed"], own.test["data"]["emitter_seed"]

    assert (emitter_seed({}), emitter_seed({"data.emitter_seed": 7})) == ((2, 2), (7, 7))


def test_a_mix_of_snrs_has_the_whole_budget_at_each():
    sizes = {"data.labelled": 200, "data.unlabelled": 200}
    one, three = (job("lpi-table4", "MSST + DWT + SSVM", sizes, n).config["data"] for n in (0, 4))
    assert [(own["labelled"], own["unlabelled"]) for own in (one, three)] == [
        (200, 200),
        (600, 600),
    ]


def test_moco_has_no_predictor():
    def parameters(name):
        return scores.size(job("triscl-table2", name, {}).config, "parameters").value

    assert parameters("MoCo") == parameters("SimCLR") == parameters("BYOL") - 2 * 129 * 128
