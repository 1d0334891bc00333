"""Evaluates and encodes the leaves of a tree in time that does not grow with the length of their patterns."""

from itertools import pairwise

import numpy as np

from polyland.array_types import Int64Array
from polyland.arrow_arrays import Columns, create_list_array, create_string_array
from polyland.execution.pool import Pool
from polyland.kernels.behaviours import long_policies as kernels
from polyland.kernels.behaviours.long_policies import PatternRuns
from polyland.kernels.constants import WILDCARD
from polyland.kernels.episodes.traversal import allocate_workspace
from polyland.kernels.results import EvaluationResults
from polyland.limits import MIN_LONG_POLICY_LENGTH, Limits
from polyland.problems.tabular.exact_returns import check_fitness_range
from polyland.problems.tabular.problem import TabularProblem
from polyland.routes.behaviours.tree import BehaviourTree
from polyland.spaces.space import WILDCARD_LETTER, Space

_MIN_MEAN_RUN_LENGTH = 64
"""Patterns with shorter runs are stored as text."""


def has_long_resumable_rollouts(environment: TabularProblem) -> bool:
    """Return whether the policies are long, and ``evaluate_leaves`` supports ``environment``."""
    is_long = environment.space.length >= MIN_LONG_POLICY_LENGTH
    return is_long and environment.has_single_trajectory and not environment.has_rounding_error


def evaluate_leaves(
    environment: TabularProblem, tree: BehaviourTree, pool: Pool
) -> tuple[EvaluationResults, Int64Array]:
    """Return the result and the size key of each leaf of a complete ``tree``.

    ``environment`` must have a single trajectory and no rounding error.
    """
    model = tree.model
    workspace = allocate_workspace(model)
    policy = np.full(model.entry_count, WILDCARD, np.uint8)
    node_step = np.zeros(tree.node_count, np.int64)
    results = EvaluationResults.allocate(tree.leaf_count, model.has_rounding_error)
    size_keys = np.empty(tree.leaf_count, np.int64)
    arguments = (tree.arrays, model, workspace, policy, node_step, results, size_keys, pool.cancellation)
    pool.run_task(lambda: kernels.evaluate_leaves(*arguments))
    check_fitness_range(results.fitness)
    return results._replace(completed=results.completed & environment.completes), size_keys


def encode_patterns(tree: BehaviourTree, max_run_count: int) -> PatternRuns | None:
    """Return the run-length encoding of all patterns, or None if it has more than ``max_run_count`` runs."""
    if tree.leaf_count > max_run_count:
        return None
    entry_count = tree.model.entry_count
    runs = PatternRuns(
        offsets=np.empty(tree.leaf_count + 1, np.int32),
        end=np.empty(max_run_count, np.int32),
        digit=np.empty(max_run_count, np.uint8),
    )
    policy = np.full(entry_count, WILDCARD, np.uint8)
    is_complete = kernels.encode_patterns(tree.arrays, policy, np.empty(entry_count, np.int32), runs)
    return runs if is_complete else None


def encode_long_patterns(space: Space, tree: BehaviourTree, limits: Limits) -> PatternRuns | None:
    """Return the run-length encoding of the patterns, or None unless they are long and it is much smaller."""
    if space.length < MIN_LONG_POLICY_LENGTH or not space.is_uniform:
        return None
    max_run_count = tree.leaf_count * space.length // _MIN_MEAN_RUN_LENGTH
    return encode_patterns(tree, min(max_run_count, limits.max_pattern_runs))


def create_run_columns(space: Space, runs: PatternRuns) -> Columns:
    """Return the stored columns ``run_letters`` and ``run_lengths``, with one row per leaf. ``space`` is uniform."""
    run_count = runs.offsets[-1]
    run_ends = runs.end[:run_count]
    # A pattern's first run follows a run that ends at space.length, and starts at 0.
    run_lengths = run_ends - np.roll(run_ends, 1) % np.int32(space.length)
    letter_by_digit = space.alphabet.ljust(WILDCARD + 1, WILDCARD_LETTER)
    letters = runs.digit[:run_count].tobytes().decode("latin-1").translate(letter_by_digit)
    return {
        "run_letters": create_string_array(letters[start:end] for start, end in pairwise(runs.offsets.tolist())),
        "run_lengths": create_list_array(runs.offsets, run_lengths),
    }
