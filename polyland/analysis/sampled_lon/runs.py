"""Runs iterated local search on threads, and collects its trace. The kernel's module defines the terms."""

import math
import threading
from functools import partial
from typing import NamedTuple

import numpy as np

from polyland.analysis.sampled_lon.options import LonOptions
from polyland.analysis.search.run_state import RunStateFactory, open_callback
from polyland.analysis.search.scorer import Scorer
from polyland.array_types import BoolArray, DigitArray, Float64Array, Int64Array
from polyland.errors import LimitError, format_option
from polyland.execution.pool import Pool, split_range
from polyland.execution.progress import Advance
from polyland.kernels.episodes.returns import allocate_evaluation_workspace
from polyland.kernels.random_numbers import generate_seeds
from polyland.kernels.results import EvaluationResults
from polyland.kernels.search.iterated_local_search import (
    NO_CLIMB,
    WALKER_ROW,
    LocalSearch,
    Trace,
    run_iterated_local_searches,
)
from polyland.kernels.search.perturbation import PerturbationWorkspace
from polyland.kernels.search.state import NO_CALLBACK, RunState
from polyland.limits import Limits

_OVERRUN_FACTOR = 4
"""The limits on climbs apply to the shortest possible runs. The real ones may take this many times more."""
_RANDOM_STREAM = 1 << 32
"""No other use of a seed has this stream."""
_ZOBRIST_SEED = 0
_MIN_TASK_COUNT = 16
_MAX_RUNS_PER_TASK = 64
_MAX_BUFFER_ROWS = 1 << 14
_MAX_BUFFER_LETTERS = 1 << 22
_CACHE_SLOT_COUNT = 1 << 14
_PAIR_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


class SearchTrace(NamedTuple):
    """Consecutive climbs, in the order of their runs."""

    key: Int64Array
    """(climb_count,) The key of the final anchor."""
    source_climb: Int64Array
    """(climb_count,) The climb whose optimum was perturbed, or ``NO_CLIMB`` for the first of a run."""
    is_on_plateau: BoolArray
    """(climb_count,)"""
    score: Float64Array
    """(climb_count,)"""
    policy_climb: Int64Array
    """(policy_count,) Some climbs, in ascending order. They include the first with each key."""
    policy: DigitArray
    """(policy_count, entry_count) Their final anchors."""
    joins: Int64Array
    """(join_count, 2) Pairs of keys that are on one plateau."""
    exit_key: Int64Array
    """(exit_count,) A key on a plateau from which a climb improved."""
    exit_climb: Int64Array
    """(exit_count,) That climb."""

    def renumber_climbs(self, first_climb: int) -> SearchTrace:
        """Return the trace with ``first_climb`` added to the number of each climb."""
        return self._replace(
            source_climb=np.where(self.source_climb == NO_CLIMB, NO_CLIMB, self.source_climb + first_climb),
            policy_climb=self.policy_climb + first_climb,
            exit_climb=self.exit_climb + first_climb,
        )


def _concatenate_traces(traces: list[SearchTrace]) -> SearchTrace:
    """Concatenate traces whose climbs are numbered consecutively."""
    return SearchTrace._make(np.concatenate(columns) for columns in zip(*traces, strict=True))


