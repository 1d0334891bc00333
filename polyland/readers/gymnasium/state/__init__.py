"""Captures, compares and restores everything that a running environment holds."""
