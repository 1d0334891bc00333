"""The least-squares additive fit of a landscape, and its roughness-to-slope ratio (Aita et al. 2001).

Example: the fitness 0, 1, 1, 4 over two binary entries is fitted with an effect of 2 for each entry, and a residual of
magnitude 0.5 everywhere. So its roughness-to-slope ratio is 0.25.
"""

import numpy as np
lazy from scipy import sparse
lazy from scipy.linalg import cho_solve, lapack

from polyland.analysis.structure.errors import AnalysisLimitError, UndefinedMetricError
from polyland.analysis.structure.policy_records import PolicyRecords
from polyland.array_types import Float64Array, Int64Array
from polyland.problems.table.present_policies import PresentPolicies
from polyland.spaces.space import Space
from polyland.store.networks import NetworkArrays

MAX_EFFECTS = 8000
_MIN_SLOPE = 1e-13
_RANK_TOLERANCE = 1e-7


def compute_roughness_slope_ratio(records: PolicyRecords, networks: NetworkArrays) -> float:
    """Return the root mean square residual of the additive fit, divided by the mean absolute effect of a move.

    Raises:
        AnalysisLimitError: If policies are missing and the fit has more than ``MAX_EFFECTS`` effects.
        UndefinedMetricError: If the fit is constant, or is not unique.
    """
    residual = networks.normalised_score[records.network]
    if records.indices is None:
        effects = _fit_complete_space(records.space, residual)
    else:
        effects = _fit_least_squares(records, residual)
    slopes = _compute_move_slopes(records.space, effects)
    if not slopes.size or slopes.mean() < _MIN_SLOPE:
        raise UndefinedMetricError("The additive fit is flat, so it has no slope.")
    roughness = np.sqrt(residual @ residual / residual.size)
    return float(roughness / slopes.mean())


def _compute_move_slopes(space: Space, effects: list[Float64Array]) -> Float64Array:
    """Return the absolute fitted effect of each move between two letters whose effects are not NaN."""
    differences = [np.zeros(0)]
    for letter_effects, graph in zip(effects, space.letter_graphs, strict=True):
        for step, first_digit, last_digit in graph.ascending_ranges:
            digits = np.arange(first_digit, last_digit + 1)
            differences.append(letter_effects[digits + step] - letter_effects[digits])
    move_effects = np.concatenate(differences)
    return np.abs(move_effects[~np.isnan(move_effects)])


def _fit_complete_space(space: Space, score: Float64Array) -> list[Float64Array]:
    """Return each entry's effects by letter, which are marginal means, and overwrite ``score`` with the residual."""
    effects = []
    marginal_mean = score
    for radix in space.radices:
        by_letter = marginal_mean.reshape(radix, -1)
        effects.append(by_letter.mean(axis=1))
        marginal_mean = by_letter.mean(axis=0)
    grand_mean = marginal_mean

    fitted = np.zeros(1)
    for letter_effects in reversed(effects):
        fitted = np.add.outer(letter_effects - grand_mean, fitted).ravel()
    score -= fitted + grand_mean
    return effects


def _fit_least_squares(records: PolicyRecords, score: Float64Array) -> list[Float64Array]:
    """Return each entry's effects by letter where policies are missing, and overwrite ``score`` with the residual.

    A letter that no row has gets the effect NaN.
    """
    policies = records.present_policies
    column_offsets = np.cumsum([1, *records.space.radices])
    column_count = column_offsets[-1]
    design_blocks = [_build_design_matrix(policies, column_offsets, rows) for rows in policies.batches]
    score_blocks = [score[rows.start : rows.stop] for rows in policies.batches]
    fitted_columns, solution = _solve_normal_equations(design_blocks, score_blocks)
    coefficients = np.zeros(column_count)
    coefficients[fitted_columns] = solution
    for design, score_view in zip(design_blocks, score_blocks, strict=True):
        score_view -= design @ coefficients

    reference_columns = column_offsets[:-1] + policies.modal_digits
    absent_columns = np.setdiff1d(np.arange(column_count), np.append(fitted_columns, reference_columns))
    coefficients[absent_columns] = np.nan
    return np.split(coefficients, column_offsets)[1:-1]


def _build_design_matrix(policies: PresentPolicies, column_offsets: Int64Array, rows: range) -> sparse.csr_array:
    """Return the dummy coding of some rows: an intercept column, and then one column for each letter of each entry.

    An entry's modal letter is its reference category, whose column stays empty.
    """
    digits = policies.get_digits(rows)
    row, entry = np.nonzero(digits != policies.modal_digits)
    row_indices = np.append(row, np.arange(len(rows)))
    column_indices = np.append(column_offsets[entry] + digits[row, entry], np.zeros(len(rows), int))
    shape = (len(rows), column_offsets[-1])
    return sparse.csr_array((np.ones(row_indices.size), (row_indices, column_indices)), shape=shape)


def _solve_normal_equations(
    design_blocks: list[sparse.csr_array], score_blocks: list[Float64Array]
) -> tuple[Int64Array, Float64Array]:
    """Return the non-empty columns in pivot order, and their coefficients, by a pivoted Cholesky factorisation."""
    gram_matrix: sparse.csr_array = sum(design.T @ design for design in design_blocks)
    columns = np.flatnonzero(gram_matrix.diagonal())
    if columns.size > MAX_EFFECTS:
        raise AnalysisLimitError(f"The additive fit has more than {MAX_EFFECTS:,} effects, which is the limit.")
    factor, pivots, rank, _ = lapack.dpstrf(gram_matrix[columns][:, columns].toarray(), tol=_RANK_TOLERANCE)
    if rank < columns.size:
        raise UndefinedMetricError("The rows do not determine every effect of the additive fit.")
    columns = columns[pivots - 1]  # LAPACK counts from 1.
    block_products = [design.T @ score for design, score in zip(design_blocks, score_blocks, strict=True)]
    right_hand_side = np.sum(block_products, axis=0)
    is_lower_triangular = False
    return columns, cho_solve((factor, is_lower_triangular), right_hand_side[columns], check_finite=False)
