"""The end components of a decision process: where an episode can stay for ever (de Alfaro 1997).

An end component is a set of states with some of their choices, which never leave the set or end the episode, and under
which each of the states can reach every other. Every recurrent class of every policy is one.

Example: state 0 can stay or move to 1, and state 1 can only end the episode. The one end component is 0 with "stay".
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import breadth_first_order, connected_components

from polyland.array_types import BoolArray, Int64Array, IntegerArray

NO_COMPONENT = -1


class ChoiceGraph(NamedTuple):
    """The transitions of positive probability. A choice is numbered ``state * action_count + action``."""

    state_count: int
    action_count: int
    choice: Int64Array  # (transition_count,)
    target: IntegerArray  # (transition_count,) the next state, or state_count if the episode ends

    @property
    def source(self) -> Int64Array:
        """(transition_count,) the state that each transition leaves."""
        return self.choice // self.action_count

    def flag_choices(self, is_selected: BoolArray) -> BoolArray:
        """Return (choice_count,) flags on the choices that have one of the transitions that ``is_selected`` flags."""
        flags = np.zeros(self.state_count * self.action_count, bool)
        flags[self.choice[is_selected]] = True
        return flags


class EndComponents(NamedTuple):
    """The maximal end components, which are disjoint."""

    label: Int64Array  # (state_count,) equal within a component and below state_count + 1; else NO_COMPONENT
    is_internal: BoolArray  # (choice_count,) whether the choice belongs to its state's component


def flag_reachable_choices(graph: ChoiceGraph, start_states: IntegerArray) -> BoolArray:
    """Return (choice_count,) flags on the choices that some episode from ``start_states`` can take."""
    root = graph.state_count + 1
    sources = np.append(graph.source, np.full(start_states.size, root))
    targets = np.append(graph.target, start_states)
    adjacency = _build_adjacency(sources, targets, root + 1)
    is_reachable = np.zeros(root + 1, bool)
    is_reachable[breadth_first_order(adjacency, root, return_predecessors=False)] = True
    return graph.flag_choices(is_reachable[graph.source])


def find_end_components(graph: ChoiceGraph, is_candidate: BoolArray) -> EndComponents:
    """Return the maximal end components that use only the choices that the (choice_count,) ``is_candidate`` flags."""
    source = graph.source
    is_internal = graph.flag_choices(is_candidate[graph.choice])
    while True:
        _remove_choices_into_sinks(graph, is_internal)
        is_active = is_internal[graph.choice]
        adjacency = _build_adjacency(source[is_active], graph.target[is_active], graph.state_count + 1)
        _, label = connected_components(adjacency, connection="strong")
        is_leaving = is_active & (label[source] != label[graph.target])
        if not is_leaving.any():
            break
        is_internal[graph.choice[is_leaving]] = False
    has_choice = is_internal.reshape(graph.state_count, graph.action_count).any(axis=1)
    return EndComponents(np.where(has_choice, label[:-1], NO_COMPONENT).astype(np.int64), is_internal)


def _build_adjacency(sources: IntegerArray, targets: IntegerArray, node_count: int) -> csr_array:
    """Return the sparse matrix of a directed graph."""
    return csr_array((np.ones(sources.size), (sources, targets)), shape=(node_count, node_count))


def _remove_choices_into_sinks(graph: ChoiceGraph, is_internal: BoolArray) -> None:
    """Clear, until none is left, each flag on a choice that can move to a state from which no flagged choice moves on.

    Without this, a corridor would take a search for strongly connected components for each of its states.
    """
    is_move = is_internal[graph.choice] & (graph.target != graph.source)
    moving_choices = np.flatnonzero(graph.flag_choices(is_move))
    move_counts = np.bincount(moving_choices // graph.action_count, minlength=graph.state_count + 1)
    targets = graph.target[is_move]
    by_target = np.argsort(targets)
    entering_choices = graph.choice[is_move][by_target]
    offsets = np.searchsorted(targets[by_target], np.arange(graph.state_count + 2))
    sinks = np.flatnonzero(move_counts == 0).tolist()
    while sinks:
        sink = sinks.pop()
        for choice in entering_choices[offsets[sink] : offsets[sink + 1]].tolist():
            if is_internal[choice]:
                is_internal[choice] = False
                state = choice // graph.action_count
                move_counts[state] -= 1
                if move_counts[state] == 0:
                    sinks.append(state)
