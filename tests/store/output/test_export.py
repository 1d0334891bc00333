"""Exports are readable without polyland, and never overwrite."""

import json
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

from polyland import PolylandError, Warehouse
from polyland.execution.progress import ignore_progress
from polyland.limits import Limits
from polyland.store.output import plan
from polyland.store.output.new_files import write_new_files
from tests.helpers import ROOT, fetch_column, read_directory_contents

KILLED_EXPORT = """
import os, pathlib, sys
from polyland.store.files import create_staging_directory

with create_staging_directory(pathlib.Path(sys.argv[1])):
    os._exit(0)
"""


@pytest.fixture(scope="module")
def exported_paths(paper, tmp_path_factory):
    result = paper["gridworld-1"].export(tmp_path_factory.mktemp("export") / "out")
    return {path.stem: path for path in result.files}


def test_export_writes_every_view_that_the_landscape_has(exported_paths):
    assert set(exported_paths) == {
        "landscapes",
        "features",
        "entries",
        "policies",
        "neighbours",
        "members",
        "distribution",
        "networks",
        "optimum",
    }


def test_export_metadata_decodes_the_policies(exported_paths):
    metadata = json.loads(pq.read_metadata(exported_paths["policies"]).metadata[b"polyland"])
    assert metadata["direction"] == "minimise"
    assert metadata["neighbourhood"] == "turn"
    assert metadata["alphabet"] == "NESW"
    digit_by_letter = str.maketrans(metadata["alphabet"], "0123")
    policies = pq.read_table(exported_paths["policies"])["policy"].to_pylist()
    assert [int(policy.translate(digit_by_letter), 4) for policy in policies] == list(range(4096))


def test_export_opens_in_plain_duckdb(exported_paths):
    networks = duckdb.read_parquet(str(exported_paths["networks"]))
    assert fetch_column(networks, "size") == [16, 4080]


def test_export_refuses_to_overwrite(paper, tmp_path):
    (tmp_path / "networks.csv").write_text("mine")
    expected_contents = read_directory_contents(tmp_path)
    with pytest.raises(PolylandError, match="never overwrites"):
        paper["vacuum"].export(tmp_path, "csv")
    assert read_directory_contents(tmp_path) == expected_contents


def test_export_writes_only_the_requested_views(paper, tmp_path):
    result = paper["gridworld-full"].export(tmp_path, "csv", ["behaviours"])
    assert [path.name for path in result.files] == ["landscapes.csv", "behaviours.csv"]


def test_export_rejects_a_view_that_the_landscape_lacks(paper, tmp_path):
    with pytest.raises(PolylandError, match="no records"):
        paper["gridworld-full"].export(tmp_path, views=["policies"])


def test_export_names_a_view_that_it_omits_for_its_size(paper, tmp_path):
    warehouse = Warehouse(paper.path, limits=Limits(max_default_export_neighbours=10))
    (note,) = warehouse["vacuum"].export(tmp_path).notes
    assert "views='neighbours'" in note


def test_export_omits_the_views_that_read_too_many_records(warehouse, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "MAX_DEFAULT_RECORDS", 1)
    result = warehouse.ingest({"policy": ["0", "1"], "fitness": [1, 2]}, "table").export(tmp_path / "out")
    assert [note.split()[0] for note in result.notes] == ["policies", "members", "entries"]


def test_slower_of_two_concurrent_exports_is_refused(paper, tmp_path):
    def write_after_concurrent_export(path):
        paper["maze-1"].export(tmp_path, views="networks")
        path.write_text("late")

    writers = {"a.parquet": Path.touch, "networks.parquet": write_after_concurrent_export}
    with pytest.raises(PolylandError, match="never overwrites"):
        write_new_files(tmp_path, writers, ignore_progress)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["landscapes.parquet", "networks.parquet"]
    assert set(pq.read_table(tmp_path / "networks.parquet")["landscape"].to_pylist()) == {"maze-1"}


def test_export_deletes_the_staging_directory_of_a_killed_export(paper, tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_EXPORT, tmp_path], check=True)
    assert len(list(tmp_path.glob("polyland-unfinished-*"))) == 1
    result = paper["vacuum"].export(tmp_path, views="networks")
    assert sorted(tmp_path.iterdir()) == sorted(result.files)


def test_csv_calls_of_the_manual_keep_sizes_of_163_digits(paper, tmp_path):
    (script,) = re.findall(
        r"^columns = .*?(?=^assert )", (ROOT / "docs/export.md").read_text(), re.DOTALL | re.MULTILINE
    )
    paper["gridworld-full"].export(tmp_path, "csv", "networks")
    namespace = {"pd": pd, "pl": pl}
    exec(script.replace("runs-csv", tmp_path.as_posix()), namespace)
    expected_sizes = fetch_column(paper["gridworld-full"].networks, "size_exact")
    assert namespace["pandas_frame"]["size_exact"].tolist() == expected_sizes
    assert namespace["polars_frame"]["size_exact"].to_list() == expected_sizes
