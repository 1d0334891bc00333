"""A copy is complete and verified, or absent. It only reads its source."""

import json
import shutil
from dataclasses import replace

import pytest

from polyland import PolylandError, SettingError, StoreError, Warehouse
from polyland.errors import NameConflictError
from tests.faults import read_landscape_states
from tests.helpers import read_directory_contents
from tests.store.test_format import FORMAT_NAMES, copy_warehouse
from tests.store.test_retention import corrupt_manifest, run_objective
from tests.store.test_writing import read_modification_times

pytestmark = pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")


@pytest.fixture
def source(warehouse):
    warehouse.ingest("vacuum", "a")
    warehouse.ingest("vacuum", "b", horizon=5)
    return warehouse


@pytest.fixture
def target(tmp_path):
    return Warehouse(tmp_path / "target")


def get_networks_path(warehouse, name):
    (path,) = warehouse.path.glob(f"{name}/*/networks-*")
    return path


def flip_last_byte(path):
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("format_name", FORMAT_NAMES)
def test_copy_of_a_released_format_has_the_same_manifests_and_files(format_name, tmp_path, target):
    source = copy_warehouse(format_name, tmp_path)
    source.copy("*", target)
    assert read_landscape_states(target) == read_landscape_states(source)
    for name in source.names():
        assert target[name].snapshot.manifest == source[name].snapshot.manifest


def test_copy_carries_tags_and_objective_runs(source, target):
    source.tag("a", {"study": "pilot"})
    run_objective(source["a"], "mine", 2)
    source.copy("a", target.path)
    assert target.names() == ["a"]
    assert target["a"].snapshot.manifest.tags == {"study": "pilot"}
    assert target["a"].runtimes() == source["a"].runtimes()


def test_copy_modifies_nothing_in_the_source(source, target):
    shutil.rmtree(source.path / ".locks")
    expected_times = read_modification_times(source.path)
    source.copy("*", target)
    assert read_modification_times(source.path) == expected_times


def test_repeated_copy_modifies_no_landscape(source, target):
    source.copy("*", target)
    expected_times = read_modification_times(target.path / "a")
    source.copy("*", target)
    assert read_modification_times(target.path / "a") == expected_times


def test_repeated_copy_repairs_a_corrupt_file(source, target):
    source.copy("*", target)
    flip_last_byte(get_networks_path(target, "b"))
    source.copy("*", target)
    assert read_landscape_states(target) == read_landscape_states(source)


def change_tags(source, target):
    source.copy("b", target)
    target.tag("b", {"study": "pilot"})


def add_runs(source, target):
    source.copy("b", target)
    run_objective(target["b"], "mine", 1)


def break_manifest(source, target):
    source.copy("b", target)
    corrupt_manifest(target, "b")


@pytest.mark.parametrize(
    ("create_conflict", "expected_message"),
    [
        (lambda source, target: target.ingest("vacuum", "b"), "another problem"),
        (change_tags, "other tags"),
        (add_runs, "other results"),
        (break_manifest, "unreadable"),
    ],
)
def test_conflict_copies_nothing_until_replace_is_given(source, target, create_conflict, expected_message):
    create_conflict(source, target)
    expected_contents = read_directory_contents(target.path)
    with pytest.raises(NameConflictError, match=expected_message):
        source.copy("*", target)
    assert read_directory_contents(target.path) == expected_contents
    source.copy("*", target, replace=True)
    assert read_landscape_states(target) == read_landscape_states(source)


@pytest.mark.parametrize(
    ("manifest", "expected_message"), [({"format_version": 1000}, "upgrade"), ({"name": "my site"}, "did not write")]
)
def test_replace_overwrites_no_newer_or_foreign_manifest(source, target, manifest, expected_message):
    source.copy("b", target)
    (target.path / "b/manifest.json").write_text(json.dumps(manifest))
    if "name" in manifest:
        shutil.rmtree(get_networks_path(target, "b").parent)
    expected_contents = read_directory_contents(target.path)
    with pytest.raises(StoreError, match=expected_message):
        source.copy("*", target, replace=True)
    assert read_directory_contents(target.path) == expected_contents


@pytest.mark.parametrize("damage_file", [flip_last_byte, lambda path: path.unlink()], ids=["changed", "missing"])
def test_corrupt_source_copies_nothing(source, target, damage_file):
    damage_file(get_networks_path(source, "b"))
    with pytest.raises(StoreError, match="'b' is corrupt"):
        source.copy("*", target)
    assert not target.path.exists()


def test_file_that_changes_in_transit_is_not_stored(source, target, monkeypatch):
    monkeypatch.setattr(shutil, "copyfile", lambda _, path: path.write_text("other"))
    with pytest.raises(StoreError, match="does not match its hash"):
        source.copy("a", target)
    assert read_directory_contents(target.path) == {}


def test_copy_restarts_if_the_source_is_replaced_meanwhile(source, target, monkeypatch):
    def replace_source(*paths):
        monkeypatch.undo()
        source.remove("a")
        source.ingest("vacuum", "a", horizon=7)
        return shutil.copyfile(*paths)

    monkeypatch.setattr(shutil, "copyfile", replace_source)
    source.copy("a", target)
    assert target["a"].problem.horizon == 7


def test_copy_rejects_the_source_as_its_target(source, tmp_path):
    (tmp_path / "link").symlink_to(source.path)
    with pytest.raises(SettingError, match="another warehouse"):
        source.copy("a", tmp_path / "link", replace=True)


@pytest.mark.parametrize("template", ["../b/{path}", "{directory}/{path}", "{parent}/../../b/{path}"])
def test_copy_rejects_a_manifest_with_a_path_outside_its_directory(source, target, template):
    snapshot = source["b"].snapshot
    (file,) = snapshot.manifest.tables["networks"]
    path = template.format(path=file.path, directory=snapshot.directory, parent=file.path.partition("/")[0])
    manifest = replace(snapshot.manifest, tables={"networks": [file._replace(path=path)]})
    (source.path / "a/manifest.json").write_text(manifest.to_json())
    with pytest.raises(StoreError, match="not the path of a data file"):
        source.copy("a", target)
    assert not target.path.exists()


def test_copy_rejects_a_directory_name_that_decodes_to_a_path(source, target):
    (source.path / "a").rename(source.path / "%2E%2E%2Fa")
    with pytest.raises(PolylandError, match="cannot name"):
        source.copy("*", target)
    assert not target.path.exists()


@pytest.mark.parametrize("is_directory", [False, True])
def test_copy_follows_no_link_in_the_source(source, target, tmp_path, is_directory):
    file_path = get_networks_path(source, "a")
    link_path = file_path.parent if is_directory else file_path
    link_path.symlink_to(link_path.rename(tmp_path / "outside"))
    with pytest.raises(StoreError, match="symbolic link"):
        source.copy("a", target)


def test_copy_follows_no_link_in_the_target(source, target, tmp_path):
    (tmp_path / "outside").mkdir()
    (target.path / "a").mkdir(parents=True)
    (target.path / "a" / get_networks_path(source, "a").parent.name).symlink_to(tmp_path / "outside")
    with pytest.raises(StoreError, match="did not write"):
        source.copy("a", target)
