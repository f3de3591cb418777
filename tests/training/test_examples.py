import collections

import numpy as np

import lpi
from trisl_jax.training.examples import Sample


def test_a_sample_stays_small_and_even_when_classes_come_one_after_another():
    pulses = [lpi.Pulse(np.ones(4), 1.0, label) for label in ["a", "", "b", "c"] for _ in range(50)]
    sample = Sample(12)
    assert all(a is b for a, b in zip(sample.tap(pulses), pulses, strict=True))
    assert collections.Counter(pulse.label for pulse in sample.examples()) == {
        "a": 4,
        "b": 4,
        "c": 4,
    }
    assert sample.summary() == "a: 50, b: 50, c: 50, unlabelled: 50"
