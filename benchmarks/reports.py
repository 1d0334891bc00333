"""Measures ``report`` on many small landscapes, and on one with many LONNs."""

from benchmarks.measure import create_temporary_directory, print_header, print_row, run_command, run_python

SWEEP_ARGUMENTS = ["--set", "n=8", "--sweep", "k=0,1,2,3,4,5,6", "--sweep", f"seed={','.join(map(str, range(17)))}"]
"""119 landscapes of 256 policies."""
RUGGED_SCRIPT = """
import sys, numpy, polyland
values = numpy.random.default_rng(1).random((12,) * 5)
polyland.Warehouse(sys.argv[1]).ingest(values, "random", neighbourhood="step").analyse()
"""


def print_report_timing(label, warehouse_directory):
    """Print the time, the memory and the file size of a report of all the landscapes in a warehouse."""
    page_path = warehouse_directory.with_suffix(".html")
    result = run_command(warehouse_directory, "report", "--all", "-o", page_path)
    page_megabytes = page_path.stat().st_size / 1e6
    print_row(label, f"{result.seconds:.1f} s", f"{result.megabytes:,.0f} MB", f"{page_megabytes:.1f} MB")


def time_reports():
    """Print the section ``reports``."""
    print_header("`report`", "time", "memory", "file")
    with create_temporary_directory() as directory:
        # The first analysis compiles the kernels.
        run_command(directory / "warm-up", "ingest", "nk", "--set", "n=8", "--set", "k=4")
        run_command(directory / "warm-up", "analyse", "--all")

        run_command(directory / "sweep", "ingest", "nk", *SWEEP_ARGUMENTS)
        print_report_timing("119 small landscapes, with their analyses", directory / "sweep")
        print_report_timing("the same, already analysed", directory / "sweep")

        run_python("-c", RUGGED_SCRIPT, directory / "rugged")
        print_report_timing("12^5 random values with 24,622 LONNs, already analysed", directory / "rugged")
