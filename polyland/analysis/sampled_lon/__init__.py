"""Samples a local optima network by iterated local search."""
