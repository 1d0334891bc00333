"""Kernels that evaluate policies in a tabular environment."""
