import numpy as np
import pytest

from trisl_jax import pdw


def test_a_scene_follows_its_seed_and_its_stated_errors():
    plain = {"pri_kinds": ("constant",), "scanning": 0, "seconds": 2.0, "missing": 0.3}
    scene = pdw.simulate_scene(4, 6, **plain)
    assert scene.equals(pdw.simulate_scene(4, 6, **plain))
    assert scene.toa_us.is_monotonic_increasing
    assert np.mean(scene.emitter == -1) == pytest.approx(0.05 / 1.05, abs=1e-3)
    for _, own in scene[scene.emitter >= 0].groupby("emitter"):
        intervals = np.diff(own.toa_us)
        singles = intervals[intervals < 1.5 * intervals.min()]
        assert 50 <= singles.mean() <= 2000
        assert len(singles) / len(intervals) == pytest.approx(0.7, abs=0.04)
        assert (singles.std(), own.amplitude_db.std()) == pytest.approx((0.05 * 2**0.5, 1), rel=0.1)
