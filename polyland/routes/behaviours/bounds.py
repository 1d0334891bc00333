"""Precomputes the inputs of the bounds in ``polyland.kernels.behaviours.bounds``."""

import numpy as np

from polyland.array_types import BoolArray, Float64Array, Int64Array
from polyland.kernels.behaviours.bounds import Bounds
from polyland.kernels.constants import INFINITE_HORIZON, WILDCARD
from polyland.kernels.episodes.traversal import KernelModel
from polyland.kernels.optimum.relaxation import CompactModel
from polyland.problems.tabular.problem import TabularProblem
from polyland.routes.optimum.root import RootSolution
lazy from polyland.routes.optimum.policy_iteration import solve_observed_model

_MAX_STORED_VALUES = 3 * 10**7
_MAX_INDUCTION_WORK = 2 * 10**8
_NUMPY_CALL_WORK = 3000
"""The work that takes as long as the interpreter does for one step of induction."""

_DETERMINISTIC_WORK_PER_STATE = 8
_STOCHASTIC_WORK_PER_STATE_AND_STEP = 3

# The rounding margins, in multiples of the relative error of one evaluation.
_BOUND_MARGIN_FACTOR = 4
_LEAF_MARGIN_FACTOR = 2


def compute_bounds(environment: TabularProblem, root: RootSolution) -> Bounds:
    """Solve the fully observed relaxation of ``environment``, and return all that branch and bound needs to prune."""
    evaluator = environment.evaluator
    model = evaluator.model
    compact_model = root.model
    sign = float(environment.description.sign)
    reachable_states = np.flatnonzero(root.state_classes >= 0)
    choice_starts = model.transition_offsets[:-1].astype(np.int64)

    max_step_increase = 0.0
    if model.horizon == INFINITE_HORIZON:
        solution = solve_observed_model(compact_model)
        class_values = solution.values.reshape(1, -1, model.action_count).max(axis=2)
        max_value = solution.value_magnitude
        value_error = solution.error
    else:
        class_values, max_step_increase = _run_backward_induction(compact_model, environment.state_count)
        max_value = float(np.abs(class_values).max())
        value_error = 0.0
    optimal_values = np.zeros((len(class_values), environment.state_count + 1))
    optimal_values[:, reachable_states] = class_values[:, root.state_classes[reachable_states]]
    extrapolated_steps = model.horizon + 1 - len(optimal_values)
    start_value = float(model.start_probability @ optimal_values[-1, model.start_states])
    root_bound = start_value + extrapolated_steps * max_step_increase

    magnitude = max(max_value, abs(root_bound), _find_max_absolute_reward(model, root.state_classes))
    relative_error = evaluator.relative_error + (evaluator.tolerance or 0)
    return Bounds(
        sign=sign,
        radix=np.array(environment.space.radices),
        compact_model=compact_model,
        expected_reward=sign * np.add.reduceat(model.probability * model.reward, choice_starts),
        optimal_values=optimal_values,
        max_step_increase=max_step_increase,
        root_bound=root_bound,
        rounding_margin=_BOUND_MARGIN_FACTOR * relative_error * magnitude + value_error + compact_model.margin,
        leaf_relative_margin=_LEAF_MARGIN_FACTOR * relative_error,
        uses_relaxation=_flag_relaxation_entries(environment, reachable_states),
        reuses_values=model.horizon == INFINITE_HORIZON or _has_step_costs(compact_model),
        leaf_work_per_state=_estimate_leaf_work_per_state(model, reachable_states.size),
        letter_bound=np.full((model.entry_count, model.action_count), np.inf),
        forced_pattern=np.full(model.entry_count, WILDCARD, np.uint8),
    )


def _has_step_costs(model: CompactModel) -> bool:
    """Return whether each step that cannot end the episode has a cost.

    This affects only speed. Otherwise a cycle may keep the values of an ancestor, and only a cold start would prune it.
    """
    return bool((model.reward[:-1][~model.can_end] < 0).all())


def _flag_relaxation_entries(environment: TabularProblem, reachable_states: Int64Array) -> BoolArray:
    """Flag the entries after which the relaxation bound can be tighter than the regret bound."""
    model = environment.evaluator.model
    if not environment.has_single_trajectory:
        return np.ones(model.entry_count, bool)
    states_per_entry = np.bincount(model.observation[reachable_states], minlength=model.entry_count)
    return states_per_entry > 1


def _estimate_leaf_work_per_state(model: KernelModel, reachable_state_count: int) -> int:
    """Return the work to count for a leaf's evaluation, per state that its policies reach."""
    if model.is_deterministic:
        return _DETERMINISTIC_WORK_PER_STATE
    step_count = reachable_state_count if model.horizon == INFINITE_HORIZON else model.horizon
    return _STOCHASTIC_WORK_PER_STATE_AND_STEP * step_count


def _run_backward_induction(model: CompactModel, state_count: int) -> tuple[Float64Array, float]:
    """Compute V for 0, 1, 2, ... remaining steps, up to the horizon, a fixed point, or a limit on memory or work.

    Returns:
        The values, of shape (row_count, class_count), and the largest increase in the last step.
    """
    term_counts = np.diff(model.term_offsets[model.group_offsets[:-1]])
    term_pairs = np.repeat(np.arange(term_counts.size), term_counts)
    term_classes = model.term_row[: term_pairs.size] // model.letter_count
    term_weights = model.term_weight[: term_pairs.size]
    max_row_count = min(_MAX_STORED_VALUES // state_count, _MAX_INDUCTION_WORK // (term_pairs.size + _NUMPY_CALL_WORK))

    rows = [model.final_values[:: model.letter_count]]
    max_increase = 0.0
    while len(rows) <= min(model.horizon, max(max_row_count, 1)):
        future_values = np.bincount(term_pairs, term_weights * rows[-1][term_classes], term_counts.size)
        values = (model.reward[:-1] + future_values).reshape(-1, model.letter_count).max(axis=1)
        changes = values - rows[-1]
        max_increase = max(float(changes.max()), 0.0)
        rows.append(values)
        if not changes.any():
            break
    return np.array(rows), max_increase


def _find_max_absolute_reward(model: KernelModel, state_classes: Int64Array) -> float:
    """Return the largest magnitude of a reward on a transition from a reachable state."""
    transition_counts = np.diff(model.transition_offsets[:: model.action_count])
    is_reachable = np.repeat(state_classes >= 0, transition_counts)
    return float(np.abs(model.reward[is_reachable]).max())
