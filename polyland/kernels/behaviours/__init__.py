"""Kernels over the behaviour tree."""
