"""Measures the time and memory of processes, and prints the rows of Markdown tables."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

KILOBYTES_PER_MEGABYTE = 1024
MAX_REPORTED_ARGUMENTS = 8
MAX_REPORTED_ERROR_CHARACTERS = 2000


class ProcessResult(NamedTuple):
    """The wall time, peak resident memory and standard output of a process. Results sort by time."""

    seconds: float
    megabytes: float
    output: str


def run_python(*arguments, interpreter=sys.executable, expect_failure=False, environment=None):
    """Run Python in a child process, and return its ``ProcessResult``.

    Args:
        *arguments: The interpreter's arguments, which are converted to strings.
        interpreter: The path of the interpreter.
        expect_failure: Whether the exit status must be non-zero, instead of zero.
        environment: Environment variables to add to those of this process.

    Raises:
        RuntimeError: The exit status is not the expected one.
    """
    command = [interpreter, *(str(argument) for argument in arguments)]
    child_environment = os.environ | (environment or {})
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        child = subprocess.Popen(command, stdout=stdout, stderr=stderr, env=child_environment)
        # Unlike Popen.wait, wait4 returns the resource usage of this child alone.
        _, wait_status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start_time
        child.returncode = os.waitstatus_to_exitcode(wait_status)
        if bool(child.returncode) != expect_failure:
            stderr.seek(0)
            error_text = stderr.read()[-MAX_REPORTED_ERROR_CHARACTERS:]
            raise RuntimeError(
                f"{command[:MAX_REPORTED_ARGUMENTS]} exited with status {child.returncode}.\n{error_text}"
            )
        stdout.seek(0)
        return ProcessResult(seconds=seconds, megabytes=usage.ru_maxrss / KILOBYTES_PER_MEGABYTE, output=stdout.read())


def run_command(warehouse_directory, *arguments, **options):
    """Run a polyland command on a warehouse. The keywords are those of ``run_python``."""
    return run_python("-m", "polyland", *arguments, "-w", warehouse_directory, **options)


def run_in_empty_warehouse(*arguments, **options):
    """Run a polyland command on a new warehouse, which is then deleted."""
    with create_temporary_directory() as warehouse_directory:
        return run_command(warehouse_directory, *arguments, **options)


def select_median(results, key=None):
    """Return the middle one of an odd number of results."""
    return sorted(results, key=key)[len(results) // 2]


def run_for_median(run, *arguments, repeat_count=3):
    """Call ``run(*arguments)`` several times, and return the ``ProcessResult`` of median time."""
    return select_median([run(*arguments) for _ in range(repeat_count)])


def time_call(function, *arguments, **keywords):
    """Call ``function`` in this process, and return its wall time in seconds and its result."""
    start_time = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start_time, result


@contextmanager
def create_temporary_directory():
    """Yield the path of a directory that is deleted on exit."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def print_header(*column_names):
    """Print the header of a Markdown table."""
    print_row(*column_names)
    print_row(*["---"] * len(column_names))


def print_row(*cells):
    """Print one row of a Markdown table."""
    joined_cells = " | ".join(str(cell) for cell in cells)
    print(f"| {joined_cells} |", flush=True)


def print_timing(label, result):
    """Print a row with the time and memory of a ``ProcessResult``."""
    decimal_count = 2 if result.seconds < 10 else 0
    print_row(label, f"{result.seconds:.{decimal_count}f} s", f"{result.megabytes:,.0f} MB")
