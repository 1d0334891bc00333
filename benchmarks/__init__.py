"""Benchmarks. Each comparison is a ratio of two timings from the same run. See docs/performance.md."""
