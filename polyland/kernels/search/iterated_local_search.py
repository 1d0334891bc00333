"""Monotonic iterated local search (Ochoa and Veerapen 2016), with a trace from which a sampled LON is built.

A *climb* is best-improvement hill climbing with uniform ties. It is a sequence of *walks*, one on each plateau that it
enters. A walk starts at its *anchor*, and makes neutral moves until a neighbour is better. The climb ends when a walk
has no move, has made ``max_drift_steps``, or meets an earlier final walk of the run.

A policy's *key* is the Zobrist hash of its behaviour: of the entries that an environment reads, or else of all.
"""

from typing import NamedTuple

from polyland.array_types import BoolArray, DigitArray, Float64Array, Int64Array, UInt64Array
from polyland.kernels.compiler import compile_inline, compile_kernel, to_int64
from polyland.kernels.episodes.returns import is_entry_read
from polyland.kernels.episodes.traversal import KernelModel, RolloutWorkspace
from polyland.kernels.nk import compute_flip_delta
from polyland.kernels.numba_internals import invoke_callback
from polyland.kernels.random_numbers import draw_integer, draw_uniform
from polyland.kernels.references import pass_by_reference
from polyland.kernels.results import EvaluationResults
from polyland.kernels.search.operators import sample_policy, try_move
from polyland.kernels.search.perturbation import PerturbationWorkspace, perturb_policy
from polyland.kernels.search.scoring import (
    compute_score,
    copy_policy,
    copy_result,
    copy_scored_policy,
    is_at_least_as_good,
    is_finished,
)
from polyland.kernels.search.state import EXTERNAL_SOURCE, MODEL_SOURCE, NK_SOURCE, RunState, SearchProblem

# The rows of the ``RunState``. The incumbent is the anchor of the last accepted climb.
WALKER_ROW = 0
_ANCHOR_ROW = 1
_NEIGHBOUR_ROW = 2
_BEST_NEIGHBOUR_ROW = 3
_INCUMBENT_ROW = 4

NO_CLIMB = -1


@pass_by_reference
class Trace(NamedTuple):
    """The buffers of a task's output. Its climbs are numbered from 0. A mutable scalar is an array of shape (1,)."""

    climb_count: Int64Array
    climbs: Int64Array
    """(capacity, 3) The key of the final anchor, the climb that was perturbed, and 1 if the final walk had a move."""
    scores: Float64Array
    """(capacity,) By climb: the score of the final anchor."""
    policies: DigitArray
    """(capacity, entry_count) By climb: the final anchor."""
    join_count: Int64Array
    joins: Int64Array
    """(capacity, 2) The key of a walk's anchor, and another key on that walk."""
    exit_count: Int64Array
    exits: Int64Array
    """(capacity, 2) The key of the anchor of a walk that found a better neighbour, and its climb."""
    flush_callback: int
    """The address of a C function that empties the buffers."""


@pass_by_reference
class LocalSearch(NamedTuple):
    """The settings of the search, and one thread's scratch space."""

    max_stalled_climbs: int
    max_drift_steps: int
    letter_hashes: Int64Array
    """(entry_count, max_radix)"""
    is_entry_read: BoolArray
    """(entry_count,) Whether the walker's behaviour includes each entry."""
    best_moves: Int64Array
    """(move_count,)"""
    walk_keys: Int64Array
    """(max_drift_steps + 1,) The key of each policy of the current walk."""
    walk_moves: Int64Array
    """(2, max_drift_steps + 1) The moves of the current walk, and of the incumbent's."""
    walk_weights: Float64Array
    """(2, max_drift_steps + 1) For the same walks: the cumulative sums of 1 / neutral degree."""
    final_keys: Int64Array
    """(slot_count, 2) A direct-mapped cache of the keys on final walks, with their climbs. The size is a power of 2."""
    external_results: EvaluationResults
    """(move_count + 1,) For ``EXTERNAL_SOURCE``: the results of the walker's neighbours by move, and then its own."""
    evaluation_callback: int
    """The address of a C function that fills ``external_results``."""


_CURRENT_WALK = 0
_INCUMBENT_WALK = 1


@compile_inline
def _append_row(trace: Trace, row_count: Int64Array) -> None:
    """Count the row that was just written to one of the buffers, and flush them all if that one is full."""
    row_count[0] += 1
    if row_count[0] == trace.scores.size:
        invoke_callback(trace.flush_callback, 0, 0)
        row_count[0] = 0  # The callback has done this too, unless it failed.


@compile_inline
def _score_walker(
    model: KernelModel, workspace: RolloutWorkspace, problem: SearchProblem, state: RunState, search: LocalSearch
) -> int:
    """Score the policy in ``WALKER_ROW``, record the entries of its behaviour, and return its key."""
    if problem.score_source == EXTERNAL_SOURCE:
        invoke_callback(search.evaluation_callback, 0, 0)
        copy_result(search.external_results, problem.moves.entries.size, state.results, WALKER_ROW)
    else:
        compute_score(model, workspace, problem, state, WALKER_ROW)
    key = 0
    for entry in range(search.is_entry_read.size):
        if problem.score_source == MODEL_SOURCE:
            search.is_entry_read[entry] = is_entry_read(workspace, entry)
        if search.is_entry_read[entry]:
            key ^= search.letter_hashes[entry, state.policies[WALKER_ROW, entry]]
    return key


