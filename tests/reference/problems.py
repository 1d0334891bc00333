"""Evaluates every policy of a problem by direct simulation.

Each ``evaluate_*`` function returns a dict from policy text, in index order, to ``PolicyResult``.
"""

import math
from collections import Counter
from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import shortest_path

COMPASS = [(-1, 0), (0, 1), (1, 0), (0, -1)]


class PolicyResult(NamedTuple):
    fitness: Fraction | float
    completed: bool | None = None


class Outcome(NamedTuple):
    probability: Fraction
    next_state: int
    reward: Fraction
    is_terminal: bool


class Model(NamedTuple):
    """A tabular model in exact numbers. ``outcomes[state][action]`` is a list of ``Outcome``."""

    outcomes: list
    observations: list
    start_probabilities: list
    final_rewards: list
    horizon: int | None
    discount: Fraction
    actions: str

    @property
    def alphabets(self):
        return [self.actions] * (max(self.observations) + 1)

    def get_outcomes(self, state, policy):
        letter = policy[self.observations[state]]
        return self.outcomes[state][self.actions.index(letter)]


def list_policies(alphabets):
    return ["".join(letters) for letters in product(*alphabets)]


def find_cells(map_rows, letters):
    cells = []
    for row, text in enumerate(map_rows):
        cells += [(row, column) for column, letter in enumerate(text) if letter in letters]
    return cells


def get_adjacent_cell(cell, heading):
    row_step, column_step = COMPASS[heading % 4]
    return cell[0] + row_step, cell[1] + column_step


def compute_manhattan_distance(source, target):
    return abs(source[0] - target[0]) + abs(source[1] - target[1])


def evaluate_vacuum_world(horizon):
    def simulate(policy):
        location = 0
        is_dirty = [True, True]
        for step in range(1, horizon + 1):
            action = policy[4 * location + 2 * is_dirty[0] + is_dirty[1]]
            if action == "S":
                is_dirty[location] = False
            else:
                location = int(action == "R")
            if not any(is_dirty):
                return PolicyResult(step, True)
        return PolicyResult(horizon, False)

    return {policy: simulate(policy) for policy in list_policies(["LRS"] * 8)}


def compute_goal_distances(free_cells, goal, use_path_distance):
    if not use_path_distance:
        return {cell: compute_manhattan_distance(cell, goal) for cell in free_cells}
    adjacency = np.zeros((len(free_cells), len(free_cells)))
    for source, target in np.ndindex(adjacency.shape):
        adjacency[source, target] = compute_manhattan_distance(free_cells[source], free_cells[target]) == 1
    distances = shortest_path(adjacency, indices=free_cells.index(goal))
    return dict(zip(free_cells, distances, strict=True))


def evaluate_maze(map_rows, horizon, start_heading=1, use_path_distance=False):
    free_cells = find_cells(map_rows, ".SG")
    (start,) = find_cells(map_rows, "S")
    (goal,) = find_cells(map_rows, "G")
    goal_distances = compute_goal_distances(free_cells, goal, use_path_distance)
    is_blocked = {}
    for cell, heading in product(free_cells, range(-1, 5)):
        is_blocked[cell, heading] = get_adjacent_cell(cell, heading) not in goal_distances

    def simulate(policy):
        cell = start
        heading = start_heading
        for step in range(1, horizon + 1):
            entry = 4 * is_blocked[cell, heading - 1] + 2 * is_blocked[cell, heading] + is_blocked[cell, heading + 1]
            if policy[entry] == "R":
                heading = (heading + 1) % 4
            elif policy[entry] == "L":
                heading = (heading - 1) % 4
            elif not is_blocked[cell, heading]:
                cell = get_adjacent_cell(cell, heading)
            if cell == goal:
                return PolicyResult(horizon - step, True)
        return PolicyResult(-goal_distances[cell], False)

    return {policy: simulate(policy) for policy in list_policies(["FLR"] * 8)}


def evaluate_gridworld(map_rows, horizon):
    free_cells = find_cells(map_rows, ".So")
    fruit_cells = find_cells(map_rows, "o")
    (start,) = find_cells(map_rows, "S")
    full_mask = 2 ** len(fruit_cells) - 1

    def simulate(policy):
        cell = start
        collected_mask = 0
        for step in range(1, horizon + 1):
            action = policy[collected_mask * len(free_cells) + free_cells.index(cell)]
            next_cell = get_adjacent_cell(cell, "NESW".index(action))
            if next_cell in free_cells:
                cell = next_cell
            if cell in fruit_cells:
                collected_mask |= 2 ** fruit_cells.index(cell)
            if collected_mask == full_mask:
                return PolicyResult(step, True)
        return PolicyResult(horizon, False)

    entry_count = len(free_cells) * full_mask
    return {policy: simulate(policy) for policy in list_policies(["NESW"] * entry_count)}


