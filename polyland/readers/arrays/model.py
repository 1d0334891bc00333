"""Builds a tabular model from the arguments of ``Environment.from_arrays``, for S states and A actions."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from polyland.array_types import BoolArray, Float64Array, Int64Array
from polyland.environments.action_masks import reduce_action_mask_to_entries
from polyland.environments.keywords import DisplayKeywords
from polyland.environments.model import TabularModel, create_action_alphabet, validate_horizon
from polyland.environments.rationals import PROBABILITY_TOLERANCE, normalise_rows
from polyland.environments.transitions import Transitions
from polyland.errors import SettingError, SourceError
from polyland.readers.arrays.conversion import (
    convert_to_flags,
    convert_to_floats,
    convert_to_indices,
    convert_with_shape,
    has_masked_values,
    is_matrix_sequence,
    is_single_precision,
    validate_setting_types,
)
from polyland.readers.arrays.layout import (
    ACTION_MAJOR,
    STATE_MAJOR,
    ArrayLayout,
    SparseTensor,
    StateActionPairs,
    create_ambiguous_layout_error,
    create_shape_error,
)
from polyland.validation import validate_bool, validate_choice

_FLOAT32_PROBABILITY_TOLERANCE = 1e-6
"""The maximum difference between 1 and the sum of a row of float32 probabilities."""
_ACTION_INDEX_LIMIT = 256
_INDEX_LIMIT = 2**31
"""It only makes the conversion of states and observations to integers safe. Lower limits are enforced later."""


@dataclass(frozen=True, kw_only=True)
class ModelArrays:
    """The unvalidated arguments of ``Environment.from_arrays``, which documents them."""

    transitions: Any
    rewards: Any
    horizon: int | float | None = None
    start: ArrayLike = 0
    terminal: ArrayLike | None = None
    ends: ArrayLike = False
    observations: ArrayLike | None = None
    final_rewards: ArrayLike = 0.0
    actions: str | None = None
    allowed: ArrayLike | None = None
    layout: str | None = None
    s_indices: ArrayLike | None = None
    a_indices: ArrayLike | None = None


@dataclass(frozen=True, kw_only=True)
class _ModelTables:
    """The arrays of a model, under one interpretation of the user's axes."""

    transitions: Transitions
    mask_by_state: BoolArray
    """(S, A) flags on the allowed actions."""
    start: Float64Array
    observation: Int64Array
    final_reward: Float64Array

    def has_normalised_rows(self) -> bool:
        """Return whether the probabilities of each allowed action sum to 1."""
        totals = self.transitions.sum_probabilities(self.mask_by_state.size)
        return np.allclose(totals[self.mask_by_state.ravel()], 1, rtol=0, atol=PROBABILITY_TOLERANCE)

    def has_equal_arrays(self, tables: _ModelTables) -> bool:
        """Return whether ``tables`` describes the same model."""
        return (
            self.transitions.has_equal_rows(tables.transitions)
            and np.array_equal(self.mask_by_state, tables.mask_by_state)
            and np.array_equal(self.start, tables.start)
            and np.array_equal(self.observation, tables.observation)
            and np.array_equal(self.final_reward, tables.final_reward)
        )


def read_arrays[Model: TabularModel](
    arrays: ModelArrays, model_class: type[Model], /, **keywords: Unpack[DisplayKeywords]
) -> Model:
    """Convert ``arrays`` to an instance of ``model_class``, whose constructor also receives ``keywords``.

    Raises:
        SettingError: If an argument has the wrong shape or range, or if the layout is ambiguous.
        SourceError: If the arrays do not describe a decision process.
    """
    validate_setting_types(keywords)
    minimise = validate_bool("minimise", keywords.get("minimise", False))
    worst_reward = np.inf if minimise else -np.inf
    layout = _parse_layout(arrays)
    tables = _build_tables(arrays, layout, worst_reward)
    if _has_ambiguous_axes(arrays, layout, tables):
        tables = _choose_axis_order(arrays, tables, worst_reward)

    mask_by_entry = reduce_action_mask_to_entries(tables.mask_by_state, tables.observation)
    horizon = validate_horizon(arrays.horizon, keywords.get("discount", 1))
    action_count = tables.mask_by_state.shape[1]
    return model_class(
        transitions=tables.transitions,
        observation=tables.observation,
        start=tables.start,
        final_reward=tables.final_reward,
        actions=create_action_alphabet(action_count, _read_action_letters(arrays.actions)),
        horizon=horizon,
        allowed=mask_by_entry,
        **keywords,
    )


