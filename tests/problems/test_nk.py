"""NK, NKq and NKp landscapes: their tables, their kernels and their stability."""

import numpy as np
import pytest

from polyland import NK, LimitError, SettingError
from tests.reference.nk import compute_nk_fitness

VARIANTS = [{}, {"q": 2}, {"q": 7, "interactions": "adjacent"}, {"p": 0.8}, {"q": 3, "p": 0.5}]


def compute_expected_fitness(problem, policy):
    return compute_nk_fitness(policy, problem.interactions, problem.contributions, problem.denominator)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize(("n", "k"), [(1, 0), (7, 6), (64, 4), (1000, 2)])
def test_batch_fitness_equals_the_reference(n, k, variant):
    problem = NK(n, k, seed=n, **variant)
    policies = problem.sample_policies(np.random.default_rng(0), 5)
    expected = [compute_expected_fitness(problem, problem.space.format_digits(policy)) for policy in policies]
    assert problem.evaluate_batch(policies).fitness.tolist() == expected


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize(("first_index", "policy_count"), [(0, 512), (320, 64), (5, 1)])
def test_incremental_fitness_of_a_block_equals_the_reference(first_index, policy_count, variant):
    problem = NK(9, 4, **variant)
    _, results = problem.evaluate_index_range(first_index, policy_count)
    indices = range(first_index, first_index + policy_count)
    assert results.fitness.tolist() == [compute_expected_fitness(problem, f"{index:09b}") for index in indices]


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ({}, 0.46575088093488315),
        ({"q": 4}, 0.4635416666666667),
        ({"p": 0.8}, 0.1124679177388832),
        ({"interactions": "adjacent"}, 0.4855964166708633),
    ],
)
def test_fitness_of_a_seed_is_pinned(variant, expected):
    policies = np.array([[0, 1] * 32], np.uint8)
    assert NK(64, 4, seed=7, **variant).evaluate_batch(policies).fitness.tolist() == [expected]


def test_digest_is_pinned():
    assert NK(64, 4, p=0.8, seed=7).digest == "1ab65721f9ada1d614278359cc9c8d98103e0402a4fae98914f0c59060023f8e"


def test_adjacent_interactions_wrap_around():
    assert NK(4, 2, interactions="adjacent").interactions.tolist() == [[0, 1, 2], [1, 2, 3], [2, 3, 0], [3, 0, 1]]


def test_random_interactions_are_distinct_and_begin_with_their_entry():
    interactions = NK(12, 11).interactions
    assert interactions[:, 0].tolist() == list(range(12))
    assert np.sort(interactions).tolist() == [list(range(12))] * 12


def test_random_interactions_are_uniform():
    rows = np.array([NK(5, 2, seed=seed).interactions[0] for seed in range(600)])
    _, counts = np.unique(rows, axis=0, return_counts=True)
    assert counts.tolist() == pytest.approx([50] * 12, abs=25)


def test_nk_contributions_are_uniform_from_0_to_1():
    problem = NK(20, 9)
    values = problem.contributions * problem.n / problem.denominator
    assert np.quantile(values, [0, 0.25, 0.5, 1]) == pytest.approx([0, 0.25, 0.5, 1], abs=0.015)


def test_nkq_contributions_are_equally_likely_integers_below_q():
    problem = NK(20, 9, q=4)
    shares = np.bincount(problem.contributions.ravel()) / problem.contributions.size
    assert shares == pytest.approx([0.25] * 4, abs=0.015)
    assert problem.denominator == 20 * 3


def test_nkp_zeroes_a_share_p_of_the_nk_contributions():
    contributions = NK(20, 9, p=0.8).contributions
    is_kept = contributions > 0
    assert is_kept.mean() == pytest.approx(0.2, abs=0.015)
    assert contributions[is_kept].tolist() == NK(20, 9).contributions[is_kept].tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 0}, "n must be an integer from 1 to 100,000, not '0'"),
        ({"n": 8, "k": 8}, "k must be an integer from 0 to 7"),
        ({"k": 1.5}, "k must be an integer"),
        ({"q": 1}, "q must be an integer from 2"),
        ({"p": 1.1}, "p must be a number from 0 to 1"),
        ({"p": "nan"}, "p must be a number"),
        ({"p": "high"}, "p must be a number"),
        ({"seed": -1}, "seed must be an integer from 0"),
        ({"interactions": "adjacnt"}, "Did you mean 'adjacent'"),
    ],
)
def test_invalid_argument_is_rejected(arguments, message):
    with pytest.raises(SettingError, match=message):
        NK(**arguments)


def test_table_limit_names_the_largest_k():
    assert NK(64, 19).k == 19
    with pytest.raises(LimitError, match="With n=64, k is at most 19; got k=20"):
        NK(64, 20)
