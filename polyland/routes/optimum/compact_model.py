"""Converts an environment to the form in which its bound is computed: on classes of states, grouped by next entry."""

import math

import numpy as np

from polyland.array_types import Float64Array, Int64Array
from polyland.environments.transforms import compute_state_depths
from polyland.kernels.constants import INFINITE_HORIZON
from polyland.kernels.episodes.traversal import KernelModel
from polyland.kernels.numba_internals import get_kernel_address
from polyland.kernels.optimum.relaxation import CompactModel, Relaxation, SweepPlan, select_bound_kernel
from polyland.problems.tabular.problem import TabularProblem
from polyland.problems.tabular.state_classes import find_state_classes

MAX_DENSE_PAIRS = 1000
"""Up to this many pairs, a kernel runs policy iteration on a dense matrix."""
MAX_RELATIVE_MARGIN = 1e-6
"""Scores within the rounding margin count as tied only if the margin is at most this share of their scale."""

_MIN_MARGIN = 1e-300
_EXTRA_ROUNDINGS_PER_BACKUP = 4
_MARGIN_FACTOR = 2


def build_compact_model(environment: TabularProblem) -> tuple[CompactModel, Int64Array]:
    """Return the compact model, without its margin, and the class of each state, which is -1 if it is unreachable."""
    model = environment.evaluator.model
    sign = environment.description.sign
    letter_count = model.action_count
    all_classes, _ = find_state_classes(model)
    reachable_states = np.array(sorted(compute_state_depths(environment)))
    _, first_indices, classes = np.unique(all_classes[reachable_states], return_index=True, return_inverse=True)
    class_by_state = np.full(environment.state_count, -1)
    class_by_state[reachable_states] = classes
    first_states = reachable_states[first_indices]
    pair_count = first_states.size * letter_count

    choices = (first_states[:, None] * letter_count + np.arange(letter_count)).ravel()
    transitions, pairs = _list_transitions(model, choices)
    probability = model.probability[transitions]
    reward = np.bincount(pairs, sign * probability * model.reward[transitions], pair_count + 1)
    continues = model.target[transitions] != environment.state_count
    can_end = np.bincount(pairs[~continues], minlength=pair_count) > 0
    pairs = np.append(pairs[continues], np.full(model.start_states.size, pair_count))
    targets = np.append(model.target[transitions[continues]], model.start_states)
    weights = np.append(model.discount * probability[continues], model.start_probability)

    # Sorting by pair, next entry and next class puts the transitions of each term together.
    entries = model.observation[targets].astype(np.int64)
    order = np.lexsort((class_by_state[targets], entries, pairs))
    pairs = pairs[order]
    entries = entries[order]
    next_classes = class_by_state[targets[order]]
    starts_group = np.append(True, (pairs[1:] != pairs[:-1]) | (entries[1:] != entries[:-1]))
    starts_term = starts_group | np.append(True, next_classes[1:] != next_classes[:-1])
    term_starts = np.flatnonzero(starts_term)

    total_weights = np.bincount(pairs, weights[order], pair_count + 1)[:pair_count].clip(max=model.discount)
    is_discounted = model.discount < 1
    # Where episodes can end, or a class is absorbing, the changes of a sweep never become equal.
    is_absorbing = np.bincount(pairs, next_classes != pairs // letter_count, pair_count + 1)[:-1] == 0
    has_absorbing_class = is_absorbing.reshape(-1, letter_count).all(axis=1).any()
    is_extrapolated = is_discounted and bool(continues.all()) and not has_absorbing_class
    class_entry_keys = np.unique(classes * model.entry_count + model.observation[reachable_states])
    entry_classes, class_entries = np.divmod(class_entry_keys, model.entry_count)
    compact_model = CompactModel(
        letter_count=letter_count,
        reward=reward,
        final_values=np.repeat(sign * model.final_reward[first_states], letter_count),
        group_offsets=np.searchsorted(pairs[starts_group], np.arange(pair_count + 2)).astype(np.uint32),
        group_entry=entries[starts_group].astype(np.uint32),
        term_offsets=np.append(np.flatnonzero(starts_group[term_starts]), term_starts.size).astype(np.uint32),
        term_row=(next_classes[term_starts] * letter_count).astype(np.uint32),
        term_weight=np.add.reduceat(weights[order], term_starts),
        entry_offsets=np.searchsorted(entry_classes, np.arange(first_states.size + 1)).astype(np.uint32),
        class_entries=class_entries.astype(np.uint32),
        horizon=model.horizon,
        min_change_weight=1 + _compute_future_weight(total_weights.min()) if is_extrapolated else 0.0,
        max_future_weight=_compute_future_weight(total_weights.max()) if is_discounted else math.inf,
        updates_in_place=model.horizon == INFINITE_HORIZON and not is_extrapolated,
        can_end=can_end,
        margin=0.0,
        pruning_offset=0.0,
    )
    return compact_model, class_by_state


def _list_transitions(model: KernelModel, choices: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Return the transitions of ``choices``, and for each the index of its choice among them."""
    starts = model.transition_offsets[choices].astype(np.int64)
    counts = model.transition_offsets[choices + 1] - starts
    choice_indices = np.repeat(np.arange(choices.size), counts)
    shifts = starts - (np.cumsum(counts) - counts)
    return np.arange(choice_indices.size) + shifts[choice_indices], choice_indices


def _compute_future_weight(weight: float) -> float:
    """Return weight + weight^2 + ..., for a weight below 1."""
    return float(weight / (1 - weight))


def set_margin(model: CompactModel, value_magnitude: float, step_count: float) -> CompactModel:
    """Return ``model`` with a bound on the rounding error of ``step_count`` backups of values up to a magnitude."""
    term_counts = np.diff(model.term_offsets[model.group_offsets])
    rounding_count = (term_counts[:-1].max() + _EXTRA_ROUNDINGS_PER_BACKUP) * step_count + term_counts[-1]
    magnitude = max(value_magnitude, np.abs(model.reward).max(), np.abs(model.final_values).max())
    margin = _MARGIN_FACTOR * np.finfo(float).eps * rounding_count * magnitude
    return model._replace(margin=max(float(margin), _MIN_MARGIN))


def allocate_relaxation(model: CompactModel, initial_values: Float64Array) -> Relaxation:
    """Return one thread's scratch space, with a copy of the (P,) ``initial_values``."""
    pair_count = initial_values.size
    is_discounted = model.horizon == INFINITE_HORIZON and model.max_future_weight < math.inf
    matrix_shape = (pair_count, pair_count + 1) if is_discounted and pair_count <= MAX_DENSE_PAIRS else (0, 0)
    table = np.append(initial_values, initial_values)
    plan = SweepPlan(
        pairs=np.zeros(pair_count + 1, np.uint32),
        summand_ends=np.zeros(pair_count + 1, np.uint32),
        free_group_ends=np.zeros(pair_count + 1, np.uint32),
        closes_class=np.zeros(pair_count + 1, bool),
        summand_index=np.zeros(model.term_row.size, np.uint32),
        summand_weight=np.zeros(model.term_row.size),
        free_groups=np.zeros(model.group_entry.size, np.uint32),
        summand_position=np.zeros(table.size, np.uint32),
    )
    relaxation = Relaxation(
        table=table,
        values=table[:pair_count],
        next_values=np.zeros(pair_count + 1),
        settling_sweep=np.zeros(pair_count),
        warm_start=np.zeros(2, np.int64),
        is_active=np.zeros(pair_count, bool),
        plan=plan,
        matrix=np.empty(matrix_shape),
        work_counter=np.zeros(1, np.int64),
        bound_kernel_address=0,
    )
    example_policy = np.zeros(1, np.uint8)
    address = get_kernel_address(select_bound_kernel(model), model, relaxation, example_policy, 0.0, 0.0)
    return relaxation._replace(bound_kernel_address=address)
