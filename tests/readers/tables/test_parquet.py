"""Directories of Parquet parts."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from polyland import SourceError
from tests.readers.tables.helpers import TWO_FACTORS, get_fitness_by_policy, load_problem


@pytest.fixture
def dataset_directory(tmp_path, sample_frame):
    """Return a directory with ``sample_frame`` in two parts, and a hidden part that conflicts with it."""
    directory = tmp_path / "dataset"
    (directory / "_temporary").mkdir(parents=True)
    sample_frame[:1].to_parquet(directory / "0.parquet")
    sample_frame[1:].to_parquet(directory / "1.parquet")
    sample_frame[:1].assign(fitness=9).to_parquet(directory / "_temporary/2.parquet")
    return directory


def test_ingest_concatenates_visible_parts(cli, warehouse, dataset_directory, sample_frame):
    assert cli("ingest", dataset_directory.name).code == 0
    assert warehouse["dataset"].problem.digest == load_problem(sample_frame).digest


def test_ingest_rejects_truncated_part(cli, dataset_directory):
    part = dataset_directory / "1.parquet"
    part.write_bytes(part.read_bytes()[:-20])
    assert "not a readable" in cli("ingest", dataset_directory.name).err


def test_read_detects_part_without_suffix(tmp_path):
    pq.write_table(pa.table({"policy": ["00"], "fitness": [1.0]}), tmp_path / "part-0.parquet")
    pq.write_table(pa.table({"policy": ["01"], "fitness": [1.0]}), tmp_path / "000001_0")
    (tmp_path / "README").write_text("PAR1 parts")
    assert get_fitness_by_policy(load_problem(tmp_path)) == {"00": 1, "01": 1}


def test_read_takes_policies_from_hive_directories(tmp_path):
    table = pa.table({"policy": ["00", "01", "10"], "fitness": [1, 2, 3]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["policy"])
    assert get_fitness_by_policy(load_problem(tmp_path)) == {"00": 1, "01": 2, "10": 3}


def test_read_decodes_escaped_and_null_hive_values(tmp_path):
    table = pa.table({"a": ["p q", "p q", None], "b": [1, 2, 1], "fitness": [1, 2, 3]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["a"])
    assert load_problem(tmp_path, **TWO_FACTORS).digest == load_problem(table, **TWO_FACTORS).digest


@pytest.mark.parametrize(("file_name", "content"), [("part-1", ""), ("part-1.csv", "policy,fitness\n01,2\n")])
def test_read_rejects_part_in_another_format(tmp_path, file_name, content):
    pq.write_table(pa.table({"policy": ["00", "10"], "fitness": [1, 2]}), tmp_path / "part-0.parquet")
    (tmp_path / file_name).write_text(content)
    with pytest.raises(SourceError, match="may hold rows but is not a Parquet file"):
        load_problem(tmp_path)
