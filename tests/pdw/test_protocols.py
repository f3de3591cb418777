import jax
import numpy as np

from trisl_jax import configs, pdw
from trisl_jax.evaluation.sweep import Sweep, Trial
from trisl_jax.models.decisions import Decisions
from trisl_jax.pdw.models import protocols


def test_a_false_pulse_that_only_splits_keeps_the_times_and_repeats_the_values():
    key, kinds, options = jax.random.key(0), np.array([0, 3, 3]), {"pulses": 200, "false": 0.5}
    strict, split = (
        np.array(pdw.simulate_train(key, kinds, only_splits=only, **options))
        for only in (False, True)
    )
    is_false = (strict[:, 1:] != split[:, 1:]).any(axis=1)
    assert (is_false.sum(), (strict[:, 0] == split[:, 0]).all()) == (67, True)
    np.testing.assert_array_equal(split[is_false, 1:], split[np.roll(is_false, -1), 1:])


def test_the_papers_protocol_standardises_each_test_set_by_its_own_statistics():
    config = configs.load("pdw", "paper", {"sweep.pulses": 64}).to_dict()
    labels, seen = np.arange(32) % 6, []
    conditions = [{"missing": 0.0, "false": 0.5}, {"missing": 0.5, "false": 0.0}]
    trial = Trial(pdw.TRACK.test_set(config)[1], jax.random.key(0), labels, labels, conditions)

    def guess(x):
        return Decisions(np.eye(6)[labels], np.ones(len(x)))

    def standardised(mean, deviation):
        return lambda x: seen.append((np.array(x, float) - mean) / deviation) or guess(x)

    cells = protocols.under_both(trial, guess, standardised)
    assert [cell.protocol for cell in cells] == ["strict", "strict", "paper", "paper"]
    assert Sweep(tuple("abcdef"), cells).readable_calibration() == "0.0% under `strict`"
    np.testing.assert_allclose(np.mean(seen, axis=(1, 2)), np.zeros((2, 3)), atol=1e-4)
    np.testing.assert_allclose(np.std(seen, axis=(1, 2)), np.ones((2, 3)), atol=1e-4)
