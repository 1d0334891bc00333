"""Kernels that roll out policies with weights."""
