"""Profiles and assessments, on made-up kinds and values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from trisl_jax.models import assessment, profiles
from trisl_jax.models.profiles import Traits, Words
from trisl_jax.models.values import Gauge

GAUGES = {"PRI": Gauge(0.015, "µs"), "RF": Gauge(0.002, "MHz")}
WORDS = Words(
    ["search", "track"], ["PRI"], ["constant", "stagger", "none"], {"PRI": "µs", "RF": ""}
)


def traits(pri, rf=9000.0, kind=0):
    pri, rf, kind = np.broadcast_arrays(np.array(pri, float), np.array(rf, float), kind)
    return Traits(np.eye(3)[kind][:, None], {"PRI": pri, "RF": rf})


def taught(pris, count=5, error=0.003, seed=0, **others):
    labels = np.repeat([0, 1], count)
    scatter = 1 + error * np.random.default_rng(seed).normal(size=len(labels))
    found = traits(np.array(pris)[labels] * scatter, **others)
    return profiles.fit(found, labels, GAUGES, kinds_count=True), found, labels


def answers(own, found, by_shape=0.0):
    decisions, reasons = own.decide(np.zeros((len(found.kinds), 2)) + by_shape, found, WORDS)
    return np.where(decisions.known, decisions.probabilities.argmax(axis=1), -1).tolist(), reasons


@pytest.mark.parametrize("count", [1, 2, 5, 40])
def test_a_value_parts_classes_of_one_kind(count):
    own, found, labels = taught([1000, 1200], count)
    assert answers(own, traits([1010, 1190]))[0] == [0, 1]
    assert len(set(own.twins(found, labels))) == 1


def test_a_value_overrules_a_classifier_that_learnt_the_noise():
    assert answers(taught([1000, 1200])[0], traits([1200]), by_shape=[40.0, 0.0])[0] == [1]


def test_differences_within_the_tolerance_count_where_nothing_else_does():
    own, *_ = taught([1000, 1006], error=3e-4)
    assert own.decide(np.zeros((1, 2)), traits([1006]), WORDS)[0].probabilities[0, 1] > 0.95


@given(st.integers(0, 1000))
def test_values_have_no_say_where_kinds_suffice_and_each_example_is_a_new_emitter(seed):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1], 10)
    found = traits(rng.uniform(20, 50, 20), rng.uniform(4000, 5500, 20), labels)
    own = profiles.fit(found, labels, GAUGES, kinds_count=True)
    assert answers(own, traits([3000, 5], [9400, 1300], [0, 1]))[0] == [0, 1]
    assert len(set(own.twins(found, labels))) == 2


def test_the_reason_speaks_of_a_class_that_has_the_examples_kinds():
    own, *_ = taught([1000, 250], error=0, kind=np.repeat([0, 1], 5))
    _, reasons = answers(own, traits([600], kind=1), by_shape=[40.0, 0.0])
    assert reasons == ["Its PRI is 600 µs, where track has 250 µs."]


def test_what_is_unlike_every_class_is_unknown_with_the_reason():
    own, *_ = taught([1000, 250], error=0)
    strangers = traits([250, 600, 250, np.nan], [9700, 9000, 9000, 9000], [0, 0, 1, 0])
    assert answers(own, strangers) == (
        [-1] * 4,
        [
            "Its RF is 9700, where track has 9000.",
            "Its PRI is 600 µs, where search has 1000 µs.",
            "Its PRI is stagger, which track never showed.",
            "Its PRI could not be measured, and the classes differ in that.",
        ],
    )
    assert len(own.stray_reasons(strangers, WORDS)) == 3
    assert own.are_strays(strangers.kinds).tolist() == [False, False, True, False]


def test_a_class_keeps_its_own_examples_whatever_its_spread():
    kept = []
    for seed, error in enumerate(np.geomspace(0.003, 0.1, 40)):
        own, *_ = taught([1000, 3000], error=error, seed=seed)
        fresh = 1000 * (1 + error * stats.norm.ppf(np.linspace(0.005, 0.995, 100)))
        kept.append(np.mean(np.array(answers(own, traits(fresh))[0]) == 0))
    assert np.mean(kept) > 0.99


def test_a_class_whose_examples_are_of_many_kinds_may_be_of_any():
    found = Traits(np.eye(6)[[0, 0, 1, 2, 0, 3, 3, 3, 3, 3]][:, None], {})
    own = profiles.fit(found, np.repeat([0, 1], 5), {}, kinds_count=False)
    assert own.usual[:, 0].tolist() == [[1, 1, 1, 1, 1, 0], [0, 0, 0, 1, 0, 0]]


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from("abcd")), min_size=1, max_size=30))
def test_no_recording_is_on_both_sides_of_a_fold(rows):
    rows = [*rows, *((k, name) for k in range(3) for name in "ab")]
    labels, recordings = map(np.array, zip(*rows, strict=True))

    def guess(learnt, tested):
        assert not set(recordings[learnt]) & set(recordings[tested])
        return labels[tested]

    found = assessment.cross_validate(labels, recordings.tolist(), "xyz", guess)
    assert found.truth == found.guesses == tuple(labels)


def test_an_assessment_names_a_confused_pair_and_a_lone_recording():
    labels = np.repeat([0, 1, 2, 3], [4, 4, 4, 1])
    recordings = [*"abcdefghiiiij"]
    found = assessment.cross_validate(
        labels, recordings, "ABCD", lambda learnt, tested: np.array([0, 0, 2, 3])[labels[tested]]
    )
    assert [row["right"] for row in found.readable("ABCD")] == ["4 of 4", "0 of 4", "4 of 4", ""]
    _, lone, pair = found.sentences("ABCD")
    assert ("labels of C come from one" in lone, "tell A from B" in pair) == (True, True)
