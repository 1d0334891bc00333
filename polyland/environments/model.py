"""The tabular model to which every environment with discrete states is converted.

A policy's fitness is its expected return: the sum of discount^t x reward over the steps t < horizon, plus
discount^horizon x the final reward of the state at the horizon, if the episode has not ended. An infinite horizon has
no final reward. With discount 1 it gives the expected total reward; see ``total_reward``.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyland.array_types import FLOAT64_INTEGER_LIMIT, BoolArray, Float64Array, Int64Array
from polyland.environments.end_components import ChoiceGraph
from polyland.environments.rationals import PROBABILITY_TOLERANCE
from polyland.environments.total_reward import find_divergent_choice
from polyland.environments.transitions import Transitions, format_choice
from polyland.errors import SettingError, SourceError, format_option
from polyland.kernels.constants import MAX_TOTAL_REWARD
from polyland.spaces.space import DEFAULT_ALPHABET, Space
from polyland.validation import validate_bool, validate_integer, validate_tolerance

MAX_HORIZON = 1_000_000
MAX_OBSERVATIONS = 100_000
MAX_REWARD = 1e100
MAX_TRANSITIONS = 20_000_000

_MIN_ACTIONS = 2
_SQL_WILDCARDS = frozenset("_%")
_INFINITY_SPELLINGS = ("inf", "infinity", "∞")


@dataclass(frozen=True)
class GridLayout:
    """A map on which episodes are drawn."""

    rows: list[str]
    cells: list[tuple[int, int]]
    """The (row, column) of each state."""


@dataclass(frozen=True)
class ModelNames:
    """The user's name for each state, each policy entry and each action."""

    states: list[str]
    observations: list[str]
    actions: list[str]