@compile_inline
def _find_best_moves(
    model: KernelModel, workspace: RolloutWorkspace, problem: SearchProblem, state: RunState, search: LocalSearch
) -> tuple[int, bool]:
    """List the walker's moves to its best neighbours, unless those are worse than the anchor.

    Returns:
        The number of moves in ``search.best_moves``, and whether they improve.
    """
    moves = problem.moves
    copy_policy(state, WALKER_ROW, _NEIGHBOUR_ROW)
    copy_scored_policy(state, _ANCHOR_ROW, _BEST_NEIGHBOUR_ROW)
    neighbour = state.policies[_NEIGHBOUR_ROW]
    best_move_count = 0
    is_improving = False
    for move in range(moves.entries.size):
        entry = moves.entries[move]
        if not try_move(moves, neighbour, move):
            continue
        if not search.is_entry_read[entry]:
            copy_result(state.results, WALKER_ROW, state.results, _NEIGHBOUR_ROW)
        elif problem.score_source == EXTERNAL_SOURCE:
            copy_result(search.external_results, move, state.results, _NEIGHBOUR_ROW)
        elif problem.score_source == NK_SOURCE:
            total = state.nk_total[0] + compute_flip_delta(problem.nk, state.nk_columns, entry)
            state.results.fitness[_NEIGHBOUR_ROW] = problem.sign * (total / problem.nk.denominator)
        else:
            compute_score(model, workspace, problem, state, _NEIGHBOUR_ROW)
        if is_at_least_as_good(problem, state, _NEIGHBOUR_ROW, _BEST_NEIGHBOUR_ROW):
            if not is_at_least_as_good(problem, state, _BEST_NEIGHBOUR_ROW, _NEIGHBOUR_ROW):
                copy_scored_policy(state, _NEIGHBOUR_ROW, _BEST_NEIGHBOUR_ROW)
                best_move_count = 0
                is_improving = True
            search.best_moves[best_move_count] = move
            best_move_count += 1
        neighbour[entry] = state.policies[WALKER_ROW, entry]
    return best_move_count, is_improving


@compile_inline
def _record_joins(search: LocalSearch, trace: Trace, step_count: int) -> None:
    """Record that the keys of the current walk are on one plateau."""
    keys = search.walk_keys
    for step in range(1, step_count + 1):
        if keys[step] != keys[0] and keys[step] != keys[step - 1]:
            trace.joins[trace.join_count[0], 0] = keys[0]
            trace.joins[trace.join_count[0], 1] = keys[step]
            _append_row(trace, trace.join_count)


@compile_inline
def _find_final_climb(search: LocalSearch, key: int) -> int:
    """Return the last climb whose complete final walk had ``key``, or ``NO_CLIMB`` if the cache has none."""
    slot = key & (search.final_keys.shape[0] - 1)
    if search.final_keys[slot, 0] != key:
        return NO_CLIMB
    return to_int64(search.final_keys[slot, 1])


class _ClimbNumbers(NamedTuple):
    """The numbers of the climbs that a climb refers to."""

    current: int
    incumbent: int
    first_of_run: int


@compile_inline
def _run_climb(
    model: KernelModel,
    workspace: RolloutWorkspace,
    problem: SearchProblem,
    state: RunState,
    search: LocalSearch,
    trace: Trace,
    numbers: _ClimbNumbers,
) -> tuple[int, bool, bool]:
    """Climb from the policy in ``WALKER_ROW``. Its final anchor is left in ``_ANCHOR_ROW``.

    Returns:
        The number of steps of the final walk, whether that walk is on a plateau, and whether it stopped because it
        met an earlier one: the incumbent's, or a worse one. Walking further would then repeat that work.
    """
    step_count = 0
    total_weight = 0.0
    while not is_finished(problem, state):
        key = _score_walker(model, workspace, problem, state, search)
        search.walk_keys[step_count] = key
        if step_count == 0:
            copy_scored_policy(state, WALKER_ROW, _ANCHOR_ROW)
            total_weight = 0.0
        best_move_count, is_improving = _find_best_moves(model, workspace, problem, state, search)
        total_weight += 1 / max(best_move_count, 1)
        search.walk_weights[_CURRENT_WALK, step_count] = total_weight
        if best_move_count == 0:
            return step_count, step_count > 0, False

        move = search.best_moves[draw_integer(state.random_state, best_move_count)]
        try_move(problem.moves, state.policies[WALKER_ROW], move)
        if is_improving:
            # Otherwise the key is of one policy that has a better neighbour, which no final walk can have.
            if step_count > 0 or problem.score_source == MODEL_SOURCE:
                _record_joins(search, trace, step_count)
                trace.exits[trace.exit_count[0], 0] = search.walk_keys[0]
                trace.exits[trace.exit_count[0], 1] = numbers.current
                _append_row(trace, trace.exit_count)
            step_count = 0
            continue
        earlier_climb = _find_final_climb(search, key)
        if earlier_climb >= numbers.first_of_run and (
            earlier_climb == numbers.incumbent or not is_at_least_as_good(problem, state, _ANCHOR_ROW, _INCUMBENT_ROW)
        ):
            return step_count, True, True
        if step_count == search.max_drift_steps:
            return step_count, True, False
        search.walk_moves[_CURRENT_WALK, step_count] = move
        step_count += 1
    return 0, False, True


