"""Compiles kernels on a second core. numba compiles on one thread at a time, so that needs another process."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import numpy as np

from polyland.array_types import BoolArray
from polyland.execution.pool import Pool, open_thread_pool
from polyland.execution.processes import run_in_subprocess
from polyland.execution.resources import Resources
from polyland.kernels.behaviours.branch_and_bound import search_subtree
from polyland.kernels.behaviours.non_neutral_neighbours import flag_better_neighbours
from polyland.kernels.behaviours.tree import NO_SLOT, update_smallest_members
from polyland.kernels.cancellation import NO_CANCELLATION
from polyland.kernels.compiler import is_cache_empty
from polyland.kernels.episodes.returns import allocate_evaluation_workspace, evaluate_policy_batch
from polyland.kernels.episodes.traversal import KernelModel
from polyland.kernels.optimum.depth_first import resume_search
from polyland.kernels.results import EvaluationResults
from polyland.problems.tabular.problem import TabularProblem
from polyland.readers.maps.worlds import build_vacuum_world
from polyland.routes.behaviours.components import LeafComponents
from polyland.routes.behaviours.tree import BehaviourTree, allocate_tree
from polyland.routes.optimum.root import solve_root


def precompile_in_background(resources: Resources) -> AbstractContextManager[object]:
    """Return a context during which a subprocess fills the cache of the kernels that the behaviours route needs last.

    If the subprocess fails, they are compiled at their first call.
    """
    if resources.thread_count > 1 and is_cache_empty(flag_better_neighbours):
        return run_in_subprocess(contract_minimal_tree)
    return nullcontext()


@contextmanager
def precompile_summit_kernels(environment: TabularProblem, pool: Pool) -> Iterator[None]:
    """Share the compilation of the first summit with a subprocess. The search is to run inside this context.

    The subprocess compiles the evaluation and the contraction, while this process compiles the bound and the search.
    """
    if pool.worker_count == 1 or not is_cache_empty(search_subtree):
        yield
        return
    with run_in_subprocess(partial(_compile_summit_kernels, environment.evaluator.model)) as finished_steps:
        solve_root(environment)
        next(finished_steps, None)
        yield
        next(finished_steps, None)


def precompile_optimum_kernels(environment: TabularProblem, pool: Pool) -> None:
    """Before the first search for an optimum, compile the bound here while a subprocess compiles the evaluation."""
    if pool.worker_count == 1 or not is_cache_empty(resume_search):
        return
    with run_in_subprocess(partial(_compile_summit_kernels, environment.evaluator.model)) as finished_steps:
        _ = solve_root(environment).policies
        next(finished_steps, None)


def _compile_summit_kernels(model: KernelModel) -> Iterator[None]:
    """Compile the evaluation of ``model``, and then what processes the leaves of a search. Yield after each."""
    no_policies = np.empty((0, model.entry_count), np.uint8)
    no_results = EvaluationResults.allocate(0, model.has_rounding_error)
    evaluate_policy_batch(model, allocate_evaluation_workspace(model), no_policies, no_results, NO_CANCELLATION)
    yield
    _decode_minimal_stream()
    contract_minimal_tree()
    yield


def _decode_minimal_stream() -> None:
    """Build the tree of a leaf stream that has one leaf, and find its smallest member."""
    stream = np.array([~0, 0], np.int32)
    tree = BehaviourTree.from_leaf_stream(build_vacuum_world(), stream, np.ones(1, bool))
    policies = tree.get_digits(range(1), 0)
    update_smallest_members(policies, np.zeros(1, np.int32), policies.copy())


def contract_minimal_tree() -> BoolArray:
    """Contract a tree of one node and one level, and return whether each component has a better neighbour.

    The tree is filled in by hand, because the main process compiles the kernels that build one.
    """
    environment = build_vacuum_world()
    leaf_count = max(environment.space.radices)
    arrays = allocate_tree(environment.space, leaf_count=leaf_count, node_count=1)
    arrays.child[:] = ~np.arange(leaf_count)
    arrays.entry[0] = 0
    arrays.node_slot[0] = NO_SLOT
    arrays.sparse_leaf_slot[0] = 0
    tree = BehaviourTree(environment.evaluator.model, arrays)
    level = np.zeros(leaf_count + 1, np.int32)
    level[-1] = 1  # The sentinel leaf.
    with open_thread_pool(Resources(workers=1)) as pool:
        return LeafComponents(tree, level, part_size=leaf_count, pool=pool).flag_better_neighbours()
