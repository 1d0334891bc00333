"""Times ``evaluate`` on random policies of the slippery lake, against a loop of policy evaluations in numpy."""

import gymnasium
import numpy as np

from benchmarks.measure import create_temporary_directory, print_header, print_row, time_call
from polyland import Warehouse

ENVIRONMENT_ID = "FrozenLake-v1"
STATE_COUNT = 16
ACTION_COUNT = 4
HORIZON = 100
POLICY_COUNT = 100_000
SEED_COUNT = 3


def read_lake_model():
    """Return the non-terminal transition probabilities (state, action, next state) and the expected rewards."""
    transitions = np.zeros((STATE_COUNT, ACTION_COUNT, STATE_COUNT))
    rewards = np.zeros((STATE_COUNT, ACTION_COUNT))
    for state, outcomes_by_action in gymnasium.make(ENVIRONMENT_ID).unwrapped.P.items():
        for action, outcomes in outcomes_by_action.items():
            for probability, next_state, reward, is_terminal in outcomes:
                rewards[state, action] += probability * reward
                if not is_terminal:
                    transitions[state, action, next_state] += probability
    return transitions, rewards


def evaluate_with_numpy(policies):
    """Return each policy's expected return from the start state, by one Bellman backup for each step."""
    transitions, rewards = read_lake_model()
    states = np.arange(STATE_COUNT)
    returns = []
    for policy in policies:
        policy_transitions = transitions[states, policy]
        policy_rewards = rewards[states, policy]
        values = np.zeros(STATE_COUNT)
        for _ in range(HORIZON):
            values = policy_rewards + policy_transitions @ values
        returns.append(values[0])
    return returns


def evaluate_with_polyland(landscape, policies):
    """Return each policy's fitness in a stored landscape."""
    return landscape.evaluate(policies).fetchnumpy()["fitness"]


def compare_policy_evaluation():
    """Print the section ``placing``."""
    print_header(f"{POLICY_COUNT:,} policies", "polyland", "numpy", "speed")
    with create_temporary_directory() as directory:
        landscape = Warehouse(directory).ingest(f"gym:{ENVIRONMENT_ID}")
        landscape.evaluate(np.zeros((2, STATE_COUNT), int))  # This call only loads the kernels.
        for seed in range(SEED_COUNT):
            policies = np.random.default_rng(seed).integers(ACTION_COUNT, size=(POLICY_COUNT, STATE_COUNT))
            polyland_seconds, actual = time_call(evaluate_with_polyland, landscape, policies)
            numpy_seconds, expected = time_call(evaluate_with_numpy, policies)
            np.testing.assert_allclose(actual, expected, rtol=1e-9)
            speedup = numpy_seconds / polyland_seconds
            print_row(f"seed {seed}", f"{polyland_seconds:.2f} s", f"{numpy_seconds:.0f} s", f"{speedup:.0f}x")


def time_stochastic_policies():
    """Print the section ``gradients``."""
    print_header(f"{POLICY_COUNT:,} stochastic policies", *(f"seed {seed}" for seed in range(SEED_COUNT)))
    for label, options in [("horizon 100", {}), ("discount 0.99", {"discount": 0.99, "horizon": "inf"})]:
        with create_temporary_directory() as directory:
            landscape = Warehouse(directory).ingest(f"gym:{ENVIRONMENT_ID}", **options)
            landscape.evaluate(np.full((2, STATE_COUNT, ACTION_COUNT), 0.25))  # This call only loads the kernels.
            cells = []
            for seed in range(SEED_COUNT):
                policies = np.random.default_rng(seed).dirichlet(np.ones(ACTION_COUNT), (POLICY_COUNT, STATE_COUNT))
                seconds, _ = time_call(evaluate_with_polyland, landscape, policies)
                cells.append(f"{seconds:.2f} s")
            print_row(label, *cells)
