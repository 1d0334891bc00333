"""The behaviours route: evaluate each pattern once, and contract the patterns to components."""

from collections.abc import Iterator
from dataclasses import replace
from typing import override

import numpy as np

from polyland.array_types import CountArray, DigitArray, Float64Array, Int64Array, IntegerArray
from polyland.arrow_arrays import Columns
from polyland.errors import SettingError
from polyland.execution.pool import Pool
from polyland.kernels.behaviours.long_policies import NO_LEAF, find_smallest_leaves
from polyland.kernels.behaviours.tree import update_smallest_members
from polyland.kernels.constants import WILDCARD
from polyland.problems.problem import Problem
from polyland.problems.tabular.problem import TabularProblem, get_tabular_problem
from polyland.routes import sizes
from polyland.routes.behaviours.affordability import build_tree_if_compressible, build_tree_if_small
from polyland.routes.behaviours.components import DEFAULT_PART_SIZE, LeafComponents
from polyland.routes.behaviours.leaves import ScoredLeaves, score_leaves
from polyland.routes.behaviours.long_policies import encode_long_patterns
from polyland.routes.behaviours.precompilation import precompile_summit_kernels
from polyland.routes.behaviours.summit import SummitSearch
from polyland.routes.behaviours.tables import store_behaviours, store_leaf_members
from polyland.routes.behaviours.tree import BehaviourTree
from polyland.routes.route import Components, Contraction, Route, RouteContext, RouteScope
from polyland.routes.work import count_affordable_behaviours
from polyland.spaces.indexing import view_as_byte_strings
from polyland.store.files import FilesByTable

_QUICK_SEARCH_TASK_COUNT = 48
"""A search is split into tasks on one thread. For a short search, a finer split takes longer than the tasks do."""
_QUICK_SERIAL_SEARCH_WORK = 3 * 10**6
"""This also bounds the work of each attempt to split."""


class BehavioursRoute(Route):
    """The route that evaluates each behaviour once. It takes only tabular environments."""

    tree: BehaviourTree
    """The complete tree or, with a floor, that of the summit."""

    def __init__(self, problem: Problem, scope: RouteScope, pool: Pool) -> None:
        """Build the behaviour tree. If ``scope`` sets no limit, a tree that is too large gets an automatic floor.

        Raises:
            SettingError: If ``problem`` is not a tabular environment, or no policy reaches the floor.
            TooManyBehavioursError: If the tree exceeds its limit.
        """
        environment = get_tabular_problem(problem)
        if environment is None:
            raise SettingError(f"A {problem.kind} has no episodes to branch on, so it needs its records.", "route")
        self.problem = environment
        self.floor = scope.floor
        self._environment = environment
        self._summit_leaves: ScoredLeaves | None = None

        if scope.floor is None:
            complete_tree = _build_complete_tree(environment, scope, pool)
            if complete_tree is not None:
                self.tree = complete_tree
                return

        with precompile_summit_kernels(environment, pool):
            summit = SummitSearch(environment, _limit_floor_search(environment, scope, pool))
            if scope.floor is None:
                self.floor = summit.find_lowest_floor()
                # The scope's checkpoint directory belongs to its floor, so an automatic floor has none.
                self._summit_leaves = summit.find_leaves(self.floor, scope.max_behaviours)
            else:
                self._summit_leaves = summit.find_leaves(scope.floor, scope.max_behaviours, scope.checkpoint_directory)
        self.tree = self._summit_leaves.tree

    @override
    def contract_landscape(self, context: RouteContext) -> Contraction:
        leaves = self._summit_leaves
        if leaves is None:  # A complete tree is scored only now, because some callers need only the tree.
            leaves = score_leaves(self._environment, self.tree, context.pool)
        return BehavioursContraction(leaves, context)


