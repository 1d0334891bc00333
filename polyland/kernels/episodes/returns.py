"""The fitness of one policy.

A deterministic episode terminates, reaches the horizon or revisits a state. After a revisit it repeats a cycle until
the horizon, so the rest of its return is a geometric series. ``expectation`` handles stochastic models.

Example: the reward 9, then a cycle with rewards 1 and 2, at horizon 6, give 9 + 2 cycles x 3 + 1 = 16.

Invariant: the arithmetic depends only on the policy entries that are read. All policies of a behaviour therefore get
the same bits, on every route.
"""

import math
from collections.abc import Callable

import numpy as np

from polyland.array_types import DigitArray, Int64Array
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX, PROGRESS_INDEX
from polyland.kernels.compiler import compile_inline, compile_kernel, to_int64
from polyland.kernels.constants import INFINITE_HORIZON, WILDCARD
from polyland.kernels.episodes.expectation import compute_finite_horizon_return, compute_infinite_horizon_return
from polyland.kernels.episodes.residues import (
    ZERO,
    add_mod,
    convert_to_montgomery,
    divide_mod,
    multiply_mod,
    subtract_mod,
    sum_geometric_series,
)
from polyland.kernels.episodes.traversal import (
    KernelModel,
    RolloutWorkspace,
    allocate_workspace,
    enqueue_start_states,
    expand_reachable_states,
    run_rollout,
)
from polyland.kernels.numba_internals import call_kernel, get_kernel_address
from polyland.kernels.results import EvaluationResults


@compile_inline
def _compute_endless_cycle_return(
    model: KernelModel, workspace: RolloutWorkspace, cycle_start: int, cycle_end: int, is_absolute: bool
) -> float:
    """Implement ``_compute_cycle_return`` for an infinite horizon."""
    cycle_return = 0.0
    has_reward = False
    for step in range(cycle_start, cycle_end):
        reward = workspace.discounted_reward[step]
        cycle_return += abs(reward) if is_absolute else reward
        has_reward |= reward != 0
    if model.discount == 1:
        # The model's validation has established that a cycle with any reward is a net cost.
        return model.worst_fitness if has_reward else 0.0
    log_cycle_discount = math.log1p(-model.discount_complement) * (cycle_end - cycle_start)
    return cycle_return / -math.expm1(log_cycle_discount)


@compile_inline
def _compute_cycle_return(
    model: KernelModel, workspace: RolloutWorkspace, cycle_start: int, cycle_end: int, is_absolute: bool
) -> float:
    """Return the discounted reward from step ``cycle_start`` to the horizon, final reward included.

    The steps from ``cycle_start`` up to ``cycle_end`` repeat. With ``is_absolute``, absolute rewards are summed.
    """
    if model.horizon == INFINITE_HORIZON:
        return _compute_endless_cycle_return(model, workspace, cycle_start, cycle_end, is_absolute)
    cycle_length = cycle_end - cycle_start
    cycle_count, remaining_steps = divmod(model.horizon - cycle_start, cycle_length)
    partial_cycle_end = cycle_start + remaining_steps
    cycle_return = 0.0
    partial_cycle_return = 0.0
    for step in range(cycle_start, cycle_end):
        if step == partial_cycle_end:
            partial_cycle_return = cycle_return
        reward = workspace.discounted_reward[step]
        cycle_return += abs(reward) if is_absolute else reward
    final_reward = float(model.final_reward[workspace.path[partial_cycle_end]])
    if is_absolute:
        final_reward = abs(final_reward)
    if model.discount == 1:
        return cycle_count * cycle_return + partial_cycle_return + final_reward

    log_discount = math.log(model.discount)
    log_cycle_discount = log_discount * cycle_length
    log_full_cycles_discount = log_cycle_discount * cycle_count
    full_cycles_term = cycle_return * math.expm1(log_full_cycles_discount) / math.expm1(log_cycle_discount)
    partial_cycle_term = partial_cycle_return * math.exp(log_full_cycles_discount)
    final_term = final_reward * math.exp(log_discount * model.horizon)
    return full_cycles_term + partial_cycle_term + final_term


