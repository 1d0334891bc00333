"""Kernels that bound the score of a pattern, and that search for the best policy."""
