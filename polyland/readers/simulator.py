"""Builds a tabular model from a step function, by breadth-first exploration of its states."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Real
from typing import Any, Unpack

import numpy as np

from polyland.array_types import BoolArray, Float64Array, Int64Array
from polyland.environments.action_masks import reduce_action_mask_to_entries
from polyland.environments.keywords import SourceKeywords
from polyland.environments.model import (
    MAX_OBSERVATIONS,
    MAX_TRANSITIONS,
    ModelNames,
    ModelValues,
    TabularModel,
    create_action_alphabet,
    validate_horizon,
)
from polyland.environments.rationals import PROBABILITY_TOLERANCE, parse_simple_fraction
from polyland.environments.transitions import TransitionRow, Transitions
from polyland.environments.values import convert_to_storable_values
from polyland.errors import LimitError, SettingError, SourceError, format_option
from polyland.execution.progress import Progress, ignore_progress
from polyland.readers.arrays.conversion import validate_setting_types
from polyland.spaces.names import format_name
from polyland.validation import validate_integer

DEFAULT_MAX_STATES = 1_000_000

# Without a horizon or a discount, a simulator that exceeds either of these is taken to be unbounded.
_MAX_DEFAULT_HORIZON_STATES = 100_000
_MAX_DEFAULT_HORIZON_DEPTH = 2000

type StepFunction = Callable[[Any, Any], Any]
"""Maps a state and an action to one outcome (probability, next state, reward, ends), or to an iterable of them."""

type _Outcome = tuple[float, Hashable, float, bool]


@dataclass(frozen=True, kw_only=True)
class Simulator:
    """The unvalidated arguments of ``Environment.from_step``, which documents them, and a limit."""

    step: StepFunction
    start: Hashable | Mapping[Any, Any]
    actions: int | Sequence[Any]
    horizon: int | float | str | None = None
    observe: Callable[[Any], Hashable] | None = None
    observations: Iterable[Hashable] = ()
    max_states: int = DEFAULT_MAX_STATES
    """Exploration raises ``LimitError`` when it has discovered more states than this."""
    classify: Callable[[Any], Hashable] | None = None
    """Returns a key that is equal only for states with the same outcomes. ``step`` is then called for one of them."""


def explore_simulator[Model: TabularModel](
    simulator: Simulator,
    model_class: type[Model],
    progress: Progress = ignore_progress,
    /,
    **keywords: Unpack[SourceKeywords],
) -> tuple[Model, list[Any]]:
    """Explore every state that an episode can reach, and build the model.

    Args:
        simulator: The step function and its start states, actions and observations.
        model_class: The class to instantiate.
        progress: Reports the number of expanded states.
        **keywords: Further keywords for the constructor of ``model_class``.

    Returns:
        The model, and the simulator's state for each of its states. The last is None, for a padding state that is
        never entered: it reads the last entry, so that the policy has an entry for every listed observation.

    Raises:
        SettingError: If a setting is invalid, or if a state or an observation is not hashable.
        SourceError: If the outcomes of an action are malformed, or if a state has no action with an outcome.
        LimitError: If there are too many states, observations or transitions.
    """
    validate_setting_types(keywords)
    discount = keywords.get("discount", 1)
    horizon = validate_horizon(simulator.horizon, discount)
    # A reader that sets its own kind encodes the observations and actions, so only it knows their values.
    has_user_values = keywords.setdefault("kind", "simulator") == "simulator"
    explorer = _Explorer(simulator)
    explorer.expand_states(horizon, progress, may_be_unbounded=simulator.horizon is None and discount == 1)

    states = explorer.list_states()
    observation = explorer.build_observations()
    transitions, mask_by_state = explorer.build_transitions()
    names = explorer.build_names()
    model = model_class(
        transitions=transitions,
        observation=observation,
        start=explorer.build_start_distribution(),
        final_reward=np.zeros(len(states)),
        actions=_choose_action_letters(explorer.actions),
        horizon=horizon,
        allowed=reduce_action_mask_to_entries(mask_by_state, observation),
        names=names,
        values=explorer.build_values(names) if has_user_values else None,
        exact_probabilities=_serialise_fractions(explorer.fraction_by_float),
        explored_horizon=int(horizon) if explorer.queue else None,
        **keywords,
    )
    return model, states


class _Explorer:
    """The state of one breadth-first search. States and observations are numbered in order of discovery.

    A state is *expanded* if an episode can act in it. One that is entered only by an ending transition, or only at
    the horizon, is discovered but not expanded.
    """

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self.actions = _list_actions(simulator.actions)
        self._start_probabilities = _get_start_probabilities(simulator.start)
        self._index_by_state = {state: index for index, state in enumerate(self._start_probabilities)}
        self._entry_by_observation: dict[Hashable, int] = {}
        for observation in simulator.observations:
            self._entry_by_observation.setdefault(observation, len(self._entry_by_observation))
        self._entry_by_expanded_state: dict[int, int] = {}
        self._rows: list[TransitionRow] = []
        self._rows_by_class: dict[Hashable, range] = {}
        self._rows_by_expanded_state: list[range] = []
        """In the order of expansion. The states of one class share their rows."""
        self._transition_count = 0

        self.fraction_by_float: dict[float, Fraction] = {}
        """The probabilities that the simulator gave as a ``Fraction``."""
        self.queue: deque[tuple[Hashable, int]] = deque()
        """The states to expand, each with its depth."""
        self._enqueued_indices: set[int] = set()
        for state, probability in self._start_probabilities.items():
            if type(probability) is Fraction:
                self.fraction_by_float[float(probability)] = probability
            if probability:
                self.queue.append((state, 0))
                self._enqueued_indices.add(self._index_by_state[state])

    @property
    def _padded_state_count(self) -> int:
        """The number of discovered states, plus the padding state."""
        return len(self._index_by_state) + 1

    @property
    def _last_entry(self) -> int:
        """The entry that the unexpanded states read."""
        return len(self._entry_by_observation) - 1

    def expand_states(self, horizon: int | float, progress: Progress, *, may_be_unbounded: bool) -> None:
        """Expand all states of depth below ``horizon``. Deeper states stay in ``queue``.

        With ``may_be_unbounded``, lower limits apply, so that a forgotten horizon is reported quickly.
        """
        with progress("Exploring", None, "states") as advance:
            while self.queue:
                state, depth = self.queue[0]
                if depth >= horizon:
                    break
                self.queue.popleft()
                self._expand_state(state, depth)
                if may_be_unbounded:
                    self._check_bounded(depth)
                self._check_limits()
                advance(1)

    def _expand_state(self, state: Hashable, depth: int) -> None:
        """Record the entry and the transitions of ``state``, and enqueue its new successors."""
        self._entry_by_expanded_state[self._index_by_state[state]] = self._assign_entry(state)
        if self._simulator.classify is None:
            rows = self._simulate_actions(state, depth)
        else:
            state_class = self._simulator.classify(state)
            if state_class not in self._rows_by_class:
                self._rows_by_class[state_class] = self._simulate_actions(state, depth)
            rows = self._rows_by_class[state_class]
        self._rows_by_expanded_state.append(rows)
        self._transition_count += len(rows)

    def _simulate_actions(self, state: Hashable, depth: int) -> range:
        """Append the transitions of ``state``, enqueue its new successors, and return the numbers of the new rows."""
        index_by_state = self._index_by_state
        first_row = len(self._rows)
        for choice, action in enumerate(self.actions, start=index_by_state[state] * len(self.actions)):
            for probability, next_state, reward, ends in self._simulate_step(state, action):
                if probability == 0:
                    continue
                _validate_hashable("step", next_state)
                target = index_by_state.setdefault(next_state, len(index_by_state))
                self._rows.append((choice, target, probability, reward, ends))
                if not ends and target not in self._enqueued_indices:
                    self._enqueued_indices.add(target)
                    self.queue.append((next_state, depth + 1))
        return range(first_row, len(self._rows))

    def _assign_entry(self, state: Hashable) -> int:
        """Return the policy entry of the state's observation, and add one if the observation is new."""
        observation = state
        if self._simulator.observe:
            observation = self._simulator.observe(state)
            _validate_hashable("observe", observation)
        return self._entry_by_observation.setdefault(observation, len(self._entry_by_observation))

    def _simulate_step(self, state: Hashable, action: Any) -> list[_Outcome]:
        """Call the step function, validate its outcomes, and record their exact probabilities."""
        result = self._simulator.step(state, action)
        is_single_outcome = isinstance(result, tuple) and len(result) > 0 and isinstance(result[0], Real)
        raw_outcomes = [result] if is_single_outcome else result
        outcomes = []
        probabilities = []
        try:
            for raw_probability, next_state, reward, ends in raw_outcomes:
                probability = float(raw_probability)
                outcomes.append((probability, next_state, float(reward), bool(ends)))
                probabilities.append(probability)
                if type(raw_probability) is Fraction:
                    self.fraction_by_float[probability] = raw_probability
        except TypeError, ValueError:
            raise SourceError(
                f"step({state!r}, {action!r}) must give outcomes (probability, next state, reward, ends), "
                f"not {result!r}."
            ) from None
        total = sum(probabilities)
        if outcomes and not (abs(total - 1) <= PROBABILITY_TOLERANCE and min(probabilities) >= 0):
            raise SourceError(
                f"The probabilities of step({state!r}, {action!r}) sum to {total:.12g}. "
                "None may be negative, and they must sum to 1."
            )
        return outcomes

    def _check_bounded(self, depth: int) -> None:
        """Raise ``SettingError`` if new states keep appearing, after the expansion of one at ``depth``."""
        state_count = len(self._index_by_state)
        if depth >= _MAX_DEFAULT_HORIZON_DEPTH or state_count > _MAX_DEFAULT_HORIZON_STATES:
            raise SettingError(
                f"This problem has no step limit, and still reaches new states after {state_count:,} of them. Give a "
                f"finite {format_option('horizon')}, or {format_option('horizon', 'inf')} to explore further.",
                "horizon",
            )

    def _check_limits(self) -> None:
        """Raise ``LimitError`` if the model has become too large."""
        _check_count("states", len(self._index_by_state), self._simulator.max_states)
        _check_count("observations", len(self._entry_by_observation), MAX_OBSERVATIONS)
        _check_count("transitions", self._transition_count, MAX_TRANSITIONS)

    def list_states(self) -> list[Any]:
        """Return the discovered states by index, followed by None for the padding state."""
        return [*self._index_by_state, None]

    def build_observations(self) -> Int64Array:
        """Return the policy entry of each state."""
        observation = np.full(self._padded_state_count, self._last_entry)
        observation[list(self._entry_by_expanded_state)] = list(self._entry_by_expanded_state.values())
        return observation

    def build_start_distribution(self) -> Float64Array:
        """Return the start probability of each state. The start states have the lowest indices."""
        probabilities = np.array(list(self._start_probabilities.values()), float)
        return np.append(probabilities, np.zeros(self._padded_state_count - len(probabilities)))

    def build_transitions(self) -> tuple[Transitions, BoolArray]:
        """Return the transitions, and (state_count, action_count) flags on the actions that have outcomes.

        The explored transitions come first. Terminal self-loops for the unexpanded states follow.
        """
        explored_transitions = Transitions.from_rows(self._rows)
        if self._rows_by_class:
            explored_transitions = self._copy_rows_to_states(explored_transitions)
        mask_by_state = np.zeros((self._padded_state_count, len(self.actions)), bool)
        mask_by_state.ravel()[explored_transitions.choice] = True
        has_action = mask_by_state.any(axis=1)
        for index in self._entry_by_expanded_state:
            if not has_action[index]:
                state = self.list_states()[index]
                raise SourceError(f"No action has an outcome in the state {state!r}. Mark the step into it as ending.")

        is_unexpanded = ~has_action
        mask_by_state[is_unexpanded] = self._get_last_entry_mask(mask_by_state)
        self_loops = Transitions.from_terminal_choices(mask_by_state & is_unexpanded[:, None])
        return Transitions.concatenate([explored_transitions, self_loops]), mask_by_state

    def _copy_rows_to_states(self, class_transitions: Transitions) -> Transitions:
        """Return, for each expanded state in turn, a copy of the transitions of its class."""
        row_ranges = self._rows_by_expanded_state
        copies = class_transitions.select_rows(
            np.concatenate([np.arange(rows.start, rows.stop) for rows in row_ranges])
        )
        sources = np.repeat(list(self._entry_by_expanded_state), [len(rows) for rows in row_ranges])
        action_count = len(self.actions)
        return replace(copies, choice=sources * action_count + copies.choice % action_count)

    def _get_last_entry_mask(self, mask_by_state: BoolArray) -> BoolArray:
        """Return the allowed actions of the first expanded state that reads the last entry; by default all."""
        last_entry = self._last_entry
        for index, entry in self._entry_by_expanded_state.items():
            if entry == last_entry:
                return np.asarray(mask_by_state[index])
        return np.ones(len(self.actions), bool)

    def build_names(self) -> ModelNames:
        """Format the simulator's own states, observations and actions."""
        return ModelNames(
            states=[format_name(state) for state in self.list_states()],
            observations=[format_name(observation) for observation in self._entry_by_observation],
            actions=[format_name(action) for action in self.actions],
        )

    def build_values(self, names: ModelNames) -> ModelValues:
        """Return the simulator's own observations and actions or, where they cannot be stored, their ``names``."""
        return ModelValues(
            observations=convert_to_storable_values(self._entry_by_observation, names.observations),
            actions=convert_to_storable_values(self.actions, names.actions),
        )


