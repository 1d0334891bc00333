"""Depth-first branch and bound for the best policy, which can pause and resume.

A node is a pattern. It branches on the entry at which the relaxed solution gains the most from choosing different
letters on different visits. If it gains nothing anywhere, that solution is a policy, and is evaluated.
"""

from typing import NamedTuple

from polyland.array_types import BoolArray, DigitArray, Float64Array, Int64Array
from polyland.kernels.compiler import compile_inline, compile_kernel
from polyland.kernels.constants import INFINITE_HORIZON, WILDCARD
from polyland.kernels.episodes.returns import evaluate_policy
from polyland.kernels.episodes.traversal import (
    KernelModel,
    RolloutWorkspace,
    enqueue_start_states,
    expand_reachable_states,
    has_pending_state,
)
from polyland.kernels.optimum.branching import TIE_BREAK_MARGINS, LetterScores, score_letters
from polyland.kernels.optimum.relaxation import CompactModel, Relaxation, call_bound_kernel
from polyland.kernels.references import pass_by_reference
from polyland.kernels.results import EvaluationResults

FINISHED = -1
"""The depth of a search that has no node left."""
_NO_ENTRY = -1


@pass_by_reference
class SearchProblem(NamedTuple):
    """What all threads share."""

    model: KernelModel
    compact_model: CompactModel
    sign: float
    radix: Int64Array  # (entry_count,)
    memory_size: int  # entries and letters end in a memory state, modulo this
    evaluation_work: int
    best_score: Float64Array  # (1,) of any thread. Updates are unlocked, so it may be too low, but never too high


@pass_by_reference
class SearchStack(NamedTuple):
    """One thread's position in the tree. The node at ``depth[0]`` is the next to be bounded."""

    policy: DigitArray  # (entry_count,) its pattern
    depth: Int64Array  # (1,)
    branch_entry: Int64Array  # (entry_count + 1,) by depth, as are the next five
    letters: DigitArray  # (entry_count + 1, L) the branches, best first
    next_branch: Int64Array
    branch_count: Int64Array
    bound: Float64Array  # of the node at each depth, or of its parent until it is bounded
    values: Float64Array  # (row_count, P) those of each node's parent. Deeper nodes share the last row
    is_memory_used: BoolArray  # (memory_size,)
    candidate: DigitArray  # (entry_count,)
    best_policy: DigitArray  # (entry_count,) the best that this thread has evaluated
    best_score: Float64Array  # (1,)
    relaxation: Relaxation
    letter_scores: LetterScores
    workspace: RolloutWorkspace
    results: EvaluationResults  # (1,)


@compile_inline
def _find_best_letter(problem: SearchProblem, scores: Float64Array, entry: int) -> int:
    """Return the first letter of ``entry`` that has the highest score."""
    best_letter = 0
    for letter in range(1, problem.radix[entry]):
        if scores[entry, letter] > scores[entry, best_letter]:
            best_letter = letter
    return best_letter


@compile_inline
def _select_entry(problem: SearchProblem, stack: SearchStack) -> tuple[int, bool]:
    """Fill ``stack.candidate``. Return the wildcard to branch on, and whether the relaxed choices agree everywhere."""
    letter_scores = stack.letter_scores
    tolerance = 2 * TIE_BREAK_MARGINS * problem.compact_model.margin
    best_entry = _NO_ENTRY
    best_priority = 0.0
    is_consistent = True
    for entry in range(stack.policy.size):
        occupancy = letter_scores.entry_occupancy[entry]
        if stack.policy[entry] != WILDCARD:
            stack.candidate[entry] = stack.policy[entry]
        elif occupancy == 0:
            stack.candidate[entry] = stack.best_policy[entry]
        else:
            letter = _find_best_letter(problem, letter_scores.scores, entry)
            stack.candidate[entry] = letter
            loss = letter_scores.relaxed_score[entry] - letter_scores.scores[entry, letter]
            is_consistent &= loss <= tolerance * occupancy
            priority = max(loss, tolerance * occupancy)
            if priority > best_priority:
                best_entry = entry
                best_priority = priority
    return best_entry, is_consistent


@compile_inline
def _find_reachable_wildcard(problem: SearchProblem, stack: SearchStack) -> int:
    """Return a wildcard entry that an episode can read, however improbably, or ``_NO_ENTRY`` if there is none."""
    model = problem.model
    start_count = enqueue_start_states(stack.workspace, model.start_states)
    head, tail = expand_reachable_states(model, stack.workspace, stack.policy, 0, start_count)
    if not has_pending_state(model, stack.workspace, head, tail):
        return _NO_ENTRY
    return int(model.observation[stack.workspace.path[head]])


