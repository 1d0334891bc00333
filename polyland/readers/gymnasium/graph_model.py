"""Converts an explored graph to a tabular model.

A reward that is linear in time, a + b t at the end of an episode, needs no time in the state. The model adds b at every
step, and a at that end. An episode that ends in any other way stays in an absorbing state until the horizon, where the
final reward cancels the b of all its steps.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, Unpack

import numpy as np

from polyland.environments.keywords import SourceKeywords
from polyland.environments.model import MAX_OBSERVATIONS, ModelNames, ModelValues
from polyland.environments.rationals import parse_number
from polyland.environments.transforms import apply_action_mask
from polyland.problems.tabular.problem import TabularProblem
from polyland.readers.gymnasium.finite_spaces import get_space_kind, iterate_values
from polyland.readers.gymnasium.task import TabularTask
from polyland.readers.gymnasium.transition_graph import TransitionGraph, merge_starts, merge_targets
from polyland.readers.simulator import Simulator, explore_simulator
from polyland.spaces.names import format_name
from polyland.spaces.value_keys import create_value_key

FAILED_STATE = "failed"

type _ModelOutcome = tuple[Fraction | int, Hashable, float, bool]


class MergedGraph(NamedTuple):
    """An explored graph whose bisimilar states are known."""

    graph: TransitionGraph
    representatives: list[int]
    """By state, the state that stands for it."""
    horizon: int | float


class GraphSimulator:
    """A step function over the representative states of a graph, and ``FAILED_STATE``."""

    def __init__(self, merged_graph: MergedGraph) -> None:
        self._graph, self._representatives, self.horizon = merged_graph
        self.start = merge_starts(self._graph.start, self._representatives)

    def simulate_step(self, state: Any, action_index: int) -> list[_ModelOutcome]:
        """Return the outcomes (probability, next state, reward, ends). A masked action ends the episode."""
        graph = self._graph
        step_reward = graph.reward_slope
        if step_reward is not None and state == FAILED_STATE:
            return [(1, FAILED_STATE, float(step_reward), False)]
        distribution = merge_targets(graph.outcomes[state][action_index], self._representatives)
        outcomes: list[_ModelOutcome] = []
        for (target, reward, slope), probability in distribution.items():
            if step_reward is None or slope is not None:
                outcomes.append((probability, target, reward, graph.is_final[target]))
            else:
                next_state = FAILED_STATE if graph.is_final[target] else target
                outcomes.append((probability, next_state, _add_exactly(reward, step_reward), False))
        return outcomes or [(1, state, 0.0, True)]

    def get_observation_index(self, state: Any) -> int:
        """Return the index of a state's observation. In the failed state, where no action matters, it is a start's."""
        return self._graph.observation_indices[next(iter(self.start)) if state == FAILED_STATE else state]

    def build_model(
        self, action_count: int, entry_keys: Sequence[Any], **keywords: Unpack[SourceKeywords]
    ) -> tuple[TabularProblem, list[Any]]:
        """Return the model and its states. The entries are ``entry_keys``, then the others in order of discovery."""
        observation_keys = self._graph.observations.keys
        simulator = Simulator(
            step=self.simulate_step,
            start=self.start,
            actions=action_count,
            horizon=self.horizon,
            observe=lambda state: observation_keys[self.get_observation_index(state)],
            observations=entry_keys,
        )
        problem, states = explore_simulator(simulator, TabularProblem, **keywords)
        if self._graph.reward_slope is not None:
            final_reward = np.full(problem.state_count, float(-self.horizon * self._graph.reward_slope))
            problem = replace(problem, final_reward=final_reward)
        return problem, states


@lru_cache(maxsize=1024)
def _add_exactly(reward: float, step_reward: Fraction) -> float:
    """Return the float that is nearest to the sum of two rewards."""
    return float(parse_number(reward) + step_reward)


def build_graph_model(
    merged_graph: MergedGraph, task: TabularTask, **keywords: Unpack[SourceKeywords]
) -> TabularProblem:
    """Return the model of an environment, with its entries sorted by value.

    A ``Discrete`` space has an entry for each of its values, so that a table of actions can be given as it is.
    """
    graph = merged_graph.graph
    simulator = GraphSimulator(merged_graph)
    discrete_values = _list_discrete_values(task.env.observation_space, graph)
    observations = discrete_values or sort_values(graph.observations.values)
    state_by_entry = _find_state_by_entry(merged_graph, discrete_values) if discrete_values else None
    if state_by_entry is not None:
        problem = _build_fully_observed_model(simulator, graph, discrete_values, state_by_entry, task, **keywords)
    else:
        entry_keys = [create_value_key(observation) for observation in observations]
        problem, _ = simulator.build_model(len(task.actions), entry_keys, **keywords)

    if task.mask_by_observation is not None:
        problem = apply_action_mask(problem, task.mask_by_observation[problem.observation])
        problem = replace(problem, allowed=task.mask_by_observation)
    names = None
    if not discrete_values or get_space_kind(task.env.action_space) != "Discrete":
        observation_names = [format_value(observation) for observation in observations]
        names = ModelNames(
            states=[observation_names[entry] for entry in problem.observation.tolist()],
            observations=observation_names,
            actions=[format_value(action) for action in task.actions],
        )
    return replace(problem, names=names, values=ModelValues(observations=observations, actions=task.actions))


def _list_discrete_values(space: Any, graph: TransitionGraph) -> list[int]:
    """Return the values of a ``Discrete`` space if they include all that a policy sees, and else an empty list."""
    if get_space_kind(space) != "Discrete" or space.n > MAX_OBSERVATIONS:
        return []
    values = list(iterate_values(space))
    visible_indices = {index for index, ends in zip(graph.observation_indices, graph.is_final, strict=True) if not ends}
    return values if set(values).issuperset(graph.observations.keys[index] for index in visible_indices) else []


def sort_values(values: Sequence[Any]) -> list[Any]:
    """Return observations sorted by value or, if they differ in structure, by their text."""
    try:
        return sorted(values, key=create_value_key)  # type: ignore[arg-type]
    except TypeError:
        return sorted(values, key=format_value)


def format_value(value: Any) -> str:
    """Return the name of an observation or an action, such as "{agent: (0, 1), has_key: 0}"."""
    if isinstance(value, dict):
        items = [f"{name}: {format_value(value[name])}" for name in sorted(value, key=str)]
        return "{" + ", ".join(items) + "}"
    return format_name(create_value_key(value))


def _find_state_by_entry(merged_graph: MergedGraph, discrete_values: list[int]) -> dict[int, int] | None:
    """Return the only state of each entry that an episode can see, or None if an entry has several."""
    graph, representatives, _ = merged_graph
    if graph.reward_slope is not None:
        return None
    state_by_entry: dict[int, int] = {}
    for state in set(representatives):
        if graph.is_final[state]:
            continue
        entry = int(graph.observations.keys[graph.observation_indices[state]]) - discrete_values[0]
        if state_by_entry.setdefault(entry, state) != state:
            return None
    return state_by_entry


def _build_fully_observed_model(
    simulator: GraphSimulator,
    graph: TransitionGraph,
    discrete_values: list[int],
    state_by_entry: dict[int, int],
    task: TabularTask,
    **keywords: Unpack[SourceKeywords],
) -> TabularProblem:
    """Return the model whose states are the values of a ``Discrete`` space, as they are in a table ``P``."""
    entry_count = len(discrete_values)
    entry_by_key = {value: entry for entry, value in enumerate(discrete_values)}
    # The last observation of an episode can be invalid, or None.
    entry_by_observation = [*(entry_by_key.get(key, 0) for key in graph.observations.keys), 0]

    def simulate_step(entry: int, action_index: int) -> list[_ModelOutcome]:
        """Return the outcomes, with each next state as its entry."""
        outcomes: list[_ModelOutcome] = []
        for probability, state, reward, ends in simulator.simulate_step(state_by_entry[entry], action_index):
            outcomes.append((probability, entry_by_observation[simulator.get_observation_index(state)], reward, ends))
        return outcomes

    start: dict[int, Fraction | int] = dict.fromkeys(range(entry_count), 0)
    for state, probability in simulator.start.items():
        start[entry_by_observation[simulator.get_observation_index(state)]] = probability
    entry_simulator = Simulator(
        step=simulate_step,
        start=start,
        actions=len(task.actions),
        horizon=simulator.horizon,
        observations=range(entry_count),
    )
    problem, _ = explore_simulator(entry_simulator, TabularProblem, **keywords)
    # This drops the padding state, and gives the states in which no episode acts their own entries.
    return replace(
        problem,
        transitions=problem.transitions.select_rows(problem.transitions.choice < entry_count * problem.action_count),
        observation=np.arange(entry_count),
        start=problem.start[:entry_count],
        final_reward=problem.final_reward[:entry_count],
    )
