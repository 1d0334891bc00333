"""A stored landscape's networks, as arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyland.array_types import Float64Array, Int32Array, Int64Array
from polyland.store import parquet
from polyland.store.catalog import LandscapeSnapshot


@dataclass(frozen=True)
class NetworkArrays:
    """Arrays of shape (network_count + 1,), indexed by network number. The best network is 1, and index 0 is unused."""

    score: Float64Array
    """The fitness, negated if it is minimised. Two levels may share one value."""
    level: Int32Array
    """The fitness rank, with 0 for the best."""
    share: Float64Array
    """The share of all policies."""
    lonns: Int64Array
    """(lonn_count,) the numbers of the LONNs, in increasing order."""

    @classmethod
    def from_snapshot(cls, snapshot: LandscapeSnapshot) -> NetworkArrays:
        """Read the table ``networks``, after verifying its files."""
        paths = snapshot.get_verified_paths("networks")
        fitness, share, is_lonn = parquet.read_columns(paths, "fitness", "share", "is_lonn")
        score = snapshot.manifest.problem.sign * fitness
        tie_key = score
        if snapshot.manifest.has_levels:
            (tie_key,) = parquet.read_columns(paths, "level")
        starts_level = np.append([False, False], tie_key[1:] != tie_key[:-1])
        return cls(
            score=np.append(score[0], score),
            level=np.cumsum(starts_level, dtype=np.int32),
            share=np.append(0, share),
            lonns=np.flatnonzero(is_lonn) + 1,
        )

    @property
    def has_infinite_score(self) -> bool:
        """Whether some policies have the worst infinity, so that differences of fitness are not defined."""
        return bool(np.isinf(self.score[-1]))

    @cached_property
    def normalised_score(self) -> Float64Array:
        """The score mapped to [-1, 0], with 0 for the best, so that neither huge nor tiny values lose digits.

        It is all zeros, and meaningless, if ``has_infinite_score``.
        """
        if self.has_infinite_score:
            return np.zeros(self.score.size)
        best_score = self.score[1]
        score_range = best_score - self.score[-1]
        return np.asarray((self.score - best_score) / (score_range or 1))
