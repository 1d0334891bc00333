"""What is particular to MiniGrid: a policy sees only the image, and states and entries are named by the map."""

from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple, Unpack

from polyland.environments.keywords import SourceKeywords
from polyland.environments.model import GridLayout, ModelNames, ModelValues
from polyland.problems.tabular.problem import TabularProblem
from polyland.readers.gymnasium.graph_model import FAILED_STATE, GraphSimulator, MergedGraph, format_value
from polyland.readers.gymnasium.instrumentation import instrument_env
from polyland.readers.gymnasium.task import TabularTask
from polyland.readers.gymnasium.transition_graph import TransitionGraph
from polyland.readers.gymnasium.wrappers import get_base_env, iterate_wrappers

_MAX_TIME_PENALTY = Fraction(9, 10)
"""Success at step t has the reward 1 - 0.9 t / max_steps."""
_DIRECTION_NAMES = ("east", "south", "west", "north")
_LETTER_BY_STATIC_TYPE = {"wall": "#", "goal": "G", "lava": "~"}
_STOCK_OBSERVATION_KEYS = {"image", "direction", "mission"}


class _StateLabel(NamedTuple):
    """How a state is displayed."""

    cell: tuple[int, int]
    """The agent's (row, column)."""
    name: str
    object_cells: tuple[int, ...]
    """The indices of the cells that hold an object."""


def is_minigrid(env: Any) -> bool:
    """Return whether ``env`` is a MiniGrid task. Classes are compared by name, so that MiniGrid is not imported."""
    return any(base_class.__name__ == "MiniGridEnv" for base_class in type(get_base_env(env)).__mro__)


def adapt_minigrid_task(task: TabularTask) -> TabularTask:
    """Return ``task`` with labels for its states and, unless a wrapper chooses the observation, only the image."""
    base_env = get_base_env(task.env)
    task = replace(task, describe_state=lambda: _describe_state(base_env))
    has_observation_wrapper = any(hasattr(type(wrapper), "observation") for wrapper in iterate_wrappers(task.env))
    if has_observation_wrapper or set(getattr(task.env.observation_space, "spaces", ())) != _STOCK_OBSERVATION_KEYS:
        return task
    return replace(task, select_observation=lambda observation: {"image": observation["image"]})


def _describe_state(base_env: Any) -> _StateLabel:
    """Return the label of the current state, with a name such as "(1, 2) facing east, holding a key, 1 open"."""
    column, row = base_env.agent_pos
    name = f"({column}, {row}) facing {_DIRECTION_NAMES[base_env.agent_dir]}"
    if base_env.carrying:
        name += f", holding a {base_env.carrying.type}"
    cells = base_env.grid.grid
    object_cells = tuple(index for index, cell in enumerate(cells) if cell and cell.type not in _LETTER_BY_STATIC_TYPE)
    doors = [cells[index] for index in object_cells if cells[index].type == "door"]
    open_door_count = sum(door.is_open for door in doors)
    if open_door_count > 0:
        name += f", {open_door_count} open"
    return _StateLabel((int(row), int(column)), name, object_cells)


def build_minigrid_model(
    merged_graph: MergedGraph, task: TabularTask, **keywords: Unpack[SourceKeywords]
) -> TabularProblem:
    """Return the model of a MiniGrid task, with its entries in order of discovery."""
    graph = merged_graph.graph
    base_env = get_base_env(task.env)
    if graph.reward_slope is None and keywords.get("discount", 1) == 1 and not _has_reward(graph):
        graph.reward_slope = -_MAX_TIME_PENALTY / base_env.max_steps  # An episode that ends has then still failed.
    simulator = GraphSimulator(merged_graph)
    problem, states = simulator.build_model(len(task.actions), (), **keywords)

    # The failed state and the padding state are displayed as the start.
    start_state = next(iter(simulator.start))
    labels: list[Any] = [graph.labels[state if type(state) is int else start_state] for state in states]
    state_names = [
        FAILED_STATE if state == FAILED_STATE else label.name for state, label in zip(states, labels, strict=True)
    ]
    state_by_entry: dict[int, int] = {}
    for state, entry in zip(states, problem.observation.tolist(), strict=True):
        if type(state) is int and graph.outcomes[state]:
            state_by_entry.setdefault(entry, state)
    entry_states = [state_by_entry[entry] for entry in range(problem.space.length)]
    entry_labels: list[Any] = [graph.labels[state] for state in entry_states]
    names = ModelNames(
        states=state_names,
        observations=[f"the view from {label.name}" for label in entry_labels],
        actions=_list_action_names(task),
    )
    observations = [graph.observations.values[graph.observation_indices[state]] for state in entry_states]

    layout = None
    if task.layout_seeds is not None and len(task.layout_seeds) == 1:
        layout = GridLayout(rows=_render_rows(task, task.layout_seeds[0]), cells=[label.cell for label in labels])
    return replace(
        problem,
        names=names,
        values=ModelValues(observations=observations, actions=task.actions),
        grid_layout=layout,
        completes=graph.reward_slope is not None and problem.has_single_trajectory,
    )


def _has_reward(graph: TransitionGraph) -> bool:
    """Return whether any transition has a reward other than 0."""
    for distributions in graph.outcomes:
        for distribution in distributions:
            if any(reward != 0 for _, reward, _ in distribution):
                return True
    return False


def _list_action_names(task: TabularTask) -> list[str]:
    """Return MiniGrid's names of the actions or, if a wrapper may have redefined them, their values."""
    base_env = get_base_env(task.env)
    has_action_wrapper = any(hasattr(type(wrapper), "action") for wrapper in iterate_wrappers(task.env))
    stock_names = [action.name for action in base_env.actions]
    if has_action_wrapper or task.env.action_space is not base_env.action_space or len(stock_names) < len(task.actions):
        return [format_value(action) for action in task.actions]
    return stock_names[: len(task.actions)]


def _render_rows(task: TabularTask, seed: int) -> list[str]:
    """Return the map of the layout of ``seed``, with "." for an empty cell and "o" for an object that can change."""
    with instrument_env(task) as instrumented:
        instrumented.reset_with_seed(seed)
        grid = get_base_env(task.env).grid
        rows = []
        for row in range(grid.height):
            letters = []
            for column in range(grid.width):
                grid_object = grid.get(column, row)
                letters.append(_LETTER_BY_STATIC_TYPE.get(grid_object.type, "o") if grid_object else ".")
            rows.append("".join(letters))
    return rows
