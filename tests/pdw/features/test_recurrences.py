import jax
import numpy as np
import pytest

from trisl_jax.errors import UserError
from trisl_jax.pdw.features import recurrences
from trisl_jax.pdw.models.pulse_net import PulseNet


@pytest.mark.parametrize("pulses", [256, 257, 1024])
def test_counts_of_matches_are_right_at_any_length(pulses):
    rng = np.random.default_rng(0)
    u = np.stack([np.zeros(pulses), rng.choice([0, 0.002, 0.01, 0.03, 0.5], pulses)]).astype("f4")
    u[1] = np.round(u[1] * 1.03, 5)
    found = jax.jit(recurrences._matches)(u[:, None], u[:, None], np.ones(pulses, bool))
    apart = np.abs(u[:, None, :, None] - u[:, None, None, :])
    counts = np.sum(apart < np.reshape([5e-4, 4e-3, 1.2e-2, 4e-2], (4, 1, 1)), axis=-1) - 1
    np.testing.assert_allclose(found, np.log1p(counts * 256 / pulses) / 2 - 1, atol=1e-5)


def test_a_window_that_the_network_cannot_fold_is_refused():
    with pytest.raises(UserError, match="multiple of 16"):
        PulseNet(2).init(jax.random.key(0), np.ones((4, 250, 3)))
