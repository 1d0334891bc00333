"""Search algorithms and their runtimes."""