@compile_inline
def compute_episode_return(model: KernelModel, workspace: RolloutWorkspace, step_count: int) -> tuple[float, bool]:
    """Return the return of a finished deterministic rollout, and whether its episode terminated.

    Args:
        model: a deterministic model.
        workspace: as ``run_rollout`` left it.
        step_count: the head that ``run_rollout`` returned.
    """
    last_step = np.uint64(step_count)  # An unsigned index spares numba's check for negative indices.
    last_state = workspace.path[last_step]
    total = workspace.cumulative_return[last_step]
    if last_state == model.observation.size:
        return total, True
    if step_count == model.horizon:
        return total + workspace.cumulative_discount[last_step] * model.final_reward[last_state], False
    cycle_start = workspace.path_index[last_state]
    cycle_return = _compute_cycle_return(model, workspace, to_int64(cycle_start), step_count, False)
    return workspace.cumulative_return[cycle_start] + cycle_return, False


@compile_inline
def _compute_episode_scale(model: KernelModel, workspace: RolloutWorkspace, step_count: int) -> float:
    """Return what ``compute_episode_return`` would return if every reward were replaced by its absolute value."""
    last_state = workspace.path[step_count]
    is_terminated = last_state == model.observation.size
    has_cycle = not is_terminated and step_count != model.horizon
    prefix_length = to_int64(workspace.path_index[last_state]) if has_cycle else step_count
    total = 0.0
    for step in range(prefix_length):
        total += abs(workspace.discounted_reward[step])
    if has_cycle:
        return total + _compute_cycle_return(model, workspace, prefix_length, step_count, True)
    if is_terminated:
        return total
    return total + float(workspace.cumulative_discount[step_count] * abs(model.final_reward[last_state]))


@compile_inline
def _compute_segment_residue(
    model: KernelModel, workspace: RolloutWorkspace, start_step: int, end_step: int, end_value: np.uint64
) -> tuple[np.uint64, np.uint64]:
    """Return the residues of the value at ``start_step``, and of the discount from there to ``end_step``.

    ``end_value`` is the residue of the value at ``end_step``.
    """
    ring = model.residues
    value = end_value
    discount = ring.one
    for step in range(end_step - 1, start_step - 1, -1):
        if ring.discount != ring.one:
            value = multiply_mod(ring, ring.discount, value)
            discount = multiply_mod(ring, discount, ring.discount)
        value = add_mod(ring, ring.reward[workspace.choice[step]], value)
    return value, discount


@compile_inline
def _compute_cycle_residue(
    model: KernelModel, workspace: RolloutWorkspace, cycle_start: int, cycle_end: int
) -> np.uint64:
    """Return the residue of the value at step ``cycle_start``, if the steps up to ``cycle_end`` repeat."""
    ring = model.residues
    cycle_return, cycle_discount = _compute_segment_residue(model, workspace, cycle_start, cycle_end, ZERO)
    if model.horizon == INFINITE_HORIZON:
        return divide_mod(ring, cycle_return, subtract_mod(ring, ring.one, cycle_discount))
    cycle_count, remaining_steps = divmod(model.horizon - cycle_start, cycle_end - cycle_start)
    partial_cycle_end = cycle_start + remaining_steps
    discount_sum, full_cycles_discount = sum_geometric_series(ring, cycle_discount, cycle_count)
    final_reward = ring.final_reward[workspace.path[partial_cycle_end]]
    partial_cycle_return, _ = _compute_segment_residue(model, workspace, cycle_start, partial_cycle_end, final_reward)
    full_cycles_term = multiply_mod(ring, cycle_return, discount_sum)
    partial_cycle_term = multiply_mod(ring, full_cycles_discount, partial_cycle_return)
    return add_mod(ring, full_cycles_term, partial_cycle_term)


