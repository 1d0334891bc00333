"""The search for the best policy, and its bound."""

import math
import os
import signal
from itertools import product

import numpy as np
import pytest
from hypothesis import given

from polyland import Environment
from polyland.environments.transforms import add_memory
from polyland.execution.pool import open_thread_pool
from polyland.execution.resources import Resources
from polyland.limits import Limits
from polyland.options import ProblemOptions
from polyland.problems.problem import evaluate_fitness
from polyland.readers.loader import load_source
from polyland.routes.optimum.search import find_optimum, optimise_policy
from tests.helpers import SHARED
from tests.reference.problems import evaluate_model
from tests.strategies import environment_cases

PROBLEM_COUNT = int(os.environ.get("POLYLAND_MODELS", 100))
MAX_POLICY_COUNT = 5000
AMPLE_WORK = 10**10
EAGER_LIMITS = Limits(optimum_serial_work=0, optimum_slice_work=1, optimum_best_first_work=0)
"""Every strategy and every thread takes part from the first node on."""

needs_pomdp_files = pytest.mark.skipif(not SHARED.exists(), reason="needs the public POMDP files")


@pytest.fixture(scope="module")
def pool():
    with open_thread_pool(Resources(workers=2)) as thread_pool:
        yield thread_pool


@pytest.fixture(scope="module")
def eager_pool():
    with open_thread_pool(Resources(workers=2, limits=EAGER_LIMITS)) as thread_pool:
        yield thread_pool


def ignore_report(fitness, bound):
    pass


def load_pomdp(name, **options):
    return load_source(SHARED / "data" / "pomdp" / f"{name}.pomdp", ProblemOptions(**options)).problem


