"""The data of the fixtures in this package's ``conftest.py``."""

from itertools import product

import pandas as pd

from tests.helpers import fetch_column

FACTORS = pd.DataFrame([(a, b, 10 * a + b) for a, b in product((1, 2, 3), repeat=2)], columns=["a", "b", "y"])
PEPTIDES = ["VDGV", "FWAA", "SEQS", "WWLG", "VDGA"]
"""Their fitness values are 1 to 5. ``SEQS`` is also a valid name for a column of policies."""


def evaluate_fitness(landscape, policies, **options):
    """Return the column ``fitness`` of ``landscape.evaluate``."""
    return fetch_column(landscape.evaluate(policies, **options), "fitness")
