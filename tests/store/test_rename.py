"""A rename moves the whole landscape, and overwrites nothing."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest

from polyland import PolylandError, StoreError, Warehouse
from polyland.execution.progress import ignore_progress
from polyland.store import writing
from polyland.store.catalog import UNFINISHED_MARKER_NAME, Catalog
from tests.helpers import fetch_value, read_directory_contents, read_view
from tests.store.test_retention import list_data_files

TIMEOUT_SECONDS = 30


@pytest.fixture
def stored(warehouse):
    warehouse.ingest("vacuum", "old")
    return warehouse


@pytest.mark.parametrize("new_name", ["new", "OLD", "it's 50%: a=*?"])
def test_rename_keeps_the_rows_and_the_tags(stored, new_name):
    stored.tag("old", {"study": "pilot"})
    expected_networks = read_view(stored["old"], "networks")
    landscape = stored.rename("old", new_name)
    assert stored.names() == [new_name]
    assert read_view(landscape, "networks") == expected_networks
    assert landscape.snapshot.manifest.tags == {"study": "pilot"}


def test_rename_moves_foreign_files(stored):
    (stored.path / "old/notes.txt").write_text("mine")
    stored.rename("old", "new")
    assert (stored.path / "new/notes.txt").read_text() == "mine"


def test_rename_deletes_superseded_files_and_their_record(stored):
    stored.ingest("vacuum", "old", horizon=5, replace=True)
    landscape = stored.rename("old", "new")
    assert list_data_files(landscape) == landscape.snapshot.manifest.list_paths()
    assert list(stored.path.glob(".superseded/*")) == []


@pytest.mark.parametrize(
    ("old_name", "new_name", "expected_message"),
    [
        ("old", "other", "'other' is already stored"),
        ("old", "old", "already has that name"),
        ("old", "../new", "cannot name"),
        ("old", "directory", "did not write"),
        ("old", "file", "did not write"),
        ("old", "unfinished", "unfinished ingest"),
        ("olde", "new", "Did you mean 'old'"),
    ],
)
def test_rejected_rename_changes_nothing(stored, old_name, new_name, expected_message):
    for name in ("other", "unfinished"):
        stored.ingest("vacuum", name)
    (stored.path / "unfinished/manifest.json").rename(stored.path / "unfinished" / UNFINISHED_MARKER_NAME)
    (stored.path / "directory").mkdir()
    (stored.path / "directory/notes.txt").write_text("mine")
    (stored.path / "file").write_text("mine")
    expected_contents = read_directory_contents(stored.path)
    with pytest.raises(PolylandError, match=expected_message):
        stored.rename(old_name, new_name)
    assert read_directory_contents(stored.path) == expected_contents


def test_rename_takes_the_name_of_an_ingest_that_finished_no_file(stored):
    (stored.path / "new/data-0123456789abcdef/.scratch").mkdir(parents=True)
    (stored.path / "new" / UNFINISHED_MARKER_NAME).touch()
    stored.rename("old", "new")
    assert stored.names() == ["new"]


def test_rename_changes_only_the_case_where_the_file_system_ignores_it(stored, monkeypatch):
    is_same_file = writing.is_same_file
    read_bytes = Path.read_bytes

    def fold_case(path):
        return Path(str(path).replace("OLD", "old"))

    def reject_waiting(label, total, unit):
        raise AssertionError(label)

    with monkeypatch.context() as patch:
        patch.setattr(writing, "is_same_file", lambda *paths: is_same_file(*map(fold_case, paths)))
        patch.setattr(Path, "read_bytes", lambda path: read_bytes(fold_case(path)))
        (stored.path / ".locks/OLD.lock").hardlink_to(stored.path / ".locks/old.lock")
        Warehouse(stored.path, progress=reject_waiting).rename("old", "OLD")
    assert stored.names() == ["OLD"]


def create_waiting_warehouse(warehouse, waiting_event):
    """Return a handle of ``warehouse`` that sets ``waiting_event`` when it finds a lock taken."""

    def report_waiting(label, total, unit):
        if label.startswith("Waiting"):
            waiting_event.set()
        return nullcontext(lambda amount: None)

    return Warehouse(warehouse.path, progress=report_waiting)


@pytest.mark.parametrize(
    "operation",
    [
        lambda warehouse: warehouse.remove("old"),
        lambda warehouse: warehouse.tag("old", {"study": "pilot"}),
        lambda warehouse: warehouse.rename("old", "third"),
        lambda warehouse: warehouse["old"].analyse(),
    ],
    ids=["remove", "tag", "rename", "analyse"],
)
def test_writer_that_waited_during_a_rename_reports_the_old_name_as_unknown(stored, operation):
    waiting_event = threading.Event()
    with ThreadPoolExecutor(1) as executor, writing.lock_landscape(Catalog(stored.path), "old", ignore_progress):
        future = executor.submit(operation, create_waiting_warehouse(stored, waiting_event))
        assert waiting_event.wait(TIMEOUT_SECONDS)
        (stored.path / "old").rename(stored.path / "new")
    with pytest.raises(StoreError, match="No landscape named 'old'"):
        future.result()
    assert stored.names() == ["new"]


@pytest.mark.parametrize(("old_name", "new_name"), [("a", "b"), ("b", "a")])
def test_rename_holds_no_later_lock_while_it_waits_for_an_earlier_one(warehouse, old_name, new_name):
    warehouse.ingest("vacuum", old_name)
    waiting_event = threading.Event()
    catalog = Catalog(warehouse.path)
    with ThreadPoolExecutor(1) as executor, writing.lock_landscape(catalog, "a", ignore_progress):
        executor.submit(create_waiting_warehouse(warehouse, waiting_event).rename, old_name, new_name)
        assert waiting_event.wait(TIMEOUT_SECONDS)
        with writing.lock_landscape(catalog, "b", lambda label, *_: pytest.fail(label)):
            assert warehouse.names() == [old_name]
    assert warehouse.names() == [new_name]


def test_query_restarts_after_a_rename_between_its_listing_and_its_reading(stored, monkeypatch):
    list_entries = Catalog.list_entries

    def list_then_rename(catalog):
        monkeypatch.undo()
        entries = list_entries(catalog)
        stored.rename("old", "new")
        return entries

    monkeypatch.setattr(Catalog, "list_entries", list_then_rename)
    assert fetch_value(stored.sql("SELECT DISTINCT landscape FROM policies")) == "new"
