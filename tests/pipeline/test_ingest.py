"""What an ingest adds, repairs, resumes or rejects."""

import errno
import os
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

from polyland import Environment, PolylandError, PolylandWarning, StoreError, Warehouse
from polyland.kernels.episodes.records import expand_runs_into
from polyland.limits import Limits
from polyland.pipeline.plan import plan_ingest
from polyland.routes.records.partitions import Partitions
from polyland.store import writing
from tests.helpers import open_temporary_warehouse, read_directory_contents, read_view

MAZE_POLICY_COUNT = 3**8
INVALID_NAMES = ("../x", "/x", "a/b", "a\\b", "..", ".x", "", "a\nb", "x" * 300)


def list_verification_errors(warehouse):
    """Return the failed checks of the only landscape in ``warehouse``."""
    (result,) = warehouse.verify()
    return result.faults


def run_before_first_lock(monkeypatch, action):
    """Run ``action`` as a concurrent writer would: after an ingest has planned, and before it takes the lock."""
    lock_landscape = writing.lock_landscape

    def run_action_then_lock(*arguments):
        monkeypatch.setattr(writing, "lock_landscape", lock_landscape)
        action()
        return lock_landscape(*arguments)

    monkeypatch.setattr(writing, "lock_landscape", run_action_then_lock)


@pytest.mark.parametrize("options", [{}, {"records": False, "replace": True}])
def test_repeated_ingest_changes_no_file(warehouse, options):
    warehouse.ingest("maze-1")
    expected_contents = read_directory_contents(warehouse.path)
    warehouse.ingest("maze-1", **options)
    assert read_directory_contents(warehouse.path) == expected_contents


def test_ingest_without_records_has_no_policies_view(warehouse):
    landscape = warehouse.ingest("maze-5", records=False)
    with pytest.raises(PolylandError, match="no records"):
        landscape.get_view("policies")


def test_ingest_adds_records_to_stored_behaviours(warehouse):
    expected_networks = read_view(warehouse.ingest("maze-5", records=False), "networks")
    landscape = warehouse.ingest("maze-5", records=True)
    assert len(landscape.policies) == MAZE_POLICY_COUNT
    assert len(landscape.members) == MAZE_POLICY_COUNT
    assert len(landscape.behaviours) > 0
    assert read_view(landscape, "networks") == expected_networks


def test_ingest_adds_behaviours_to_stored_records(warehouse):
    warehouse.ingest("maze-1")
    assert len(warehouse.ingest("maze-1", route="behaviours").behaviours) > 0


def test_ingest_rejects_other_problem_under_stored_name(warehouse):
    warehouse.ingest("vacuum")
    expected_contents = read_directory_contents(warehouse.path)
    with pytest.raises(PolylandError, match=r"its horizon is 10.*replace=True"):
        warehouse.ingest("vacuum", horizon=5)
    assert read_directory_contents(warehouse.path) == expected_contents


def test_ingest_with_replace_deletes_files_of_other_problem():
    with open_temporary_warehouse(retention_seconds=0) as warehouse:
        warehouse.ingest("vacuum")
        expected_file_count = len(read_directory_contents(warehouse.path))
        landscape = warehouse.ingest("vacuum", horizon=5, replace=True)
        assert landscape.problem.horizon == 5
        assert len(read_directory_contents(warehouse.path)) == expected_file_count


def test_ingest_plans_once(warehouse):
    with mock.patch("polyland.pipeline.ingest.plan_ingest", wraps=plan_ingest) as plan_spy:
        warehouse.ingest("vacuum")
    assert plan_spy.call_count == 1


def test_ingest_rejects_other_problem_stored_by_concurrent_writer(warehouse, monkeypatch):
    run_before_first_lock(monkeypatch, lambda: warehouse.ingest("vacuum", "x"))
    with pytest.raises(StoreError, match="already holds another problem"):
        warehouse.ingest("maze-1", "x")
    assert warehouse["x"].summary().best == 3


def test_ingest_keeps_tables_stored_by_concurrent_writer(warehouse, monkeypatch):
    run_before_first_lock(monkeypatch, lambda: warehouse.ingest("maze-1", route="behaviours"))
    assert len(warehouse.ingest("maze-1").behaviours) > 0


def test_ingest_of_edited_user_code_needs_replace(warehouse):
    # The edit changes one lattice point, which the fingerprint's random weights do not hit.
    def compute_edited_fitness(weights):
        return np.all(weights == 0.5, axis=1).astype(float)

    warehouse.ingest(lambda weights: np.zeros(len(weights)), "f", length=2, levels=2)
    with pytest.raises(StoreError, match="already holds another problem"):
        warehouse.ingest(compute_edited_fitness, "f", length=2, levels=2)


