"""Invalid input and failures of the machine produce one message, and no traceback."""

import errno
import os
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import pytest

from polyland import LimitError, SettingError, SourceError, StoreError, perfect_maze
from tests.helpers import get_message_lines


class RejectedIngest(NamedTuple):
    """One invalid ingest, as Python keywords and as CLI arguments."""

    source: str
    keywords: dict
    arguments: list
    error_type: type
    setting: str | None
    python_message: str
    cli_message: str


REJECTED_INGESTS = [
    RejectedIngest(
        source="vacuum",
        keywords={"horizon": 0},
        arguments=["--horizon", 0],
        error_type=SettingError,
        setting="horizon",
        python_message="horizon= must",
        cli_message="--horizon must",
    ),
    RejectedIngest(
        source="vacuum",
        keywords={"route": "records", "records": False},
        arguments=["--from", "records", "--no-records"],
        error_type=SettingError,
        setting="records",
        python_message="route='records' cannot be combined with records=False",
        cli_message="--from records cannot be combined with --no-records",
    ),
    RejectedIngest(
        source="gridworld-4",
        keywords={"max_behaviours": 9},
        arguments=["--max-behaviours", 9],
        error_type=LimitError,
        setting="max_behaviours",
        python_message="raise max_behaviours=",
        cli_message="raise --max-behaviours",
    ),
    RejectedIngest(
        source="maze-1",
        keywords={"name": "x"},
        arguments=["--name", "x"],
        error_type=StoreError,
        setting="replace",
        python_message="give replace=True",
        cli_message="give --replace",
    ),
    RejectedIngest(
        source="S.x\n..G",
        keywords={"name": "y"},
        arguments=["--name", "y"],
        error_type=SourceError,
        setting=None,
        python_message="Unknown letter",
        cli_message="Unknown letter",
    ),
]


@contextmanager
def limit_file_size(byte_count):
    """Make the operating system fail every write beyond ``byte_count`` bytes of a file."""
    resource = pytest.importorskip("resource")
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["show", "maze-22"], "Did you mean 'maze-2'"),
        (["show", "vacuum"], "polyland ingest vacuum"),
        (["remove", "../x"], "cannot name"),
        (["verify", "nope"], "No landscape"),
        (["sql", "SELEC 1"], "syntax error"),
        (["sql", "FROM network"], "networks"),
        (["sql", "SELECT 'a'::INT", "--format", "csv"], "Conversion"),
        (["sql", " "], "no query"),
        (["sql", "--file", "missing.sql"], "missing.sql"),
        (["sql", "SELECT 1", "--memory-limit", "lots"], "such as 500MB"),
        (["ingest", "vacuum", "maze-1", "--name", "x"], "several sources"),
        (["ingest", "maze-1", "--set", "path"], "KEY=VALUE"),
        (["ingest", "."], "directory"),
        (["export", "maze-2", "out", "--format", "xls"], "Unknown format"),
    ],
)
def test_invalid_input_prints_one_error_message(cli, warehouse, arguments, expected_text):
    warehouse.ingest("maze-2")
    result = cli(*arguments)
    assert result.code == 1
    assert result.out == ""
    assert result.err.startswith("Error: ")
    assert expected_text in result.err


@pytest.mark.parametrize("case", REJECTED_INGESTS, ids=lambda case: case.setting)
def test_command_error_names_option_as_flag(cli, warehouse, case):
    warehouse.ingest("vacuum", "x")
    assert case.cli_message in cli("ingest", case.source, *case.arguments).err


@pytest.mark.parametrize("case", REJECTED_INGESTS, ids=lambda case: case.setting)
def test_python_error_names_option_as_keyword_after_command(cli, warehouse, case):
    # The command must restore the Python style of options when it exits.
    cli("ingest", "vacuum", "--name", "x")
    with pytest.raises(case.error_type, match=case.python_message) as error_info:
        warehouse.ingest(case.source, **case.keywords)
    assert error_info.value.setting == case.setting
    assert "--" not in str(error_info.value)


def test_integer_option_rejects_fraction(cli):
    assert "'1.5' is not an integer" in cli("search", "vacuum", "--budget", "1.5").err


def test_ingest_reports_full_disk(cli):
    with mock.patch("os.fsync", side_effect=OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))):
        result = cli("ingest", "vacuum")
    assert "The disk is full" in result.err


def test_ingest_reports_disabled_compiler(tmp_path):
    command = [sys.executable, "-m", "polyland", "ingest", "vacuum", "-w", tmp_path]
    result = subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True)
    assert get_message_lines(result.stderr) == [
        "Error: vacuum: NUMBA_DISABLE_JIT is set, but polyland's kernels run only compiled. Unset it."
    ]


def test_ingest_rejects_too_many_memory_states_before_allocating(cli, write):
    maze_path = write(perfect_maze(51, 51, seed=0))
    with mock.patch("numpy.broadcast_arrays", side_effect=MemoryError):
        result = cli("ingest", maze_path, "--memory", 80)
    assert "The limit is 20,000,000" in result.err


@pytest.mark.parametrize("file_format", ["parquet", "csv", "graphml"])
def test_export_raises_store_error_and_leaves_no_file_if_write_fails(warehouse, tmp_path, file_format):
    landscape = warehouse.ingest("maze-5")
    landscape.analyse()
    with limit_file_size(1000), pytest.raises(StoreError, match="Nothing was exported"):
        landscape.export(tmp_path / "export", file_format)
    assert [path.name for path in tmp_path.iterdir()] == ["warehouse"]
