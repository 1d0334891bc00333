"""Tags change one key of the manifest, and nothing else."""

import json

import pytest

from polyland import SettingError, StoreError
from tests.helpers import fetch_rows, fetch_value, read_directory_contents
from tests.store.test_format import FIXTURE_DIRECTORY, FORMAT_NAMES, copy_warehouse
from tests.store.test_writing import read_modification_times

pytestmark = pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")


@pytest.fixture
def stored(tmp_path):
    return copy_warehouse("format-1", tmp_path)


def read_rows_without_tags(warehouse, view_names):
    columns = "COLUMNS(lambda name: name != 'tags')"
    return {name: fetch_rows(warehouse.sql(f"SELECT {columns} FROM {name} ORDER BY ALL")) for name in view_names}


@pytest.mark.parametrize("format_name", FORMAT_NAMES)
def test_tag_of_a_released_format_changes_no_other_column(format_name, tmp_path):
    warehouse = copy_warehouse(format_name, tmp_path)
    view_names = json.loads((FIXTURE_DIRECTORY / f"{format_name}.json").read_text())
    expected_rows = read_rows_without_tags(warehouse, view_names)
    warehouse.tag("*", {"study": "pilot"})
    assert {warehouse[name].snapshot.manifest.tags["study"] for name in warehouse.names()} == {"pilot"}
    assert read_rows_without_tags(warehouse, view_names) == expected_rows


def read_tags(warehouse, name):
    return fetch_value(warehouse.sql("SELECT tags FROM landscapes WHERE landscape = ?", [name]))


def test_tag_sets_overwrites_and_removes_only_the_given_keys(stored):
    stored.tag("step", {"kept": "it's", "changed": 1, "removed": 2})
    stored.tag("step", {"changed": 0.5, "added": True}, remove="removed")
    assert read_tags(stored, "step") == {"kept": "it's", "changed": "0.5", "added": "true"}
    assert read_tags(stored, "table") == {}


def test_tag_that_changes_nothing_writes_nothing(stored):
    stored.tag("step", {"study": "pilot"})
    expected_times = read_modification_times(stored.path)
    stored.tag("step", {"study": "pilot"}, remove="absent")
    assert read_modification_times(stored.path) == expected_times


@pytest.mark.parametrize(
    ("tags", "removed_keys"),
    [({"a": 1, "": 2}, ()), ({"a": None}, ()), ({"a": "\n"}, ()), (["a=1"], ()), ({"a": 1}, "a"), ({}, "a=1"), ({}, 3)],
)
def test_tag_rejects_an_invalid_argument_and_changes_nothing(stored, tags, removed_keys):
    expected_contents = read_directory_contents(stored.path)
    with pytest.raises(SettingError):
        stored.tag("*", tags, remove=removed_keys)
    assert read_directory_contents(stored.path) == expected_contents


def test_tag_changes_no_landscape_if_a_later_one_is_unreadable(stored):
    (stored.path / "table/manifest.json").write_text("{")
    with pytest.raises(StoreError, match="'table' is corrupt"):
        stored.tag(["step", "table"], {"study": "pilot"})
    assert stored["step"].snapshot.manifest.tags == {}


def test_tag_keeps_the_files_of_an_interrupted_replacement(stored):
    path = stored.path / "step/data-0123456789abcdef/policies-000000-0123456789abcdef.parquet"
    path.parent.mkdir()
    path.touch()
    stored.tag("step", {"study": "pilot"})
    assert path.exists()


def test_tags_outlast_a_recomputation(stored):
    stored.tag("step", {"study": "pilot"})
    stored.ingest("So\n", "step")
    assert read_tags(stored, "step") == {"study": "pilot"}
