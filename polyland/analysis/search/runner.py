"""Runs search algorithms on a stored landscape."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polyland.analysis.search.problem_builder import SearchProblemBuilder
from polyland.analysis.search.run_state import RunStateFactory
from polyland.analysis.search.runtimes import ALGORITHMS
from polyland.array_types import Int64Array
from polyland.arrow_arrays import Columns, create_dictionary_array
from polyland.execution.pool import Pool, split_range
from polyland.kernels.episodes.returns import allocate_evaluation_workspace
from polyland.kernels.random_numbers import generate_seeds
from polyland.kernels.results import EvaluationResults
from polyland.kernels.search.algorithms import advance_searches, run_searches
from polyland.kernels.search.state import BEST_ROW, EXTERNAL_SOURCE
from polyland.store.details import SearchSettings
from polyland.validation import validate_choice, validate_finite_number, validate_integer

MAX_RUNS = 10**7
MAX_BUDGET = 10**15
_EVALUATIONS_PER_TASK = 1 << 24
_MAX_TASK_COUNT = 1024
_TASKS_PER_WORKER = 8
_LOCKSTEP_RUN_COUNT = 50
"""The runs that share each call of a problem. It is fixed, since vectorised code may round by the size of its batch."""


@dataclass(frozen=True)
class SearchOptions:
    """The validated arguments of ``Landscape.search``."""

    algorithms: Sequence[str]
    """Distinct names, in the order of ``ALGORITHMS``. An empty argument selects all."""
    runs: int
    """The number of independent runs of each algorithm."""
    budget: int
    """The maximum number of evaluations in a run."""
    seed: int
    target: float | None
    """The fitness at which a run succeeds. None is the optimum."""

    def __post_init__(self) -> None:
        requested_names = {validate_choice("algorithm", name, ALGORITHMS) for name in self.algorithms}
        selected_names = requested_names or set(ALGORITHMS)
        object.__setattr__(self, "algorithms", [name for name in ALGORITHMS if name in selected_names])
        object.__setattr__(self, "runs", validate_integer("runs", self.runs, maximum=MAX_RUNS))
        object.__setattr__(self, "budget", validate_integer("budget", self.budget, maximum=MAX_BUDGET))
        object.__setattr__(self, "seed", validate_integer("seed", self.seed, minimum=0))
        if self.target is not None:
            validate_finite_number("target", self.target)

    @classmethod
    def from_json(cls, algorithm: str, values: SearchSettings) -> SearchOptions:
        """Return the options that reproduce the stored runs of ``algorithm``, from their manifest details."""
        budget = values["budget"]
        seed = values["seed"]
        # Only the runs of a user's optimiser lack them.
        assert budget is not None
        assert seed is not None
        return cls(
            algorithms=[algorithm],
            runs=values["runs"],
            budget=budget,
            seed=seed,
            target=values["target"],
        )


class _AlgorithmRuns:
    """The seeds and the results of all runs of one algorithm. Concurrent tasks fill disjoint rows.

    Attributes:
        evaluation_counts: int64, of shape (run_count,).
        best_policies: uint8 digits, of shape (run_count, entry_count).
        is_solved: bool, of shape (run_count,).
    """

    def __init__(
        self, builder: SearchProblemBuilder, algorithm: str, options: SearchOptions, cancellation: Int64Array
    ) -> None:
        self._builder = builder
        self._state_factory = RunStateFactory(builder.scorer, builder.search_problem, builder.optimal_policy)
        self._cancellation = cancellation
        self._algorithm_id = ALGORITHMS.index(algorithm)
        self._seeds = generate_seeds(options.seed, self._algorithm_id, options.runs)
        self.evaluation_counts = np.empty(options.runs, np.int64)
        self.best_policies = np.empty((options.runs, builder.scorer.space.length), np.uint8)
        self.is_solved = np.empty(options.runs, bool)

    def run_task(self, run_range: range) -> None:
        """Execute the runs in ``run_range``, and fill their rows."""
        rows = slice(run_range.start, run_range.stop)
        if self._builder.scorer.source == EXTERNAL_SOURCE:
            self._run_in_lockstep(rows)
        else:
            self._run_in_kernel(rows)

    def _run_in_lockstep(self, rows: slice) -> None:
        """Execute some runs together, and evaluate one proposal of each in every call of the problem."""
        problem = self._builder.search_problem
        seeds = self._seeds[rows]
        batch = self._state_factory.allocate_state(self._cancellation, seeds.shape)
        proposals = np.empty_like(self.best_policies[rows])
        results = EvaluationResults.allocate(seeds.size, True)
        is_pending = np.zeros(seeds.size, bool)
        while True:
            advance_searches(problem, batch, self._algorithm_id, seeds, proposals, results, is_pending)
            pending_runs = np.flatnonzero(is_pending)
            if not pending_runs.size:
                break
            self._builder.scorer.fill_scores(proposals[pending_runs], results, pending_runs, self._cancellation)
        self.evaluation_counts[rows] = batch.evaluation_count[:, 0]
        self.best_policies[rows] = batch.policies[:, BEST_ROW, : proposals.shape[1]]
        self.is_solved[rows] = batch.is_solved[:, 0]

    def _run_in_kernel(self, rows: slice) -> None:
        """Execute some runs one after another, in one call of the kernel."""
        model = self._builder.scorer.evaluator.model
        workspace = allocate_evaluation_workspace(model)
        with self._state_factory.open_state(self._cancellation) as state:
            run_searches(
                model,
                workspace,
                self._builder.search_problem,
                state,
                self._algorithm_id,
                self._seeds[rows],
                self.evaluation_counts[rows],
                self.best_policies[rows],
                self.is_solved[rows],
            )


def _compute_runs_per_task(options: SearchOptions, worker_count: int) -> int:
    """Return a task size that balances the workers and keeps each task short, unless that gives too many tasks."""
    balanced_size = options.runs // (_TASKS_PER_WORKER * worker_count)
    max_size = _EVALUATIONS_PER_TASK // options.budget
    min_size = max(1, options.runs // _MAX_TASK_COUNT)
    return max(min_size, min(balanced_size, max_size))


def run_algorithm(builder: SearchProblemBuilder, algorithm: str, options: SearchOptions, pool: Pool) -> Columns:
    """Execute ``options.runs`` runs of ``algorithm``, and return the columns of the table ``search_runs``.

    Each run has its own seed, so the result does not depend on the number of workers.
    """
    runs = _AlgorithmRuns(builder, algorithm, options, pool.cancellation)
    runs_per_task = _LOCKSTEP_RUN_COUNT
    if builder.scorer.source != EXTERNAL_SOURCE:
        runs_per_task = _compute_runs_per_task(options, pool.worker_count)
    tasks = split_range(options.runs, runs_per_task)
    with (
        builder.scorer.use_workers(pool.worker_count),
        pool.progress(f"Running {algorithm}", options.runs, "runs") as advance,
    ):
        for task, _ in zip(tasks, pool.map(runs.run_task, tasks), strict=True):
            advance(len(task))
    return {
        "algorithm": create_dictionary_array(np.zeros(options.runs, np.int32), [algorithm]),
        "run": np.arange(1, options.runs + 1),
        "evaluations": runs.evaluation_counts,
        "best_fitness": builder.get_batch_fitness(runs.best_policies),
        "solved": runs.is_solved,
        "best_policy": builder.scorer.format_policies(runs.best_policies),
    }
