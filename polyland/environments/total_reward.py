"""Checks that every policy has a total reward, which is its fitness with no discount and no step limit.

A *gain* is a reward, or a negative cost. The total exists if each recurrent class either has no gain or loss at all, or
loses on average. A policy that reaches a class of the second kind has the worst infinity.

Where gains and losses share an end component, a linear program finds a potential h with gain + h(next state) - h(state)
below 0 in expectation for every choice (Puterman 1994, section 8.8). Along a cycle the potentials cancel, so it loses.
Each component without rewards counts as one state, whose own choices are exempt.

Example: the cycle with gains 1 and -3 has the potentials 2 and 0, under which each step gains -1.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import linprog
lazy from scipy.sparse import csr_array

from polyland.array_types import BoolArray, Float64Array, Int64Array, IntegerArray
from polyland.environments.end_components import NO_COMPONENT, ChoiceGraph, find_end_components, flag_reachable_choices

_RELATIVE_MARGIN = 1e-7
"""A loss must exceed this share of its terms. That covers rounding, and the correction of a row of probabilities."""


class DivergentChoice(NamedTuple):
    """A choice on a cycle whose total reward is, or may be, neither finite nor the worst infinity."""

    choice: int
    is_certain_gain: bool
    """Whether the cycle is known to gain on average."""


def find_divergent_choice(
    graph: ChoiceGraph, probability: Float64Array, gain: Float64Array, start_states: IntegerArray
) -> DivergentChoice | None:
    """Return None if every reachable recurrent class with a non-zero gain loses on average, and otherwise a witness.

    Args:
        graph: The transitions.
        probability: (transition_count,).
        gain: (transition_count,) higher is better.
        start_states: The states of positive initial probability.
    """
    is_continuing = ~graph.flag_choices(graph.target == graph.state_count)
    has_gain = graph.flag_choices(gain > 0)
    if not (has_gain & is_continuing).any():
        return None
    components = find_end_components(graph, is_continuing & flag_reachable_choices(graph, start_states))
    gaining_choices = np.flatnonzero(has_gain & components.is_internal)
    if not gaining_choices.size:
        return None

    lossless_components = find_end_components(graph, components.is_internal & ~graph.flag_choices(gain < 0))
    lossless_gaining_choices = np.flatnonzero(has_gain & lossless_components.is_internal)
    if lossless_gaining_choices.size:
        return DivergentChoice(int(lossless_gaining_choices[0]), is_certain_gain=True)

    # The lossless components have no rewards. Each becomes one node, numbered after the states.
    is_merged = lossless_components.label != NO_COMPONENT
    node_by_state = np.where(is_merged, graph.state_count + lossless_components.label, np.arange(graph.state_count))
    label = components.label[graph.source]
    is_mixed = np.isin(label, components.label[gaining_choices // graph.action_count])
    is_selected = is_mixed & (components.is_internal & ~lossless_components.is_internal)[graph.choice]
    # With each component at its own scale, the solver's absolute tolerances suit all of them.
    max_gain_by_label = np.zeros(graph.state_count + 1)
    np.maximum.at(max_gain_by_label, label[is_selected], abs(gain[is_selected]))
    choices, row = np.unique(graph.choice[is_selected], return_inverse=True)
    steps = _Steps(
        row=row,
        source=node_by_state[graph.source[is_selected]],
        target=node_by_state[graph.target[is_selected]],
        probability=probability[is_selected],
        gain=gain[is_selected] / max_gain_by_label[label[is_selected]],
    )
    return _check_mean_gain(steps, choices, has_gain[choices])


class _Steps(NamedTuple):
    """The transitions within the end components that have both gains and losses."""

    row: Int64Array  # the index of the transition's choice among those of these transitions
    source: Int64Array
    target: Int64Array
    probability: Float64Array
    gain: Float64Array

    def compute_expectations(self, values: Float64Array) -> Float64Array:
        """Return, for each row, the expectation of the (transition_count,) ``values``."""
        return np.asarray(np.bincount(self.row, self.probability * values), np.float64)

    def is_loss_certified(self, potential: Float64Array) -> bool:
        """Return whether every row loses in expectation, after adding the change in ``potential``, which is by node."""
        change = potential[self.target] - potential[self.source]
        margin = _RELATIVE_MARGIN * (abs(self.gain) + abs(change))
        return bool((self.compute_expectations(self.gain + change + margin) < 0).all())


def _check_mean_gain(steps: _Steps, choices: Int64Array, has_gain: BoolArray) -> DivergentChoice | None:
    """Return None if every cycle of ``steps`` loses, and otherwise a gaining choice of the best cycle.

    ``choices`` and ``has_gain`` are by row.
    """
    node_count = int(steps.source.max()) + 1
    if steps.is_loss_certified(np.zeros(node_count)):
        return None

    # Minimise the last variable, the mean gain, subject to gain + h(next state) - h(state) <= mean gain.
    values = np.concatenate([steps.probability, -steps.probability, -np.ones(choices.size)])
    rows = np.concatenate([steps.row, steps.row, np.arange(choices.size)])
    columns = np.concatenate([steps.target, steps.source, np.full(choices.size, node_count)])
    solution = linprog(
        np.append(np.zeros(node_count), 1),
        A_ub=csr_array((values, (rows, columns))),
        b_ub=-steps.compute_expectations(steps.gain),
        bounds=(None, None),
    )
    if not solution.success:
        return DivergentChoice(int(choices[has_gain.argmax()]), is_certain_gain=False)
    if steps.is_loss_certified(solution.x):
        return None
    # The dual solution is the frequency of each choice on the best cycle.
    frequency = -solution.ineqlin.marginals
    witness_row = np.where(has_gain, frequency, -np.inf).argmax()
    return DivergentChoice(int(choices[witness_row]), is_certain_gain=bool(solution.fun > _RELATIVE_MARGIN))
