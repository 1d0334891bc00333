"""The basins of best-improvement hill climbing, which breaks ties uniformly and ends in a LONN.

Hill climbing is an absorbing Markov chain. Its rows are lumped to classes that have equal futures, and it is solved
plateau by plateau in the order of fitness. In this module LONNs are counted from 0, and they are the first classes.

Example: on the line 2, 0, 2 the middle policy ends in either LONN with probability 0.5, so each basin has the expected
size 1.5.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse

from polyland.analysis.structure.errors import AnalysisLimitError
from polyland.analysis.structure.neighbourhoods import Neighbourhoods, group_rows
from polyland.analysis.structure.policy_records import PolicyRecords
from polyland.array_types import Float64Array, Int32Array, Int64Array
from polyland.execution.pool import Pool, split_range
from polyland.kernels.basins import absorption as solver
from polyland.kernels.basins.lumping import UNASSIGNED, LumpedChain, LumpingWorkspace, lump_rows
from polyland.store.networks import NetworkArrays
lazy from polyland.analysis.structure.direct_solver import BlockSystem

_WORK_PER_CLASS = 8
"""The cost of the vector operations of one conjugate gradient iteration, relative to that of a transition."""
_NOT_CONVERGED_REASON = "The solver did not converge on a plateau."


class Basins:
    """Lumps the chain and computes the expected basin sizes on construction, and the probabilities on request.

    Attributes:
        row_class: (row_count,) each row's class.
        lonn_members: The rows of the LONNs, sorted by LONN.
        expected_size: (lonn_count,) the sum over all policies of the probability of ending in each LONN.

    Raises:
        AnalysisLimitError: If the chain exceeds ``Limits.max_basin_transitions``, or its solver does not converge.
    """

    def __init__(self, records: PolicyRecords, networks: NetworkArrays, pool: Pool) -> None:
        self._pool = pool
        self.lonn_count = networks.lonns.size
        self.neighbourhoods = Neighbourhoods(records, pool.limits.max_listed_moves)
        class_by_network = np.full(networks.level.size, UNASSIGNED, np.int32)
        class_by_network[networks.lonns] = np.arange(self.lonn_count)
        self.row_class: Int32Array = class_by_network[records.network]
        lonn_rows = np.flatnonzero(self.row_class != UNASSIGNED).astype(np.int32)
        self.lonn_members: Int32Array = lonn_rows[group_rows(self.row_class[lonn_rows], self.lonn_count).rows]

        self._chain = self._lump_rows(records, networks)
        self.class_count = self._chain.plateau_size.size
        self._block_size = np.diff(self._chain.block_offsets)
        self._iteration_count = np.zeros(self._block_size.size, np.int64)
        self.expected_size = self._compute_expected_sizes()

    def _lump_rows(self, records: PolicyRecords, networks: NetworkArrays) -> LumpedChain:
        """Fill ``row_class``, and return the chain of the classes."""
        members = group_rows(records.network, networks.level.size)
        max_degree = self.neighbourhoods.max_degree
        max_transition_count = self._pool.limits.max_basin_transitions
        capacity = min(max_transition_count, records.row_count * max_degree) + max_degree
        chain = _allocate_chain(records.row_count, self.lonn_count, capacity)
        workspace = _allocate_lumping_workspace(records.row_count, int(np.diff(members.offsets).max()), max_degree)
        level = networks.level[records.network]

        def lump_all_rows(rows: range) -> bool:
            """Run the kernel, which counts its progress in the token."""
            graph = self.neighbourhoods.graph
            return lump_rows(graph, members, level, self.row_class, chain, workspace, self._pool.cancellation)

        all_rows = [range(records.row_count)]
        (is_complete,) = self._pool.map_with_progress("Lumping equal futures", "policies", lump_all_rows, all_rows, len)
        if not is_complete:
            raise AnalysisLimitError(f"The basin Markov chain exceeds {max_transition_count:,} transient transitions.")
        class_count, block_count = chain.counts
        return chain._replace(
            block_offsets=chain.block_offsets[: block_count + 1],
            transition_offsets=chain.transition_offsets[: class_count + 1],
            plateau_size=chain.plateau_size[:class_count],
        )

    def _compute_expected_sizes(self) -> Float64Array:
        """Send the rows of every class through the chain. This also measures the solver's iterations."""
        mass = np.bincount(self.row_class, minlength=self.class_count).astype(float)
        workspace = _allocate_solver_workspace(int(self._block_size.max()), 1)
        arguments = (self._chain, self.lonn_count, mass, self._iteration_count, workspace, self._pool.cancellation)
        with self._pool.progress("Solving for the basin sizes", None, ""):
            has_converged = self._pool.run_task(partial(solver.propagate_mass, *arguments))
        if not has_converged:
            raise AnalysisLimitError(_NOT_CONVERGED_REASON)
        return mass[: self.lonn_count].copy()

    def compute_probabilities(self) -> sparse.csr_array:
        """Return (class_count, lonn_count) each positive probability that a row of a class ends in a LONN.

        Raises:
            AnalysisLimitError: If their count exceeds ``Limits.max_attraction_probabilities``, or the predicted work
                exceeds ``Limits.max_lon_work``. Both are known before any probability is computed.
        """
        absorption = self._allocate_absorption()
        first_class = self._chain.block_offsets[:-1]
        column_count = np.diff(absorption.offsets)[first_class]
        transition_count = np.diff(self._chain.transition_offsets[self._chain.block_offsets])
        block_work = column_count * self._iteration_count * (transition_count + _WORK_PER_CLASS * self._block_size)
        system_by_block = self._select_direct_solves(block_work, column_count)
        total_work = block_work.sum(dtype=float)
        if total_work > self._pool.limits.max_lon_work:
            raise AnalysisLimitError(
                f"{self.lonn_count:,} LONNs share {self.class_count - self.lonn_count:,} classes of policies, "
                "which is past the limit for the probabilities of hill climbing."
            )
        self._solve_blocks(absorption, block_work, system_by_block)

        np.clip(absorption.probability, solver.MIN_PROBABILITY, 1, out=absorption.probability)
        arrays = (absorption.probability, absorption.lonn, absorption.offsets.astype(np.int32))
        probabilities = sparse.csr_array(arrays, shape=(self.class_count, self.lonn_count))
        probabilities.sort_indices()
        return probabilities

    def _select_direct_solves(self, block_work: Int64Array, column_count: Int64Array) -> dict[int, BlockSystem]:
        """Return the large blocks that a factorisation solves faster, and lower their ``block_work`` to its work."""
        limits = self._pool.limits
        is_slow = (block_work > limits.basin_work_per_task) & (
            self._iteration_count >= limits.min_factorised_iterations
        )
        system_by_block = {}
        for block in np.flatnonzero(is_slow).tolist():
            system = BlockSystem(self._chain, block)
            direct_work = system.predict_work(int(column_count[block]))
            if direct_work < block_work[block]:
                system_by_block[block] = system
                # The block must stay too large for a batch.
                block_work[block] = max(direct_work, limits.basin_work_per_task + 1)
        return system_by_block

    def _allocate_absorption(self) -> solver.Absorption:
        """Find the LONNs that each class reaches, and return the matrix with only the rows of the LONNs filled."""
        lonn_count = self.lonn_count
        max_count = self._pool.limits.max_attraction_probabilities
        offsets = np.empty(self.class_count + 1, np.int64)
        offsets[: lonn_count + 1] = np.arange(lonn_count + 1)
        lonn = np.empty(lonn_count + min(max_count, self.class_count * lonn_count), np.int32)
        lonn[:lonn_count] = np.arange(lonn_count)
        last_block = np.zeros(lonn_count + self.class_count, np.int64)
        arguments = (self._chain, lonn_count, offsets, lonn, last_block, self._pool.cancellation)
        task = partial(solver.find_reachable_lonns, *arguments)
        with self._pool.progress("Finding the LONNs that each policy reaches", None, ""):
            is_complete = self._pool.run_task(task)
        if not is_complete:
            raise AnalysisLimitError(f"Hill climbing has more than {max_count:,} probabilities, which is the limit.")
        probability = np.zeros(offsets[-1])
        probability[:lonn_count] = 1
        return solver.Absorption(offsets, lonn[: offsets[-1]], probability)

    def _solve_blocks(
        self, absorption: solver.Absorption, block_work: Int64Array, system_by_block: dict[int, BlockSystem]
    ) -> None:
        """Solve the blocks in order: the small ones in batches, and each large one by itself."""
        work_per_task = self._pool.limits.basin_work_per_task
        work_before = np.append(0, block_work.cumsum())
        column_by_lonn = np.empty(self.lonn_count, np.int64)
        first_block = self.lonn_count
        with self._pool.progress("Solving for the probabilities", int(work_before[-1]), "operations") as advance:
            while first_block < block_work.size:
                stop_block = int(np.searchsorted(work_before, work_before[first_block] + work_per_task, "right")) - 1
                if stop_block > first_block:
                    max_size = int(self._block_size[first_block:stop_block].max())
                    workspace = _allocate_solver_workspace(max_size, solver.MAX_LANE_COUNT)
                    buffers = (column_by_lonn, workspace, self._pool.cancellation)
                    if not solver.solve_blocks(self._chain, first_block, stop_block, absorption, *buffers):
                        raise AnalysisLimitError(_NOT_CONVERGED_REASON)
                    advance(int(work_before[stop_block] - work_before[first_block]))
                    first_block = stop_block
                    continue
                solver.sum_exit_probabilities(self._chain, first_block, absorption, column_by_lonn)
                for finished_share in self._solve_large_block(
                    absorption, first_block, system_by_block.get(first_block)
                ):
                    advance(int(finished_share * block_work[first_block]))
                first_block += 1

    def _solve_large_block(
        self, absorption: solver.Absorption, block: int, system: BlockSystem | None
    ) -> Iterator[float]:
        """Solve a block whose right-hand sides are filled, with ``system`` or else by iteration on all threads.

        Yields:
            The share of its columns in each finished task.
        """
        first_class = self._chain.block_offsets[block]
        start, end = absorption.offsets[first_class : first_class + 2].tolist()
        column_count = end - start
        if system is not None:
            values = absorption.probability[start : start + column_count * self._block_size[block]]
            system.solve(values.reshape(-1, column_count), self._pool)
            yield 1.0
            return

        def solve_columns(entries: range) -> int:
            """Solve the columns that start at ``entries``, and return the count of iterations."""
            columns = solver.BlockColumns(absorption.probability[entries.start :], column_count, len(entries))
            workspace = _allocate_solver_workspace(int(self._block_size[block]), len(entries))
            return solver.solve_block(self._chain, block, columns, workspace, self._pool.cancellation)

        columns_per_worker = math.ceil(column_count / self._pool.worker_count)
        tasks = split_range(end, min(solver.MAX_LANE_COUNT, columns_per_worker), start)
        for entries, iteration_count in zip(tasks, self._pool.map(solve_columns, tasks), strict=True):
            if iteration_count == solver.NOT_CONVERGED:
                raise AnalysisLimitError(_NOT_CONVERGED_REASON)
            yield len(entries) / column_count


