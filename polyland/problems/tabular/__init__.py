"""Problems that are given as a tabular model."""