def list_possible_outcomes(model, policy, states):
    return [outcome for state in states for outcome in model.get_outcomes(state, policy) if outcome.probability]


def find_reachable_states(model, policy, origins):
    reached = set(origins)
    while True:
        outcomes = list_possible_outcomes(model, policy, reached)
        next_states = {outcome.next_state for outcome in outcomes if not outcome.is_terminal}
        if next_states <= reached:
            return frozenset(reached)
        reached |= next_states


def find_recurrent_classes(model, policy):
    """Return the sets of states that an episode never leaves, once it is in them, and in which it visits each."""
    reachable = [find_reachable_states(model, policy, [state]) for state in range(len(model.outcomes))]
    classes = set()
    for states in reachable:
        can_end = any(outcome.is_terminal for outcome in list_possible_outcomes(model, policy, states))
        if not can_end and all(reachable[state] == states for state in states):
            classes.add(states)
    return classes


def list_rewarded_classes(model, policy):
    """Return the recurrent classes that an episode can reach, and that have a non-zero reward."""
    start_states = [state for state, probability in enumerate(model.start_probabilities) if probability]
    reachable_states = find_reachable_states(model, policy, start_states)
    classes = [states for states in find_recurrent_classes(model, policy) if states <= reachable_states]
    return [
        states for states in classes if any(outcome.reward for outcome in list_possible_outcomes(model, policy, states))
    ]


def compute_excursion_reward(model, policy, recurrent_class):
    """Return the expected reward between two visits to one state of the class. It has the sign of the mean reward."""
    origin = min(recurrent_class)
    states = range(len(model.outcomes))
    outcomes_by_state = []
    for outcomes_by_action in model.outcomes:
        outcomes_by_state.append(
            [
                [outcome._replace(is_terminal=outcome.next_state == origin) for outcome in outcomes]
                for outcomes in outcomes_by_action
            ]
        )
    excursion = model._replace(outcomes=outcomes_by_state, start_probabilities=[state == origin for state in states])
    return solve_infinite_horizon(excursion, policy, set(states) - recurrent_class)


def compute_total_reward(model, policy, minimise):
    """Return the undiscounted total, in a model whose recurrent classes either have no reward or lose on average."""
    if list_rewarded_classes(model, policy):
        return math.inf if minimise else -math.inf
    return solve_infinite_horizon(model, policy, set().union(*find_recurrent_classes(model, policy)))


def solve_infinite_horizon(model, policy, zero_states=()):
    """Return the expected return, by Gauss-Jordan elimination on (I - discount P) V = r. V is 0 at ``zero_states``."""
    state_count = len(model.outcomes)
    matrix = []
    for state in range(state_count):
        row = [Fraction(0)] * (state_count + 1)
        row[state] = Fraction(1)
        for outcome in [] if state in zero_states else model.get_outcomes(state, policy):
            row[-1] += outcome.probability * outcome.reward
            if not outcome.is_terminal:
                row[outcome.next_state] -= model.discount * outcome.probability
        matrix.append(row)
    for state in range(state_count):
        pivot_row = [value / matrix[state][state] for value in matrix[state]]
        for index, row in enumerate(matrix):
            matrix[index] = [value - row[state] * pivot for value, pivot in zip(row, pivot_row, strict=True)]
        matrix[state] = pivot_row
    return sum(probability * row[-1] for probability, row in zip(model.start_probabilities, matrix, strict=True))


def propagate_state_distribution(model, policy):
    """Return the expected return over a finite horizon, and whether every episode has terminated."""
    distribution = {state: probability for state, probability in enumerate(model.start_probabilities) if probability}
    expected_return = Fraction(0)
    for step in range(model.horizon):
        next_distribution = Counter()
        for state, state_probability in distribution.items():
            for outcome in model.get_outcomes(state, policy):
                probability = state_probability * outcome.probability
                expected_return += model.discount**step * probability * outcome.reward
                if probability and not outcome.is_terminal:
                    next_distribution[outcome.next_state] += probability
        distribution = next_distribution
    final_reward = sum(probability * model.final_rewards[state] for state, probability in distribution.items())
    return expected_return + model.discount**model.horizon * final_reward, not distribution


def evaluate_model(model, completes=False, minimise=False):
    results = {}
    for policy in list_policies(model.alphabets):
        if model.horizon is None and model.discount == 1:
            results[policy] = PolicyResult(compute_total_reward(model, policy, minimise))
        elif model.horizon is None:
            results[policy] = PolicyResult(solve_infinite_horizon(model, policy))
        else:
            expected_return, is_terminated = propagate_state_distribution(model, policy)
            results[policy] = PolicyResult(expected_return, is_terminated if completes else None)
    return results
