"""Readers of fitness tables: a fitness for all or some policies of a space.

``frames``, ``parquet`` and ``text_tables`` each convert their input to an Arrow table of the columns that ``columns``
selects. ``assembly`` builds a ``TableProblem`` from it: ``cell_values`` parses the fitness, ``policies`` parses the
policies, and ``grouping`` sorts the rows and combines replicates. ``dense`` reads arrays and functions, which have no
policy column.

A table that has two plausible interpretations is rejected, with the option that selects one.
"""
