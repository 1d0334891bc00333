"""Failures and concurrency with real processes: kills, Ctrl-C, concurrent writers and Dask workers."""

import itertools
import os
import pathlib
import signal
import socket
import subprocess
import sys
import time
from types import SimpleNamespace
from unittest import mock

import pytest
from distributed import Client, LocalCluster

from polyland import PolylandError, Warehouse
from polyland.execution.cluster import create_cluster_pool
from polyland.execution.resources import Resources
from polyland.limits import Limits
from tests.faults import SCENARIOS, read_file_hashes
from tests.helpers import ROOT, fetch_column, get_message_lines, read_view

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

FOURTEEN_CELL_MAP = "S...\n.#..\n..#.\n...o"
INTERRUPT_EXIT_CODE = 130
WAIT_TIMEOUT_SECONDS = 60
CLUSTER_WORKER_COUNT = 2


def start_command(warehouse, *arguments):
    command = [sys.executable, "-m", "polyland", *arguments, "-w", warehouse.path]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def wait_until(condition):
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def interrupt_command(process):
    """Send Ctrl-C once the command is inside its long-running call, and return its stderr."""
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    _, stderr = process.communicate(timeout=20)
    return stderr


def read_member_counts(warehouse):
    relation = warehouse.sql("SELECT landscape, count(*) AS member_count FROM members GROUP BY ALL")
    return fetch_column(relation, "member_count")


def test_killed_command_leaves_old_or_new_state():
    command = [sys.executable, "-m", "tests.faults", str(len(SCENARIOS))]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("1 kills left") == len(SCENARIOS)


def test_reader_sees_only_complete_landscapes_during_concurrent_ingests(warehouse):
    writers = [start_command(warehouse, "ingest", name) for name in ("maze-2", "maze-2", "maze-2", "vacuum")]
    while any(writer.poll() is None for writer in writers):
        assert set(read_member_counts(warehouse)) <= {3**8}
        time.sleep(0.05)

    for writer in writers:
        _, stderr = writer.communicate()
        assert get_message_lines(stderr) == []
    assert read_member_counts(warehouse) == [3**8, 3**8]
    assert [result.faults for result in warehouse.verify()] == [[], []]


def test_interrupted_search_keeps_stored_runs(warehouse):
    landscape = warehouse.ingest("gridworld-full")
    landscape.search("random", runs=2, budget=10)
    expected_runs = read_view(landscape, "search_runs")

    process = start_command(warehouse, "search", "gridworld-full", "--budget", str(10**14))
    wait_until(lambda: any(warehouse.path.glob("*/*/.scratch")))
    stderr = interrupt_command(process)

    assert "Traceback" not in stderr
    assert process.returncode == INTERRUPT_EXIT_CODE
    assert read_view(landscape, "search_runs") == expected_runs


def test_interrupted_query_prints_nothing(warehouse, tmp_path):
    marker_path = tmp_path / "started"
    query = f"COPY (SELECT 1) TO '{marker_path}'; SELECT count(*) FROM range(1e15::BIGINT) WHERE hash(range) = 1"
    warehouse.path.mkdir()

    process = start_command(warehouse, "sql", query, "--format", "csv")
    wait_until(marker_path.exists)
    stderr = interrupt_command(process)

    assert not any(get_message_lines(stderr))
    assert process.returncode == INTERRUPT_EXIT_CODE


@pytest.fixture(scope="module")
def dask_client(tmp_path_factory):
    """Yield a client of a cluster of local processes. The cluster restarts a worker that dies."""
    cluster = LocalCluster(
        n_workers=CLUSTER_WORKER_COUNT,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        local_directory=tmp_path_factory.mktemp("dask"),
    )
    with cluster, Client(cluster.scheduler_address) as client:
        yield client


def test_cluster_ingest_stores_same_files_although_worker_dies(dask_client, warehouse, write):
    expected_hashes = read_file_hashes(warehouse.ingest(FOURTEEN_CELL_MAP, "local", route="records"))
    worker_process_id, *_ = dask_client.run(os.getpid).values()

    address = dask_client.scheduler.address
    process = start_command(warehouse, "ingest", write(FOURTEEN_CELL_MAP), "--from", "records", "--cluster", address)
    wait_until(lambda: any(warehouse.path.glob("map/*/policies-*")))
    os.kill(worker_process_id, signal.SIGKILL)
    _, stderr = process.communicate(timeout=120)

    assert process.returncode == 0, stderr
    assert read_file_hashes(warehouse["map"]) == expected_hashes


def test_cluster_sweep_stores_same_files_and_reports_each_failure(dask_client, warehouse, tmp_path):
    dask_client.wait_for_workers(CLUSTER_WORKER_COUNT)
    local_warehouse = Warehouse(tmp_path / "local")
    local_warehouse.sweep("vacuum", {"horizon": [3]})
    warehouse.ingest("maze-1", "vacuum-horizon=4")
    address = dask_client.scheduler.address
    stored, unloadable, conflicting = warehouse.sweep("vacuum", {"horizon": [3, 0, 4]}, cluster=address)

    assert read_file_hashes(warehouse[stored.name]) == read_file_hashes(local_warehouse[stored.name])
    assert warehouse[stored.name].tags == {"horizon": "3"}
    assert unloadable.error.setting == "horizon"
    assert "give replace=True" in str(conflicting.error)


def test_cluster_pool_fails_when_no_workers_remain(dask_client, tmp_path, monkeypatch):
    dask_client.wait_for_workers(CLUSTER_WORKER_COUNT)
    # An hour passes between two readings of this clock, so the timeout for a restart expires at once.
    clock = SimpleNamespace(monotonic=itertools.count(step=3600).__next__)
    monkeypatch.setattr("polyland.execution.cluster.time", clock)
    pool = create_cluster_pool(dask_client, tmp_path, Resources())
    monkeypatch.setattr(dask_client, "nthreads", dict)
    with pytest.raises(PolylandError, match="no workers left"):
        list(pool.map(time.sleep, [1]))


def test_cluster_ingest_rejects_worker_that_cannot_read_warehouse(dask_client, warehouse):
    def break_file_reads(dask_worker):
        dask_worker.read_patch = mock.patch.object(pathlib.Path, "read_bytes", side_effect=FileNotFoundError)
        dask_worker.read_patch.start()

    def restore_file_reads(dask_worker):
        dask_worker.read_patch.stop()

    dask_client.wait_for_workers(CLUSTER_WORKER_COUNT)
    dask_client.run(break_file_reads)
    try:
        with pytest.raises(PolylandError, match="shared file system"):
            warehouse.ingest("vacuum", cluster=dask_client.scheduler.address)
    finally:
        dask_client.run(restore_file_reads)
    assert warehouse.names() == []


@pytest.fixture
def unreachable_address():
    """Yield the address of a socket that this test holds, and that does not listen."""
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        host, port = reserved_socket.getsockname()
        yield f"tcp://{host}:{port}"


def test_cluster_ingest_rejects_unreachable_scheduler(tmp_path, unreachable_address):
    warehouse = Warehouse(tmp_path / "warehouse", limits=Limits(connect_timeout_seconds=0.5))
    with pytest.raises(PolylandError, match="No Dask scheduler"):
        warehouse.ingest("vacuum", cluster=unreachable_address)
    assert not warehouse.path.exists()


def test_cluster_ingest_rejects_problem_without_records(warehouse, unreachable_address):
    with pytest.raises(PolylandError, match="route='records'"):
        warehouse.ingest("gridworld-4", cluster=unreachable_address)
    assert not warehouse.path.exists()
