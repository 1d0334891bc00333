"""Search algorithms. Each maximises a score, and stops at the target or when its budget of evaluations is exhausted.

Every policy that an algorithm proposes costs one evaluation, including the first. A mutation changes an entry to
one of its neighbouring actions, so it follows the landscape's neighbourhood. The netcrawler is Barnett's (2001),
and one-plus-one is the (1+1) evolutionary algorithm that Droste, Jansen and Wegener (2002) analyse.

Each algorithm has an ask-and-tell interface, and keeps all of its state in the ``RunState``. So a kernel can score each
proposal at once, or Python can score the proposals of many runs in one batch.

Example: on a path with the scores 0, 0, 1, a netcrawler at the first policy makes the neutral move to the second,
whereas a hill climber restarts.
"""

from polyland.array_types import BoolArray, DigitArray, Int64Array, UInt64Array
from polyland.kernels.compiler import compile_inline, compile_kernel, to_int64
from polyland.kernels.episodes.traversal import KernelModel, RolloutWorkspace
from polyland.kernels.random_numbers import draw_integer
from polyland.kernels.results import EvaluationResults
from polyland.kernels.search.operators import (
    apply_uniform_crossover,
    mutate_each_entry,
    mutate_one_entry,
    sample_policy,
    select_by_tournament,
    select_elite,
    try_move,
)
from polyland.kernels.search.scoring import (
    compute_score,
    copy_policy,
    copy_result,
    copy_scored_policy,
    count_evaluation,
    is_at_least_as_good,
    is_finished,
)
from polyland.kernels.search.state import BEST_ROW, POPULATION_SIZE, RunState, SearchProblem

# The indices of ``analysis.search.runtimes.ALGORITHMS``.
RANDOM_SEARCH = 0
HILL_CLIMBER = 1
NETCRAWLER = 2
ONE_PLUS_ONE = 3
GENETIC_ALGORITHM = 4

# The indices in ``RunState.position``.
_PROPOSAL_ROW = 0
_PARENT_ROW = 1
"""The row of the parent, or the first row of the parents' generation."""
_STEP_COUNT = 2
"""The moves that the hill climber has tried from its parent, or the members of the offspring's generation."""


@compile_inline
def _start_run(state: RunState, algorithm_id: int, seed: int) -> None:
    """Reset ``state`` for a new run."""
    state.random_state[0] = seed
    state.evaluation_count[0] = 0
    state.is_solved[0] = False
    state.position[_PARENT_ROW] = POPULATION_SIZE if algorithm_id == GENETIC_ALGORITHM else 0
    state.position[_STEP_COUNT] = 0
    if algorithm_id == HILL_CLIMBER:
        for move in range(state.move_order.size):
            state.move_order[move] = move
        state.position[_STEP_COUNT] = state.move_order.size


@compile_inline
def _propose_untried_neighbour(problem: SearchProblem, state: RunState, parent_row: int) -> bool:
    """Write the hill climber's next neighbour to the other row, and return False if it has tried them all.

    It tries the moves in random order, by an incremental Fisher-Yates shuffle.
    """
    move_order = state.move_order
    child_row = 1 - parent_row
    copy_policy(state, parent_row, child_row)
    while state.position[_STEP_COUNT] < move_order.size:
        tried_count = state.position[_STEP_COUNT]
        swap_index = tried_count + draw_integer(state.random_state, move_order.size - tried_count)
        move = move_order[swap_index]
        move_order[swap_index] = move_order[tried_count]
        move_order[tried_count] = move
        state.position[_STEP_COUNT] = tried_count + 1
        if try_move(problem.moves, state.policies[child_row], move):
            return True
    return False


@compile_inline
def _propose_policy(problem: SearchProblem, state: RunState, algorithm_id: int) -> int:
    """Write the next policy to evaluate to a row of ``state``, and return that row.

    The generations of the genetic algorithm occupy two blocks of ``POPULATION_SIZE`` rows. It uses binary tournaments,
    uniform crossover and mutation. The other algorithms have a parent and a child, in the rows 0 and 1.
    """
    parent_row = state.position[_PARENT_ROW]
    row = parent_row
    if algorithm_id == GENETIC_ALGORITHM:
        row = POPULATION_SIZE - parent_row + state.position[_STEP_COUNT]
        if state.evaluation_count[0] >= POPULATION_SIZE:
            first_parent_row = select_by_tournament(problem, state, parent_row)
            second_parent_row = select_by_tournament(problem, state, parent_row)
            apply_uniform_crossover(state, first_parent_row, second_parent_row, row)
            mutate_each_entry(problem.moves, state, state.policies[row])
            return to_int64(row)
    elif algorithm_id == HILL_CLIMBER:
        if _propose_untried_neighbour(problem, state, parent_row):
            return to_int64(1 - parent_row)
        state.position[_STEP_COUNT] = 0
    elif algorithm_id != RANDOM_SEARCH and state.evaluation_count[0] > 0:
        row = 1 - parent_row
        copy_policy(state, parent_row, row)
        if algorithm_id == NETCRAWLER:
            mutate_one_entry(problem.moves, state, state.policies[row])
        else:
            mutate_each_entry(problem.moves, state, state.policies[row])
        return to_int64(row)
    sample_policy(problem, state, state.policies[row])
    return to_int64(row)


