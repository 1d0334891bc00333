"""Tables that have one column for each entry."""

import pandas as pd
import pytest

from polyland import PolylandError, SettingError, SourceError
from tests.helpers import fetch_column
from tests.readers.tables.helpers import TWO_FACTORS, load_problem

DOSE_CSV = "Metal;Dose;fitness\nCu;10;3\nCu;2,5;1\nCu;-1;2\nAg;10,0;0\n"


def format_factor_csv(values):
    """Return a table whose factor ``a`` has ``values``."""
    lines = ["a,b,fitness"]
    for row, value in enumerate(values):
        second_value = "y" if row % 2 else "x"
        lines.append(f"{value},{second_value},{row}")
    return "\n".join(lines)


def format_single_factor_csv(values):
    rows = [f"{value},{row}\n" for row, value in enumerate(values)]
    return "k,score\n" + "".join(rows)


def test_ingest_orders_the_values_of_an_ordered_factor(cli, warehouse, write):
    path = write(DOSE_CSV, "doses.csv")
    output = cli("ingest", path, "--policy-column", "metal", "--policy-column", "dose", "--ordered", "Dose").out
    assert "Entry 1 is Dose: 0 = -1, 1 = 2.5, 2 = 10." in output
    assert "neighbourhood any (step for entry 1)" in " ".join(output.split())
    assert "2 LONNs" in output
    assert warehouse["doses"].explain("12").choices == {"Metal": "Cu", "Dose": "10"}


def test_ingest_lists_values_that_equal_their_letters(cli, write):
    path = write("salt,eggs,fitness\n0.5,0,1\n1,1,2\n2,0,3\n", "salt.csv")
    output = cli("ingest", path, "--policy-column", "salt", "--policy-column", "eggs").out
    assert "Entry 0 is salt: 0 = 0.5, 1 = 1, 2 = 2." in output
    assert "Entry 1 is eggs: 0, 1." in output


def test_ingest_connects_all_values_of_an_unordered_factor(warehouse, write):
    landscape = warehouse.ingest(write(DOSE_CSV, "doses.csv"), policy_column=["Metal", "Dose"])
    assert landscape.summary().lonns == 1


@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        (["10", "10.0", "n/a", "2"], {}, ["2", "10", "n/a"]),
        (["5", "", "10"], {}, ["", "5", "10"]),
        (["3.9", "3.10", "3.11"], {}, ["3.10", "3.11", "3.9"]),
        (["1.10", "1.20", "dev"], {}, ["1.10", "1.20", "dev"]),
        (['"64,64"', '"8,8,8"'], {}, ["64,64", "8,8,8"]),
        (["0.50", "0.25"], {}, ["0.25", "0.5"]),
        (["3.1", "3.10"], {"factors": "text"}, ["3.1", "3.10"]),
        (["3.1", "3.10"], {"factors": "numbers"}, ["3.1"]),
        (["9007199254740992", "9007199254740993"], {}, ["9007199254740992", "9007199254740993"]),
    ],
)
def test_read_merges_and_sorts_values(load_csv, values, settings, expected):
    table = load_csv(format_factor_csv(values), set=settings, **TWO_FACTORS)
    assert table.labels[0] == ["a", *expected]


@pytest.mark.parametrize(("plain", "padded"), [("3.1", "3.10"), ("7", "007")])
def test_read_rejects_zero_padded_duplicate(load_csv, plain, padded):
    with pytest.raises(SettingError, match=f"'{plain}' and '{padded}', which are one number but two texts"):
        load_csv(format_factor_csv([plain, padded]), **TWO_FACTORS)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b,fitness\nx,1,1\ny,high,2", TWO_FACTORS | {"ordered": "b"}, "Row 3: 'high' is not a number"),
        ("a,b,fitness\nBi,1,1\nbi,2,2", TWO_FACTORS, "letter case"),
        ("a,b,fitness\nx,1,1\ny,2,2", {"policy_column": ["a", "c"]}, "No column fits 'c'"),
        ("a,b,fitness\nx,1,1\ny,2,2", TWO_FACTORS | {"ordered": "c"}, "Unknown ordered column"),
    ],
)
def test_read_rejects_invalid_factor(load_csv, text, options, message):
    with pytest.raises(PolylandError, match=message):
        load_csv(text, **options)