@dataclass(frozen=True, eq=False)
class ModelValues:
    """The objects that the user's own code exchanges with the environment: scalars, arrays, tuples and dicts."""

    observations: list[Any]
    """By policy entry."""
    actions: list[Any]
    """By action index."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TabularModel:
    """A finite decision process, validated and immutable. The readers create it.

    A policy has one entry for each observation, and that entry's letter is the action.
    """

    transitions: Transitions
    observation: Int64Array
    """(state_count,) the policy entry that each state reads."""
    start: Float64Array
    """(state_count,) the initial state distribution."""
    final_reward: Float64Array
    """(state_count,) the reward for being in each state at the horizon."""
    actions: str
    """One letter for each action."""
    horizon: int | float
    """The maximum number of actions in an episode, or infinity."""
    minimise: bool = False
    neighbourhood: str = "any"
    discount: float = 1.0
    tolerance: float | None = None
    """The relative difference within which returns tie. With None, ties are exact."""
    completes: bool = False
    """Whether an episode that ends has completed a task."""
    kind: str = "arrays"
    """The type of the source, such as "maze" or "pomdp"."""
    parameters: dict[str, str] = field(default_factory=dict)
    """The source's own settings, as they are stored and displayed."""
    grid_layout: GridLayout | None = None
    allowed: BoolArray | None = None
    """(entry_count, action_count) flags, or None if no action is masked. A masked action has no transitions."""
    names: ModelNames | None = None
    values: ModelValues | None = None
    exact_probabilities: dict[str, str] | None = None
    """Probabilities that the source gave as fractions, by the ``repr`` of their float, where that loses digits."""
    untrimmed_length: int | None = None
    """The entry count before ``trim`` dropped some entries."""
    explored_horizon: int | None = None
    """For a simulator with unexplored states: the horizon up to which the transitions are known."""
    letter_weights: Int64Array | None = None
    """With a resolution K: (action_count, original_action_count) each letter's action probabilities, times K."""
    space: Space = field(init=False)

    def __post_init__(self) -> None:
        self._normalise_fields()
        self._validate_explored_horizon()
        self._validate_actions()
        self._validate_arrays()
        self._set_field("space", Space(self._build_alphabets(), self.neighbourhood))
        self._set_field("neighbourhood", self.space.neighbourhood)
        self._validate_probabilities()
        self._validate_completion()
        self._validate_total_reward()

    def __repr__(self) -> str:
        return (
            f"<Environment: {self.kind}, {self.state_count} states, "
            f"{self.space.size_expression} policies, horizon {self.horizon}>"
        )

    @property
    def state_count(self) -> int:
        """The number of states."""
        return self.observation.size

    @property
    def action_count(self) -> int:
        """The number of actions, masked or not."""
        return len(self.actions)

    @property
    def choice_count(self) -> int:
        """The number of state-action pairs, masked or not."""
        return self.state_count * self.action_count

    @property
    def action_mask_by_entry(self) -> BoolArray:
        """(entry_count, action_count) flags on the allowed actions."""
        if self.allowed is None:
            return np.ones((self.space.length, self.action_count), bool)
        return self.allowed

    @property
    def action_mask_by_state(self) -> BoolArray:
        """(state_count, action_count) flags on the allowed actions."""
        return self.action_mask_by_entry[self.observation]

    @cached_property
    def is_deterministic(self) -> bool:
        """Whether each allowed action has exactly one outcome of positive probability."""
        outcome_count = np.count_nonzero(self.transitions.probability)
        return bool(outcome_count == self.action_mask_by_state.sum())

    @property
    def has_single_trajectory(self) -> bool:
        """Whether all rollouts of a policy are identical."""
        return self.is_deterministic and bool(np.count_nonzero(self.start) == 1)

    @property
    def is_total_reward(self) -> bool:
        """Whether there is neither a step limit nor a discount. Only then can a fitness be infinite."""
        return self.horizon == math.inf and self.discount == 1

    @property
    def max_absolute_return(self) -> float:
        """An upper bound on the magnitude of any finite return."""
        effective_horizon = self.horizon
        if self.is_total_reward:
            if not self.is_deterministic:
                return MAX_TOTAL_REWARD  # An evaluation refuses a larger return.
            effective_horizon = self.state_count
        if self.discount < 1:
            effective_horizon = min(self.horizon, 1 / (1 - self.discount))
        max_reward = np.abs(self.transitions.reward).max()
        max_final_reward = np.abs(self.final_reward).max()
        return float(max_reward * effective_horizon + max_final_reward)

    @cached_property
    def has_integer_returns(self) -> bool:
        """Whether each episode's return is an integer that a float64 represents exactly."""
        rewards = np.concatenate([self.transitions.reward, self.final_reward])
        has_integer_rewards = bool((rewards == rewards.round()).all())
        return has_integer_rewards and self.max_absolute_return < FLOAT64_INTEGER_LIMIT and self.discount == 1

    @property
    def has_rounding_error(self) -> bool:
        """Whether the computed returns of tied policies can differ, or be infinite. They are then ranked by key."""
        if self.is_total_reward:
            return True  # A score must be finite, as a rank is.
        return not (self.has_integer_returns and self.has_single_trajectory and self.tolerance is None)

    def _set_field(self, name: str, value: object) -> None:
        """Assign a field of the frozen instance, during construction."""
        object.__setattr__(self, name, value)

    def _normalise_fields(self) -> None:
        """Copy the per-state arrays, and convert each setting to its canonical type."""
        self._set_field("observation", _copy_read_only(self.observation, np.int64))
        self._set_field("start", _copy_read_only(self.start, np.float64))
        self._set_field("final_reward", _copy_read_only(self.final_reward, np.float64))
        if self.letter_weights is not None:
            self._set_field("letter_weights", _copy_read_only(self.letter_weights, np.int64))
        self._set_field("discount", float(self.discount))
        if self.tolerance is not None:
            self._set_field("tolerance", validate_tolerance(self.tolerance))
        self._set_field("minimise", validate_bool("minimise", self.minimise))
        self._set_field("completes", validate_bool("completes", self.completes))
        self._set_field("horizon", validate_horizon(self.horizon, self.discount))
        if self.allowed is None or np.all(self.allowed):
            self._set_field("allowed", None)
        else:
            self._set_field("allowed", np.array(self.allowed, bool))

    def _validate_explored_horizon(self) -> None:
        """Reject a horizon at which an episode could reach a simulator's unexplored states."""
        if self.explored_horizon is not None and self.horizon > self.explored_horizon:
            raise SettingError(
                f"from_step explored this simulator up to horizon {self.explored_horizon}, so the transitions for "
                f"horizon {self.horizon} are not known. Give the longer horizon to from_step.",
                "horizon",
            )

    def _validate_actions(self) -> None:
        """Reject a single action, and letters that are wildcards in a behaviour's pattern."""
        if self.action_count < _MIN_ACTIONS or not _SQL_WILDCARDS.isdisjoint(self.actions):
            raise SourceError(f"Actions must be two or more letters, without _ and %: '{self.actions}'.")

    def _validate_arrays(self) -> None:
        """Check the shapes of the per-state arrays, and the ranges of the indices and rewards."""
        shapes = [self.observation.shape, self.start.shape, self.final_reward.shape]
        if set(shapes) != {(self.state_count,)} or self.state_count == 0:
            raise SourceError(f"observation, start and final_reward must have one value per state; got {shapes}.")
        _validate_index_range("next state", self.transitions.target, self.state_count)
        _validate_index_range("state and action", self.transitions.choice, self.choice_count)
        _validate_index_range("observation", self.observation, MAX_OBSERVATIONS)
        rewards = np.concatenate([self.transitions.reward, self.final_reward])
        is_valid = np.abs(rewards) <= MAX_REWARD  # False for NaN.
        if not is_valid.all():
            raise SourceError(
                f"Rewards must be finite numbers, at most {MAX_REWARD} in magnitude; got {rewards[~is_valid][0]}."
            )

    def _build_alphabets(self) -> tuple[str, ...]:
        """Return the letters of the allowed actions, for each policy entry."""
        entry_count = int(self.observation.max()) + 1
        if self.allowed is None:
            return (self.actions,) * entry_count
        has_expected_shape = self.allowed.shape == (entry_count, self.action_count)
        if not has_expected_shape or self.allowed.sum(axis=1).max() < _MIN_ACTIONS:
            raise SettingError(
                "Some entry must allow two or more actions, and allowed needs a row for each entry.", "allowed"
            )
        return tuple("".join(compress(self.actions, flags)) for flags in self.allowed.tolist())

    def _validate_probabilities(self) -> None:
        """Check that the outcomes of each allowed action, and the start states, form distributions."""
        probabilities = self.transitions.probability
        invalid_rows = np.flatnonzero(~(probabilities >= 0))  # The negated comparison also flags NaN.
        if invalid_rows.size:
            row = invalid_rows[0]
            location = format_choice(self.transitions.choice[row], self.action_count)
            raise SourceError(f"A probability is negative or not a number: {probabilities[row]} at {location}.")

        totals = self.transitions.sum_probabilities(self.choice_count)
        expected_totals = self.action_mask_by_state.ravel()  # A masked action's total is 0.
        invalid_choices = np.flatnonzero(np.abs(totals - expected_totals) > PROBABILITY_TOLERANCE)
        if invalid_choices.size:
            choice = invalid_choices[0]
            location = format_choice(choice, self.action_count)
            raise SourceError(f"The probabilities at {location} sum to {totals[choice]:.12g}, not to 1.")

        if not ((self.start >= 0).all() and abs(self.start.sum() - 1) <= PROBABILITY_TOLERANCE):
            raise SourceError(
                "The start probabilities must be non-negative numbers that sum to 1; "
                f"got a minimum of {self.start.min():.12g} and a sum of {self.start.sum():.12g}."
            )

    def _validate_completion(self) -> None:
        """Reject ``completes=True`` if a policy's rollouts can differ."""
        if not self.completes or self.has_single_trajectory:
            return
        cause = "stochastic transitions"
        if self.is_deterministic:
            cause = f"{np.count_nonzero(self.start):,} start states"
        raise SourceError(f"completes=True requires deterministic transitions and one start state; got {cause}.")

    def _validate_total_reward(self) -> None:
        """Reject an infinite horizon without a discount if the sum of the rewards can grow or oscillate for ever."""
        if not self.is_total_reward:
            return
        transitions = self.transitions.select_rows(self.transitions.probability > 0)
        target = np.where(transitions.ends, self.state_count, transitions.target)
        graph = ChoiceGraph(self.state_count, self.action_count, transitions.choice, target)
        gain = -transitions.reward if self.minimise else transitions.reward
        witness = find_divergent_choice(graph, transitions.probability, gain, np.flatnonzero(self.start))
        if witness is None:
            return
        location = format_choice(witness.choice, self.action_count)
        if self.names is not None:
            state, action = divmod(witness.choice, self.action_count)
            location = f"state {self.names.states[state]}, action {self.names.actions[action]}"
        cause = "can gain for ever, so the total reward is unbounded"
        if not witness.is_certain_gain:
            cause = "has gains that may balance its losses, so the total reward need not converge"
        raise SettingError(
            f"With no step limit and no discount, a cycle through {location} {cause}. "
            f"Give a finite {format_option('horizon')}, or {format_option('discount')}, where the problem is defined.",
            "horizon",
        )