def _read_action_letters(actions: Any) -> str | None:
    """Return ``actions``, which is None, a string or a collection of single letters, as None or a string."""
    if actions is None or isinstance(actions, str):
        return actions
    with suppress(TypeError):
        letters = list(actions)
        if all(isinstance(letter, str) and len(letter) == 1 for letter in letters):
            return "".join(letters)
    raise SettingError(f"actions must be single letters, such as 'LR', not {actions!r}.", "actions")


def _read_pairs(s_indices: ArrayLike | None, a_indices: ArrayLike | None) -> StateActionPairs | None:
    """Return the listed pairs, if any. The caller validates their range, once it knows the shape (S, A)."""
    if s_indices is None and a_indices is None:
        return None
    if s_indices is None or a_indices is None:
        missing_keyword = "s_indices" if s_indices is None else "a_indices"
        raise SettingError(f"Give both s_indices and a_indices; {missing_keyword} is missing.", missing_keyword)
    states = convert_to_indices("s_indices", s_indices, _INDEX_LIMIT)
    if states.ndim != 1 or states.size == 0:
        raise SettingError(f"s_indices must have the shape (L,), with L at least 1, not {states.shape}.", "s_indices")
    action_values = convert_with_shape("a_indices", a_indices, states.shape)
    actions = convert_to_indices("a_indices", action_values, _ACTION_INDEX_LIMIT)
    return StateActionPairs(states, actions)


def _parse_layout(arrays: ModelArrays) -> ArrayLayout:
    """Validate ``layout``, ``s_indices`` and ``a_indices``."""
    pairs = _read_pairs(arrays.s_indices, arrays.a_indices)
    axis_order = arrays.layout
    if axis_order is not None:
        axis_order = validate_choice("layout", axis_order, (STATE_MAJOR, ACTION_MAJOR))
    return ArrayLayout(axis_order, pairs)


def _has_ambiguous_axes(arrays: ModelArrays, layout: ArrayLayout, tables: _ModelTables) -> bool:
    """Return whether ``transitions`` has three axes of equal length, and no argument gives their order."""
    if layout.axis_order is not None or layout.pairs is not None or is_matrix_sequence(arrays.transitions):
        return False
    state_count, action_count = tables.mask_by_state.shape
    return state_count == action_count and layout.has_next_state_axis("transitions", arrays.transitions)


def _choose_axis_order(arrays: ModelArrays, state_major_tables: _ModelTables, worst_reward: float) -> _ModelTables:
    """Return the only valid interpretation of a cubic array. If neither is valid, return the state-major one."""
    try:
        action_major_tables = _build_tables(arrays, ArrayLayout(ACTION_MAJOR), worst_reward)
    except SettingError, SourceError:
        return state_major_tables
    if not action_major_tables.has_normalised_rows():
        return state_major_tables
    if not state_major_tables.has_normalised_rows():
        return action_major_tables
    if not state_major_tables.has_equal_arrays(action_major_tables):
        raise create_ambiguous_layout_error(
            "With as many states as actions, the arrays can be (S, A, S) or (A, S, S), and these differ."
        )
    return state_major_tables