@compile_inline
def _compute_episode_residue(model: KernelModel, workspace: RolloutWorkspace, step_count: int) -> np.uint64:
    """Return the residue of the exact return of a finished deterministic rollout."""
    last_state = workspace.path[step_count]
    prefix_length = step_count
    if last_state == model.observation.size:
        end_value = ZERO
    elif step_count == model.horizon:
        end_value = model.residues.final_reward[last_state]
    else:
        prefix_length = to_int64(workspace.path_index[last_state])
        end_value = _compute_cycle_residue(model, workspace, prefix_length, step_count)
    residue, _ = _compute_segment_residue(model, workspace, 0, prefix_length, end_value)
    return residue


@compile_inline
def _average_over_start_states(
    model: KernelModel, workspace: RolloutWorkspace, policy: DigitArray
) -> tuple[float, float, np.uint64, bool]:
    """Return a deterministic model's expected return, its scale and residue, and whether the last episode ended."""
    ring = model.residues
    # Integer returns are summed exactly, so cancellation within an episode adds no rounding error.
    tracks_scale = model.has_mixed_sign_rewards and not (model.has_integer_returns and ring.prime)
    total = 0.0
    scale = 0.0
    residue = ZERO
    is_terminated = False
    for index in range(model.start_states.size):
        workspace.path[0] = model.start_states[index]
        step_count, _ = run_rollout(model, workspace, policy, 0)
        episode_return, is_terminated = compute_episode_return(model, workspace, step_count)
        episode_scale = _compute_episode_scale(model, workspace, step_count) if tracks_scale else abs(episode_return)
        total += model.start_probability[index] * episode_return
        scale += model.start_probability[index] * episode_scale
        if ring.prime:
            if model.has_integer_returns:
                episode_residue = convert_to_montgomery(ring, episode_return)
            else:
                episode_residue = _compute_episode_residue(model, workspace, step_count)
            residue = add_mod(ring, residue, multiply_mod(ring, ring.start_probability[index], episode_residue))
    return total, scale, residue, is_terminated


@compile_inline
def _store_result(
    model: KernelModel,
    results: EvaluationResults,
    row: int,
    total: float,
    scale: float,
    residue: np.uint64,
    is_terminated: bool,
) -> None:
    """Fill ``row`` of ``results`` for a model with rounding error, whose results have a key and a scale."""
    fitness = total + 0.0  # Adding zero converts -0.0 to 0.0.
    results.fitness[row] = fitness
    results.completed[row] = is_terminated
    # The bits of an infinity or of NaN exceed every residue.
    is_finite = math.isfinite(fitness)
    results.scale[row] = scale if is_finite else 0.0
    results.key[row] = residue if model.residues.prime and is_finite else np.float64(fitness).view(np.uint64)


@compile_kernel
def _evaluate_deterministic(
    model: KernelModel, workspace: RolloutWorkspace, policy: DigitArray, results: EvaluationResults, row: int
) -> None:
    """Implement ``evaluate_policy`` for a deterministic model with rounding error."""
    total, scale, residue, is_terminated = _average_over_start_states(model, workspace, policy)
    _store_result(model, results, row, total, scale, residue, is_terminated)


@compile_kernel
def _evaluate_finite_horizon(
    model: KernelModel, workspace: RolloutWorkspace, policy: DigitArray, results: EvaluationResults, row: int
) -> None:
    """Implement ``evaluate_policy`` for a stochastic model with a finite horizon."""
    total, scale, residue = compute_finite_horizon_return(model, workspace, policy)
    _store_result(model, results, row, total, scale, residue, False)


@compile_kernel
def _evaluate_infinite_horizon(
    model: KernelModel, workspace: RolloutWorkspace, policy: DigitArray, results: EvaluationResults, row: int
) -> None:
    """Implement ``evaluate_policy`` for a stochastic model with an infinite horizon."""
    total, scale, residue = compute_infinite_horizon_return(model, workspace, policy)
    _store_result(model, results, row, total, scale, residue, False)


def _select_rounding_kernel(model: KernelModel) -> Callable[..., None]:
    """Return the kernel that evaluates ``model``, which has rounding error. The others need not be compiled."""
    if model.is_deterministic:
        return _evaluate_deterministic
    return _evaluate_infinite_horizon if model.horizon == INFINITE_HORIZON else _evaluate_finite_horizon


