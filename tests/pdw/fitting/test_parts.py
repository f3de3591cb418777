"""The fit's vectorised parts, against plain loops."""

import numpy as np
import pytest

from trisl_jax.pdw.fitting.levels import find_levels
from trisl_jax.pdw.fitting.paths import held_path
from trisl_jax.pdw.fitting.receiver import quantiser_step, receiver_of
from trisl_jax.pdw.fitting.scan import best_cut, strongest_change
from trisl_jax.pdw.fitting.series import nearest


def viterbi(scores, cost):
    states = range(scores.shape[1])
    best = [(0.0, []) for _ in states]
    for row in scores:
        arrivals = [
            max((total - cost * (was != now), path) for was, (total, path) in enumerate(best))
            for now in states
        ]
        best = [(total + row[now], [*path, now]) for now, (total, path) in enumerate(arrivals)]
    return max(best)[1]


@pytest.mark.parametrize("rows", [1, 15, 17, 300, 1100])
def test_the_path_in_pieces_is_viterbis(rows):
    rng = np.random.default_rng(rows)
    held = np.repeat(rng.integers(3, size=rows), 11)[:rows]
    scores = rng.normal(size=(rows, 3)) + 2 * np.eye(3)[held]
    assert held_path(scores.T, 3.0).tolist() == viterbi(scores, 3.0)


@pytest.mark.parametrize("queries", [3, 200])
def test_nearest_is_the_closest(queries):
    rng = np.random.default_rng(0)
    among, x = np.sort(rng.random(20)), rng.uniform(-0.2, 1.2, queries)
    assert nearest(among, x).tolist() == [np.abs(among - value).argmin() for value in x]


def test_levels_are_the_means_of_their_values_without_the_strays():
    rng = np.random.default_rng(0)
    groups = [rng.normal(level, 0.003, n) for level, n in [(0.8, 300), (0.83, 150), (1.2, 400)]]
    x = rng.permutation(np.concatenate([*groups, rng.uniform(1.3, 3, 12)]))
    levels = find_levels(x, receiver_of("pw", x, None))
    assert levels.values == pytest.approx([group.mean() for group in groups], abs=1e-4)
    assert levels.counts == pytest.approx([len(group) for group in groups], abs=1)


def test_an_even_scatter_has_no_levels():
    x = np.random.default_rng(0).uniform(0.7, 1.3, 2000)
    assert find_levels(x, receiver_of("pw", x, None)) is None


def test_the_best_cut_is_the_likeliest():
    rng = np.random.default_rng(0)
    sequence = np.append(rng.choice(3, 90, p=[0.6, 0.3, 0.1]), rng.choice(3, 60, p=[0.1, 0.3, 0.6]))

    def likelihood(part):
        return sum(np.log(np.mean(part == symbol)) for symbol in part)

    by_loop = max(range(10, 141), key=lambda n: likelihood(sequence[:n]) + likelihood(sequence[n:]))
    assert best_cut([sequence], 0, 150, 10, 140) == by_loop
    assert strongest_change([rng.permutation(sequence)], shortest=10) is None


def test_a_quantiser_shows_although_its_step_is_too_rough_to_count_far():
    values = np.repeat([1, 1.00101, 1.002, 1.1, 1.3, 1.301], 20)
    assert quantiser_step(values, from_zero=False) == pytest.approx(0.001, 0.01)