class BehavioursContraction(Contraction):
    """The components of a scored behaviour tree. A component's score is its negated level.

    ``LeafComponents`` numbers the components in tree order. This class renumbers them by their smallest members.
    """

    def __init__(self, leaves: ScoredLeaves, context: RouteContext) -> None:
        self._leaves = leaves
        self._context = context
        # A part must hold the longest chain of nodes. Otherwise each leaf beside the chain would be a component, and
        # need memory for its own smallest member.
        default_part_size = max(DEFAULT_PART_SIZE, 2 * sum(leaves.environment.space.radices))
        part_size = context.part_size or default_part_size
        self._components = LeafComponents(leaves.tree, leaves.level, part_size, context.pool)
        self._pattern_runs = encode_long_patterns(leaves.environment.space, leaves.tree, context.pool.limits)
        self._smallest_members = self._find_smallest_members()
        """In tree order."""

        members_as_bytes = view_as_byte_strings(self._smallest_members)
        self._order = np.argsort(members_as_bytes, kind="stable")
        """By this class's number of a component, its number in tree order."""
        self._inverse_order = np.empty_like(self._order)
        self._inverse_order[self._order] = np.arange(self._order.size)

    @override
    def iterate_edges(self) -> Iterator[Columns]:
        yield {
            "source": self._inverse_order[self._components.edge_source],
            "target": self._inverse_order[self._components.edge_target],
        }

    @override
    def collect_components(self) -> Components:
        order = self._order
        size, completing_count = self._count_policies()
        level = self._leaves.level[self._components.first_leaf[order]]
        return Components(
            score=-level.astype(float),
            size=size[order],
            completing_count=completing_count[order] if self._leaves.environment.completes else None,
            has_better=self._components.flag_better_neighbours()[order],
        )

    @override
    def convert_to_fitness(self, scores: Float64Array) -> Float64Array:
        level = -scores.astype(np.int64)
        return self._leaves.level_fitness[level]

    @override
    def get_smallest_members(self, components: Int64Array) -> Columns:
        return {"representative": self._leaves.format_patterns(self._smallest_members[self._order[components]])}

    @override
    def store_tables(self, component_network: IntegerArray) -> FilesByTable:
        context = self._context
        leaf_component = self._components.leaf_component
        network_in_tree_order = component_network[self._inverse_order].astype(np.int32)
        tables: FilesByTable = {}
        if "behaviours" in context.requested_tables:
            tables |= store_behaviours(self._leaves, leaf_component, network_in_tree_order, self._pattern_runs, context)
        if "members" in context.requested_tables:
            tables |= store_leaf_members(self._leaves, network_in_tree_order[leaf_component], context)
        return tables

    def _find_smallest_members(self) -> DigitArray:
        """Return the smallest policy of each component, in tree order, with shape (component_count, entry_count)."""
        tree = self._leaves.tree
        if self._pattern_runs is not None:
            smallest_leaf = np.full(self._components.component_count, NO_LEAF)
            find_smallest_leaves(self._pattern_runs, self._components.leaf_component, smallest_leaf)
            return tree.get_digits(smallest_leaf, 0)
        # The wildcard is the largest byte, so any policy replaces it.
        smallest_members = np.full((self._components.component_count, tree.model.entry_count), WILDCARD, np.uint8)
        chunk_policies = self._context.pool.map(lambda chunk: tree.get_digits(chunk, 0), tree.leaf_chunks)
        for chunk, policies in zip(tree.leaf_chunks, chunk_policies, strict=True):
            component = self._components.leaf_component[chunk.start : chunk.stop]
            update_smallest_members(policies, component, smallest_members)
        return smallest_members

    def _count_policies(self) -> tuple[CountArray, CountArray]:
        """Return each component's number of policies and of completing policies, in tree order."""
        pattern_sizes = self._leaves.pattern_sizes
        dtype = sizes.get_count_dtype(self._leaves.environment.space.size)
        size, completing_count = np.zeros((2, self._components.component_count), dtype)
        tree = self._leaves.tree
        has_runs = self._pattern_runs is not None
        chunks = [range(tree.leaf_count)] if has_runs else tree.leaf_chunks
        for keys, pattern_counts in self._context.pool.map(self._count_patterns, chunks):
            component, size_class = np.divmod(keys // 2, pattern_sizes.class_count)
            is_completing = keys % 2 == 1
            if has_runs:
                groups, policy_counts = pattern_sizes.sum_groups(
                    2 * component + is_completing, size_class, pattern_counts
                )
                component = groups // 2
                is_completing = groups % 2 == 1
            else:
                policy_counts = pattern_sizes.count_policies(size_class, pattern_counts, dtype)
            np.add.at(size, component, policy_counts)
            np.add.at(completing_count, component[is_completing], policy_counts[is_completing])
        return size, completing_count

    def _count_patterns(self, chunk: range) -> tuple[Int64Array, Int64Array]:
        """Group the leaves of ``chunk`` by the key ``2 * (component * class_count + size class) + completed``.

        Returns:
            The distinct keys, and the number of leaves that have each.
        """
        rows = slice(chunk.start, chunk.stop)
        keys = self._components.leaf_component[rows].astype(np.int64)
        keys *= 2 * self._leaves.pattern_sizes.class_count
        keys += self._leaves.packed_class[rows]
        return np.unique(keys, return_counts=True)


def find_optimal_patterns(environment: TabularProblem, max_behaviours: int, pool: Pool) -> list[str]:
    """Return the patterns of the best fitness, for a landscape that has no stored behaviours.

    Raises:
        TooManyBehavioursError: If the complete tree has more than ``max_behaviours`` leaves.
    """
    tree = BehaviourTree.from_environment(environment, max_behaviours, pool)
    leaves = score_leaves(environment, tree, pool)
    patterns = []
    for chunk in tree.leaf_chunks:
        is_optimal = leaves.level[chunk.start : chunk.stop] == 0
        optimal_digits = tree.get_digits(chunk, WILDCARD)[is_optimal]
        patterns.extend(leaves.format_patterns(optimal_digits).to_pylist())
    return patterns


def _build_complete_tree(environment: TabularProblem, scope: RouteScope, pool: Pool) -> BehaviourTree | None:
    """Build the complete tree. Past an explicit ``max_behaviours`` this raises; past the default it returns None."""
    if scope.max_behaviours is not None:
        return BehaviourTree.from_environment(environment, scope.max_behaviours, pool)
    max_behaviours = _limit_by_work(pool.limits.default_max_behaviours, environment, scope)
    tree = build_tree_if_small(environment, max_behaviours, pool)
    if tree is None:
        return build_tree_if_compressible(environment, max_behaviours, pool)
    return tree


def _limit_floor_search(environment: TabularProblem, scope: RouteScope, pool: Pool) -> Pool:
    """Return ``pool`` with smaller limits on the automatic floor, if the scope limits the work and has no floor."""
    if scope.max_work is None or scope.floor is not None:
        return pool
    limits = pool.limits
    quick_limits = replace(
        limits,
        automatic_floor_leaves=_limit_by_work(limits.automatic_floor_leaves, environment, scope),
        search_task_count=min(limits.search_task_count, _QUICK_SEARCH_TASK_COUNT),
        serial_search_work=min(limits.serial_search_work, _QUICK_SERIAL_SEARCH_WORK),
    )
    return replace(pool, limits=quick_limits)


def _limit_by_work(behaviour_count: int, environment: TabularProblem, scope: RouteScope) -> int:
    """Return ``behaviour_count``, reduced to the number of behaviours that fit the scope's work, if it limits that."""
    if scope.max_work is None:
        return behaviour_count
    return min(behaviour_count, count_affordable_behaviours(environment, scope.max_work))