def create_random_problem(seed):
    """Return a small problem with aliased states, and perhaps masks, memory, endings and a discount near 1."""
    generator = np.random.default_rng(seed)
    memory_size = generator.choice([1, 1, 2, 3])
    action_count = 2 if memory_size > 1 else generator.integers(2, 5)
    entry_count = max(1, int(math.log(MAX_POLICY_COUNT, action_count * memory_size)) // memory_size)
    observations = np.append(np.arange(entry_count), generator.integers(entry_count, size=generator.integers(6)))
    state_count = observations.size
    shape = (state_count, action_count)

    transitions = np.zeros((*shape, state_count))
    for _ in range(generator.choice([1, 2, 4])):
        transitions += np.eye(state_count)[generator.integers(state_count, size=shape)] * generator.integers(1, 4)
    transitions /= transitions.sum(axis=2, keepdims=True)
    rewards = generator.integers(-2, 3, shape) * (generator.random(shape) < generator.choice([0.3, 1]))
    allowed = generator.random((entry_count, action_count)) < generator.choice([0.6, 1])
    allowed[:, -1] = True
    allowed[0] = True
    horizon, discount = [(3, 1), (12, 1), (40, 0.9), ("inf", 0.5), ("inf", 0.95), ("inf", 0.999999), ("inf", 1)][
        seed % 7
    ]
    ends = generator.random(shape) < generator.choice([0, 0.2])
    is_minimised = generator.random() < 0.5
    if (horizon, discount) == ("inf", 1):
        ends = generator.random(shape) < 0.3
        rewards = np.where(ends, rewards, abs(rewards) * (1 if is_minimised else -1))  # No cycle gains.
    environment = Environment.from_arrays(
        transitions,
        rewards * generator.choice([1, 0.1]),
        layout="SAS",
        horizon=horizon,
        discount=discount,
        start=0 if generator.random() < 0.5 else np.full(state_count, 1 / state_count),
        ends=ends,
        observations=observations,
        final_rewards=0 if horizon == "inf" else generator.integers(2, size=state_count),
        allowed=allowed[observations],
        minimise=is_minimised,
    )
    return add_memory(environment, memory_size)


def find_best_by_enumeration(environment):
    policies = np.array(list(product(*(range(radix) for radix in environment.space.radices))), np.uint8)
    fitness = evaluate_fitness(environment, policies)
    return fitness.min() if environment.minimise else fitness.max()


@pytest.mark.parametrize("first_seed", range(4))
def test_optimum_equals_best_of_all_policies(pool, eager_pool, first_seed):
    for seed in range(first_seed, PROBLEM_COUNT, 4):
        environment = create_random_problem(seed)
        expected_fitness = find_best_by_enumeration(environment)
        sign = environment.description.sign

        optima = [
            find_optimum(environment, pool, AMPLE_WORK),
            optimise_policy(environment, eager_pool, 60, None, ignore_report),
        ]
        early_optimum = find_optimum(environment, eager_pool, seed % 3)

        for optimum in optima:
            assert optimum.is_proven, seed
            assert optimum.fitness == pytest.approx(expected_fitness, rel=1e-12, abs=1e-12), seed
        assert sign * early_optimum.fitness <= sign * expected_fitness + 1e-9, seed
        assert sign * early_optimum.bound >= sign * expected_fitness - 1e-9, seed


@given(environment_cases(is_stochastic=True))
def test_optimum_equals_reference(pool, case):
    returns = [result.fitness for result in evaluate_model(case.model).values()]
    expected_fitness = min(returns) if case.minimise else max(returns)

    optimum = find_optimum(case.environment, pool, AMPLE_WORK)

    assert optimum.is_proven
    assert optimum.fitness == float(expected_fitness)


@needs_pomdp_files
@pytest.mark.parametrize(
    ("name", "memory", "expected_fitness"),
    [
        ("4x3", 2, 1.468972239),
        ("cheese", 2, 3.486206825),
        ("tiger.original", 3, -10.222514555),
        ("loadunload", 3, 4.563305771),
        ("network", 3, 280.515692942),
        ("hallway.original", 1, 0.583856720),
    ],
)
def test_optimum_of_public_pomdp_is_proven(pool, name, memory, expected_fitness):
    optimum = optimise_policy(load_pomdp(name, memory=memory), pool, 120, None, ignore_report)

    assert optimum.is_proven
    assert optimum.fitness == pytest.approx(expected_fitness, abs=1e-9)


@needs_pomdp_files
def test_interrupted_search_encloses_optimum(pool):
    environment = load_pomdp("network", memory=3)

    optimum = optimise_policy(environment, pool, 120, None, lambda fitness, bound: signal.raise_signal(signal.SIGINT))

    assert optimum.was_interrupted
    assert not optimum.is_proven
    assert optimum.fitness <= 280.515692943 <= optimum.bound


@needs_pomdp_files
def test_initial_policy_is_never_worsened(pool):
    environment = load_pomdp("4x3", memory=2)
    best_policy = find_optimum(environment, pool, AMPLE_WORK).policy
    reported_fitness = []

    optimise_policy(environment, pool, 60, best_policy, lambda fitness, bound: reported_fitness.append(fitness))

    assert reported_fitness[0] == pytest.approx(1.468972239, abs=1e-9)


def create_corridor(cell_count, **settings):
    """Return a corridor in which a step right slips back one time in four. Only the last cell has a reward."""

    def step(cell, action):
        outcomes = []
        for probability, move in [(0.75, 2 * action - 1), (0.25, -1)]:
            target = min(max(cell + move, 0), cell_count - 1)
            outcomes.append((probability, target, int(target == cell_count - 1), False))
        return outcomes

    return Environment.from_step(step, 0, actions=2, **settings)


@pytest.mark.parametrize("cell_count", [3, 700])
@pytest.mark.parametrize("discount", [0.99, 0.999999])
def test_fully_observed_task_needs_no_branching(pool, cell_count, discount):
    environment = create_corridor(cell_count, discount=discount)
    expected_fitness = evaluate_fitness(environment, np.ones((1, cell_count), np.uint8)).item()

    optimum = find_optimum(environment, pool, max_work=1)

    assert optimum.is_proven
    assert optimum.fitness == pytest.approx(expected_fitness, rel=1e-9)


def create_chain(length, advance_probability, prize=100):
    """Return a task in which quitting pays 1, and ``length`` advances in a row pay ``prize``. A failure restarts."""

    def step(state, action):
        if action == 0:
            return [(1, 0, 1, True)]
        is_last = state == length - 1
        advance = (advance_probability, 0 if is_last else state + 1, prize * is_last, is_last)
        return [advance, (1 - advance_probability, 0, 0, False)]

    return Environment.from_step(step, 0, actions=2)


@pytest.mark.parametrize(
    ("length", "advance_probability", "prize"),
    [(8, 0.1, 100), (14, 0.1, 100), (20, 0.1, 100), (60, 0.5, 100), (2, 1e-9, 10**12)],
)
def test_gain_below_rounding_error_of_one_step_is_found(pool, length, advance_probability, prize):
    environment = create_chain(length, advance_probability, prize)

    early_optimum = find_optimum(environment, pool, max_work=0)
    optimum = find_optimum(environment, pool, max_work=10**9)

    assert early_optimum.bound >= prize * (1 - 1e-6)
    assert optimum.is_proven
    assert optimum.fitness == pytest.approx(prize, rel=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_large_penalty_does_not_widen_ties(pool, seed):
    generator = np.random.default_rng(seed)
    targets = generator.integers(12, size=(12, 3, 2))
    rewards = generator.integers(1, 10, size=(12, 3))
    rewards[:, 2] = -(10**15)

    def step(state, action):
        return [(0.5, int(target), int(rewards[state, action]), False) for target in targets[state, action]]

    environment = Environment.from_step(step, 0, actions=3, observe=lambda state: state % 5, discount=0.9)
    policies = np.array(list(product(range(3), repeat=environment.space.length)), np.uint8)

    optimum = find_optimum(environment, pool, max_work=10**9)

    assert optimum.fitness == pytest.approx(evaluate_fitness(environment, policies).max(), rel=1e-12)
