"""Solves a plateau by a sparse factorisation, which suits one of few dimensions, where iteration converges slowly.

Example: a square plateau of side n takes about n iterations, and its factors have about n^2 log n entries.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from polyland.array_types import Float64Array
from polyland.execution.pool import Pool, split_range
from polyland.kernels.basins.lumping import LumpedChain

_MAX_FACTOR_ENTRIES = 1 << 27
_COLUMNS_PER_TASK = 16


class BlockSystem:
    """The matrix D - A of one block of ``chain``, as in ``polyland.kernels.basins.absorption``."""

    def __init__(self, chain: LumpedChain, block: int) -> None:
        first_class, stop_class = chain.block_offsets[block : block + 2].tolist()
        offsets = chain.transition_offsets[first_class : stop_class + 1]
        transitions = slice(offsets[0], offsets[-1])
        arrays = (chain.move_count[transitions].astype(float), chain.target[transitions], offsets - offsets[0])
        moves = sparse.csr_array(arrays, shape=(stop_class - first_class, stop_class))
        self._matrix = sparse.diags_array(moves.sum(axis=1)) - moves[:, first_class:]

    def predict_work(self, column_count: int) -> float:
        """Return the operations of a solve with banded factors, which a fill-reducing order improves on.

        It is infinite if those factors would be too large.
        """
        position = np.argsort(reverse_cuthill_mckee(self._matrix.tocsr(), symmetric_mode=True))
        entries = self._matrix.tocoo()
        bandwidth = int(np.abs(position[entries.row] - position[entries.col]).max())
        factor_entry_count = position.size * bandwidth
        if factor_entry_count > _MAX_FACTOR_ENTRIES:
            return np.inf
        return float(factor_entry_count * (bandwidth + 2 * column_count))

    def solve(self, values: Float64Array, pool: Pool) -> None:
        """Overwrite ``values`` (class_count, column_count) with (D - A)^-1 ``values``."""
        # The matrix is diagonally dominant, so the diagonal pivots are stable.
        options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        factors = pool.run_task(lambda: splu(self._matrix.tocsc(), **options))
        for columns in split_range(values.shape[1], _COLUMNS_PER_TASK):
            block = values[:, columns.start : columns.stop]
            block[:] = factors.solve(block)
