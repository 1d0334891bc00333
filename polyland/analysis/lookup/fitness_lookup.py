"""The fitness, level and network of given policies on a stored landscape.

There is one tie rule: a policy whose level is stored gets that level's stored fitness, whether the policy is read
from the tables or evaluated again. A level that is not stored (below a floor, or in an estimated landscape) has no
canonical float, but within one batch, and among the calls of ``get_fitness``, its policies all get the same one.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from polyland.analysis.lookup.level_matcher import LevelMatcher
from polyland.analysis.lookup.records import RecordTable
from polyland.analysis.optimisation.optimum import read_optimum
from polyland.array_types import AnyArray, BoolArray, DigitArray, Float64Array, Int64Array, PolicyArray
from polyland.arrow_arrays import convert_to_numpy, create_table
from polyland.errors import StoreError
from polyland.problems.description import NK_KIND
from polyland.problems.problem import Problem, evaluate_fitness
from polyland.problems.tabular.problem import TabularProblem
from polyland.spaces.codec import is_digit_array
from polyland.spaces.indexing import convert_digits_to_indices
from polyland.spaces.policy_columns import format_policy_column
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection, load_sql
from polyland.store.networks import NetworkArrays
from polyland.store.scans import build_table_scan
from polyland.store.schema import VIEWS
lazy from polyland.analysis.lookup.weights import match_lattice_points, restore_weight_problem
lazy from polyland.analysis.structure.policy_records import PolicyRecords
lazy from polyland.problems.nk import NK
lazy from polyland.problems.rollout.problem import WeightProblem

NO_NETWORK = 0
NO_INDEX = -1


class PolicyRanking(NamedTuple):
    """The rank of each policy of a batch. Every array has the shape (policy_count,)."""

    fitness: Float64Array
    """NaN for a policy that a table does not contain."""
    regret: Float64Array
    """The difference from the optimum, or NaN if that is unknown."""
    better_share: Float64Array
    """The share of the space that is strictly better, or NaN if the policy is in no stored network."""
    network: Int64Array
    """From 1, or ``NO_NETWORK``."""
    is_lonn: BoolArray
    likely_lonn: Int64Array
    """The LONN in which hill climbing most probably ends, or ``NO_NETWORK`` if that is unknown."""
    lonn_probability: Float64Array
    """The probability of that, or NaN."""

    @classmethod
    def allocate_unknown(cls, policy_count: int) -> PolicyRanking:
        """Return a ranking in which every value is unknown."""
        return cls(
            fitness=np.full(policy_count, np.nan),
            regret=np.full(policy_count, np.nan),
            better_share=np.full(policy_count, np.nan),
            network=np.full(policy_count, NO_NETWORK, np.int64),
            is_lonn=np.zeros(policy_count, bool),
            likely_lonn=np.full(policy_count, NO_NETWORK, np.int64),
            lonn_probability=np.full(policy_count, np.nan),
        )

    def assign_rows(self, mask: BoolArray, source: PolicyRanking) -> None:
        """Overwrite the rows that ``mask`` selects with the rows of ``source``, in order."""
        for column, source_column in zip(self, source, strict=True):
            column[mask] = source_column


class FitnessLookup:
    """Looks up policies on one snapshot of a landscape. It reads each table only when it first needs it.

    There are two access paths. ``rank_policies`` and the ``query_`` methods join one batch to the stored tables in
    SQL, and do not load the records. ``get_fitness`` and ``get_batch_fitness`` work in memory, for repeated calls.

    Args:
        snapshot: The landscape.
        environment: The result of ``snapshot.load_environment()``.
    """

    def __init__(self, snapshot: LandscapeSnapshot, environment: TabularProblem | None) -> None:
        self._snapshot = snapshot
        self._manifest = snapshot.manifest
        self._description = snapshot.manifest.problem
        self._environment = environment
        self._has_networks = snapshot.manifest.coverage.has_networks
        self._uses_records = environment is None and snapshot.manifest.has_records
        self._members: PolicyRecords | None = None

    @cached_property
    def networks(self) -> NetworkArrays:
        """The stored networks. The landscape must have them."""
        return NetworkArrays.from_snapshot(self._snapshot)

    @cached_property
    def network_fitness(self) -> Float64Array:
        """The fitness by network number. It is empty if the landscape has only estimates."""
        if not self._has_networks:
            return np.zeros(0)
        return np.asarray(self._description.sign * self.networks.score + 0.0)  # Adding 0.0 converts -0.0 to 0.0.

    @cached_property
    def level_fitness(self) -> Float64Array:
        """The distinct fitness values of the stored levels, in ascending order."""
        return np.unique(self.network_fitness)

    @cached_property
    def records(self) -> RecordTable:
        """The stored records, in memory. The landscape must have them."""
        return RecordTable.from_snapshot(self._snapshot)

    def preload_tables(self) -> None:
        """Read every table that ``get_fitness`` needs, so that a writer can later replace the files."""
        _ = self.level_fitness
        if self._uses_records:
            _ = self.records

    def load_policy_records(self) -> PolicyRecords:
        """Read and return the network of every policy, from which ``get_batch_fitness`` then takes its results.

        The landscape must have records and no floor, and must not be a ranked table.
        """
        self._members = PolicyRecords.read(self._snapshot)
        return self._members

    def get_fitness(self, policy: PolicyArray) -> float:
        """Return the fitness of the (entry_count,) digits or weights, or NaN if a table does not contain the policy.

        Raises:
            StoreError: The policy must be evaluated, and the problem cannot be restored.
        """
        policies = policy[None]
        if not is_digit_array(policies):
            is_lattice_point, digits = match_lattice_points(self._description, policies)
            if is_lattice_point.all():
                policies = digits
        if self._uses_records and is_digit_array(policies):
            return float(self.records.get_fitness(policies)[0])
        return float(self._evaluate_on_stored_levels(policies)[0])

    def get_batch_fitness(self, digits: DigitArray) -> Float64Array:
        """Return the fitness of the (policy_count, entry_count) ``digits``. A table must contain all of them."""
        if self._members is not None:
            rows = convert_digits_to_indices(self._description.space, digits)
            if self._members.indices is not None:
                rows = np.searchsorted(self._members.indices, rows)
            return np.asarray(self.network_fitness[self._members.network[rows]], np.float64)
        if self._uses_records:
            return self.records.get_fitness(digits)
        if self._has_networks:
            return self._evaluate_on_stored_levels(digits)
        return self._evaluate_on_batch_levels(digits)

    def rank_policies(self, connection: Connection, policies: PolicyArray) -> PolicyRanking:
        """Return the fitness, regret, share of better policies and network of each policy in a batch.

        Args:
            connection: The connection that runs the joins. It needs no views.
            policies: uint8 digits or float64 weights, of shape (policy_count, entry_count). Weights that equal a
                point of the lattice are ranked as that point. Other weights get only a fitness.

        Raises:
            StoreError: A table is corrupt, or a policy must be evaluated and the problem cannot be restored.
        """
        if not len(policies):
            return PolicyRanking.allocate_unknown(0)
        if is_digit_array(policies):
            return self._rank_digits(connection, policies)
        return self._rank_weights(connection, policies)

    def query_policy_indices(self, connection: Connection, digits: DigitArray) -> Int64Array:
        """Return the ``policy_index`` of each row of ``digits``, in a landscape that has records.

        In a ranked table it is the rank, or ``NO_INDEX`` if the table does not contain the policy.
        """
        space = self._description.space
        if not self._description.is_ranked:
            return convert_digits_to_indices(space, digits)
        policy_texts = format_policy_column(space, digits)
        rows, ranks = self._join_keys(connection, "policies", "lookup/ranks_by_policy", policy_texts)
        policy_indices = np.full(len(digits), NO_INDEX, np.int64)
        policy_indices[rows] = ranks
        return policy_indices

    def query_record_fitness(self, connection: Connection, policy_indices: Int64Array) -> Float64Array:
        """Return the stored fitness for each of ``policy_indices``, or NaN if it has no record."""
        fitness = np.full(len(policy_indices), np.nan)
        if self._manifest.has_records:
            rows, stored_fitness = self._join_keys(connection, "policies", "lookup/fitness_by_index", policy_indices)
            fitness[rows] = stored_fitness
        return fitness

    def _rank_weights(self, connection: Connection, weights: Float64Array) -> PolicyRanking:
        """Rank the points of the lattice as digits, and evaluate the other rows."""
        ranking = PolicyRanking.allocate_unknown(len(weights))
        is_lattice_point, digits = match_lattice_points(self._description, weights)
        if len(digits):
            ranking.assign_rows(is_lattice_point, self._rank_digits(connection, digits))
        if not is_lattice_point.all():
            off_lattice_weights = weights[~is_lattice_point]
            if self._has_networks:
                ranking.fitness[~is_lattice_point] = self._evaluate_on_stored_levels(off_lattice_weights)
            else:
                ranking.fitness[~is_lattice_point] = self._evaluate_on_batch_levels(off_lattice_weights)
        return ranking

    def _rank_digits(self, connection: Connection, digits: DigitArray) -> PolicyRanking:
        """Rank a non-empty batch of digits."""
        ranking = PolicyRanking.allocate_unknown(len(digits))
        optimum: float | None
        if self._has_networks:
            self._fill_from_tables(connection, digits, ranking)
            optimum = self._description.sign * self.networks.score[1]
        else:
            ranking.fitness[:] = self._evaluate_on_batch_levels(digits)
            optimum, _ = read_optimum(self._snapshot)
        if optimum is not None:
            # An optimal policy is not subtracted, since the optimum may be infinite.
            differs = ranking.fitness != optimum
            ranking.regret[:] = 0.0
            ranking.regret[differs] = self._description.sign * (optimum - ranking.fitness[differs])
        return ranking

    def _fill_from_tables(self, connection: Connection, digits: DigitArray, ranking: PolicyRanking) -> None:
        """Fill every column of ``ranking`` except the regret. A policy below the floor gets only a fitness."""
        if self._manifest.has_records:
            policy_indices = self.query_policy_indices(connection, digits)
            rows, network_numbers = self._join_keys(connection, "members", "lookup/networks_by_index", policy_indices)
        else:
            assert self._environment is not None
            patterns = self._environment.evaluator.compute_patterns(digits)
            texts = format_policy_column(self._description.space, patterns)
            rows, network_numbers = self._join_keys(connection, "behaviours", "lookup/networks_by_pattern", texts)

        networks = self.networks
        levels = networks.level[network_numbers]
        # Networks are numbered from the best, so those that are strictly better than a level are a prefix.
        better_network_counts = np.searchsorted(networks.level[1:], levels)
        ranking.fitness[rows] = self.network_fitness[network_numbers]
        ranking.better_share[rows] = np.cumsum(networks.share)[better_network_counts]
        ranking.network[rows] = network_numbers
        ranking.is_lonn[rows] = np.isin(network_numbers, networks.lonns)
        self._fill_likely_lonns(connection, digits, ranking)

        unmatched_rows = np.flatnonzero(ranking.network == NO_NETWORK)
        if not unmatched_rows.size:
            return
        if self._uses_records:
            ranking.fitness[unmatched_rows] = self.query_record_fitness(connection, policy_indices[unmatched_rows])
        else:
            ranking.fitness[unmatched_rows] = self._evaluate_on_batch_levels(digits[unmatched_rows])

    def _fill_likely_lonns(self, connection: Connection, digits: DigitArray, ranking: PolicyRanking) -> None:
        """Fill where hill climbing ends. In a LONN, and in a landscape that has only one, that needs no analysis."""
        has_network = ranking.network != NO_NETWORK
        lonns = self.networks.lonns
        if lonns.size == 1:
            ranking.likely_lonn[has_network] = lonns[0]
            ranking.lonn_probability[has_network] = 1.0
            return
        ranking.likely_lonn[ranking.is_lonn] = ranking.network[ranking.is_lonn]
        ranking.lonn_probability[ranking.is_lonn] = 1.0

        open_rows = np.flatnonzero(has_network & ~ranking.is_lonn)
        if open_rows.size and "attraction" in self._manifest.tables:
            indices = self.query_policy_indices(connection, digits[open_rows])
            rows, lonn, probability = self._join_keys(connection, "attraction", "lookup/likely_lonns_by_index", indices)
            ranking.likely_lonn[open_rows[rows]] = lonn
            ranking.lonn_probability[open_rows[rows]] = probability

    def _join_keys(
        self, connection: Connection, table_name: str, query_name: str, keys: Int64Array | pa.Array
    ) -> list[AnyArray]:
        """Run ``sql/<query_name>.sql``, which joins ``keys`` to a stored table.

        Returns:
            The indices of the keys that have a match, in any order, and then each further column of the query.
        """
        connection.register("requested", create_table({"request_index": np.arange(len(keys)), "lookup_key": keys}))
        view = VIEWS[table_name]
        self._snapshot.get_verified_paths(table_name)  # It raises an error if a file is corrupt.
        scan_query = build_table_scan([self._snapshot], [table_name], view.stored_columns or view.columns)
        query = f"WITH stored_rows AS NOT MATERIALIZED ({scan_query}) FROM ({load_sql(query_name)})"
        matches = connection.sql(query).to_arrow_table()
        return [convert_to_numpy(column.combine_chunks()) for column in matches.columns]

    def _evaluate_on_stored_levels(self, policies: PolicyArray) -> Float64Array:
        """Evaluate ``policies``, and replace each float by the stored fitness of its level, if there is one."""
        return self._level_matcher.evaluate_policies(self._get_problem(policies), policies)

    def _evaluate_on_batch_levels(self, policies: PolicyArray) -> Float64Array:
        """Evaluate ``policies`` whose levels are not stored, and tie them as a landscape of only these would."""
        return evaluate_fitness(self._get_problem(policies), policies)

    def _get_problem(self, policies: PolicyArray) -> Problem:
        """Return the problem that evaluates the dtype of ``policies``."""
        if self._environment is not None:
            return self._environment
        return self._lattice_problem if is_digit_array(policies) else self._continuous_problem

    @cached_property
    def _level_matcher(self) -> LevelMatcher:
        """The tie rule for evaluated policies."""
        return LevelMatcher(self._manifest, self.level_fitness)

    @cached_property
    def _lattice_problem(self) -> Problem:
        """The restored NK or rollout problem, which takes digits."""
        if self._description.kind == NK_KIND:
            return NK.from_description(self._description)
        return self._restore_problem()

    @cached_property
    def _continuous_problem(self) -> Problem:
        """The restored rollout problem without its lattice, which takes real weights."""
        problem = self._restore_problem()
        problem.lattice_resolution = 0
        return problem

    def _restore_problem(self) -> WeightProblem:
        """Return a new instance of the landscape's rollout problem, or raise ``StoreError``."""
        problem = restore_weight_problem(self._snapshot) if self._description.kind == "weights" else None
        if problem is None:
            raise StoreError(
                f"'{self._snapshot.name}' was computed by code that is not stored, so no other policy can be evaluated."
            )
        return problem
