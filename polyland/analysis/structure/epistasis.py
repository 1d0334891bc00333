"""Epistasis, measured over the double-mutant cycles of a landscape (Ferretti et al. 2016).

A double-mutant cycle is four policies that two moves at different entries connect.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from polyland.analysis.structure.errors import AnalysisLimitError
from polyland.analysis.structure.planes import DistinctPlanes, find_equal_fibres, iterate_distinct_planes
from polyland.analysis.structure.policy_records import PolicyRecords
from polyland.array_types import FLOAT64_INTEGER_LIMIT, DigitArray, Float64Array, Int32Array, Int64Array, UInt64Array
from polyland.execution.pool import Pool, split_range
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX
from polyland.kernels.double_mutant_cycles import (
    CYCLE_STATISTIC_COUNT,
    AdditivityCriterion,
    accumulate_cycle_statistics,
    update_neighbourhood_maxima,
)
from polyland.problems.table.present_policies import PresentPolicies
from polyland.problems.tabular.problem import TabularProblem
from polyland.run_length import find_run_starts
from polyland.spaces.indexing import convert_indices_to_digits
from polyland.spaces.space import Space
from polyland.store.networks import NetworkArrays

_ROUNDINGS_PER_CYCLE = 32
"""A cycle has four corners, and each is a sum of many rounded terms."""
_DEGREE_SAMPLE_SIZE = 1000
_MIN_SCORE_RANGE = 1e-300
_MAX_SPARSE_ROWS_PER_TASK = 1 << 13
_MIN_MEAN_NETWORK_SIZE = 64
_MIN_MOVES_PER_ENTRY = 2
_PLANE_ROWS_PER_CALL = 1 << 15
_PROGRESS_LABEL = "Summing double-mutant cycles"
_FLOAT32_INTEGER_LIMIT = 2**24
_LOW_SIGNIFICAND_BITS = 0b111


class _CycleInputs(NamedTuple):
    """The arguments of ``accumulate_cycle_statistics`` that describe the fitness."""

    score: Float64Array
    level: Int32Array
    criterion: AdditivityCriterion
    effect_scale: float

    def select_rows(self, rows: Int64Array) -> _CycleInputs:
        """Return the inputs of some rows."""
        criterion = self.criterion
        if criterion.error_bound.size:
            criterion = criterion._replace(error_bound=criterion.error_bound[rows])
        if criterion.residue.size:
            criterion = criterion._replace(residue=criterion.residue[rows])
        return _CycleInputs(self.score[rows], self.level[rows], criterion, self.effect_scale)

    def sum_cycles(self, policies: PresentPolicies, digits: DigitArray, first_row: int) -> Float64Array:
        """Sum the cycles whose top corner is one of the rows from ``first_row`` on, whose policies are ``digits``."""
        sums = np.zeros(CYCLE_STATISTIC_COUNT)
        neighbours = policies.allocate_neighbour_buffer()
        accumulate_cycle_statistics(policies.lookup, digits, first_row, *self, neighbours, sums)
        return sums


def compute_cycle_statistics(
    records: PolicyRecords, networks: NetworkArrays, environment: TabularProblem | None, pool: Pool
) -> Float64Array:
    """Classify and sum all the double-mutant cycles.

    Args:
        environment: The problem, if it is tabular. Its exact solver, if it has one, decides additivity.

    Returns:
        The sums, at the indices that ``polyland.kernels.double_mutant_cycles`` names.

    Raises:
        AnalysisLimitError: If the estimated count of cycles exceeds ``Limits.max_double_mutant_cycles``.
    """
    max_cycle_count = pool.limits.max_double_mutant_cycles
    if records.listed_pairs is None and _estimate_cycle_count(records) > max_cycle_count:
        # This message is stored, as the note of the epistasis metrics.
        raise AnalysisLimitError(f"There are more than {max_cycle_count:,} squares, which is the limit.")
    if networks.has_infinite_score:
        # Only the signs of the effects are defined, and the levels have those.
        networks = replace(networks, score=-networks.level.astype(np.float64))
    level = networks.level[records.network]
    if environment and environment.evaluator.exact_solver:
        criterion = _create_exact_criterion(records, level, environment, pool)
    else:
        criterion = _create_rounding_criterion(records, networks)
    effect_scale = 1 / max(float(networks.score[1] - networks.score[-1]), _MIN_SCORE_RANGE)
    inputs = _CycleInputs(networks.score[records.network], level, criterion, effect_scale)
    if _has_repeated_planes(records, networks, pool):
        return _sum_by_planes(records.space, inputs, pool)

    policies = records.present_policies
    _ = policies.lookup  # It is built once, before the threads share it.

    def sum_batch(rows: range) -> Float64Array:
        """Sum the cycles whose top corner is one of ``rows``."""
        return inputs.sum_cycles(policies, policies.get_digits(rows), rows.start)

    batches = policies.batches
    if records.indices is not None:
        # Where policies are missing, a task may be any range of rows, and smaller tasks balance the load.
        batches = split_range(records.row_count, min(len(batches[0]), _MAX_SPARSE_ROWS_PER_TASK))
    return np.asarray(sum(pool.map_with_progress(_PROGRESS_LABEL, "policies", sum_batch, batches, len)))


def _has_repeated_planes(records: PolicyRecords, networks: NetworkArrays, pool: Pool) -> bool:
    """Return whether it pays to sum each distinct plane once: on large plateaus, with several moves per entry."""
    space = records.space
    if records.indices is not None or records.row_count < pool.limits.min_policies_for_planes:
        return False
    has_large_networks = records.row_count >= _MIN_MEAN_NETWORK_SIZE * (networks.level.size - 1)
    return has_large_networks and space.degree >= _MIN_MOVES_PER_ENTRY * space.length


def _sum_by_planes(space: Space, inputs: _CycleInputs, pool: Pool) -> Float64Array:
    """Sum the cycles of a complete space, with each distinct plane evaluated once."""
    label = inputs.level
    if inputs.criterion.error_bound.size:
        error_bound_words = inputs.criterion.error_bound.view(np.int32).reshape(-1, 2)
        label, _ = find_equal_fibres(np.column_stack([label, error_bound_words]).ravel(), 3, 1)

    def sum_entry(entry: int) -> Float64Array:
        """Sum the cycles that ``entry`` forms with the earlier entries."""
        sums = np.zeros(CYCLE_STATISTIC_COUNT)
        for planes in iterate_distinct_planes(space, label, entry):
            if pool.cancellation[CANCEL_FLAG_INDEX]:
                break
            sums += _sum_planes(planes, inputs)
        return sums

    entries = range(space.length - 1, 0, -1)
    entry_sums = pool.map_with_progress(_PROGRESS_LABEL, "pairs of entries", sum_entry, entries, int)
    return sum(entry_sums, np.zeros(CYCLE_STATISTIC_COUNT))


def _sum_planes(planes: DistinctPlanes, inputs: _CycleInputs) -> Float64Array:
    """Sum the cycles of ``planes``, each times its multiplicity."""
    policies = PresentPolicies(planes.space, None)
    plane_digits = convert_indices_to_digits(planes.space, np.arange(planes.space.size))
    planes_per_call = min(max(1, _PLANE_ROWS_PER_CALL // planes.space.size), planes.first_row.size)
    digits = np.tile(plane_digits, (planes_per_call, 1))
    sums = np.zeros(CYCLE_STATISTIC_COUNT)
    for start, end in pairwise([*find_run_starts(planes.multiplicity), planes.multiplicity.size]):
        for batch in split_range(end, planes_per_call, start):
            rows = np.add.outer(planes.first_row[batch.start : batch.stop], planes.row_offsets).ravel()
            sums += planes.multiplicity[start] * inputs.select_rows(rows).sum_cycles(policies, digits[: rows.size], 0)
    return sums


def _estimate_cycle_count(records: PolicyRecords) -> float:
    """Estimate the count of cycles: a row has about degree^2 / 2 pairs of moves, and a cycle has 4 corners."""
    sample_stride = 1 + records.row_count // _DEGREE_SAMPLE_SIZE
    mean_degree = float(records.degree[::sample_stride].mean())
    return records.row_count * mean_degree**2 / 8


def _create_exact_criterion(
    records: PolicyRecords, level: Int32Array, environment: TabularProblem, pool: Pool
) -> AdditivityCriterion:
    """Compute each row's exact residue, by evaluating one policy of each level. ``level`` is by row."""
    row_by_level = np.empty(level.max() + 1, np.int64)
    row_by_level[level] = np.arange(level.size)

    def evaluate_residues(levels: range) -> UInt64Array:
        """Return the residue of each of ``levels``."""
        digits = convert_indices_to_digits(records.space, row_by_level[levels.start : levels.stop])
        return environment.evaluate_batch(digits, pool.cancellation).key

    batches = split_range(row_by_level.size, environment.batch_size)
    residue_by_level = np.concatenate(list(pool.map(evaluate_residues, batches)))
    return AdditivityCriterion(
        error_bound=np.zeros(0), residue=residue_by_level[level], prime=environment.evaluator.model.residues.prime
    )


