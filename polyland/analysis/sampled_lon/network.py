"""Builds the nodes and the edges of a sampled LON from the trace of iterated local search.

A *plateau* is a connected set of keys under the joins of all runs. It is an optimum if a climb ended on it, and no
climb improved from it. A climb that ended on a plateau from which others improved is continued as one of those.

Example: climb 0 stops on plateau P. Climb 1 crosses P and ends on Q. Then P is no node, and Q has two visits.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from polyland.analysis.sampled_lon.runs import SearchTrace
from polyland.analysis.sampling.ordering import build_sample_ordering
from polyland.analysis.search.scorer import Scorer
from polyland.array_types import BoolArray, DigitArray, Float64Array, Int64Array
from polyland.execution.pool import Pool, split_range
from polyland.kernels.results import EvaluationResults
from polyland.kernels.search.iterated_local_search import NO_CLIMB
from polyland.problems.fitness_ordering import UniqueReturns
from polyland.problems.problem import Problem
from polyland.problems.reproducibility import check_reproducible


class SampledLon(NamedTuple):
    """The optima, best first and counted from 0, and the edges, sorted by source and target."""

    policy: DigitArray
    """(optimum_count, entry_count) The policy at which the first climb that ended there entered it."""
    fitness: Float64Array
    level: Int64Array
    """From 1."""
    visit_count: Int64Array
    perturbation_count: Int64Array
    is_on_plateau: BoolArray
    source: Int64Array
    target: Int64Array
    transition_count: Int64Array
    continued_climb_count: int
    """The climbs that ended on a plateau whose exit another climb found."""


def build_sampled_lon(problem: Problem, scorer: Scorer, trace: SearchTrace, pool: Pool) -> SampledLon:
    """Build the LON of ``trace``, which ``scorer`` has scored for ``problem``.

    Raises:
        SourceError: If user code gives an optimum another fitness when it is evaluated again.
    """
    plateau_by_climb, plateau_by_exit = _label_plateaus(trace)
    end_climb = _continue_climbs(trace, plateau_by_climb, plateau_by_exit)
    is_complete = end_climb == np.arange(end_climb.size)
    complete_climbs = np.flatnonzero(is_complete)
    _, first_indices, node_by_complete_climb = np.unique(
        plateau_by_climb[complete_climbs], return_index=True, return_inverse=True
    )
    first_climbs = complete_climbs[first_indices]
    node_by_climb = node_by_complete_climb[np.searchsorted(complete_climbs, end_climb)]
    policy = trace.policy[np.searchsorted(trace.policy_climb, first_climbs)]
    level, fitness = _rank_optima(problem, scorer, policy, trace.score[first_climbs], pool)

    visit_count = np.bincount(node_by_climb)
    order = np.lexsort([first_climbs, -visit_count, level])
    optimum_by_climb = np.argsort(order)[node_by_climb]
    has_source = (trace.source_climb != NO_CLIMB) & is_complete[trace.source_climb]
    sources = optimum_by_climb[trace.source_climb[has_source]]
    edge_codes, transition_count = np.unique(sources * order.size + optimum_by_climb[has_source], return_counts=True)
    return SampledLon(
        policy=policy[order],
        fitness=fitness[order],
        level=level[order],
        visit_count=visit_count[order],
        perturbation_count=np.bincount(sources, minlength=order.size),
        is_on_plateau=trace.is_on_plateau[first_climbs[order]],
        source=edge_codes // order.size,
        target=edge_codes % order.size,
        transition_count=transition_count,
        continued_climb_count=end_climb.size - complete_climbs.size,
    )


def _label_plateaus(trace: SearchTrace) -> tuple[Int64Array, Int64Array]:
    """Return the plateau of each climb's end, and of each exit."""
    all_keys = np.concatenate([trace.key, trace.exit_key, trace.joins.ravel()])
    unique_keys, key_indices = np.unique(all_keys, return_inverse=True)
    climb_keys, exit_keys, join_keys = np.split(key_indices, [trace.key.size, trace.key.size + trace.exit_key.size])
    coordinates = (join_keys[0::2], join_keys[1::2])
    graph = coo_array((np.ones(len(trace.joins), bool), coordinates), shape=(unique_keys.size, unique_keys.size))
    _, plateau_by_key = connected_components(graph, directed=False)
    return plateau_by_key[climb_keys], plateau_by_key[exit_keys]


def _continue_climbs(trace: SearchTrace, plateau_by_climb: Int64Array, plateau_by_exit: Int64Array) -> Int64Array:
    """Return, for each climb, one that ended on an optimum: itself, or else a climb that left its plateau."""
    # Under a tolerance, ties are not transitive. So an exit counts only if it leads to a plateau with a higher best
    # score. Otherwise the continuations could form a cycle.
    best_score = np.full(max(plateau_by_climb.max(), plateau_by_exit.max(initial=0)) + 1, -np.inf)
    np.maximum.at(best_score, plateau_by_climb, trace.score)
    exit_targets = plateau_by_climb[trace.exit_climb]
    is_valid = best_score[exit_targets] > best_score[plateau_by_exit]
    valid_plateaus = plateau_by_exit[is_valid]
    exit_climbs = trace.exit_climb[is_valid][np.argsort(valid_plateaus, kind="stable")]
    exit_counts = np.bincount(valid_plateaus, minlength=best_score.size)
    first_exits = np.cumsum(exit_counts) - exit_counts

    end_climb = np.arange(trace.key.size)
    stopped_climbs = np.flatnonzero(exit_counts[plateau_by_climb])
    plateaus = plateau_by_climb[stopped_climbs]
    end_climb[stopped_climbs] = exit_climbs[first_exits[plateaus] + stopped_climbs % exit_counts[plateaus]]
    while (end_climb[end_climb] != end_climb).any():
        end_climb = end_climb[end_climb]
    return end_climb


def _rank_optima(
    problem: Problem, scorer: Scorer, digits: DigitArray, scores: Float64Array, pool: Pool
) -> tuple[Int64Array, Float64Array]:
    """Return the level and the fitness of the (optimum_count, entry_count) ``digits``, by the problem's tie rule."""
    if not problem.is_deterministic_by_construction:
        policies = scorer.convert_to_policies(digits)
        check_reproducible(problem, scorer.sign * scores, lambda rows: policies[rows], pool.progress)
    if problem.has_rounding_error:

        def evaluate_rows(rows: range) -> EvaluationResults:
            """Evaluate some optima again, for their keys and scales."""
            return problem.evaluate_batch(scorer.convert_to_policies(digits[rows.start : rows.stop]))

        batches = split_range(len(digits), problem.batch_size)
        batch_results = pool.map_with_progress("Ranking the optima", "optima", evaluate_rows, batches, len)
        results = EvaluationResults.concatenate(list(batch_results))
        unique_returns = UniqueReturns.from_results(results, lambda rows: digits[rows])
        ordering = build_sample_ordering(problem, [unique_returns], None, pool)
        scores = ordering.compute_scores(results)
    else:
        ordering = problem.build_fitness_ordering([])
    _, rank = np.unique(-scores, return_inverse=True)
    return rank + 1, ordering.convert_to_fitness(scores) + 0.0  # Adding 0.0 converts -0.0 to 0.0.
