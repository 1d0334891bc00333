"""Compares two landscapes on one policy space."""