@pytest.mark.parametrize(
    ("second_options", "expected_floor"), [({"floor": 0}, 0), ({}, None), ({"floor": 47, "replace": True}, 47)]
)
def test_ingest_moves_stored_floor(warehouse, second_options, expected_floor):
    warehouse.ingest("maze-2", floor=10)
    assert warehouse.ingest("maze-2", **second_options).snapshot.manifest.floor == expected_floor


def test_ingest_keeps_deeper_stored_floor_with_one_warning(warehouse):
    warehouse.ingest("maze-2", floor=10)
    with pytest.warns(PolylandWarning, match="goes deeper") as recorded_warnings:
        landscape = warehouse.ingest("maze-2", floor=47)
    assert len(recorded_warnings) == 1
    assert landscape.snapshot.manifest.floor == 10


def test_ingest_attributes_warning_to_caller(warehouse):
    table = {"policy": ["0", "1"], "fitness": [0.1 + 0.2, 0.3]}
    with pytest.warns(PolylandWarning, match="rounding") as recorded_warnings:
        warehouse.ingest(table, "x")
    assert [warning.filename for warning in recorded_warnings] == [__file__]


class PartitionWriter:
    """Records the partitions that are written, and reports a full disk after ``max_partition_count`` of them."""

    def __init__(self, monkeypatch, max_partition_count):
        self.max_partition_count = max_partition_count
        self.partition_indices = []
        write_partition = Partitions.write_records

        def write_if_space_remains(partitions, stage, partition_index, runs):
            if len(self.partition_indices) == self.max_partition_count:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            self.partition_indices.append(partition_index)
            return write_partition(partitions, stage, partition_index, runs)

        monkeypatch.setattr(Partitions, "write_records", write_if_space_remains)


@pytest.fixture
def partitioned_warehouse():
    """Yield a warehouse with vacuum as "x", in which a maze has nine partitions that are written in order."""
    with open_temporary_warehouse(workers=1, partition_size=3**6) as warehouse:
        warehouse.ingest("vacuum", "x")
        yield warehouse


def test_full_disk_keeps_stored_landscape(partitioned_warehouse, monkeypatch):
    expected_networks = read_view(partitioned_warehouse["x"], "networks")
    PartitionWriter(monkeypatch, max_partition_count=4)
    with pytest.raises(OSError, match="No space"):
        partitioned_warehouse.ingest("maze-2", "x", replace=True)
    assert read_view(partitioned_warehouse["x"], "networks") == expected_networks
    assert list_verification_errors(partitioned_warehouse) == []


def test_ingest_resumes_after_full_disk(partitioned_warehouse, monkeypatch):
    writer = PartitionWriter(monkeypatch, max_partition_count=4)
    with pytest.raises(OSError, match="No space"):
        partitioned_warehouse.ingest("maze-2", "x", replace=True)
    writer.max_partition_count = None
    landscape = partitioned_warehouse.ingest("maze-2", "x", replace=True)
    assert landscape.summary().best == 47
    assert writer.partition_indices == list(range(9))
    assert list_verification_errors(partitioned_warehouse) == []


def flip_one_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("corrupt_file", [flip_one_bit, os.unlink])
@pytest.mark.parametrize(
    "file_prefix", ["policies", "members", "networks", "distribution", "behaviours", "environment", "manifest"]
)
def test_ingest_repairs_corrupt_file_that_verify_names(warehouse, file_prefix, corrupt_file):
    expected_networks = read_view(warehouse.ingest("maze-2", route="behaviours"), "networks")
    (path,) = warehouse.path.rglob(f"{file_prefix}*")
    corrupt_file(path)
    (error_message,) = list_verification_errors(warehouse)
    assert path.name in error_message

    # Only the manifest records that the behaviours were stored.
    landscape = warehouse.ingest("maze-2", route="behaviours" if file_prefix == "manifest" else None)
    assert read_view(landscape, "networks") == expected_networks
    assert len(landscape.behaviours) > 0
    assert list_verification_errors(warehouse) == []


