"""Writers touch only their own files, and leave a complete landscape at every step."""

import errno
import hashlib
import os
import socket
import stat
import subprocess
import sys
from unittest import mock

import pytest

from polyland import PolylandError, StoreError, Warehouse
from polyland.limits import DEFAULT_LIMITS
from polyland.store.catalog import Catalog
from polyland.store.writing import create_stage
from tests.helpers import fetch_value, read_directory_contents


def test_replace_and_remove_keep_foreign_files(warehouse):
    directory = warehouse.ingest("vacuum").snapshot.directory
    (data_directory,) = directory.glob("data-*")
    foreign_paths = [directory / "notes.txt", data_directory / "mine.parquet", warehouse.path / "README.md"]
    for path in foreign_paths:
        path.write_text("mine")
    warehouse.ingest("maze-1", "vacuum", replace=True)
    warehouse.remove("vacuum")
    assert read_directory_contents(warehouse.path) == dict.fromkeys(foreign_paths, b"mine")
    assert warehouse.names() == []


def test_directory_with_a_foreign_manifest_is_neither_replaced_nor_removed(warehouse):
    (warehouse.path / "site").mkdir(parents=True)
    (warehouse.path / "site/manifest.json").write_text('{"name": "my site"}')
    expected_contents = read_directory_contents(warehouse.path)
    with pytest.raises(PolylandError, match="did not write"):
        warehouse.ingest("vacuum", "site", replace=True)
    with pytest.raises(PolylandError, match="No landscape"):
        warehouse.remove("site")
    assert read_directory_contents(warehouse.path) == expected_contents
    assert warehouse.names() == []


def read_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in [directory, *directory.rglob("*")]}


def test_readers_modify_nothing_in_the_warehouse(paper, tmp_path):
    expected_times = read_modification_times(paper.path)
    paper["maze-2"].explain(0)
    paper["maze-2"].export(tmp_path)
    paper.verify("maze-2")
    paper.overview().fetchall()
    assert read_modification_times(paper.path) == expected_times


def test_connection_uses_the_given_thread_count(tmp_path):
    with Warehouse(tmp_path, workers=1).connect() as connection:
        assert fetch_value(connection.sql("SELECT current_setting('threads')")) == 1


def test_connection_spills_below_the_warehouse_and_cleans_up(tmp_path):
    with Warehouse(tmp_path, workers=1, memory_limit="60MB").connect() as connection:
        connection.execute("CREATE TABLE large AS SELECT hash(range) AS a FROM range(12_000_000)")
        assert list(tmp_path.glob(".spill-*/*"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ingest_deletes_only_the_spill_directories_of_dead_processes(warehouse):
    with subprocess.Popen([sys.executable, "-c", ""]) as finished_process:
        pass
    prefix = f".spill-{socket.gethostname()}"
    abandoned_directory = warehouse.path / f"{prefix}-{finished_process.pid}-0123abcd"
    active_directory = warehouse.path / f"{prefix}-{os.getpid()}-0123abcd"
    abandoned_directory.mkdir(parents=True)
    active_directory.mkdir()
    warehouse.ingest("vacuum")
    assert active_directory.exists()
    assert not abandoned_directory.exists()


@pytest.mark.parametrize(
    "operation",
    [
        lambda warehouse: warehouse.ingest("maze-1", "x", replace=True),
        lambda warehouse: warehouse["x"].search("ga", runs=2),
        lambda warehouse: warehouse.remove("x"),
    ],
    ids=["replace", "search", "remove"],
)
def test_landscape_is_intact_before_every_rename_and_deletion(warehouse, monkeypatch, operation):
    warehouse.ingest("vacuum", "x").search("ga", runs=1)
    corruption_flags = []

    def add_integrity_check(system_call):
        def check_then_call(*arguments, **keywords):
            for entry in Catalog(warehouse.path).list_entries():
                corruption_flags.append(entry.is_corrupt(*entry.manifest.tables))
            return system_call(*arguments, **keywords)

        return check_then_call

    monkeypatch.setattr(os, "replace", add_integrity_check(os.replace))
    monkeypatch.setattr(os, "unlink", add_integrity_check(os.unlink))
    operation(warehouse)
    assert set(corruption_flags) == {False}


def test_ingest_succeeds_where_a_directory_cannot_be_synced(warehouse, monkeypatch):
    def reject_directories(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", reject_directories)
    assert warehouse.ingest("vacuum").summary().best == 3


@pytest.mark.parametrize(
    ("error_number", "expected_message"),
    [(errno.ENOLCK, "has no locks"), (errno.EROFS, "is read-only"), (errno.EACCES, "is read-only")],
)
def test_failed_lock_names_the_cause_and_leaves_reading_possible(
    warehouse, monkeypatch, error_number, expected_message
):
    landscape = warehouse.ingest("vacuum")
    error = OSError(error_number, os.strerror(error_number))
    monkeypatch.setattr("filelock.FileLock.acquire", mock.Mock(side_effect=error))
    with pytest.raises(StoreError, match=expected_message):
        landscape.analyse()
    assert landscape.summary().best == 3


@pytest.mark.parametrize("byte_count", [10, 2 << 20], ids=["small", "large"])
def test_write_file_returns_digest_of_content(tmp_path, byte_count):
    stage = create_stage(tmp_path / "data", DEFAULT_LIMITS)
    content = b"x" * byte_count
    file = stage.write_file("networks", lambda path: path.write_bytes(content))
    assert file.sha256 == hashlib.sha256(content).hexdigest()


def test_failed_sync_of_large_file_leaves_no_data_file(tmp_path):
    stage = create_stage(tmp_path / "data", DEFAULT_LIMITS)
    with mock.patch("os.fsync", side_effect=OSError(errno.EIO, "sync failed")), pytest.raises(OSError, match="sync"):
        stage.write_file("networks", lambda path: path.write_bytes(bytes(2 << 20)))
    assert list(stage.directory.glob("networks-*")) == []
