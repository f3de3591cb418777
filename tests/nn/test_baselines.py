import flax.linen as nn
import jax
import numpy as np
import pytest
import scipy.integrate
import scipy.stats

from lpi.models.image_networks import LPINet
from trisl_jax._host.cpu.convolution import convolve
from trisl_jax.nn import Classifier
from trisl_jax.nn.baselines import BASELINES, weibull_gamma_kl
from trisl_jax.nn.size import network_size
from trisl_jax.reproduce import TABLES


@pytest.mark.parametrize("name", ["AlexNet", "ResNet", "ConvNet", "VGG", "RSCN", "BABN"])
def test_sizes_are_near_table_3s(name):
    parameters, multiply_adds = network_size(Classifier(BASELINES[name.lower()](), 6), (4000, 3))
    theirs = TABLES["paper"]["triscl-table3"].published[name]
    assert parameters == pytest.approx(theirs[0], rel=0.1)
    assert multiply_adds / 1e6 == pytest.approx(theirs[1], rel=0.16)


def test_lpi_net_has_its_published_size():
    assert network_size(Classifier(LPINet(), 9), (50, 50, 1))[0] == pytest.approx(233e3, rel=0.01)


def test_the_count_of_a_known_network():
    network = nn.Sequential([nn.Conv(4, (3,)), nn.Dense(2)])
    assert network_size(network, (10, 5)) == (3 * 5 * 4 + 4 + 4 * 2 + 2, 10 * (60 + 8))


@pytest.mark.parametrize(("shape", "scale", "alpha"), [(3.0, 1.0, 1.0), (1.5, 0.3, 2.5)])
def test_the_kl_term_equals_its_integral(shape, scale, alpha):
    q, p = scipy.stats.weibull_min(shape, scale=scale), scipy.stats.gamma(alpha)
    expected, _ = scipy.integrate.quad(lambda s: q.pdf(s) * (q.logpdf(s) - p.logpdf(s)), 0, 9)
    assert weibull_gamma_kl(shape, np.log(scale), alpha) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("kernel", "padding", "stride"),
    [
        ((3, 4, 2), (1, 1), 1),
        ((3, 2, 4), (1, 1), 1),
        ((4, 3, 3), (1, 2), 1),
        ((5, 3, 2), (1, 2), 4),
    ],
)
def test_the_product_form_equals_xlas_convolution_with_its_gradients(kernel, padding, stride):
    rng = np.random.default_rng(0)
    x, w = (rng.normal(size=shape).astype("f4") for shape in ((2, 13, kernel[1]), kernel))

    def theirs(x, w):
        layout = ("NWC", "WIO", "NWC")
        return jax.lax.conv_general_dilated(x, w, (stride,), [padding], dimension_numbers=layout)

    results = []
    for fn in (theirs, lambda x, w: convolve(x, w, padding, stride)):
        y, pull = jax.vjp(fn, x, w)
        results.append([y, *pull(np.cos(np.arange(y.size, dtype="f4")).reshape(y.shape))])
    for expected, found in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
