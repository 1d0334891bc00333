"""The Hypothesis profile and the fixtures that all tests share."""

import gc
import os
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from polyland import Warehouse
from polyland.cli.main import main

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=int(os.environ.get("POLYLAND_MODELS", 50)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
gc.set_threshold(50_000)  # Compiling kernels makes many objects, and little garbage.


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def warehouse(tmp_path):
    return Warehouse(tmp_path / "warehouse")


@pytest.fixture(scope="session")
def paper(tmp_path_factory):
    """Return a warehouse of the built-in problems. Tests only read it."""
    paper_warehouse = Warehouse(tmp_path_factory.mktemp("paper"))
    paper_warehouse.paper()
    return paper_warehouse


@pytest.fixture
def cli(warehouse, tmp_path, monkeypatch, capsys):
    """Return a function that runs a command in this process, on ``warehouse``, from a temporary directory."""
    monkeypatch.setenv("POLYLAND_WAREHOUSE", str(warehouse.path))
    monkeypatch.chdir(tmp_path)
    # Otherwise stderr would depend on the speed of the machine.
    monkeypatch.setattr("polyland.cli.progress._LOG_INTERVAL_SECONDS", 3600)

    def run_command(*arguments):
        with pytest.raises(SystemExit) as system_exit:
            main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return CommandResult(system_exit.value.code, captured.out, captured.err)

    return run_command


@pytest.fixture
def write(tmp_path):
    """Return a function that writes text to a temporary file, and gives its path."""

    def write_file(text, name="map.txt", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write_file