def test_analyse_keeps_files_of_interrupted_ingest(warehouse):
    landscape = warehouse.ingest("maze-2", records=False)
    with (
        mock.patch("polyland.store.writing.publish_manifest", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        warehouse.ingest("maze-2", records=True)
    landscape.analyse()
    assert len(list(warehouse.path.rglob("policies-*"))) == 1
    assert not landscape.snapshot.manifest.has_records


@pytest.mark.parametrize(
    ("source", "options", "expected_message"),
    [
        ("gridworld-full", {"records": True}, "too many for records"),
        ("vacuum", {"route": "records", "records": False}, "records=False"),
        ("vacuum", {"route": "record"}, "Did you mean 'records'"),
        ("vacuum", {"horizon": 0}, "horizon= must be at least 1"),
        ("maze-1", {"horizon": -3}, "horizon= must be at least 1"),
        ("vacuum", {"part_size": 0}, "part_size= must be at least 1"),
        ("vacuum", {"workers": 0}, "workers= must be at least 1"),
        ("vacuum", {"neighbourhood": "all"}, "any, turn"),
        ("maze-1", {"alphabet": "01"}, "alphabet= does not apply to a map"),
        ("maze-1", {"set": {"distanse": "path"}}, "Did you mean 'distance'"),
        ("gridworld-1", {"set": {"distance": "path"}}, "Unknown gridworld setting"),
        ("vacuum", {"minimize": True}, "Did you mean 'minimise'"),
        ("vacuum", {"sample_seed": 1}, "Unknown keyword 'sample_seed'"),
        ("vacuum", {"maximise": True}, "give minimise=False"),
        ("vacuum", {"route": 3}, "Unknown route '3'"),
        ("vacuum", {"set": "distance=path"}, "must be a dict"),
        ("vacuum", {"alphabet": ["a", "b"]}, "must be a string"),
        ("vacuum", {"neighbourhood": np.ones(2)}, "must be a string"),
        ("vacuum", {"bias": np.ones(2)}, "must be True or False"),
        ("vacuum", {"hidden": np.ones(2)}, "must be an integer"),
        ("vacuum", {"discount": [1]}, "must be a finite number"),
        ("vacuum", {"tolerance": "x"}, "must be a finite number"),
        ("vacuum", {"records": np.ones(2)}, "must be True or False"),
        ("vacuum", {"horizon": np.ones(2)}, "must be an integer"),
        ("~$lock.csv", {}, "no such"),
        ("vacum", {}, "Did you mean 'vacuum'"),
    ],
)
def test_rejected_ingest_creates_no_file(warehouse, source, options, expected_message):
    with pytest.raises(PolylandError, match=expected_message):
        warehouse.ingest(source, **options)
    assert list(warehouse.path.parent.iterdir()) == []


@pytest.mark.parametrize("name", INVALID_NAMES, ids=lambda name: name[:10])
def test_ingest_rejects_invalid_name_and_creates_no_file(warehouse, name):
    with pytest.raises(PolylandError, match="name"):
        warehouse.ingest("vacuum", name)
    assert list(warehouse.path.parent.iterdir()) == []


def test_ingest_accepts_warehouse_path_with_backslash_and_brackets(tmp_path):
    warehouse = Warehouse(tmp_path / "w\\[1]")
    assert warehouse.ingest("vacuum").summary().best == 3
    assert list_verification_errors(warehouse) == []


def test_ingest_reports_progress_within_one_slow_task(tmp_path):
    increments = []

    @contextmanager
    def record_progress(label, total, unit):
        if label == "Finding fitness levels":
            yield increments.append
        else:
            yield lambda increment: None

    slow_environment = Environment.from_arrays(np.full((6, 2, 6), 1 / 6), -1, horizon=50_000)
    warehouse = Warehouse(tmp_path, progress=record_progress, limits=Limits(poll_seconds=0.002))
    warehouse.ingest(slow_environment, "x")
    assert sum(increments) == 2**6
    assert np.count_nonzero(increments) > 3


def test_verify_detects_routes_that_disagree(warehouse, monkeypatch):
    monkeypatch.setattr("polyland.kernels.connected_components.union_neutral_neighbours", lambda *_: None)
    warehouse.ingest("gridworld-1")
    assert list_verification_errors(warehouse) == [
        "the two routes give different networks",
        "the two routes give different members",
    ]


@pytest.mark.parametrize("corrupted_dtype", [np.float32, np.uint32], ids=["fitness", "completed"])
def test_verify_detects_records_that_disagree_with_distribution(warehouse, monkeypatch, corrupted_dtype):
    def expand_runs_with_error(bounds, values, first_row, column):
        expand_runs_into(bounds, values, first_row, column)
        if column.dtype == corrupted_dtype:
            column[0] += 1

    monkeypatch.setattr("polyland.routes.records.partitions.expand_runs_into", expand_runs_with_error)
    warehouse.ingest("gridworld-1")
    assert list_verification_errors(warehouse) == ["the records do not add up to the distribution"]


def test_verify_accepts_records_of_summit(warehouse):
    warehouse.ingest("maze-2", floor=10, records=True)
    (result,) = warehouse.verify()
    assert result.checked.endswith("records, both routes")
    assert result.faults == []


def test_verify_of_summit_does_not_warn(warehouse, recwarn):
    warehouse.ingest("maze-2", floor=10, records=True)
    warehouse.verify()
    assert [str(warning.message) for warning in recwarn if warning.category is PolylandWarning] == []
