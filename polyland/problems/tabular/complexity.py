"""What evaluating one policy of a model takes: its work, and its rounding error.

Work is a rough count of multiplications. Both depend only on the model, and so are the same on every machine.
"""

from typing import NamedTuple

import numpy as np

from polyland.kernels.cancellation import create_cancellation_token
from polyland.kernels.constants import INFINITE_HORIZON
from polyland.kernels.episodes.returns import allocate_evaluation_workspace, evaluate_policy_batch
from polyland.kernels.episodes.traversal import BITS_PER_WORD, KernelModel
from polyland.kernels.results import EvaluationResults
from polyland.problems.tabular.elimination_order import compute_elimination_order
from polyland.problems.tabular.state_classes import count_class_nodes, find_state_classes

_EPISODE_OVERHEAD_WORK = 200
"""Of a deterministic episode, apart from its steps."""
_INVERSION_WORK = 120
"""Of one inverse modulo the prime."""
_MIN_MEASURED_UPDATES = 2 * 10**6
"""A bound on an elimination's updates above this is replaced by a measurement."""
_MAX_MEASUREMENT_WORK = 10**9
_MAX_MEASURED_POLICIES = 16
_MEASUREMENT_MARGIN = 4
"""A good policy tends to reach more states than a random one."""

_UNDERFLOW_EXPONENT = 750
"""exp(-750) underflows to 0, and so does discount^step from step 750 / (1 - discount) on."""
_EXTRA_ROUNDINGS_PER_STEP = 4
"""Beyond one rounding for each transition of a choice."""
_FINITE_CYCLE_ROUNDINGS = 1500
"""For the closed form of a cycle up to a finite horizon, whose exponentials amplify the error of their arguments."""
_INFINITE_CYCLE_ROUNDINGS = 16
"""For the closed form of an endless cycle."""
_ROUNDINGS_PER_SUBSTITUTION = 6
"""The pivot's compensated sum counts as three, and the division, the product and the addition as one each."""


class EvaluationComplexity(NamedTuple):
    """The complexity of a model's policies. ``work`` is an estimate, and the others hold for every policy."""

    node_count: int
    """The number of unknowns of a Bellman equation."""
    work: int
    relative_error: float
    """Times a result's scale, this bounds the rounding error of its float."""


def plan_evaluation(model: KernelModel, radices: tuple[int, ...]) -> tuple[KernelModel, EvaluationComplexity]:
    """Return ``model`` with its ``state_class`` and ``factor_size``, and the complexity of an evaluation.

    Args:
        model: any model, with its residues if it is to have any.
        radices: the number of digits of each policy entry.

    Raises:
        LimitError: the Bellman equation of an infinite horizon is too large.
    """
    state_count = model.observation.size
    if model.is_deterministic:
        work = model.start_states.size * (min(state_count, model.horizon) + _EPISODE_OVERHEAD_WORK)
        return model, EvaluationComplexity(state_count, work, _compute_relative_error(model, state_count))

    state_class, first_states = find_state_classes(model)
    model = model._replace(state_class=state_class.astype(np.uint32))
    node_counts = count_class_nodes(model, state_class)
    node_count = int(node_counts.sum())
    work = model.target.size // model.action_count  # For the traversal.
    state_offsets = model.transition_offsets[:: model.action_count].astype(np.int64)
    node_transition_count = int(node_counts @ np.diff(state_offsets)[first_states]) // model.action_count
    if model.horizon == INFINITE_HORIZON:
        order = compute_elimination_order(model, first_states, node_counts)
        model = model._replace(state_class=order.rank[state_class].astype(np.uint32), factor_size=order.factor_size)
        work_per_row = _INVERSION_WORK + node_count // BITS_PER_WORD
        update_count = _estimate_update_count(model, radices, order.update_count)
        work += node_transition_count + update_count + node_count * work_per_row
    else:
        work += model.horizon * min(node_transition_count, node_count**2)
    return model, EvaluationComplexity(node_count, work, _compute_relative_error(model, node_count))


def _estimate_update_count(model: KernelModel, radices: tuple[int, ...], max_update_count: int) -> int:
    """Return the multiplications of one elimination, by counting them for seeded policies if the bound is large.

    The bound ``max_update_count`` allows every action at once, and can be a hundred times too high.
    """
    if max_update_count < _MIN_MEASURED_UPDATES:
        return max_update_count
    policy_count = int(np.clip(_MAX_MEASUREMENT_WORK // max_update_count, 1, _MAX_MEASURED_POLICIES))
    policies = np.random.default_rng(0).integers(radices, size=(policy_count, len(radices)), dtype=np.uint8)
    workspace = allocate_evaluation_workspace(model)
    results = EvaluationResults.allocate(policy_count, has_rounding_error=True)
    evaluate_policy_batch(model, workspace, policies, results, create_cancellation_token())
    mean_update_count = int(workspace.system.update_count[0]) // policy_count
    return min(_MEASUREMENT_MARGIN * mean_update_count, max_update_count)


def _compute_relative_error(model: KernelModel, node_count: int) -> float:
    """Return a bound on the rounding error of a return, relative to its scale.

    In a rollout or in backward induction, a reward is rounded a few times for each step that precedes it.

    In elimination, each rounding perturbs the weights of one row of a Markov chain by a relative amount. The expected
    visits to a node are a ratio of two sums over spanning forests, whose terms have at most one factor from each row
    (O'Cinneide 1993). So they change by at most twice that amount, whatever the discount. A rounding is half an eps.
    """
    if not model.has_rounding_error:
        return 0.0
    roundings_per_step = int(np.diff(model.transition_offsets).max()) + _EXTRA_ROUNDINGS_PER_STEP
    rounding_count: float = model.start_states.size
    if model.horizon == INFINITE_HORIZON:
        rounding_count += node_count * roundings_per_step + _INFINITE_CYCLE_ROUNDINGS
        if not model.is_deterministic:
            rounding_count += (model.factor_size + node_count) * _ROUNDINGS_PER_SUBSTITUTION
    else:
        step_count: float = model.horizon
        if model.discount != 1:
            step_count = min(model.horizon, _UNDERFLOW_EXPONENT / (1 - model.discount))
        rounding_count += step_count * roundings_per_step + _FINITE_CYCLE_ROUNDINGS
    return float(np.finfo(float).eps * rounding_count)