def _build_tables(arrays: ModelArrays, layout: ArrayLayout, worst_reward: float) -> _ModelTables:
    """Interpret ``arrays`` under ``layout``. A reward equal to ``worst_reward`` masks its action."""
    outcomes = _read_outcomes(arrays.transitions, layout)
    state_count = outcomes.state_count
    is_terminal = _read_terminal_flags(arrays.terminal, state_count)
    mask_by_state = _read_action_mask(arrays.allowed, layout, outcomes.choice_shape)

    # The next state of an outcome that is never taken can be any value, so it must not be used as an index.
    is_taken = _flag_allowed_outcomes(outcomes, mask_by_state, is_terminal)
    outcomes = outcomes._replace(target=np.where(is_taken, outcomes.target, 0))

    rewards = arrays.rewards
    if has_masked_values(rewards):
        rewards = np.where(rewards.mask, worst_reward, convert_to_floats("rewards", rewards.filled(0)))
    reward_by_outcome = _broadcast_to_outcomes("rewards", rewards, layout, outcomes)
    if _is_choice_table("rewards", rewards, layout, outcomes.choice_shape):
        mask_by_state &= convert_to_floats("rewards", rewards) != worst_reward  # It covers actions with no outcome.
    has_worst_reward = reward_by_outcome == worst_reward
    mask_by_state[outcomes.state[has_worst_reward], outcomes.action[has_worst_reward]] = False
    # Every policy entry needs a letter, even that of a terminal state.
    mask_by_state[is_terminal & ~mask_by_state.any(axis=1), 0] = True

    is_taken = _flag_allowed_outcomes(outcomes, mask_by_state, is_terminal)
    choices = outcomes.state * outcomes.action_count + outcomes.action
    targets = convert_to_indices("transitions", outcomes.target[is_taken], state_count)
    ends_by_outcome = _broadcast_to_outcomes("ends", arrays.ends, layout, outcomes)
    transitions = Transitions(
        choice=choices[is_taken],
        target=targets,
        probability=outcomes.value[is_taken],
        reward=reward_by_outcome[is_taken],
        ends=is_terminal[targets] | convert_to_flags("ends", ends_by_outcome[is_taken]),
    )
    # No episode acts in a terminal state, so self-loops replace whatever its own rows hold.
    self_loops = Transitions.from_terminal_choices(mask_by_state & is_terminal[:, None])
    transitions = Transitions.concatenate([transitions, self_loops])
    transitions = transitions.sort_rows()
    if len(transitions) > 0 and is_single_precision(arrays.transitions):
        probabilities = normalise_rows(transitions.probability, transitions.choice, _FLOAT32_PROBABILITY_TOLERANCE)
        transitions = replace(transitions, probability=probabilities)

    return _ModelTables(
        transitions=transitions,
        mask_by_state=mask_by_state,
        start=_read_start_distribution(arrays.start, state_count),
        observation=_read_observations(arrays.observations, state_count),
        final_reward=_read_final_rewards(arrays.final_rewards, state_count),
    )


def _read_outcomes(transitions: Any, layout: ArrayLayout) -> SparseTensor:
    """Read the transition probabilities, from a tensor or from an (S, A) table of next states."""
    if layout.has_next_state_axis("transitions", transitions):
        return layout.read_tensor("transitions", transitions)
    next_states = convert_to_floats("transitions", transitions)
    if next_states.ndim != 2 or next_states.size == 0:
        raise create_shape_error("transitions", next_states.shape)
    state_count, action_count = next_states.shape
    states, actions = np.indices(next_states.shape).reshape(2, -1)
    return SparseTensor(
        state_count=state_count,
        action_count=action_count,
        state=states,
        action=actions,
        target=next_states.ravel(),
        value=np.ones(next_states.size),
    )


def _read_terminal_flags(terminal: Any, state_count: int) -> BoolArray:
    """Convert a mask, or a collection of state indices, to (S,) flags."""
    if terminal is None:
        return np.zeros(state_count, bool)
    values = convert_to_floats("terminal", list(terminal) if isinstance(terminal, set) else terminal)
    is_boolean = np.asarray(terminal).dtype == bool
    is_numeric_mask = values.shape == (state_count,) and np.isin(values, (0, 1)).all()
    if is_boolean or is_numeric_mask:
        return convert_with_shape("terminal", values, (state_count,)) > 0
    terminal_states = convert_to_indices("terminal", values, state_count)
    return np.isin(np.arange(state_count), terminal_states)


