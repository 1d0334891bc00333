"""Decides cheaply whether an environment's complete behaviour tree, and its records, fit a budget."""

import math

import numpy as np

from polyland.execution.pool import Pool
from polyland.kernels.constants import WILDCARD
from polyland.problems.tabular.evaluator import DEFAULT_MAX_BLOCK_SIZE
from polyland.problems.tabular.problem import TabularProblem
from polyland.routes.behaviours.long_policies import encode_long_patterns, evaluate_leaves, has_long_resumable_rollouts
from polyland.routes.behaviours.tree import BehaviourTree, TooManyBehavioursError
from polyland.routes.work import predict_evaluation_work, predict_traversal_work

_SAMPLED_LEAF_COUNT = 4096
_MAX_UNCHECKED_COUNTING_WORK = 10**9
_PROBE_COUNT = 16
_MIN_OVERRUN_FACTOR = 10_000
"""By Markov's inequality, a tree within its limit gives such an estimate for at most one seed in this many."""


def build_tree_if_small(environment: TabularProblem, max_behaviours: int, pool: Pool) -> BehaviourTree | None:
    """Return the complete tree, or None if it has more than ``max_behaviours`` leaves.

    Where counting to the limit would be slow, a tree that probes estimate to be far above it is not counted.
    """
    is_counting_slow = max_behaviours * predict_traversal_work(environment) > _MAX_UNCHECKED_COUNTING_WORK
    if is_counting_slow and not environment.has_single_trajectory:
        log_limit = math.log(_MIN_OVERRUN_FACTOR * (max_behaviours + 1))
        if _estimate_log_behaviour_count(environment) > log_limit:
            return None
    try:
        return BehaviourTree.from_environment(environment, max_behaviours, pool)
    except TooManyBehavioursError:
        return None


def build_tree_if_compressible(environment: TabularProblem, max_levels: int, pool: Pool) -> BehaviourTree | None:
    """Return the complete tree if it has at most one leaf per state and action, and no leaf needs to be decoded.

    Its work then depends on its networks, each of which stores a policy. So it may have ``max_levels`` fitness levels.
    """
    if not has_long_resumable_rollouts(environment):
        return None
    choice_count = environment.evaluator.model.target.size
    tree = build_tree_if_small(environment, min(choice_count, pool.limits.default_max_behaviours), pool)
    if tree is None or encode_long_patterns(environment.space, tree, pool.limits) is None:
        return None
    results, _ = evaluate_leaves(environment, tree, pool)
    return tree if np.unique(results.fitness).size <= max_levels else None


def _estimate_log_behaviour_count(environment: TabularProblem) -> float:
    """Return the logarithm of an unbiased estimate of the number of behaviours (Knuth 1975), from a fixed seed.

    It is the mean, over random policies, of the reciprocal of the share of each policy's behaviour.
    """
    policies = environment.sample_policies(np.random.default_rng(0), _PROBE_COUNT)
    is_fixed = environment.evaluator.compute_patterns(policies) != WILDCARD
    log_estimates = is_fixed @ np.log(environment.space.radices)
    return float(np.logaddexp.reduce(log_estimates)) - math.log(_PROBE_COUNT)


def are_records_affordable(environment: TabularProblem, pool: Pool) -> bool:
    """Return whether evaluating every policy of a small space is predicted to fit ``Limits.automatic_ingest_work``.

    The records route evaluates a behaviour once in each block of policies that contains part of it.
    """
    max_evaluation_count = pool.limits.automatic_ingest_work // predict_evaluation_work(environment)
    if environment.space.size <= max_evaluation_count:
        return True
    tree = build_tree_if_small(environment, max_evaluation_count, pool)
    if tree is None:
        return False

    space = environment.space
    block_size = space.get_aligned_block_size(DEFAULT_MAX_BLOCK_SIZE)
    is_prefix_entry = np.array(space.strides) >= block_size
    leaf_stride = tree.leaf_count // _SAMPLED_LEAF_COUNT + 1
    patterns = tree.get_digits(np.arange(0, tree.leaf_count, leaf_stride), WILDCARD)
    is_free_prefix_entry = (patterns == WILDCARD) & is_prefix_entry
    block_counts = np.where(is_free_prefix_entry, space.radices, 1).prod(axis=1)
    return int(block_counts.sum()) * leaf_stride <= max_evaluation_count
