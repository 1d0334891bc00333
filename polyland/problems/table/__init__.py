"""Problems that are given as a table of fitness values."""
