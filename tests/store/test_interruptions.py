"""``rename``, ``copy`` and ``tag`` lose nothing, whichever of their file-system steps fails or is their last."""

import errno
import itertools
import os
import shutil
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest

from polyland import PolylandError, Warehouse
from tests import faults

FILE_SYSTEM_STEPS = [
    (os, "fsync"),
    (os, "mkdir"),
    (os, "rename"),
    (os, "replace"),
    (os, "rmdir"),
    (os, "unlink"),
    (shutil, "copyfile"),
    (Path, "touch"),
    (Path, "write_text"),
]


def run_with_failing_step(run_command, warehouse, failing_index):
    """Run a command whose step ``failing_index`` raises OSError.

    Returns:
        A copy of the warehouse just before that step, as a kill would leave it. None if there are fewer steps.
    """
    step_indices = itertools.count()
    killed_warehouses = []

    def add_failure(function):
        def fail_or_call(*arguments, **keywords):
            if next(step_indices) == failing_index:
                killed_warehouses.append(faults.copy_warehouse(warehouse))
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            return function(*arguments, **keywords)

        return fail_or_call

    with pytest.MonkeyPatch.context() as patch, suppress(OSError, PolylandError):
        for owner, name in FILE_SYSTEM_STEPS:
            patch.setattr(owner, name, add_failure(getattr(owner, name)))
        run_command(warehouse)
    return next(iter(killed_warehouses), None)


@pytest.mark.parametrize("scenario_name", ["rename", "copy", "tag"])
def test_interruption_at_each_step_leaves_old_or_new_state(scenario_name, tmp_path, monkeypatch):
    monkeypatch.setattr(faults, "SMALL_LANDSCAPE_COUNT", 2)
    monkeypatch.setattr(os, "fsync", mock.Mock())
    scenario = faults.SCENARIOS[scenario_name]
    initial_warehouse = Warehouse(tmp_path / "initial")
    scenario.prepare_warehouse(initial_warehouse)
    completed_warehouse = faults.copy_warehouse(initial_warehouse)
    scenario.run_command(completed_warehouse)
    old_state = faults.read_landscape_states(initial_warehouse)
    new_state = faults.read_landscape_states(completed_warehouse)
    expected_paths = faults.list_relative_paths(completed_warehouse)

    state_names = set()
    for failing_index in itertools.count():
        failed_warehouse = faults.copy_warehouse(initial_warehouse)
        killed_warehouse = run_with_failing_step(scenario.run_command, failed_warehouse, failing_index)
        if killed_warehouse is None:
            break
        for warehouse in (killed_warehouse, failed_warehouse):
            state_names.add(faults.classify_state(faults.read_landscape_states(warehouse), old_state, new_state))
            scenario.run_command(warehouse)
            assert faults.read_landscape_states(warehouse) == new_state, failing_index
        assert faults.list_relative_paths(killed_warehouse) == expected_paths, failing_index
    assert state_names == {"old", "partial", "new"}