class _TraceBudget:
    """Stops all tasks once their traces together exceed a limit. An improvement prolongs a run without bound."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._lock = threading.Lock()
        self._climb_count = 0
        self._letter_count = 0
        self._join_count = 0

    def charge_trace(self, trace: SearchTrace) -> None:
        """Count ``trace``, and raise ``LimitError`` if the total exceeds a limit."""
        limits = self._limits
        with self._lock:
            self._climb_count += trace.key.size
            self._letter_count += trace.policy.size
            self._join_count += len(trace.joins)
        _check_plateau_policies(self._join_count, limits)
        max_climb_count = _OVERRUN_FACTOR * limits.max_lon_climbs
        if self._climb_count > max_climb_count or self._letter_count > _OVERRUN_FACTOR * limits.max_lon_letters:
            raise LimitError(
                f"The runs kept improving, and passed the limit after {self._climb_count:,} climbs. "
                f"Lower {format_option('lon_runs')} or {format_option('lon_stall')}.",
                "lon_runs",
            )


def _check_plateau_policies(policy_count: int, limits: Limits) -> None:
    """Raise ``LimitError`` if neutral walks over ``policy_count`` policies exceed their limit."""
    if policy_count > limits.max_lon_plateau_policies:
        raise LimitError(
            f"The neutral walks would visit over {limits.max_lon_plateau_policies:,} policies, which is the limit. "
            f"Lower {format_option('lon_runs')} or {format_option('lon_drift')}.",
            "lon_runs",
        )


class _TraceCollector:
    """Owns the kernel's buffers for one task, and moves their rows to ``parts``."""

    def __init__(self, entry_count: int, budget: _TraceBudget) -> None:
        self._budget = budget
        capacity = max(1, min(_MAX_BUFFER_ROWS, _MAX_BUFFER_LETTERS // entry_count))
        self.buffers = Trace(
            climb_count=np.zeros(1, np.int64),
            climbs=np.empty((capacity, 3), np.int64),
            scores=np.empty(capacity),
            policies=np.empty((capacity, entry_count), np.uint8),
            join_count=np.zeros(1, np.int64),
            joins=np.empty((capacity, 2), np.int64),
            exit_count=np.zeros(1, np.int64),
            exits=np.empty((capacity, 2), np.int64),
            flush_callback=NO_CALLBACK,
        )
        self.parts: list[SearchTrace] = []
        self._climb_count = 0

    def flush_buffers(self, *_: int) -> None:
        """Empty the buffers. Repeated joins and the policies of repeated keys are dropped."""
        buffers = self.buffers
        climbs = buffers.climbs[: buffers.climb_count[0]]
        joins = buffers.joins[: buffers.join_count[0]]
        exits = buffers.exits[: buffers.exit_count[0]]
        first_rows = np.sort(np.unique(climbs[:, 0], return_index=True)[1])
        join_rows = np.unique(joins[:, 0] * _PAIR_HASH_MULTIPLIER + joins[:, 1], return_index=True)[1]
        part = SearchTrace(
            key=climbs[:, 0].copy(),
            source_climb=climbs[:, 1].copy(),
            is_on_plateau=climbs[:, 2] > 0,
            score=buffers.scores[: len(climbs)].copy(),
            policy_climb=first_rows + self._climb_count,
            policy=buffers.policies[first_rows],
            joins=joins[join_rows],
            exit_key=exits[:, 0].copy(),
            exit_climb=exits[:, 1].copy(),
        )
        self.parts.append(part)
        self._climb_count += len(climbs)
        for row_count in (buffers.climb_count, buffers.join_count, buffers.exit_count):
            row_count[0] = 0
        self._budget.charge_trace(part)


class _LocalSearchRunner:
    """The input that all tasks of one sampled LON share."""

    def __init__(self, scorer: Scorer, options: LonOptions, cancellation: Int64Array, limits: Limits) -> None:
        self._budget = _TraceBudget(limits)
        self._scorer = scorer
        self._options = options
        self._cancellation = cancellation
        # The kernel counts no evaluations, so only the failure of a callback exhausts this budget.
        self._problem = scorer.create_search_problem(math.inf, budget=1)
        self._state_factory = RunStateFactory(scorer, self._problem)
        self._seeds = generate_seeds(options.seed, _RANDOM_STREAM, options.run_count)
        self._is_run_finished = np.zeros(options.run_count, bool)
        self._reported_run_count = 0

        space = scorer.space
        max_radix = max(space.radices)
        hashes = np.random.PCG64(_ZOBRIST_SEED).random_raw((space.length, max_radix))
        self._letter_hashes = hashes.view(np.int64)
        graph_keys = list(zip(space.move_rule_names, space.radices, strict=True))
        graph_by_key = dict(zip(graph_keys, space.letter_graphs, strict=True))
        index_by_key = {key: index for index, key in enumerate(graph_by_key)}
        self._graph_by_entry = np.array([index_by_key[key] for key in graph_keys])
        self._digit_distances = np.zeros((len(graph_by_key), max_radix, max_radix), np.uint8)
        for index, ((_, radix), graph) in enumerate(graph_by_key.items()):
            self._digit_distances[index, :radix, :radix] = np.minimum(graph.distances, options.escape_distance + 1)

    def run_task(self, run_range: range) -> SearchTrace:
        """Execute the runs in ``run_range``, and return their trace, with its climbs numbered from 0."""
        problem = self._problem
        model = self._scorer.evaluator.model
        collector = _TraceCollector(self._scorer.space.length, self._budget)
        search = self._allocate_local_search()
        with (
            self._state_factory.open_state(self._cancellation) as state,
            open_callback(collector.flush_buffers, problem, state) as flush_address,
            open_callback(lambda *_: self._score_neighbourhood(state, search), problem, state) as evaluation_address,
        ):
            run_iterated_local_searches(
                model,
                allocate_evaluation_workspace(model),
                problem,
                state,
                search._replace(evaluation_callback=evaluation_address),
                self._allocate_perturbation_workspace(),
                collector.buffers._replace(flush_callback=flush_address),
                self._seeds[run_range.start : run_range.stop],
                self._is_run_finished[run_range.start : run_range.stop],
            )
        collector.flush_buffers()
        return _concatenate_traces(collector.parts)

    def report_progress(self, advance: Advance) -> None:
        """Report the runs that have finished since the last call."""
        finished_count = int(np.count_nonzero(self._is_run_finished))
        advance(finished_count - self._reported_run_count)
        self._reported_run_count = finished_count

    def _allocate_local_search(self) -> LocalSearch:
        """Return the settings and the scratch space of one task, without its callback."""
        move_count = self._problem.moves.entries.size
        walk_length = self._options.max_drift_steps + 1
        return LocalSearch(
            max_stalled_climbs=self._options.max_stalled_climbs,
            max_drift_steps=self._options.max_drift_steps,
            letter_hashes=self._letter_hashes,
            is_entry_read=np.ones(self._scorer.space.length, bool),
            best_moves=np.empty(move_count, np.int64),
            walk_keys=np.empty(walk_length, np.int64),
            walk_moves=np.empty((2, walk_length), np.int64),
            walk_weights=np.empty((2, walk_length)),
            final_keys=np.full((_CACHE_SLOT_COUNT, 2), NO_CLIMB),
            external_results=EvaluationResults.allocate(move_count + 1, True),
            evaluation_callback=NO_CALLBACK,
        )

    def _allocate_perturbation_workspace(self) -> PerturbationWorkspace:
        """Return the workspace of one task."""
        row_count = self._problem.score_table.row_keys.size
        return PerturbationWorkspace(
            max_distance=self._options.escape_distance,
            graph_by_entry=self._graph_by_entry,
            digit_distances=self._digit_distances,
            ball_sizes=np.empty((self._scorer.space.length + 1, self._options.escape_distance + 1)),
            row_queue=np.empty(row_count, np.int32),
            is_row_queued=np.zeros(row_count, bool),
        )

    def _score_neighbourhood(self, state: RunState, search: LocalSearch) -> None:
        """Evaluate the walker and its neighbours in Python, in as few calls as the problem's batch size allows."""
        assert self._scorer.problem is not None
        moves = self._problem.moves
        walker = state.policies[WALKER_ROW, : moves.radices.size]
        digits = walker[moves.entries]
        applies = (moves.digit_ranges[:, 0] <= digits) & (digits <= moves.digit_ranges[:, 1])
        # The last row is the walker itself, as a move that changes nothing.
        rows = np.flatnonzero(np.append(applies, True))
        entries = np.append(moves.entries, 0)
        new_digits = np.append((digits + moves.steps) % moves.radices[moves.entries], walker[0])
        batch_size = self._scorer.problem.batch_size
        for start in range(0, rows.size, batch_size):
            batch_rows = rows[start : start + batch_size]
            policies = np.repeat(walker[None], batch_rows.size, axis=0)
            policies[np.arange(batch_rows.size), entries[batch_rows]] = new_digits[batch_rows]
            self._scorer.fill_scores(policies, search.external_results, batch_rows, self._cancellation)


def run_local_searches(scorer: Scorer, options: LonOptions, pool: Pool) -> SearchTrace:
    """Execute all runs, and return their trace. It does not depend on the number of workers.

    Raises:
        LimitError: If the climbs or the neutral walks exceed their limits.
    """
    runner = _LocalSearchRunner(scorer, options, pool.cancellation, pool.limits)
    runs_per_task = int(np.clip(options.run_count // _MIN_TASK_COUNT, 1, _MAX_RUNS_PER_TASK))
    tasks = split_range(options.run_count, runs_per_task)
    traces = []
    climb_count = 0
    join_count = 0
    with scorer.use_workers(pool.worker_count), pool.progress("Sampling the LON", options.run_count, "runs") as advance:
        report_progress = partial(runner.report_progress, advance)
        for task, trace in zip(tasks, pool.map(runner.run_task, tasks, report_progress), strict=True):
            traces.append(trace.renumber_climbs(climb_count))
            climb_count += trace.key.size
            join_count += len(trace.joins)
            # The number of plateaus is not known in advance, so the runs so far predict it.
            _check_plateau_policies(join_count * options.run_count // task.stop, pool.limits)
            report_progress()
    return _concatenate_traces(traces)
