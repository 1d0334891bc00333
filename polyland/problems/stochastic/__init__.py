"""The exact fitness and gradient of stochastic policies of a tabular model."""