@pytest.mark.parametrize(
    ("last_value", "message"), [("Be\u0301", "spelling"), ("Bé.", "spelling"), ("Total", "a total")]
)
def test_ingest_rejects_stray_value(warehouse, last_value, message):
    columns = {"metal": ["Bé", "Ag", last_value], "dose": [1, 1, 2], "fitness": [1, 2, 3]}
    with pytest.raises(PolylandError, match=message):
        warehouse.ingest(columns, "x", policy_column=["metal", "dose"])


@pytest.mark.parametrize(
    "footer", [",,3", "Mean,,1.5", "Source: lab,,", "All,,3", "Average,-,1.5", "1 Total,,1\n3,x,5", "Total,,3\nn,,2"]
)
def test_read_rejects_footer(load_csv, footer):
    with pytest.raises(SourceError, match=r"blank|total"):
        load_csv(f"a,b,fitness\n1,x,1\n2,x,2\n{footer}\n", **TWO_FACTORS)


def test_read_keeps_summary_words_as_values(load_csv):
    table = load_csv("a,b,fitness\nx,max,1\ny,max,2\nx,avg,3\n", **TWO_FACTORS)
    assert table.fitness.size == 3


@pytest.mark.parametrize("values", [(10, 25, 30), (5, 10, 25), (0.1, 0.2, 0.5)])
class TestSingleNumericColumn:
    def test_read_rejects_it_as_ambiguous(self, load_csv, values):
        with pytest.raises(SettingError, match=r"can hold numbers, such as .*, or policies"):
            load_csv(format_single_factor_csv(values), policy_column="k")

    def test_factors_setting_reads_it_as_one_factor(self, load_csv, values):
        table = load_csv(format_single_factor_csv(values), policy_column="k", set={"factors": "numbers"})
        expected_values = [str(value) for value in values]
        assert table.labels == [["k", *expected_values]]


@pytest.fixture
def frame_with_none():
    return pd.DataFrame({"a": [None, None, 5, 5], "b": ["gini", "entropy"] * 2, "fitness": [4, 3, 2, 1]})


@pytest.fixture
def csv_with_none(frame_with_none, tmp_path):
    path = tmp_path / "results.csv"
    frame_with_none.to_csv(path)
    return path


def test_none_in_a_frame_equals_an_empty_cell(frame_with_none, csv_with_none):
    assert load_problem(csv_with_none, **TWO_FACTORS).digest == load_problem(frame_with_none, **TWO_FACTORS).digest


@pytest.mark.parametrize("input_form", ["frame", "file", "text"])
def test_evaluate_accepts_the_empty_value(warehouse, frame_with_none, csv_with_none, input_form):
    policies_by_form = {
        "frame": frame_with_none,
        "file": csv_with_none,
        "text": [",gini", ",entropy", "5,gini", "5,entropy"],
    }
    landscape = warehouse.ingest(frame_with_none, "x", **TWO_FACTORS)
    results = landscape.evaluate(policies_by_form[input_form])
    assert fetch_column(results, "fitness") == [4, 3, 2, 1]


def test_read_formats_the_objects_of_a_grid_search():
    frame = pd.DataFrame(
        {"a": ["sqrt", 0.5, None], "b": [(8,), (8, 8), (8,)], "fitness": [1, "n/a", 2], "unused": [{}, 1, ""]}
    )
    assert load_problem(frame, **TWO_FACTORS).labels == [["a", "", "0.5", "sqrt"], ["b", "(8, 8)", "(8,)"]]
