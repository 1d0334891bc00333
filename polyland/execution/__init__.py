"""Threads, processes, Dask and progress. It imports no domain code."""
