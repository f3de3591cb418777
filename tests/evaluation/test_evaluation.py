import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix

from trisl_jax.evaluation import metrics, plots
from trisl_jax.evaluation.sweep import Cell, Sweep, Trial
from trisl_jax.models import calibration
from trisl_jax.models.decisions import Decisions


@given(st.integers(0, 50), st.integers(1, 50))
def test_each_end_of_the_interval_is_where_the_score_test_just_rejects(right, wrong):
    count = right + wrong
    for end in metrics.wilson_interval(right, count):
        assert (right / count - end) ** 2 == pytest.approx(1.96**2 * end * (1 - end) / count, 1e-3)


def test_confusion_equals_scikit_learns():
    truth, guess = np.random.default_rng(0).integers(0, 4, (2, 99))
    np.testing.assert_array_equal(
        metrics.confusion(truth, guess, 4), confusion_matrix(truth, guess)
    )


def test_calibration_error_does_not_let_bins_cancel():
    confidence, right = np.array([1.0, 1.0, 0.5, 0.5]), np.array([True, False, True, True])
    assert metrics.calibration_error(confidence, right) == pytest.approx(0.5)


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 5))
    labels = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    assert calibration.fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.08)


@given(st.integers(0, 1000))
def test_validation_never_splits_a_recording(seed):
    labels, recordings = np.arange(120) // 60, np.array([f"r{row // 6}" for row in range(120)])
    held = calibration.hold_out(labels, recordings, 0.3, seed)
    assert np.bincount(labels[held]).tolist() == [18, 18]
    assert not set(recordings[held]) & set(recordings[~held])


@pytest.mark.parametrize(("count", "recordings"), [(38, [""] * 38), (60, ["a", "b"] * 30)])
def test_nothing_is_held_out_of_few_labels_or_one_recording(count, recordings):
    assert not calibration.hold_out(np.arange(count) % 2, recordings, 0.3, 0).any()


def test_a_sweep_finds_the_error_rate_that_theory_gives(tmp_path):
    def simulate(key, label, snr_db):
        return (2 * label - 1) * 10 ** (snr_db / 20) + jax.random.normal(key) * jnp.ones(1)

    def recognise(x):
        assert isinstance(x, jax.Array)  # The examples never come to the host.
        return Decisions(jax.nn.softmax(jnp.c_[-x, x]), jnp.ones(len(x)))

    labels, conditions = np.arange(2010) % 2, [{"snr_db": -6.0}, {"snr_db": 0.0}]
    cells = Trial(simulate, jax.random.key(0), labels, labels, conditions).run(recognise)
    sweep = Sweep(("$\\frac$", "=b"), cells)
    for row in sweep.rows():
        theory = scipy.stats.norm.cdf(10 ** (row["snr_db"] / 20))
        assert (row["examples"], row["accuracy"]) == (2010, pytest.approx(theory, abs=0.03))
    plots.save_sweep(sweep, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(plots.SWEEP_FILES[:3])


def test_one_condition_is_drawn_by_class_and_its_confusions_have_numbers():
    guesses = Decisions(np.eye(3)[[0, 0, 0, 2, 2]], np.ones(5, bool))
    sweep = Sweep(("a", "unseen", "c"), [Cell({}, np.array([0, 0, 2, 2, 2]), guesses)])
    (bars,) = plots.accuracy_figure(sweep).axes
    assert [bar.get_width() for bar in bars.patches] == pytest.approx([100, 200 / 3])
    assert [label.get_text() for label in bars.get_yticklabels()] == ["a", "c"]
    assert [text.get_text() for text in plots.confusion_matrices(sweep).axes[0].texts] == [
        "100",
        "33",
        "67",
    ]


def test_a_chinese_label_takes_a_font_that_has_its_characters(tmp_path, monkeypatch):
    fonts = {
        "DejaVu Serif": frozenset(map(ord, "中")),
        "STIXGeneral": frozenset(map(ord, "中搜索")),
    }
    monkeypatch.setattr(plots, "_cjk_fonts", lambda: fonts)
    figure, (axes,) = plots.grid(1, columns=1, size=(2, 2))
    axes.set_yticks([0], ["搜索 mode"])
    plots.save_figure(figure, tmp_path / "a.png")
    assert axes.get_yticklabels()[0].get_fontfamily()[-1] == "STIXGeneral"


def test_a_label_that_no_font_has_gives_one_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(plots, "_cjk_fonts", dict)
    plots._warn_of_no_font.cache_clear()
    figure, (axes,) = plots.grid(1, columns=1, size=(2, 2))
    axes.set_yticks([0, 1], ["搜索", "跟踪"])
    plots.save_figure(figure, tmp_path / "a.png")
    assert sum("No installed font" in message for message in caplog.messages) == 1


def test_the_rejection_curve_is_a_roc_curve():
    from sklearn.metrics import roc_curve

    taught, untaught = np.random.default_rng(0).beta([[4], [2]], 3, (2, 50))
    cell = Cell({}, np.zeros(50, int), Decisions(np.ones((50, 1)), taught))
    kept, refused = Sweep(("a",), [cell], {"b": untaught}).rejection_curve()
    passed, hits, _ = roc_curve([1] * 50 + [0] * 50, [*taught, *untaught], drop_intermediate=False)
    np.testing.assert_allclose([kept[::-1], 1 - refused[::-1]], [hits, passed], atol=1e-12)
