"""The result of a branch-and-bound search, and the checkpoint file from which a rerun resumes it."""

import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polyland.array_types import DigitArray, Int32Array

_UNREADABLE_CHECKPOINT_ERRORS = (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile)


class BranchAndBoundResult(NamedTuple):
    """The leaves that a search kept. Without any, ``score`` and ``policy`` are undefined."""

    stream: Int32Array
    """The leaf stream, as ``polyland.kernels.behaviours.branch_and_bound`` defines it."""
    leaf_count: int
    work: int
    best_pruned_bound: float
    """The best bound among the pruned branches. Any floor above it keeps no further leaf."""
    score: float
    """The score of the worst leaf."""
    policy: DigitArray
    """(entry_count,) a member of that leaf."""


def save_checkpoint(path: Path, result: BranchAndBoundResult) -> None:
    """Write ``result`` to the ``.npz`` file ``path``, and create its directory if necessary."""
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(
        path,
        stream=result.stream,
        leaf_count=result.leaf_count,
        work=result.work,
        best_pruned_bound=result.best_pruned_bound,
        score=result.score,
        policy=result.policy,
    )


def load_checkpoint(path: Path) -> BranchAndBoundResult | None:
    """Return the result in ``path``, or None if the file is absent, corrupt or lacks a key.

    The archive's checksums detect a file that was written only in part.
    """
    try:
        with np.load(path) as archive:
            return BranchAndBoundResult(
                stream=archive["stream"],
                leaf_count=int(archive["leaf_count"]),
                work=int(archive["work"]),
                best_pruned_bound=float(archive["best_pruned_bound"]),
                score=float(archive["score"]),
                policy=archive["policy"],
            )
    except _UNREADABLE_CHECKPOINT_ERRORS:
        return None
