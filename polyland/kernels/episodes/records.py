"""Evaluates a range of policy indices, and run-length encodes the results.

Policies that agree on the entries which one of them reads have the same result. So within a block of indices, one
evaluation serves as the representative of all the equivalent policies. The policies of a block share their leading
entries, and a block is small enough to stay in the processor's cache.

Example: with 2 actions and 3 entries, if policy 000 reads only the middle entry, it represents 000, 001, 100 and 101.
Those are runs of length 2, repeated along one free entry.
"""

from typing import NamedTuple

import numpy as np

from polyland.array_types import AnyArray, DigitArray, Int32Array, Int64Array, IntegerArray
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX
from polyland.kernels.compiler import compile_inline, compile_kernel
from polyland.kernels.episodes.returns import evaluate_policy, is_entry_read, report_progress
from polyland.kernels.episodes.traversal import KernelModel, RolloutWorkspace
from polyland.kernels.results import EvaluationResults

_NO_REPRESENTATIVE = -1


class BlockCache(NamedTuple):
    """The results of one block of policy indices. An offset is an index relative to the start of the block.

    A free entry varies within the block, was not read by the latest evaluation, and precedes an entry that was.
    """

    radix: Int64Array  # (entry_count,)
    policy: DigitArray  # (entry_count,) the latest policy evaluated
    free_stride: Int64Array  # (entry_count,) by free entry: the change of index per unit of its digit
    free_digit: Int64Array  # (entry_count,) by free entry: a mixed-radix counter
    free_max_digit: Int64Array  # (entry_count,) by free entry
    representative: Int32Array  # (block_size,) the offset of an equivalent, evaluated policy, or _NO_REPRESENTATIVE
    results: EvaluationResults  # (block_size,) filled at the offsets of the representatives


def allocate_block_cache(radices: tuple[int, ...], block_size: int, has_rounding_error: bool) -> BlockCache:
    """Return a cache for blocks of ``block_size`` indices, which must be a product of trailing ``radices``."""
    entry_count = len(radices)
    return BlockCache(
        radix=np.array(radices),
        policy=np.empty(entry_count, np.uint8),
        free_stride=np.empty(entry_count, np.int64),
        free_digit=np.empty(entry_count, np.int64),
        free_max_digit=np.empty(entry_count, np.int64),
        representative=np.empty(block_size, np.int32),
        results=EvaluationResults.allocate(block_size, has_rounding_error),
    )


@compile_inline
def _evaluate_representative(
    model: KernelModel, workspace: RolloutWorkspace, cache: BlockCache, policy_index: int, offset: int
) -> tuple[int, int]:
    """Evaluate the policy ``policy_index`` into row ``offset`` of the cache, and list its free entries there.

    Returns:
        The length of each run of equivalent policies, and the number of free entries along which the run repeats.
    """
    for entry in range(model.entry_count - 1, -1, -1):
        policy_index, digit = divmod(policy_index, cache.radix[entry])
        cache.policy[entry] = digit
    evaluate_policy(model, workspace, cache.policy, cache.results, offset)

    run_length = 1
    free_count = 0
    stride = 1
    entry = model.entry_count - 1
    while stride < cache.representative.size:
        radix = cache.radix[entry]
        if not is_entry_read(workspace, entry):
            if run_length == stride:  # No later entry was read either.
                run_length *= radix
            else:
                cache.free_stride[free_count] = stride
                cache.free_digit[free_count] = 0
                cache.free_max_digit[free_count] = radix - 1
                free_count += 1
        stride *= radix
        entry -= 1
    return run_length, free_count


@compile_inline
def _assign_representative(cache: BlockCache, representative: int, run_length: int, free_count: int) -> None:
    """Assign ``representative`` to one run for each combination of the digits of the free entries."""
    run_start = representative
    while True:
        for offset in range(run_start, run_start + run_length):
            # An unsigned index spares numba's check for negative indices, so that the loop vectorises.
            cache.representative[np.uint64(offset)] = representative
        free_index = 0
        while free_index < free_count and cache.free_digit[free_index] == cache.free_max_digit[free_index]:
            cache.free_digit[free_index] = 0
            run_start -= cache.free_max_digit[free_index] * cache.free_stride[free_index]
            free_index += 1
        if free_index == free_count:
            return
        cache.free_digit[free_index] += 1
        run_start += cache.free_stride[free_index]


