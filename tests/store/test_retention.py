"""Files that outlive their manifest: for readers during a replacement, and for runs that cannot be recomputed."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from polyland import PolylandWarning, StoreError, Warehouse
from polyland.limits import Limits
from polyland.store import versions
from tests.helpers import fetch_column, fetch_value, read_directory_contents


def list_data_files(landscape):
    return {f"{path.parent.name}/{path.name}" for path in landscape.snapshot.directory.glob("data-*/*")}


def write_after_retention(warehouse):
    """Ingest another landscape, as a writer for which every superseded file has expired."""
    Warehouse(warehouse.path, limits=Limits(retention_seconds=0)).ingest("maze-1")


def corrupt_manifest(warehouse, name):
    (warehouse.path / name / "manifest.json").write_text("{")


def test_relation_stays_readable_after_its_landscape_is_replaced(warehouse):
    networks = warehouse.ingest("vacuum").networks
    warehouse.ingest("vacuum", horizon=5, replace=True)
    assert fetch_column(networks, "fitness") == [3, 4, 10]


def test_any_later_writer_deletes_expired_files(warehouse):
    warehouse.ingest("vacuum")
    landscape = warehouse.ingest("vacuum", horizon=5, replace=True)
    listed_paths = landscape.snapshot.manifest.list_paths()
    assert list_data_files(landscape) > listed_paths
    write_after_retention(warehouse)
    assert list_data_files(landscape) == listed_paths


def test_file_that_is_published_again_does_not_expire(warehouse):
    for horizon in (10, 5, 10):
        landscape = warehouse.ingest("vacuum", horizon=horizon, replace=True)
    write_after_retention(warehouse)
    assert list_data_files(landscape) == landscape.snapshot.manifest.list_paths()


def test_remove_deletes_superseded_files(warehouse):
    warehouse.ingest("vacuum")
    warehouse.ingest("vacuum", horizon=5, replace=True)
    warehouse.remove("vacuum")
    assert read_directory_contents(warehouse.path) == {}


def test_readers_succeed_while_a_writer_replaces(warehouse):
    warehouse.ingest("vacuum", "fixed")
    warehouse.ingest("vacuum", "changing")

    def replace_repeatedly():
        for horizon in range(5, 35):
            Warehouse(warehouse.path).ingest("vacuum", "changing", horizon=horizon, replace=True)

    policy_counts = set()
    with ThreadPoolExecutor(1) as executor:
        writer = executor.submit(replace_repeatedly)
        while not writer.done():
            policy_counts.add(fetch_value(warehouse.compare("fixed", "changing").aggregate("sum(size)")))
            policy_counts.add(fetch_value(warehouse["changing"].networks.aggregate("sum(size)")))
            policy_counts.add(fetch_value(warehouse.sql("SELECT count(*) FROM policies WHERE landscape = 'changing'")))
    assert writer.exception() is None
    assert policy_counts == {3**8}


def run_objective(landscape, algorithm, run_count):
    worst_policy = fetch_column(landscape.networks, "representative")[-1]
    objective = landscape.objective(algorithm, budget=7)
    for _ in range(run_count):
        with objective:
            objective(worst_policy)


@pytest.mark.parametrize(
    ("source", "problem_options", "repair_method", "repair_options"),
    [
        ("vacuum", {}, Warehouse.ingest, {}),
        ("vacuum", {}, Warehouse.ingest, {"replace": True}),
        ("vacuum", {}, Warehouse.sample, {"samples": 10}),
        (np.arange(4).reshape(2, 2), {}, Warehouse.ingest, {}),
        (lambda weights: weights[:, 0], {"length": 2, "levels": 2}, Warehouse.ingest, {}),
    ],
    ids=["ingest", "replace", "sample", "table", "weights"],
)
def test_repair_of_a_manifest_keeps_objective_runs(warehouse, source, problem_options, repair_method, repair_options):
    landscape = warehouse.ingest(source, "x", **problem_options)
    run_objective(landscape, "second", 1)
    run_objective(landscape, "first", 3)
    expected_runtimes = landscape.runtimes()
    corrupt_manifest(warehouse, "x")
    repaired = repair_method(warehouse, source, "x", **problem_options, **repair_options)
    assert repaired.runtimes() == expected_runtimes


def test_superseded_files_do_not_identify_a_corrupt_landscape(warehouse):
    warehouse.ingest("vacuum")
    warehouse.ingest("vacuum", horizon=5, replace=True)
    corrupt_manifest(warehouse, "vacuum")
    with pytest.raises(StoreError, match="another problem"):
        warehouse.ingest("vacuum")


def test_repair_keeps_objective_runs_after_the_digest_has_changed(warehouse, monkeypatch):
    values = np.array([[0.1 + 0.2, 0.3], [1, 2]])
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(
            "polyland.problems.table.problem.TableProblem.merge_tied_values", lambda table, _: table
        )
        earlier_release.setattr(versions, "CHANGES", versions.CHANGES[:2])
        untied = warehouse.ingest(values, "x")
        assert untied.summary().level_count == 4
        run_objective(untied, "mine", 2)
    with pytest.warns(PolylandWarning, match="merged"):
        tied = warehouse.ingest(values, "x")
    assert tied.summary().level_count == 3
    corrupt_manifest(warehouse, "x")
    with pytest.warns(PolylandWarning, match="merged"):
        repaired = warehouse.ingest(values, "x")
    assert len(repaired.search_runs) == 2
