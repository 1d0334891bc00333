"""The command line: typer and rich over the Python API."""
