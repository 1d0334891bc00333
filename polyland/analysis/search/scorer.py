"""How the search kernels score the policies of a problem: by a table, a tabular model, NK tables, or in Python."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from polyland.array_types import DigitArray, Float64Array, Int64Array, IntegerArray, PolicyArray
from polyland.arrow_arrays import create_string_array
from polyland.defaults import CONTINUOUS_SEARCH_LEVELS, MAX_ULPS
from polyland.errors import SourceError
from polyland.kernels.results import EvaluationResults
from polyland.kernels.search import state
from polyland.kernels.search.state import MoveTable, ScoreTable, SearchProblem, TieRule
from polyland.problems.nk import NK
from polyland.problems.problem import Problem
from polyland.problems.rollout.problem import compute_lattice_points
from polyland.problems.table.present_policies import PresentPolicies
from polyland.problems.table.problem import TableProblem
from polyland.problems.tabular.evaluator import PolicyEvaluator
from polyland.problems.tabular.problem import TabularProblem, get_tabular_problem
from polyland.problems.ties import MAX_TIE_WIDTH
from polyland.readers.maps.worlds import build_vacuum_world
from polyland.spaces.policy_columns import format_policy_column
from polyland.spaces.space import DEFAULT_ALPHABET, Space


@dataclass(frozen=True)
class Scorer:
    """The source of the scores, which the kernels maximise, and the rule for their ties."""

    space: Space
    sign: int
    problem: Problem | None = None
    """Evaluates the policies. None if ``score_table`` has them."""
    score_table: ScoreTable = field(default_factory=ScoreTable)
    tie_rule: TieRule = field(default_factory=TieRule)
    weight_by_digit: Float64Array | None = None
    """For continuous weights: the lattice on which they move."""

    @property
    def environment(self) -> TabularProblem | None:
        """The tabular model that the kernel evaluates, if there is one."""
        return None if self.problem is None else get_tabular_problem(self.problem)

    @property
    def source(self) -> int:
        """The value of ``SearchProblem.score_source``."""
        if self.problem is None:
            return state.TABLE_SOURCE
        if isinstance(self.problem, NK):
            return state.NK_SOURCE
        return state.EXTERNAL_SOURCE if self.environment is None else state.MODEL_SOURCE

    @cached_property
    def evaluator(self) -> PolicyEvaluator:
        """The evaluator whose model is passed to the kernel. Without an environment it is a placeholder."""
        return (self.environment or build_vacuum_world()).evaluator

    def create_search_problem(self, target_score: float, budget: int) -> SearchProblem:
        """Return the kernel's input, or raise ``SourceError`` if the space has no move."""
        if not self.space.shifts:
            raise SourceError("The problem has only one policy, so there is nothing to search.")
        nk_problem = self.problem if isinstance(self.problem, NK) else NK(n=1, k=0)
        return SearchProblem(
            moves=_build_move_table(self.space),
            score_source=self.source,
            score_table=self.score_table,
            nk=nk_problem.arrays,
            tie_rule=self.tie_rule,
            sign=float(self.sign),
            target_score=target_score,
            budget=budget,
        )

    def use_workers(self, worker_count: int) -> AbstractContextManager[None]:
        """Return a context in which ``fill_scores`` may use ``worker_count`` processes."""
        return nullcontext() if self.problem is None else self.problem.use_workers(worker_count)

    def convert_to_policies(self, digits: DigitArray) -> PolicyArray:
        """Return the (policy_count, entry_count) ``digits`` in the form that ``problem`` evaluates."""
        return digits if self.weight_by_digit is None else self.weight_by_digit[digits]

    def format_policies(self, digits: DigitArray) -> pa.Array:
        """Return each row of ``digits`` as letters, or as comma-separated weights."""
        if self.weight_by_digit is None:
            return format_policy_column(self.space, digits)
        weight_texts = np.array([repr(weight) for weight in self.weight_by_digit.tolist()], object)
        return create_string_array(",".join(weight_texts[policy]) for policy in digits)

    def fill_scores(
        self, digits: DigitArray, results: EvaluationResults, rows: IntegerArray, cancellation: Int64Array
    ) -> None:
        """Evaluate ``digits`` in Python, and write their scores, keys and scales to ``rows`` of ``results``."""
        assert self.problem is not None
        new_results = self.problem.evaluate_batch(self.convert_to_policies(digits), cancellation)
        results.fitness[rows] = self.sign * new_results.fitness
        if self.tie_rule.has_rounding_error:
            results.key[rows] = new_results.key
            results.scale[rows] = new_results.scale


