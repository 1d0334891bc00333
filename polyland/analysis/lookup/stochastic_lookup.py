"""The fitness, regret and network of stochastic policies on a stored landscape."""

from typing import NamedTuple

from polyland.analysis.lookup.fitness_lookup import NO_NETWORK, FitnessLookup, PolicyRanking
from polyland.analysis.stochastic.optima import compute_regret, read_stochastic_reference
from polyland.array_types import Float64Array
from polyland.problems.stochastic.evaluator import StochasticEvaluator
from polyland.problems.tabular.problem import TabularProblem
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection


class StochasticRanking(NamedTuple):
    """The rank of a batch of stochastic policies."""

    ranking: PolicyRanking
    regret_reference: str
    """The class of the policy that the regret is against, and whether that is proven optimal."""


def rank_stochastic_policies(
    connection: Connection,
    snapshot: LandscapeSnapshot,
    environment: TabularProblem,
    evaluator: StochasticEvaluator,
    policies: Float64Array,
) -> StochasticRanking:
    """Rank the (policy_count, entry_count, action_count) ``policies``. A point of the lattice gets its network."""
    ranking = PolicyRanking.allocate_unknown(len(policies))
    if snapshot.manifest.coverage.has_networks:
        is_on_lattice, digits = evaluator.actions.match_letters(policies)
        ranking.assign_rows(is_on_lattice, FitnessLookup(snapshot, environment).rank_policies(connection, digits))
    is_unranked = ranking.network == NO_NETWORK
    ranking.fitness[is_unranked] = evaluator.compute_fitness(policies[is_unranked])

    reference = read_stochastic_reference(snapshot, environment)
    if reference is None:
        ranking.regret[:] = float("nan")
        return StochasticRanking(ranking, "stochastic, unknown")
    ranking.regret[:] = compute_regret(ranking.fitness, reference, evaluator.sign)
    return StochasticRanking(ranking, "stochastic, proven" if reference.is_proven else "stochastic, not proven")
