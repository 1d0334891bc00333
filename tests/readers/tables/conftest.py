"""The fixtures of the table readers' tests."""

import pandas as pd
import pytest

from tests.readers.tables.helpers import load_problem


@pytest.fixture
def load_csv(write):
    """Return a function that writes text to a CSV file, and reads it as a table."""

    def load_text(text, **options):
        return load_problem(write(text, "table.csv"), **options)

    return load_text


@pytest.fixture
def sample_frame():
    """Return a table with a missing value, and with a fitness that needs all the digits of a float."""
    return pd.DataFrame({"policy": ["00", "01", "10", "11"], "fitness": [1, 2.5, None, 1 / 3]})