def create_scorer(problem: Problem) -> Scorer:
    """Return the scorer of ``problem``. A table's scores are those of its fitness ordering."""
    description = problem.description
    if isinstance(problem, TableProblem):
        _, results = problem.evaluate_index_range(0, problem.fitness.size)
        scores = problem.build_fitness_ordering([]).compute_scores(results)
        score_table = build_score_table(problem.space, scores, problem.present_indices, problem.present_policies)
        return Scorer(problem.space, description.sign, score_table=score_table)

    space = problem.space
    weight_by_digit = None
    if description.is_continuous:
        space = Space((DEFAULT_ALPHABET[:CONTINUOUS_SEARCH_LEVELS],) * space.length, "step")
        weight_by_digit = compute_lattice_points(description.parameters | {"levels": str(CONTINUOUS_SEARCH_LEVELS)})
    return Scorer(space, description.sign, problem, tie_rule=_build_tie_rule(problem), weight_by_digit=weight_by_digit)


def build_score_table(
    space: Space, scores: Float64Array, indices: IntegerArray | None, digits: DigitArray | None
) -> ScoreTable:
    """Return the table of the (row_count,) ``scores``. ``indices`` and ``digits`` are as in ``PresentPolicies``."""
    if indices is None:
        return ScoreTable(scores=scores)
    if digits is None:
        return ScoreTable(scores=scores, row_keys=indices.astype(np.int64, copy=False))

    # A ranked table has no policy indices, so its rows are keyed by a hash.
    hash_lookup = PresentPolicies(space, indices, digits).lookup
    row_hashes = hash_lookup.row_codes[:, 0]
    order = np.argsort(row_hashes)
    return ScoreTable(
        scores=scores[order],
        row_keys=row_hashes[order].astype(np.int64, copy=False),
        letter_hashes=hash_lookup.letter_codes[:, :, 0].copy(),
        ranked_policies=digits,
        rank_by_row=order,
    )


def _build_tie_rule(problem: Problem) -> TieRule:
    """Return the rule under which two evaluated scores tie as they would in a landscape of only those two."""
    if not problem.has_rounding_error:
        return TieRule()
    environment = get_tabular_problem(problem)
    if environment is None:
        tolerance = problem.description.tolerance
        if tolerance is None:
            return TieRule(has_rounding_error=True, absolute_tolerance=MAX_TIE_WIDTH, max_ulps=MAX_ULPS)
        return TieRule(has_rounding_error=True, relative_tolerance=tolerance)
    exact_solver = environment.evaluator.exact_solver
    if exact_solver is None:
        return TieRule(has_rounding_error=True, relative_tolerance=environment.evaluator.tolerance or 0.0)
    return TieRule(
        has_rounding_error=True,
        relative_tolerance=2 * exact_solver.relative_error,
        absolute_tolerance=2 * float(exact_solver.compute_error_bound(0)),
    )


def _build_move_table(space: Space) -> MoveTable:
    """Return the moves of ``space``, and the constants of a mutation with the rate 1 / mutable entry count."""
    shifts = space.shifts
    entries = np.array([shift.entry for shift in shifts])
    _, first_move_by_entry = np.unique(entries, return_index=True)
    mutable_entry_count = first_move_by_entry.size
    keep_probability = 1 - 1 / mutable_entry_count
    return MoveTable(
        radices=np.array(space.radices),
        entries=entries,
        steps=np.array([shift.step for shift in shifts]),
        digit_ranges=np.array([(shift.first_digit, shift.last_digit) for shift in shifts]),
        entry_offsets=np.append(first_move_by_entry, entries.size),
        no_mutation_probabilities=np.asarray(keep_probability ** np.arange(mutable_entry_count + 1), np.float64),
        geometric_scale=1 / math.log(keep_probability) if keep_probability else 0.0,
    )