def _allocate_chain(row_count: int, lonn_count: int, transition_capacity: int) -> LumpedChain:
    """Return a chain that holds the LONNs. Its arrays are of the largest possible size, but untouched."""
    block_offsets = np.empty(row_count + 1, np.int64)
    block_offsets[: lonn_count + 1] = np.arange(lonn_count + 1)
    return LumpedChain(
        counts=np.array([lonn_count, lonn_count], np.int64),
        block_offsets=block_offsets,
        transition_offsets=np.zeros(row_count + 1, np.int64),
        target=np.empty(transition_capacity, np.int32),
        move_count=np.empty(transition_capacity, np.int32),
        plateau_size=np.zeros(row_count, np.int32),
    )


def _allocate_lumping_workspace(row_count: int, max_network_size: int, max_degree: int) -> LumpingWorkspace:
    """Return the buffers of ``lump_rows``."""
    return LumpingWorkspace(
        neighbours=np.empty(max_degree, np.int32),
        transition_by_class=np.zeros(row_count, np.int64),
        class_table=np.zeros(2 << (row_count - 1).bit_length(), np.int32),
        plateau=np.empty(max_network_size, np.int32),
        colour=np.empty(max_network_size, np.int32),
        colour_table=np.empty(2 << (max_network_size - 1).bit_length(), np.int32),
        signature=np.empty(max_network_size, np.uint64),
        representative=np.empty(max_network_size, np.int32),
    )


def _allocate_solver_workspace(block_size: int, lane_count: int) -> Float64Array:
    """Return the workspace of ``solve_block``."""
    size_per_lane = block_size * solver.VECTOR_COUNT + solver.SCALAR_COUNT
    return np.empty(size_per_lane * lane_count + block_size * solver.WEIGHT_COUNT)
