"""Rejects a map's default horizon if the task can be completed, but only with a longer one."""

from dataclasses import replace

import numpy as np

from polyland.environments.model import MAX_HORIZON
from polyland.environments.reachability import compute_shortest_distances
from polyland.errors import SettingError, format_option
from polyland.problems.tabular.problem import TabularProblem

_COMPLETED_NODE = -1
"""The node of the state graph to which every ending transition leads."""


def check_default_horizon(problem: TabularProblem) -> None:
    """Raise ``SettingError``, with the minimum sufficient horizon, if the horizon of ``problem`` is too short.

    Args:
        problem: A deterministic maze or gridworld with one start state, whose horizon the user did not specify.
    """
    min_step_count = _compute_shortest_path_length(problem)
    if min_step_count is None:
        return
    is_gridworld = problem.kind == "gridworld"
    if is_gridworld:
        # A policy that completes on the last step has the same fitness as one that fails.
        min_horizon = min_step_count + 1
    else:
        # A policy that observes only walls may be unable to follow the shortest path.
        min_step_count = _compute_shortest_episode_length(problem) or min_step_count
        min_horizon = min_step_count
    if min_horizon <= problem.horizon:
        return

    advice = f"Give {format_option('horizon', min_step_count)} or more."
    if is_gridworld:
        advice += f" From {min_horizon}, finishing also scores better than failing."
    raise SettingError(
        f"The task takes at least {min_step_count} actions, so the default horizon of {problem.horizon} "
        f"would flatten the landscape. {advice}",
        "horizon",
    )


def _compute_shortest_path_length(problem: TabularProblem) -> int | None:
    """Compute the length of the shortest action sequence that completes the task, or None if there is none."""
    transitions = problem.transitions
    targets = np.where(transitions.ends, _COMPLETED_NODE, transitions.target)
    successors_by_node: dict[int, list[int]] = dict(enumerate(targets.reshape(problem.state_count, -1).tolist()))
    successors_by_node[_COMPLETED_NODE] = []
    start_state = int(problem.start.argmax())
    distance_by_node = compute_shortest_distances([start_state], successors_by_node.__getitem__)
    return distance_by_node.get(_COMPLETED_NODE)


def _compute_shortest_episode_length(maze: TabularProblem) -> int | None:
    """Evaluate every policy, and return the length of the shortest completed episode, or None if none completes."""
    unit_rewards = np.ones(len(maze.transitions))
    step_counting_maze = replace(
        maze,
        transitions=replace(maze.transitions, reward=unit_rewards),
        final_reward=np.zeros(maze.state_count),
        horizon=MAX_HORIZON,
    )
    _, results = step_counting_maze.evaluate_index_range(0, maze.space.size)
    if not results.completed.any():
        return None
    return int(results.fitness[results.completed].min())