@compile_inline
def _resolve_run(
    model: KernelModel, workspace: RolloutWorkspace, cache: BlockCache, block_start: int, offset: int
) -> tuple[int, int]:
    """Return the representative and the length of the run at ``offset``. Evaluate its policy unless it is cached.

    ``block_start`` is the policy index of offset 0, at which the cache still holds the previous block.
    """
    block_size = cache.representative.size
    if offset == 0 or cache.representative[offset] < 0:
        run_length, free_count = _evaluate_representative(model, workspace, cache, block_start + offset, offset)
        if offset == 0 and run_length < block_size:
            cache.representative[:] = _NO_REPRESENTATIVE
        if free_count:
            _assign_representative(cache, offset, run_length, free_count)
        return offset, run_length
    representative = cache.representative[offset]
    run_length = 1
    while offset + run_length < block_size and cache.representative[np.uint64(offset + run_length)] == representative:
        run_length += 1
    return representative, run_length


@compile_kernel
def fill_runs(
    model: KernelModel,
    workspace: RolloutWorkspace,
    cache: BlockCache,
    first_index: int,
    policy_count: int,
    run_starts: Int64Array,
    results: EvaluationResults,
    cancellation: Int64Array,
) -> int:
    """Evaluate consecutive policies as runs, of which each has another result than the run before it.

    Args:
        model: any model.
        workspace: from ``allocate_evaluation_workspace``.
        cache: from ``allocate_block_cache``.
        first_index: the index of the first policy, a multiple of the block size.
        policy_count: a multiple of the block size.
        run_starts: (policy_count,) output: the first index of each run, relative to ``first_index``.
        results: (policy_count,) output, by run.
        cancellation: if its flag is set, the remaining policies are skipped.

    Returns:
        The number of runs.
    """
    block_size = cache.representative.size
    cached_results = cache.results
    run_count = 0
    for block_offset in range(0, policy_count, block_size):
        offset = 0
        while offset < block_size and not cancellation[CANCEL_FLAG_INDEX]:
            representative, run_length = _resolve_run(model, workspace, cache, first_index + block_offset, offset)
            fitness = cached_results.fitness[representative]
            completed = cached_results.completed[representative]
            last_run = run_count - 1
            is_new_run = (
                run_count == 0 or fitness != results.fitness[last_run] or completed != results.completed[last_run]
            )
            if model.has_rounding_error:
                key = cached_results.key[representative]
                scale = cached_results.scale[representative]
                results.key[run_count] = key
                results.scale[run_count] = scale
                is_new_run |= key != results.key[last_run] or scale != results.scale[last_run]
                report_progress(model, cancellation, run_length)
            if is_new_run:
                run_starts[run_count] = block_offset + offset
                results.fitness[run_count] = fitness
                results.completed[run_count] = completed
                run_count += 1
            offset += run_length
    return run_count


@compile_kernel
def expand_runs_into(run_bounds: IntegerArray, run_values: AnyArray, first_row: int, output: AnyArray) -> None:
    """Decode a slice of a run-length encoded column.

    Args:
        run_bounds: (run_count + 1,) the first row of each run, then the row count.
        run_values: (run_count,).
        first_row: the row of the column that ``output[0]`` receives.
        output: receives ``output.size`` consecutive rows.
    """
    # Binary search for the run that contains first_row.
    run = 0
    end_run = run_values.size
    while end_run - run > 1:
        middle_run = (run + end_run) // 2
        if run_bounds[middle_run] <= first_row:
            run = middle_run
        else:
            end_run = middle_run

    filled_count = 0
    while filled_count < output.size:
        segment = output[filled_count : run_bounds[run + 1] - first_row]
        value = run_values[run]
        for index in range(segment.size):
            segment[index] = value
        filled_count += segment.size
        run += 1


@compile_kernel
def fill_consecutive_indices(first_index: int, output: IntegerArray) -> None:
    """Fill the one-dimensional ``output`` with ``first_index``, ``first_index + 1`` and so on."""
    for row in range(output.size):
        output[row] = first_index + row
