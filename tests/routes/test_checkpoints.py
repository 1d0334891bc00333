"""The checkpoints from which an interrupted search for a summit resumes."""

import math

import numpy as np
import pytest

from polyland import Warehouse
from polyland.kernels.behaviours import branch_and_bound as kernels
from polyland.limits import Limits
from polyland.routes.behaviours.checkpoints import BranchAndBoundResult, load_checkpoint, save_checkpoint
from tests.helpers import create_open_grid

RESULT = BranchAndBoundResult(
    stream=np.array([~0, 1, 258], np.int32),
    leaf_count=1,
    work=48,
    best_pruned_bound=-math.inf,
    score=-2.5,
    policy=np.array([1, 2], np.uint8),
)


class CountingKernel:
    """Wraps the search kernel. It counts the tasks of parallel searches, and can interrupt one as Ctrl-C would."""

    def __init__(self, kernel):
        self.kernel = kernel
        self.task_count = 0
        self.interrupted_task = None

    def __call__(self, model, bounds, state, task, output, cancellation):
        if task.prefix.size > 0:
            self.task_count += 1
            if self.task_count == self.interrupted_task:
                raise KeyboardInterrupt
        return self.kernel(model, bounds, state, task, output, cancellation)


def test_interrupted_ingest_resumes_from_intact_checkpoints(tmp_path, monkeypatch):
    limits = Limits(serial_search_leaves=0, search_task_count=64, checkpoint_after_seconds=-1)
    warehouse = Warehouse(tmp_path, workers=1, limits=limits)
    grid = create_open_grid(7)
    kernel = CountingKernel(kernels.search_subtree)
    monkeypatch.setattr(kernels, "search_subtree", kernel)

    kernel.interrupted_task = 40
    with pytest.raises(KeyboardInterrupt):
        warehouse.ingest(grid, "resumed", floor=12)
    checkpoint_paths = sorted(tmp_path.rglob("*.npz"))
    assert len(checkpoint_paths) >= 39
    checkpoint_paths[0].write_bytes(b"truncated")

    kernel.interrupted_task = None
    kernel.task_count = 0
    landscape = warehouse.ingest(grid, "resumed", floor=12)
    resumed_task_count = kernel.task_count
    kernel.task_count = 0
    warehouse.ingest(grid, "uninterrupted", floor=12)

    assert len(landscape.behaviours) == math.comb(12, 6)
    assert kernel.task_count - resumed_task_count == len(checkpoint_paths) - 1
    assert list(tmp_path.rglob("*.npz")) == []


def test_load_checkpoint_returns_saved_result(tmp_path):
    path = tmp_path / "new-directory" / "0.npz"
    save_checkpoint(path, RESULT)
    np.testing.assert_equal(load_checkpoint(path)._asdict(), RESULT._asdict())


def test_load_checkpoint_treats_positional_keys_as_absent(tmp_path):
    path = tmp_path / "0.npz"
    np.savez(path, *RESULT)
    assert load_checkpoint(path) is None


def test_load_checkpoint_returns_none_for_missing_file(tmp_path):
    assert load_checkpoint(tmp_path / "0.npz") is None
