import emitters as generator
import numpy as np
import pandas as pd
import pytest

from trisl_jax import pdw


@pytest.fixture(scope="session")
def emitters():
    """The benchmark's generator, which is no part of the package."""
    return generator


@pytest.fixture(scope="session")
def predict():
    """The record of one table."""
    model = pdw.load("modulations")
    return lambda table, **options: pdw.predict(table.reset_index(drop=True), model, **options)[0]


def _received(pri, rf=9400, pw=2, *, sent=1000, loss=0, error=0, beam=(1, 1), tick=0, seed=0):
    """A table of values that repeat for `sent` pulses. Its index is each pulse's place as sent.

    Of every `beam[1]` pulses, the first `beam[0]` reach the receiver.
    """
    rng = np.random.default_rng(seed)
    pri, rf, pw = (np.resize(np.asarray(x, float), sent) for x in (pri, rf, pw))
    errors = error * rng.normal(size=(3, sent))
    toa = np.cumsum(pri) - pri + errors[0] * pri.min() / 2**0.5
    toa = np.round(toa / tick) * tick if tick else toa
    table = pd.DataFrame(
        {"toa_us": toa, "rf_mhz": rf * (1 + errors[1] / 20), "pw_us": pw * (1 + errors[2])}
    )
    return table[(rng.random(sent) >= loss) & (np.arange(sent) % beam[1] < beam[0])]


@pytest.fixture(scope="session")
def received():
    return _received
