"""The records of a stored landscape in memory, for look-ups without SQL."""

from dataclasses import dataclass

import numpy as np

from polyland.array_types import AnyArray, DigitArray, Float64Array, FloatArray, Int64Array
from polyland.spaces.indexing import convert_digits_to_indices, view_as_byte_strings
from polyland.spaces.space import Space
from polyland.store import parquet
from polyland.store.catalog import LandscapeSnapshot


@dataclass(frozen=True)
class RecordTable:
    """The fitness of every stored policy, in ascending order of policy."""

    space: Space
    fitness: FloatArray
    """Of shape (row_count,)."""
    indices: Int64Array | None
    """The (row_count,) policy indices, or the ranks in a ranked table. None if the row number is the policy index."""
    digits: DigitArray | None
    """The (row_count, entry_count) policies of a ranked table, whose space is too large to index. Else None."""

    @classmethod
    def from_snapshot(cls, snapshot: LandscapeSnapshot) -> RecordTable:
        """Read the records of a landscape that has them."""
        problem = snapshot.manifest.problem
        paths = snapshot.get_verified_paths("policies")
        (fitness,) = parquet.read_columns(paths, "fitness")
        indices = None
        if not problem.is_complete:
            (stored_indices,) = parquet.read_columns(paths, "policy_index")
            indices = stored_indices.astype(np.int64, copy=False)
        digits = parquet.read_policy_digits(problem.space, paths) if problem.is_ranked else None
        return cls(space=problem.space, fitness=fitness, indices=indices, digits=digits)

    def get_fitness(self, policies: DigitArray) -> Float64Array:
        """Return the fitness of the (policy_count, entry_count) ``policies``, with NaN for those without a record."""
        stored_keys: AnyArray
        keys: AnyArray
        if self.digits is not None:
            stored_keys = view_as_byte_strings(self.digits)
            keys = view_as_byte_strings(policies)
        elif self.indices is not None:
            stored_keys = self.indices
            keys = convert_digits_to_indices(self.space, policies)
        else:
            return self.fitness[convert_digits_to_indices(self.space, policies)].astype(np.float64)

        # Without the last key, the result is a valid row even for a policy above all stored ones.
        rows = stored_keys[:-1].searchsorted(keys)
        fitness = self.fitness[rows].astype(np.float64)
        fitness[stored_keys[rows] != keys] = np.nan
        return fitness