def _create_rounding_criterion(records: PolicyRecords, networks: NetworkArrays) -> AdditivityCriterion:
    """Bound each row's rounding error by the largest magnitude in its neighbourhood.

    The error of a sum is proportional to the magnitude of its terms. A policy's neighbours reveal that magnitude even
    where its own terms cancel.
    """
    error_bound: Float64Array = np.zeros(0)
    epsilon = _infer_epsilon(networks.score[1:])
    if epsilon:
        magnitude: Float64Array = np.abs(networks.score)[records.network]
        error_bound = magnitude.copy()
        for left, right, width in records.iterate_spans():
            update_neighbourhood_maxima(left, right, width, magnitude, error_bound)
        error_bound *= _ROUNDINGS_PER_CYCLE * epsilon
    return AdditivityCriterion(error_bound=error_bound, residue=np.zeros(0, np.uint64), prime=np.uint64(0))


def _infer_epsilon(values: Float64Array) -> float:
    """Return the relative precision of the values: 0 for exact integers, else the epsilon of float32 or float64."""
    are_integers = (values == values.round()).all()
    max_magnitude = abs(values).max()
    if are_integers and max_magnitude < _FLOAT32_INTEGER_LIMIT:
        return 0.0
    with np.errstate(over="ignore"):
        narrowed = values.astype(np.float32)
    # Short binary fractions fit float32 too, but do not use the low bits of its significand.
    if (narrowed == values).all() and (narrowed.view(np.uint32) & _LOW_SIGNIFICAND_BITS).any():
        return float(np.finfo(np.float32).eps)
    if are_integers and max_magnitude < FLOAT64_INTEGER_LIMIT:
        return 0.0
    return float(np.finfo(np.float64).eps)