@compile_inline
def _evaluate_candidate(problem: SearchProblem, stack: SearchStack) -> None:
    """Evaluate ``stack.candidate``, and keep it if it is this thread's best."""
    evaluate_policy(problem.model, stack.workspace, stack.candidate, stack.results, 0)
    stack.relaxation.work_counter[0] += problem.evaluation_work
    score = problem.sign * stack.results.fitness[0]
    if score > stack.best_score[0]:
        stack.best_score[0] = score
        for entry in range(stack.candidate.size):
            stack.best_policy[entry] = stack.candidate[entry]
        problem.best_score[0] = max(problem.best_score[0], score)


@compile_inline
def _flag_allowed_memory(problem: SearchProblem, stack: SearchStack, branch_entry: int) -> None:
    """Flag the memory states that the pattern mentions, and the first other one. The rest are symmetric to that."""
    is_used = stack.is_memory_used
    for memory_state in range(problem.memory_size):
        is_used[memory_state] = memory_state == 0 or memory_state == branch_entry % problem.memory_size
    for entry in range(stack.policy.size):
        if stack.policy[entry] != WILDCARD:
            is_used[entry % problem.memory_size] = True
            is_used[stack.policy[entry] % problem.memory_size] = True
    for memory_state in range(problem.memory_size):
        if not is_used[memory_state]:
            is_used[memory_state] = True
            break


@compile_inline
def _list_branches(problem: SearchProblem, stack: SearchStack, depth: int, entry: int) -> None:
    """Make the node at ``depth`` branch on the letters of ``entry``, in descending order of score."""
    _flag_allowed_memory(problem, stack, entry)
    scores = stack.letter_scores.scores
    branch_count = 0
    for letter in range(problem.radix[entry]):
        if not stack.is_memory_used[letter % problem.memory_size]:
            continue
        index = branch_count
        while index > 0 and scores[entry, stack.letters[depth, index - 1]] < scores[entry, letter]:
            stack.letters[depth, index] = stack.letters[depth, index - 1]
            index -= 1
        stack.letters[depth, index] = letter
        branch_count += 1
    stack.branch_entry[depth] = entry
    stack.branch_count[depth] = branch_count


@compile_inline
def _process_node(problem: SearchProblem, stack: SearchStack, depth: int) -> None:
    """Bound the node at ``depth``, and list its branches unless it is pruned or is a leaf."""
    compact_model = problem.compact_model
    relaxation = stack.relaxation
    stack.next_branch[depth] = 0
    stack.branch_count[depth] = 0
    last_row = stack.values.shape[0] - 1
    if compact_model.horizon == INFINITE_HORIZON:
        for pair in range(relaxation.values.size):
            relaxation.values[pair] = stack.values[min(depth, last_row), pair]
    threshold = problem.best_score[0] + compact_model.pruning_offset
    bound = call_bound_kernel(compact_model, relaxation, stack.policy, threshold)
    stack.bound[depth] = min(stack.bound[depth], bound)
    if stack.bound[depth] <= threshold:
        return

    score_letters(compact_model, relaxation, stack.policy, stack.letter_scores, 0.0)
    entry, is_consistent = _select_entry(problem, stack)
    if is_consistent or entry == _NO_ENTRY:
        _evaluate_candidate(problem, stack)
        reachable_entry = _find_reachable_wildcard(problem, stack)
        if reachable_entry == _NO_ENTRY:
            return
        if entry == _NO_ENTRY:
            entry = reachable_entry
    _list_branches(problem, stack, depth, entry)
    if compact_model.horizon == INFINITE_HORIZON and depth < last_row:
        for pair in range(relaxation.values.size):
            stack.values[depth + 1, pair] = relaxation.values[pair]


@compile_kernel
def resume_search(problem: SearchProblem, stack: SearchStack, max_work: int) -> None:
    """Bound at least one node, and continue until the subtree is finished or ``max_work`` is done."""
    work_counter = stack.relaxation.work_counter
    end_work = work_counter[0] + max_work
    depth = stack.depth[0]
    while depth != FINISHED:
        _process_node(problem, stack, depth)
        threshold = problem.best_score[0] + problem.compact_model.pruning_offset
        while depth != FINISHED:
            if stack.next_branch[depth] < stack.branch_count[depth] and stack.bound[depth] > threshold:
                stack.policy[stack.branch_entry[depth]] = stack.letters[depth, stack.next_branch[depth]]
                stack.next_branch[depth] += 1
                stack.bound[depth + 1] = stack.bound[depth]
                depth += 1
                break
            if stack.next_branch[depth] > 0:
                stack.policy[stack.branch_entry[depth]] = WILDCARD
            depth -= 1
        if work_counter[0] >= end_work:
            break
    stack.depth[0] = depth
