"""Policies that are written as mutant labels."""

import pandas as pd
import pytest

from polyland import PolylandError, Warehouse
from tests.helpers import fetch_column, fetch_rows, read_view

LABELS_AND_SEQUENCES_CSV = "mutant,sequence,fitness\nWT,AD,0\nA1C,CD,1\nD2E,AE,2\n"


@pytest.fixture(scope="module")
def double_mutant_landscape(tmp_path_factory):
    columns = {"mutant": ["WT", "A10C", "D15E", "A10C:D15E"], "fitness": [0, 1, 2, 5]}
    return Warehouse(tmp_path_factory.mktemp("mutants")).ingest(columns, "x")


def test_ingest_reads_labels_as_substitutions(warehouse):
    columns = {"mutant": ["WT", "A10C", "a11c", "A12C", "A10C:A11C", "A12C A10C"], "fitness": [0, 1, 2, 3, 1, 2]}
    landscape = warehouse.ingest(columns, "x")
    records = read_view(landscape, "policies")
    assert [record["policy"] for record in records] == ["AAA", "AAC", "ACA", "CAA", "CAC", "CCA"]
    assert [record["fitness"] for record in records] == [0, 3, 2, 1, 2, 1]
    assert landscape.summary().lonns == 2


def test_ingest_reads_proteingym_columns_without_options(warehouse, write):
    text = "mutant,mutated_sequence,DMS_score,DMS_score_bin\nA1C,CDE,0.5,1\nA1_,_DE,-2,0\nA1__D2G,_GE,-3,0\n"
    path = write(text, "assay.csv")
    results = warehouse.ingest(path).evaluate(path)
    assert fetch_rows(results.project("policy, fitness")) == [
        {"policy": "CD", "fitness": 0.5},
        {"policy": "*D", "fitness": -2},
        {"policy": "*G", "fitness": -3},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("variant,fitness\nWT,1\nA10C,2\nG10T,1", "Rows 3 and 4 disagree on the original letter at position 10"),
        ("variant,fitness\nWT,1\nA10C,2\nA10C:A10T,1", "Row 4.*twice"),
        ("variant,fitness\nWT,1\nA10C,2\nA10del,1", "Row 4.*not a mutant label"),
        ("mutant,score\np.A10C,3\np.A11C,4\n", "is not a mutant label"),
    ],
)
def test_read_rejects_invalid_label(load_csv, text, message):
    with pytest.raises(PolylandError, match=message):
        load_csv(text)


def test_evaluate_accepts_labels_and_sequences(double_mutant_landscape):
    results = double_mutant_landscape.evaluate(["wt", "d15e", "D15E,A10C", "CD"])
    assert fetch_column(results, "fitness") == [0, 2, 5, 1]


def test_explain_names_the_position_to_change(double_mutant_landscape):
    assert double_mutant_landscape.explain("A10C").advice == ["position 15 to E"]


@pytest.mark.parametrize(
    ("label", "message"), [("A11C", "no row of the table changes position 11"), ("G10C", "position 10 is A")]
)
def test_explain_rejects_label_outside_the_table(double_mutant_landscape, label, message):
    with pytest.raises(PolylandError, match=message):
        double_mutant_landscape.explain(label)


def test_evaluate_prefers_sequences_to_labels_in_a_frame(write, warehouse):
    path = write(LABELS_AND_SEQUENCES_CSV, "both.csv")
    results = warehouse.ingest(path).evaluate(pd.read_csv(path))
    assert fetch_column(results, "fitness") == [0, 1, 2]


def test_evaluate_prefers_sequences_to_labels_in_a_file(cli, write, warehouse):
    path = write(LABELS_AND_SEQUENCES_CSV, "both.csv")
    warehouse.ingest(path)
    _header, _first_row, second_row, _third_row = cli("evaluate", "both", path, "--format", "csv").out.splitlines()
    assert second_row.startswith("CD,1.0")
