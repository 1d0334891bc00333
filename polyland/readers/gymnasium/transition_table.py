"""Reads Gymnasium's own tasks whose ``step`` does nothing but sample from their table ``P``."""

from typing import Any

import numpy as np

from polyland.array_types import BoolArray
from polyland.environments.model import create_action_alphabet, validate_horizon
from polyland.environments.transforms import apply_action_mask
from polyland.environments.transitions import TransitionRow, Transitions
from polyland.errors import SourceError
from polyland.options import ProblemOptions
from polyland.problems.tabular.problem import TabularProblem
from polyland.readers.gymnasium.wrappers import get_step_limit
from polyland.readers.model_settings import get_model_settings

TABLE_CLASS_NAMES = ("FrozenLakeEnv", "CliffWalkingEnv", "TaxiEnv")


def read_transition_table(
    env: Any, options: ProblemOptions, parameters: dict[str, str], mask_by_state: BoolArray | None
) -> TabularProblem:
    """Build the model from ``P`` and ``initial_state_distrib``.

    Args:
        env: An unmodified instance of one of ``TABLE_CLASS_NAMES``, with its wrappers.
        options: The ingest options. The default horizon is the step limit of ``env``.
        parameters: The settings to store with the model.
        mask_by_state: (state_count, action_count) flags on the allowed actions, or None for all.

    Raises:
        SourceError: If ``P`` is malformed.
        SettingError: If an option is invalid.
    """
    base_env = env.unwrapped
    requested_horizon = get_step_limit(env) if options.horizon is None else options.horizon
    horizon = validate_horizon(requested_horizon, options.discount or 1)
    state_count = int(base_env.observation_space.n)
    action_count = int(base_env.action_space.n)
    try:
        rows = _list_transition_rows(base_env.P, state_count, action_count)
    except LookupError, TypeError, ValueError:
        raise SourceError(
            "P must list (probability, next state, reward, terminated) for each state and action."
        ) from None
    problem = TabularProblem(
        transitions=Transitions.from_rows(rows),
        observation=np.arange(state_count),
        start=np.asarray(base_env.initial_state_distrib, np.float64),
        final_reward=np.zeros(state_count),
        actions=create_action_alphabet(action_count, None),
        horizon=horizon,
        kind="gymnasium",
        parameters=parameters,
        **get_model_settings(options),
    )
    return problem if mask_by_state is None else apply_action_mask(problem, mask_by_state)


def _list_transition_rows(table: Any, state_count: int, action_count: int) -> list[TransitionRow]:
    """Flatten ``P``."""
    rows = []
    for state in range(state_count):
        for action in range(action_count):
            choice = state * action_count + action
            for probability, next_state, reward, terminated in table[state][action]:
                rows.append((choice, int(next_state), float(probability), float(reward), bool(terminated)))
    return rows
