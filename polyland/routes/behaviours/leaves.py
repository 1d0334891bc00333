"""The leaves of a behaviour tree, scored: the level, the completion and the size of each."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from polyland.array_types import AnyArray, BoolArray, DigitArray, Float64Array, Int64Array, IntegerArray, UInt8Array
from polyland.execution.pool import Pool, split_range
from polyland.kernels.constants import WILDCARD
from polyland.kernels.results import EvaluationResults
from polyland.problems.fitness_ordering import UniqueReturns
from polyland.problems.tabular.problem import TabularProblem
from polyland.routes.behaviours.long_policies import evaluate_leaves, has_long_resumable_rollouts
from polyland.routes.behaviours.tree import BehaviourTree
from polyland.routes.sizes import PatternSizes
from polyland.run_length import find_run_starts
from polyland.spaces.policy_columns import format_policy_column
from polyland.spaces.space import Space

_BYTE_VALUE_COUNT = 256
_MIN_STOCHASTIC_TASK_COUNT = 16
"""A stochastic evaluation is slow, so even a small tree is split into about this many tasks."""


@dataclass(frozen=True)
class ScoredLeaves:
    """A behaviour tree, with the fitness, the completion and the size of each leaf."""

    environment: TabularProblem
    tree: BehaviourTree
    level_fitness: Float64Array  # (level_count,) best first
    level: IntegerArray  # (leaf_count + 1,) from 0 for the best. The last is the sentinel leaf's, which is level_count
    pattern_sizes: PatternSizes
    packed_class: IntegerArray  # (leaf_count,) 2 * size class + completed

    def format_patterns(self, digits: DigitArray) -> pa.Array:
        """Return patterns or policies, of shape (row_count, entry_count), as a column of text."""
        return format_policy_column(self.environment.space, digits)


class _DictionaryEncoding(NamedTuple):
    """An array with few distinct values, in little memory."""

    values: AnyArray  # the distinct values, ascending
    example_rows: Int64Array  # by distinct value: a row that has it
    codes: IntegerArray  # by row: the index of its value

    @classmethod
    def from_array(cls, array: AnyArray, code_buffer: UInt8Array | None = None) -> _DictionaryEncoding:
        """Encode ``array``. If the codes fit in a byte they are stored in ``code_buffer``, which has the same size.

        The buffers of all chunks are slices of one large array. Unlike many small arrays, it is returned to the
        operating system when it is freed.
        """
        sorted_array = np.sort(array)
        values = sorted_array[find_run_starts(sorted_array)]
        codes = np.searchsorted(values, array)
        example_rows = np.empty(values.size, np.int64)
        example_rows[codes] = np.arange(array.size)
        if code_buffer is None or values.size > _BYTE_VALUE_COUNT:
            return cls(values, example_rows, codes.astype(np.min_scalar_type(values.size)))
        code_buffer[:] = codes
        return cls(values, example_rows, code_buffer)


class _ChunkBuffers(NamedTuple):
    """Arrays of shape (leaf_count,), in which each task fills the slice of its chunk."""

    completed: BoolArray
    result_codes: UInt8Array
    size_codes: UInt8Array


class _ScoredChunk(NamedTuple):
    """The evaluation of a range of leaves, dictionary-encoded."""

    leaves: range
    distinct_results: EvaluationResults
    result_codes: IntegerArray  # by leaf: its row in distinct_results
    negated_size_keys: _DictionaryEncoding  # negated so that, with a single radix, the sizes ascend
    unique_returns: UniqueReturns | None  # None if the floats have no rounding error


def score_leaves(
    environment: TabularProblem, tree: BehaviourTree, pool: Pool, floor: float | None = None
) -> ScoredLeaves:
    """Evaluate one policy of each leaf of ``tree``. ``floor`` is the one to which the tree was pruned, if any."""
    result_codes, size_codes = np.empty((2, tree.leaf_count), np.uint8)
    buffers = _ChunkBuffers(completed=np.empty(tree.leaf_count, bool), result_codes=result_codes, size_codes=size_codes)
    if floor is None and has_long_resumable_rollouts(environment):
        results, size_keys = evaluate_leaves(environment, tree, pool)
        chunks = [_encode_chunk(range(tree.leaf_count), results, size_keys, None, buffers)]
    else:
        chunk_size = tree.chunk_size
        if not tree.model.is_deterministic:
            chunk_size = min(chunk_size, tree.leaf_count // _MIN_STOCHASTIC_TASK_COUNT + 1)
        task = partial(_score_chunk, environment, tree, buffers, pool.cancellation)
        leaf_ranges = split_range(tree.leaf_count, chunk_size)
        chunks = list(pool.map_with_progress("Scoring behaviours", "behaviours", task, leaf_ranges, len))

    level_fitness, level = _assign_levels(environment, tree.leaf_count, chunks, pool, floor)
    pattern_sizes, packed_class = _assign_size_classes(environment.space, tree, chunks)
    packed_class <<= 1
    packed_class |= buffers.completed
    return ScoredLeaves(
        environment=environment,
        tree=tree,
        level_fitness=level_fitness,
        level=level,
        pattern_sizes=pattern_sizes,
        packed_class=packed_class,
    )


def _score_chunk(
    environment: TabularProblem, tree: BehaviourTree, buffers: _ChunkBuffers, cancellation: Int64Array, leaves: range
) -> _ScoredChunk:
    """Evaluate the smallest member of each of ``leaves``, and fill their slice of ``buffers``."""
    policies, size_keys = tree.decode_leaves(leaves, wildcard_digit=0)
    results = environment.evaluator.evaluate_batch(policies, cancellation)
    unique_returns = None
    if tree.model.has_rounding_error:
        unique_returns = UniqueReturns.from_results(results, lambda selected_rows: policies[selected_rows])
    return _encode_chunk(leaves, results, size_keys, unique_returns, buffers)


def _encode_chunk(
    leaves: range,
    results: EvaluationResults,
    size_keys: Int64Array,
    unique_returns: UniqueReturns | None,
    buffers: _ChunkBuffers,
) -> _ScoredChunk:
    """Dictionary-encode the ``results`` and ``size_keys`` of ``leaves``, into their slice of ``buffers``."""
    rows = slice(leaves.start, leaves.stop)
    buffers.completed[rows] = results.completed
    result_keys = results.fitness if unique_returns is None else results.key
    encoded_results = _DictionaryEncoding.from_array(result_keys, buffers.result_codes[rows])
    return _ScoredChunk(
        leaves=leaves,
        distinct_results=results.select_rows(encoded_results.example_rows),
        result_codes=encoded_results.codes,
        negated_size_keys=_DictionaryEncoding.from_array(-size_keys, buffers.size_codes[rows]),
        unique_returns=unique_returns,
    )


def _assign_levels(
    environment: TabularProblem, leaf_count: int, chunks: list[_ScoredChunk], pool: Pool, floor: float | None
) -> tuple[Float64Array, IntegerArray]:
    """Return ``ScoredLeaves.level_fitness`` and ``ScoredLeaves.level``."""
    unique_returns = (chunk.unique_returns for chunk in chunks if chunk.unique_returns is not None)
    ordering = environment.build_fitness_ordering(unique_returns, pool.map_with_progress, floor)
    # A loss is a negated score, so that the best level sorts first.
    chunk_losses = list(pool.map(lambda chunk: -ordering.compute_scores(chunk.distinct_results), chunks))
    level_losses = np.unique(np.concatenate(chunk_losses))
    level_count = level_losses.size
    # Each dtype costs the kernels another compilation, so only a huge tree gets the narrow one.
    is_compact = leaf_count > pool.limits.compact_level_threshold and level_count < _BYTE_VALUE_COUNT
    level_dtype: type[np.integer[Any]] = np.uint8 if is_compact else np.int32
    level = np.full(leaf_count + 1, level_count, level_dtype)
    for chunk, losses in zip(chunks, chunk_losses, strict=True):
        level[chunk.leaves.start : chunk.leaves.stop] = np.searchsorted(level_losses, losses)[chunk.result_codes]
    return ordering.convert_to_fitness(-level_losses), level


def _assign_size_classes(
    space: Space, tree: BehaviourTree, chunks: list[_ScoredChunk]
) -> tuple[PatternSizes, IntegerArray]:
    """Return the size classes, and each leaf's class in an unsigned dtype that has one spare bit."""
    classes = _DictionaryEncoding.from_array(np.concatenate([chunk.negated_size_keys.values for chunk in chunks]))
    dtype = np.min_scalar_type(2 * classes.values.size)
    leaf_class = np.empty(tree.leaf_count, dtype)
    for chunk in chunks:
        class_by_code = np.searchsorted(classes.values, chunk.negated_size_keys.values).astype(dtype)
        leaf_class[chunk.leaves.start : chunk.leaves.stop] = class_by_code[chunk.negated_size_keys.codes]

    radices = sorted(set(space.radices))
    if len(radices) == 1:
        # A size key is then the number of fixed entries.
        return PatternSizes(radices, space.length + classes.values[:, np.newaxis]), leaf_class
    # Otherwise it is a hash, so the wildcards are counted in one leaf of each class.
    example_leaves = np.concatenate([chunk.leaves.start + chunk.negated_size_keys.example_rows for chunk in chunks])
    wildcard_counts = _count_wildcards(space, tree, radices, example_leaves[classes.example_rows])
    return PatternSizes(radices, wildcard_counts), leaf_class


def _count_wildcards(space: Space, tree: BehaviourTree, radices: list[int], leaves: Int64Array) -> Int64Array:
    """Return, with shape (leaves.size, len(radices)), each leaf's number of wildcard entries of each radix."""
    entry_has_radix = np.equal.outer(space.radices, radices).astype(np.int32)
    counts = []
    for batch in np.array_split(leaves, leaves.size // tree.chunk_size + 1):
        is_wildcard = tree.get_digits(batch, WILDCARD) == WILDCARD
        counts.append(is_wildcard @ entry_has_radix)
    return np.concatenate(counts).astype(np.int64)
