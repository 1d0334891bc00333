"""The tabular model as data, its transforms and the built-in maps."""
