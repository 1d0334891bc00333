"""The kernels of the search algorithms: their state, the scoring of policies, the operators and the main loops."""
