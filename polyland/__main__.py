"""The entry point of ``python -m polyland``."""

from polyland.cli.main import run

run()
