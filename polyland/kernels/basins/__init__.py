"""Kernels for the basins of hill climbing: neighbourhoods, lumping and absorption probabilities."""
