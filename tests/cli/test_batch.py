"""Commands that take several sources or several names."""

import pytest


@pytest.fixture
def mixed_batch_result(cli, write):
    """Return the result of an ingest of two valid sources, an invalid one and one with a duplicate name."""
    sources = [write("S.G", "a.txt"), write("S.x", "bad.txt"), write("S..G", "a.map"), "vacuum"]
    return cli("ingest", *sources, "--replace")


def test_ingest_continues_after_failed_source(mixed_batch_result, warehouse):
    assert warehouse.names() == ["a", "vacuum"]
    assert warehouse["a"].summary().best == 98


def test_ingest_prints_error_of_each_failed_source(mixed_batch_result):
    invalid_map_line, duplicate_name_line = mixed_batch_result.err.splitlines()
    assert "bad.txt: Unknown letter" in invalid_map_line
    assert "a.txt has the same name" in duplicate_name_line
    assert "--name" in duplicate_name_line


def test_ingest_prints_count_of_stored_sources(mixed_batch_result, tmp_path):
    assert f"Stored 2 of 4 sources. Failed: {tmp_path / 'bad.txt'}, {tmp_path / 'a.map'}" in mixed_batch_result.out


def test_ingest_exits_with_error_if_any_source_failed(mixed_batch_result):
    assert mixed_batch_result.code == 1


def test_ingest_of_valid_sources_succeeds(cli):
    result = cli("ingest", "vacuum", "maze-1")
    assert result.code == 0
    assert result.out.endswith("Stored 2 of 2 sources.\n")


def test_analyse_accepts_several_names(cli, warehouse):
    warehouse.ingest_many(["vacuum", "maze-1", "maze-2"])
    _, *lines = cli("analyse", "vacuum", "maze-1", "--format", "csv").out.splitlines()
    assert {line.partition(",")[0] for line in lines} == {"vacuum", "maze-1"}


def test_remove_accepts_several_names(cli, warehouse):
    warehouse.ingest_many(["vacuum", "maze-1", "maze-2"])
    assert cli("remove", "vacuum", "maze-2").code == 0
    assert warehouse.names() == ["maze-1"]
