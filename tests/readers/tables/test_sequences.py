"""Policies that are written as sequences of letters, or as indices."""

from itertools import permutations

import numpy as np
import pytest

from polyland import PolylandError, SourceError
from tests.readers.tables.helpers import CLEAN_CSV, get_fitness_by_policy, load_problem

THREE_BITS = {"alphabet": "01", "length": 3}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN_CSV + ",4", {}, "Row 6: the policy is blank"),
        ("policy,fitness,note\n00,1,\n,,lost\n01,2,", {}, "Row 3: the policy is blank"),
        (CLEAN_CSV + "2,4", {}, "Row 6: the policy '2' has 1 letters.*length="),
        ("policy,fitness\nAC,1\nAG,2\naT,3", {}, "Row 4.*'aT'.*both 'A' and 'a'"),
        (CLEAN_CSV, {"alphabet": "01"}, "Row 5: letter 2 is '2'"),
    ],
)
def test_read_rejects_invalid_sequence(load_csv, text, options, message):
    with pytest.raises(PolylandError, match=message):
        load_csv(text, **options)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("policy_index,fitness\n0,1\n9,2", {}, "alphabet= and length="),
        ("policy_index,fitness\n0,1\n9,2", THREE_BITS, "Row 3: the index 9 is outside"),
        ("policy_index,fitness\n0,1\n1.5,2", THREE_BITS, "Row 3.*non-negative integer"),
    ],
)
def test_read_rejects_invalid_index(load_csv, text, options, message):
    with pytest.raises(PolylandError, match=message):
        load_csv(text, **options)


def test_read_accepts_index_column(load_csv):
    table = load_csv("Policy Index,fitness\n5,1\n2,2", alphabet="ab", length=3)
    assert table.present_indices.tolist() == [2, 5]


def test_alphabet_accepts_either_letter_case(load_csv):
    table = load_csv("policy,fitness\naC,1\nAG,2", alphabet="ACGT")
    assert table.present_indices.tolist() == [1, 2]


def test_length_restores_leading_zeros(load_csv):
    table = load_csv("policy,fitness\n1,1\n10,2", length=2, alphabet="0,1")
    assert table.present_indices.tolist() == [1, 2]


def test_length_declares_digits_to_be_letters(load_csv):
    table = load_csv("k,score\n11,1\n12,2\n", policy_column="k", length=2)
    assert get_fitness_by_policy(table) == {"11": 1, "12": 2}


def test_read_indexes_every_row_of_a_long_table():
    """The 1.1 million letters take more than one batch of the conversion to indices."""
    entry_count = 60
    indices = np.random.default_rng(0).integers(2**entry_count, size=18_000).tolist()
    policies = [f"{index:0{entry_count}b}" for index in indices]
    table = load_problem({"policy": policies, "fitness": np.zeros(len(policies))}, alphabet="01")
    assert table.present_indices.tolist() == sorted(indices)


def test_ingest_rejects_footer_as_long_as_a_policy(warehouse):
    with pytest.raises(PolylandError, match="'Avg' looks like a total"):
        warehouse.ingest({"policy": ["AAA", "AAC", "ACC", "Avg"], "fitness": [1, 2, 3, 2]}, "x")


def test_ingest_keeps_summary_word_made_of_other_rows_letters(warehouse):
    landscape = warehouse.ingest({"policy": ["MAA", "AIN", "MIN"], "fitness": [1, 2, 3]}, "x")
    assert landscape.problem.size == 3


@pytest.mark.parametrize("repeat_count", [1, 10], ids=["indexed", "ranked"])
def test_ingest_rejects_table_without_neighbours(warehouse, repeat_count):
    policies = ["".join(letters) * repeat_count for letters in permutations("abcd")]
    with pytest.raises(SourceError, match="No two of the 24 rows are neighbours"):
        warehouse.ingest({"policy": policies, "fitness": np.arange(24)}, "x")
    assert not (warehouse.path / "x").exists()