@compile_inline
def _record_climb(state: RunState, search: LocalSearch, trace: Trace, source_climb: int, is_on_plateau: bool) -> None:
    """Record the climb that has just ended."""
    row = trace.climb_count[0]
    trace.climbs[row, 0] = search.walk_keys[0]
    trace.climbs[row, 1] = source_climb
    trace.climbs[row, 2] = is_on_plateau
    trace.scores[row] = state.results.fitness[_ANCHOR_ROW]
    for entry in range(trace.policies.shape[1]):
        trace.policies[row, entry] = state.policies[_ANCHOR_ROW, entry]
    _append_row(trace, trace.climb_count)


@compile_inline
def _cache_final_walk(search: LocalSearch, step_count: int, climb: int) -> None:
    """Enter the keys of the current walk in ``search.final_keys``."""
    for step in range(step_count + 1):
        slot = search.walk_keys[step] & (search.final_keys.shape[0] - 1)
        search.final_keys[slot, 0] = search.walk_keys[step]
        search.final_keys[slot, 1] = climb


@compile_inline
def _accept_climb(state: RunState, search: LocalSearch, step_count: int) -> None:
    """Make the current anchor and its walk the incumbent."""
    copy_scored_policy(state, _ANCHOR_ROW, _INCUMBENT_ROW)
    for step in range(step_count + 1):
        search.walk_moves[_INCUMBENT_WALK, step] = search.walk_moves[_CURRENT_WALK, step]
        search.walk_weights[_INCUMBENT_WALK, step] = search.walk_weights[_CURRENT_WALK, step]


@compile_inline
def _draw_incumbent_member(problem: SearchProblem, state: RunState, search: LocalSearch, step_count: int) -> None:
    """Write a random policy of the incumbent's walk to ``WALKER_ROW``.

    A walk visits a policy in proportion to its neutral degree. The inverse weights make the draw uniform over the
    plateau, as the exact escape edges are, once the walk is long enough to have mixed.
    """
    copy_policy(state, _INCUMBENT_ROW, WALKER_ROW)
    threshold = draw_uniform(state.random_state) * search.walk_weights[_INCUMBENT_WALK, step_count]
    for step in range(step_count):
        if search.walk_weights[_INCUMBENT_WALK, step] > threshold:
            break
        try_move(problem.moves, state.policies[WALKER_ROW], search.walk_moves[_INCUMBENT_WALK, step])


@compile_kernel
def run_iterated_local_searches(
    model: KernelModel,
    workspace: RolloutWorkspace,
    problem: SearchProblem,
    state: RunState,
    search: LocalSearch,
    perturbation: PerturbationWorkspace,
    trace: Trace,
    seeds: UInt64Array,
    is_run_finished: BoolArray,
) -> None:
    """Execute one run for each of the (run_count,) ``seeds``, and append its climbs to ``trace``.

    A run climbs from a random policy. It then perturbs the incumbent and climbs again, and accepts the result unless it
    is worse. It ends after ``search.max_stalled_climbs`` consecutive climbs that did not improve. Its element of
    ``is_run_finished`` is then set, for the display of progress.
    """
    climb = to_int64(0)
    for run in range(seeds.size):
        state.random_state[0] = seeds[run]
        sample_policy(problem, state, state.policies[WALKER_ROW])
        first_climb = climb
        incumbent_climb = to_int64(NO_CLIMB)
        incumbent_step_count = 0
        stalled_count = 0
        while stalled_count < search.max_stalled_climbs:
            is_first = climb == first_climb
            if not is_first:
                _draw_incumbent_member(problem, state, search, incumbent_step_count)
                walker = state.policies[WALKER_ROW]
                perturb_policy(problem.moves, problem.score_table, perturbation, state.random_state, walker)
            numbers = _ClimbNumbers(climb, incumbent_climb, first_climb)
            step_count, is_on_plateau, is_repeat = _run_climb(model, workspace, problem, state, search, trace, numbers)
            if is_finished(problem, state):
                return
            _record_joins(search, trace, step_count)
            _record_climb(state, search, trace, incumbent_climb, is_on_plateau)

            stalled_count += 1
            if is_first or not is_at_least_as_good(problem, state, _INCUMBENT_ROW, _ANCHOR_ROW):
                stalled_count = 0
            if not is_repeat:
                _cache_final_walk(search, step_count, climb)
                if is_first or is_at_least_as_good(problem, state, _ANCHOR_ROW, _INCUMBENT_ROW):
                    _accept_climb(state, search, step_count)
                    incumbent_climb = climb
                    incumbent_step_count = step_count
            climb += 1
        is_run_finished[run] = True
