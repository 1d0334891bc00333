"""The commands: each is a thin call into the Python API."""