@compile_inline
def _select_survivors(problem: SearchProblem, state: RunState, algorithm_id: int, row: int) -> None:
    """Count the evaluation of the proposal in ``row``, and update the parents.

    The hill climber accepts only a better child, and the netcrawler and one-plus-one any that is not worse. The genetic
    algorithm replaces a complete generation, and keeps its best member.
    """
    count_evaluation(problem, state, row)
    parent_row = state.position[_PARENT_ROW]
    if algorithm_id == GENETIC_ALGORITHM:
        state.position[_STEP_COUNT] += 1
        if state.position[_STEP_COUNT] == POPULATION_SIZE:
            offspring_row = POPULATION_SIZE - parent_row
            copy_scored_policy(state, select_elite(problem, state, offspring_row), parent_row)
            state.position[_PARENT_ROW] = offspring_row
            state.position[_STEP_COUNT] = 1
    elif row == parent_row:
        return
    elif algorithm_id == HILL_CLIMBER:
        if not is_at_least_as_good(problem, state, parent_row, row):
            state.position[_PARENT_ROW] = row
            state.position[_STEP_COUNT] = 0
    elif is_at_least_as_good(problem, state, row, parent_row):
        state.position[_PARENT_ROW] = row


@compile_kernel
def run_searches(
    model: KernelModel,
    workspace: RolloutWorkspace,
    problem: SearchProblem,
    state: RunState,
    algorithm_id: int,
    seeds: UInt64Array,
    evaluation_counts: Int64Array,
    best_policies: DigitArray,
    is_solved: BoolArray,
) -> None:
    """Execute one run for each seed.

    Args:
        model: The tabular model. It is read only if it is the source of the scores.
        workspace: This thread's workspace for evaluating ``model``.
        problem: The moves, the scores, the target and the budget.
        state: This thread's state.
        algorithm_id: One of the ids in this module.
        seeds: (run_count,) The initial random state of each run.
        evaluation_counts: (run_count,) Output: the number of evaluations.
        best_policies: (run_count, entry_count) Output: the first policy that had the run's best score.
        is_solved: (run_count,) Output: whether that policy reached the target.
    """
    for run_index in range(seeds.size):
        _start_run(state, algorithm_id, seeds[run_index])
        while not is_finished(problem, state):
            row = _propose_policy(problem, state, algorithm_id)
            compute_score(model, workspace, problem, state, row)
            _select_survivors(problem, state, algorithm_id, row)
        evaluation_counts[run_index] = state.evaluation_count[0]
        is_solved[run_index] = state.is_solved[0]
        for entry in range(best_policies.shape[1]):
            best_policies[run_index, entry] = state.policies[BEST_ROW, entry]


@compile_inline
def _get_run_state(batch: RunState, run: int) -> RunState:
    """Return a view of one run's state in ``batch``, whose arrays have a leading axis of runs."""
    results = batch.results
    return RunState(
        batch.random_state[run],
        batch.evaluation_count[run],
        batch.is_solved[run],
        batch.position[run],
        batch.move_order[run],
        batch.policy_words[run],
        batch.policies[run],
        EvaluationResults(results.fitness[run], results.completed[run], results.key[run], results.scale[run]),
        batch.nk_columns[run],
        batch.nk_total[run],
        batch.comparison_callback,
        batch.cancellation,
    )


@compile_kernel
def advance_searches(
    problem: SearchProblem,
    batch: RunState,
    algorithm_id: int,
    seeds: UInt64Array,
    proposals: DigitArray,
    results: EvaluationResults,
    is_pending: BoolArray,
) -> None:
    """Advance each run by one evaluation, which the caller makes.

    Args:
        problem: The moves, the target and the budget.
        batch: The states, with a leading axis of runs. It is all zeros before the first call.
        algorithm_id: One of the ids in this module.
        seeds: (run_count,) The initial random state of each run.
        proposals: (run_count, entry_count) Output: the policy that each pending run asks for.
        results: (run_count,) The scores of the previous call's proposals.
        is_pending: (run_count,) Input and output: whether the run has a proposal. It is false before the first call.
    """
    for run in range(seeds.size):
        state = _get_run_state(batch, run)
        if is_pending[run]:
            copy_result(results, run, state.results, state.position[_PROPOSAL_ROW])
            _select_survivors(problem, state, algorithm_id, state.position[_PROPOSAL_ROW])
        elif state.evaluation_count[0] == 0:
            _start_run(state, algorithm_id, seeds[run])
        is_pending[run] = not is_finished(problem, state)
        if is_pending[run]:
            row = _propose_policy(problem, state, algorithm_id)
            state.position[_PROPOSAL_ROW] = row
            for entry in range(proposals.shape[1]):
                proposals[run, entry] = state.policies[row, entry]