def _read_action_mask(allowed: ArrayLike | None, layout: ArrayLayout, choice_shape: tuple[int, int]) -> BoolArray:
    """Return new (S, A) flags on the actions that ``allowed`` flags and that the layout's pairs list."""
    if allowed is None:
        mask_by_state = np.ones(choice_shape, bool)
    else:
        mask_by_state = convert_to_flags("allowed", convert_with_shape("allowed", allowed, choice_shape))
    if layout.pairs is not None:
        layout.pairs.validate_range(*choice_shape)
        is_listed = np.zeros(choice_shape, bool)
        is_listed[layout.pairs.states, layout.pairs.actions] = True
        if is_listed.sum() < layout.pairs.states.size:
            raise SettingError("s_indices and a_indices list a pair twice.", "s_indices")
        mask_by_state &= is_listed
    return mask_by_state


def _flag_allowed_outcomes(outcomes: SparseTensor, mask_by_state: BoolArray, is_terminal: BoolArray) -> BoolArray:
    """Flag the outcomes of the allowed actions in non-terminal states."""
    is_taken_choice = mask_by_state & ~is_terminal[:, None]
    return is_taken_choice[outcomes.state, outcomes.action]


def _is_choice_table(keyword: str, values: Any, layout: ArrayLayout, choice_shape: tuple[int, int]) -> bool:
    """Return whether ``values`` is a dense (S, A) table, in a layout without listed pairs."""
    if layout.pairs is not None or layout.has_next_state_axis(keyword, values):
        return False
    return bool(np.shape(values) == choice_shape)


def _broadcast_to_outcomes(keyword: str, values: Any, layout: ArrayLayout, outcomes: SparseTensor) -> Float64Array:
    """Return one value per outcome, from a scalar, or from values by state, by choice, by pair or by next state."""
    pairs = layout.pairs
    choice_shape = outcomes.choice_shape
    is_tensor = layout.has_next_state_axis(keyword, values)
    if is_tensor and pairs is not None and not is_matrix_sequence(values):
        # With listed pairs, a tensor has two axes, so only its shape tells it from an (S, A) table.
        is_tensor = np.shape(values) != choice_shape
    if is_tensor:
        tensor = layout.read_tensor(keyword, values)
        if tensor.choice_shape != choice_shape:
            raise SettingError(f"{keyword} must have the shape of transitions.", keyword)
        return tensor.look_up_values(outcomes)

    if pairs is not None and np.shape(values) == pairs.states.shape:
        array = np.zeros(choice_shape)
        array[pairs.states, pairs.actions] = convert_to_floats(keyword, values)
        return array[outcomes.state, outcomes.action]

    array = convert_with_shape(keyword, values, (), (outcomes.state_count,), choice_shape)
    if array.ndim == 0:
        return np.broadcast_to(array, outcomes.state.shape)
    if array.ndim == 1:
        return array[outcomes.state]
    return array[outcomes.state, outcomes.action]


def _read_start_distribution(start: ArrayLike, state_count: int) -> Float64Array:
    """Convert one state index, or probabilities, to (S,) probabilities."""
    values = convert_with_shape("start", start, (), (state_count,))
    if values.ndim == 0:
        distribution = np.zeros(state_count)
        distribution[convert_to_indices("start", start, state_count)] = 1
        return distribution
    if is_single_precision(start):
        return normalise_rows(values, np.zeros(state_count, int), _FLOAT32_PROBABILITY_TOLERANCE)
    return values


def _read_observations(observations: ArrayLike | None, state_count: int) -> Int64Array:
    """Return the (S,) policy entry of each state. By default the state is fully observed."""
    if observations is None:
        return np.arange(state_count)
    values = convert_with_shape("observations", observations, (state_count,))
    return convert_to_indices("observations", values, _INDEX_LIMIT)


def _read_final_rewards(final_rewards: ArrayLike, state_count: int) -> Float64Array:
    """Broadcast a scalar, or one value per state, to (S,)."""
    values = convert_with_shape("final_rewards", final_rewards, (), (state_count,))
    return np.broadcast_to(values, state_count)
