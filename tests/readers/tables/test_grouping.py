"""Row order, replicates, duplicates and unmeasured policies."""

import statistics
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyland import PolylandError, PolylandWarning
from polyland.limits import DEFAULT_LIMITS
from tests.helpers import assert_matches_reference, open_temporary_warehouse, read_view
from tests.readers.tables.helpers import CLEAN_CSV
from tests.strategies import table_cases

STATISTICS = {"mean": statistics.mean, "median": statistics.median}


def read_fitness(landscape):
    return [record["fitness"] for record in read_view(landscape, "policies")]


@given(
    case=table_cases(max_policy_count=60),
    partition_size=st.sampled_from([DEFAULT_LIMITS.partition_size, 12]),
    part_size=st.sampled_from([None, 1, 6]),
)
def test_ingest_matches_reference_in_any_row_order(case, partition_size, part_size):
    with open_temporary_warehouse(partition_size=partition_size) as warehouse:
        landscape = warehouse.ingest(case.columns, "x", part_size=part_size, **case.options)
        assert_matches_reference(landscape, case.reference)
        index_by_row = [record["policy_index"] for record in read_view(landscape, "policies")]
        expected_pairs = [
            (index_by_row[source_row], index_by_row[target_row])
            for source_row, target_row in case.reference.neighbour_pairs
        ]
        pairs = [(row["policy_index"], row["neighbour_index"]) for row in read_view(landscape, "neighbours")]
        assert pairs == sorted(expected_pairs)


def test_ingest_counts_unmeasured_rows(cli, write):
    path = write("policy,fitness\n00,1\n01,\n10,2\n11,NA\n10,", "table.csv")
    assert "Not measured: 2 policies" in cli("ingest", path).out


def test_show_counts_nan_in_an_array_as_unmeasured(cli, warehouse):
    warehouse.ingest(np.array([[1, np.nan], [2, 3]]), "x")
    assert "Not measured: 1 policy" in cli("show", "x").out


def test_read_warns_of_duplicate_rows(load_csv):
    with pytest.warns(PolylandWarning, match="count once: 1, the first being row 6"):
        table = load_csv(CLEAN_CSV + "01,-2.0")
    assert table.fitness.size == 4


def test_read_rejects_conflicting_rows(load_csv):
    with pytest.raises(PolylandError, match=r"Rows 3 and 7 give the policy 01 conflicting.*replicates='mean'"):
        load_csv(CLEAN_CSV + "\n01,7")


@pytest.mark.parametrize(("statistic", "expected"), [("mean", [0.15, 0.15, 0.1]), ("median", [0.1, 0.15, 0.1])])
def test_replicates_combine_as_decimals(warehouse, statistic, expected):
    columns = {"policy": list("000112"), "fitness": [0.1, 0.1, 0.25, 0.1, 0.2, 0.1]}
    assert read_fitness(warehouse.ingest(columns, "x", replicates=statistic)) == expected


@pytest.mark.parametrize("statistic", STATISTICS)
def test_replicates_match_exact_fractions(warehouse, statistic):
    row_count = 150
    rng = np.random.default_rng(0)
    policies = [f"{index:06b}" for index in rng.integers(64, size=row_count)]
    unrounded_values = rng.normal(size=row_count).tolist()
    digit_counts = rng.integers(20, size=row_count).tolist()
    values = [round(value, digit_count) for value, digit_count in zip(unrounded_values, digit_counts, strict=True)]
    fractions_by_policy = defaultdict(list)
    for policy, value in zip(policies, values, strict=True):
        fractions_by_policy[policy].append(Fraction(repr(value)))
    compute_statistic = STATISTICS[statistic]
    expected = [float(compute_statistic(fractions_by_policy[policy])) for policy in sorted(fractions_by_policy)]

    landscape = warehouse.ingest({"policy": policies, "fitness": values}, "x", replicates=statistic)
    assert read_fitness(landscape) == expected
