"""Evaluates every policy of a lattice of weights. Its levels and, for user code, its digest depend on all of them."""

import shutil
import zipfile
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import cloudpickle

from polyland.array_types import Float64Array, Int64Array
from polyland.errors import SourceError, format_option
from polyland.execution.pool import Pool, split_range
from polyland.problems.reproducibility import check_reproducible
from polyland.problems.rollout.problem import EvaluatedLattice, WeightProblem
from polyland.spaces.indexing import convert_indices_to_digits

_MIN_CHUNK_COUNT = 16
_PICKLE_CHECK_POLICY_COUNT = 2


class _ChunkResult(NamedTuple):
    """The results of a range of policies."""

    fitness: Float64Array
    """Shape (policy_count,)."""
    scale: Float64Array
    """The magnitude that bounds each fitness's rounding error. It is read only if the problem has rounding error."""


@dataclass(frozen=True)
class _ChunkEvaluator:
    """The task for one range of policy indices. It is pickled for a cluster's workers."""

    problem: WeightProblem
    cancellation: Int64Array
    checkpoint_directory: Path | None

    def __call__(self, chunk: range) -> _ChunkResult:
        """Return the results of the policies with the indices ``chunk``, from a checkpoint if there is one."""
        if self.checkpoint_directory is None:
            return self._evaluate_chunk(chunk)
        path = self.checkpoint_directory / f"{chunk.start}-{chunk.stop}.npz"
        result = _read_checkpoint(path)
        if result is None:
            result = self._evaluate_chunk(chunk)
            _write_checkpoint(path, result)
        return result

    def _evaluate_chunk(self, chunk: range) -> _ChunkResult:
        """Roll out the policies with the indices ``chunk``."""
        policies = convert_indices_to_digits(self.problem.space, np.arange(chunk.start, chunk.stop))
        results = self.problem.evaluate_batch(policies, self.cancellation)
        return _ChunkResult(fitness=results.fitness, scale=results.scale)


def _read_checkpoint(path: Path) -> _ChunkResult | None:
    """Read a checkpoint. Return None if it is missing or, by the archive's checksums, incomplete."""
    try:
        with np.load(path) as checkpoint:
            return _ChunkResult(fitness=checkpoint["fitness"], scale=checkpoint["scale"])
    except OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile:
        return None


def _write_checkpoint(path: Path, result: _ChunkResult) -> None:
    """Write the results of one chunk as an ``.npz`` archive."""
    path.parent.mkdir(parents=True, exist_ok=True)
    array_by_key: dict[str, Any] = {"fitness": result.fitness, "scale": result.scale}
    np.savez(path, **array_by_key)


def evaluate_lattice(
    problem: WeightProblem, pool: Pool, cluster_pool: Pool | None = None, checkpoint_directory: Path | None = None
) -> EvaluatedLattice:
    """Evaluate every policy of the lattice. The result is cached in ``problem.evaluated_lattice``.

    Args:
        problem: A problem whose weights lie on a lattice.
        pool: The local threads.
        cluster_pool: If not None, the Dask workers that run the rollouts instead of ``pool``.
        checkpoint_directory: Where finished chunks are saved for a rerun. User code has no checkpoints, because it
            may be edited between runs.

    Raises:
        SourceError: If the returns are not reproducible, or the task cannot be sent to the cluster.
    """
    if problem.evaluated_lattice:
        return problem.evaluated_lattice
    if problem.is_user_code:
        checkpoint_directory = None
    if cluster_pool and not problem.is_deterministic_by_construction:
        _check_pickled_copy(problem)

    local_workers = nullcontext() if cluster_pool else problem.use_workers(pool.worker_count)
    with local_workers:
        fitness, scale = _evaluate_all_policies(problem, cluster_pool or pool, checkpoint_directory)

    if not problem.is_deterministic_by_construction:
        try:
            check_reproducible(problem, fitness, partial(convert_indices_to_digits, problem.space), pool.progress)
        except SourceError:
            # A rerun must not resume from results that cannot be reproduced.
            if checkpoint_directory:
                shutil.rmtree(checkpoint_directory, ignore_errors=True)
            raise
    problem.evaluated_lattice = EvaluatedLattice(problem, fitness, scale)
    return problem.evaluated_lattice


def _evaluate_all_policies(
    problem: WeightProblem, pool: Pool, checkpoint_directory: Path | None
) -> tuple[Float64Array, Float64Array | None]:
    """Return the fitness and, if the problem has rounding error, the scale of every policy, in index order."""
    policy_count = problem.space.size
    chunk_size = min(problem.batch_size, max(1, policy_count // _MIN_CHUNK_COUNT))
    chunks = split_range(policy_count, chunk_size)
    fitness = np.empty(policy_count)
    scale = np.empty(policy_count) if problem.has_rounding_error else None

    evaluator = _ChunkEvaluator(problem, pool.cancellation, checkpoint_directory)
    results = pool.map_with_progress("Evaluating", "policies", evaluator, chunks, len)
    for chunk, result in zip(chunks, results, strict=True):
        fitness[chunk.start : chunk.stop] = result.fitness
        if scale is not None:
            scale[chunk.start : chunk.stop] = result.scale
    return fitness, scale


def _check_pickled_copy(problem: WeightProblem) -> None:
    """Reject a task that cannot be pickled, or whose pickled copy gives other returns, before a cluster runs it."""
    try:
        pickled_copy = cloudpickle.loads(cloudpickle.dumps(problem))
    except Exception as error:  # Pickling may raise any exception.
        raise SourceError(f"This task cannot be pickled for a cluster's workers: {error}", "cluster") from None
    policies = problem.sample_policies(np.random.default_rng(0), _PICKLE_CHECK_POLICY_COUNT)
    copy_fitness = pickled_copy.evaluate_batch(policies).fitness
    original_fitness = problem.evaluate_batch(policies).fitness
    if not np.array_equal(copy_fitness, original_fitness):
        raise SourceError(
            f"A pickled copy of this task gives other returns than the original. Omit {format_option('cluster')}.",
            "cluster",
        )