def _copy_read_only[Scalar: np.generic](values: ArrayLike, dtype: type[Scalar]) -> NDArray[Scalar]:
    """Copy ``values`` to a read-only array of ``dtype``."""
    array = np.array(values, dtype=dtype)
    array.flags.writeable = False
    return array


def _validate_index_range(description: str, indices: Int64Array, index_count: int) -> None:
    """Raise ``SourceError`` unless all ``indices`` lie in ``range(index_count)``."""
    invalid_indices = indices[(indices < 0) | (indices >= index_count)]
    if invalid_indices.size:
        raise SourceError(
            f"Each {description} must lie between 0 and {index_count - 1:,}, but one is {invalid_indices[0]:,}."
        )


def validate_horizon(horizon: object, discount: float) -> int | float:
    """Return ``horizon`` as an integer, or as infinity.

    Args:
        horizon: An integer, infinity, the text of either, or None, which means infinity.
        discount: The discount factor, in (0, 1].

    Raises:
        SettingError: If either value is out of range.
    """
    if not 0 < discount <= 1:
        raise SettingError(f"The discount must be above 0 and at most 1, not {discount}.", "discount")
    if horizon is None or str(horizon).strip().lower() in _INFINITY_SPELLINGS:
        return math.inf
    return validate_integer("horizon", horizon, maximum=MAX_HORIZON)


def create_action_alphabet(action_count: int, letters: str | None) -> str:
    """Return one letter for each action: the user's ``letters`` or, for None, the default alphabet.

    Raises:
        SourceError: If the default alphabet is too short.
        SettingError: If ``letters`` does not have ``action_count`` letters.
    """
    if letters is None:
        if action_count > len(DEFAULT_ALPHABET):
            raise SourceError(
                f"{action_count} actions are more than the {len(DEFAULT_ALPHABET)} that have default letters."
            )
        return DEFAULT_ALPHABET[:action_count]
    alphabet = "".join(letters)  # A list of letters is accepted too.
    if len(alphabet) != action_count:
        raise SettingError(
            f"There are {action_count} actions, so actions must be {action_count} single letters, not {letters!r}.",
            "actions",
        )
    return alphabet