def _list_actions(actions: int | Sequence[Any]) -> list[Any]:
    """Return the values to pass to the step function. A count stands for the indices below it."""
    if isinstance(actions, Iterable):
        return list(actions)
    return list(range(validate_integer("actions", actions, minimum=2)))


def _get_start_probabilities(start: Hashable | Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Return the probability of each start state."""
    if isinstance(start, Mapping):
        return start
    _validate_hashable("start", start)
    return {start: 1.0}


def _choose_action_letters(actions: list[Any]) -> str:
    """Return the actions themselves if each is one letter or digit, and otherwise the default alphabet."""
    are_letters = all(isinstance(action, str) and len(action) == 1 and action.isalnum() for action in actions)
    letters = "".join(actions) if are_letters else None
    return create_action_alphabet(len(actions), letters)


def _serialise_fractions(fraction_by_float: dict[float, Fraction]) -> dict[str, str] | None:
    """Return the value of ``exact_probabilities``: None if every fraction can be recovered from its float."""
    if all(parse_simple_fraction(value) == fraction for value, fraction in fraction_by_float.items()):
        return None
    return {repr(value): str(fraction) for value, fraction in fraction_by_float.items()}


def _validate_hashable(keyword: str, value: object) -> None:
    """Raise ``SettingError`` unless ``value``, which came from the argument ``keyword``, is hashable."""
    try:
        hash(value)
    except TypeError:
        raise SettingError(
            f"{format_option(keyword)} must give something hashable, such as a tuple, not {value!r}.", keyword
        ) from None


def _check_count(unit: str, count: int, maximum: int) -> None:
    """Raise ``LimitError`` if ``count`` exceeds ``maximum``."""
    if count > maximum:
        raise LimitError(
            f"Exploring stopped at {maximum:,} {unit}, the limit. A shorter {format_option('horizon')} reaches fewer.",
            "horizon",
        )
