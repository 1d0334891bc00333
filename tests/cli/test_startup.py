"""A command imports only the heavy libraries that it needs."""

import subprocess
import sys

import pytest


def run_with_import_log(*arguments):
    """Run a command in a new process, and return its stdout and the names of the modules that it imported."""
    command = [sys.executable, "-X", "importtime", "-m", "polyland", *arguments]
    result = subprocess.run(command, input="", capture_output=True, text=True, check=True)
    module_names = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    return result.stdout, module_names


@pytest.mark.parametrize(
    ("arguments", "forbidden_packages"),
    [
        (["ingest", "--help"], {"numba", "numpy", "pyarrow", "matplotlib", "duckdb"}),
        (["list"], {"numba", "numpy", "pyarrow", "matplotlib"}),
        (["show", "vacuum"], {"numba", "matplotlib"}),
        (["sql", "FROM policies WHERE landscape = 'vacuum' LIMIT 1"], {"numba", "matplotlib", "prompt_toolkit"}),
        (["shell"], {"numba", "numpy", "pyarrow", "matplotlib"}),
    ],
    ids=["help", "list", "show", "sql", "shell"],
)
def test_reading_command_does_not_import_heavy_packages(paper, arguments, forbidden_packages):
    _, module_names = run_with_import_log(*arguments, "-w", paper.path)
    package_names = {module_name.partition(".")[0] for module_name in module_names}
    assert "typer" in package_names
    assert package_names & forbidden_packages == set()


def test_ingest_of_table_does_not_import_pandas(write, warehouse):
    table_path = write("policy,fitness\n00,1\n01,2\n10,2\n11,0.5\n", "lab.csv")
    stdout, module_names = run_with_import_log("ingest", table_path, "-w", warehouse.path)
    assert "2 LONNs" in stdout
    assert "pyarrow._csv" in module_names
    assert "pandas.core" not in module_names


def test_ingest_of_table_does_not_import_kernels_of_environments(write, warehouse):
    table_path = write("policy,fitness\n00,1\n01,2\n10,2\n", "lab.csv")
    _, module_names = run_with_import_log("ingest", table_path, "-w", warehouse.path)
    assert "polyland.kernels.connected_components" in module_names
    assert module_names & {"polyland.kernels.behaviours", "polyland.kernels.episodes"} == set()