def check_digit_array(model: KernelModel, policies: DigitArray) -> None:
    """Raise TypeError unless ``policies`` is a C-contiguous (policy_count, entry_count) uint8 array.

    The kernel for a model with rounding error is called by address, so numba does not check the type of its arguments.
    """
    if policies.dtype != np.uint8 or policies.shape[1:] != (model.entry_count,) or not policies.flags.c_contiguous:
        raise TypeError(
            f"policies must be a C-contiguous uint8 array of shape (rows, {model.entry_count}); "
            f"got {policies.dtype} of shape {policies.shape}."
        )


def allocate_evaluation_workspace(model: KernelModel) -> RolloutWorkspace:
    """Return a workspace for ``evaluate_policy``. Only a model with rounding error compiles or loads that kernel."""
    workspace = allocate_workspace(model)
    if not model.has_rounding_error:
        return workspace
    example_policy = np.zeros(1, np.uint8)
    example_results = EvaluationResults.allocate(1, has_rounding_error=True)
    address = get_kernel_address(_select_rounding_kernel(model), model, workspace, example_policy, example_results, 0)
    return workspace._replace(rounding_kernel_address=address)


@compile_inline
def evaluate_policy(
    model: KernelModel, workspace: RolloutWorkspace, policy: DigitArray, results: EvaluationResults, row: int
) -> None:
    """Evaluate one policy, and record in ``workspace.entry_read_by`` which of its entries were read.

    Args:
        model: any model.
        workspace: from ``allocate_evaluation_workspace``.
        policy: (entry_count,) contiguous digits. An entry that no episode reads may be a wildcard.
        results: output. ``completed`` is whether the episode terminated within the horizon.
        row: the row of ``results`` to fill.
    """
    workspace.evaluation_id[0] += 1
    if model.has_rounding_error:
        call_kernel(workspace.rounding_kernel_address, (model, workspace, policy, results, to_int64(row)))
    else:
        workspace.path[0] = model.start_states[0]
        step_count, _ = run_rollout(model, workspace, policy, 0)
        total, is_terminated = compute_episode_return(model, workspace, step_count)
        results.completed[row] = is_terminated
        results.fitness[row] = total + 0.0  # Adding zero converts -0.0 to 0.0.


@compile_inline
def is_entry_read(workspace: RolloutWorkspace, entry: int) -> bool:
    """Return whether the latest evaluation read the policy's ``entry``."""
    return bool(workspace.entry_read_by[entry] == workspace.evaluation_id[0])


@compile_inline
def report_progress(model: KernelModel, cancellation: Int64Array, policy_count: int) -> None:
    """Add ``policy_count`` to the token's progress. Only a stochastic model is slow enough to need it within a task."""
    if not model.is_deterministic:
        cancellation[PROGRESS_INDEX] += policy_count


@compile_kernel
def evaluate_policy_batch(
    model: KernelModel,
    workspace: RolloutWorkspace,
    policies: DigitArray,
    results: EvaluationResults,
    cancellation: Int64Array,
) -> None:
    """Evaluate each of ``policies``.

    Args:
        model: any model.
        workspace: from ``allocate_evaluation_workspace``.
        policies: (policy_count, entry_count) digits that pass ``check_digit_array``.
        results: (policy_count,) output.
        cancellation: if its flag is set, the remaining rows are left unfilled.
    """
    for row in range(policies.shape[0]):
        if cancellation[CANCEL_FLAG_INDEX]:
            return
        evaluate_policy(model, workspace, policies[row], results, row)
        report_progress(model, cancellation, 1)


@compile_kernel
def replace_unread_with_wildcards(model: KernelModel, workspace: RolloutWorkspace, policies: DigitArray) -> None:
    """Convert each of the (policy_count, entry_count) ``policies``, in place, to the pattern of its behaviour."""
    for policy in policies:
        workspace.evaluation_id[0] += 1
        start_count = enqueue_start_states(workspace, model.start_states)
        expand_reachable_states(model, workspace, policy, 0, start_count)
        for entry in range(policy.size):
            policy[entry] = policy[entry] if is_entry_read(workspace, entry) else WILDCARD
