"""The landscapes and the pages that the tests of the report share."""

from functools import cache
from itertools import product

import numpy as np
import pytest

from polyland import NK, Warehouse
from tests.presentation.helpers import HOSTILE_NAME, HOSTILE_TEXT, PAGE_PATTERNS


def sum_floored_weights(weights):
    return np.floor(weights).sum(axis=1)


def write_rugged_table(path):
    """Write a table of random fitness, one of whose factor values is markup."""
    random = np.random.default_rng(0)
    factor_values = [[HOSTILE_TEXT, "plain"], *[["x", "y"]] * 6]
    rows = [f"{','.join(values)},{random.random()}" for values in product(*factor_values)]
    path.write_text("\n".join(["a,b,c,d,e,f,g,fitness", *rows]))
    return path


@pytest.fixture(scope="session")
def report_warehouse(tmp_path_factory):
    """Return a warehouse with the landscapes of ``PAGE_PATTERNS``."""
    directory = tmp_path_factory.mktemp("report")
    warehouse = Warehouse(directory / "warehouse")
    warehouse.ingest("gridworld-full", "needle").search("random", runs=2, budget=50, target=100)
    table_path = write_rugged_table(directory / "table.csv")
    warehouse.ingest(table_path, HOSTILE_NAME, policy_column=list("abcdefg"), tags={"note": HOSTILE_TEXT})
    warehouse.ingest("gym:FrozenLake-v1", "summit", floor=0.7)
    warehouse.ingest(sum_floored_weights, "lattice", length=3, levels=4)
    warehouse.sample(NK(12, 6), "sampled", lon_runs=4)
    for k, seed in product(range(4), range(2)):
        name = f"sweep-{k}-{seed}" if seed or k else f"sweep-{HOSTILE_NAME}"
        label = HOSTILE_TEXT if seed else "$$\\frac$$"
        warehouse.ingest(NK(5, k, seed=seed), name, tags={"k": str(k), "label": label})
    return warehouse


@pytest.fixture(scope="session")
def write_page(report_warehouse, tmp_path_factory):
    """Return a function that writes the report of a key of ``PAGE_PATTERNS`` once, and gives its path."""
    directory = tmp_path_factory.mktemp("pages")
    return cache(lambda page_name: report_warehouse.report(PAGE_PATTERNS[page_name], directory / f"{page_name}.html"))
