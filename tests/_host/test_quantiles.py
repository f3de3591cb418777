import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from trisl_jax._host.quantiles import quantile

SHARE = st.floats(0, 1)


@given(
    arrays.arrays(float, arrays.array_shapes(max_dims=2), elements=st.floats(-1e6, 1e6)),
    SHARE | st.lists(SHARE, min_size=1, max_size=4),
)
def test_quantiles_are_numpys(x, shares):
    before = x.copy()
    np.testing.assert_allclose(quantile(x, shares), np.quantile(x, shares, axis=0), atol=1e-8)
    np.testing.assert_array_equal(x, before)
